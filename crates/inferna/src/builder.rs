//! Loading a model.

use std::path::{Path, PathBuf};
use std::sync::Arc;

use inferna_core::{
    Engine, Error, GenerationOptions, LoadOptions, Options, Progress, Result, Stage, check_process,
};
use inferna_llama::{Header, LlamaBackend, Model};

use crate::llm::Loaded;
use crate::prompter::Prompter;
use crate::response_cache::ResponseCache;
use crate::{Llm, ModelInfo, models};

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
        check_process()?;
        self.options.validate()?;
        self.defaults.validate()?;
        inferna_llama::check_devices(&self.options)?;
        let header = Header::read(&models::resolve(&self.model, &mut self.on_progress)?)?;
        let (name, total) = (self.model.display().to_string(), header.bytes);
        let model = Arc::new(Model::load(&header, &self.options, &mut |share| {
            (self.on_progress)(Stage::Loading.at(
                &name,
                (f64::from(share) * total as f64) as u64,
                total,
            ))
        })?);
        let prompter = Prompter::new(model.clone(), &header, self.options.template.as_deref())?;
        let (backend, limits) = LlamaBackend::new(model, &self.options)?;
        Ok(Llm::new(Loaded {
            context: limits.context,
            engine: Engine::start(backend, limits)?,
            prompter: Some(Arc::new(prompter)).into(),
            defaults: self.defaults,
            responses: ResponseCache::new(&self.options),
            model_defaults: sampling_defaults(&header),
            info: ModelInfo::new(header),
        }))
    }

    /// Loads on a thread of its own. Dropping the future stops a download, and keeps what it got.
    pub async fn load_async(mut self) -> Result<Llm> {
        let (sender, receiver) = futures_channel::oneshot::channel();
        let alive = Arc::new(());
        let (caller, mut on_progress) = (Arc::downgrade(&alive), self.on_progress);
        self.on_progress = Box::new(move |progress| match caller.strong_count() {
            0 => Err(Error::Cancelled),
            _ => on_progress(progress),
        });
        std::thread::spawn(move || drop(sender.send(self.load())));
        receiver
            .await
            .unwrap_or_else(|_| Err(Error::Engine("loading panicked".into())))
    }
}

/// What the model's makers recommend. A value that we would refuse from a caller is left out.
fn sampling_defaults(header: &Header) -> GenerationOptions {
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
        let value = header
            .metadata
            .get(&format!("general.sampling.{key}"))
            .cloned();
        let mut tried = defaults.clone();
        if tried
            .assign(option, value.into())
            .and_then(|()| tried.validate())
            .is_ok()
        {
            defaults = tried;
        }
    }
    defaults
}
