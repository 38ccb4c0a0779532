//! The scheduler's backend: a context that is replaced by a larger one on demand.

use std::any::Any;
use std::sync::{Arc, Weak};

use inferna_core::{
    Adapters, Backend, BatchEntry, DecodeError, Error, KvCacheShape, Lease, Limits, LoadOptions,
    MediaSpan, Resources, Result, Slot, Token,
};
use inferna_runtime::{Compute, available_memory};

use crate::context::{Context, Forward, Settings};
use crate::positions::Positions;
use crate::projector::Chunk;
use crate::rope::Rope;
use crate::{Adapter, GPU_RESERVE, Model};

/// A new KV cache is zeroed, which takes time and memory, so it starts this small.
pub(crate) const FIRST_CELLS: usize = 1024;
/// llama.cpp rounds a context up to a multiple of this.
const CELL_STEP: usize = 256;
/// Bytes that a context must leave unallocated, since the rest of the process aborts without any.
const SLACK: usize = 8 << 20;
/// The same for each GPU, unless `n_ctx` is given. ggml aborts if a kernel finds no work space.
const GPU_SLACK: usize = GPU_RESERVE as usize / 2;

/// A model and its growing KV cache.
pub struct LlamaBackend {
    /// Absent only while it is being replaced, or after that failed.
    context: Option<Context>,
    model: Arc<Model>,
    settings: Settings,
    gpu_slack: usize,
    compute: Compute,
    long_rope: bool,
    suppressed: Vec<Token>,
    /// One for each slot.
    positions: Vec<Positions>,
    /// What the context was last given. Weak, so that unloading an adapter frees it.
    adapters: Vec<(Weak<dyn Any + Send + Sync>, f32)>,
}

