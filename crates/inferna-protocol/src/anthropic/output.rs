//! The answer of `/v1/messages`: a list of blocks, each streamed between a start and a stop.

use std::mem::{Discriminant, discriminant};

use inferna_core::{Delta, FinishReason, TokenLogprob};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Value, json};

use crate::{ApiError, Dialect, Frame, Reply, ResponseMeta, Writer};

#[derive(Debug, Serialize, JsonSchema)]
pub struct MessageObject {
    id: String,
    #[serde(rename = "type")]
    kind: &'static str,
    role: &'static str,
    model: String,
    /// Blocks of type `thinking`, `text` and `tool_use`.
    content: Vec<Value>,
    stop_reason: Option<&'static str>,
    stop_sequence: Option<String>,
    usage: MessageUsage,
}

#[derive(Debug, Default, Serialize, JsonSchema)]
struct MessageUsage {
    /// Those that were not in the prefix cache.
    input_tokens: usize,
    cache_read_input_tokens: usize,
    cache_creation_input_tokens: usize,
    output_tokens: usize,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct TokenCount {
    pub input_tokens: usize,
}

pub(super) struct MessageWriter {
    max_tokens: Option<usize>,
    /// How many blocks have stopped, and the kind of the one that has not.
    stopped: usize,
    open: Option<Discriminant<Delta>>,
}

fn block(whole: &Delta) -> Value {
    match whole {
        Delta::ToolCall(call) => {
            json!({"type": "tool_use", "id": call.id, "name": call.name, "input": call.arguments})
        }
        Delta::Reasoning(text) => json!({"type": "thinking", "thinking": text, "signature": ""}),
        Delta::Text(text) => json!({"type": "text", "text": text}),
        _ => json!({"type": "text", "text": ""}),
    }
}

impl MessageWriter {
    pub fn new(max_tokens: Option<usize>) -> Self {
        Self {
            max_tokens,
            stopped: 0,
            open: None,
        }
    }

    fn empty(meta: &ResponseMeta, usage: MessageUsage) -> MessageObject {
        let id = format!("msg_{}", meta.id);
        let model = meta.model.clone();
        MessageObject {
            id,
            kind: "message",
            role: "assistant",
            model,
            content: Vec::new(),
            stop_reason: None,
            stop_sequence: None,
            usage,
        }
    }

    fn message(&self, meta: &ResponseMeta, reply: &Reply) -> MessageObject {
        let response = &reply.response;
        let stats = &reply.response.stats;
        let stop_reason = match response.finish_reason {
            FinishReason::ToolCalls => "tool_use",
            FinishReason::Length
                if self
                    .max_tokens
                    .is_some_and(|most| stats.generated_tokens < most) =>
            {
                "model_context_window_exceeded"
            }
            FinishReason::Length => "max_tokens",
            _ if response.stop_sequence.is_some() => "stop_sequence",
            _ => "end_turn",
        };
        let usage = MessageUsage {
            input_tokens: stats.prompt_tokens - stats.cached_tokens,
            cache_read_input_tokens: stats.cached_tokens,
            output_tokens: stats.generated_tokens,
            ..MessageUsage::default()
        };
        MessageObject {
            content: reply.parts().iter().map(block).collect(),
            stop_reason: Some(stop_reason),
            stop_sequence: response.stop_sequence.clone(),
            ..Self::empty(meta, usage)
        }
    }

    fn stop(&mut self) -> Option<Frame> {
        self.open.take()?;
        self.stopped += 1;
        Some(Frame::named(
            "content_block_stop",
            json!({"index": self.stopped - 1}),
        ))
    }
}

impl Writer for MessageWriter {
    fn whole(&self, meta: &ResponseMeta, replies: &[Reply]) -> Value {
        json!(self.message(meta, &replies[0]))
    }

    fn start(&mut self, meta: &ResponseMeta, input_tokens: usize) -> Vec<Frame> {
        vec![Frame::named(
            "message_start",
            json!({"message": Self::empty(meta, MessageUsage { input_tokens, ..MessageUsage::default() })}),
        )]
    }

    fn delta(
        &mut self,
        _: &ResponseMeta,
        _: usize,
        delta: Delta,
        _: &[TokenLogprob],
    ) -> Vec<Frame> {
        let (start, more) = match &delta {
            Delta::CallPart(part) => (
                json!({"type": "tool_use", "id": part.id, "name": part.name, "input": {}}),
                json!({"type": "input_json_delta", "partial_json": part.arguments}),
            ),
            Delta::Reasoning(text) => (
                block(&Delta::Reasoning(String::new())),
                json!({"type": "thinking_delta", "thinking": text}),
            ),
            Delta::Text(text) => (
                block(&Delta::Text(String::new())),
                json!({"type": "text_delta", "text": text}),
            ),
            _ => return Vec::from_iter(self.stop()),
        };
        let mut frames = Vec::new();
        if self.open != Some(discriminant(&delta)) {
            frames.extend(self.stop());
            frames.push(Frame::named(
                "content_block_start",
                json!({"index": self.stopped, "content_block": start}),
            ));
            self.open = Some(discriminant(&delta));
        }
        frames.push(Frame::named(
            "content_block_delta",
            json!({"index": self.stopped, "delta": more}),
        ));
        frames
    }

    fn end(&mut self, meta: &ResponseMeta, replies: &[Reply]) -> Vec<Frame> {
        let MessageObject {
            stop_reason,
            stop_sequence,
            usage,
            ..
        } = self.message(meta, &replies[0]);
        let last = json!({"delta": {"stop_reason": stop_reason, "stop_sequence": stop_sequence}, "usage": usage});
        self.stop()
            .into_iter()
            .chain([
                Frame::named("message_delta", last),
                Frame::named("message_stop", json!({})),
            ])
            .collect()
    }

    fn ping(&self, _: &ResponseMeta) -> Frame {
        Frame::named("ping", json!({}))
    }

    fn failure(&mut self, _: &ResponseMeta, error: &ApiError) -> Frame {
        Frame::named("error", error.body(Dialect::Anthropic))
    }
}
