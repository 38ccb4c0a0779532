//! The options of one transcription, and the decoder's prompt that they give.

use inferna_core::{Error, Result, Token};

use crate::model::MAX_TOKENS;
use crate::{Model, Vocabulary};

const MAX_PROMPT: usize = MAX_TOKENS / 2 - 5;

/// Options that have been checked against a model.
#[derive(Debug, Clone)]
pub(crate) struct Plan {
    pub language: Option<usize>,
    pub translate: bool,
    pub initial_prompt: String,
    pub earlier: Vec<Token>,
    pub skips_silence: bool,
    pub beams: usize,
    pub temperature: f32,
    pub words: bool,
    pub full_window: bool,
}

impl Plan {
    /// The decoder's prompt. It never has the transcript so far, which is what spreads a loop from
    /// one window to the next.
    pub fn prompt(&self, vocabulary: &Vocabulary, language: usize) -> Vec<Token> {
        let mut prompt = Vec::from_iter(self.earlier.first().map(|_| vocabulary.earlier()));
        prompt.extend(self.earlier.iter().copied().chain([vocabulary.start()]));
        if let Some(token) = vocabulary.language_tokens().nth(language) {
            prompt.extend([token as Token, vocabulary.task(self.translate)]);
        }
        prompt
    }

    /// What needs the model itself.
    pub fn complete(&mut self, model: &Model) -> Result<()> {
        if self.translate && model.is_distilled {
            return Err(Error::argument(
                "translate",
                "turbo and distilled models were not trained to; use another",
            ));
        }
        if !self.initial_prompt.is_empty() {
            let tokens = model.tokenize(
                &format!(" {}", std::mem::take(&mut self.initial_prompt)),
                MAX_PROMPT,
            );
            self.earlier = tokens.ok_or_else(|| {
                Error::argument(
                    "initial_prompt",
                    format!("has more than {MAX_PROMPT} tokens"),
                )
            })?;
        }
        Ok(())
    }
}
