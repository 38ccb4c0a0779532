//! Loading a model.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use inferna_core::{
    DraftModel, Engine, Error, GenerationOptions, LoadOptions, Options, Progress, Result,
};
use inferna_llama::LlamaBackend;

use crate::blocking::on_thread;
use crate::loader::load_weights;
use crate::response_cache::ResponseCache;
use crate::running::RunningModel;
use crate::{Llm, Model, ModelInfo, draft};

/// Says how to load a model. See [`Llm::builder`].
#[must_use]
pub struct LlmBuilder {
    model: PathBuf,
    options: LoadOptions,
    defaults: GenerationOptions,
    on_progress: Box<dyn FnMut(Progress) -> Result<()> + Send>,
}

impl LlmBuilder {
    pub(crate) fn new(model: &Path) -> Self {
        Self {
            model: model.to_owned(),
            options: LoadOptions::new(),
            defaults: GenerationOptions::new(),
            on_progress: Box::new(|_| Ok(())),
        }
    }

    /// Sets the context size, threads, GPU use and the like.
    pub fn options(mut self, options: LoadOptions) -> Self {
        self.options = options;
        self
    }

    /// Sets the generation options that apply where a call leaves them unset.
    pub fn defaults(mut self, defaults: GenerationOptions) -> Self {
        self.defaults = defaults;
        self
    }

    /// Reports on downloading, converting and loading. An error from `callback` ends the load.
    pub fn on_progress(
        mut self,
        callback: impl FnMut(Progress) -> Result<()> + Send + 'static,
    ) -> Self {
        self.on_progress = Box::new(callback);
        self
    }

    /// Fetches the model if need be, and loads it.
    pub fn load(mut self) -> Result<Llm> {
        self.defaults.validate()?;
        let model = Model::open_checked(
            &self.model,
            &self.options,
            inferna_llama::Header::check_generates_text,
            &mut self.on_progress,
        )?;
        let draft = self.options.draft_model.as_ref().map(|name| {
            draft::check_target(&model.preprocessor.model, &self.options)?;
            let (weights, _) = load_weights(
                name,
                crate::models::Kind::Text,
                &draft::options_beside(&model.preprocessor.model, &self.options),
                inferna_llama::Header::check_generates_text,
                &mut self.on_progress,
            )?;
            draft::start(&model.preprocessor.model, weights, &self.options)
        });
        let llm = Llm::serve(&model, draft.transpose()?, &self.options, self.defaults)?;
        for path in self.options.lora.iter().flatten() {
            crate::models::adapter_weights(path, &mut self.on_progress)?;
            llm.load_adapter(path, None, 1.0)?;
        }
        Ok(llm)
    }

    /// Loads on a thread of its own. Dropping the future stops a download, and keeps what it got.
    pub async fn load_async(mut self) -> Result<Llm> {
        let alive = Arc::new(());
        let caller = Arc::downgrade(&alive);
        let mut on_progress = self.on_progress;
        self.on_progress = Box::new(move |progress| match caller.strong_count() {
            0 => Err(Error::Cancelled),
            _ => on_progress(progress),
        });
        on_thread(move || self.load()).await
    }
}

impl Llm {
    /// Loads a model with default options. [`models`](crate::models) lists the ways to name one.
    pub fn load(model: impl AsRef<Path>) -> Result<Self> {
        Self::builder(model).load()
    }

    /// Starts to describe how to load a model.
    pub fn builder(model: impl AsRef<Path>) -> LlmBuilder {
        LlmBuilder::new(model.as_ref())
    }

    /// Starts an engine on weights that are loaded.
    pub(crate) fn serve(
        model: &Model,
        draft: Option<DraftModel<LlamaBackend>>,
        options: &LoadOptions,
        defaults: GenerationOptions,
    ) -> Result<Self> {
        model.header.check_generates_text()?;
        let (backend, limits) = LlamaBackend::new(model.preprocessor.model.clone(), options)?;
        let running = RunningModel {
            responses: ResponseCache::new(options, &model.fingerprint, limits.max_len)?,
            context: limits.max_len,
            prefix_caching: limits.prefix_caching,
            state_format: backend.state_format(),
            engine: Engine::start(backend, draft, limits)?,
            preprocessor: Some(model.preprocessor.clone()).into(),
            model_defaults: sampling_defaults(&model.info),
            info: model.info.clone(),
            fingerprint: model.fingerprint.clone(),
        };
        Ok(Self {
            model: running.into(),
            defaults: defaults.into(),
            caller: None,
        })
    }
}

/// What the model's makers recommend. A value that we would refuse from a caller is left out.
fn sampling_defaults(info: &ModelInfo) -> GenerationOptions {
    let mut defaults = GenerationOptions::new();
    for (key, option) in [
        ("temp", "temperature"),
        ("top_k", "top_k"),
        ("top_p", "top_p"),
        ("min_p", "min_p"),
        ("penalty_repeat", "repeat_penalty"),
        ("penalty_last_n", "repeat_last_n"),
        ("mirostat", "mirostat"),
        ("mirostat_tau", "mirostat_tau"),
        ("mirostat_eta", "mirostat_eta"),
    ] {
        let value = info
            .metadata
            .get(&format!("general.sampling.{key}"))
            .cloned();
        let mut tried = defaults.clone();
        if tried
            .assign([(option.into(), value.into())])
            .and_then(|()| tried.validate())
            .is_ok()
        {
            defaults = tried;
        }
    }
    defaults
}
