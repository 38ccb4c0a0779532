//! Transcribes one window, with temperature fallback where decoding fails.

use inferna_core::Result;
use inferna_transcript::Segment;

use crate::heard::Heard;
use crate::model::{FULL_WINDOW, Stop};
use crate::plan::Plan;
use crate::search::{Hypothesis, Piece};
use crate::segmenter::{FRAME, Window};
use crate::time::{POSITION, SECOND};
use crate::{Model, seconds};

/// A hypothesis whose average log-probability is below this is probably wrong.
const LOGPROB_THRESHOLD: f32 = -1.0;
/// Whisper was trained on full windows, so a shorter one has a stricter threshold.
const SHORT_WINDOW_LOGPROB_THRESHOLD: f32 = -0.6;
const NO_SPEECH_THRESHOLD: f32 = 0.6;
const FALLBACK_TEMPERATURES: [f32; 2] = [0.4, 0.8];

pub(crate) struct Outcome {
    pub segments: Vec<Segment>,
    pub language: usize,
    /// The samples that are done with. The next window has the rest.
    pub consumed: usize,
}

/// The encoder's work grows with its positions. Its attention takes them in multiples of 256.
fn fitted_positions(samples: usize) -> usize {
    (samples + SECOND)
        .div_ceil(POSITION)
        .next_multiple_of(256)
        .clamp(512, FULL_WINDOW)
}

/// Whisper writes stock phrases in noise, and no one sign of that is enough.
fn has_no_speech(heard: &Heard<'_>, hypothesis: &Hypothesis, window: &Window<'_>) -> bool {
    let signs = [
        heard.no_speech > NO_SPEECH_THRESHOLD,
        hypothesis.fails(SHORT_WINDOW_LOGPROB_THRESHOLD),
        !window.has_voice(),
    ];
    signs.into_iter().filter(|&sign| sign).count() >= 2 || heard.pieces(hypothesis).is_empty()
}

pub(crate) fn transcribe(
    model: &mut Model,
    window: &Window<'_>,
    plan: &Plan,
    last_language: Option<usize>,
    stop: Stop<'_>,
) -> Result<Outcome> {
    let vocabulary = model.vocabulary().clone();
    let samples = window.samples.len();
    let mut positions = if plan.full_window {
        FULL_WINDOW
    } else {
        fitted_positions(samples)
    };
    loop {
        let encoded = model.encode(window.samples, positions, plan.beams, stop)?;
        let mut heard = Heard::new(encoded, &vocabulary, window, plan, last_language)?;
        let language = heard.language;
        let mut hypothesis = heard.search(plan.beams, plan.temperature, stop)?;
        let is_doubtful = heard.no_speech > NO_SPEECH_THRESHOLD
            || hypothesis.fails(SHORT_WINDOW_LOGPROB_THRESHOLD);
        if positions < FULL_WINDOW && is_doubtful {
            positions = FULL_WINDOW;
            continue;
        }
        if has_no_speech(&heard, &hypothesis, window) {
            // Speech may start late in a window of music, so the second half is decoded again.
            let consumed = if samples > 10 * SECOND {
                samples / 2
            } else {
                samples
            };
            return Ok(Outcome {
                segments: Vec::new(),
                language,
                consumed,
            });
        }
        for temperature in FALLBACK_TEMPERATURES
            .into_iter()
            .filter(|&warmer| warmer > plan.temperature)
        {
            if hypothesis.fails(LOGPROB_THRESHOLD) {
                let other = heard.search(1, temperature, stop)?;
                let to_beat = match hypothesis.looped {
                    true => LOGPROB_THRESHOLD,
                    false => hypothesis.avg_logprob(),
                };
                if !other.fails(to_beat) && !heard.pieces(&other).is_empty() {
                    hypothesis = other;
                }
            }
        }
        let pieces = heard.pieces(&hypothesis);
        let mut segments = heard.aligned_segments(&pieces)?;
        segments
            .iter_mut()
            .for_each(|segment| segment.details.temperature = hypothesis.temperature);
        let is_open = hypothesis
            .tokens
            .last()
            .is_some_and(|&last| vocabulary.time(last).is_none());
        let consumed = settle(&mut segments, pieces[pieces.len() - 1].end, is_open, window);
        return Ok(Outcome {
            segments,
            language,
            consumed,
        });
    }
}

/// Drops the segment that is to be decoded again, and returns the samples that the rest account for.
/// The last one has no closing timestamp if it `is_open`, and otherwise that is at `closed`.
fn settle(segments: &mut Vec<Segment>, closed: usize, is_open: bool, window: &Window<'_>) -> usize {
    let samples = window.samples.len();
    let sample = |time: f64| (time * SECOND as f64).round() as usize - window.start;
    // The last segment is decoded again if it was left open, or may have lost half a word.
    if let [.., before, last] = &segments[..]
        && sample(before.end) >= SECOND
        && (is_open || (window.is_cut_short && closed + SECOND > samples))
    {
        let between = sample(before.end).midpoint(sample(last.start));
        segments.pop();
        return between;
    }
    // Whisper sometimes stops early, and then what it left is decoded again too.
    let end = segments
        .last()
        .map_or(closed, |last| closed.max(sample(last.end)));
    let voiced = window.voiced.iter().skip(end.div_ceil(FRAME));
    let voice_left = voiced.filter(|&&voiced| voiced).count() * FRAME;
    let resumes = end >= SECOND && (voice_left > SECOND * 3 / 4 || window.is_cut_short);
    if resumes { end } else { samples }
}

/// All that a window which is still growing seems to say, from one greedy pass.
pub(crate) fn guess(
    model: &mut Model,
    window: &Window<'_>,
    plan: &Plan,
    last_language: Option<usize>,
    stop: Stop<'_>,
) -> Result<Segment> {
    let vocabulary = model.vocabulary().clone();
    let samples = window.samples.len();
    let encoded = model.encode(window.samples, fitted_positions(samples), 1, stop)?;
    let mut heard = Heard::new(encoded, &vocabulary, window, plan, last_language)?;
    let hypothesis = heard.search(1, 0.0, stop)?;
    if has_no_speech(&heard, &hypothesis, window) {
        return Ok(Segment::new(
            seconds(window.start),
            seconds(window.start),
            "",
        ));
    }
    let pieces = heard.pieces(&hypothesis);
    Ok(heard.segment(&Piece {
        start: pieces[0].start,
        end: samples,
        tokens: &Vec::from_iter(pieces.iter().flat_map(|piece| piece.tokens).copied()),
        scores: &Vec::from_iter(pieces.iter().flat_map(|piece| piece.scores).copied()),
    }))
}
