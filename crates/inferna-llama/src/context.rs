//! One llama.cpp context: a KV cache of fixed size, and the steps that fill it.

use std::ops::Range;
use std::ptr::{NonNull, null_mut};
use std::sync::Arc;

use inferna_core::{
    BatchEntry, CacheType, DecodeError, Error, Lease, LoadOptions, MAX_DRAFT, Result, Slot,
};
use inferna_runtime::Compute;
use llama_cpp_sys_2 as sys;

use crate::ffi::{
    inferna_buffer_sizes, inferna_decode, inferna_new_context, inferna_restore_slot,
    inferna_save_slot, inferna_scale_attention, inferna_set_rope_length,
};
use crate::projector::Chunk;
use crate::rope::Rope;
use crate::{Adapter, Model};

/// What stays the same when a context is replaced by a larger one.
#[derive(Debug, Clone)]
pub(crate) struct Settings {
    pub batch: usize,
    pub slots: usize,
    pub cache_type: CacheType,
    pub flash_attention: Option<bool>,
    /// For a context that gives hidden states, how it pools them.
    pub pooling: Option<sys::llama_pooling_type>,
    pub rope: Rope,
}

impl Settings {
    /// For a context that may grow to `cells`.
    pub fn new(model: &Model, options: &LoadOptions, cells: usize) -> Self {
        Self {
            batch: options.effective().n_batch.min(cells),
            // Where the KV cache cannot roll back, each slot has a state or window of its own.
            slots: options
                .n_parallel
                .unwrap_or(if model.rolls_back() { 32 } else { 8 }),
            cache_type: options.effective().cache_type,
            flash_attention: options.flash_attn,
            pooling: None,
            rope: Rope::default(),
        }
    }
}

pub(crate) struct Context {
    raw: NonNull<sys::llama_context>,
    slots: usize,
    /// The size of its KV cache.
    pub bytes: usize,
    /// For each entry of the last step, the rows that have logits.
    rows: Vec<Range<usize>>,
    /// The LongRoPE factors that it was last told to use.
    long_rope: Option<bool>,
    model: Arc<Model>,
}

// SAFETY: a context belongs to no thread; it only must not be used by two at once.
unsafe impl Send for Context {}

/// What a forward pass runs with.
pub(crate) struct Forward<'a> {
    pub compute: &'a mut Compute,
    pub lease: &'a Lease,
    /// Asked often, and ends the pass by returning true.
    pub abandoned: &'a (dyn Fn() -> bool + Sync),
}

impl Context {
    pub fn new(model: Arc<Model>, settings: &Settings, cells: usize) -> Result<Self> {
        inferna_runtime::enter()?;
        // llama.cpp asserts that a batch can hold a token of each sequence.
        let batch = settings.batch.max(settings.slots) as u32;
        let cache_type = match settings.cache_type {
            CacheType::F32 => sys::GGML_TYPE_F32,
            CacheType::Bf16 => sys::GGML_TYPE_BF16,
            CacheType::Q8_0 => sys::GGML_TYPE_Q8_0,
            CacheType::Q4_0 => sys::GGML_TYPE_Q4_0,
            _ => sys::GGML_TYPE_F16,
        };
        let mut params = sys::llama_context_params {
            n_ctx: cells.max(batch as usize) as u32,
            n_batch: batch,
            n_ubatch: batch,
            n_seq_max: settings.slots as u32,
            n_outputs_max: if settings.pooling.is_some() {
                batch
            } else {
                batch.min((settings.slots + MAX_DRAFT) as u32)
            },
            embeddings: settings.pooling.is_some(),
            pooling_type: settings
                .pooling
                .unwrap_or(sys::LLAMA_POOLING_TYPE_UNSPECIFIED),
            type_k: cache_type,
            type_v: cache_type,
            flash_attn_type: match settings.flash_attention {
                None => sys::LLAMA_FLASH_ATTN_TYPE_AUTO,
                Some(true) => sys::LLAMA_FLASH_ATTN_TYPE_ENABLED,
                Some(false) => sys::LLAMA_FLASH_ATTN_TYPE_DISABLED,
            },
            // Without a unified KV cache, a partial `seq_cp` aborts.
            kv_unified: true,
            swa_full: false,
            no_perf: true,
            // SAFETY: it only returns constants.
            ..unsafe { sys::llama_context_default_params() }
        };
        settings.rope.apply(&mut params);
        let adapters = model.adapter_list.read();
        // SAFETY: the model is live, and we keep it so.
        let raw = NonNull::new(unsafe { inferna_new_context(model.raw(), &params) });
        drop(adapters);
        let raw = raw.ok_or_else(|| match inferna_runtime::take_error() {
            reason if reason.contains("cache type") => Error::argument("cache_type", reason),
            reason if reason.contains("alloc") => Error::OutOfMemory(format!(
                "no memory for a context of {cells} tokens: {reason}"
            )),
            reason => Error::InvalidModel(format!("cannot make a context: {reason}")),
        })?;
        if let Some(factor) = settings.rope.attn_factor {
            // SAFETY: the context is live.
            unsafe { inferna_scale_attention(raw.as_ptr(), factor) }
        }
        let mut context = Self {
            raw,
            slots: settings.slots,
            bytes: 0,
            rows: Vec::new(),
            long_rope: None,
            model,
        };
        context.bytes = context.buffers(false).cache as usize;
        context.use_long_rope(false);
        Ok(context)
    }

