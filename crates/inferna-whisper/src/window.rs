//! Transcribes one window, and tries again where the result is in doubt.

use inferna_core::{Result, Token, likeliest};

use crate::cutter::{FRAME, Window};
use crate::model::{FULL_WINDOW, Heard, Stop};
use crate::search::{Reading, Search};
use crate::{Model, Plan, SAMPLE_RATE, Segment, Vocabulary, rules, seconds, words};

const SECOND: usize = SAMPLE_RATE as usize;
/// A reading whose confidence is below this is probably wrong.
const DOUBT: f32 = -1.0;
/// Whisper was trained on full windows, so a reading from a shorter one has to be surer.
const DOUBT_WHEN_SHORT: f32 = -0.6;
const NO_SPEECH: f32 = 0.6;
const RETRY_TEMPERATURES: [f32; 2] = [0.4, 0.8];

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
    let (vocabulary, samples) = (model.vocabulary().clone(), window.samples.len());
    let mut positions = if plan.full_window {
        FULL_WINDOW
    } else {
        fitted_positions(samples)
    };
    loop {
        let mut heard = model.listen(window.samples, positions, plan.words, plan.beams, stop)?;
        let first = heard.begin(&[vocabulary.start()])?;
        let is_silent =
            (first[vocabulary.no_speech() as usize] - rules::log_total(&first)).exp() > NO_SPEECH;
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
        let mut reading = search.run(&mut heard, plan.beams, plan.temperature)?;
        let fails = |reading: &Reading, doubt| reading.looped || reading.confidence() < doubt;
        if positions < FULL_WINDOW && (is_silent || fails(&reading, DOUBT_WHEN_SHORT)) {
            positions = FULL_WINDOW;
            continue;
        }
        // Whisper hears stock phrases in noise, and no one sign of that is sure.
        let signs = [
            is_silent,
            fails(&reading, DOUBT_WHEN_SHORT),
            !window.has_voice(),
        ];
        if signs.into_iter().filter(|&sign| sign).count() >= 2 {
            // Speech may start late in a window of music, so the second half is heard again.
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
        for temperature in RETRY_TEMPERATURES
            .into_iter()
            .filter(|&warmer| warmer > plan.temperature)
        {
            if fails(&reading, DOUBT) {
                let other = search.run(&mut heard, 1, temperature)?;
                if !fails(
                    &other,
                    if reading.looped {
                        DOUBT
                    } else {
                        reading.confidence()
                    },
                ) {
                    reading = other;
                }
            }
        }
        let (stretches, consumed) = divide(&reading, window, &vocabulary);
        let segments = place(
            &stretches,
            window,
            plan.words.then_some(&mut heard),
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

/// Tokens of text between two times, in samples into the window.
pub(crate) struct Stretch<'a> {
    pub start: usize,
    pub end: usize,
    pub tokens: &'a [Token],
}

/// The stretches to keep, and the samples that they account for.
fn divide<'a>(
    reading: &'a Reading,
    window: &Window<'_>,
    vocabulary: &Vocabulary,
) -> (Vec<Stretch<'a>>, usize) {
    let (samples, mut stretches, mut start) = (window.samples.len(), Vec::new(), 0);
    for run in reading
        .tokens
        .split_inclusive(|&token| vocabulary.time(token).is_some())
    {
        let time = run.last().and_then(|&last| vocabulary.time(last));
        let (tokens, end) = (
            &run[..run.len() - usize::from(time.is_some())],
            time.unwrap_or(samples).min(samples),
        );
        if start < end && !vocabulary.text(tokens).is_empty() {
            stretches.push(Stretch { start, end, tokens });
        }
        start = end;
    }
    // The last stretch is heard again if it was left open, or may have lost half a word.
    let is_open = reading
        .tokens
        .last()
        .is_some_and(|&last| vocabulary.time(last).is_none());
    if let [.., before, last] = &stretches[..]
        && before.end >= SECOND
        && (is_open || (window.is_cut_short && last.end + SECOND > samples))
    {
        stretches.pop();
    }
    // Whisper sometimes stops early, and then what it left is heard again too.
    let end = stretches.last().map_or(0, |last| last.end);
    let voice_left = window
        .voiced
        .iter()
        .skip(end.div_ceil(FRAME))
        .filter(|&&voiced| voiced)
        .count()
        * FRAME;
    let resumes = end >= SECOND && (voice_left > SECOND * 3 / 4 || window.is_cut_short);
    (stretches, if resumes { end } else { samples })
}

fn place(
    stretches: &[Stretch<'_>],
    window: &Window<'_>,
    aligner: Option<&mut Heard<'_>>,
    language: usize,
    vocabulary: &Vocabulary,
) -> Result<Vec<Segment>> {
    let tokens: Vec<_> = stretches
        .iter()
        .flat_map(|stretch| stretch.tokens)
        .copied()
        .collect();
    let ends = aligner
        .filter(|_| !tokens.is_empty())
        .map(|heard| heard.align(&tokens, language))
        .transpose()?;
    let mut ends = ends.as_deref();
    let segment = |stretch: &Stretch<'_>| {
        let own = ends
            .as_mut()
            .and_then(|ends| ends.split_off(..stretch.tokens.len()));
        Segment {
            start: seconds(window.start + stretch.start),
            end: seconds(window.start + stretch.end),
            text: vocabulary.text(stretch.tokens),
            words: own.map(|ends| words::of(stretch, ends, window, vocabulary)),
        }
    };
    Ok(stretches.iter().map(segment).collect())
}
