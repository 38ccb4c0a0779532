//! The scheduler's backend: a context that is replaced by a larger one on demand.

use std::sync::Arc;

use inferna_core::{
    Backend, CacheShape, DecodeError, Error, Limits, LoadOptions, Result, Share, Slot, Token,
};

use crate::context::{Context, Settings};
use crate::{Model, available_memory, default_threads};

/// A new cache is zeroed, which takes time and memory, so it starts this small.
const FIRST_CELLS: usize = 1024;
/// llama.cpp rounds a context up to a multiple of this.
const CELL_STEP: usize = 256;

/// A model and its growing cache.
pub struct LlamaBackend {
    /// Absent only while it is being replaced, or after that failed.
    context: Option<Context>,
    model: Arc<Model>,
    settings: Settings,
    suppressed: Vec<Token>,
}

impl LlamaBackend {
    /// Makes a backend from valid options, and the limits that its engine should keep to.
    pub fn new(model: Arc<Model>, options: &LoadOptions) -> Result<(Self, Limits)> {
        let limits = Limits {
            context: options.n_ctx.unwrap_or(model.window()),
            batch: options.n_batch.unwrap_or(512),
            queue: options.max_queue.unwrap_or(1024),
            reuse: options.prefix_cache.unwrap_or(true),
            speculate: options.speculate.unwrap_or(true),
            snapshot_bytes: match options.prefix_cache_mb {
                Some(mebibytes) => mebibytes << 20,
                None => (available_memory() / 4).min(2 << 30),
            },
        };
        if limits.context > model.window() {
            let window = model.window();
            tracing::warn!(
                "the model was trained on {window} tokens; longer sequences will degrade"
            );
        }
        let settings = Settings {
            batch: limits.batch.min(limits.context),
            // Where the cache cannot rewind, each slot has a state or window of its own.
            slots: options
                .n_parallel
                .unwrap_or(if model.rewinds() { 32 } else { 8 }),
            threads: options.n_threads.unwrap_or_else(default_threads),
            cache_type: options.cache_type.unwrap_or_default(),
            flash_attention: options.flash_attn,
        };
        let first = Context::new(model.clone(), &settings, FIRST_CELLS.min(limits.context))?;
        let mut backend = Self {
            context: Some(first),
            suppressed: model.suppressed_tokens(),
            model,
            settings,
        };
        if let Some(cells) = options.n_ctx {
            backend.grow_to_exactly(cells)?;
        }
        Ok((backend, limits))
    }

    /// Starting from the small context tells what a cell costs before the memory is touched.
    fn grow_to_exactly(&mut self, cells: usize) -> Result<()> {
        let mut reached = self.shape().cells;
        // Recurrent layers take a fixed size, so for them the first estimate is far too low.
        let estimate_is_exact = self.model.rewinds();
        while reached < cells && (!estimate_is_exact || cells <= self.affordable_cells()) {
            self.grow(cells)?;
            if std::mem::replace(&mut reached, self.shape().cells) == reached {
                break;
            }
        }
        if reached >= cells {
            return Ok(());
        }
        Err(Error::OutOfMemory(format!(
            "n_ctx is {cells}, but free memory holds a context of about {} tokens; \
             lower n_ctx, leave it out, or set cache_type to q8_0",
            self.affordable_cells()
        )))
    }

    /// The largest cache that fits beside the copy of this one that is made while it moves.
    fn affordable_cells(&self) -> usize {
        let context = self.context.as_ref().expect("the backend is usable");
        let bytes_per_cell = context
            .cache_bytes_in_ram()
            .div_ceil(context.cells())
            .max(1);
        // Mapped weights count as free memory, but evicting them would cost a read for each token.
        let free = available_memory();
        let spare = free.saturating_sub(self.model.mapped_bytes()).max(free / 4);
        spare / 10 * 9 / bytes_per_cell / CELL_STEP * CELL_STEP
    }

    fn context(&mut self) -> &mut Context {
        self.context.as_mut().expect("the backend is usable")
    }
}

impl Backend for LlamaBackend {
    fn shape(&self) -> CacheShape {
        CacheShape {
            cells: self.context.as_ref().map_or(0, Context::cells),
            slots: self.settings.slots,
            rewinds: self.model.rewinds(),
        }
    }

    fn decode(
        &mut self,
        shares: &[Share<'_>],
        abandoned: &(dyn Fn() -> bool + Sync),
    ) -> Result<(), DecodeError> {
        self.context().decode(shares, abandoned)
    }

    fn logits(&mut self, share: usize, output: usize) -> &mut [f32] {
        let logits = self
            .context
            .as_mut()
            .expect("the backend is usable")
            .logits(share, output);
        for &token in &self.suppressed {
            logits[token as usize] = f32::NEG_INFINITY;
        }
        logits
    }

    fn fork(&mut self, from: Slot, to: Slot, len: usize) {
        self.context().fork(from, to, len);
    }

    fn truncate(&mut self, slot: Slot, len: usize) {
        self.context().truncate(slot, len);
    }

    fn clear(&mut self) {
        self.context().clear();
    }

    fn save(&mut self, slot: Slot, max_bytes: usize) -> Option<Vec<u8>> {
        self.context().save(Some(slot), max_bytes)
    }

    fn restore(&mut self, slot: Slot, state: &[u8]) -> bool {
        let restored = self.context().restore(Some(slot), state);
        if !restored {
            self.truncate(slot, 0);
        }
        restored
    }

    fn grow(&mut self, cells: usize) -> Result<()> {
        let (before, cells) = (self.shape().cells, cells.min(self.affordable_cells()));
        let lost = || Error::Engine("the cache could not be moved; load the model again".into());
        if cells <= before {
            return Ok(());
        }
        tracing::debug!("growing the context from {before} to {cells} tokens");
        let state = self.context().save(None, usize::MAX).ok_or_else(lost)?;
        self.context = None;
        let make = |cells| Context::new(self.model.clone(), &self.settings, cells);
        let mut context = make(cells).or_else(|_| make(before))?;
        if !context.restore(None, &state) {
            return Err(lost());
        }
        self.context = Some(context);
        Ok(())
    }
}
