use std::collections::BTreeMap;

use serde_json::{Map, Value};

use crate::{Error, Result, Token};

const MAX_STOPS: usize = 64;
const MAX_STOP_BYTES: usize = 1024;

options! {
    /// How to generate one reply.
    ///
    /// An option that is unset takes the default of the loaded model, then the value in the
    /// model's own files, then the one given here.
    GenerationOptions where check {
        /// The most tokens to generate. By default, or at -1, a reply runs to its end.
        #[option(
            at_least(1.0),
            minus_one(usize::MAX),
            aliases(&["max_completion_tokens", "n_predict"]),
            flags(&["-n"])
        )]
        max_tokens: usize,
        /// Randomness; 0 is greedy decoding, which always takes the likeliest token.
        #[option(range(0.0, 100.0), flags(&["--temp"]))]
        temperature: f32 = 0.8,
        /// Keeps this many of the likeliest tokens; 0 or -1 keeps all.
        #[option(minus_one(0))]
        top_k: usize = 40,
        /// Nucleus sampling: keeps the likeliest tokens up to this total probability.
        #[option(range(0.0, 1.0))]
        top_p: f32 = 0.95,
        /// Drops tokens less likely than this share of the likeliest.
        #[option(range(0.0, 1.0))]
        min_p: f32 = 0.05,
        /// Keeps the most typical tokens up to this total probability; 1 is off.
        #[option(range(0.0, 1.0))]
        typical_p: f32 = 1.0,
        /// Keeps the tokens within this many standard deviations of the best logit; 0 is off.
        #[option(range(0.0, 100.0))]
        top_n_sigma: f32 = 0.0,
        /// The chance that XTC drops the likeliest tokens at a step.
        #[option(range(0.0, 1.0))]
        xtc_probability: f32 = 0.0,
        /// XTC drops all but the last of the tokens that are at least this likely.
        #[option(range(0.0, 1.0))]
        xtc_threshold: f32 = 0.1,
        /// Above 0, DRY penalizes the token that would make a repeat longer.
        #[option(range(0.0, 100.0))]
        dry_multiplier: f32 = 0.0,
        /// What each further token of a repeat multiplies DRY's penalty by.
        #[option(range(1.0, 100.0))]
        dry_base: f32 = 1.75,
        /// The length of repeat at which DRY's penalty starts.
        #[option(range(1.0, 1024.0))]
        dry_allowed_length: usize = 2,
        /// How many tokens of prompt and reply DRY looks back over. By default, or at -1, all.
        #[option(minus_one(usize::MAX))]
        dry_penalty_last_n: usize,
        /// A token that holds one of these ends a repeat.
        dry_sequence_breakers: Vec<String> = ["\n", ":", "\"", "*"].map(String::from).into(),
        /// Above 1, penalizes the tokens among the last `repeat_last_n`.
        #[option(range(0.01, 100.0), aliases(&["repetition_penalty"]))]
        repeat_penalty: f32 = 1.0,
        /// How many tokens of prompt and reply `repeat_penalty` looks back over; -1 is all.
        #[option(minus_one(usize::MAX))]
        repeat_last_n: usize = 64,
        /// Taken from a token's logit for each time it is in the reply.
        #[option(range(-100.0, 100.0))]
        frequency_penalty: f32 = 0.0,
        /// Taken once from the logit of each token that is in the reply.
        #[option(range(-100.0, 100.0))]
        presence_penalty: f32 = 0.0,
        /// The Mirostat version; 0 is off. It replaces the defaults of `top_k`, `top_p` and `min_p`.
        #[option(range(0.0, 2.0))]
        mirostat: usize = 0,
        /// The surprise that Mirostat aims for, in bits.
        #[option(range(0.0, 100.0))]
        mirostat_tau: f32 = 5.0,
        /// Mirostat's learning rate.
        #[option(range(0.0, 1.0))]
        mirostat_eta: f32 = 0.1,
        /// Added to the logits of these token ids; negative infinity bans one.
        #[option(at_most(1e6))]
        logit_bias: BTreeMap<Token, f32>,
        /// Seeds the sampler. By default, or at -1, the seed is random. The response reports it.
        #[option(signed)]
        seed: u64,
        /// Runs the request alone and from an empty KV cache, so that one seed gives one text.
        reproducible: bool = false,
        /// Reports each token's log-probability. A number also sets `top_logprobs`.
        #[option(per_request, count_sets("top_logprobs"))]
        logprobs: bool,
        /// Also reports this many of the likeliest tokens at each step.
        #[option(per_request, range(0.0, 100.0))]
        top_logprobs: usize = 0,
        /// Ends the reply before any of these strings.
        #[option(one_or_more, aliases(&["stop"]))]
        stop_sequences: Vec<String>,
        /// Bans the tokens that end a reply.
        ignore_eos: bool = false,
        /// Shortens a prompt that is too long, where the default is to refuse it.
        truncate: bool = false,
        /// Continues a text prompt as it is, without the chat template.
        #[option(per_request)]
        raw: bool,
        /// Fills in the middle: the reply goes between a text prompt and this.
        #[option(per_request)]
        suffix: String,
        /// Goes on with the last message, which is the assistant's. The reply has only the new text.
        #[option(per_request)]
        continue_final_message: bool,
        /// Whether a raw prompt starts with the BOS token. By default the model decides.
        #[option(per_request)]
        add_bos: bool,
        /// Whether a raw prompt may spell out special tokens.
        #[option(per_request)]
        parse_special: bool = true,
        /// Structured output: makes the reply JSON that fits this JSON Schema, which may be in
        /// OpenAI's wrapper. Python also takes a dataclass, a `TypedDict` or a pydantic model.
        #[option(
            per_request,
            aliases(&["json_schema"]),
            flags(&["--schema"]),
            flag_reads_file,
            python_type("Mapping[str, object] | type[object]")
        )]
        response_format: Value,
        /// Makes the reply follow this grammar, in GBNF or Lark.
        #[option(per_request, flag_reads_file)]
        grammar: String,
        /// Makes the whole reply match this regular expression.
        #[option(per_request)]
        regex: String,
        /// Makes the reply one of these, and reports the probability of each.
        #[option(per_request, flags(&["--choice"]))]
        choices: Vec<String>,
        /// Functions that the model may call, in OpenAI's form. Python also takes plain functions.
        #[option(per_request, flag_reads_file, python_type("Sequence[Mapping[str, object] | Callable[..., object]]"))]
        tools: Vec<Value>,
        /// `auto`, `required`, `none`, or the name of the tool to call.
        #[option(per_request, python_type("str | Mapping[str, object]"))]
        tool_choice: Value,
        /// Whether a reply may hold several calls. By default it may, where its format allows.
        #[option(per_request)]
        parallel_tool_calls: bool,
        /// Whether the model reasons before it answers. By default its template decides.
        #[option(aliases(&["think", "enable_thinking"]))]
        reasoning: bool,
        /// The most tokens of reasoning, after which the thought is closed and the answer begins.
        /// By default, or at -1, only `max_tokens` bounds it.
        #[option(minus_one(usize::MAX), aliases(&["thinking_budget_tokens"]))]
        reasoning_budget: usize,
        /// The loaded LoRA adapters to apply, by name, with their scales. By default all apply.
        #[option(one_or_more, range(-100.0, 100.0))]
        adapters: BTreeMap<String, f32>,
        /// More variables for the chat template, such as `reasoning_effort`.
        chat_template_kwargs: Map<String, Value>,
    }
}

impl GenerationOptions {
    /// The `seed` that asks for a random one, even where the model has a default seed. Other
    /// interfaces write it as -1.
    pub const RANDOM_SEED: u64 = u64::MAX;

    /// The seed, unless it is to be random.
    #[doc(hidden)]
    pub fn fixed_seed(&self) -> Option<u64> {
        self.seed.filter(|&seed| seed != Self::RANDOM_SEED)
    }

    /// Whether they ask for a text prompt to be taken without the chat template.
    #[doc(hidden)]
    pub fn asks_for_raw(&self) -> bool {
        self.raw == Some(true) || self.suffix.is_some()
    }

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
