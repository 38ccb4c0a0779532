//! Divides one step's tokens among the sequences that have some to read.

use std::time::Duration;

/// How long a step may keep streaming replies waiting.
const STREAM_GAP: Duration = Duration::from_millis(250);
/// Smaller chunks would cost far more per token.
const MIN_CHUNK: usize = 32;
/// ggml's fast attention works on tiles of this many tokens.
const TILE: usize = 64;

/// Returns each tail's share of `budget`. Tails are listed oldest first.
///
/// Single tokens come first, so replies keep flowing. The oldest prompt gets half of the rest,
/// so it cannot starve, and then shorter prompts go before longer ones.
pub(super) fn divide(tails: &[usize], mut budget: usize) -> Vec<usize> {
    let mut shares = vec![0; tails.len()];
    let mut give = |index: usize, most: fn(usize) -> usize| {
        let share = (tails[index] - shares[index]).min(most(budget));
        shares[index] += share;
        budget -= share;
    };
    let (replies, mut prompts): (Vec<_>, Vec<_>) = (0..tails.len()).partition(|&i| tails[i] == 1);
    for index in replies {
        give(index, |left| left);
    }
    if let Some(&oldest) = prompts.iter().find(|&&index| tails[index] > 0) {
        give(oldest, |left| left.div_ceil(2));
    }
    prompts.sort_by_key(|&index| tails[index]);
    for index in prompts {
        give(index, |left| left);
    }
    shares
}

/// Learns how many tokens fit in a step that streaming replies are waiting for.
#[derive(Debug)]
pub(super) struct Pace {
    chunk: usize,
}

impl Pace {
    pub fn new() -> Self {
        Self { chunk: TILE }
    }

    pub fn budget(&self, streams: usize) -> usize {
        self.chunk.max(streams + MIN_CHUNK / 2)
    }

    pub fn record(&mut self, tokens: usize, took: Duration) {
        if tokens >= MIN_CHUNK {
            let fits = (tokens as f64 * STREAM_GAP.div_duration_f64(took)).min(1e6) as usize;
            self.chunk = (fits / TILE * TILE).max(MIN_CHUNK);
        }
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn a_reply_goes_before_a_prompt() {
        assert_eq!(divide(&[100, 1], 8), [7, 1]);
    }

    #[test]
    fn a_short_prompt_passes_a_long_one() {
        assert_eq!(divide(&[1000, 500, 20], 100), [50, 30, 20]);
    }

    #[test]
    fn slow_steps_get_small_chunks() {
        let mut pace = Pace::new();
        pace.record(512, Duration::from_secs(16));
        assert_eq!(pace.budget(1), MIN_CHUNK);
        pace.record(512, Duration::from_millis(500));
        assert_eq!(pace.budget(1), 256);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn the_budget_is_used_and_kept(
            tails in prop::collection::vec(0..40usize, 0..12),
            budget in 1..200usize,
        ) {
            let shares = divide(&tails, budget);
            prop_assert!(shares.iter().zip(&tails).all(|(share, tail)| share <= tail));
            prop_assert_eq!(shares.iter().sum::<usize>(), budget.min(tails.iter().sum()));
        }
    }
}
