//! Transcribes one window, with temperature fallback where decoding fails.

use inferna_core::{Result, likeliest};

use crate::model::{EncoderOutput, FULL_WINDOW, Stop};
use crate::plan::Plan;
use crate::search::{Hypothesis, Search};
use crate::segmenter::{FRAME, Window};
use crate::words::TimedTokens;
use crate::{Model, SAMPLE_RATE, Segment, Vocabulary, rules, seconds, words};

const SECOND: usize = SAMPLE_RATE as usize;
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
        .div_ceil(320)
        .next_multiple_of(256)
        .clamp(512, FULL_WINDOW)
}

pub(crate) fn transcribe(
    model: &mut Model,
    window: &Window<'_>,
    plan: &Plan,
    language: Option<usize>,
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
        let mut encoded = model.encode(window.samples, positions, plan.words, plan.beams, stop)?;
        let first = encoded.begin(&[vocabulary.start()])?;
        let is_silent = (first[vocabulary.no_speech() as usize] - rules::log_sum_exp(&first)).exp()
            > NO_SPEECH_THRESHOLD;
        let detected = || {
            likeliest(&first[vocabulary.language_tokens()], 1)
                .first()
                .map_or(0, |&index| index as usize)
        };
        let language = language.unwrap_or_else(detected);
        let search = Search {
            vocabulary: &vocabulary,
            prompt: &plan.prompt(&vocabulary, language),
            samples,
            stop,
        };
        let mut hypothesis = search.run(&mut encoded, plan.beams, plan.temperature)?;
        let fails = |hypothesis: &Hypothesis, threshold| {
            hypothesis.looped || hypothesis.avg_logprob() < threshold
        };
        if positions < FULL_WINDOW
            && (is_silent || fails(&hypothesis, SHORT_WINDOW_LOGPROB_THRESHOLD))
        {
            positions = FULL_WINDOW;
            continue;
        }
        // Whisper hallucinates stock phrases in noise, and no one sign of that is enough.
        let signs = [
            is_silent,
            fails(&hypothesis, SHORT_WINDOW_LOGPROB_THRESHOLD),
            !window.has_voice(),
        ];
        if signs.into_iter().filter(|&sign| sign).count() >= 2 {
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
            if fails(&hypothesis, LOGPROB_THRESHOLD) {
                let other = search.run(&mut encoded, 1, temperature)?;
                let to_beat = match hypothesis.looped {
                    true => LOGPROB_THRESHOLD,
                    false => hypothesis.avg_logprob(),
                };
                if !fails(&other, to_beat) {
                    hypothesis = other;
                }
            }
        }
        let (pieces, consumed) = divide(&hypothesis, window, &vocabulary);
        let segments = place(
            &pieces,
            window,
            plan.words.then_some(&mut encoded),
            language,
            &vocabulary,
        )?;
        return Ok(Outcome {
            segments,
            language,
            consumed,
        });
    }
}

/// The pieces to keep, and the samples that they account for.
fn divide<'a>(
    hypothesis: &'a Hypothesis,
    window: &Window<'_>,
    vocabulary: &Vocabulary,
) -> (Vec<TimedTokens<'a>>, usize) {
    let samples = window.samples.len();
    let mut pieces = Vec::new();
    let mut start = 0;
    for run in hypothesis
        .tokens
        .split_inclusive(|&token| vocabulary.time(token).is_some())
    {
        let time = run.last().and_then(|&last| vocabulary.time(last));
        let tokens = &run[..run.len() - usize::from(time.is_some())];
        let end = time.unwrap_or(samples).min(samples);
        if start < end && !vocabulary.text(tokens).is_empty() {
            pieces.push(TimedTokens { start, end, tokens });
        }
        start = end;
    }
    // The last piece is decoded again if it was left open, or may have lost half a word.
    let is_open = hypothesis
        .tokens
        .last()
        .is_some_and(|&last| vocabulary.time(last).is_none());
    if let [.., before, last] = &pieces[..]
        && before.end >= SECOND
        && (is_open || (window.is_cut_short && last.end + SECOND > samples))
    {
        pieces.pop();
    }
    // Whisper sometimes stops early, and then what it left is decoded again too.
    let end = pieces.last().map_or(0, |last| last.end);
    let voice_left = window
        .voiced
        .iter()
        .skip(end.div_ceil(FRAME))
        .filter(|&&voiced| voiced)
        .count()
        * FRAME;
    let resumes = end >= SECOND && (voice_left > SECOND * 3 / 4 || window.is_cut_short);
    (pieces, if resumes { end } else { samples })
}

fn place(
    pieces: &[TimedTokens<'_>],
    window: &Window<'_>,
    aligner: Option<&mut EncoderOutput<'_>>,
    language: usize,
    vocabulary: &Vocabulary,
) -> Result<Vec<Segment>> {
    let tokens: Vec<_> = pieces
        .iter()
        .flat_map(|piece| piece.tokens)
        .copied()
        .collect();
    let ends = aligner
        .filter(|_| !tokens.is_empty())
        .map(|encoded| encoded.align(&tokens, language))
        .transpose()?;
    let mut ends = ends.as_deref();
    let segment = |piece: &TimedTokens<'_>| {
        let own = ends
            .as_mut()
            .and_then(|ends| ends.split_off(..piece.tokens.len()));
        Segment {
            start: seconds(window.start + piece.start),
            end: seconds(window.start + piece.end),
            text: vocabulary.text(piece.tokens),
            words: own.map(|ends| words::of(piece, ends, window, vocabulary)),
        }
    };
    Ok(pieces.iter().map(segment).collect())
}
