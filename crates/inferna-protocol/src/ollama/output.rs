//! The answers of `/api/chat` and `/api/generate`: one object, or a stream of them, one to a line.

use std::time::{Duration, SystemTime};

use inferna_core::{Delta, FinishReason, TokenLogprob, ToolCall};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::timestamp;
use crate::openai::logprob_entries;
use crate::{ApiError, Dialect, Frame, Reply, ResponseMeta, Writer};

#[derive(Debug, Serialize, JsonSchema)]
pub struct Chunk {
    model: String,
    created_at: String,
    done: bool,
    /// `message`, or `response` and `thinking`; `logprobs`; and in the last, `done_reason`, counts
    /// of tokens, and times in nanoseconds.
    #[serde(flatten)]
    rest: Map<String, Value>,
}

pub(super) enum ChunkWriter {
    Chat,
    Generate,
}

impl ChunkWriter {
    fn chunk(&self, meta: &ResponseMeta, deltas: &[Delta], logprobs: &[TokenLogprob]) -> Chunk {
        let field = if matches!(self, Self::Chat) {
            "content"
        } else {
            "response"
        };
        let (mut fields, mut calls) = (Map::from_iter([(field.into(), "".into())]), Vec::new());
        for delta in deltas {
            match delta {
                Delta::Text(text) => fields[field] = json!(text),
                Delta::Reasoning(text) => _ = fields.insert("thinking".into(), json!(text)),
                Delta::ToolCall(ToolCall {
                    id,
                    name,
                    arguments,
                    ..
                }) => {
                    calls.push(
                        json!({"id": id, "function": {"name": name, "arguments": arguments}}),
                    );
                }
                _ => {}
            }
        }
        if !calls.is_empty() {
            fields.insert("tool_calls".into(), calls.into());
        }
        if matches!(self, Self::Chat) {
            fields.insert("role".into(), "assistant".into());
            fields = Map::from_iter([("message".into(), fields.into())]);
        }
        if !logprobs.is_empty() {
            fields.insert("logprobs".into(), logprob_entries(logprobs).into());
        }
        Chunk {
            model: meta.model.clone(),
            created_at: timestamp(SystemTime::now()),
            done: false,
            rest: fields,
        }
    }
}

impl Chunk {
    fn last(mut self, reason: &str) -> Self {
        self.rest.insert("done_reason".into(), reason.into());
        Self { done: true, ..self }
    }

    fn ending(self, meta: &ResponseMeta, Reply { response, .. }: &Reply) -> Self {
        let stats = &response.stats;
        let loading = meta.loading.as_secs_f64();
        let nanoseconds = |seconds: f64| (seconds * 1e9) as u64;
        let mut last = self.last(if response.finish_reason == FinishReason::Length {
            "length"
        } else {
            "stop"
        });
        let figures = [
            ("total_duration", nanoseconds(loading + stats.total_time)),
            ("load_duration", nanoseconds(loading)),
            ("prompt_eval_count", stats.prompt_tokens as u64),
            (
                "prompt_eval_duration",
                nanoseconds(stats.time_to_first_token),
            ),
            ("eval_count", stats.generated_tokens as u64),
            // Clients divide by it.
            (
                "eval_duration",
                nanoseconds(stats.total_time - stats.time_to_first_token).max(1),
            ),
        ];
        last.rest
            .extend(figures.map(|(name, figure)| (name.into(), figure.into())));
        last
    }
}

impl Writer for ChunkWriter {
    fn whole(&self, meta: &ResponseMeta, replies: &[Reply]) -> Value {
        json!(match replies.first() {
            Some(reply) => {
                let logprobs = reply.response.logprobs.as_deref().unwrap_or_default();
                self.chunk(meta, &reply.parts(), logprobs)
                    .ending(meta, reply)
            }
            None if meta.keep_alive == Some(Duration::ZERO) =>
                self.chunk(meta, &[], &[]).last("unload"),
            None => self.chunk(meta, &[], &[]).last("load"),
        })
    }

    /// Arguments are an object here, so the parts of a call only show that the reply goes on.
    fn delta(
        &mut self,
        meta: &ResponseMeta,
        _: usize,
        delta: Delta,
        logprobs: &[TokenLogprob],
    ) -> Vec<Frame> {
        vec![Frame::line(self.chunk(meta, &[delta], logprobs))]
    }

    fn finished(
        &mut self,
        meta: &ResponseMeta,
        _: usize,
        reply: &Reply,
        logprobs: &[TokenLogprob],
    ) -> Vec<Frame> {
        vec![Frame::line(
            self.chunk(meta, &[], logprobs).ending(meta, reply),
        )]
    }

    fn ping(&self, meta: &ResponseMeta) -> Frame {
        Frame::line(self.chunk(meta, &[], &[]))
    }

    fn failure(&mut self, _: &ResponseMeta, error: &ApiError) -> Frame {
        Frame::line(error.body(Dialect::Ollama))
    }
}
