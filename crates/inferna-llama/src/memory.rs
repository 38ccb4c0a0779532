//! What a model would take in memory, worked out without loading its weights.

use std::sync::Arc;

use inferna_core::{Error, LoadOptions, Result};
use inferna_runtime::available_memory;
use serde_json::Value;

use crate::context::{Buffers, Context, Settings};
use crate::{Header, Model, Offload};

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

impl Model {
    /// Loads the weights, unless they would run on the CPU and do not fit in free memory.
    /// `on_progress` is told the share that is done, and an error from it ends the load.
    pub fn load(
        header: &Header,
        options: &LoadOptions,
        offload: Offload,
        on_progress: &mut dyn FnMut(f32) -> Result<()>,
    ) -> Result<Self> {
        header.check_encodes()?;
        if offload.gpus.is_empty() && header.check_generates_text().is_ok() {
            check_fit(header, options)?;
        }
        Self::load_weights(header, options, offload, on_progress)
    }
}

fn check_fit(header: &Header, options: &LoadOptions) -> Result<()> {
    let free = available_memory() as u64;
    let weights = header.weight_bytes();
    let cells = options.n_ctx.unwrap_or(crate::backend::FIRST_CELLS);
    // The layout takes a moment, so it is left out where even a KV cache of full width is far off.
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
