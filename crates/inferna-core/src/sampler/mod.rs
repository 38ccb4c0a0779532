//! Chooses a token from logits.
//!
//! The order is bias, penalties, top-k, typical, top-p, min-p, temperature, Mirostat.

mod candidates;
mod mirostat;
#[cfg(test)]
mod tests;

use std::collections::HashMap;

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};

use self::candidates::Candidates;
use self::mirostat::Mirostat;
use crate::{Constraint, Error, GenerationOptions, Result, Token};

pub(crate) struct Sampler {
    bias: Vec<(Token, f32)>,
    repeat_penalty: f32,
    repeat_last_n: usize,
    frequency_penalty: f32,
    presence_penalty: f32,
    top_k: usize,
    typical_p: f32,
    top_p: f32,
    min_p: f32,
    temperature: f32,
    mirostat: Option<Mirostat>,
    sampled: HashMap<Token, u32>,
    rng: ChaCha8Rng,
}

impl Sampler {
    pub fn new(options: &GenerationOptions, seed: u64, end_tokens: &[Token]) -> Self {
        let mirostat = Mirostat::new(options);
        let (top_k, top_p, min_p) = match mirostat {
            Some(_) => (0, 1.0, 0.0),
            None => (40, 0.95, 0.05),
        };
        let mut bias = Vec::from_iter(options.logit_bias.clone().unwrap_or_default());
        if options.ignore_eos == Some(true) {
            bias.extend(end_tokens.iter().map(|&token| (token, f32::NEG_INFINITY)));
        }
        Self {
            bias,
            repeat_penalty: options.repeat_penalty.unwrap_or(1.0),
            repeat_last_n: options.repeat_last_n.unwrap_or(64),
            frequency_penalty: options.frequency_penalty.unwrap_or(0.0),
            presence_penalty: options.presence_penalty.unwrap_or(0.0),
            top_k: options.top_k.unwrap_or(top_k),
            typical_p: options.typical_p.unwrap_or(1.0),
            top_p: options.top_p.unwrap_or(top_p),
            min_p: options.min_p.unwrap_or(min_p),
            temperature: options.temperature.unwrap_or(0.8),
            mirostat,
            sampled: HashMap::new(),
            rng: ChaCha8Rng::seed_from_u64(seed),
        }
    }

    /// Samples the token after `context`, spoiling `logits`.
    pub fn sample(
        &mut self,
        logits: &mut [f32],
        context: &[Token],
        constraint: Option<&mut (dyn Constraint + 'static)>,
    ) -> Result<Token> {
        self.adjust(logits, context);
        let mut drawn = None;
        if let Some(constraint) = constraint {
            if constraint.masks_slowly()
                && let Some(first) = self.draw(logits)
                && constraint.allows(first.0)?
            {
                drawn = Some(first);
            } else {
                constraint.mask(logits)?;
            }
        }
        let (token, probability) = drawn.or_else(|| self.draw(logits)).ok_or_else(|| {
            Error::Engine("no token is possible: all are banned, or the model gave NaN".into())
        })?;
        if let Some(mirostat) = &mut self.mirostat {
            mirostat.learn(probability);
        }
        Ok(token)
    }

    /// Counts a token of the reply, whether it was sampled or forced.
    pub fn count(&mut self, token: Token) {
        if self.frequency_penalty != 0.0 || self.presence_penalty != 0.0 {
            *self.sampled.entry(token).or_default() += 1;
        }
    }

    /// A token, and the probability that it was drawn with.
    fn draw(&mut self, logits: &[f32]) -> Option<(Token, f64)> {
        let greedy = self.temperature == 0.0;
        let top_k = if greedy && self.typical_p == 1.0 {
            1
        } else {
            self.top_k
        };
        let mut candidates = Candidates::top(logits, top_k)?;
        candidates.typical(self.typical_p);
        candidates.top_p(self.top_p);
        candidates.min_p(self.min_p);
        if greedy {
            return Some((candidates.best(), 1.0));
        }
        candidates.temperature(self.temperature);
        if let Some(mirostat) = &self.mirostat {
            mirostat.narrow(&mut candidates, logits.len());
        }
        Some(candidates.draw((self.rng.next_u64() >> 11) as f64 / (1u64 << 53) as f64))
    }

    fn adjust(&self, logits: &mut [f32], context: &[Token]) {
        for &(token, bias) in &self.bias {
            logits[token as usize] += bias;
        }
        if self.repeat_penalty != 1.0 {
            let mut recent = context[context.len().saturating_sub(self.repeat_last_n)..].to_vec();
            recent.sort_unstable();
            recent.dedup();
            for token in recent {
                let logit = &mut logits[token as usize];
                *logit *= match *logit > 0.0 {
                    true => self.repeat_penalty.recip(),
                    false => self.repeat_penalty,
                };
            }
        }
        for (&token, &count) in &self.sampled {
            logits[token as usize] -= count as f32 * self.frequency_penalty + self.presence_penalty;
        }
    }
}

/// Samples an index from log-probabilities, with the temperature and filters of `options`.
pub fn choose(logprobs: &[f32], options: &GenerationOptions, seed: u64) -> Option<usize> {
    Sampler::new(options, seed, &[])
        .draw(logprobs)
        .map(|(index, _)| index as usize)
}

/// The model's own distribution, kept from before the sampler changes it.
pub(crate) struct Distribution(Vec<f32>);

impl Distribution {
    pub fn of(logits: &[f32]) -> Self {
        let max = logits.iter().copied().fold(f32::NEG_INFINITY, f32::max);
        let total: f64 = logits.iter().map(|x| f64::from((x - max).exp())).sum();
        let log_total = max + total.ln() as f32;
        Self(logits.iter().map(|x| x - log_total).collect())
    }

    pub fn logprob(&self, token: Token) -> f32 {
        self.0[token as usize]
    }

    pub fn likeliest(&self, count: usize) -> Vec<Token> {
        let top = (count > 0).then(|| Candidates::top(&self.0, count));
        top.flatten().map_or_else(Vec::new, |top| top.tokens())
    }
}
