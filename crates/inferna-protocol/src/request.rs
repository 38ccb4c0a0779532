//! The one request that every dialect becomes, and the interface by which each is answered.

use std::time::{Duration, SystemTime};

use inferna_core::{Delta, GenerationOptions, Response, Result, Token, TokenLogprob, fresh_seed};
use schemars::JsonSchema;
use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

use crate::{ApiError, Dialect};

/// The body of a request for generated text.
pub trait Translate: DeserializeOwned + JsonSchema {
    const DIALECT: Dialect = Dialect::OpenAi;
    /// The body of a whole answer.
    type Answer: JsonSchema;

    fn translate(self) -> Result<TextRequest>;
}

#[derive(Debug, Clone, PartialEq)]
pub enum Prompt {
    Text(String),
    Tokens(Vec<Token>),
    /// In OpenAI's form, with only the fields that templates read.
    Messages(Vec<Value>),
}

pub struct TextRequest {
    pub model: Option<String>,
    /// Each gets `n` replies, which are numbered in order. With none, the model is only loaded.
    pub prompts: Vec<Prompt>,
    pub n: usize,
    pub options: GenerationOptions,
    pub stream: bool,
    /// Agents ask every model to reason, so one that cannot answers without.
    pub reasons_if_able: bool,
    /// Whether the prompts' own log-probabilities are wanted.
    pub scores: bool,
    /// It is false only when they are.
    pub generates: bool,
    pub continuation: Continuation,
    pub writer: Box<dyn Writer>,
}

/// A conversation's place among those that the server remembers.
#[derive(Debug, Default)]
pub struct Continuation {
    /// The id of the answer that it follows.
    pub previous: Option<String>,
    /// Whether a later request may follow this one's answer.
    pub store: bool,
    /// How many of the first messages are for this request alone.
    pub instructions: usize,
}

impl TextRequest {
    pub(crate) fn new(
        model: Option<String>,
        prompts: Vec<Prompt>,
        options: GenerationOptions,
        writer: impl Writer + 'static,
    ) -> Self {
        Self {
            model,
            prompts,
            n: 1,
            options,
            stream: false,
            reasons_if_able: false,
            scores: false,
            generates: true,
            continuation: Continuation::default(),
            writer: Box::new(writer),
        }
    }

    /// If the last message is the assistant's text, the reply goes on with it.
    pub(crate) fn continuing_a_last_reply(mut self) -> Self {
        if let [Prompt::Messages(messages)] = &mut self.prompts[..]
            && let Some(last) = messages.last()
            && last["role"] == "assistant"
            && last["tool_calls"][0].is_null()
        {
            let mut parts = last["content"].as_array().into_iter().flatten();
            match parts.all(|part| part["text"] == "") {
                true => drop(messages.pop()),
                false => drop(self.options.continue_final_message.get_or_insert(true)),
            }
        }
        self
    }
}

/// A finished reply.
#[derive(Debug, Clone)]
pub struct Reply {
    pub response: Response,
    pub reasoning_tokens: usize,
}

impl Reply {
    /// Its reasoning, text and calls, each whole.
    pub(crate) fn parts(&self) -> Vec<Delta> {
        let Response {
            reasoning,
            text,
            tool_calls,
            ..
        } = &self.response;
        let text = (!text.is_empty() || tool_calls.is_empty() && reasoning.is_none())
            .then(|| Delta::Text(text.clone()));
        let calls = tool_calls.iter().cloned().map(Delta::ToolCall);
        reasoning
            .clone()
            .map(Delta::Reasoning)
            .into_iter()
            .chain(text)
            .chain(calls)
            .collect()
    }
}

/// What all the parts of one answer share.
#[derive(Debug, Clone)]
pub struct ResponseMeta {
    pub id: String,
    pub created: u64,
    pub model: String,
    /// How long the request waited for its model.
    pub loading: Duration,
    pub keep_alive: Option<Duration>,
}

impl ResponseMeta {
    pub fn new(model: &str) -> Result<Self> {
        let created = SystemTime::UNIX_EPOCH
            .elapsed()
            .unwrap_or_default()
            .as_secs();
        Ok(Self {
            id: format!("{created:x}{:08x}{:08x}", fresh_seed()?, fresh_seed()?),
            created,
            model: model.into(),
            loading: Duration::ZERO,
            keep_alive: None,
        })
    }
}

/// A server-sent event or a line of JSON, as it is written.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Frame(pub String);

impl Frame {
    pub fn data(data: impl Serialize) -> Self {
        Self(format!("data: {}\n\n", json!(data)))
    }

    /// An event that has its name in the header and as its `type`.
    pub(crate) fn named(name: &str, mut data: Value) -> Self {
        data["type"] = name.into();
        Self(format!("event: {name}\ndata: {data}\n\n"))
    }

    pub fn line(data: impl Serialize) -> Self {
        Self(format!("{}\n", json!(data)))
    }

    pub fn done() -> Self {
        Self("data: [DONE]\n\n".into())
    }

    pub fn comment() -> Self {
        Self(": ping\n\n".into())
    }
}

/// Answers one request in its dialect: whole, or as events in the order of these methods.
pub trait Writer: Send {
    fn whole(&self, meta: &ResponseMeta, replies: &[Reply]) -> Value;

    fn start(&mut self, _meta: &ResponseMeta, _prompt_tokens: usize) -> Vec<Frame> {
        Vec::new()
    }

    /// Each token's log-probability is given once, here or to `finished`.
    fn delta(
        &mut self,
        _meta: &ResponseMeta,
        _index: usize,
        _delta: Delta,
        _logprobs: &[TokenLogprob],
    ) -> Vec<Frame> {
        Vec::new()
    }

    fn finished(
        &mut self,
        _meta: &ResponseMeta,
        _index: usize,
        _reply: &Reply,
        _logprobs: &[TokenLogprob],
    ) -> Vec<Frame> {
        Vec::new()
    }

    fn end(&mut self, _meta: &ResponseMeta, _replies: &[Reply]) -> Vec<Frame> {
        Vec::new()
    }

    fn ping(&self, _meta: &ResponseMeta) -> Frame {
        Frame::comment()
    }

    fn failure(&mut self, _meta: &ResponseMeta, error: &ApiError) -> Frame {
        Frame::data(error.body(Dialect::OpenAi))
    }
}
