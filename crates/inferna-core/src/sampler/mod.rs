//! Chooses a token from logits.
//!
//! Bias, penalties and DRY change the logits. Then come the filters, and last Mirostat.

mod candidates;
mod dry;
mod filter;
mod mirostat;
#[cfg(test)]
mod tests;

use std::collections::HashMap;

use rand_chacha::ChaCha8Rng;
use rand_chacha::rand_core::{Rng, SeedableRng};

use self::candidates::Candidates;
use self::dry::Dry;
pub use self::filter::Filter;
use self::mirostat::Mirostat;
use crate::{Constraint, Error, GenerationOptions, Result, Token, Tokenizer, is_media};

/// The sampling state of one reply.
pub struct Sampler {
    bias: Vec<(Token, f32)>,
    ignore_eos: bool,
    repeat_penalty: f32,
    repeat_last_n: usize,
    frequency_penalty: f32,
    presence_penalty: f32,
    dry: Option<Dry>,
    filters: Vec<Filter>,
    mirostat: Option<Mirostat>,
    sampled: HashMap<Token, u32>,
    rng: ChaCha8Rng,
}

/// A seed of 32 bits, which survives a JSON reader that only has doubles.
pub fn fresh_seed() -> Result<u64> {
    getrandom::u32()
        .map(Into::into)
        .map_err(|e| Error::Engine(e.to_string()))
}

impl Sampler {
    /// `filters` take the place of those that `options` ask for.
    pub fn new(options: &GenerationOptions, filters: Option<Vec<Filter>>, seed: u64) -> Self {
        let mut filters = filters.unwrap_or_else(|| Filter::chain(options));
        filters.retain(|filter| !filter.is_off());
        let effective = options.effective();
        Self {
            bias: Vec::from_iter(options.logit_bias.clone().unwrap_or_default()),
            ignore_eos: effective.ignore_eos,
            repeat_penalty: effective.repeat_penalty,
            repeat_last_n: effective.repeat_last_n,
            frequency_penalty: effective.frequency_penalty,
            presence_penalty: effective.presence_penalty,
            dry: Dry::new(options),
            filters,
            mirostat: Mirostat::new(options),
            sampled: HashMap::new(),
            rng: ChaCha8Rng::seed_from_u64(seed),
        }
    }

    /// Samples the token after `context`, spoiling `logits`.
    pub fn sample(
        &mut self,
        logits: &mut [f32],
        context: &[Token],
        tokenizer: &dyn Tokenizer,
        constraint: Option<&mut (dyn Constraint + 'static)>,
    ) -> Result<Token> {
        self.adjust(logits, context, tokenizer);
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

    /// Whether it always takes the likeliest token, so that its seed changes nothing.
    pub fn is_greedy(&self) -> bool {
        filter::are_greedy(&self.filters)
    }

    /// Counts a token of the reply, whether it was sampled or forced.
    pub fn count(&mut self, token: Token) {
        if self.frequency_penalty != 0.0 || self.presence_penalty != 0.0 {
            *self.sampled.entry(token).or_default() += 1;
        }
    }

    /// A token, and the probability that it was drawn with.
    fn draw(&mut self, logits: &[f32]) -> Option<(Token, f64)> {
        let mut uniform = || (self.rng.next_u64() >> 11) as f64 / (1u64 << 53) as f64;
        let mut candidates = filter::apply(&self.filters, logits, &mut uniform)?;
        if let Some(mirostat) = &self.mirostat {
            mirostat.narrow(&mut candidates, logits.len());
        }
        Some(candidates.draw(uniform()))
    }

    fn adjust(&mut self, logits: &mut [f32], context: &[Token], tokenizer: &dyn Tokenizer) {
        for &(token, bias) in &self.bias {
            logits[token as usize] += bias;
        }
        for &token in tokenizer.end_tokens().iter().filter(|_| self.ignore_eos) {
            logits[token as usize] = f32::NEG_INFINITY;
        }
        if self.repeat_penalty != 1.0 {
            let mut recent = context[context.len().saturating_sub(self.repeat_last_n)..].to_vec();
            recent.retain(|&token| !is_media(token));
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
            // A sampler chain may go on with a model that has fewer tokens.
            if let Some(logit) = logits.get_mut(token as usize) {
                *logit -= count as f32 * self.frequency_penalty + self.presence_penalty;
            }
        }
        if let Some(dry) = &mut self.dry {
            dry.penalise(logits, context, tokenizer);
        }
    }
}

/// Samples an index from log-probabilities, with the temperature and filters of `options`.
pub fn choose(logprobs: &[f32], options: &GenerationOptions, seed: u64) -> Option<usize> {
    Sampler::new(options, None, seed)
        .draw(logprobs)
        .map(|(index, _)| index as usize)
}

/// Up to `count` of the tokens that are possible, the likeliest first.
pub fn likeliest(logits: &[f32], count: usize) -> Vec<Token> {
    let top = (count > 0).then(|| Candidates::top(logits, count));
    top.flatten().map_or_else(Vec::new, |top| top.tokens())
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
        likeliest(&self.0, count)
    }
}
