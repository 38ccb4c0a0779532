//! `/v1/completions`: a prompt continued as it is.

use inferna_core::{Delta, Error, Response, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::sampling::{self, MAX_N, StreamOptions};
use super::{Usage, finish_reason, finite};
use crate::fields::{TextOr, within};
use crate::{ExtraFields, Frame, Prompt, Reply, ResponseMeta, TextRequest, Translate, Writer};

const DEFAULT_MAX_TOKENS: usize = 16;

/// Any of inferna's generation options may be added. `max_tokens` is 16 unless it is given.
#[derive(Debug, Deserialize, JsonSchema)]
pub struct CompletionRequest {
    model: Option<String>,
    /// Text, not token ids.
    prompt: TextOr<String>,
    /// Up to 16 replies to each prompt, and 256 in all.
    n: Option<usize>,
    stream: Option<bool>,
    stream_options: Option<StreamOptions>,
    echo: Option<bool>,
    /// How many alternatives to report beside each token.
    logprobs: Option<usize>,
    #[serde(flatten)]
    rest: ExtraFields,
}

impl Translate for CompletionRequest {
    type Answer = Completion;

    fn translate(mut self) -> Result<TextRequest> {
        let n = within("n", self.n, MAX_N)?;
        let prompts = self.prompt.into_list(|text| text);
        within("prompt", Some(prompts.len()), 256 / n)?;
        self.rest.only(
            "suffix",
            &[json!("")],
            "is not supported; write the model's fill-in-the-middle tokens in the prompt",
        )?;
        self.rest
            .only("best_of", &[json!(1), json!(n)], "is not supported")?;
        // An explicit null asks for no limit.
        let names_a_limit = self.rest.0.contains_key("max_tokens");
        let mut options = sampling::options(self.rest)?.raw(true);
        if !names_a_limit {
            options.max_tokens.get_or_insert(DEFAULT_MAX_TOKENS);
        }
        options.logprobs = self.logprobs.map(|_| true);
        options.top_logprobs = self.logprobs;
        let echo = self.echo == Some(true);
        if echo && self.logprobs.is_some() {
            return Err(Error::argument(
                "echo",
                "cannot be used with logprobs, since a prompt's are not computed",
            ));
        }
        let usage = self
            .stream_options
            .and_then(|options| options.include_usage)
            == Some(true);
        let writer = CompletionWriter {
            n,
            usage,
            echoes: if echo { prompts.clone() } else { Vec::new() },
        };
        let request = TextRequest::new(
            self.model,
            prompts.into_iter().map(Prompt::Text).collect(),
            options,
            writer,
        );
        Ok(TextRequest {
            n,
            stream: self.stream == Some(true),
            ..request
        })
    }
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Completion {
    id: String,
    object: &'static str,
    created: u64,
    model: String,
    choices: Vec<CompletionChoice>,
    usage: Option<Usage>,
}

#[derive(Debug, Serialize, JsonSchema)]
struct CompletionChoice {
    index: usize,
    text: String,
    finish_reason: Option<&'static str>,
    logprobs: Option<Value>,
}

impl Completion {
    fn new(
        meta: &ResponseMeta,
        choices: impl IntoIterator<Item = CompletionChoice>,
        usage: Option<Usage>,
    ) -> Self {
        let id = format!("cmpl-{}", meta.id);
        let model = meta.model.clone();
        Self {
            id,
            object: "text_completion",
            created: meta.created,
            model,
            choices: choices.into_iter().collect(),
            usage,
        }
    }
}

fn choice(index: usize, text: String, end: Option<&Response>) -> CompletionChoice {
    let logprobs = end.and_then(|response| response.logprobs.as_ref()).map(|steps| {
        let tops = steps.iter().map(|step| Map::from_iter(step.top_logprobs.iter().map(|top| (top.token.clone(), finite(top.logprob).into()))));
        let offsets = steps.iter().scan(0, |at, step| Some(std::mem::replace(at, *at + step.chosen.token.chars().count())));
        json!({
            "tokens": Vec::from_iter(steps.iter().map(|step| &step.chosen.token)),
            "token_logprobs": Vec::from_iter(steps.iter().map(|step| finite(step.chosen.logprob))),
            "top_logprobs": Vec::from_iter(tops),
            "text_offset": Vec::from_iter(offsets),
        })
    });
    CompletionChoice {
        index,
        text,
        finish_reason: end.map(finish_reason),
        logprobs,
    }
}

struct CompletionWriter {
    n: usize,
    usage: bool,
    echoes: Vec<String>,
}

impl Writer for CompletionWriter {
    fn whole(&self, meta: &ResponseMeta, replies: &[Reply]) -> Value {
        let choices = replies
            .iter()
            .enumerate()
            .map(|(index, Reply { response, .. })| {
                choice(
                    index,
                    self.echoes.get(index / self.n).cloned().unwrap_or_default() + &response.text,
                    Some(response),
                )
            });
        json!(Completion::new(
            meta,
            choices,
            Some(Usage::of(replies, self.n))
        ))
    }

    fn start(&mut self, meta: &ResponseMeta, _: usize) -> Vec<Frame> {
        let echo = |index| choice(index, self.echoes[index / self.n].clone(), None);
        (0..self.echoes.len() * self.n)
            .map(|index| Frame::data(Completion::new(meta, [echo(index)], None)))
            .collect()
    }

    fn delta(&mut self, meta: &ResponseMeta, index: usize, delta: Delta) -> Vec<Frame> {
        let Delta::Text(text) = delta else {
            return Vec::new();
        };
        vec![Frame::data(Completion::new(
            meta,
            [choice(index, text, None)],
            None,
        ))]
    }

    fn finished(&mut self, meta: &ResponseMeta, index: usize, reply: &Reply) -> Vec<Frame> {
        vec![Frame::data(Completion::new(
            meta,
            [choice(index, String::new(), Some(&reply.response))],
            None,
        ))]
    }

    fn end(&mut self, meta: &ResponseMeta, replies: &[Reply]) -> Vec<Frame> {
        let usage = self
            .usage
            .then(|| Frame::data(Completion::new(meta, [], Some(Usage::of(replies, self.n)))));
        usage.into_iter().chain([Frame::done()]).collect()
    }
}
