//! Decodes one window: by beam search, which is greedy with one beam, or by sampling.

use inferna_core::{Error, GenerationOptions, Result, Token, choose, likeliest};

use crate::model::{EncoderOutput, MAX_TOKENS, Stop};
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

pub(crate) struct Search<'a> {
    pub vocabulary: &'a Vocabulary,
    pub prompt: &'a [Token],
    /// The length of the window.
    pub samples: usize,
    pub stop: Stop<'a>,
}

impl Search<'_> {
    /// Above temperature 0 there is one beam, and its draws are the same every time.
    pub fn run(
        &self,
        encoded: &mut EncoderOutput<'_>,
        width: usize,
        temperature: f32,
    ) -> Result<Hypothesis> {
        let width = if temperature > 0.0 { 1 } else { width };
        let sampling = GenerationOptions::new()
            .temperature(temperature)
            .top_p(1.0)
            .min_p(0.0);
        let mut beams = vec![Hypothesis {
            temperature,
            ..Default::default()
        }];
        let mut finished = Vec::new();
        let mut logits = vec![encoded.begin(self.prompt)?];
        for position in (self.prompt.len()..MAX_TOKENS).take(MAX_TOKENS / 2) {
            if (self.stop)() {
                return Err(Error::Cancelled);
            }
            let mut candidates = Vec::new();
            for (parent, (beam, logprobs)) in (0u32..).zip(beams.iter().zip(&mut logits)) {
                let annotation = match beam
                    .tokens
                    .last()
                    .and_then(|&last| self.vocabulary.time(last))
                {
                    Some(_) => rules::annotation_probability(logprobs, self.vocabulary),
                    None => 0.0,
                };
                rules::apply(logprobs, &beam.tokens, self.samples, self.vocabulary);
                let tokens = match temperature > 0.0 {
                    true => Vec::from_iter(
                        choose(logprobs, &sampling, position as u64).map(|token| token as Token),
                    ),
                    false => likeliest(logprobs, width),
                };
                candidates.extend(tokens.into_iter().map(|token| {
                    let logprob = logprobs[token as usize];
                    (
                        beam.total_logprob + logprob,
                        parent,
                        token,
                        Score {
                            logprob,
                            annotation,
                        },
                    )
                }));
            }
            candidates.sort_by(|a, b| b.0.total_cmp(&a.0));
            let (mut parents, mut next) = (Vec::new(), Vec::new());
            for (total_logprob, parent, token, score) in
                candidates.into_iter().take(width - finished.len())
            {
                let mut beam = Hypothesis {
                    total_logprob,
                    ..beams[parent as usize].clone()
                };
                if token != self.vocabulary.end() {
                    beam.tokens.push(token);
                    beam.scores.push(score);
                }
                beam.cut_loop(self.vocabulary);
                if token == self.vocabulary.end() || beam.looped {
                    finished.push(beam);
                } else {
                    parents.push(parent);
                    next.push(beam);
                }
            }
            beams = next;
            if beams.is_empty() {
                break;
            }
            if width > 1 {
                encoded.fork(&parents);
            }
            logits = encoded.step(
                &Vec::from_iter(beams.iter().flat_map(|beam| beam.tokens.last().copied())),
                position,
            )?;
        }
        let best = finished.into_iter().chain(beams).max_by(|a, b| {
            b.looped
                .cmp(&a.looped)
                .then(a.avg_logprob().total_cmp(&b.avg_logprob()))
        });
        best.ok_or_else(|| Error::Engine("the model gave NaN".into()))
    }
}
