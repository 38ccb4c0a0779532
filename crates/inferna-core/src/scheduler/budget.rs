//! Chunked prefill: divides a step's token budget between decode tokens and prefill chunks.

use std::time::Duration;

/// The target for inter-token latency while prompts are prefilled beside a stream.
const TARGET_LATENCY: Duration = Duration::from_millis(250);
/// Smaller chunks would cost far more per token.
const MIN_CHUNK: usize = 32;
/// ggml's fast attention works on tiles of this many tokens.
const TILE: usize = 64;

/// How many tokens each sequence gets. `uncomputed` lists them oldest first.
///
/// Decode tokens come first, so streams keep flowing. The oldest prompt gets half of the rest,
/// so it cannot starve, and then shorter prompts go before longer ones.
pub(super) fn divide(uncomputed: &[usize], mut budget: usize) -> Vec<usize> {
    let mut counts = vec![0; uncomputed.len()];
    let mut give = |index: usize, most: fn(usize) -> usize| {
        let count = (uncomputed[index] - counts[index]).min(most(budget));
        counts[index] += count;
        budget -= count;
    };
    let (decodes, mut prefills): (Vec<_>, Vec<_>) =
        (0..uncomputed.len()).partition(|&i| uncomputed[i] == 1);
    for index in decodes {
        give(index, |left| left);
    }
    if let Some(&oldest) = prefills.iter().find(|&&index| uncomputed[index] > 0) {
        give(oldest, |left| left.div_ceil(2));
    }
    prefills.sort_by_key(|&index| uncomputed[index]);
    for index in prefills {
        give(index, |left| left);
    }
    counts
}

/// Learns how many tokens fit in a step that streams are waiting for.
#[derive(Debug)]
pub(super) struct ChunkSizer {
    chunk: usize,
}

impl ChunkSizer {
    pub fn new() -> Self {
        Self { chunk: TILE }
    }

    pub fn budget(&self, streams: usize) -> usize {
        self.chunk.max(streams + MIN_CHUNK / 2)
    }

    pub fn record(&mut self, tokens: usize, took: Duration) {
        if tokens >= MIN_CHUNK {
            let fits = (tokens as f64 * TARGET_LATENCY.div_duration_f64(took)).min(1e6) as usize;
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
    fn decode_goes_before_prefill() {
        assert_eq!(divide(&[100, 1], 8), [7, 1]);
    }

    #[test]
    fn a_short_prompt_passes_a_long_one() {
        assert_eq!(divide(&[1000, 500, 20], 100), [50, 30, 20]);
    }

    #[test]
    fn slow_steps_get_small_chunks() {
        let mut chunk_sizer = ChunkSizer::new();
        chunk_sizer.record(512, Duration::from_secs(16));
        assert_eq!(chunk_sizer.budget(1), MIN_CHUNK);
        chunk_sizer.record(512, Duration::from_millis(500));
        assert_eq!(chunk_sizer.budget(1), 256);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn the_budget_is_used_and_kept(
            uncomputed in prop::collection::vec(0..40usize, 0..12),
            budget in 1..200usize,
        ) {
            let counts = divide(&uncomputed, budget);
            prop_assert!(counts.iter().zip(&uncomputed).all(|(count, most)| count <= most));
            prop_assert_eq!(counts.iter().sum::<usize>(), budget.min(uncomputed.iter().sum()));
        }
    }
}
