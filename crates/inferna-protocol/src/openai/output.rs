//! The answer of `/v1/responses`: a list of items, each streamed between an opening and a closing event.

use inferna_core::{Delta, FinishReason, TokenLogprob};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::logprob_entries;
use super::tools::{Kinds, OpenCall};
use crate::{ApiError, Frame, Reply, ResponseMeta, Writer};

#[derive(Debug, Serialize, JsonSchema)]
pub struct ResponseObject {
    id: String,
    object: &'static str,
    created_at: u64,
    model: String,
    status: &'static str,
    /// Items of type `reasoning`, `message`, `function_call` and `custom_tool_call`.
    output: Vec<Value>,
    usage: Option<Value>,
    incomplete_details: Option<Value>,
    error: Option<Value>,
    /// The request's settings.
    #[serde(flatten)]
    echo: Map<String, Value>,
}

pub(super) struct ResponseWriter {
    kinds: Kinds,
    echo: Value,
    sequence: usize,
    /// The items that have been streamed whole.
    items: Vec<Value>,
    open: Option<Open>,
}

/// An item, as far as it has been streamed.
enum Open {
    /// With its log-probabilities.
    Text(String, Vec<Value>),
    Reasoning(String),
    Call(OpenCall),
}

impl Open {
    /// The start of its events' names.
    fn stem(&self) -> &'static str {
        match self {
            Self::Call(call) if call.kind.is_custom => "custom_tool_call_input",
            Self::Call(_) => "function_call_arguments",
            Self::Reasoning(_) => "reasoning_text",
            Self::Text(..) => "output_text",
        }
    }
}

impl ResponseWriter {
    pub fn new(kinds: Kinds, echo: Value) -> Self {
        Self {
            kinds,
            echo,
            sequence: 0,
            items: Vec::new(),
            open: None,
        }
    }

    fn object(
        &self,
        meta: &ResponseMeta,
        output: Vec<Value>,
        reply: Option<&Reply>,
    ) -> ResponseObject {
        let cut = reply.is_some_and(|reply| reply.response.finish_reason == FinishReason::Length);
        let usage = reply.map(|Reply { response, reasoning_tokens }| {
            let stats = &response.stats;
            json!({
                "input_tokens": stats.prompt_tokens,
                "input_tokens_details": {"cached_tokens": stats.cached_tokens, "cache_write_tokens": 0},
                "output_tokens": stats.generated_tokens,
                "output_tokens_details": {"reasoning_tokens": reasoning_tokens},
                "total_tokens": stats.prompt_tokens + stats.generated_tokens,
            })
        });
        ResponseObject {
            id: format!("resp_{}", meta.id),
            object: "response",
            created_at: meta.created,
            model: meta.model.clone(),
            status: reply.map_or(
                "in_progress",
                |_| if cut { "incomplete" } else { "completed" },
            ),
            output,
            usage,
            incomplete_details: cut.then(|| json!({"reason": "max_output_tokens"})),
            error: None,
            echo: self.echo.as_object().cloned().unwrap_or_default(),
        }
    }

