//! [`Model`] and [`Context`] for async code, on any executor.

use std::path::Path;
use std::sync::Arc;

use inferna_core::{GenerationOptions, Result};
use parking_lot::Mutex;

use crate::blocking::on_thread;
use crate::{Batch, Context, ContextParams, Llm, Model};

/// A [`Model`] whose slow calls are futures. Clones share it.
///
/// ```
/// use inferna::{AsyncModel, ContextParams, StreamConfig, TokenStream};
///
/// # pollster::block_on(async {
/// let model = AsyncModel::load("smollm2:135m").await?;
/// let context = model.create_context(ContextParams::default()).await?;
/// assert!(!context.generate("Hello!", 8).await?.is_empty());
/// let stream = TokenStream::new(&model, "Hello!", StreamConfig::new().max_tokens(8))?;
/// # Ok::<(), inferna::Error>(())
/// # }).unwrap();
/// ```
#[derive(Debug, Clone)]
pub struct AsyncModel {
    model: Model,
    llm: Llm,
}

impl AsyncModel {
    /// Loads a model on a thread of its own.
    pub async fn load(model: impl AsRef<Path>) -> Result<Self> {
        let name = model.as_ref().to_owned();
        on_thread(move || {
            let model = Model::load(name)?;
            Ok(Self {
                llm: Llm::serve(&model, None, &Default::default(), GenerationOptions::new())?,
                model,
            })
        })
        .await
    }

    /// The model, for the calls that are quick.
    pub fn model(&self) -> &Model {
        &self.model
    }

    /// Answers a prompt. Calls that overlap are batched, and dropping the future cancels the work.
    pub async fn generate(&self, prompt: &str, max_tokens: usize) -> Result<String> {
        generate(&self.llm, prompt, max_tokens).await
    }

    /// Makes a context.
    pub async fn create_context(&self, params: ContextParams) -> Result<AsyncContext> {
        let model = self.model.clone();
        on_thread(move || {
            Ok(AsyncContext(Arc::new(Mutex::new(Context::new(
                model, params,
            )?))))
        })
        .await
    }
}

async fn generate(llm: &Llm, prompt: &str, max_tokens: usize) -> Result<String> {
    Ok(llm
        .submit(prompt, &GenerationOptions::new().max_tokens(max_tokens))?
        .await?
        .text)
}

/// A [`Context`] whose calls are futures. Clones share it, and their calls take turns.
#[derive(Debug, Clone)]
pub struct AsyncContext(Arc<Mutex<Context>>);

impl AsyncContext {
    /// Runs any calls on the context, on a thread of their own.
    pub async fn with<T: Send + 'static>(
        &self,
        work: impl FnOnce(&mut Context) -> Result<T> + Send + 'static,
    ) -> Result<T> {
        let context = self.0.clone();
        on_thread(move || work(&mut context.lock())).await
    }

    /// As [`Context::generate`]. Dropping the future cancels the work.
    pub async fn generate(&self, prompt: &str, max_tokens: usize) -> Result<String> {
        generate(
            &self.with(|context| context.llm().cloned()).await?,
            prompt,
            max_tokens,
        )
        .await
    }

    /// As [`Context::decode_batch`].
    pub async fn decode_batch(&self, batch: &Batch) -> Result<()> {
        let batch = batch.clone();
        self.with(move |context| context.decode_batch(&batch)).await
    }
}

/// Another name for [`Chunks`](crate::Chunks).
#[cfg(feature = "streaming")]
pub type TokenStream = crate::Chunks;

/// Another name for [`GenerationOptions`].
#[cfg(feature = "streaming")]
pub type StreamConfig = GenerationOptions;

#[cfg(feature = "streaming")]
impl TokenStream {
    /// Starts a reply.
    pub fn new(
        model: &AsyncModel,
        prompt: impl Into<crate::Prompt>,
        config: StreamConfig,
    ) -> Result<Self> {
        Ok(model.llm.stream(prompt, &config)?.into_stream())
    }
}
