//! One transcription, from its first sample to its transcript.

use std::sync::Arc;

use inferna_core::{Error, Options, Result, TranscribeOptions};

use crate::model::Stop;
use crate::plan::Plan;
use crate::segmenter::{Limits, Segmenter};
use crate::{Model, Segment, Transcript, Vocabulary, seconds, window};

/// Takes audio as it comes, and holds no more of it than a window and the last piece.
pub struct Session {
    plan: Plan,
    vocabulary: Arc<Vocabulary>,
    segmenter: Segmenter,
    segments: Vec<Segment>,
}

impl Session {
    /// A `live` session has shorter windows, so that its text comes sooner.
    pub fn new(
        vocabulary: Arc<Vocabulary>,
        options: &TranscribeOptions,
        live: bool,
    ) -> Result<Self> {
        options.validate()?;
        let language = options
            .language
            .as_deref()
            .filter(|language| !language.eq_ignore_ascii_case("auto"));
        let effective = options.effective();
        let plan = Plan {
            language: language
                .map(|language| vocabulary.find_language(language))
                .transpose()?,
            translate: effective.translate,
            initial_prompt: options
                .initial_prompt
                .as_deref()
                .unwrap_or_default()
                .trim()
                .into(),
            earlier: Vec::new(),
            skips_silence: effective.skip_silence,
            beams: effective.beam_size,
            temperature: effective.temperature,
            words: effective.word_timestamps,
            full_window: effective.full_window,
        };
        if plan.translate && vocabulary.languages.is_empty() {
            return Err(Error::argument(
                "translate",
                "this model knows only English",
            ));
        }
        let segmenter = Segmenter::new(
            if live { Limits::LIVE } else { Limits::RECORDED },
            plan.skips_silence,
        );
        Ok(Self {
            plan,
            vocabulary,
            segmenter,
            segments: Vec::new(),
        })
    }

    /// Adds samples at Whisper's rate.
    pub fn push(&mut self, samples: &[f32]) {
        self.segmenter.push(samples);
    }

    /// Whether `transcribe` has work. `ended` says that no more audio will come.
    pub fn has_window(&mut self, ended: bool) -> bool {
        self.segmenter.next(ended).is_some()
    }

    /// Transcribes the next window, and returns its segments.
    pub fn transcribe(
        &mut self,
        model: &mut Model,
        ended: bool,
        stop: Stop<'_>,
    ) -> Result<&[Segment]> {
        self.plan.complete(model)?;
        let before = self.segments.len();
        if let Some(window) = self.segmenter.next(ended) {
            let outcome = window::transcribe(model, &window, &self.plan, self.plan.language, stop)?;
            // Music has no language, so it is settled by the first window that has words.
            if !outcome.segments.is_empty() {
                self.plan.language = Some(outcome.language);
            }
            self.segments.extend(outcome.segments);
            self.segmenter.advance(outcome.consumed);
        }
        Ok(&self.segments[before..])
    }

    /// The seconds that are done with.
    pub fn position(&self) -> f64 {
        seconds(self.segmenter.progress().0)
    }

    /// All that has been transcribed.
    pub fn finish(self) -> Transcript {
        let language = self
            .plan
            .language
            .map(|language| self.vocabulary.code(language).into());
        Transcript::new(
            self.segments,
            language,
            seconds(self.segmenter.progress().1),
        )
    }
}
