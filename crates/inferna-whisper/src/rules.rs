//! Whisper's timestamp rules: a segment is a timestamp, text and a timestamp, and they never go back.

use inferna_core::Token;

use crate::Vocabulary;
use crate::time::POSITION;

const BANNED: f32 = f32::NEG_INFINITY;
/// The latest start of the first segment, in steps of 20 ms.
const LATEST_START: usize = 50;

pub(crate) fn log_sum_exp(logits: &[f32]) -> f32 {
    let best = logits.iter().copied().fold(BANNED, f32::max);
    let telling = logits.iter().filter(|&&logit| logit > best - 16.0);
    best + telling.map(|logit| (logit - best).exp()).sum::<f32>().ln()
}

/// Turns logits into the log-probabilities of what may follow `written`, in `samples` of audio.
pub(crate) fn apply(
    logits: &mut [f32],
    written: &[Token],
    samples: usize,
    vocabulary: &Vocabulary,
) {
    let (end, first_time) = (vocabulary.end() as usize, vocabulary.first_time() as usize);
    vocabulary
        .banned
        .iter()
        .for_each(|&token| logits[token as usize] = BANNED);
    logits[end + 1..first_time].fill(BANNED);
    let (text, times) = logits.split_at_mut(first_time);
    let step = |token: &Token| (*token as usize).checked_sub(first_time);
    let last = samples.div_ceil(POSITION);
    let mut recent = written.iter().rev().map(step);
    let allowed = match (recent.next(), recent.next()) {
        (None, _) => {
            text.fill(BANNED);
            0..last.min(LATEST_START) + 1
        }
        // A segment has just closed.
        (Some(Some(closed)), Some(None)) => {
            text[..end].fill(BANNED);
            closed..last
        }
        (Some(Some(_)), _) => 0..0,
        // The last word may ring on a little past the audio.
        (Some(None), _) => written.iter().rev().find_map(step).unwrap_or(0) + 1..last + 25,
    };
    for (step, logit) in times.iter_mut().enumerate() {
        *logit = if allowed.contains(&step) {
            *logit
        } else {
            BANNED
        };
    }
    // The times share their probability, so they are weighed together against each other token.
    if log_sum_exp(times) > text.iter().copied().fold(BANNED, f32::max) {
        text.fill(BANNED);
    }
    let total = log_sum_exp(logits);
    logits.iter_mut().for_each(|logit| *logit -= total);
}

/// The probability that the model would have written an annotation such as `[Music]` next.
pub(crate) fn annotation_probability(logits: &[f32], vocabulary: &Vocabulary) -> f32 {
    let total = log_sum_exp(logits);
    let opening = vocabulary
        .annotations
        .iter()
        .map(|&token| (logits[token as usize] - total).exp());
    opening.sum()
}

/// If the text ends in a loop, the number of its tokens up to the end of the first round.
pub(crate) fn loop_start(text: &[Token]) -> Option<usize> {
    (1..=text.len() / 4).find_map(|period| {
        let repeated = text
            .iter()
            .rev()
            .zip(text.iter().rev().skip(period))
            .take_while(|(a, b)| a == b)
            .count();
        (repeated >= (3 * period).max(16)).then(|| text.len() - repeated)
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn a_loop_is_told_from_a_word_said_twice() {
        assert_eq!(
            loop_start(&[&[9, 8][..], &[1, 2, 3].repeat(7)].concat()),
            Some(5)
        );
        assert_eq!(loop_start(&[1, 2, 3].repeat(3)), None);
        assert_eq!(loop_start(&Vec::from_iter(0..30).repeat(3)), None);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 64, ..Default::default() })]

        #[test]
        fn any_model_writes_well_formed_segments(mut noise: u64, samples in 1..480_000usize) {
            let vocabulary = Vocabulary::new(vec![b"a".into(), b"b".into(), b" [".into()], Vec::new(), 1520);
            let (mut written, mut shape) = (Vec::new(), String::new());
            while written.len() < 40 && written.last() != Some(&vocabulary.end()) {
                let mut logits: Vec<_> = (0..1520).map(|token| {
                    noise = noise.wrapping_mul(6364136223846793005).wrapping_add(1);
                    (noise >> 60) as f32 + if token < 3 { 12.0 } else { 0.0 }
                }).collect();
                apply(&mut logits, &written, samples, &vocabulary);
                let token = (0..1520).max_by(|&a, &b| logits[a].total_cmp(&logits[b])).unwrap();
                prop_assert!(logits[token].is_finite() && !(token == 2 || (4..19).contains(&token)));
                written.push(token as Token);
                shape.push(if token > 3 { 'T' } else { 'x' });
            }
            shape.pop();
            let times: Vec<_> = written.iter().filter_map(|&token| vocabulary.time(token)).collect();
            prop_assert!(times.is_sorted() && times.iter().all(|time| *time < samples + 8320));
            prop_assert!(!shape.contains("TTT") && !shape.contains("xTx") && !shape.starts_with('x'));
        }
    }
}
