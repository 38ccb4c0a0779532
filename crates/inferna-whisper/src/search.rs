//! Decodes windows: by beam search, which is greedy with one beam, or by sampling.

use inferna_core::{Error, GenerationOptions, Result, Token, choose, likeliest};

use crate::batch::{Batch, Feed, Sequence};
use crate::model::{MAX_TOKENS, Stop};
use crate::{Vocabulary, rules};

/// What the model thought when it chose a token.
#[derive(Debug, Clone, Copy, Default)]
pub(crate) struct Score {
    pub logprob: f32,
    /// Just after a timestamp, the probability of an annotation in this token's place.
    pub annotation: f32,
}

/// Tokens of text between two timestamps, in samples into the window.
pub(crate) struct Piece<'a> {
    pub start: usize,
    pub end: usize,
    pub tokens: &'a [Token],
    pub scores: &'a [Score],
}

impl Piece<'_> {
    pub fn avg_logprob(&self) -> f32 {
        self.scores.iter().map(|score| score.logprob).sum::<f32>() / self.scores.len() as f32
    }
}

#[derive(Debug, Clone, Default)]
pub(crate) struct Hypothesis {
    /// Text and timestamp tokens, without the token that ends them.
    pub tokens: Vec<Token>,
    /// One for each token.
    pub scores: Vec<Score>,
    pub temperature: f32,
    total_logprob: f32,
    /// Whether it fell into a repetition loop. The tokens then stop after its first round.
    pub looped: bool,
}

impl Hypothesis {
    /// The mean log-probability of its tokens.
    pub fn avg_logprob(&self) -> f32 {
        self.total_logprob / (self.tokens.len() + 1) as f32
    }

    /// Its segments that have text, in a window of this many samples.
    pub fn pieces(&self, samples: usize, vocabulary: &Vocabulary) -> Vec<Piece<'_>> {
        let mut pieces = Vec::new();
        let (mut start, mut first) = (0, 0);
        for run in self
            .tokens
            .split_inclusive(|&token| vocabulary.time(token).is_some())
        {
            let time = run.last().and_then(|&last| vocabulary.time(last));
            let tokens = &run[..run.len() - usize::from(time.is_some())];
            let scores = &self.scores[first..][..tokens.len()];
            let end = time.unwrap_or(samples).min(samples);
            if start < end && !vocabulary.text(tokens).is_empty() {
                pieces.push(Piece {
                    start,
                    end,
                    tokens,
                    scores,
                });
            }
            (start, first) = (end, first + run.len());
        }
        pieces
    }

    /// Whether it looped, or its mean log-probability is below this.
    pub fn fails(&self, threshold: f32) -> bool {
        self.looped || self.avg_logprob() < threshold
    }

    fn cut_loop(&mut self, vocabulary: &Vocabulary) {
        let is_text = |token: &Token| *token < vocabulary.end();
        let text: Vec<_> = self.tokens.iter().copied().filter(is_text).collect();
        if let Some(kept) = rules::loop_start(&text) {
            let mut places = (0..self.tokens.len()).filter(|&at| is_text(&self.tokens[at]));
            let before = self.avg_logprob();
            let end = places.nth(kept).unwrap_or(self.tokens.len());
            self.tokens.truncate(end);
            self.scores.truncate(end);
            self.total_logprob = before * (end + 1) as f32;
            self.looped = true;
        }
    }
}

/// The search of one window. Above temperature 0 it has one beam, whose draws are the same every time.
pub(crate) struct Search {
    prompt: Vec<Token>,
    /// The length of the window.
    samples: usize,
    width: usize,
    beams: Vec<(Hypothesis, Sequence)>,
    finished: Vec<Hypothesis>,
}

impl Search {
    /// `window` is its place in the batch.
    pub fn new(
        window: usize,
        samples: usize,
        prompt: Vec<Token>,
        width: usize,
        temperature: f32,
    ) -> Self {
        let empty = Hypothesis {
            temperature,
            ..Default::default()
        };
        Self {
            prompt,
            samples,
            width: if temperature > 0.0 { 1 } else { width },
            beams: vec![(empty, Sequence::new(window))],
            finished: Vec::new(),
        }
    }

