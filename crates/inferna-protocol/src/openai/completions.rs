//! `/v1/completions`: a prompt continued as it is.

use inferna_core::{Delta, Error, Response, Result, Token, TokenLogprob};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use super::sampling::{self, MAX_N, StreamOptions};
use super::{Usage, finish_reason, finite};
use crate::fields::within;
use crate::{ExtraFields, Frame, Prompt, Reply, ResponseMeta, TextRequest, Translate, Writer};

const DEFAULT_MAX_TOKENS: usize = 16;

/// Any of inferna's generation options may be added. `max_tokens` is 16 unless it is given.
#[derive(Debug, Deserialize, JsonSchema)]
pub struct CompletionRequest {
    model: Option<String>,
    prompt: Prompts,
    /// Up to 16 replies to each prompt, and 256 in all.
    n: Option<usize>,
    stream: Option<bool>,
    stream_options: Option<StreamOptions>,
    /// With `logprobs`, it scores the prompt, and `max_tokens` may be 0.
    echo: Option<bool>,
    /// How many alternatives to report beside each token.
    logprobs: Option<usize>,
    #[serde(flatten)]
    rest: ExtraFields,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "must be text, token ids, or a list of either")]
enum Prompts {
    Text(String),
    Texts(Vec<String>),
    Tokens(Vec<Token>),
    Lists(Vec<Vec<Token>>),
}

impl Translate for CompletionRequest {
    type Answer = Completion;

