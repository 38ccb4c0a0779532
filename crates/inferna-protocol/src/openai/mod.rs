//! OpenAI's dialect.

pub mod audio;
pub mod chat;
pub mod completions;
pub mod images;
pub(crate) mod messages;
mod output;
pub mod responses;
pub(crate) mod sampling;
pub mod speech;
pub(crate) mod tools;

use inferna_core::{FinishReason, Logprob, Response, TokenLogprob};
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Value, json};

use crate::Reply;

pub(crate) fn finish_reason(response: &Response) -> &'static str {
    match response.finish_reason {
        FinishReason::Length => "length",
        FinishReason::ToolCalls => "tool_calls",
        _ => "stop",
    }
}

#[derive(Debug, Serialize, JsonSchema)]
pub(crate) struct Usage {
    prompt_tokens: usize,
    completion_tokens: usize,
    total_tokens: usize,
    prompt_tokens_details: Cached,
    completion_tokens_details: Reasoned,
}

#[derive(Debug, Serialize, JsonSchema)]
struct Cached {
    cached_tokens: usize,
}

#[derive(Debug, Serialize, JsonSchema)]
struct Reasoned {
    reasoning_tokens: usize,
}

impl Usage {
    /// The `n` replies to one prompt count it once.
    pub fn of(replies: &[Reply], n: usize) -> Self {
        let prompts = |count: fn(&Reply) -> usize| {
            replies
                .chunks(n)
                .filter_map(|same| same.iter().map(count).min())
                .sum()
        };
        let prompt_tokens = prompts(|reply| reply.response.stats.prompt_tokens);
        let completion_tokens = replies
            .iter()
            .map(|reply| reply.response.stats.generated_tokens)
            .sum();
        Self {
            prompt_tokens,
            completion_tokens,
            total_tokens: prompt_tokens + completion_tokens,
            prompt_tokens_details: Cached {
                cached_tokens: prompts(|reply| reply.response.stats.cached_tokens),
            },
            completion_tokens_details: Reasoned {
                reasoning_tokens: replies.iter().map(|reply| reply.reasoning_tokens).sum(),
            },
        }
    }
}

/// JSON has no infinity, and this is what OpenAI writes in its place.
fn finite(logprob: f32) -> f32 {
    logprob.max(-9999.0)
}

pub(crate) fn logprob_entries(steps: &[TokenLogprob]) -> Vec<Value> {
    let entry = |token: &Logprob| json!({"token": token.token, "logprob": finite(token.logprob), "bytes": token.bytes});
    let steps = steps.iter().map(|step| {
        let mut chosen = entry(&step.chosen);
        chosen["top_logprobs"] = step.top_logprobs.iter().map(entry).collect();
        chosen
    });
    steps.collect()
}