    /// Each beam's last token, or at first the prompt.
    fn feeds(&mut self) -> impl Iterator<Item = Feed<'_>> {
        self.beams
            .iter_mut()
            .enumerate()
            .map(|(beam, (hypothesis, sequence))| Feed {
                sequence,
                beam,
                tokens: hypothesis
                    .tokens
                    .last()
                    .map_or(&self.prompt[..], std::slice::from_ref),
            })
    }

    /// The tokens that a beam may go on with.
    fn candidates(
        &self,
        beam: &Hypothesis,
        logits: &mut [f32],
        vocabulary: &Vocabulary,
    ) -> Vec<(Token, Score)> {
        let annotation = match beam.tokens.last().and_then(|&last| vocabulary.time(last)) {
            Some(_) => rules::annotation_probability(logits, vocabulary),
            None => 0.0,
        };
        rules::apply(logits, &beam.tokens, self.samples, vocabulary);
        let tokens = if beam.temperature > 0.0 {
            let sampling = GenerationOptions::new()
                .temperature(beam.temperature)
                .top_p(1.0)
                .min_p(0.0);
            let seed = (self.prompt.len() + beam.tokens.len()) as u64;
            Vec::from_iter(choose(logits, &sampling, seed).map(|token| token as Token))
        } else {
            likeliest(logits, self.width)
        };
        let scored = |token: Token| {
            (
                token,
                Score {
                    logprob: logits[token as usize],
                    annotation,
                },
            )
        };
        tokens.into_iter().map(scored).collect()
    }

    /// Takes a row of logits for each beam.
    fn step<'a>(&mut self, rows: impl Iterator<Item = &'a mut [f32]>, vocabulary: &Vocabulary) {
        let (beams, mut candidates) = (std::mem::take(&mut self.beams), Vec::new());
        for (parent, logits) in beams.iter().zip(rows) {
            let own = self.candidates(&parent.0, logits, vocabulary).into_iter();
            candidates.extend(own.map(|(token, score)| {
                (parent.0.total_logprob + score.logprob, parent, token, score)
            }));
        }
        candidates.sort_by(|a, b| b.0.total_cmp(&a.0));
        candidates.truncate(self.width - self.finished.len());
        let room = (MAX_TOKENS - self.prompt.len()).min(MAX_TOKENS / 2);
        for (total_logprob, (parent, sequence), token, score) in candidates {
            let mut beam = Hypothesis {
                total_logprob,
                ..parent.clone()
            };
            if token != vocabulary.end() {
                beam.tokens.push(token);
                beam.scores.push(score);
            }
            beam.cut_loop(vocabulary);
            if token == vocabulary.end() || beam.looped || beam.tokens.len() >= room {
                self.finished.push(beam);
            } else {
                self.beams.push((beam, sequence.clone()));
            }
        }
    }

    fn best(self) -> Result<Hypothesis> {
        let order = |a: &Hypothesis, b: &Hypothesis| {
            b.looped
                .cmp(&a.looped)
                .then(a.avg_logprob().total_cmp(&b.avg_logprob()))
        };
        self.finished
            .into_iter()
            .max_by(order)
            .ok_or_else(|| Error::Engine("the model gave NaN".into()))
    }
}

/// Steps the searches together, and returns each one's best hypothesis.
pub(crate) fn run(
    mut searches: Vec<Search>,
    batch: &mut Batch<'_>,
    vocabulary: &Vocabulary,
    stop: Stop<'_>,
) -> Result<Vec<Hypothesis>> {
    while searches.iter().any(|search| !search.beams.is_empty()) {
        if stop() {
            return Err(Error::Cancelled);
        }
        let mut logits = batch.decode(&mut Vec::from_iter(
            searches.iter_mut().flat_map(Search::feeds),
        ))?;
        let mut rows = logits.chunks_mut(vocabulary.size);
        searches
            .iter_mut()
            .for_each(|search| search.step(&mut rows, vocabulary));
    }
    searches.into_iter().map(Search::best).collect()
}
