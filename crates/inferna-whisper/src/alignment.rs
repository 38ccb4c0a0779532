//! Finds when each word is spoken, from the decoder's attention to the sound.
//!
//! Dynamic time warping gives every moment to some token, so a pause moves the words beside it.
//! This is a Viterbi search in which a pause is a state of its own, which quiet sound favours.

use std::ops::Range;

use crate::segmenter::{FRAME, Window, energy};
use crate::time::POSITION;
use crate::words::Spelling;

/// Attention runs this many positions ahead of the sound.
const LEAD: usize = 3;
/// The least score of a pause, so that no word is stretched over music that nothing attends to.
const PAUSE_FLOOR: f32 = 0.5;
/// A word's first token also attends to the pause before it, which gets this share of its score.
const NEXT_WORD_SHARE: f32 = 0.6;
/// For starting a pause, without punctuation and with it.
const PAUSE_COSTS: [f32; 2] = [5.0, 1.0];
/// Attention leaves a word early. It lasts until the next quiet, within this many positions.
const LONGEST_TAIL: usize = 35;

/// How well each position suits a token, from the attention of the token before it.
pub(crate) fn scores(weights: &[f32]) -> Vec<f32> {
    (0..weights.len())
        .map(|at| 10.0 * weights[at.saturating_sub(LEAD)].sqrt())
        .collect()
}

/// For each position, the evidence that nobody speaks in it. It is negative where somebody may.
fn quietness(window: &Window) -> Vec<f32> {
    let decibels = |samples: &[f32]| 10.0 * (energy(samples) / POSITION as f32 + 1e-10).log10();
    let levels = Vec::from_iter(window.samples.chunks(POSITION).map(decibels));
    let mut sorted = levels.clone();
    sorted.sort_by(f32::total_cmp);
    let [noise, speech] = [10, 95].map(|percentile| sorted[sorted.len() * percentile / 100]);
    let threshold = (noise + 6.0).max(speech - 28.0).min(speech);
    let evidence = |(at, level): (usize, &f32)| {
        let is_voiced = window.voiced.get((at * POSITION + POSITION / 2) / FRAME) == Some(&true);
        2.5 * ((threshold - level) / 4.0).clamp(-1.0, 1.0) + if is_voiced { -1.0 } else { 1.0 }
    };
    levels.iter().enumerate().map(evidence).collect()
}

struct State {
    scores: Vec<f32>,
    /// `None` for a pause, which may be passed over.
    word: Option<usize>,
    entry_cost: f32,
}

fn states(scores: &[Vec<f32>], words: &[&Spelling], quiet: &[f32]) -> Vec<State> {
    // A pause is where the punctuation before it attends, and partly the token after it.
    let pause = |punctuation: Range<usize>| {
        let score = |at: usize| {
            let attended = scores[punctuation.clone()].iter().map(|row| row[at]);
            (attended.fold(NEXT_WORD_SHARE * scores[punctuation.end][at], f32::max) + quiet[at])
                .max(PAUSE_FLOOR)
        };
        State {
            scores: (0..quiet.len()).map(score).collect(),
            word: None,
            entry_cost: PAUSE_COSTS[usize::from(!punctuation.is_empty())],
        }
    };
    let (mut states, mut first) = (vec![pause(0..0)], 0);
    for (index, word) in words.iter().enumerate() {
        let end = first + word.spoken.len();
        let is_mute = !word.spoken.contains(&true);
        let tokens =
            Vec::from_iter((first..end).filter(|token| is_mute || word.spoken[token - first]));
        states.extend(tokens.iter().map(|&token| State {
            scores: scores[token].clone(),
            word: Some(index),
            entry_cost: 0.0,
        }));
        states.push(pause(tokens[tokens.len() - 1] + 1..end));
        first = end;
    }
    states
}

