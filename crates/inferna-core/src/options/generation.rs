use std::collections::BTreeMap;

use super::require;
use crate::{Error, Result, Token};

const MAX_STOPS: usize = 64;
const MAX_STOP_BYTES: usize = 1024;

options! {
    /// How to generate one reply.
    ///
    /// An option that is unset takes the default of the loaded model, then the value in the
    /// model's own files, then the one given here.
    GenerationOptions {
        /// The most tokens to generate. By default a reply runs to its end.
        max_tokens: usize,
        /// Randomness; 0 always takes the likeliest token. Default 0.8.
        temperature: f32,
        /// Keeps this many of the likeliest tokens; 0 keeps all. Default 40.
        top_k: usize,
        /// Keeps the likeliest tokens up to this total probability. Default 0.95.
        top_p: f32,
        /// Drops tokens less likely than this share of the likeliest. Default 0.05.
        min_p: f32,
        /// Keeps the most typical tokens up to this total probability. Default 1, which is off.
        typical_p: f32,
        /// Keeps the tokens within this many standard deviations of the best logit; 0 is off.
        top_n_sigma: f32,
        /// The chance that XTC drops the likeliest tokens at a step. Default 0.
        xtc_probability: f32,
        /// XTC drops all but the last of the tokens that are at least this likely. Default 0.1.
        xtc_threshold: f32,
        /// Above 0, DRY discourages the token that would make a repeat longer. Default 0.
        dry_multiplier: f32,
        /// What each further token of a repeat multiplies DRY's penalty by. Default 1.75.
        dry_base: f32,
        /// The length of repeat at which DRY's penalty starts. Default 2.
        dry_allowed_length: usize,
        /// How many tokens of prompt and reply DRY looks back over. Default all.
        dry_penalty_last_n: usize,
        /// A token that holds one of these ends a repeat. Default newline, `:`, `"` and `*`.
        dry_sequence_breakers: Vec<String>,
        /// Above 1, discourages the tokens among the last `repeat_last_n`. Default 1.
        repeat_penalty: f32,
        /// How many tokens of prompt and reply `repeat_penalty` looks back over. Default 64.
        repeat_last_n: usize,
        /// Taken from a token's logit for each time it is in the reply. Default 0.
        frequency_penalty: f32,
        /// Taken once from the logit of each token that is in the reply. Default 0.
        presence_penalty: f32,
        /// The Mirostat version, 1 or 2; 0 is off. It replaces the defaults of `top_k`,
        /// `top_p`, `min_p` and `typical_p`.
        mirostat: usize,
        /// The surprise that Mirostat aims for, in bits. Default 5.
        mirostat_tau: f32,
        /// Mirostat's learning rate. Default 0.1.
        mirostat_eta: f32,
        /// Added to the logits of these tokens; negative infinity bans one.
        logit_bias: BTreeMap<Token, f32>,
        /// Seeds the sampler. By default it takes fresh entropy, and the response reports it.
        seed: u64,
        /// Runs the request alone and from an empty cache, so that one seed gives one text.
        reproducible: bool,
        /// Reports each token's log-probability.
        logprobs: bool,
        /// Also reports this many of the likeliest tokens at each step, up to 100.
        top_logprobs: usize,
        /// Ends the reply before any of these strings.
        stop_sequences: Vec<String>,
        /// Bans the tokens that end a reply.
        ignore_eos: bool,
        /// Shortens a prompt that is too long, where the default is to refuse it.
        truncate: bool,
        /// Continues a text prompt as it is, without the chat template.
        raw: bool,
        /// Whether a raw prompt starts with the BOS token. By default the model decides.
        add_bos: bool,
        /// Whether a raw prompt may spell out control tokens. Default true.
        parse_special: bool,
        /// Makes the reply JSON that fits this JSON Schema, which may be in OpenAI's wrapper.
        response_format: serde_json::Value,
        /// Makes the reply follow this grammar, in GBNF or Lark.
        grammar: String,
        /// Makes the whole reply match this regular expression.
        regex: String,
        /// Makes the reply one of these, and reports the probability of each.
        choices: Vec<String>,
        /// Functions that the model may call, in OpenAI's form.
        tools: Vec<serde_json::Value>,
        /// `"auto"`, `"required"`, `"none"`, or the name of the tool to call.
        tool_choice: serde_json::Value,
        /// Whether a reply may hold several calls. By default it may, where its format allows.
        parallel_tool_calls: bool,
        /// Whether the model reasons before it answers. By default its template decides.
        reasoning: bool,
        /// The loaded LoRA adapters to apply, by name, with their scales. By default all apply.
        adapters: BTreeMap<String, f32>,
        /// More variables for the chat template, such as `reasoning_effort`.
        chat_template_kwargs: serde_json::Map<String, serde_json::Value>,
    }
}

