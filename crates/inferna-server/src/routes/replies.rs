//! Hands the replies to one request to its dialect's writer, as they come.

use axum::Json;
use axum::response::{IntoResponse, Response};
use futures_util::stream::{self, BoxStream, SelectAll, StreamExt};
use inferna::{Delta, Error, FinishReason, Generation, Llm, Message, Result, TokenLogprob};
use inferna_protocol::{Frame, Reply, ResponseMeta, Writer};
use serde_json::{Value, json};

use crate::app::App;
use crate::blocking::blocking;
use crate::pool::Lease;

enum Step {
    More(usize, Delta),
    Finished(usize, Box<inferna::Response>),
}

fn steps((index, generation): (usize, Generation)) -> BoxStream<'static, Result<Step>> {
    let next = move |generation: Option<Generation>| async move {
        let mut generation = generation?;
        Some(match generation.next_part().await {
            Some(delta) => (
                delta.map(|delta| Step::More(index, delta)),
                Some(generation),
            ),
            None => (
                generation
                    .await
                    .map(|response| Step::Finished(index, response.into())),
                None,
            ),
        })
    };
    stream::unfold(Some(generation), next).boxed()
}

/// How far one reply has come.
#[derive(Clone, Default)]
struct Progress {
    /// Those of the tokens whose text is still held back.
    logprobs: Vec<TokenLogprob>,
    logprobs_sent: usize,
    in_call: bool,
    reply: Option<Reply>,
}

/// Dropping it, as a client that leaves does, cancels the replies.
pub(super) struct Replies {
    app: App,
    steps: SelectAll<BoxStream<'static, Result<Step>>>,
    llm: Lease<Llm>,
    meta: ResponseMeta,
    writer: Box<dyn Writer>,
    prompt_tokens: usize,
    progress: Vec<Progress>,
    /// The messages so far, if the conversation is to be remembered.
    history: Option<Vec<Value>>,
}

impl Replies {
    pub fn new(
        app: App,
        llm: Lease<Llm>,
        meta: ResponseMeta,
        writer: Box<dyn Writer>,
        generations: Vec<Generation>,
        history: Option<Vec<Value>>,
    ) -> Self {
        Self {
            prompt_tokens: generations[0].prompt_tokens(),
            progress: vec![Progress::default(); generations.len()],
            steps: stream::select_all(generations.into_iter().enumerate().map(steps)),
            app,
            llm,
            meta,
            writer,
            history,
        }
    }

    pub async fn whole(mut self) -> Result<Response> {
        while let Some(step) = self.steps.next().await {
            if let Step::Finished(index, response) = step? {
                self = blocking(move || self.finish(index, *response).map(|()| self)).await?;
            }
        }
        blocking(move || {
            let replies = self.take_replies();
            Ok(Json(self.writer.whole(&self.meta, &replies)).into_response())
        })
        .await
    }

    /// A stream's first frames, and its ping.
    pub fn start(&mut self) -> (Vec<Frame>, Frame) {
        (
            self.writer.start(&self.meta, self.prompt_tokens),
            self.writer.ping(&self.meta),
        )
    }

    /// With itself, unless those frames are the last.
    pub async fn next_frames(mut self) -> (Vec<Frame>, Option<Self>) {
        // A client that has fallen behind finds thousands ready.
        tokio::task::consume_budget().await;
        let step = self.steps.next().await;
        if let Some(Ok(Step::More(index, delta))) = step {
            return (self.more(index, delta), Some(self));
        }
        let write = move || {
            let frames = match step {
                Some(Ok(Step::Finished(index, response))) => self.finished(index, *response),
                Some(Err(error)) => Err(error),
                _ => {
                    let replies = self.take_replies();
                    return Ok((self.writer.end(&self.meta, &replies), None));
                }
            };
            Ok(match frames {
                Ok(frames) => (frames, Some(self)),
                Err(error) => (vec![self.writer.failure(&self.meta, &error.into())], None),
            })
        };
        blocking(write).await.unwrap_or_default()
    }

    fn more(&mut self, index: usize, delta: Delta) -> Vec<Frame> {
        let progress = &mut self.progress[index];
        if let Delta::Logprob(step) = delta {
            progress.logprobs.push(step);
            return Vec::new();
        }
        let logprobs = std::mem::take(&mut progress.logprobs);
        progress.logprobs_sent += logprobs.len();
        progress.in_call = matches!(delta, Delta::CallPart(_));
        self.writer.delta(&self.meta, index, delta, &logprobs)
    }

    fn finished(&mut self, index: usize, response: inferna::Response) -> Result<Vec<Frame>> {
        if self.progress[index].in_call && response.finish_reason != FinishReason::Length {
            return Err(Error::Unparsable(
                "the model did not finish its call".into(),
            ));
        }
        self.finish(index, response)?;
        let Progress {
            reply,
            logprobs_sent,
            ..
        } = &self.progress[index];
        let frames = |reply: &Reply| {
            let logprobs = reply.response.logprobs.as_deref().unwrap_or_default();
            self.writer
                .finished(&self.meta, index, reply, &logprobs[*logprobs_sent..])
        };
        Ok(reply.iter().flat_map(frames).collect())
    }

    fn finish(&mut self, index: usize, response: inferna::Response) -> Result<()> {
        self.app.metrics.count(self.llm.name(), &response.stats);
        if let Some(mut history) = self.history.take() {
            history.push(json!(Message::from(&response)));
            self.app.conversations.put(self.meta.id.clone(), history);
        }
        let thought = response
            .reasoning
            .as_ref()
            .map_or(Ok(Vec::new()), |text| self.llm.tokenize(text, false, false))?;
        self.progress[index].reply = Some(Reply {
            reasoning_tokens: thought.len().min(response.stats.generated_tokens),
            response,
        });
        Ok(())
    }

    fn take_replies(&mut self) -> Vec<Reply> {
        self.progress.drain(..).filter_map(|it| it.reply).collect()
    }
}
