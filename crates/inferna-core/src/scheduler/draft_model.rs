//! Drafts from a smaller model, and rests it while that does not pay.

use super::cache::common_prefix;
use crate::sampler::Distribution;
use crate::{Backend, Share, Token, has_nan};

/// A draft model's losses may reach this many of the main model's steps before it rests.
const OVERDRAFT: f32 = 4.0;
/// Gains beyond this many steps are forgotten, so that a change for the worse is noticed.
const SAVINGS: f32 = 16.0;
const FIRST_REST: usize = 32;
const LONGEST_REST: usize = 1024;

/// A model that follows one sequence, in the first slot of a cache that rewinds.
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

    /// Reads up to `most` more of `tokens`. True once it has the logits that follow them all, and
    /// `None` if it never can.
    pub fn catch_up(&mut self, tokens: &[Token], most: usize) -> Option<bool> {
        let start = common_prefix(&self.held, &tokens[..tokens.len() - 1]);
        if tokens[start..]
            .iter()
            .any(|&token| token as usize >= self.vocabulary)
        {
            return None;
        }
        self.held.truncate(start);
        self.backend.truncate(0, start);
        let end = tokens.len().min(start + most.min(self.batch));
        self.read(&tokens[start..end])?;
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
            if !(keep && more && draft.len() < most && self.read(&[token]).is_some()) {
                break;
            }
        }
        draft
    }

    fn read(&mut self, tokens: &[Token]) -> Option<()> {
        let (start, cells) = (self.held.len(), self.backend.shape().cells);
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
        let share = Share {
            slot: 0,
            start,
            tokens,
            outputs: 1,
        };
        let lease = self.backend.resources().lease();
        let decoded = self.backend.decode(&lease, &[share], &|| false);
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

/// The account of what a draft model saves, in steps of the main model.
#[derive(Debug)]
pub(super) struct Payoff {
    balance: f32,
    resting: usize,
    next_rest: usize,
}

impl Payoff {
    pub fn new() -> Self {
        Self {
            balance: 0.0,
            resting: 0,
            next_rest: FIRST_REST,
        }
    }

    /// Counts a step, and says whether to draft for it.
    pub fn is_due(&mut self) -> bool {
        self.resting = self.resting.saturating_sub(1);
        self.resting == 0
    }

    pub fn record(&mut self, gain: f32) {
        self.balance = (self.balance + gain).min(SAVINGS);
        if self.balance == SAVINGS {
            self.next_rest = FIRST_REST;
        } else if self.balance < -OVERDRAFT {
            (self.balance, self.resting) = (0.0, self.next_rest);
            self.next_rest = (2 * self.next_rest).min(LONGEST_REST);
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn total(payoff: &mut Payoff, gain: f32, steps: usize) -> f32 {
        let step = |_| payoff.is_due().then(|| payoff.record(gain));
        gain * (0..steps).filter_map(step).count() as f32
    }

    #[test]
    fn a_draft_that_loses_costs_little_and_is_tried_again() {
        let mut payoff = Payoff::new();
        assert!(total(&mut payoff, -0.5, 2000) > -40.0);
        assert!(total(&mut payoff, 1.0, 3000) > 1900.0);
    }
}