    fn translate(mut self) -> Result<TextRequest> {
        let n = within("n", self.n, MAX_N)?;
        let prompts = match self.prompt {
            Prompts::Text(text) => vec![Prompt::Text(text)],
            Prompts::Texts(texts) => texts.into_iter().map(Prompt::Text).collect(),
            Prompts::Tokens(tokens) => vec![Prompt::Tokens(tokens)],
            Prompts::Lists(lists) => lists.into_iter().map(Prompt::Tokens).collect(),
        };
        let (echo, stream) = (self.echo == Some(true), self.stream == Some(true));
        let scores = echo && self.logprobs.is_some();
        if scores && stream {
            return Err(Error::argument(
                "stream",
                "cannot be used with both echo and logprobs",
            ));
        }
        let generates = !scores || self.rest.0.get("max_tokens") != Some(&0.into());
        if !generates {
            self.rest.0.shift_remove("max_tokens");
        }
        within("prompt", Some(prompts.len()), 256 / n)?;
        self.rest
            .only("best_of", &[json!(1), json!(n)], "is not supported")?;
        // An explicit null asks for no limit.
        let names_a_limit = self.rest.0.contains_key("max_tokens");
        let mut options = sampling::options(self.rest)?.raw(true);
        // Clients send an empty one for none.
        options.suffix.take_if(|suffix| suffix.is_empty());
        if !names_a_limit {
            options.max_tokens.get_or_insert(DEFAULT_MAX_TOKENS);
        }
        options.logprobs = self.logprobs.map(|_| true);
        options.top_logprobs = self.logprobs;
        let text = |prompt: &Prompt| match prompt {
            Prompt::Text(text) => Ok(text.clone()),
            _ if scores => Ok(String::new()),
            _ => Err(Error::argument(
                "echo",
                "needs logprobs when the prompt is token ids",
            )),
        };
        let echoes = prompts
            .iter()
            .filter(|_| echo)
            .map(text)
            .collect::<Result<_>>()?;
        let usage = self
            .stream_options
            .and_then(|options| options.include_usage)
            == Some(true);
        let writer = CompletionWriter {
            n,
            usage,
            offsets: vec![0; prompts.len() * n],
            echoes,
        };
        let request = TextRequest::new(self.model, prompts, options, writer);
        Ok(TextRequest {
            n,
            stream,
            scores,
            generates,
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

/// `offset` counts the characters of the tokens so far.
fn token_logprobs(steps: &[TokenLogprob], offset: &mut usize) -> Value {
    let is_scored = |step: &TokenLogprob| !step.chosen.logprob.is_nan();
    let tops = steps.iter().map(|step| {
        let tops = step.top_logprobs.iter();
        // Where two tokens are spelt alike, the likelier stands.
        let mut spelt = Map::new();
        tops.for_each(|top| {
            _ = spelt
                .entry(&top.token)
                .or_insert(finite(top.logprob).into())
        });
        is_scored(step).then_some(spelt)
    });
    let offsets = steps
        .iter()
        .map(|step| std::mem::replace(offset, *offset + step.chosen.token.chars().count()));
    json!({
        "tokens": Vec::from_iter(steps.iter().map(|step| &step.chosen.token)),
        "token_logprobs": Vec::from_iter(steps.iter().map(|step| is_scored(step).then(|| finite(step.chosen.logprob)))),
        "top_logprobs": Vec::from_iter(tops),
        "text_offset": Vec::from_iter(offsets),
    })
}

fn choice(
    index: usize,
    text: String,
    end: Option<&Response>,
    logprobs: Option<Value>,
) -> CompletionChoice {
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
    /// Of each reply's next token.
    offsets: Vec<usize>,
}

impl CompletionWriter {
    fn more(
        &mut self,
        meta: &ResponseMeta,
        mut choice: CompletionChoice,
        logprobs: &[TokenLogprob],
    ) -> Frame {
        let offset = &mut self.offsets[choice.index];
        choice.logprobs = (!logprobs.is_empty()).then(|| token_logprobs(logprobs, offset));
        Frame::data(Completion::new(meta, [choice], None))
    }
}

impl Writer for CompletionWriter {
    fn whole(&self, meta: &ResponseMeta, replies: &[Reply]) -> Value {
        let choices = replies
            .iter()
            .enumerate()
            .map(|(index, Reply { response, .. })| {
                let scored = &response.prompt_logprobs[..];
                let mut text = self.echoes.get(index / self.n).cloned().unwrap_or_default();
                if text.is_empty() {
                    let bytes =
                        Vec::from_iter(scored.iter().flat_map(|step| step.chosen.bytes.clone()));
                    text = String::from_utf8_lossy(&bytes).into();
                }
                let logprobs = response
                    .logprobs
                    .as_deref()
                    .map(|steps| token_logprobs(&[scored, steps].concat(), &mut 0));
                choice(index, text + &response.text, Some(response), logprobs)
            });
        json!(Completion::new(
            meta,
            choices,
            Some(Usage::of(replies, self.n))
        ))
    }

    fn start(&mut self, meta: &ResponseMeta, _: usize) -> Vec<Frame> {
        let echo = |index| choice(index, self.echoes[index / self.n].clone(), None, None);
        (0..self.echoes.len() * self.n)
            .map(|index| Frame::data(Completion::new(meta, [echo(index)], None)))
            .collect()
    }

    fn delta(
        &mut self,
        meta: &ResponseMeta,
        index: usize,
        delta: Delta,
        logprobs: &[TokenLogprob],
    ) -> Vec<Frame> {
        let Delta::Text(text) = delta else {
            return Vec::new();
        };
        vec![self.more(meta, choice(index, text, None, None), logprobs)]
    }

    fn finished(
        &mut self,
        meta: &ResponseMeta,
        index: usize,
        reply: &Reply,
        logprobs: &[TokenLogprob],
    ) -> Vec<Frame> {
        vec![self.more(
            meta,
            choice(index, String::new(), Some(&reply.response), None),
            logprobs,
        )]
    }

    fn end(&mut self, meta: &ResponseMeta, replies: &[Reply]) -> Vec<Frame> {
        let usage = self
            .usage
            .then(|| Frame::data(Completion::new(meta, [], Some(Usage::of(replies, self.n)))));
        usage.into_iter().chain([Frame::done()]).collect()
    }
}
