//! Guesses at a sequence's next tokens, for callers that check them themselves.

use inferna_core::{DraftModel, Error, Result, Token, ngram_lookup};
use inferna_llama::LlamaBackend;

use crate::{Context, Model, draft};

const MAX_DRAFT: usize = 1024;

/// How much to draft.
///
/// Write it with `..Default::default()`, since fields may be added.
#[derive(Debug, Clone, PartialEq, serde::Deserialize)]
#[serde(default)]
pub struct SpeculativeParams {
    /// The most tokens in a draft, up to 1,024. Default 16.
    pub n_max: usize,
    /// A shorter draft is given as none. Default 0.
    pub n_min: usize,
    /// A draft model stops before a token that it finds less likely than this. Default 0.75.
    pub p_min: f32,
}

impl Default for SpeculativeParams {
    fn default() -> Self {
        Self {
            n_max: 16,
            n_min: 0,
            p_min: 0.75,
        }
    }
}

/// Drafts tokens as the engine does: with a smaller model, or from repeats in the text.
pub struct Speculative {
    params: SpeculativeParams,
    target: Model,
    model: Option<DraftModel<LlamaBackend>>,
}

impl Speculative {
    /// Drafts for `target`'s model with `draft`'s, or without one from repeats. Neither context's
    /// sequences are touched.
    pub fn new(
        params: SpeculativeParams,
        target: &Context,
        draft: Option<&Context>,
    ) -> Result<Self> {
        for (name, holds, rule) in [
            ("n_max", params.n_max <= MAX_DRAFT, "must be at most 1024"),
            (
                "n_min",
                params.n_min <= params.n_max,
                "must be at most n_max",
            ),
            (
                "p_min",
                (0.0..=1.0).contains(&params.p_min),
                "must be from 0 to 1",
            ),
        ] {
            if !holds {
                return Err(Error::argument(name, rule));
            }
        }
        let start = |context: &Context| {
            draft::start(
                &target.model.preprocessor.model,
                context.model.preprocessor.model.clone(),
                &context.options,
            )
        };
        Ok(Self {
            params,
            target: target.model.clone(),
            model: draft.map(start).transpose()?,
        })
    }

    /// The tokens that are likely to follow `prompt_tokens` and then `last_token`.
    pub fn draft(&mut self, prompt_tokens: &[Token], last_token: Token) -> Result<Vec<Token>> {
        inferna_core::check_process()?;
        let tokens = [prompt_tokens, &[last_token]].concat();
        let vocabulary = &self.target.preprocessor.model;
        vocabulary.check_tokens("prompt_tokens", prompt_tokens.iter().copied())?;
        vocabulary.check_tokens("last_token", [last_token])?;
        if tokens.len() > vocabulary.n_ctx_train() {
            return Err(Error::ContextOverflow {
                prompt: tokens.len(),
                limit: vocabulary.n_ctx_train(),
            });
        }
        let SpeculativeParams {
            n_max,
            n_min,
            p_min,
        } = self.params;
        let draft = match &mut self.model {
            None => ngram_lookup(&tokens, n_max),
            Some(model) => loop {
                match model.catch_up(&tokens, usize::MAX) {
                    Some(true) => {
                        break model.propose(n_max, |probability| (probability >= p_min, true));
                    }
                    Some(false) => {}
                    None => break Vec::new(),
                }
            },
        };
        Ok(if draft.len() < n_min {
            Vec::new()
        } else {
            draft
        })
    }
}
