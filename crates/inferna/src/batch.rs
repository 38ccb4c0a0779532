//! Any number of prompts, through a queue that is bounded.

use std::collections::VecDeque;
use std::task::Poll;

use inferna_core::{Error, GenerationOptions, Options, Response, Result};

use crate::{Llm, Prompt};

/// Enough to keep the engine full behind one long reply, and to leave queue room for others.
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
        options.validate()?;
        self.status()?;
        let mut jobs = VecDeque::new();
        for (index, prompt) in prompts.into_iter().enumerate() {
            let refused = |cause| Error::InBatch {
                index,
                cause: Box::new(cause),
            };
            jobs.push_back(self.job(prompt.into(), options).map_err(refused)?);
            yield_now().await;
        }
        let (mut running, mut responses) = (VecDeque::new(), Vec::new());
        loop {
            while let Some(job) = jobs.front().filter(|_| running.len() < IN_FLIGHT) {
                match self.start(job.clone()) {
                    Err(Error::QueueFull { .. }) if !running.is_empty() => break,
                    started => running.push_back(started?),
                }
                jobs.pop_front();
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
