//! Transcribes a batch of windows, with temperature fallback where decoding fails.

use inferna_core::Result;
use inferna_transcript::Segment;

use crate::batch::Batch;
use crate::heard::Heard;
use crate::model::{FULL_WINDOW, Stop};
use crate::plan::Plan;
use crate::search::{self, Hypothesis, Piece};
use crate::segmenter::{FRAME, Window};
use crate::time::{POSITION, SECOND};
use crate::{Model, seconds};

/// A hypothesis whose average log-probability is below this is probably wrong.
const LOGPROB_THRESHOLD: f32 = -1.0;
/// Whisper was trained on full windows, so a shorter one has a stricter threshold.
const SHORT_WINDOW_LOGPROB_THRESHOLD: f32 = -0.6;
const NO_SPEECH_THRESHOLD: f32 = 0.6;
const FALLBACK_TEMPERATURES: [f32; 2] = [0.4, 0.8];

pub(crate) struct Job {
    pub window: Window,
    pub channel: usize,
    /// Whether 30 seconds are encoded, however short it is.
    pub is_full: bool,
    /// Whether it is the end of a window in which no speech was found.
    pub is_recheck: bool,
}

impl Job {
    pub fn new(window: Window, channel: usize, is_full: bool) -> Self {
        Self {
            window,
            channel,
            is_full,
            is_recheck: false,
        }
    }

    fn positions(&self) -> usize {
        if self.is_full {
            FULL_WINDOW
        } else {
            fitted_positions(self.window.samples.len())
        }
    }
}

pub(crate) enum Outcome {
    /// It is to be decoded again as a full window.
    Doubtful,
    Settled {
        segments: Vec<Segment>,
        language: usize,
        /// The samples that are done with. Another window has the rest.
        consumed: usize,
    },
}

/// The encoder's work grows with its positions. Finer steps leave less silence after the speech,
/// which costs words.
fn fitted_positions(samples: usize) -> usize {
    (samples + SECOND)
        .div_ceil(POSITION)
        .next_multiple_of(256)
        .clamp(512, FULL_WINDOW)
}

/// Whisper writes stock phrases in noise, and no one sign of that is enough.
fn has_no_speech(heard: &Heard<'_>, hypothesis: &Hypothesis) -> bool {
    let signs = [
        heard.no_speech > NO_SPEECH_THRESHOLD,
        hypothesis.fails(SHORT_WINDOW_LOGPROB_THRESHOLD),
        !heard.window.has_voice(),
    ];
    signs.into_iter().filter(|&sign| sign).count() >= 2 || heard.pieces(hypothesis).is_empty()
}

/// `language` chooses each job's, from the logit of every language.
pub(crate) fn transcribe(
    model: &mut Model,
    jobs: &[Job],
    plan: &Plan,
    mut language: impl FnMut(&Job, &[f32]) -> usize,
    stop: Stop<'_>,
) -> Result<Vec<Outcome>> {
    let vocabulary = &*model.vocabulary().clone();
    let sounds = Vec::from_iter(
        jobs.iter()
            .map(|job| (&job.window.samples[..], job.positions())),
    );
    let batch = &mut Batch::encode(model, &sounds, plan.beams, plan.longest_sequence(), stop)?;
    let windows = Vec::from_iter(jobs.iter().map(|job| &job.window));
    let heard = Heard::all(batch, vocabulary, &windows, plan, |place, logits| {
        language(&jobs[place], logits)
    })?;
    let searches = heard
        .iter()
        .map(|heard| heard.search(plan.beams, plan.temperature));
    let mut hypotheses = search::run(searches.collect(), batch, vocabulary, stop)?;
    let mut outcomes = Vec::from_iter(
        (0..jobs.len()).map(|place| give_up(&jobs[place], &heard[place], &hypotheses[place])),
    );
    for temperature in FALLBACK_TEMPERATURES
        .into_iter()
        .filter(|&warmer| warmer > plan.temperature)
    {
        let has_failed = |&place: &usize| {
            outcomes[place].is_none() && hypotheses[place].fails(LOGPROB_THRESHOLD)
        };
        let failed = Vec::from_iter((0..jobs.len()).filter(has_failed));
        let searches = failed
            .iter()
            .map(|&place| heard[place].search(1, temperature));
        for (other, place) in search::run(searches.collect(), batch, vocabulary, stop)?
            .into_iter()
            .zip(failed)
        {
            let to_beat = match hypotheses[place].looped {
                true => LOGPROB_THRESHOLD,
                false => hypotheses[place].avg_logprob(),
            };
            if !other.fails(to_beat) && !heard[place].pieces(&other).is_empty() {
                hypotheses[place] = other;
            }
        }
    }
    for ((outcome, heard), hypothesis) in outcomes.iter_mut().zip(&heard).zip(&hypotheses) {
        if outcome.is_none() {
            let pieces = heard.pieces(hypothesis);
            let mut segments = heard.aligned_segments(batch, &pieces)?;
            segments
                .iter_mut()
                .for_each(|segment| segment.details.temperature = hypothesis.temperature);
            let is_open = hypothesis
                .tokens
                .last()
                .is_some_and(|&last| vocabulary.time(last).is_none());
            let consumed = settle(
                &mut segments,
                pieces[pieces.len() - 1].end,
                is_open,
                heard.window,
            );
            *outcome = Some(Outcome::Settled {
                segments,
                language: heard.language,
                consumed,
            });
        }
    }
    Ok(outcomes.into_iter().flatten().collect())
}

/// The outcome of a window whose first hypothesis gives no segments.
fn give_up(job: &Job, heard: &Heard<'_>, hypothesis: &Hypothesis) -> Option<Outcome> {
    let is_doubtful =
        heard.no_speech > NO_SPEECH_THRESHOLD || hypothesis.fails(SHORT_WINDOW_LOGPROB_THRESHOLD);
    let is_wordless = has_no_speech(heard, hypothesis);
    if job.positions() < FULL_WINDOW && is_doubtful && !(is_wordless && job.is_recheck) {
        return Some(Outcome::Doubtful);
    }
    // Speech may start late in a window of music, so the second half is decoded again.
    let samples = job.window.samples.len();
    is_wordless.then(|| Outcome::Settled {
        segments: Vec::new(),
        language: heard.language,
        consumed: if samples > 10 * SECOND && !job.is_recheck {
            samples / 2
        } else {
            samples
        },
    })
}

/// Drops the segment that is to be decoded again, and returns the samples that the rest account for.
/// The last one has no closing timestamp if it `is_open`, and otherwise that is at `closed`.
fn settle(segments: &mut Vec<Segment>, closed: usize, is_open: bool, window: &Window) -> usize {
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
    window: &Window,
    plan: &Plan,
    last_language: Option<usize>,
    stop: Stop<'_>,
) -> Result<Segment> {
    let vocabulary = &*model.vocabulary().clone();
    let samples = window.samples.len();
    let sounds = [(&window.samples[..], fitted_positions(samples))];
    let batch = &mut Batch::encode(model, &sounds, 1, plan.longest_sequence(), stop)?;
    let heard = Heard::all(batch, vocabulary, &[window], plan, |_, logits| {
        plan.language(logits, last_language)
    })?
    .remove(0);
    let hypothesis = search::run(vec![heard.search(1, 0.0)], batch, vocabulary, stop)?.remove(0);
    if has_no_speech(&heard, &hypothesis) {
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
