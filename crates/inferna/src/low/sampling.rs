//! Samplers in an order of the caller's choosing. [`GenerationOptions`] says what each does.

use std::fmt;

use inferna_core::{
    Error, Filter, GenerationOptions, Options, Result, Token, Tokenizer, fresh_seed, parse,
    unknown_option,
};
use serde::de::DeserializeOwned;
use serde_json::{Map, Value};

use crate::{Generation, Llm, Prompt};

/// One step of a [`SamplerChain`].
#[derive(Debug, Clone, PartialEq)]
pub struct Sampler {
    filter: Option<Filter>,
    /// What a step that is no filter sets.
    options: GenerationOptions,
}

fn options() -> GenerationOptions {
    GenerationOptions::new()
}

impl Sampler {
    /// `same` is the option with the same range.
    fn filter(filter: Filter, same: GenerationOptions) -> Result<Self> {
        same.validate().map(|()| Self {
            filter: Some(filter),
            options: options(),
        })
    }

    fn setting(options: GenerationOptions) -> Result<Self> {
        options.validate().map(|()| Self {
            filter: None,
            options,
        })
    }

    /// Keeps only the likeliest token.
    pub fn greedy() -> Self {
        Self {
            filter: Some(Filter::Temperature(0.0)),
            options: options(),
        }
    }

    /// Seeds the draw at the end of the chain.
    pub fn dist(seed: u64) -> Self {
        Self {
            filter: None,
            options: options().seed(seed),
        }
    }

    /// Divides the logits by `temperature`.
    pub fn temperature(temperature: f32) -> Result<Self> {
        Self::filter(
            Filter::Temperature(temperature),
            options().temperature(temperature),
        )
    }

    /// Keeps the `k` likeliest tokens; 0 keeps all.
    pub fn top_k(k: usize) -> Result<Self> {
        Self::filter(Filter::TopK(k), options())
    }

    /// Keeps the likeliest tokens up to a total probability of `p`, and at least `min_keep`.
    pub fn top_p(p: f32, min_keep: usize) -> Result<Self> {
        Self::filter(Filter::TopP(p, min_keep), options().top_p(p))
    }

    /// Keeps the tokens that are at least `p` as likely as the best, and at least `min_keep`.
    pub fn min_p(p: f32, min_keep: usize) -> Result<Self> {
        Self::filter(Filter::MinP(p, min_keep), options().min_p(p))
    }

    /// Keeps the most typical tokens up to a total probability of `p`, and at least `min_keep`.
    pub fn typical(p: f32, min_keep: usize) -> Result<Self> {
        Self::filter(Filter::Typical(p, min_keep), options().typical_p(p))
    }

    /// Keeps the tokens within `n` standard deviations of the best logit.
    pub fn top_n_sigma(n: f32) -> Result<Self> {
        Self::filter(Filter::TopNSigma(n), options().top_n_sigma(n))
    }

    /// With this probability, drops all but the last of the tokens that reach `threshold`.
    pub fn xtc(probability: f32, threshold: f32) -> Result<Self> {
        Self::filter(
            Filter::Xtc {
                probability,
                threshold,
            },
            options()
                .xtc_probability(probability)
                .xtc_threshold(threshold),
        )
    }

    /// Discourages the last `last_n` tokens, and those that the chain has sampled.
    pub fn penalties(last_n: usize, repeat: f32, frequency: f32, presence: f32) -> Result<Self> {
        Self::setting(
            options()
                .repeat_last_n(last_n)
                .repeat_penalty(repeat)
                .frequency_penalty(frequency)
                .presence_penalty(presence),
        )
    }

    /// Discourages the token that would make a repeat longer.
    pub fn dry(multiplier: f32, base: f32, allowed_length: usize) -> Result<Self> {
        Self::setting(
            options()
                .dry_multiplier(multiplier)
                .dry_base(base)
                .dry_allowed_length(allowed_length),
        )
    }

    /// Steers each token's surprise towards `tau` bits, with Mirostat 1 or 2.
    pub fn mirostat(version: usize, tau: f32, eta: f32) -> Result<Self> {
        Self::setting(
            options()
                .mirostat(version)
                .mirostat_tau(tau)
                .mirostat_eta(eta),
        )
    }