impl GenerationOptions {
    /// Adds one string to `stop_sequences`.
    #[must_use]
    pub fn stop(mut self, text: impl Into<String>) -> Self {
        self.stop_sequences
            .get_or_insert_default()
            .push(text.into());
        self
    }

    /// The names of the options that are set, of those that constrain a reply.
    #[doc(hidden)]
    pub fn constraints(&self) -> Vec<&'static str> {
        let all = [
            ("response_format", self.response_format.is_some()),
            ("grammar", self.grammar.is_some()),
            ("regex", self.regex.is_some()),
            ("choices", self.choices.is_some()),
        ];
        all.into_iter()
            .filter_map(|(name, set)| set.then_some(name))
            .collect()
    }

    fn check(&self) -> Result<()> {
        if let [first, second, ..] = self.constraints()[..] {
            return Err(Error::argument(
                second,
                format!("cannot be used with {first}"),
            ));
        }
        require("max_tokens", self.max_tokens, |n| n > 0, "at least 1")?;
        require("mirostat", self.mirostat, |n| n <= 2, "0, 1 or 2")?;
        require(
            "top_logprobs",
            self.top_logprobs,
            |n| n <= 100,
            "at most 100",
        )?;
        for (name, value) in [
            ("top_p", self.top_p),
            ("min_p", self.min_p),
            ("typical_p", self.typical_p),
            ("mirostat_eta", self.mirostat_eta),
            ("xtc_probability", self.xtc_probability),
            ("xtc_threshold", self.xtc_threshold),
        ] {
            require(name, value, |p| (0.0..=1.0).contains(&p), "from 0 to 1")?;
        }
        for (name, value) in [
            ("temperature", self.temperature),
            ("mirostat_tau", self.mirostat_tau),
            ("top_n_sigma", self.top_n_sigma),
            ("dry_multiplier", self.dry_multiplier),
        ] {
            require(name, value, |x| (0.0..=100.0).contains(&x), "from 0 to 100")?;
        }
        for (name, value) in [
            ("frequency_penalty", self.frequency_penalty),
            ("presence_penalty", self.presence_penalty),
        ] {
            require(name, value, |x| x.abs() <= 100.0, "from -100 to 100")?;
        }
        let in_range = |x| (0.01..=100.0).contains(&x);
        require(
            "repeat_penalty",
            self.repeat_penalty,
            in_range,
            "from 0.01 to 100",
        )?;
        require(
            "dry_base",
            self.dry_base,
            |x| (1.0..=100.0).contains(&x),
            "from 1 to 100",
        )?;
        require(
            "dry_allowed_length",
            self.dry_allowed_length,
            |n| (1..=1024).contains(&n),
            "from 1 to 1024",
        )?;
        for &scale in self.adapters.iter().flat_map(BTreeMap::values) {
            require(
                "adapters",
                Some(scale),
                |x| x.abs() <= 100.0,
                "from -100 to 100",
            )?;
        }
        for &bias in self.logit_bias.iter().flat_map(BTreeMap::values) {
            require("logit_bias", Some(bias), |x| x <= 1e6, "at most 1000000")?;
        }
        if self.logprobs == Some(false) && self.top_logprobs.is_some_and(|n| n > 0) {
            return Err(Error::argument("top_logprobs", "needs logprobs"));
        }
        let fits = |text: &String| (1..=MAX_STOP_BYTES).contains(&text.len());
        for (name, texts) in [
            ("stop_sequences", &self.stop_sequences),
            ("dry_sequence_breakers", &self.dry_sequence_breakers),
        ] {
            if texts
                .as_ref()
                .is_some_and(|texts| texts.len() > MAX_STOPS || !texts.iter().all(fits))
            {
                let reason =
                    format!("takes up to {MAX_STOPS} strings of 1 to {MAX_STOP_BYTES} bytes");
                return Err(Error::argument(name, reason));
            }
        }
        Ok(())
    }
}
