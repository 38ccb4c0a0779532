//! A transcription in progress.

use std::future::poll_fn;
use std::pin::Pin;
use std::task::{Context, Poll, ready};

use futures_channel::mpsc::UnboundedReceiver;
use futures_core::Stream;
use inferna_core::{Error, Result, check_process};

use super::{Segment, Transcript};

/// What a transcription's thread reports.
#[derive(Debug, Clone)]
#[allow(missing_docs)]
pub enum Step {
    Segment(Segment),
    Progress {
        done: f64,
        total: Option<f64>,
    },
    /// All that one piece of live audio settles has been sent.
    Consumed,
    Done(Transcript),
}

/// A recording that is being transcribed, whether or not anyone reads it. Dropping this cancels it.
///
/// As a future it gives the whole [`Transcript`]. As an iterator, or through
/// [`next_segment`](Self::next_segment), it gives the segments as they are found.
#[derive(Debug)]
#[must_use = "dropping a transcription cancels it"]
pub struct Transcription {
    steps: UnboundedReceiver<Result<Step>>,
    progress: (f64, Option<f64>),
    outcome: Option<Result<Transcript>>,
}

impl Transcription {
    pub(super) fn new(steps: UnboundedReceiver<Result<Step>>) -> Self {
        Self {
            steps,
            progress: (0.0, None),
            outcome: None,
        }
    }

    /// Blocks until the transcript is whole, including any segments that were already read.
    pub fn wait(self) -> Result<Transcript> {
        pollster::block_on(self)
    }

    /// The next segment, or `None` at the end. None is lost if this future is dropped.
    pub async fn next_segment(&mut self) -> Option<Result<Segment>> {
        loop {
            match poll_fn(|cx| self.poll_step(cx)).await? {
                Ok(Step::Segment(segment)) => return Some(Ok(segment)),
                Ok(_) => {}
                Err(error) => return Some(Err(error)),
            }
        }
    }

    /// The seconds that were done with when it was last read, and the recording's length if known.
    pub fn progress(&self) -> (f64, Option<f64>) {
        self.progress
    }

    /// Stops the work. After any segments already found comes [`Error::Cancelled`].
    pub fn cancel(&mut self) {
        self.steps.close();
    }

    #[doc(hidden)]
    pub fn poll_step(&mut self, cx: &mut Context<'_>) -> Poll<Option<Result<Step>>> {
        if self.outcome.is_some() {
            return Poll::Ready(None);
        }
        let step = match check_process() {
            Ok(()) => {
                ready!(Pin::new(&mut self.steps).poll_next(cx)).unwrap_or(Err(Error::Cancelled))
            }
            Err(error) => Err(error),
        };
        match &step {
            Ok(Step::Progress { done, total }) => self.progress = (*done, *total),
            Ok(Step::Done(transcript)) => self.outcome = Some(Ok(transcript.clone())),
            Err(error) => self.outcome = Some(Err(error.clone())),
            Ok(_) => {}
        }
        Poll::Ready(Some(step))
    }

    /// The error that ended it, if one did.
    pub(super) fn failure(&self) -> Option<&Error> {
        self.outcome.as_ref()?.as_ref().err()
    }
}

impl Iterator for Transcription {
    type Item = Result<Segment>;

    fn next(&mut self) -> Option<Self::Item> {
        pollster::block_on(self.next_segment())
    }
}

impl Future for Transcription {
    type Output = Result<Transcript>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        loop {
            match &self.outcome {
                Some(outcome) => return Poll::Ready(outcome.clone()),
                None => drop(ready!(self.poll_step(cx))),
            }
        }
    }
}
