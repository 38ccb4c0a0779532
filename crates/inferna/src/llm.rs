//! The handle to a loaded model.

use std::fmt;
use std::path::Path;
use std::sync::Arc;

use inferna_core::{
    Engine, Error, GenerationOptions, Options, Response, Result, Status, Token, check_process,
};
use parking_lot::Mutex;

use crate::generation::Work;
use crate::prompter::{Job, Prompter};
use crate::response_cache::ResponseCache;
use crate::{Generation, LlmBuilder, Message, ModelInfo, Prompt, ResponseCacheInfo};

pub(crate) struct Loaded {
    pub engine: Engine,
    /// Holds the weights, so closing takes it away.
    pub prompter: Mutex<Option<Arc<Prompter>>>,
    pub context: usize,
    pub model_defaults: GenerationOptions,
    pub responses: ResponseCache,
    pub info: Arc<ModelInfo>,
    pub fingerprint: String,
    pub state_format: String,
    /// Whether requests reuse cached prompts.
    pub reuses: bool,
}

/// A loaded language model. Clones are cheap, and share the model, its batch and its cache.
///
/// The model is freed by [`close`](Self::close), or when the last clone and [`Generation`] are dropped.
#[derive(Clone)]
pub struct Llm(
    pub(crate) Arc<Loaded>,
    /// This handle's defaults.
    pub(crate) Arc<GenerationOptions>,
);

impl Llm {
    /// Loads a model with default options. [`models`](crate::models) lists the ways to name one.
    pub fn load(model: impl AsRef<Path>) -> Result<Self> {
        Self::builder(model).load()
    }

    /// Starts to describe how to load a model.
    pub fn builder(model: impl AsRef<Path>) -> LlmBuilder {
        LlmBuilder::new(model.as_ref())
    }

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
        Ok(Self(self.0.clone(), self.over_defaults(defaults)?.into()))
    }

    /// A constraint replaces the default one, of whatever kind.
    fn over_defaults(&self, given: &GenerationOptions) -> Result<GenerationOptions> {
        let mut chosen = given.or(&self.1);
        if !given.constraints().is_empty() {
            let given = given.clone();
            (chosen.response_format, chosen.grammar) = (given.response_format, given.grammar);
            (chosen.regex, chosen.choices) = (given.regex, given.choices);
        }
        chosen.validate().map(|()| chosen)
    }

    pub(crate) fn job(&self, prompt: Prompt, call: &GenerationOptions) -> Result<Job> {
        let chosen = self.over_defaults(call)?;
        let mut options = chosen.or(&self.0.model_defaults);
        if options.mirostat > Some(0) {
            (options.top_k, options.top_p, options.min_p) =
                (chosen.top_k, chosen.top_p, chosen.min_p);
        }
        self.prompter()?.job(prompt, call, options, self.0.context)
    }

    pub(crate) fn start(&self, Job { request, choices }: Job) -> Result<Generation> {
        let key = self.0.responses.key(&request);
        if let Some(response) = key.as_ref().and_then(|key| self.0.responses.get(key)) {
            return Ok(Generation::finished(response));
        }
        let (model, prompt_tokens) = (&self.prompter()?.model, request.prompt.len());
        let submit = |request| self.0.engine.submit(request, model.clone());
        let work = match choices {
            Some(choices) => Work::Choice(Box::new(choices.start(&request, submit)?)),
            None => Work::Reply(submit(request)?),
        };
        Ok(Generation::running(self.clone(), work, key, prompt_tokens))
    }

    pub(crate) fn prompter(&self) -> Result<Arc<Prompter>> {
        check_process()?;
        self.0.prompter.lock().clone().ok_or(Error::Closed)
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
        self.prompter()?
            .tokenize(text, Some(add_bos), parse_special)
    }

    /// The text of `tokens`, with control tokens spelled out.
    pub fn detokenize(&self, tokens: &[Token]) -> Result<String> {
        self.prompter()?.model.detokenize(tokens)
    }

    /// The source of the chat template in use, or the name of a built-in one.
    pub fn chat_template(&self) -> Result<Option<String>> {
        Ok(self.prompter()?.template.source.clone())
    }

    /// The most tokens that a prompt and its reply may have together.
    pub fn n_ctx(&self) -> usize {
        self.0.context
    }

    /// What the model's file says about it.
    pub fn info(&self) -> &ModelInfo {
        &self.0.info
    }

    /// Whether it has a projector that takes pictures.
    pub fn sees(&self) -> bool {
        self.prompter().is_ok_and(|prompter| prompter.senses.sees())
    }

    /// Whether its template knows reasoning.
    pub fn reasons(&self) -> bool {
        self.prompter().is_ok_and(|prompter| {
            prompter
                .template
                .dialect()
                .is_ok_and(|dialect| dialect.reasons())
        })
    }

    #[doc(hidden)]
    pub fn adds_bos(&self) -> bool {
        self.prompter()
            .is_ok_and(|prompter| prompter.model.adds_bos())
    }

    #[doc(hidden)]
    pub fn default_seed(&self) -> Option<u64> {
        self.1.seed
    }

    /// What the engine is doing.
    pub fn status(&self) -> Result<Status> {
        self.0.engine.status()
    }

    /// Fails with [`Error::QueueFull`] if `max_queue` requests are waiting. Requests are always
    /// taken, so a program that would rather turn them away asks this first.
    pub fn check_room(&self) -> Result<()> {
        self.0.engine.check_room()
    }

    /// Drops every cached prompt that no running request holds. The context keeps its size.
    pub fn clear_prefix_cache(&self) -> Result<()> {
        pollster::block_on(self.clear_prefix_cache_async())
    }

    #[doc(hidden)]
    pub async fn clear_prefix_cache_async(&self) -> Result<()> {
        self.0.engine.forget().await
    }

    /// The use of the response cache, which [`LoadOptions::cache_size`](crate::LoadOptions) turns on.
    pub fn cache_info(&self) -> ResponseCacheInfo {
        self.0.responses.info()
    }

    /// Empties the response cache and zeroes its counts.
    pub fn cache_clear(&self) {
        self.0.responses.clear();
    }

    /// Frees the model now, for every clone. Running and later requests get [`Error::Closed`].
    pub fn close(&self) {
        if check_process().is_ok() {
            self.0.engine.close();
            self.0.prompter.lock().take();
        }
    }
}

impl fmt::Debug for Llm {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Llm").field(&self.0.info.path).finish()
    }
}
