//! The handle to a loaded model.

use std::fmt;
use std::sync::Arc;

use inferna_core::{
    Caller, Error, GenerationOptions, Options, Response, Result, Status, Token, check_process,
};
use schemars::JsonSchema;
use serde::de::DeserializeOwned;

use crate::generation::Work;
use crate::preprocessor::{Job, Preprocessor};
use crate::running::RunningModel;
use crate::{ChatFormats, Generation, Message, ModelInfo, Prompt, ResponseCacheInfo};

/// A loaded language model. Clones are cheap, and share the model, its batch and its KV cache.
///
/// The model is freed by [`close`](Self::close), or when the last clone and [`Generation`] are dropped.
#[derive(Clone)]
pub struct Llm {
    pub(crate) model: Arc<RunningModel>,
    /// This handle's own.
    pub(crate) defaults: Arc<GenerationOptions>,
    /// Unless it is set, each of its requests is a call of its own.
    pub(crate) caller: Option<Caller>,
}

impl Llm {
    /// Answers a prompt, and blocks until the reply is whole.
    pub fn complete(
        &self,
        prompt: impl Into<Prompt>,
        options: &GenerationOptions,
    ) -> Result<Response> {
        self.submit(prompt, options)?.wait()
    }

    /// Answers a conversation, and blocks until the reply is whole.
    pub fn chat(&self, messages: &[Message], options: &GenerationOptions) -> Result<Response> {
        self.complete(messages, options)
    }

    /// Answers a prompt with a value of a type, and blocks until it is whole.
    pub fn extract<T: JsonSchema + DeserializeOwned>(
        &self,
        prompt: impl Into<Prompt>,
        options: &GenerationOptions,
    ) -> Result<T> {
        self.complete(prompt, &options.clone().response_type::<T>())?
            .parsed()
    }

    /// Starts a reply that is wanted whole. Await the result, or [`wait`](Generation::wait) for it.
    pub fn submit(
        &self,
        prompt: impl Into<Prompt>,
        options: &GenerationOptions,
    ) -> Result<Generation> {
        self.start(self.job(prompt.into(), options)?)
    }

    /// Starts a reply whose text is wanted as it is generated.
    pub fn stream(
        &self,
        prompt: impl Into<Prompt>,
        options: &GenerationOptions,
    ) -> Result<Generation> {
        let mut job = self.job(prompt.into(), options)?;
        job.request.stream = true;
        self.start(job)
    }

    /// Another handle to this model, whose calls take `defaults` before this one's.
    pub fn with_defaults(&self, defaults: &GenerationOptions) -> Result<Self> {
        Ok(Self {
            defaults: self.over_defaults(defaults)?.into(),
            ..self.clone()
        })
    }

    /// Another handle to this model, whose requests have one share of its slots between them.
    #[doc(hidden)]
    pub fn for_caller(&self, caller: Caller) -> Self {
        Self {
            caller: Some(caller),
            ..self.clone()
        }
    }

    /// A constraint replaces the default one, of whatever kind.
    fn over_defaults(&self, given: &GenerationOptions) -> Result<GenerationOptions> {
        let mut chosen = given.or(&self.defaults);
        if !given.constraints().is_empty() {
            let given = given.clone();
            chosen.response_format = given.response_format;
            chosen.grammar = given.grammar;
            chosen.regex = given.regex;
            chosen.choices = given.choices;
        }
        chosen.validate().map(|()| chosen)
    }

    pub(crate) fn job(&self, prompt: Prompt, call: &GenerationOptions) -> Result<Job> {
        let chosen = self.over_defaults(call)?;
        let mut options = chosen.or(&self.model.model_defaults);
        if options.mirostat > Some(0) {
            (options.top_k, options.top_p, options.min_p) =
                (chosen.top_k, chosen.top_p, chosen.min_p);
        }
        let mut job = self
            .preprocessor()?
            .job(prompt, call, options, self.model.context)?;
        job.request.caller = self.caller.unwrap_or(job.request.caller);
        Ok(job)
    }

    pub(crate) fn start(&self, Job { request, choices }: Job) -> Result<Generation> {
        let model = &self.preprocessor()?.model;
        let key = self.model.responses.key(&request);
        if let Some(response) = key.and_then(|key| self.model.responses.get(&key, &**model)) {
            return Ok(Generation::cached(response, request.stream));
        }
        let prompt_tokens = request.prompt.len();
        let submit = |request| self.model.engine.submit(request, model.clone());
        let work = match choices {
            Some(choices) => Work::Choice(Box::new(choices.start(&request, submit)?)),
            None => Work::Reply(submit(request)?),
        };
        Ok(Generation::running(
            self.model.clone(),
            work,
            key,
            prompt_tokens,
        ))
    }

