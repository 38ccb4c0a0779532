//! Speculative decoding with a smaller model as the proposer.

use super::kv_cache::common_prefix;
use crate::sampler::Distribution;
use crate::{Backend, BatchEntry, MAX_DRAFT, Rollback, Token, has_nan};

/// A model that follows one sequence, in the first slot of a KV cache that is not recurrent.
pub struct DraftModel<B> {
    backend: B,
    held: Vec<Token>,
    batch: usize,
    vocabulary: usize,
}

impl<B: Backend> DraftModel<B> {
    /// `batch` is the most tokens in one step. The two models share the first `vocabulary` tokens.
    pub fn new(backend: B, batch: usize, vocabulary: usize) -> Self {
        Self {
            backend,
            held: Vec::new(),
            batch,
            vocabulary,
        }
    }

    /// Prefills up to `most` more of `tokens`. True once it has the logits that follow them all, and
    /// `None` if it never can.
    pub fn catch_up(&mut self, tokens: &[Token], most: usize) -> Option<bool> {
        let mut start = common_prefix(&self.held, &tokens[..tokens.len() - 1]);
        // After a rejected draft a sliding window may lack its oldest few cells, which can only make
        // later drafts worse. Further back it has nothing.
        if self.backend.shape().rollback != Rollback::Anywhere
            && start + MAX_DRAFT < self.held.len()
        {
            start = 0;
        }
        if tokens[start..]
            .iter()
            .any(|&token| token as usize >= self.vocabulary)
        {
            return None;
        }
        self.held.truncate(start);
        self.backend.truncate(0, start);
        let end = tokens.len().min(start + most.min(self.batch));
        self.compute(&tokens[start..end])?;
        Some(end == tokens.len())
    }

    /// After `catch_up`, up to `most` of the likeliest tokens. `wanted` is told each one's
    /// probability, and says whether to keep it and whether to go on.
    pub fn propose(
        &mut self,
        most: usize,
        mut wanted: impl FnMut(f32) -> (bool, bool),
    ) -> Vec<Token> {
        let mut draft = Vec::new();
        while draft.len() < most {
            let distribution = Distribution::of(&self.backend.logits(0, 0)[..self.vocabulary]);
            let Some(&token) = distribution.likeliest(1).first() else {
                break;
            };
            let (keep, more) = wanted(distribution.logprob(token).exp());
            draft.extend(keep.then_some(token));
            if !(keep && more && draft.len() < most && self.compute(&[token]).is_some()) {
                break;
            }
        }
        draft
    }

    fn compute(&mut self, tokens: &[Token]) -> Option<()> {
        let start = self.held.len();
        let cells = self.backend.shape().cells;
        // No cells at all is a backend that was lost while it grew.
        if start + tokens.len() > cells && cells > 0 {
            self.backend
                .grow((start + tokens.len()).max(2 * cells))
                .ok();
        }
        if self.backend.shape().cells == 0 {
            self.vocabulary = 0;
            self.held.clear();
        }
        if start + tokens.len() > self.backend.shape().cells {
            return None;
        }
        let entry = BatchEntry {
            slot: 0,
            start,
            tokens,
            outputs: 1,
        };
        let lease = self.backend.resources().lease();
        let decoded = self.backend.decode(&lease, &[entry], &|| false);
        drop(lease);
        if decoded.is_err() {
            self.backend.truncate(0, start);
            return None;
        }
        if has_nan(self.backend.logits(0, 0)) {
            self.backend.scrub();
            self.held.clear();
            return None;
        }
        self.held.extend(tokens);
        Some(())
    }
}
