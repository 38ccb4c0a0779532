//! `/v1/chat/completions`.

use inferna_core::{CallPart, Delta, Response, Result, TokenLogprob};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::messages::{Message, clean};
use super::sampling::{self, MAX_N, StreamOptions};
use super::tools::{Kinds, OpenCall};
use super::{Usage, finish_reason, logprob_entries};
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
            calls: (0..n).map(|_| (0, None)).collect(),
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
    #[serde(flatten)]
    findings: Findings,
}

/// What a reply has that OpenAI's form has no place for. It stays out of the message, which clients
/// send on to other servers.
#[derive(Debug, Serialize, JsonSchema)]
struct Findings {
    /// With `choices`, the probability of each.
    #[serde(skip_serializing_if = "Map::is_empty")]
    probabilities: Map<String, Value>,
    /// By a call's id, the part of its tool's parameters that it breaks.
    #[serde(skip_serializing_if = "Map::is_empty")]
    call_errors: Map<String, Value>,
}

impl Findings {
    fn of(response: &Response) -> Self {
        let choices = response.choices.iter().flatten();
        let calls = response.tool_calls.iter();
        Self {
            probabilities: choices
                .map(|(choice, probability)| (choice.clone(), json!(probability)))
                .collect(),
            call_errors: calls
                .filter_map(|call| Some((call.id.clone(), json!(call.error.as_ref()?))))
                .collect(),
        }
    }
}

/// A conversation's size, and what a client needs to fit one to the model as it is loaded.
#[derive(Debug, Serialize, JsonSchema)]
pub struct ChatTokenCount {
    pub input_tokens: usize,
    /// The most tokens of prompt and reply.
    pub n_ctx: usize,
    /// A call as the model's template writes one, or `generic`.
    pub tool_format: Option<String>,
    /// Whether it takes images in messages.
    pub vision: bool,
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

#[derive(Serialize)]
struct ChunkChoice {
    index: usize,
    delta: Value,
    finish_reason: Option<&'static str>,
    logprobs: Option<Value>,
    #[serde(flatten)]
    findings: Option<Findings>,
}

struct ChatWriter {
    kinds: Kinds,
    usage: bool,
    /// How many calls each reply has streamed whole, and the one that it is streaming.
    calls: Vec<(usize, Option<OpenCall>)>,
}

fn chat_logprobs(steps: &[TokenLogprob]) -> Value {
    json!({"content": logprob_entries(steps), "refusal": null})
}

fn chat_call(OpenCall { id, kind, text, .. }: &OpenCall) -> Value {
    let of = if kind.is_custom { "custom" } else { "function" };
    json!({"id": id, "type": of, of: {"name": kind.name, kind.field(): text}})
}

impl ChatWriter {
    /// Clients join the pieces of every field, so only the first part has the id and the name.
    fn call_part(&mut self, index: usize, part: &CallPart) -> Value {
        let (whole, open) = &mut self.calls[index];
        let is_first = open.is_none();
        let open = open.get_or_insert_with(|| OpenCall::new(&self.kinds, part));
        let more = open.push(part);
        let mut delta = match (is_first, open.kind.is_custom) {
            (true, _) => chat_call(open),
            (false, true) => json!({"custom": {"input": more}}),
            (false, false) => json!({"function": {"arguments": more}}),
        };
        delta["index"] = (*whole).into();
        delta
    }

    fn chunk(&self, meta: &ResponseMeta, choices: Value, usage: Option<Usage>) -> Frame {
        let mut chunk = json!({"id": format!("chatcmpl-{}", meta.id), "object": "chat.completion.chunk", "created": meta.created, "model": meta.model, "choices": choices});
        if self.usage {
            chunk["usage"] = json!(usage);
        }
        Frame::data(chunk)
    }

    fn more(
        &self,
        meta: &ResponseMeta,
        index: usize,
        delta: Value,
        finished: Option<&Response>,
        logprobs: &[TokenLogprob],
    ) -> Frame {
        let logprobs = (!logprobs.is_empty()).then(|| chat_logprobs(logprobs));
        let choice = ChunkChoice {
            index,
            delta,
            finish_reason: finished.map(finish_reason),
            logprobs,
            findings: finished.map(Findings::of),
        };
        self.chunk(meta, json!([choice]), None)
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
                        .map(|call| chat_call(&OpenCall::whole(&self.kinds, call)))
                        .collect(),
                },
                finish_reason: finish_reason(response),
                logprobs: response.logprobs.as_deref().map(chat_logprobs),
                findings: Findings::of(response),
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
            .map(|index| {
                self.more(
                    meta,
                    index,
                    json!({"role": "assistant", "content": ""}),
                    None,
                    &[],
                )
            })
            .collect()
    }

    fn delta(
        &mut self,
        meta: &ResponseMeta,
        index: usize,
        delta: Delta,
        logprobs: &[TokenLogprob],
    ) -> Vec<Frame> {
        let delta = match delta {
            Delta::Text(text) => json!({"content": text}),
            Delta::Reasoning(text) => json!({"reasoning_content": text}),
            Delta::CallPart(part) => json!({"tool_calls": [self.call_part(index, &part)]}),
            // `RemoteModel` knows by this empty delta that a call is whole.
            _ => {
                self.calls[index] = (self.calls[index].0 + 1, None);
                json!({})
            }
        };
        vec![self.more(meta, index, delta, None, logprobs)]
    }

    fn finished(
        &mut self,
        meta: &ResponseMeta,
        index: usize,
        reply: &Reply,
        logprobs: &[TokenLogprob],
    ) -> Vec<Frame> {
        vec![self.more(meta, index, json!({}), Some(&reply.response), logprobs)]
    }

    fn end(&mut self, meta: &ResponseMeta, replies: &[Reply]) -> Vec<Frame> {
        let usage = self
            .usage
            .then(|| self.chunk(meta, json!([]), Some(Usage::of(replies, replies.len()))));
        usage.into_iter().chain([Frame::done()]).collect()
    }
}
