//! A window that has been encoded: its language, its hypotheses, and their segments.

use inferna_core::Result;
use inferna_transcript::Segment;

use crate::hallucination::{self, Evidence};
use crate::model::{EncoderOutput, Stop};
use crate::plan::Plan;
use crate::search::{Hypothesis, Piece, Search};
use crate::segmenter::Window;
use crate::{Vocabulary, alignment, rules, seconds, words};

pub(crate) struct Heard<'a> {
    encoded: EncoderOutput<'a>,
    vocabulary: &'a Vocabulary,
    window: &'a Window<'a>,
    plan: &'a Plan,
    pub language: usize,
    /// The probability that it has no speech.
    pub no_speech: f32,
}

impl<'a> Heard<'a> {
    pub fn new(
        mut encoded: EncoderOutput<'a>,
        vocabulary: &'a Vocabulary,
        window: &'a Window<'a>,
        plan: &'a Plan,
        last_language: Option<usize>,
    ) -> Result<Self> {
        let first = encoded.begin(&[vocabulary.start()])?;
        Ok(Self {
            encoded,
            vocabulary,
            window,
            plan,
            language: plan.language(&first[vocabulary.language_tokens()], last_language),
            no_speech: (first[vocabulary.no_speech() as usize] - rules::log_sum_exp(&first)).exp(),
        })
    }

    pub fn search(&mut self, beams: usize, temperature: f32, stop: Stop<'_>) -> Result<Hypothesis> {
        let search = Search {
            vocabulary: self.vocabulary,
            prompt: &self.plan.prompt(self.vocabulary, self.language),
            samples: self.window.samples.len(),
            stop,
        };
        search.run(&mut self.encoded, beams, temperature)
    }

    /// Those of a hypothesis that are not hallucinations.
    pub fn pieces<'h>(&self, hypothesis: &'h Hypothesis) -> Vec<Piece<'h>> {
        let mut pieces = hypothesis.pieces(self.window.samples.len(), self.vocabulary);
        pieces.retain(|piece| {
            let evidence = Evidence {
                no_speech: self.no_speech,
                annotation: piece.scores[0].annotation,
                first_logprob: piece.scores[0].logprob,
                avg_logprob: piece.avg_logprob(),
            };
            if std::env::var("DUMP").is_ok() {
                eprintln!(
                    "{} {} {evidence:?} {}",
                    self.window.start,
                    self.window.samples.len(),
                    self.vocabulary.text(piece.tokens)
                );
            } // DUMP
            !hallucination::is_likely(&self.vocabulary.text(piece.tokens), evidence)
        });
        pieces
    }

    /// With the times that its timestamps give.
    pub fn segment(&self, piece: &Piece<'_>) -> Segment {
        let [start, end] =
            [piece.start, piece.end].map(|sample| seconds(self.window.start + sample));
        let mut segment = Segment::new(start, end, self.vocabulary.text(piece.tokens));
        segment.language = Some(self.vocabulary.code(self.language).into());
        segment.avg_logprob = Some(words::rounded(piece.avg_logprob()));
        segment.no_speech_prob = Some(words::rounded(self.no_speech));
        segment.details.tokens = piece.tokens.into();
        segment.details.window_start = seconds(self.window.start);
        segment
    }

    /// Each lasts from its first word to its last, since timestamps are often whole seconds.
    pub fn aligned_segments(&mut self, pieces: &[Piece<'_>]) -> Result<Vec<Segment>> {
        let mut tokens = self.plan.task(self.vocabulary, self.language);
        let prompt = tokens.len();
        tokens.push(self.vocabulary.no_timestamps());
        tokens.extend(pieces.iter().flat_map(|piece| piece.tokens));
        let scores = self.encoded.attend(&tokens)?.scores(prompt);
        let spelled = Vec::from_iter(pieces.iter().map(|piece| words::of(piece, self.vocabulary)));
        let mut times = alignment::times(
            &scores,
            &Vec::from_iter(spelled.iter().flatten()),
            self.window,
        )
        .into_iter();
        let at = |sample| seconds(self.window.start + sample);
        let aligned = |(piece, spelled): (_, &Vec<words::Spelling>)| {
            let words = spelled.iter().zip(&mut times);
            let words = Vec::from_iter(
                words.map(|(word, samples)| word.at(at(samples.start), at(samples.end))),
            );
            let mut segment = self.segment(piece);
            (segment.start, segment.end) = (words[0].start, words[words.len() - 1].end);
            segment.words = self.plan.words.then(Vec::new);
            *segment.words_mut() = words;
            segment
        };
        Ok(pieces.iter().zip(&spelled).map(aligned).collect())
    }
}