    pub fn raw(&self) -> *mut sys::llama_context {
        self.raw.as_ptr()
    }

    pub fn cells(&self) -> usize {
        // SAFETY: the context is live.
        unsafe { sys::llama_n_ctx(self.raw.as_ptr()) as usize }
    }

    pub fn buffers(&self, only_ram: bool) -> Buffers {
        let mut sizes = Buffers::default();
        // SAFETY: the context is live.
        unsafe {
            inferna_buffer_sizes(
                self.raw.as_ptr(),
                only_ram,
                &mut sizes.cache,
                &mut sizes.compute,
            )
        };
        sizes
    }

    /// The adapters must live for as long as steps are run with them.
    pub fn set_adapters(&mut self, scaled: &[(Arc<Adapter>, f32)]) {
        let (mut adapters, mut scales): (Vec<_>, Vec<_>) = scaled
            .iter()
            .map(|(adapter, scale)| (adapter.raw.as_ptr(), *scale))
            .unzip();
        // A new adapter may have the address of a freed one, so llama.cpp is first told of none.
        for count in [0, scaled.len()] {
            // SAFETY: the context is live, and both arrays have at least `count` entries.
            unsafe {
                sys::llama_set_adapters_lora(
                    self.raw.as_ptr(),
                    adapters.as_mut_ptr(),
                    count,
                    scales.as_mut_ptr(),
                )
            };
        }
    }

    /// Left to itself, llama.cpp chooses by the context's size, which changes as it grows.
    pub fn use_long_rope(&mut self, long: bool) {
        if let Some(short) = self.model.short_rope
            && self.long_rope.replace(long) != Some(long)
        {
            let _adapters = self.model.adapter_list.read();
            // SAFETY: the context and its adapters are live.
            unsafe { inferna_set_rope_length(self.raw.as_ptr(), short as u32 + u32::from(long)) }
        }
    }

    /// llama.cpp asserts on an id that is out of range.
    fn id(&self, slot: Slot) -> sys::llama_seq_id {
        assert!(slot < self.slots);
        slot as sys::llama_seq_id
    }

    fn memory(&mut self) -> sys::llama_memory_t {
        // SAFETY: the context is live.
        unsafe { sys::llama_get_memory(self.raw.as_ptr()) }
    }

