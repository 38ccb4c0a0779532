//! The n-gram proposer of speculative decoding, also known as prompt lookup.
//!
//! It drafts what followed the last tokens where they occurred before. A draft token is accepted
//! only if the sampler then chooses the same one, so the distribution of a reply does not change.

use crate::{Token, is_media};

/// The most drafted tokens in one step, for all sequences together.
pub const MAX_DRAFT: usize = 15;
/// Longer matches are no more telling.
const LONGEST_MATCH: usize = 16;
/// The initial acceptance rates, for matches of 2, 4, 8 and 16 tokens.
const FIRST_RATES: [f32; 4] = [0.2, 0.35, 0.55, 0.75];

/// An earlier place whose tokens are the same as the last `len`.
#[derive(Debug, Clone, Copy)]
struct Match {
    /// The index of the token that followed.
    next: usize,
    len: usize,
}

fn length_bucket(len: usize) -> usize {
    len.min(LONGEST_MATCH).ilog2() as usize - 1
}

/// One sequence's proposer. It scores its next token whether or not that is drafted, so it costs
/// nothing to learn that the acceptance rate has changed.
pub(super) struct NgramProposer {
    found: Option<Match>,
    rates: [f32; 4],
}

impl NgramProposer {
    pub fn new() -> Self {
        Self {
            found: None,
            rates: FIRST_RATES,
        }
    }

    /// Takes note of the last of `tokens`, which is new.
    pub fn observe(&mut self, tokens: &[Token]) {
        if let Some(Match { next, len }) = self.found {
            let right = f32::from(tokens.last() == Some(&tokens[next]));
            self.rates[length_bucket(len)] += 0.15 * (right - self.rates[length_bucket(len)]);
        }
        self.found = None;
        for next in (2..tokens.len()).rev() {
            let pairs = tokens[..next].iter().rev().zip(tokens.iter().rev());
            let len = pairs
                .take(LONGEST_MATCH)
                .take_while(|(a, b)| a == b)
                .count();
            if len > self.found.map_or(1, |found| found.len) {
                self.found = Some(Match { next, len });
            }
            if len == LONGEST_MATCH {
                break;
            }
        }
    }

    /// Appends up to `room` tokens to `draft`, while the chance that all are right exceeds `cost`.
    /// Returns how many tokens that is expected to gain, less their cost.
    pub fn draft(&self, tokens: &[Token], room: usize, cost: f32, draft: &mut Vec<Token>) -> f32 {
        let Some(Match { next, len }) = self.found else {
            return 0.0;
        };
        let (mut chance, mut gain) = (1.0, 0.0);
        // A match that runs into the end of the text is a loop, and goes round again.
        for (ahead, &token) in tokens[next..].iter().cycle().take(room).enumerate() {
            chance *= self.rates[length_bucket(len + ahead)];
            if chance <= cost || is_media(token) {
                break;
            }
            draft.push(token);
            gain += chance - cost;
        }
        gain
    }
}

/// Up to `most` tokens that followed the end of `tokens` where it occurred before.
pub fn ngram_lookup(tokens: &[Token], most: usize) -> Vec<Token> {
    let mut proposer = NgramProposer::new();
    let mut draft = Vec::new();
    proposer.observe(tokens);
    proposer.draft(tokens, most, -1.0, &mut draft);
    draft
}

#[cfg(test)]
mod tests {
    use super::*;

    fn draft_after(tokens: &[Token], cost: f32) -> Vec<Token> {
        let mut proposer = NgramProposer::new();
        let mut draft = Vec::new();
        (1..=tokens.len()).for_each(|len| proposer.observe(&tokens[..len]));
        proposer.draft(tokens, 5, cost, &mut draft);
        draft
    }

    #[test]
    fn a_passage_that_is_being_copied_is_drafted() {
        let tokens: Vec<_> = (0..60).chain(0..40).collect();
        assert_eq!(draft_after(&tokens, 0.2), [40, 41, 42, 43, 44]);
        assert_eq!(draft_after(&tokens, 1.0), [] as [Token; 0]);
    }

    #[test]
    fn drafts_that_keep_being_rejected_stop() {
        let after_each_pair_something_new: Vec<_> = (10..30).flat_map(|x| [x, 1, 2]).collect();
        assert!(!draft_after(&after_each_pair_something_new[..6], 0.1).is_empty());
        assert!(draft_after(&after_each_pair_something_new, 0.1).is_empty());
    }
}
