//! Any number of prompts, a few hundred at a time.

use std::collections::VecDeque;
use std::task::Poll;

use inferna_core::{Error, GenerationOptions, Options, Response, Result};

use crate::preprocessor::Job;
use crate::{Llm, Prompt};

/// Enough to keep the engine full behind one long reply.
const IN_FLIGHT: usize = 256;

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

    /// Makes a job of each prompt, and runs them as one call.
    pub(crate) async fn run_all<P: Into<Prompt>>(
        &self,
        prompts: impl IntoIterator<Item = P>,
        options: &GenerationOptions,
        job: impl Fn(&Self, Prompt) -> Result<Job>,
    ) -> Result<Vec<Response>> {
        options.validate()?;
        self.status()?;
        let llm = self.for_caller(self.caller.unwrap_or_default());
        let mut jobs = VecDeque::new();
        for (index, prompt) in prompts.into_iter().enumerate() {
            let refused = |cause| Error::InBatch {
                index,
                cause: Box::new(cause),
            };
            jobs.push_back(job(&llm, prompt.into()).map_err(refused)?);
            yield_now().await;
        }
        let (mut running, mut responses) = (VecDeque::new(), Vec::new());
        loop {
            for job in jobs.drain(..jobs.len().min(IN_FLIGHT - running.len())) {
                running.push_back(self.start(job)?);
            }
            match running.pop_front() {
                Some(oldest) => responses.push(oldest.await?),
                None => return Ok(responses),
            }
        }
    }
}

/// Lets the executor run other tasks, or drop this one.
async fn yield_now() {
    let mut yielded = false;
    std::future::poll_fn(|cx| match std::mem::replace(&mut yielded, true) {
        true => Poll::Ready(()),
        false => {
            cx.waker().wake_by_ref();
            Poll::Pending
        }
    })
    .await
}
