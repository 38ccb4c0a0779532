//! llama-server's `/infill`, which editors call for the text between a prefix and a suffix.

use inferna_core::{Delta, FinishReason, GenerationOptions, Result, TokenLogprob};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::{ExtraFields, Frame, Prompt, Reply, ResponseMeta, TextRequest, Translate, Writer};

/// Any of inferna's generation options may be added, but `logprobs`.
#[derive(Debug, Deserialize, JsonSchema)]
pub struct InfillRequest {
    model: Option<String>,
    input_prefix: String,
    input_suffix: String,
    /// Other files, which go before the prefix.
    input_extra: Option<Vec<Extra>>,
    /// The end of the prefix.
    prompt: Option<String>,
    stream: Option<bool>,
    #[serde(flatten)]
    rest: ExtraFields,
}

#[derive(Debug, Deserialize, JsonSchema)]
struct Extra {
    filename: Option<String>,
    text: String,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Infill {
    model: String,
    content: String,
    stop: bool,
    /// `eos`, `word` or `limit`.
    stop_type: &'static str,
    tokens_evaluated: usize,
    tokens_predicted: usize,
}

impl Translate for InfillRequest {
    type Answer = Infill;

    fn translate(mut self) -> Result<TextRequest> {
        for name in ["logprobs", "top_logprobs", "suffix"] {
            self.rest.only(name, &[], "is for /v1/completions")?;
        }
        let options = self
            .rest
            .into_options::<GenerationOptions>()?
            .suffix(self.input_suffix);
        let extra =
            |Extra { filename, text }| format!("{}\n{text}\n\n", filename.unwrap_or_default());
        let mut prefix = String::from_iter(self.input_extra.into_iter().flatten().map(extra));
        prefix.extend([self.input_prefix].into_iter().chain(self.prompt));
        Ok(TextRequest {
            stream: self.stream == Some(true),
            ..TextRequest::new(
                self.model,
                vec![Prompt::Text(prefix)],
                options,
                InfillWriter,
            )
        })
    }
}

struct InfillWriter;

fn ending(meta: &ResponseMeta, Reply { response, .. }: &Reply, content: String) -> Infill {
    Infill {
        model: meta.model.clone(),
        content,
        stop: true,
        stop_type: match response.finish_reason {
            FinishReason::Length => "limit",
            _ if response.stop_sequence.is_some() => "word",
            _ => "eos",
        },
        tokens_evaluated: response.stats.prompt_tokens,
        tokens_predicted: response.stats.generated_tokens,
    }
}

impl Writer for InfillWriter {
    fn whole(&self, meta: &ResponseMeta, replies: &[Reply]) -> Value {
        json!(ending(meta, &replies[0], replies[0].response.text.clone()))
    }

    fn delta(
        &mut self,
        _: &ResponseMeta,
        _: usize,
        delta: Delta,
        _: &[TokenLogprob],
    ) -> Vec<Frame> {
        match delta {
            Delta::Text(text) => vec![Frame::data(json!({"content": text, "stop": false}))],
            _ => Vec::new(),
        }
    }

    fn finished(
        &mut self,
        meta: &ResponseMeta,
        _: usize,
        reply: &Reply,
        _: &[TokenLogprob],
    ) -> Vec<Frame> {
        vec![Frame::data(ending(meta, reply, String::new()))]
    }
}
