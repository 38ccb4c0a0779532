//! Weights and a vocabulary, without a context.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use inferna_core::{LoadOptions, OnProgress, Result, Token};
use inferna_llama::Header;

use crate::ModelInfo;
use crate::loader::{Check, load_weights};
use crate::models::Kind;
use crate::preprocessor::Preprocessor;

/// A model in memory, which any number of [`Context`](crate::Context)s and threads can share.
#[derive(Clone)]
pub struct Model {
    pub(crate) preprocessor: Arc<Preprocessor>,
    pub(crate) info: Arc<ModelInfo>,
    pub(crate) fingerprint: String,
    pub(crate) header: Arc<Header>,
}

impl Model {
    /// Loads a model, named in any of the ways that [`models`](crate::models) lists.
    pub fn load(model: impl AsRef<Path>) -> Result<Self> {
        Self::builder(model).build()
    }

    /// Starts to describe how to load a model.
    pub fn builder(model: impl AsRef<Path>) -> ModelBuilder {
        ModelBuilder::new(model)
    }

    #[doc(hidden)]
    pub fn open(name: &Path, options: &LoadOptions, on_progress: OnProgress<'_>) -> Result<Self> {
        Self::open_checked(name, options, Header::check_encodes, on_progress)
    }

    pub(crate) fn open_checked(
        name: &Path,
        options: &LoadOptions,
        check: Check,
        on_progress: OnProgress<'_>,
    ) -> Result<Self> {
        let (model, header) = load_weights(name, Kind::Text, options, check, on_progress)?;
        Ok(Self {
            preprocessor: Arc::new(Preprocessor::new(model, &header, options)?),
            fingerprint: header.fingerprint()?,
            info: Arc::new(ModelInfo::new(header.clone())),
            header: header.into(),
        })
    }

    /// The number of tokens that it knows.
    pub fn vocab_size(&self) -> usize {
        self.preprocessor.model.vocab_size()
    }

    /// The length of the vectors that pass between its layers.
    pub fn n_embd(&self) -> usize {
        self.preprocessor.model.width()
    }

    /// The longest sequence that it was trained on.
    pub fn n_ctx_train(&self) -> usize {
        self.preprocessor.model.n_ctx_train()
    }

    /// Whether this token ends a reply.
    pub fn is_end_token(&self, token: Token) -> bool {
        inferna_core::Tokenizer::end_tokens(&*self.preprocessor.model).contains(&token)
    }

    /// The tokens of `text`. With `parse_special`, it may spell out control tokens.
    pub fn tokenize(&self, text: &str, add_bos: bool, parse_special: bool) -> Result<Vec<Token>> {
        self.preprocessor
            .tokenize(text, Some(add_bos), parse_special)
    }

    /// The text of `tokens`, with control tokens spelled out.
    pub fn detokenize(&self, tokens: &[Token]) -> Result<String> {
        self.preprocessor.model.detokenize(tokens)
    }

    /// What its file says about it.
    pub fn info(&self) -> &ModelInfo {
        &self.info
    }
}

impl fmt::Debug for Model {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_tuple("Model").field(&self.info.path).finish()
    }
}

/// Says how to load a [`Model`]. [`LoadOptions`] says what each setting means.
#[derive(Debug, Clone)]
#[must_use]
pub struct ModelBuilder {
    model: PathBuf,
    options: LoadOptions,
}

impl ModelBuilder {
    /// Takes a model's name.
    pub fn new(model: impl AsRef<Path>) -> Self {
        Self {
            model: model.as_ref().into(),
            options: LoadOptions::new(),
        }
    }

    /// Sets the layers to put on the GPU, where there is one; -1 is all.
    pub fn with_n_gpu_layers(mut self, layers: i32) -> Self {
        self.options.n_gpu_layers = Some(layers);
        self
    }

    /// Sets whether to map the file or read it.
    pub fn with_use_mmap(mut self, map: bool) -> Self {
        self.options.use_mmap = Some(map);
        self
    }

    /// Sets whether to use inferna's CPU kernels in place of ggml's.
    pub fn with_kernels(mut self, kernels: bool) -> Self {
        self.options.kernels = Some(kernels);
        self
    }

    /// Sets the GPU that takes the whole model when it is not split.
    pub fn with_main_gpu(mut self, gpu: usize) -> Self {
        self.options.main_gpu = Some(gpu);
        self
    }

    /// Sets how to divide the model among GPUs.
    pub fn with_split_mode(mut self, mode: crate::SplitMode) -> Self {
        self.options.split_mode = Some(mode);
        self
    }

    /// Sets each GPU's share of the model.
    pub fn with_tensor_split(mut self, shares: &[f32]) -> Self {
        self.options.tensor_split = Some(shares.into());
        self
    }

    /// Fetches the model if need be, and loads it.
    pub fn build(self) -> Result<Model> {
        Model::open(&self.model, &self.options, &mut |_| Ok(()))
    }
}