impl LlamaBackend {
    /// Makes a backend from valid options, and the limits that its engine should keep to.
    pub fn new(model: Arc<Model>, options: &LoadOptions) -> Result<(Self, Limits)> {
        let (rope, window) = model.rope.adjusted(options)?;
        let context = options.n_ctx.unwrap_or(window);
        let mut settings = Settings {
            rope,
            ..Settings::new(&model, options, context)
        };
        // A given `n_ctx` may need all the room that there is.
        if let (None, None, Some(batch)) = (options.n_batch, options.n_ctx, model.gpu_batch()) {
            settings.batch = batch.min(context);
        }
        let mut limits = Limits {
            gpu: None,
            context,
            max_len: model.max_len(context),
            short_rope: model.short_rope,
            batch: settings.batch,
            queue: options.effective().max_queue,
            prefix_caching: options.effective().prefix_cache,
            speculate: options.effective().speculate,
            snapshot_bytes: match options.prefix_cache_mb {
                Some(mebibytes) => mebibytes << 20,
                None => (available_memory() / 4).min(2 << 30),
            },
        };
        if limits.max_len > window {
            let basis = match window == model.n_ctx_train() {
                true => "the model was trained on",
                false => "RoPE is scaled for",
            };
            tracing::warn!("{basis} {window} tokens; longer sequences will degrade");
        }
        let compute = model.compute(options)?;
        let first = Context::new(model.clone(), &settings, FIRST_CELLS.min(limits.context))?;
        limits.gpu = model.gpu_costs(first.bytes.div_ceil(first.cells()).max(1));
        let mut backend = Self {
            context: Some(first),
            gpu_slack: options.n_ctx.map_or(GPU_SLACK, |_| 0),
            suppressed: model.suppressed_tokens(),
            positions: vec![Positions::default(); settings.slots],
            adapters: Vec::new(),
            compute,
            long_rope: false,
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
        let room = match self.affordable_cells() {
            // Recurrent layers take a fixed size, so for them the first estimate is far too low.
            room if room < cells && self.model.rolls_back() => room,
            _ => self.grow(cells).map(|()| self.shape().cells)?,
        };
        if room >= cells {
            return Ok(());
        }
        Err(Error::OutOfMemory(format!(
            "n_ctx is {cells}, but free memory holds a context of about {room} tokens; \
             lower n_ctx, leave it out, or set cache_type to q8_0"
        )))
    }

    /// Moves the KV cache into the largest context of up to `cells` that can be allocated.
    fn move_to(&mut self, cells: usize) -> Result<()> {
        let before = self.shape().cells;
        // Without memory for the copy, there is none for a larger KV cache.
        let Some(state) = self.context().save(None, usize::MAX) else {
            return Ok(());
        };
        self.context = None;
        let make = |cells| Context::new(self.model.clone(), &self.settings, cells);
        let larger = largest_that_fits(before, cells, |cells| {
            let mut slack = Vec::<u8>::new();
            slack.try_reserve_exact(SLACK).ok()?;
            let context = make(cells).ok();
            std::hint::black_box(slack);
            context
        });
        let mut context = larger.map_or_else(|| make(before), Ok)?;
        if !context.restore(None, &state) {
            return Err(Error::Engine(
                "the cache could not be moved; load the model again".into(),
            ));
        }
        tracing::debug!(
            "the context went from {before} to {} tokens",
            context.cells()
        );
        context.use_long_rope(self.long_rope);
        self.context = Some(context);
        self.set_adapters();
        Ok(())
    }

    /// The largest KV cache that fits beside the copy of this one that is made while it moves.
    fn affordable_cells(&self) -> usize {
        let context = self.context.as_ref().expect("the backend is usable");
        let in_ram = context.buffers(true).cache as usize;
        let bytes_per_cell = in_ram.div_ceil(context.cells()).max(1);
        // Mapped weights count as free memory, but evicting them would cost a read for each token.
        let free = available_memory();
        let spare = free.saturating_sub(self.model.mapped_bytes()).max(free / 4);
        let mut cells = spare / 10 * 9 / bytes_per_cell;
        let rooms = self.model.gpu_rooms(self.gpu_slack);
        if self.gpu_slack > 0 && !rooms.is_empty() && context.bytes > in_ram {
            // Attention's mask has a number for each cell and each token of a step.
            let per_cell = (context.bytes - in_ram) / context.cells() + 4 * self.settings.batch;
            cells = cells.min(context.cells() + rooms.iter().sum::<usize>() / per_cell);
        }
        cells / CELL_STEP * CELL_STEP
    }

    /// Names the form of what `save` gives. Bytes in any other form are of no use to `restore`.
    pub fn state_format(&self) -> String {
        let Settings {
            cache_type,
            flash_attention,
            ..
        } = self.settings;
        let (llama, ggml) = inferna_runtime::version();
        // For LongRoPE, a sequence's length tells which factors its keys were rotated with.
        let long = self.model.short_rope.map_or("", |_| " longrope");
        let rope = match &self.settings.rope {
            own if *own == Rope::default() => String::new(),
            other => format!(" {other:?}"),
        };
        format!(
            "1 llama.cpp {llama} ggml {ggml} {cache_type:?} {}{long}{rope}",
            flash_attention != Some(false)
        )
    }

    fn set_adapters(&mut self) {
        let live = |(adapter, scale): &(Weak<dyn Any + Send + Sync>, f32)| {
            Some((adapter.upgrade()?.downcast::<Adapter>().ok()?, *scale))
        };
        let scaled: Vec<_> = self.adapters.iter().filter_map(live).collect();
        self.context().set_adapters(&scaled);
    }

    fn forward<'a>(
        &'a mut self,
        lease: &'a Lease,
        abandoned: &'a (dyn Fn() -> bool + Sync),
    ) -> (&'a mut Context, Forward<'a>) {
        let forward = Forward {
            compute: &mut self.compute,
            lease,
            abandoned,
        };
        (
            self.context.as_mut().expect("the backend is usable"),
            forward,
        )
    }

    fn context(&mut self) -> &mut Context {
        self.context.as_mut().expect("the backend is usable")
    }
}

impl Backend for LlamaBackend {
    fn shape(&self) -> KvCacheShape {
        KvCacheShape {
            cells: self.context.as_ref().map_or(0, Context::cells),
            bytes: self.context.as_ref().map_or(0, |context| context.bytes),
            slots: self.settings.slots,
            rollback: self.model.rollback(),
        }
    }

    fn resources(&self) -> &Resources {
        self.compute.resources()
    }