/// The state at each position on the best path. `None` if the positions are too few for one.
fn viterbi(states: &[State], positions: usize) -> Option<Vec<usize>> {
    let mut totals = vec![f32::NEG_INFINITY; states.len()];
    totals[..2].fill(0.0);
    // How many states back the best way to each state at each position came from.
    let mut steps = vec![0u8; positions * states.len()];
    for (at, steps) in steps.chunks_mut(states.len()).enumerate() {
        for (index, state) in states.iter().enumerate().rev() {
            let skips_pause = index > 1 && states[index - 1].word.is_none();
            let furthest = if at == 0 {
                0
            } else {
                index.min(1 + usize::from(skips_pause))
            };
            for step in 1..=furthest {
                let total = totals[index - step] - state.entry_cost;
                if total > totals[index] {
                    (totals[index], steps[index]) = (total, step as u8);
                }
            }
            totals[index] += state.scores[at];
        }
    }
    let last = states.len() - 1;
    let mut state = if totals[last] > totals[last - 1] {
        last
    } else {
        last - 1
    };
    totals[state].is_finite().then_some(())?;
    let mut path = vec![0; positions];
    for at in (0..positions).rev() {
        path[at] = state;
        state -= usize::from(steps[at * states.len() + state]);
    }
    Some(path)
}

/// The samples of each word, in order and none empty. `scores` has a row for each token, and one more.
pub(crate) fn times(
    scores: &[Vec<f32>],
    words: &[&Spelling],
    window: &Window,
) -> Vec<Range<usize>> {
    let (quiet, samples) = (quietness(window), window.samples.len());
    let states = states(scores, words, &quiet);
    let Some(path) = viterbi(&states, quiet.len()) else {
        let share = |index: usize| index * samples / words.len();
        return (0..words.len())
            .map(|index| share(index)..share(index + 1))
            .collect();
    };
    let (mut found, mut at) = (Vec::<Range<usize>>::new(), 0);
    for run in path.chunk_by(|&a, &b| states[a].word == states[b].word) {
        if states[run[0]].word.is_some() {
            found.push(at..at + run.len());
        } else if let Some(before) = found.last_mut() {
            let tail = quiet[at..at + run.len()]
                .iter()
                .take_while(|&&evidence| evidence < 0.0)
                .count();
            before.end += if tail <= LONGEST_TAIL { tail } else { 0 };
        }
        at += run.len();
    }
    found
        .into_iter()
        .map(|word| word.start * POSITION..samples.min(word.end * POSITION))
        .collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    /// The words' positions, in sound that is loud at some of them.
    fn align(
        scores: &[Vec<f32>],
        spoken: &[Vec<bool>],
        is_loud: impl Fn(usize) -> bool,
    ) -> Vec<Range<usize>> {
        let length = scores[0].len() * POSITION;
        let samples =
            Vec::from_iter((0..length).map(|at| if is_loud(at / POSITION) { 0.1 } else { 0.001 }));
        let voiced = Vec::from_iter(samples.iter().step_by(FRAME).map(|&sample| sample > 0.01));
        let window = Window {
            start: 0,
            samples,
            voiced,
            is_cut_short: false,
        };
        let words = Vec::from_iter(spoken.iter().map(|spoken| Spelling {
            spoken: spoken.clone(),
            ..Default::default()
        }));
        let found = times(scores, &Vec::from_iter(&words), &window);
        found
            .into_iter()
            .map(|word| word.start / POSITION..word.end.div_ceil(POSITION))
            .collect()
    }

    #[test]
    fn neither_a_pause_nor_music_belongs_to_a_word() {
        let attends = |to: Range<usize>| {
            Vec::from_iter((0..300).map(|at| if to.contains(&at) { 2.0 } else { 0.1 }))
        };
        // The second word's token attends to the pause before it too.
        let scores = [attends(100..110), attends(125..200), attends(0..0)];
        let is_loud = |at| at < 120 || (180..200).contains(&at);
        assert_eq!(
            align(&scores, &[vec![true], vec![true]], is_loud),
            [100..120, 180..200]
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 64, ..Default::default() })]

        #[test]
        fn every_word_has_a_place_in_order(
            spoken in prop::collection::vec(prop::collection::vec(any::<bool>(), 1..4), 1..12),
            positions in 1..60usize,
            noise in prop::collection::vec(prop_oneof![99 => 0.0..10f32, 1 => Just(f32::NAN)], 97),
        ) {
            let row = |token| Vec::from_iter((0..positions).map(|at| noise[(token * 31 + at) % 97]));
            let scores = Vec::from_iter((0..=spoken.concat().len()).map(row));
            let words = align(&scores, &spoken, |at| noise[at] > 5.0);
            prop_assert_eq!(words.len(), spoken.len());
            prop_assert!(words.iter().all(|word| word.start < word.end && word.end <= positions));
            prop_assert!(words.is_sorted_by_key(|word| word.start));
        }
    }
}
