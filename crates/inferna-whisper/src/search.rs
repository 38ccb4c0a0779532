//! Decodes one window: by beam search, which is greedy with one beam, or by sampling.

use inferna_core::{Error, GenerationOptions, Result, Token, choose, likeliest};

use crate::model::{EncoderOutput, MAX_TOKENS, Stop};
use crate::{Vocabulary, rules};

#[derive(Debug, Clone, Default)]
pub(crate) struct Hypothesis {
    /// Text and timestamp tokens, without the token that ends them.
    pub tokens: Vec<Token>,
    total_logprob: f32,
    /// Whether it fell into a repetition loop. The tokens then stop after its first round.
    pub looped: bool,
}

impl Hypothesis {
    /// The mean log-probability of its tokens.
    pub fn avg_logprob(&self) -> f32 {
        self.total_logprob / (self.tokens.len() + 1) as f32
    }

    fn cut_loop(&mut self, vocabulary: &Vocabulary) {
        let is_text = |token: &Token| *token < vocabulary.end();
        let text: Vec<_> = self.tokens.iter().copied().filter(is_text).collect();
        if let Some(kept) = rules::loop_start(&text) {
            let mut places = (0..self.tokens.len()).filter(|&at| is_text(&self.tokens[at]));
            let before = self.avg_logprob();
            let end = places.nth(kept).unwrap_or(self.tokens.len());
            self.tokens.truncate(end);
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
        let mut beams = vec![Hypothesis::default()];
        let mut finished = Vec::new();
        let mut logits = vec![encoded.begin(self.prompt)?];
        for position in (self.prompt.len()..MAX_TOKENS).take(MAX_TOKENS / 2) {
            if (self.stop)() {
                return Err(Error::Cancelled);
            }
            let mut candidates = Vec::new();
            for (parent, (beam, logprobs)) in (0u32..).zip(beams.iter().zip(&mut logits)) {
                rules::apply(logprobs, &beam.tokens, self.samples, self.vocabulary);
                let tokens = match temperature > 0.0 {
                    true => Vec::from_iter(
                        choose(logprobs, &sampling, position as u64).map(|token| token as Token),
                    ),
                    false => likeliest(logprobs, width),
                };
                candidates.extend(
                    tokens.into_iter().map(|token| {
                        (beam.total_logprob + logprobs[token as usize], parent, token)
                    }),
                );
            }
            candidates.sort_by(|a, b| b.0.total_cmp(&a.0));
            let (mut parents, mut next) = (Vec::new(), Vec::new());
            for (total_logprob, parent, token) in
                candidates.into_iter().take(width - finished.len())
            {
                let mut beam = Hypothesis {
                    total_logprob,
                    ..beams[parent as usize].clone()
                };
                beam.tokens
                    .extend((token != self.vocabulary.end()).then_some(token));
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
