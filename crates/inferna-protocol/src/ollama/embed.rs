//! `/api/embed`, and the older `/api/embeddings`.

use std::time::Duration;

use inferna_core::{EmbedOptions, Error, Result};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};

use crate::ExtraFields;
use crate::fields::TextOr;
use crate::text::MAX_TEXTS;

/// `truncate` is on unless it is given. `normalize`, `pooling` and `kind` may be added.
#[derive(Debug, Deserialize, JsonSchema)]
pub struct EmbedRequest {
    pub model: Option<String>,
    /// Up to 2,048 texts.
    input: Option<TextOr<String>>,
    /// The one text of `/api/embeddings`.
    prompt: Option<String>,
    pub dimensions: Option<usize>,
    /// These are for sampling and loading, and change no vector.
    #[serde(rename = "options")]
    _options: Option<ExtraFields>,
    #[serde(flatten)]
    rest: ExtraFields,
}

#[derive(Debug, Serialize, JsonSchema)]
#[serde(untagged)]
pub enum EmbedAnswer {
    Many {
        model: String,
        embeddings: Vec<Vec<f32>>,
        total_duration: u64,
        prompt_eval_count: usize,
    },
    One {
        embedding: Vec<f32>,
    },
}

impl EmbedRequest {
    /// `is_old` is for `/api/embeddings`, whose vector is not normalized.
    pub fn parts(&mut self, is_old: bool) -> Result<(Vec<String>, EmbedOptions)> {
        let mut options: EmbedOptions = std::mem::take(&mut self.rest).into_options()?;
        options.truncate.get_or_insert(true);
        options.normalize.get_or_insert(!is_old);
        let texts = match (is_old, self.input.take(), self.prompt.take()) {
            (true, Some(_), _) => {
                return Err(Error::argument(
                    "input",
                    "is for /api/embed; this route takes prompt",
                ));
            }
            (false, _, Some(_)) => {
                return Err(Error::argument(
                    "prompt",
                    "is for /api/embeddings; this route takes input",
                ));
            }
            (_, Some(TextOr::List(texts)), _) => texts,
            (_, Some(TextOr::Text(text)), _) | (_, _, Some(text)) if !text.is_empty() => vec![text],
            _ => Vec::new(),
        };
        match texts.len() > MAX_TEXTS {
            true => Err(Error::argument(
                "input",
                format!("may have at most {MAX_TEXTS} texts"),
            )),
            false => Ok((texts, options)),
        }
    }
}

impl EmbedAnswer {
    pub fn new(
        is_old: bool,
        model: String,
        mut embeddings: Vec<Vec<f32>>,
        tokens: usize,
        took: Duration,
    ) -> Self {
        match is_old {
            true => Self::One {
                embedding: embeddings.pop().unwrap_or_default(),
            },
            false => Self::Many {
                model,
                embeddings,
                total_duration: took.as_nanos() as u64,
                prompt_eval_count: tokens,
            },
        }
    }
}