    fn item(&self, meta: &ResponseMeta, index: usize, open: &Open) -> Value {
        let mut item = match open {
            Open::Call(open) => call(open),
            Open::Reasoning(text) => {
                json!({"type": "reasoning", "summary": [], "content": [{"type": "reasoning_text", "text": text}]})
            }
            Open::Text(text, logprobs) => {
                json!({"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text, "annotations": [], "logprobs": logprobs}]})
            }
        };
        (item["id"], item["status"]) = (item_id(meta, index).into(), "completed".into());
        item
    }

    fn event(&mut self, name: &str, mut data: Value) -> Frame {
        data["sequence_number"] = self.sequence.into();
        self.sequence += 1;
        Frame::named(&format!("response.{name}"), data)
    }

    /// An event about the item that comes next in the output.
    fn about(&mut self, meta: &ResponseMeta, name: &str, mut data: Value) -> Frame {
        data["output_index"] = self.items.len().into();
        if data.get("item").is_none() {
            data["item_id"] = item_id(meta, self.items.len()).into();
        }
        self.event(name, data)
    }

    fn open_item(&mut self, meta: &ResponseMeta, empty: Open) -> Vec<Frame> {
        let mut item = self.item(meta, self.items.len(), &empty);
        self.open = Some(empty);
        item["status"] = "in_progress".into();
        let part = item
            .get_mut("content")
            .map(|content| std::mem::replace(content, json!([]))[0].take());
        let mut frames = vec![self.about(meta, "output_item.added", json!({"item": item}))];
        if let Some(part) = part {
            frames.push(self.about(
                meta,
                "content_part.added",
                json!({"content_index": 0, "part": part}),
            ));
        }
        frames
    }

    fn close_item(&mut self, meta: &ResponseMeta) -> Vec<Frame> {
        let Some(whole) = self.open.take() else {
            return Vec::new();
        };
        let item = self.item(meta, self.items.len(), &whole);
        let (part, done) = (&item["content"][0], format!("{}.done", whole.stem()));
        let mut frames = match &whole {
            Open::Call(call) => vec![self.about(
                meta,
                &done,
                json!({call.kind.field(): call.text, "name": call.kind.name}),
            )],
            _ => {
                let logprobs = part.get("logprobs").cloned().unwrap_or(json!([]));
                let text = json!({"content_index": 0, "text": part["text"], "logprobs": logprobs});
                vec![
                    self.about(meta, &done, text),
                    self.about(
                        meta,
                        "content_part.done",
                        json!({"content_index": 0, "part": part}),
                    ),
                ]
            }
        };
        frames.push(self.about(meta, "output_item.done", json!({"item": item})));
        self.items.push(item);
        frames
    }
}

fn call(OpenCall { id, kind, text, .. }: &OpenCall) -> Value {
    let of = if kind.is_custom {
        "custom_tool_call"
    } else {
        "function_call"
    };
    let mut item = json!({"type": of, "call_id": id, "name": kind.name, kind.field(): text});
    if let Some(namespace) = &kind.namespace {
        item["namespace"] = namespace.as_str().into();
    }
    item
}

fn item_id(meta: &ResponseMeta, index: usize) -> String {
    format!("msg_{}{index}", meta.id)
}

impl Writer for ResponseWriter {
    fn whole(&self, meta: &ResponseMeta, replies: &[Reply]) -> Value {
        let logprobs = replies[0].response.logprobs.as_deref().unwrap_or_default();
        let whole = |part| match part {
            Delta::ToolCall(call) => Some(Open::Call(OpenCall::whole(&self.kinds, &call))),
            Delta::Reasoning(text) => Some(Open::Reasoning(text)),
            Delta::Text(text) => Some(Open::Text(text, logprob_entries(logprobs))),
            _ => None,
        };
        let parts = replies[0].parts().into_iter().filter_map(whole);
        let items = parts
            .enumerate()
            .map(|(index, part)| self.item(meta, index, &part));
        json!(self.object(meta, items.collect(), replies.first()))
    }

    fn start(&mut self, meta: &ResponseMeta, _: usize) -> Vec<Frame> {
        ["created", "in_progress"]
            .map(|name| {
                self.event(
                    name,
                    json!({"response": self.object(meta, Vec::new(), None)}),
                )
            })
            .into()
    }

    fn delta(
        &mut self,
        meta: &ResponseMeta,
        _: usize,
        delta: Delta,
        logprobs: &[TokenLogprob],
    ) -> Vec<Frame> {
        let empty = match &delta {
            Delta::Text(_) => Open::Text(String::new(), Vec::new()),
            Delta::Reasoning(_) => Open::Reasoning(String::new()),
            Delta::CallPart(part) => Open::Call(OpenCall::new(&self.kinds, part)),
            _ => return self.close_item(meta),
        };
        let (mut frames, stem) = (Vec::new(), empty.stem());
        if self.open.as_ref().map(Open::stem) != Some(stem) {
            frames = self.close_item(meta);
            frames.extend(self.open_item(meta, empty));
        }
        let logprobs = logprob_entries(logprobs);
        let more = match (&mut self.open, delta) {
            (Some(Open::Call(call)), Delta::CallPart(part)) => json!({"delta": call.push(&part)}),
            (Some(Open::Text(all, steps)), Delta::Text(more)) => {
                *all += &more;
                steps.extend(logprobs.iter().cloned());
                json!({"content_index": 0, "delta": more, "logprobs": logprobs})
            }
            (Some(Open::Reasoning(all)), Delta::Reasoning(more)) => {
                *all += &more;
                json!({"content_index": 0, "delta": more, "logprobs": logprobs})
            }
            _ => unreachable!("an item of its kind is open"),
        };
        frames.push(self.about(meta, &format!("{stem}.delta"), more));
        frames
    }

    fn finished(
        &mut self,
        meta: &ResponseMeta,
        _: usize,
        _: &Reply,
        logprobs: &[TokenLogprob],
    ) -> Vec<Frame> {
        match &mut self.open {
            Some(Open::Text(_, steps)) => steps.extend(logprob_entries(logprobs)),
            // Agents run a call once its item is done, and this one was cut short.
            Some(Open::Call(_)) => self.open = None,
            _ => {}
        }
        self.close_item(meta)
    }

    fn end(&mut self, meta: &ResponseMeta, replies: &[Reply]) -> Vec<Frame> {
        let response = self.object(meta, self.items.clone(), replies.first());
        vec![self.event(response.status, json!({"response": response}))]
    }

    fn failure(&mut self, meta: &ResponseMeta, error: &ApiError) -> Frame {
        let error =
            Some(json!({"code": error.code.unwrap_or("server_error"), "message": error.message}));
        let response = ResponseObject {
            status: "failed",
            error,
            ..self.object(meta, self.items.clone(), None)
        };
        self.event("failed", json!({"response": response}))
    }
}
