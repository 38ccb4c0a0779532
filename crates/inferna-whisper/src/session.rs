//! One transcription, from its first sample to its transcript.

use std::sync::Arc;

use inferna_core::{Error, Options, Result, Token, TranscribeOptions};

use crate::cutter::{Cutter, Limits};
use crate::model::{MAX_TOKENS, Stop};
use crate::{Model, Segment, Transcript, Vocabulary, seconds, window};

const MAX_PROMPT: usize = MAX_TOKENS / 2 - 5;

/// Options that have been checked against a model.
#[derive(Debug, Clone)]
pub(crate) struct Plan {
    language: Option<usize>,
    translate: bool,
    initial_prompt: String,
    earlier: Vec<Token>,
    skips_silence: bool,
    pub(crate) beams: usize,
    pub(crate) temperature: f32,
    pub(crate) words: bool,
    pub(crate) full_window: bool,
}

impl Plan {
    /// The decoder's prompt. It never has the transcript so far, which is what spreads a loop from
    /// one window to the next.
    pub(crate) fn prompt(&self, vocabulary: &Vocabulary, language: usize) -> Vec<Token> {
        let mut prompt = Vec::from_iter(self.earlier.first().map(|_| vocabulary.earlier()));
        prompt.extend(self.earlier.iter().copied().chain([vocabulary.start()]));
        if let Some(token) = vocabulary.language_tokens().nth(language) {
            prompt.extend([token as Token, vocabulary.task(self.translate)]);
        }
        prompt
    }

    /// What needs the model itself.
    fn complete(&mut self, model: &Model) -> Result<()> {
        if self.translate && model.is_distilled {
            return Err(Error::argument(
                "translate",
                "turbo and distilled models were not trained to; use another",
            ));
        }
        if !self.initial_prompt.is_empty() {
            let tokens = model.tokenize(
                &format!(" {}", std::mem::take(&mut self.initial_prompt)),
                MAX_PROMPT,
            );
            self.earlier = tokens.ok_or_else(|| {
                Error::argument(
                    "initial_prompt",
                    format!("has more than {MAX_PROMPT} tokens"),
                )
            })?;
        }
        Ok(())
    }
}

/// Takes sound as it comes, and holds no more of it than a window and the last piece.
pub struct Session {
    plan: Plan,
    vocabulary: Arc<Vocabulary>,
    cutter: Cutter,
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
        let plan = Plan {
            language: language
                .map(|language| vocabulary.find_language(language))
                .transpose()?,
            translate: options.effective().translate,
            initial_prompt: options
                .initial_prompt
                .as_deref()
                .unwrap_or_default()
                .trim()
                .into(),
            earlier: Vec::new(),
            skips_silence: options.effective().skip_silence,
            beams: options.effective().beam_size,
            temperature: options.effective().temperature,
            words: options.effective().word_timestamps,
            full_window: options.effective().full_window,
        };
        if plan.translate && vocabulary.languages.is_empty() {
            return Err(Error::argument(
                "translate",
                "this model knows only English",
            ));
        }
        let cutter = Cutter::new(
            if live { Limits::LIVE } else { Limits::RECORDED },
            plan.skips_silence,
        );
        Ok(Self {
            plan,
            vocabulary,
            cutter,
            segments: Vec::new(),
        })
    }

    /// Adds samples at Whisper's rate.
    pub fn push(&mut self, samples: &[f32]) {
        self.cutter.push(samples);
    }

    /// Whether `transcribe` has work. `ended` says that no more sound will come.
    pub fn has_window(&mut self, ended: bool) -> bool {
        self.cutter.next(ended).is_some()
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
        if let Some(window) = self.cutter.next(ended) {
            let outcome = window::transcribe(model, &window, &self.plan, self.plan.language, stop)?;
            // Music has no language, so it is settled by the first window that has words.
            if !outcome.segments.is_empty() {
                self.plan.language = Some(outcome.language);
            }
            self.segments.extend(outcome.segments);
            self.cutter.advance(outcome.consumed);
        }
        Ok(&self.segments[before..])
    }

    /// The seconds that are done with.
    pub fn position(&self) -> f64 {
        seconds(self.cutter.progress().0)
    }

    /// All that has been transcribed.
    pub fn finish(self) -> Transcript {
        let language = self
            .plan
            .language
            .map(|language| self.vocabulary.code(language).into());
        Transcript::new(self.segments, language, seconds(self.cutter.progress().1))
    }
}