    /// The step that the function `kind` makes, for a binding that has its arguments by name.
    #[doc(hidden)]
    pub fn named(kind: &str, arguments: Map<String, Value>) -> Result<Self> {
        let mut given = Arguments(arguments, Vec::new());
        let usual = options().effective();
        let sampler = match kind {
            "greedy" => Ok(Self::greedy()),
            "dist" => Ok(Self::dist(given.required("seed")?)),
            "temperature" => Self::temperature(given.required("temperature")?),
            "top_k" => Self::top_k(given.required("k")?),
            "top_p" => Self::top_p(given.required("p")?, given.or("min_keep", 1)?),
            "min_p" => Self::min_p(given.required("p")?, given.or("min_keep", 1)?),
            "typical" => Self::typical(given.required("p")?, given.or("min_keep", 1)?),
            "top_n_sigma" => Self::top_n_sigma(given.required("n")?),
            "xtc" => Self::xtc(
                given.required("probability")?,
                given.or("threshold", usual.xtc_threshold)?,
            ),
            "penalties" => Self::penalties(
                given.or("last_n", usual.repeat_last_n)?,
                given.or("repeat", usual.repeat_penalty)?,
                given.or("frequency", usual.frequency_penalty)?,
                given.or("presence", usual.presence_penalty)?,
            ),
            "dry" => Self::dry(
                given.required("multiplier")?,
                given.or("base", usual.dry_base)?,
                given.or("allowed_length", usual.dry_allowed_length)?,
            ),
            "mirostat" => Self::mirostat(
                given.or("version", 2)?,
                given.or("tau", usual.mirostat_tau)?,
                given.or("eta", usual.mirostat_eta)?,
            ),
            _ => return Err(Error::argument("kind", format!("{kind:?} is no sampler"))),
        };
        match given.0.keys().next() {
            Some(unread) => Err(unknown_option(unread, given.1)),
            None => sampler,
        }
    }
}

/// Those that are still to be read, and the names that were asked for.
struct Arguments(Map<String, Value>, Vec<&'static str>);

impl Arguments {
    fn required<T: DeserializeOwned>(&mut self, name: &'static str) -> Result<T> {
        self.1.push(name);
        let missing = || Error::argument(name, "is required");
        parse(name, self.0.remove(name).ok_or_else(missing)?)
    }

    fn or<T: DeserializeOwned>(&mut self, name: &'static str, default: T) -> Result<T> {
        self.1.push(name);
        let given = self.0.remove(name);
        given.map_or(Ok(default), |value| parse(name, value))
    }
}

/// Chooses tokens. Penalties and DRY act first, the filters in the order added, and Mirostat last.
/// A token is then drawn from what is left.
#[derive(Default)]
pub struct SamplerChain {
    filters: Vec<Filter>,
    options: GenerationOptions,
    state: Option<inferna_core::Sampler>,
}

impl SamplerChain {
    /// A chain that draws from the model's own distribution.
    pub fn new() -> Self {
        Self::default()
    }

    /// Adds a step, and starts afresh. A second seed, set of penalties, DRY or Mirostat replaces the first.
    #[must_use]
    #[allow(clippy::should_implement_trait)]
    pub fn add(mut self, sampler: Sampler) -> Self {
        self.filters.extend(sampler.filter);
        Self {
            options: sampler.options.or(&self.options),
            filters: self.filters,
            state: None,
        }
    }

    /// Forgets what it has sampled, and returns to its seed.
    pub fn reset(&mut self) {
        self.state = None;
    }

    pub(super) fn sample(
        &mut self,
        mut logits: Vec<f32>,
        context: &[Token],
        tokenizer: &dyn Tokenizer,
    ) -> Result<Token> {
        let state = match &mut self.state {
            Some(state) => state,
            none => {
                let seed = self.options.fixed_seed().map_or_else(fresh_seed, Ok)?;
                none.insert(inferna_core::Sampler::new(
                    &self.options,
                    Some(self.filters.clone()),
                    seed,
                ))
            }
        };
        let token = state.sample(&mut logits, context, tokenizer, None)?;
        state.count(token);
        Ok(token)
    }
}

impl fmt::Debug for SamplerChain {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("SamplerChain")
            .field(&self.filters)
            .finish_non_exhaustive()
    }
}

impl Llm {
    #[doc(hidden)]
    pub fn submit_with(
        &self,
        prompt: Prompt,
        call: &GenerationOptions,
        chain: &SamplerChain,
    ) -> Result<Generation> {
        for (name, set) in [
            ("temperature", call.temperature.is_some()),
            ("top_k", call.top_k.is_some()),
            ("top_p", call.top_p.is_some()),
            ("min_p", call.min_p.is_some()),
            ("typical_p", call.typical_p.is_some()),
            ("top_n_sigma", call.top_n_sigma.is_some()),
            ("xtc_probability", call.xtc_probability.is_some()),
            ("choices", call.choices.is_some()),
        ] {
            if set {
                return Err(Error::argument(name, "cannot be used with a sampler chain"));
            }
        }
        // The chain is all the sampling there is, whatever the model's file recommends.
        let mut job = self.job(
            prompt,
            &call
                .or(&chain.options)
                .or(&options().repeat_penalty(1.0).mirostat(0)),
        )?;
        job.request.filters = Some(chain.filters.clone());
        self.start(job)
    }
}
