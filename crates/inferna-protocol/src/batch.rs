//! `/v1/batch`: many prompts in one request.

use inferna_core::{GenerationOptions, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Value, json};

use crate::fields::{TextOr, within};
use crate::openai::messages::{Message, clean};
use crate::openai::{Usage, finish_reason};
use crate::{ExtraFields, Prompt, Reply, ResponseMeta, TextRequest, Translate, Writer};

/// Any of inferna's generation options may be added.
#[derive(Debug, Deserialize, JsonSchema)]
pub struct BatchRequest {
    model: Option<String>,
    /// Up to 256 texts or conversations. A text goes through the chat template unless `raw` is set.
    prompts: Vec<TextOr<Message>>,
    #[serde(flatten)]
    rest: ExtraFields,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct BatchAnswer {
    model: String,
    responses: Vec<BatchReply>,
    usage: Usage,
}

#[derive(Debug, Serialize, JsonSchema)]
struct BatchReply {
    index: usize,
    text: String,
    finish_reason: &'static str,
    /// The seed, the statistics, and any reasoning, calls, choices and log-probabilities.
    #[serde(flatten)]
    rest: serde_json::Map<String, Value>,
}

impl Translate for BatchRequest {
    type Answer = BatchAnswer;

    fn translate(mut self) -> Result<TextRequest> {
        within("prompts", Some(self.prompts.len()), 256)?;
        self.rest
            .only("stream", &[json!(false)], "a batch is answered whole")?;
        let options: GenerationOptions = self.rest.into_options()?;
        let prompts = self.prompts.into_iter().map(|prompt| match prompt {
            TextOr::Text(text) => Ok(Prompt::Text(text)),
            TextOr::List(messages) => clean(messages).map(Prompt::Messages),
        });
        Ok(TextRequest::new(
            self.model,
            prompts.collect::<Result<_>>()?,
            options,
            BatchWriter,
        ))
    }
}

struct BatchWriter;

impl Writer for BatchWriter {
    fn whole(&self, meta: &ResponseMeta, replies: &[Reply]) -> Value {
        let responses = replies
            .iter()
            .enumerate()
            .map(|(index, Reply { response, .. })| {
                let mut rest = json!(response).as_object().cloned().unwrap_or_default();
                rest.retain(|_, value| !value.is_null());
                BatchReply {
                    index,
                    text: response.text.clone(),
                    finish_reason: finish_reason(response),
                    rest,
                }
            });
        json!(BatchAnswer {
            model: meta.model.clone(),
            responses: responses.collect(),
            usage: Usage::of(replies, 1)
        })
    }
}
