//! `/v1/chat/completions`.

use inferna_core::{Delta, Response, Result, ToolCall};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use super::messages::{Message, clean};
use super::sampling::{self, MAX_N, StreamOptions};
use super::tools::Kinds;
use super::{Usage, finish_reason, logprobs};
use crate::fields::{leave_out, within};
use crate::{ExtraFields, Frame, Prompt, Reply, ResponseMeta, TextRequest, Translate, Writer};

/// Any of inferna's generation options may be added.
#[derive(Debug, Deserialize, JsonSchema)]
pub struct ChatRequest {
    model: Option<String>,
    messages: Vec<Message>,
    /// Up to 16 replies.
    n: Option<usize>,
    stream: Option<bool>,
    stream_options: Option<StreamOptions>,
    /// Of type `function` or `custom`. Hosted tools are left out.
    tools: Option<Vec<Value>>,
    tool_choice: Option<Value>,
    /// `none` turns reasoning off.
    reasoning_effort: Option<String>,
    #[serde(flatten)]
    rest: ExtraFields,
}

impl Translate for ChatRequest {
    type Answer = ChatCompletion;

    fn translate(mut self) -> Result<TextRequest> {
        self.rest.only(
            "modalities",
            &[json!(["text"])],
            "can only be text; /v1/audio/speech speaks",
        )?;
        self.rest.only("functions", &[], "is retired; use tools")?;
        if self
            .rest
            .0
            .shift_remove("web_search_options")
            .is_some_and(|options| !options.is_null())
        {
            leave_out("web_search", false)?;
        }
        let mut options = sampling::options(self.rest)?;
        let kinds = Kinds::read(
            &self.tools.unwrap_or_default(),
            self.tool_choice,
            &mut options,
        )?;
        let n = within("n", self.n, MAX_N)?;
        let reasons_if_able = sampling::reason(&mut options, self.reasoning_effort);
        let usage = self
            .stream_options
            .and_then(|options| options.include_usage)
            == Some(true);
        let writer = ChatWriter {
            kinds,
            usage,
            calls: vec![0; n],
        };
        let request = TextRequest::new(
            self.model,
            vec![Prompt::Messages(clean(self.messages)?)],
            options,
            writer,
        );
        Ok(TextRequest {
            n,
            reasons_if_able,
            stream: self.stream == Some(true),
            ..request
        })
    }
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct ChatCompletion {
    id: String,
    object: &'static str,
    created: u64,
    model: String,
    choices: Vec<ChatChoice>,
    usage: Usage,
}

#[derive(Debug, Serialize, JsonSchema)]
struct ChatChoice {
    index: usize,
    message: AssistantMessage,
    finish_reason: &'static str,
    logprobs: Option<Value>,
}

#[derive(Debug, Serialize, JsonSchema)]
struct AssistantMessage {
    role: &'static str,
    content: Option<String>,
    refusal: (),
    #[serde(skip_serializing_if = "Option::is_none")]
    reasoning_content: Option<String>,
    #[serde(skip_serializing_if = "Vec::is_empty")]
    tool_calls: Vec<Value>,
}

struct ChatWriter {
    kinds: Kinds,
    usage: bool,
    /// How many calls each reply has streamed.
    calls: Vec<usize>,
}

fn chat_logprobs(response: &Response) -> Option<Value> {
    logprobs(response).map(|content| json!({"content": content, "refusal": null}))
}

impl ChatWriter {
    fn call(&self, call: &ToolCall) -> Value {
        match self.kinds.input(call) {
            Some(input) => {
                json!({"id": call.id, "type": "custom", "custom": {"name": call.name, "input": input}})
            }
            None => {
                json!({"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments.to_string()}})
            }
        }
    }

    fn chunk(&self, meta: &ResponseMeta, choices: Value, usage: Option<Usage>) -> Frame {
        let mut chunk = json!({"id": format!("chatcmpl-{}", meta.id), "object": "chat.completion.chunk", "created": meta.created, "model": meta.model, "choices": choices});
        if self.usage {
            chunk["usage"] = json!(usage);
        }
        Frame::data(chunk)
    }

    fn more(&self, meta: &ResponseMeta, index: usize, delta: Value) -> Frame {
        self.chunk(
            meta,
            json!([{"index": index, "delta": delta, "finish_reason": null}]),
            None,
        )
    }
}

impl Writer for ChatWriter {
    fn whole(&self, meta: &ResponseMeta, replies: &[Reply]) -> Value {
        let choices = replies
            .iter()
            .enumerate()
            .map(|(index, Reply { response, .. })| ChatChoice {
                index,
                message: AssistantMessage {
                    role: "assistant",
                    content: Some(response.text.clone())
                        .filter(|text| !text.is_empty() || response.tool_calls.is_empty()),
                    refusal: (),
                    reasoning_content: response.reasoning.clone(),
                    tool_calls: response
                        .tool_calls
                        .iter()
                        .map(|call| self.call(call))
                        .collect(),
                },
                finish_reason: finish_reason(response),
                logprobs: chat_logprobs(response),
            });
        json!(ChatCompletion {
            id: format!("chatcmpl-{}", meta.id),
            object: "chat.completion",
            created: meta.created,
            model: meta.model.clone(),
            choices: choices.collect(),
            usage: Usage::of(replies, replies.len()),
        })
    }

    fn start(&mut self, meta: &ResponseMeta, _: usize) -> Vec<Frame> {
        (0..self.calls.len())
            .map(|index| self.more(meta, index, json!({"role": "assistant", "content": ""})))
            .collect()
    }

    fn delta(&mut self, meta: &ResponseMeta, index: usize, delta: Delta) -> Vec<Frame> {
        let delta = match delta {
            Delta::Text(text) => json!({"content": text}),
            Delta::Reasoning(text) => json!({"reasoning_content": text}),
            Delta::ToolCall(call) => {
                let mut call = self.call(&call);
                call["index"] = self.calls[index].into();
                self.calls[index] += 1;
                json!({"tool_calls": [call]})
            }
            _ => json!({}),
        };
        vec![self.more(meta, index, delta)]
    }

    fn finished(
        &mut self,
        meta: &ResponseMeta,
        index: usize,
        Reply { response, .. }: &Reply,
    ) -> Vec<Frame> {
        let choice = json!({"index": index, "delta": {}, "finish_reason": finish_reason(response), "logprobs": chat_logprobs(response)});
        vec![self.chunk(meta, json!([choice]), None)]
    }

    fn end(&mut self, meta: &ResponseMeta, replies: &[Reply]) -> Vec<Frame> {
        let usage = self
            .usage
            .then(|| self.chunk(meta, json!([]), Some(Usage::of(replies, replies.len()))));
        usage.into_iter().chain([Frame::done()]).collect()
    }
}
