//! Vectors for texts, and scores for how well a document answers a query.
//!
//! ```
//! use inferna::embedding::{DEFAULT_MODEL, EmbedOptions, Embedder};
//!
//! let embedder = Embedder::load(DEFAULT_MODEL)?;
//! let vectors = embedder.embed_batch(&["a cat", "a kitten", "tax law"], &EmbedOptions::new())?;
//! let cosine = |a: &[f32], b: &[f32]| a.iter().zip(b).map(|(x, y)| x * y).sum::<f32>();
//! assert!(cosine(&vectors[0], &vectors[1]) > cosine(&vectors[0], &vectors[2]));
//! # Ok::<(), inferna::Error>(())
//! ```

mod embedder;
mod pairs;
mod reranker;
mod tokenizer;

use std::path::Path;
use std::sync::Arc;

pub use embedder::Embedder;
pub use inferna_core::{EmbedOptions, EncoderOptions, Pooling, TextKind};
use inferna_core::{LoadOptions, OnProgress, Options, Result};
#[doc(hidden)]
pub use inferna_llama::normalized;
use inferna_llama::{Header, Model};
pub use reranker::Reranker;

/// The model that embeds when none is named.
pub const DEFAULT_MODEL: &str = "sentence-transformers/all-MiniLM-L6-v2";
/// The model that reranks when none is named.
pub const DEFAULT_RERANKER: &str = "cross-encoder/ms-marco-MiniLM-L6-v2";

/// What [`Context::get_embedding`](crate::Context::get_embedding) gives.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Embedding {
    /// Of length 1.
    pub vector: Vec<f32>,
    /// How many numbers it has.
    pub dimension: usize,
}

/// The prompt that sentence-transformers puts first when none is asked for.
const DEFAULT_PREFIX_KEY: &str = "inferna.embedding.default_prefix";

/// The pooling under a key of the model's architecture.
fn pooling(header: &Header, key: &str) -> Option<Pooling> {
    match header.property(key)?.as_u64()? {
        1 => Some(Pooling::Mean),
        2 => Some(Pooling::Cls),
        3 => Some(Pooling::Last),
        _ => None,
    }
}

fn load(
    name: &Path,
    kind: crate::models::Kind,
    given: &EncoderOptions,
    on_progress: OnProgress<'_>,
) -> Result<(Arc<Model>, Header, LoadOptions)> {
    given.validate()?;
    let mut options = LoadOptions::new();
    options.n_threads = given.n_threads;
    options.n_batch = given.n_batch;
    options.n_gpu_layers = given.n_gpu_layers;
    options.kernels = given.kernels;
    options.devices = given.devices.clone();
    options.adaptive_threads = given.adaptive_threads;
    let (model, header) =
        crate::loader::load_weights(name, kind, &options, Header::check_encodes, on_progress)?;
    Ok((model, header, options))
}