    /// Here an entry starts at a position. If there are `vectors`, they go in as the tokens' own.
    pub fn decode(
        &mut self,
        forward: Forward<'_>,
        entries: &[BatchEntry<'_>],
        vectors: Option<&mut [f32]>,
    ) -> Result<(), DecodeError> {
        let (mut tokens, mut positions, mut ids, mut wanted) = (vec![], vec![], vec![], vec![]);
        self.rows.clear();
        for entry in entries {
            if let Some(table) = self.model.learned_positions
                && entry.start + entry.tokens.len() > table
            {
                return Err(DecodeError::Failed(format!(
                    "the model has only {table} positions"
                )));
            }
            tokens.extend(entry.tokens.iter().map(|&token| token as sys::llama_token));
            positions.extend((entry.start as sys::llama_pos..).take(entry.tokens.len()));
            ids.resize(tokens.len(), self.id(entry.slot));
            wanted.resize(tokens.len() - entry.outputs, 0);
            self.rows.push(wanted.len()..tokens.len());
            wanted.resize(tokens.len(), 1);
        }
        let context = self.raw.as_ptr();
        // SAFETY: the context is live.
        assert!(tokens.len() <= unsafe { sys::llama_n_batch(context) } as usize);
        let mut id_lists: Vec<_> = ids.iter_mut().map(std::ptr::from_mut).collect();
        let mut id_counts = vec![1; tokens.len()];
        assert!(
            vectors
                .as_ref()
                .is_none_or(|vectors| vectors.len() == tokens.len() * self.model.width())
        );
        let batch = sys::llama_batch {
            n_tokens: tokens.len() as i32,
            token: if vectors.is_some() {
                null_mut()
            } else {
                tokens.as_mut_ptr()
            },
            embd: vectors.map_or(null_mut(), <[f32]>::as_mut_ptr),
            pos: positions.as_mut_ptr(),
            n_seq_id: id_counts.as_mut_ptr(),
            seq_id: id_lists.as_mut_ptr(),
            logits: wanted.as_mut_ptr(),
        };
        let adapters = self.model.adapter_list.read();
        // SAFETY: every array has `n_tokens` entries, and outlives the call.
        let status = forward
            .compute
            .run(forward.lease, forward.abandoned, || unsafe {
                let status = inferna_decode(context, &batch);
                sys::llama_synchronize(context);
                status
            });
        drop(adapters);
        self.outcome(status)
    }

    /// The chunk must be from this model's projector.
    pub fn decode_media(
        &mut self,
        forward: Forward<'_>,
        slot: Slot,
        position: usize,
        chunk: &Chunk,
    ) -> Result<(), DecodeError> {
        self.rows.clear();
        let adapters = self.model.adapter_list.read();
        // SAFETY: the context is live, and the id is in range.
        let status = forward
            .compute
            .run(forward.lease, forward.abandoned, || unsafe {
                let status = chunk.decode(self.raw.as_ptr(), position, self.id(slot));
                sys::llama_synchronize(self.raw.as_ptr());
                status
            });
        drop(adapters);
        self.outcome(status)
    }

    fn outcome(&mut self, status: i32) -> Result<(), DecodeError> {
        if status == 0 {
            return Ok(());
        }
        self.rows.clear();
        let reason = inferna_runtime::take_error();
        Err(match status {
            1 => DecodeError::Failed("the cache has no room for this step".into()),
            2 => DecodeError::Aborted,
            _ => DecodeError::Failed(reason),
        })
    }

    /// The row borrows the context, so it cannot outlive the next decode.
    pub fn logits(&mut self, entry: usize, output: usize) -> &mut [f32] {
        let row = self.rows[entry]
            .clone()
            .nth(output)
            .expect("the entry asked for these logits") as i32;
        // SAFETY: the last step computed this row, which has a logit for each token.
        unsafe {
            let logits = sys::llama_get_logits_ith(self.raw.as_ptr(), row);
            assert!(!logits.is_null());
            std::slice::from_raw_parts_mut(logits, self.model.vocab_size())
        }
    }

    pub fn fork(&mut self, from: Slot, to: Slot, len: usize) {
        // SAFETY: the ids are in range and the KV cache is unified.
        unsafe {
            sys::llama_memory_seq_cp(self.memory(), self.id(from), self.id(to), 0, len as i32)
        }
    }

    pub fn truncate(&mut self, slot: Slot, len: usize) {
        // SAFETY: the id is in range.
        let done =
            unsafe { sys::llama_memory_seq_rm(self.memory(), self.id(slot), len as i32, -1) };
        assert!(done, "this cache cannot rewind");
    }

    pub fn clear(&mut self) {
        // SAFETY: the context is live.
        unsafe { sys::llama_memory_clear(self.memory(), false) }
    }

    pub fn scrub(&mut self) {
        // SAFETY: the context is live.
        unsafe { sys::llama_memory_clear(self.memory(), true) }
    }

    /// Copies out one slot, or with `None` all of them with their shared cells still shared.
    pub fn save(&mut self, slot: Option<Slot>, max_bytes: usize) -> Option<Vec<u8>> {
        let context = self.raw.as_ptr();
        let id = slot.map(|slot| self.id(slot));
        // SAFETY: the context is live, and the buffer has the size that it asked for.
        unsafe {
            let size = match id {
                Some(id) => sys::llama_state_seq_get_size(context, id),
                None => sys::llama_state_get_size(context),
            };
            let mut state = (size <= max_bytes).then(Vec::new)?;
            state.try_reserve_exact(size).ok()?;
            state.resize(size, 0);
            let written = match id {
                Some(id) => inferna_save_slot(context, state.as_mut_ptr(), size, id),
                None => sys::llama_state_get_data(context, state.as_mut_ptr(), size),
            };
            state.truncate(written);
            (written > 0).then_some(state)
        }
    }

    /// Takes bytes that `save` gave for this model and these settings.
    pub fn restore(&mut self, slot: Option<Slot>, state: &[u8]) -> bool {
        let context = self.raw.as_ptr();
        let bytes = state.as_ptr();
        let size = state.len();
        // SAFETY: the context is live, and llama.cpp reads no further than `size`.
        unsafe {
            0 < match slot {
                Some(slot) => inferna_restore_slot(context, bytes, size, self.id(slot)),
                None => sys::llama_state_set_data(context, bytes, size),
            }
        }
    }
}

impl Drop for Context {
    fn drop(&mut self) {
        // SAFETY: the context is ours, and its model is dropped after it.
        unsafe { sys::llama_free(self.raw.as_ptr()) }
    }
}

/// Sizes in bytes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
pub struct Buffers {
    /// The KV cache.
    pub cache: u64,
    /// Work space for one step, and its logits.
    pub compute: u64,
}
