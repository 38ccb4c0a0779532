//! What a model would take in memory, worked out without loading its weights.

use std::sync::Arc;

use inferna_core::{Error, LoadOptions, Result};
use inferna_runtime::available_memory;
use serde_json::Value;

use crate::context::{Context, Settings};
use crate::{Header, Model};

/// Sizes in bytes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Buffers {
    /// The context's cache.
    pub cache: u64,
    /// Work space for one step, and its logits.
    pub compute: u64,
}

impl Buffers {
    /// Has llama.cpp lay out a context of `cells` tokens, without allocating it.
    pub fn estimate(header: &Header, options: &LoadOptions, cells: usize) -> Result<Self> {
        let model = Arc::new(Model::load_shapes(header)?);
        let settings = Settings::new(&model, options, cells);
        let logits = 4 * (settings.slots * model.vocab_size()) as u64;
        let buffers = Context::new(model, &settings, cells)?.buffers(false);
        Ok(Self {
            compute: buffers.compute + logits,
            ..buffers
        })
    }
}

/// Refuses a model that would run on the CPU and does not fit in free memory.
pub(crate) fn check_fit(header: &Header, options: &LoadOptions) -> Result<()> {
    let (free, weights) = (available_memory() as u64, header.weight_bytes());
    let cells = options.n_ctx.unwrap_or(crate::backend::FIRST_CELLS);
    // The layout takes a moment, so it is left out where even a cache of full width is far off.
    let size = |key| header.property(key).and_then(Value::as_u64).unwrap_or(1);
    let widest = (8 * cells as u64)
        .saturating_mul(size("block_count"))
        .saturating_mul(size("embedding_length"));
    if options.use_mmap == Some(true) || weights.saturating_add(widest) < free / 2 {
        return Ok(());
    }
    let Buffers { cache, compute } = Buffers::estimate(header, options, cells)?;
    if weights + cache + compute <= free {
        return Ok(());
    }
    let advice = match weights > free {
        true => "choose a smaller model or type, or set use_mmap to run it slowly from disk",
        false => "lower n_ctx, leave it out, or set cache_type to q8_0",
    };
    let [weights, cache, compute, free] = [weights, cache, compute, free].map(|bytes| bytes >> 20);
    Err(Error::OutOfMemory(format!(
        "{} needs {} MiB ({weights} for weights, {cache} for a context of {cells} tokens and {compute} to compute), \
         and {free} MiB are free; {advice}",
        header.path.display(),
        weights + cache + compute,
    )))
}