    fn decode<'a>(
        &mut self,
        lease: &Lease,
        entries: &[BatchEntry<'a>],
        abandoned: &(dyn Fn() -> bool + Sync),
    ) -> Result<(), DecodeError> {
        let placed = |entry: &BatchEntry<'a>| BatchEntry {
            start: self.positions[entry.slot].after(entry.start),
            ..*entry
        };
        let entries: Vec<_> = entries.iter().map(placed).collect();
        let (context, forward) = self.forward(lease, abandoned);
        context.decode(forward, &entries, None)
    }

    fn decode_media(
        &mut self,
        lease: &Lease,
        slot: Slot,
        span: &MediaSpan,
    ) -> Result<(), DecodeError> {
        let chunk: &Chunk = span
            .media
            .downcast_ref()
            .expect("spans come from the projector");
        let position = self.positions[slot].after(span.cells.start);
        let (context, forward) = self.forward(lease, &|| false);
        context.decode_media(forward, slot, position, chunk)?;
        self.positions[slot].record(span.cells.end, position + chunk.positions());
        Ok(())
    }

    fn use_adapters(&mut self, adapters: &Adapters) {
        let wanted: Vec<_> = adapters
            .scaled
            .iter()
            .map(|(adapter, scale)| (Arc::downgrade(adapter), *scale))
            .collect();
        let same = wanted.len() == self.adapters.len()
            && wanted
                .iter()
                .zip(&self.adapters)
                .all(|(new, old)| new.0.ptr_eq(&old.0) && new.1 == old.1);
        if !same {
            self.adapters = wanted;
            self.set_adapters();
        }
    }

    fn use_long_rope(&mut self, long: bool) {
        self.long_rope = long;
        self.context().use_long_rope(long);
    }

    fn set_reproducible(&mut self, reproducible: bool) {
        self.compute.set_reproducible(reproducible);
    }

    fn logits(&mut self, entry: usize, output: usize) -> &mut [f32] {
        let logits = self
            .context
            .as_mut()
            .expect("the backend is usable")
            .logits(entry, output);
        for &token in &self.suppressed {
            logits[token as usize] = f32::NEG_INFINITY;
        }
        logits
    }

    fn fork(&mut self, from: Slot, to: Slot, len: usize) {
        self.positions[to] = self.positions[from].truncated(len);
        let end = self.positions[to].after(len);
        self.context().fork(from, to, end);
    }

    fn truncate(&mut self, slot: Slot, len: usize) {
        self.positions[slot] = self.positions[slot].truncated(len);
        let end = self.positions[slot].after(len);
        self.context().truncate(slot, end);
    }

    fn clear(&mut self) {
        self.positions.fill(Positions::default());
        self.context().clear();
    }

    fn scrub(&mut self) {
        self.positions.fill(Positions::default());
        self.context().scrub();
    }

    fn save(&mut self, slot: Slot, max_bytes: usize) -> Option<Vec<u8>> {
        let mut state = self.context().save(Some(slot), max_bytes)?;
        self.positions[slot].append_to(&mut state);
        Some(state)
    }

    fn restore(&mut self, slot: Slot, state: &[u8]) -> bool {
        let Some((state, positions)) = Positions::split_from(state) else {
            return false;
        };
        self.positions[slot] = positions;
        let restored = self.context().restore(Some(slot), state);
        if !restored {
            self.truncate(slot, 0);
        }
        restored
    }

    fn grow(&mut self, cells: usize) -> Result<()> {
        // The estimate improves with the size, where part of the KV cache has a fixed size.
        loop {
            let before = self.shape().cells;
            let step = cells.min(self.affordable_cells());
            if step <= before {
                return Ok(());
            }
            self.move_to(step)?;
            if self.shape().cells < step {
                return Ok(());
            }
        }
    }
}

/// What `make` gives for the largest size above `fits`, and up to `wanted`, at which it succeeds.
/// Only an allocation can tell: a limit on address space, and each GPU's share, are not estimated.
fn largest_that_fits<T>(
    fits: usize,
    wanted: usize,
    mut make: impl FnMut(usize) -> Option<T>,
) -> Option<T> {
    let mut low = fits / CELL_STEP;
    let mut high = wanted.div_ceil(CELL_STEP);
    make(wanted).or_else(|| {
        while high - low > 1 {
            let middle = low.midpoint(high);
            match make(middle * CELL_STEP) {
                Some(_) => low = middle,
                None => high = middle,
            }
        }
        // What fitted once may not fit again, since the tries have changed what is free.
        let sizes = (0..).map_while(|power| Some(low.checked_sub((1 << power) - 1)? * CELL_STEP));
        sizes.take_while(|&cells| cells > fits).find_map(&mut make)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_largest_context_that_fits_is_found_in_few_tries() {
        for (memory, expected) in [
            (1100, None),
            (1280, Some(1280)),
            (70_000, Some(69_888)),
            (1 << 20, Some(131_000)),
        ] {
            let mut tries = 0;
            let found = largest_that_fits(1024, 131_000, |cells| {
                tries += 1;
                (cells <= memory).then_some(cells)
            });
            assert_eq!(found, expected);
            assert!(tries <= 11);
        }
    }
}
