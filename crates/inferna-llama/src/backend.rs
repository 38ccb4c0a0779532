//! The scheduler's backend: a context that is replaced by a larger one on demand.

use std::any::Any;
use std::sync::{Arc, Weak};

use inferna_core::{
    Adapters, Backend, CacheShape, DecodeError, Error, Limits, LoadOptions, Result, Share, Slot,
    Span, Token,
};

use crate::context::{Context, Settings};
use crate::positions::Positions;
use crate::projector::Chunk;
use crate::{Adapter, Model, available_memory};

/// A new cache is zeroed, which takes time and memory, so it starts this small.
pub(crate) const FIRST_CELLS: usize = 1024;
/// llama.cpp rounds a context up to a multiple of this.
const CELL_STEP: usize = 256;

/// A model and its growing cache.
pub struct LlamaBackend {
    /// Absent only while it is being replaced, or after that failed.
    context: Option<Context>,
    model: Arc<Model>,
    settings: Settings,
    suppressed: Vec<Token>,
    /// One for each slot.
    positions: Vec<Positions>,
    /// What the context was last given. Weak, so that unloading an adapter frees it.
    adapters: Vec<(Weak<dyn Any + Send + Sync>, f32)>,
}

impl LlamaBackend {
    /// Makes a backend from valid options, and the limits that its engine should keep to.
    pub fn new(model: Arc<Model>, options: &LoadOptions) -> Result<(Self, Limits)> {
        let context = options.n_ctx.unwrap_or(model.window());
        let settings = Settings::new(&model, options, context);
        let limits = Limits {
            context,
            batch: settings.batch,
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
        let first = Context::new(model.clone(), &settings, FIRST_CELLS.min(limits.context))?;
        let mut backend = Self {
            context: Some(first),
            suppressed: model.suppressed_tokens(),
            positions: vec![Positions::default(); settings.slots],
            adapters: Vec::new(),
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
        // The estimate knows only the host's memory.
        let reason = match self.affordable_cells() {
            room if room < cells => format!("free memory holds a context of about {room} tokens"),
            _ => "its cache could not be allocated".into(),
        };
        Err(Error::OutOfMemory(format!(
            "n_ctx is {cells}, but {reason}; lower n_ctx, leave it out, or set cache_type to q8_0"
        )))
    }

    /// The largest cache that fits beside the copy of this one that is made while it moves.
    fn affordable_cells(&self) -> usize {
        let context = self.context.as_ref().expect("the backend is usable");
        let bytes_per_cell = (context.buffers(true).cache as usize)
            .div_ceil(context.cells())
            .max(1);
        // Mapped weights count as free memory, but evicting them would cost a read for each token.
        let free = available_memory();
        let spare = free.saturating_sub(self.model.mapped_bytes()).max(free / 4);
        spare / 10 * 9 / bytes_per_cell / CELL_STEP * CELL_STEP
    }

    /// Names the form of what `save` gives. Bytes in any other form are of no use to `restore`.
    pub fn state_format(&self) -> String {
        let Settings {
            cache_type,
            flash_attention,
            ..
        } = self.settings;
        let (llama, ggml) = crate::version();
        format!(
            "1 llama.cpp {llama} ggml {ggml} {cache_type:?} {}",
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

    fn context(&mut self) -> &mut Context {
        self.context.as_mut().expect("the backend is usable")
    }
}

impl Backend for LlamaBackend {
    fn shape(&self) -> CacheShape {
        CacheShape {
            cells: self.context.as_ref().map_or(0, Context::cells),
            bytes: self.context.as_ref().map_or(0, |context| context.bytes),
            slots: self.settings.slots,
            rewinds: self.model.rewinds(),
        }
    }

    fn decode<'a>(
        &mut self,
        shares: &[Share<'a>],
        abandoned: &(dyn Fn() -> bool + Sync),
    ) -> Result<(), DecodeError> {
        let placed = |share: &Share<'a>| Share {
            start: self.positions[share.slot].after(share.start),
            ..*share
        };
        let shares: Vec<_> = shares.iter().map(placed).collect();
        self.context().decode(&shares, abandoned)
    }

    fn decode_media(&mut self, slot: Slot, span: &Span) -> Result<(), DecodeError> {
        let chunk: &Chunk = span
            .media
            .downcast_ref()
            .expect("spans come from the projector");
        let position = self.positions[slot].after(span.cells.start);
        self.context().decode_media(slot, position, chunk)?;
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
        self.set_adapters();
        Ok(())
    }
}
