//! A reply in progress.

use std::collections::VecDeque;
use std::future::poll_fn;
use std::pin::Pin;
use std::sync::Arc;
use std::task::{Context, Poll, ready};

use inferna_core::{CallPart, Delta, Event, Events, Response, Result};

use crate::choices::Scoring;
use crate::response_cache::Key;
use crate::running::RunningModel;

#[derive(Debug)]
pub(crate) enum Work {
    Reply(Events),
    Choice(Box<Scoring>),
}

#[derive(Debug)]
enum State {
    Running {
        work: Work,
        key: Option<Key>,
        prompt_tokens: usize,
        /// Keeps the model loaded.
        model: Arc<RunningModel>,
    },
    /// With the deltas of a cached response that are still to be read.
    Ended(Result<Box<Response>>, VecDeque<Delta>),
}

/// A reply that the engine is generating, whether or not anyone reads it. Dropping this cancels it.
///
/// As a future it gives the whole [`Response`]. As an iterator, or through
/// [`next_chunk`](Self::next_chunk), it gives the pieces of text of a reply from
/// [`Llm::stream`](crate::Llm::stream).
#[derive(Debug)]
#[must_use = "dropping a generation cancels it"]
pub struct Generation(State);

impl Generation {
    pub(crate) fn running(
        model: Arc<RunningModel>,
        work: Work,
        key: Option<Key>,
        prompt_tokens: usize,
    ) -> Self {
        Self(State::Running {
            work,
            key,
            prompt_tokens,
            model,
        })
    }

    /// If it is to `stream`, each part of the response comes in one piece.
    pub(crate) fn cached(response: Response, stream: bool) -> Self {
        let mut deltas = VecDeque::new();
        if stream {
            let logprobs = response.logprobs.iter().flatten().cloned();
            deltas.extend(logprobs.map(Delta::Logprob));
            deltas.extend(response.reasoning.clone().map(Delta::Reasoning));
            deltas.extend((!response.text.is_empty()).then(|| Delta::Text(response.text.clone())));
            for call in &response.tool_calls {
                let arguments = call.arguments.to_string();
                let part = CallPart::new(call.id.clone(), call.name.clone(), arguments);
                deltas.extend([Delta::CallPart(part), Delta::ToolCall(call.clone())]);
            }
        }
        Self(State::Ended(Ok(response.into()), deltas))
    }

    #[doc(hidden)]
    pub fn prompt_tokens(&self) -> usize {
        match &self.0 {
            State::Running { prompt_tokens, .. } => *prompt_tokens,
            State::Ended(outcome, _) => outcome
                .as_ref()
                .map_or(0, |response| response.stats.prompt_tokens),
        }
    }

    /// Blocks until the reply is whole, including any text that was already read.
    pub fn wait(self) -> Result<Response> {
        pollster::block_on(self)
    }

    /// The next piece of text, or `None` at the end of the reply. No text is lost if this
    /// future is dropped.
    pub async fn next_chunk(&mut self) -> Option<Result<String>> {
        poll_fn(|cx| self.poll_chunk(cx)).await
    }

    /// As [`next_chunk`](Self::next_chunk), with the reasoning and the calls that that skips.
    pub async fn next_delta(&mut self) -> Option<Result<Delta>> {
        loop {
            match self.next_part().await {
                Some(Ok(Delta::CallPart(_) | Delta::Logprob(_))) => {}
                other => return other,
            }
        }
    }

    /// As [`next_delta`](Self::next_delta), with the parts of each call as it is written, and with
    /// each token's log-probability if `logprobs` is set.
    pub async fn next_part(&mut self) -> Option<Result<Delta>> {
        poll_fn(|cx| self.poll_delta(cx)).await
    }

    /// The pieces of text as a `futures` stream.
    pub fn into_stream(self) -> Chunks {
        Chunks(self)
    }

    /// Stops the work. After any text already generated comes [`Cancelled`](crate::Error::Cancelled).
    pub fn cancel(&mut self) {
        if let State::Running { work, .. } = &mut self.0 {
            match work {
                Work::Reply(events) => events.cancel(),
                Work::Choice(scoring) => scoring.cancel(),
            }
        }
    }

    fn poll_chunk(&mut self, cx: &mut Context<'_>) -> Poll<Option<Result<String>>> {
        loop {
            match ready!(self.poll_delta(cx)?) {
                Some(Delta::Text(text)) => return Poll::Ready(Some(Ok(text))),
                Some(_) => {}
                None => return Poll::Ready(None),
            }
        }
    }

    fn poll_delta(&mut self, cx: &mut Context<'_>) -> Poll<Option<Result<Delta>>> {
        let (work, key, model) = match &mut self.0 {
            State::Running {
                work, key, model, ..
            } => (work, key, model),
            State::Ended(_, deltas) => return Poll::Ready(deltas.pop_front().map(Ok)),
        };
        let event = match work {
            Work::Reply(events) => events.poll_next(cx),
            Work::Choice(scoring) => scoring.poll_next(cx),
        };
        let outcome = match ready!(event) {
            Ok(Event::Delta(delta)) => return Poll::Ready(Some(Ok(delta))),
            Ok(Event::State(_)) => unreachable!("a reply saves no state"),
            Ok(Event::Done(response)) => Ok(response),
            Err(error) => Err(error),
        };
        if let (Some(key), Ok(response)) = (key.take(), &outcome) {
            model.responses.put(key, Response::clone(response));
        }
        let failure = outcome.as_ref().err().cloned();
        self.0 = State::Ended(outcome, VecDeque::new());
        Poll::Ready(failure.map(Err))
    }
}

impl Iterator for Generation {
    type Item = Result<String>;

    fn next(&mut self) -> Option<Self::Item> {
        pollster::block_on(self.next_chunk())
    }
}

impl Future for Generation {
    type Output = Result<Response>;

    fn poll(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Self::Output> {
        loop {
            match &self.0 {
                State::Ended(outcome, _) => return Poll::Ready(outcome.clone().map(|it| *it)),
                State::Running { .. } => drop(ready!(self.poll_chunk(cx))),
            }
        }
    }
}

/// A [`Generation`]'s pieces of text, as a `futures` stream.
#[derive(Debug)]
pub struct Chunks(Generation);

impl futures_core::Stream for Chunks {
    type Item = Result<String>;

    fn poll_next(mut self: Pin<&mut Self>, cx: &mut Context<'_>) -> Poll<Option<Self::Item>> {
        self.0.poll_chunk(cx)
    }
}
