//! Guesses a reply's next tokens from where its last ones occurred before.
//!
//! A draft is decoded with the step, and each of its tokens is kept only if the sampler then
//! chooses the same one. So drafts change how many steps a reply takes, and not its distribution.

use std::time::Duration;

use crate::{Token, is_media};

/// The most drafted tokens in one step, for all sequences together.
pub const MAX_DRAFT: usize = 15;
/// Longer matches are no more telling.
const LONGEST_MATCH: usize = 16;
/// How often a guess is right at first, for matches of 2, 4, 8 and 16 tokens.
const FIRST_RATES: [f32; 4] = [0.2, 0.35, 0.55, 0.75];
/// What one more token adds to a step's time, until that is measured.
const FIRST_COST: f32 = 0.2;

/// An earlier place whose tokens are the same as the last `len`.
#[derive(Debug, Clone, Copy)]
struct Match {
    /// The index of the token that followed.
    next: usize,
    len: usize,
}

fn class(len: usize) -> usize {
    len.min(LONGEST_MATCH).ilog2() as usize - 1
}

/// One sequence's guesses. They are scored whether or not they are drafted, so it costs nothing
/// to learn that they have become good or bad.
pub(super) struct Guesser {
    found: Option<Match>,
    rates: [f32; 4],
}

impl Guesser {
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
            self.rates[class(len)] += 0.15 * (right - self.rates[class(len)]);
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
    pub fn draft(&self, tokens: &[Token], room: usize, cost: f32, draft: &mut Vec<Token>) {
        let Some(Match { next, len }) = self.found else {
            return;
        };
        let mut chance = 1.0;
        // A match that runs into the end of the text is a loop, and goes round again.
        for (ahead, &token) in tokens[next..].iter().cycle().take(room).enumerate() {
            chance *= self.rates[class(len + ahead)];
            if chance <= cost || is_media(token) {
                break;
            }
            draft.push(token);
        }
    }
}

/// Up to `most` tokens that followed the end of `tokens` where it occurred before.
pub fn look_up(tokens: &[Token], most: usize) -> Vec<Token> {
    let (mut guesser, mut draft) = (Guesser::new(), Vec::new());
    guesser.observe(tokens);
    guesser.draft(tokens, most, -1.0, &mut draft);
    draft
}

/// Learns what a drafted token costs, from the steps of a reply that runs alone.
#[derive(Debug)]
pub(super) struct Price {
    plain_step: Option<f32>,
    /// What one more token adds, as a share of a plain step.
    extra: f32,
}

impl Price {
    pub fn new() -> Self {
        Self {
            plain_step: None,
            extra: FIRST_COST,
        }
    }

    /// The seconds that a step of one token takes, once that is measured.
    pub fn plain_step(&self) -> Option<f32> {
        self.plain_step
    }

    /// A drafted token's cost, as a share of the time that each of `replies` takes for a token.
    pub fn cost(&self, replies: usize) -> f32 {
        // The margin covers what a step with any draft costs more than one with none.
        let extra = self.extra + 0.05;
        extra * replies as f32 / (1.0 + extra * (replies - 1) as f32)
    }

    pub fn record(&mut self, drafted: usize, took: Duration) {
        let took = took.as_secs_f32().max(1e-9);
        match (drafted, self.plain_step) {
            (0, plain) => {
                self.plain_step =
                    Some(plain.map_or(took, |plain| plain + 0.2 * (took.min(2.0 * plain) - plain)));
                // Drifting back lets drafts resume after a few slow steps have stopped them.
                self.extra += 0.005 * (FIRST_COST - self.extra).min(0.0);
            }
            (_, Some(plain)) => {
                let measured = ((took / plain - 1.0) / drafted as f32).clamp(0.0, 1.0);
                self.extra += 0.2 * (measured - self.extra);
            }
            (_, None) => {}
        }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn draft_after(tokens: &[Token], cost: f32) -> Vec<Token> {
        let (mut guesser, mut draft) = (Guesser::new(), Vec::new());
        (1..=tokens.len()).for_each(|len| guesser.observe(&tokens[..len]));
        guesser.draft(tokens, 5, cost, &mut draft);
        draft
    }

    #[test]
    fn a_passage_that_is_being_copied_is_drafted() {
        let tokens: Vec<_> = (0..60).chain(0..40).collect();
        assert_eq!(draft_after(&tokens, 0.2), [40, 41, 42, 43, 44]);
        assert_eq!(draft_after(&tokens, 1.0), [] as [Token; 0]);
    }

    #[test]
    fn guesses_that_keep_failing_are_not_drafted() {
        let after_each_pair_something_new: Vec<_> = (10..30).flat_map(|x| [x, 1, 2]).collect();
        assert!(!draft_after(&after_each_pair_something_new[..6], 0.1).is_empty());
        assert!(draft_after(&after_each_pair_something_new, 0.1).is_empty());
    }

    #[test]
    fn the_price_follows_the_clock_and_the_crowd() {
        let price_when = |millis| {
            let mut price = Price::new();
            for _ in 0..40 {
                price.record(0, Duration::from_millis(10));
                price.record(4, Duration::from_millis(millis));
            }
            price
        };
        assert!(price_when(11).cost(1) < 0.1 && price_when(50).cost(1) > 1.0);
        assert!(price_when(18).cost(8) > 2.5 * price_when(18).cost(1));
    }
}