    pub(crate) fn preprocessor(&self) -> Result<Arc<Preprocessor>> {
        check_process()?;
        self.model.preprocessor.lock().clone().ok_or(Error::Closed)
    }

    /// How many tokens a prompt has in its template, whether or not they fit the context.
    pub fn count_tokens(
        &self,
        prompt: impl Into<Prompt>,
        options: &GenerationOptions,
    ) -> Result<usize> {
        match self.job(prompt.into(), options) {
            Ok(Job { request, .. }) => Ok(request.prompt.len() + request.truncated),
            Err(Error::ContextOverflow { prompt, .. }) => Ok(prompt),
            Err(error) => Err(error),
        }
    }

    /// The tokens of `text`. With `parse_special`, it may spell out control tokens.
    pub fn tokenize(&self, text: &str, add_bos: bool, parse_special: bool) -> Result<Vec<Token>> {
        self.preprocessor()?
            .tokenize(text, Some(add_bos), parse_special)
    }

    /// The text of `tokens`, with control tokens spelled out.
    pub fn detokenize(&self, tokens: &[Token]) -> Result<String> {
        self.preprocessor()?.model.detokenize(tokens)
    }

    /// The source of the chat template in use, or the name of a built-in one.
    pub fn chat_template(&self) -> Result<Option<String>> {
        Ok(self.preprocessor()?.template.source.clone())
    }

    /// How it writes calls and reasoning with the chat template in use.
    pub fn formats(&self) -> Result<ChatFormats> {
        Ok(self.preprocessor()?.template.formats())
    }

    /// The most tokens that a prompt and its reply may have together.
    pub fn n_ctx(&self) -> usize {
        self.model.context
    }

    /// What the model's file says about it.
    pub fn info(&self) -> &ModelInfo {
        &self.model.info
    }

    /// Whether it has a projector that takes images.
    pub fn sees(&self) -> bool {
        self.preprocessor()
            .is_ok_and(|preprocessor| preprocessor.multimodal.sees())
    }

    /// Whether it has a projector that takes audio.
    pub fn hears(&self) -> bool {
        self.preprocessor()
            .is_ok_and(|preprocessor| preprocessor.multimodal.hears())
    }

    /// Whether its template knows reasoning.
    pub fn reasons(&self) -> bool {
        self.preprocessor().is_ok_and(|preprocessor| {
            let mut dialects = preprocessor.template.dialects().peekable();
            dialects.peek().is_some() && dialects.all(|dialect| dialect.reasons())
        })
    }

    #[doc(hidden)]
    pub fn adds_bos(&self) -> bool {
        self.preprocessor()
            .is_ok_and(|preprocessor| preprocessor.model.adds_bos())
    }

    #[doc(hidden)]
    pub fn default_seed(&self) -> Option<u64> {
        self.defaults.seed
    }

    /// What the engine is doing.
    pub fn status(&self) -> Result<Status> {
        self.model.engine.status()
    }

    /// Fails with [`Error::QueueFull`] if `max_queue` requests are waiting. Requests are always
    /// taken, so a program that would rather turn them away asks this first.
    pub fn check_room(&self) -> Result<()> {
        self.model.engine.check_room()
    }

    /// Drops every cached prefix that no running request holds. The KV cache keeps its size.
    pub fn clear_prefix_cache(&self) -> Result<()> {
        pollster::block_on(self.clear_prefix_cache_async())
    }

    #[doc(hidden)]
    pub async fn clear_prefix_cache_async(&self) -> Result<()> {
        self.model.engine.clear_prefix_cache().await
    }

    /// The use of the response cache, which `cache_size` or `cache_file` turns on.
    pub fn cache_info(&self) -> ResponseCacheInfo {
        self.model.responses.info()
    }

    /// Empties the response cache and zeroes its counts.
    pub fn cache_clear(&self) {
        self.model.responses.clear();
    }

    /// Frees the model now, for every clone. Running and later requests get [`Error::Closed`].
    pub fn close(&self) {
        if check_process().is_ok() {
            self.model.engine.close();
            self.model.preprocessor.lock().take();
        }
    }
}

impl fmt::Debug for Llm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Llm").field(&self.model.info.path).finish()
    }
}
