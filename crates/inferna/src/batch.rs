//! Any number of prompts, a few hundred at a time.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll};

use inferna_core::{Error, GenerationOptions, Options, Response, Result};

use crate::preprocessor::Job;
use crate::{Generation, Llm, Prompt};

/// Enough to keep the engine full behind one long reply.
const IN_FLIGHT: usize = 256;

/// The replies to many prompts as they finish, each with its prompt's index. One that fails stops
/// no other. Dropping this cancels the rest.
#[must_use = "dropping it cancels the prompts"]
pub struct Completions {
    /// Its requests have one share of the model between them.
    llm: Llm,
    options: GenerationOptions,
    waiting: VecDeque<(usize, Result<Job>)>,
    running: Vec<(usize, Generation)>,
}

impl Completions {
    /// Checks a prompt, and queues it.
    #[doc(hidden)]
    pub fn add(&mut self, index: usize, prompt: Prompt) -> Result<()> {
        let job = self.llm.job(prompt, &self.options)?;
        self.waiting.push_back((index, Ok(job)));
        Ok(())
    }

    /// The next reply to finish, or `None` after the last. None is lost if this future is dropped.
    pub async fn next_reply(&mut self) -> Option<(usize, Result<Response>)> {
        poll_fn(|cx| self.poll_reply(cx)).await
    }

    fn poll_reply(&mut self, cx: &mut Context<'_>) -> Poll<Option<(usize, Result<Response>)>> {
        while self.running.len() < IN_FLIGHT
            && let Some((index, job)) = self.waiting.pop_front()
        {
            match job.and_then(|job| self.llm.start(job)) {
                Ok(generation) => self.running.push((index, generation)),
                Err(error) => return Poll::Ready(Some((index, Err(error)))),
            }
        }
        for (place, (_, generation)) in self.running.iter_mut().enumerate() {
            if let Poll::Ready(outcome) = Pin::new(generation).poll(cx) {
                return Poll::Ready(Some((self.running.remove(place).0, outcome)));
            }
        }
        match self.running.is_empty() {
            true => Poll::Ready(None),
            false => Poll::Pending,
        }
    }
}

impl Iterator for Completions {
    type Item = (usize, Result<Response>);

    fn next(&mut self) -> Option<Self::Item> {
        pollster::block_on(self.next_reply())
    }
}

impl Llm {
    /// Answers many prompts together, in order. All are checked before the first is run.
    pub fn batch<P: Into<Prompt>>(
        &self,
        prompts: impl IntoIterator<Item = P>,
        options: &GenerationOptions,
    ) -> Result<Vec<Response>> {
        pollster::block_on(self.batch_async(prompts, options))
    }

    /// As [`batch`](Self::batch). Dropping the future cancels every prompt.
    pub async fn batch_async<P: Into<Prompt>>(
        &self,
        prompts: impl IntoIterator<Item = P>,
        options: &GenerationOptions,
    ) -> Result<Vec<Response>> {
        self.run_all(prompts, options, |llm, prompt| llm.job(prompt, options))
            .await
    }

    /// Answers many prompts together, and gives each reply or error as soon as it is known.
    pub fn batch_as_completed<P: Into<Prompt>>(
        &self,
        prompts: impl IntoIterator<Item = P>,
        options: &GenerationOptions,
    ) -> Result<Completions> {
        let mut completions = self.completions(options)?;
        let job = |prompt: P| completions.llm.job(prompt.into(), options);
        completions.waiting = prompts.into_iter().map(job).enumerate().collect();
        Ok(completions)
    }

    /// An empty batch.
    #[doc(hidden)]
    pub fn completions(&self, options: &GenerationOptions) -> Result<Completions> {
        options.validate()?;
        self.status()?;
        Ok(Completions {
            llm: self.for_caller(self.caller.unwrap_or_default()),
            options: options.clone(),
            waiting: VecDeque::new(),
            running: Vec::new(),
        })
    }

    /// Makes a job of each prompt, and runs them as one call.
    pub(crate) async fn run_all<P: Into<Prompt>>(
        &self,
        prompts: impl IntoIterator<Item = P>,
        options: &GenerationOptions,
        job: impl Fn(&Self, Prompt) -> Result<Job>,
    ) -> Result<Vec<Response>> {
        let mut completions = self.completions(options)?;
        for (index, prompt) in prompts.into_iter().enumerate() {
            let refused = |cause| Error::InBatch {
                index,
                cause: Box::new(cause),
            };
            let job = job(&completions.llm, prompt.into()).map_err(refused)?;
            completions.waiting.push_back((index, Ok(job)));
            yield_now().await;
        }
        let mut responses = vec![None; completions.waiting.len()];
        while let Some((index, outcome)) = completions.next_reply().await {
            responses[index] = Some(outcome?);
        }
        Ok(responses.into_iter().flatten().collect())
    }
}

/// Lets the executor run other tasks, or drop this one.
async fn yield_now() {
    let mut yielded = false;
    poll_fn(|cx| match std::mem::replace(&mut yielded, true) {
        true => Poll::Ready(()),
        false => {
            cx.waker().wake_by_ref();
            Poll::Pending
        }
    })
    .await
}
