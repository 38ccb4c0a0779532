//! A window that has been encoded: its language, its hypotheses, and their segments.

use inferna_core::Result;
use inferna_transcript::Segment;

use crate::batch::{Batch, Feed, Sequence};
use crate::hallucination::{self, Evidence};
use crate::plan::Plan;
use crate::search::{Hypothesis, Piece, Search};
use crate::segmenter::Window;
use crate::{Vocabulary, alignment, rules, seconds, words};

pub(crate) struct Heard<'a> {
    /// In its batch.
    place: usize,
    vocabulary: &'a Vocabulary,
    pub window: &'a Window,
    plan: &'a Plan,
    pub language: usize,
    /// The probability that it has no speech.
    pub no_speech: f32,
}

impl<'a> Heard<'a> {
    /// Takes the decoder's first step for each window of a batch. `language` chooses from its logits.
    pub fn all(
        batch: &mut Batch<'_>,
        vocabulary: &'a Vocabulary,
        windows: &[&'a Window],
        plan: &'a Plan,
        mut language: impl FnMut(usize, &[f32]) -> usize,
    ) -> Result<Vec<Self>> {
        let (mut sequences, tokens) = (
            Vec::from_iter((0..windows.len()).map(Sequence::new)),
            &[vocabulary.start()],
        );
        let feeds = sequences.iter_mut().map(|sequence| Feed {
            sequence,
            beam: 0,
            tokens,
        });
        let logits = batch.decode(&mut Vec::from_iter(feeds))?;
        let heard = |(place, logits): (usize, &[f32])| Self {
            place,
            vocabulary,
            window: windows[place],
            plan,
            language: language(place, &logits[vocabulary.language_tokens()]),
            no_speech: (logits[vocabulary.no_speech() as usize] - rules::log_sum_exp(logits)).exp(),
        };
        Ok(logits
            .chunks(vocabulary.size)
            .enumerate()
            .map(heard)
            .collect())
    }

    pub fn search(&self, beams: usize, temperature: f32) -> Search {
        let prompt = self.plan.prompt(self.vocabulary, self.language);
        Search::new(
            self.place,
            self.window.samples.len(),
            prompt,
            beams,
            temperature,
        )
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
            !(self.plan.drops_hallucinations
                && hallucination::is_likely(&self.vocabulary.text(piece.tokens), evidence))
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
    pub fn aligned_segments(
        &self,
        batch: &mut Batch<'_>,
        pieces: &[Piece<'_>],
    ) -> Result<Vec<Segment>> {
        let mut tokens = self.plan.task(self.vocabulary, self.language);
        let prompt = tokens.len();
        tokens.push(self.vocabulary.no_timestamps());
        tokens.extend(pieces.iter().flat_map(|piece| piece.tokens));
        let weights = batch.attend(self.place, &tokens, self.window.samples.len())?;
        let scores = Vec::from_iter(weights[prompt..].iter().map(|row| alignment::scores(row)));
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
