//! The answer of `/v1/responses`: a list of items, each streamed between an opening and a closing event.

use inferna_core::{Delta, FinishReason, ToolCall};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Map, Value, json};

use super::tools::Kinds;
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
    /// The text or reasoning that is being streamed, so far.
    open: Option<Delta>,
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

    fn item(
        &self,
        meta: &ResponseMeta,
        index: usize,
        whole: &Delta,
        reply: Option<&Reply>,
    ) -> Value {
        let mut item = match whole {
            Delta::ToolCall(call) => self.call(call),
            Delta::Reasoning(text) => {
                json!({"type": "reasoning", "summary": [], "content": [{"type": "reasoning_text", "text": text}]})
            }
            other => {
                let logprobs = reply
                    .and_then(|reply| super::logprobs(&reply.response))
                    .unwrap_or_default();
                json!({"type": "message", "role": "assistant", "content": [{"type": "output_text", "text": text_of(other), "annotations": [], "logprobs": logprobs}]})
            }
        };
        (item["id"], item["status"]) = (item_id(meta, index).into(), "completed".into());
        item
    }

    fn call(&self, call: &ToolCall) -> Value {
        let mut item = match self.kinds.input(call) {
            Some(input) => {
                json!({"type": "custom_tool_call", "call_id": call.id, "name": call.name, "input": input})
            }
            None => {
                json!({"type": "function_call", "call_id": call.id, "name": call.name, "arguments": call.arguments.to_string()})
            }
        };
        if let Some(namespace) = self.kinds.namespace(call) {
            item["namespace"] = namespace.as_str().into();
        }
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

    fn open_item(&mut self, meta: &ResponseMeta, first: &Delta) -> Vec<Frame> {
        let mut item = self.item(meta, self.items.len(), first, None);
        item["status"] = "in_progress".into();
        let part = item
            .get_mut("content")
            .map(|content| std::mem::replace(content, json!([]))[0].take());
        for field in ["arguments", "input"] {
            item.get_mut(field)
                .into_iter()
                .for_each(|text| *text = "".into());
        }
        let mut frames = vec![self.about(meta, "output_item.added", json!({"item": item}))];
        if let Some(mut part) = part {
            part["text"] = "".into();
            frames.push(self.about(
                meta,
                "content_part.added",
                json!({"content_index": 0, "part": part}),
            ));
        }
        frames
    }

    fn close_item(&mut self, meta: &ResponseMeta, reply: Option<&Reply>) -> Vec<Frame> {
        let Some(whole) = self.open.take() else {
            return Vec::new();
        };
        let item = self.item(meta, self.items.len(), &whole, reply);
        let part = &item["content"][0];
        let stem = self.stem(&whole);
        let mut frames = match &whole {
            Delta::ToolCall(_) => {
                let field = if item.get("input").is_some() { "input" } else { "arguments" };
                vec![
                    self.about(meta, &format!("{stem}.delta"), json!({"delta": item[field]})),
                    self.about(meta, &format!("{stem}.done"), json!({field: item[field], "name": item["name"]})),
                ]
            }
            _ => vec![
                self.about(meta, &format!("{stem}.done"), json!({"content_index": 0, "text": part["text"], "logprobs": part.get("logprobs").unwrap_or(&json!([]))})),
                self.about(meta, "content_part.done", json!({"content_index": 0, "part": part})),
            ],
        };
        frames.push(self.about(meta, "output_item.done", json!({"item": item})));
        self.items.push(item);
        frames
    }

    fn stem(&self, delta: &Delta) -> &'static str {
        match delta {
            Delta::ToolCall(call) if self.kinds.input(call).is_some() => "custom_tool_call_input",
            Delta::ToolCall(_) => "function_call_arguments",
            Delta::Reasoning(_) => "reasoning_text",
            _ => "output_text",
        }
    }
}

fn item_id(meta: &ResponseMeta, index: usize) -> String {
    format!("msg_{}{index}", meta.id)
}

fn text_of(delta: &Delta) -> &str {
    match delta {
        Delta::Text(text) | Delta::Reasoning(text) => text,
        _ => "",
    }
}

impl Writer for ResponseWriter {
    fn whole(&self, meta: &ResponseMeta, replies: &[Reply]) -> Value {
        let items = replies[0]
            .parts()
            .into_iter()
            .enumerate()
            .map(|(index, part)| self.item(meta, index, &part, replies.first()));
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

    fn delta(&mut self, meta: &ResponseMeta, _: usize, delta: Delta) -> Vec<Frame> {
        let mut frames = Vec::new();
        match (&mut self.open, &delta) {
            (Some(Delta::Text(all)), Delta::Text(more))
            | (Some(Delta::Reasoning(all)), Delta::Reasoning(more)) => *all += more,
            _ => {
                frames = self.close_item(meta, None);
                frames.extend(self.open_item(meta, &delta));
                self.open = Some(delta.clone());
            }
        }
        match &delta {
            Delta::ToolCall(_) => frames.extend(self.close_item(meta, None)),
            other => frames.push(self.about(
                meta,
                &format!("{}.delta", self.stem(other)),
                json!({"content_index": 0, "delta": text_of(other), "logprobs": []}),
            )),
        }
        frames
    }

    fn end(&mut self, meta: &ResponseMeta, replies: &[Reply]) -> Vec<Frame> {
        let mut frames = self.close_item(meta, replies.first());
        let response = self.object(meta, self.items.clone(), replies.first());
        frames.push(self.event(response.status, json!({"response": response})));
        frames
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
