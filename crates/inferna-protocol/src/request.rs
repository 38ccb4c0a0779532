//! The one request that every dialect becomes, and the interface by which each is answered.

use std::time::SystemTime;

use inferna_core::{Delta, GenerationOptions, Response, Result, fresh_seed};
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
    /// In OpenAI's form, with only the fields that templates read.
    Messages(Vec<Value>),
}

pub struct TextRequest {
    pub model: Option<String>,
    /// Each gets `n` replies, which are numbered in order.
    pub prompts: Vec<Prompt>,
    pub n: usize,
    pub options: GenerationOptions,
    pub stream: bool,
    /// Agents ask every model to reason, so one that cannot answers without.
    pub reasons_if_able: bool,
    pub writer: Box<dyn Writer>,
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
            writer: Box::new(writer),
        }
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
        })
    }
}

/// A server-sent event, as it is written.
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

    fn delta(&mut self, _meta: &ResponseMeta, _index: usize, _delta: Delta) -> Vec<Frame> {
        Vec::new()
    }

    fn finished(&mut self, _meta: &ResponseMeta, _index: usize, _reply: &Reply) -> Vec<Frame> {
        Vec::new()
    }

    fn end(&mut self, _meta: &ResponseMeta, _replies: &[Reply]) -> Vec<Frame> {
        Vec::new()
    }

    fn ping(&self) -> Frame {
        Frame::comment()
    }

    fn failure(&mut self, _meta: &ResponseMeta, error: &ApiError) -> Frame {
        Frame::data(error.body(Dialect::OpenAi))
    }
}
