//! What goes into the engine and what comes out.

use std::fmt;
use std::sync::Arc;

use serde::{Deserialize, Deserializer, Serialize};

use crate::{
    Adapters, Caller, Check, Error, Filter, GenerationOptions, Grammar, Markup, MediaSpan, Result,
    Token,
};

/// What to do with a prompt.
#[derive(Debug, Clone, Default, PartialEq)]
pub enum Task {
    /// Generate a reply.
    #[default]
    Reply,
    /// Only read it.
    Read,
    /// Read it, and send its cells as [`Event::State`].
    Save,
    /// Put it in the KV cache, from what `Save` sent.
    Restore(Arc<Vec<u8>>),
}

/// A tokenized prompt, ready for the engine.
#[derive(Debug, Clone, Default)]
pub struct Request {
    /// The prompt, which is not empty.
    pub prompt: Vec<Token>,
    /// The media in it, in order. None is at its very end.
    pub spans: Vec<MediaSpan>,
    /// Who sent it.
    pub caller: Caller,
    /// What to do with it.
    pub task: Task,
    /// The adapters to read it with.
    pub adapters: Adapters,
    /// Takes the place of the filters that `options` ask for.
    pub filters: Option<Vec<Filter>>,
    /// How the reply sets reasoning and calls apart, if it does.
    pub markup: Option<Arc<dyn Markup>>,
    /// Valid options, with the model's defaults filled in.
    pub options: GenerationOptions,
    /// How many of the prompt's tokens the conversation's next turn will start with. A KV cache
    /// that cannot roll back is saved there. The default is all but the last.
    pub history: Option<usize>,
    /// Tokens that were cut from the prompt to make it fit.
    pub truncated: usize,
    /// Drops a space from the start of the reply, for vocabularies that put one before any text.
    pub trim_space: bool,
    /// A rule for the reply to follow.
    pub grammar: Option<Arc<dyn Grammar>>,
    /// Fails a reply whose answer is finished, but wrong.
    pub check: Option<Arc<dyn Check>>,
    /// Whether the log-probabilities of the prompt's own tokens are wanted.
    pub scores: bool,
    /// Whether text is wanted as it is generated.
    pub stream: bool,
}

/// What the engine sends to a caller.
#[derive(Debug, Clone, PartialEq)]
pub enum Event {
    /// More of the reply.
    Delta(Delta),
    /// The result of [`Task::Save`].
    State(Vec<u8>),
    /// The whole reply. Nothing follows.
    Done(Box<Response>),
}

/// The next part of a streamed reply.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Delta {
    /// More of the answer, never empty.
    Text(String),
    /// More of the reasoning, never empty.
    Reasoning(String),
    /// A call, as soon as it is whole.
    ToolCall(ToolCall),
    /// More of a call that is being written. Its last part comes just before the whole call.
    CallPart(CallPart),
    /// A token's log-probability, ahead of any text that the token adds.
    Logprob(TokenLogprob),
}

/// A piece of a call. A reply that is cut short may end with a call that is never whole.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct CallPart {
    /// The call's id.
    pub id: String,
    /// The tool's name.
    pub name: String,
    /// More of the arguments. The pieces of one call add up to a JSON object.
    pub arguments: String,
}

impl CallPart {
    #[doc(hidden)]
    pub fn new(id: String, name: String, arguments: String) -> Self {
        Self {
            id,
            name,
            arguments,
        }
    }
}

/// The model's request to run a tool.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct ToolCall {
    /// Names the call in the message that carries its result.
    pub id: String,
    /// The tool's name.
    pub name: String,
    /// An object that fits the tool's parameters, unless there is an `error`.
    pub arguments: serde_json::Value,
    /// Which part of the parameters the arguments break, of those that the sampler cannot enforce.
    #[serde(skip_serializing_if = "Option::is_none")]
    pub error: Option<String>,
}

impl ToolCall {
    #[doc(hidden)]
    pub fn new(id: String, name: String, arguments: serde_json::Value) -> Self {
        Self {
            id,
            name,
            arguments,
            error: None,
        }
    }
}

/// A finished reply.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Response {
    /// The answer.
    pub text: String,
    /// What the model thought before it answered, if anything.
    pub reasoning: Option<String>,
    /// The tools that it calls, in order.
    pub tool_calls: Vec<ToolCall>,
    /// Why it ended.
    pub finish_reason: FinishReason,
    /// The stop string that ended it, if one did.
    pub stop_sequence: Option<String>,
    /// The seed that the sampler used.
    pub seed: u64,
    /// Counts and times.
    pub stats: Stats,
    /// One entry for each generated token, if `logprobs` was set.
    pub logprobs: Option<Vec<TokenLogprob>>,
    /// If the prompt was scored, an entry for each of its tokens. The first has a `logprob` of NaN.
    #[doc(hidden)]
    #[serde(skip)]
    pub prompt_logprobs: Vec<TokenLogprob>,
    /// With `choices`, each one and its probability, in the order given.
    pub choices: Option<Vec<(String, f64)>>,
}

impl Response {
    /// Reads a reply to `response_format` as a type.
    pub fn parsed<T: serde::de::DeserializeOwned>(&self) -> Result<T> {
        if self.finish_reason == FinishReason::Length {
            let reason = "the reply was cut short by max_tokens or a full context";
            return Err(Error::Unparsable(reason.into()));
        }
        if self.finish_reason == FinishReason::ToolCalls {
            return Err(Error::Unparsable("the model called a tool instead".into()));
        }
        crate::parse_json(&self.text).map_err(|error| Error::Unparsable(error.to_string()))
    }
}

impl fmt::Display for Response {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.text.fmt(f)
    }
}

/// Why a reply ended.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum FinishReason {
    /// The model ended it, or a stop string did.
    Stop,
    /// It reached `max_tokens`, or filled the context.
    Length,
    /// The model waits for the results of its calls.
    ToolCalls,
}

/// What a reply took. Times are in seconds and include any wait in the queue.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Stats {
    /// Tokens in the prompt, as the model saw it.
    pub prompt_tokens: usize,
    /// Prompt tokens that were found in the prefix cache.
    pub cached_tokens: usize,
    /// Tokens that `truncate` cut from the prompt.
    pub truncated_tokens: usize,
    /// Tokens in the reply, without the one that ends it.
    pub generated_tokens: usize,
    /// Time until the first token was sampled.
    pub time_to_first_token: f64,
    /// Time until the reply ended.
    pub total_time: f64,
    /// The rate of generation after the first token; 0 if there was no other.
    pub tokens_per_second: f64,
}

/// A token and its log-probability under the model, before any sampling option.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Logprob {
    /// The token's id.
    pub id: Token,
    /// Its text, in which part of a character shows as U+FFFD.
    pub token: String,
    /// Its bytes.
    #[serde(skip)]
    pub bytes: Vec<u8>,
    /// The natural logarithm of its probability.
    #[serde(deserialize_with = "null_as_impossible")]
    pub logprob: f32,
}

/// JSON has no infinity.
fn null_as_impossible<'de, D: Deserializer<'de>>(from: D) -> Result<f32, D::Error> {
    Ok(Option::deserialize(from)?.unwrap_or(f32::NEG_INFINITY))
}

/// One step of a reply.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct TokenLogprob {
    /// The token that was sampled.
    #[serde(flatten)]
    pub chosen: Logprob,
    /// The likeliest tokens, best first.
    pub top_logprobs: Vec<Logprob>,
}
