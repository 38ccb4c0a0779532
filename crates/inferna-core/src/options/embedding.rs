use serde::{Deserialize, Serialize};

use super::require;
use crate::Result;

/// How a text's vector comes from those of its tokens.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum Pooling {
    /// Their mean.
    Mean,
    /// The first token's.
    Cls,
    /// The last token's.
    Last,
}

/// What a text is, for a model that marks the two sides of a search.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum TextKind {
    /// What is asked.
    Query,
    /// What is searched.
    Document,
}

options! {
    /// How to embed texts.
    EmbedOptions {
        /// The default is the model's own, or the mean if it has none.
        pooling: Pooling,
        /// Scales each vector to length 1. Default true.
        normalize: bool,
        /// Cuts a text that is past the model's limit, instead of refusing it.
        truncate: bool,
        /// Puts the model's prefix for this kind before each text. By default there is none.
        kind: TextKind,
    }
}

impl EmbedOptions {
    fn check(&self) -> Result<()> {
        Ok(())
    }
}

options! {
    /// How to load an embedder or a reranker.
    EncoderOptions {
        /// The most CPU threads. The default is the least of physical cores, affinity mask and quota.
        n_threads: usize,
        /// Whether to use fewer threads while other programs keep the CPU busy. Default true.
        adaptive_threads: bool,
        /// The tokens in one step. A longer text gets a step of its own. Default 512.
        n_batch: usize,
        /// Layers to put on the GPU, where there is one; -1, the default, is all.
        n_gpu_layers: i32,
        /// Whether to use inferna's CPU kernels in place of ggml's. By default they are used on
        /// every x86-64 CPU with AVX2.
        kernels: bool,
        /// What goes before a query, in place of the model's own prefix.
        query_prefix: String,
        /// What goes before a document, in place of the model's own prefix.
        document_prefix: String,
    }
}

impl EncoderOptions {
    fn check(&self) -> Result<()> {
        super::check_threads(self.n_threads)?;
        require(
            "n_batch",
            self.n_batch,
            |n| (1..=8192).contains(&n),
            "from 1 to 8192",
        )
    }
}
