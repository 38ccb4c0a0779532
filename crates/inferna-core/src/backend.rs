//! What the scheduler needs from an inference engine, as plain data.

use std::any::Any;
use std::sync::Arc;

use crate::{Lease, Resources, Result};

/// An index into a model's vocabulary.
pub type Token = u32;

/// Image and audio embeddings stand in a prompt as placeholder tokens with this bit set. The other
/// bits hash the content, so prefix caching treats multimodal input as it does text.
pub const MEDIA_BIT: Token = 1 << 31;

/// Whether this is a placeholder for multimodal input.
pub fn is_media(token: Token) -> bool {
    token & MEDIA_BIT != 0
}

/// Whether any of these numbers is NaN.
pub fn has_nan(values: &[f32]) -> bool {
    // Unlike `any`, this is vectorised.
    values.iter().fold(false, |found, x| found | x.is_nan())
}

/// An opaque value that belongs to the backend.
pub type Handle = Arc<dyn Any + Send + Sync>;

/// The placeholders of one image tile or audio clip, which the backend prefills all at once.
#[derive(Debug, Clone)]
pub struct MediaSpan {
    /// Their place in the prompt.
    pub cells: std::ops::Range<usize>,
    /// What fills them.
    pub media: Handle,
}

/// The LoRA adapters of a request.
#[derive(Debug, Clone, Default)]
pub struct Adapters {
    /// The same for the same weights and scales, and 0 for none.
    pub key: u64,
    /// Each adapter with its scale.
    pub scaled: Vec<(Handle, f32)>,
}

/// One of a backend's sequence ids.
pub type Slot = usize;

/// The size and abilities of a backend's KV cache.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct KvCacheShape {
    /// Token positions that all sequences share between them.
    pub cells: usize,
    /// The memory that it takes.
    pub bytes: usize,
    /// Sequences that can be in the KV cache at once.
    pub slots: usize,
    /// How far a sequence can go back.
    pub rollback: Rollback,
}

/// The earlier positions that a sequence can return to. Any sequence can be emptied.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Rollback {
    /// It can be forked at, or truncated to, any length.
    Anywhere,
    /// It can be truncated within its last step. A sliding window has dropped what is further back.
    LastStep,
    /// It can only be forked at its end, which keeps a recurrent state to go back to.
    Fork,
    /// It can only go on.
    Nowhere,
}

/// One sequence's tokens in a batch: a prefill chunk, or a decode token with any draft.
#[derive(Debug, Clone, Copy)]
pub struct BatchEntry<'a> {
    /// The sequence to extend.
    pub slot: Slot,
    /// The position of the first token, which is how many the KV cache already has.
    pub start: usize,
    /// The tokens to add.
    pub tokens: &'a [Token],
    /// How many of the last tokens' logits are wanted. A step wants at most `MAX_DRAFT` more than
    /// one for each slot.
    pub outputs: usize,
}

/// Why a step did not complete. Part of it may be in the KV cache.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum DecodeError {
    /// `abandoned` returned true.
    Aborted,
    /// The engine's account of the failure.
    Failed(String),
}

/// A model with its KV cache.
pub trait Backend {
    /// The KV cache as it is now.
    fn shape(&self) -> KvCacheShape;

    /// The devices that it computes on.
    fn resources(&self) -> &Resources;

    /// Runs one forward pass, as `llama_decode` does. `abandoned` is the abort callback.
    fn decode(
        &mut self,
        lease: &Lease,
        entries: &[BatchEntry<'_>],
        abandoned: &(dyn Fn() -> bool + Sync),
    ) -> Result<(), DecodeError>;

    /// Encodes a span, and adds it to the slot, which ends where it starts.
    fn decode_media(
        &mut self,
        lease: &Lease,
        slot: Slot,
        span: &MediaSpan,
    ) -> Result<(), DecodeError>;

    /// Sets the adapters of the steps that follow, for which the caller keeps them alive.
    fn use_adapters(&mut self, adapters: &Adapters);

    /// Chooses a LongRoPE model's long or short factors for the steps that follow.
    fn use_long_rope(&mut self, long: bool);

    /// Makes the results of the steps that follow the same, to the bit, however busy the machine is.
    fn set_reproducible(&mut self, reproducible: bool);

    /// One of the `outputs` of the last batch's entry at this index.
    fn logits(&mut self, entry: usize, output: usize) -> &mut [f32];

    /// Gives the empty slot `to` the first `len` cells of `from`, if [`Rollback`] allows.
    fn fork(&mut self, from: Slot, to: Slot, len: usize);

    /// Keeps the first `len` tokens of a slot, if [`Rollback`] allows.
    fn truncate(&mut self, slot: Slot, len: usize);

    /// Empties every slot, so that later cells are placed as in a new KV cache.
    fn clear(&mut self);

    /// As `clear`, and zeroes the cells. Attention gives a masked cell a weight of 0, which does not
    /// hide a NaN.
    fn scrub(&mut self);

    /// Copies a slot out of the KV cache, unless that takes more than `max_bytes`.
    fn save(&mut self, slot: Slot, max_bytes: usize) -> Option<Vec<u8>>;

    /// Fills an empty slot from `save`'s bytes. On failure the slot stays empty.
    fn restore(&mut self, slot: Slot, state: &[u8]) -> bool;

    /// Grows the KV cache towards `cells`, as far as memory allows, and keeps its contents.
    /// After an error the backend is unusable.
    fn grow(&mut self, cells: usize) -> Result<()>;
}

/// The side of a vocabulary that turns sampled tokens into text.
pub trait Tokenizer: Send + Sync {
    /// A token's bytes, which need not be whole characters. A special token gives its spelling.
    fn piece(&self, token: Token) -> Vec<u8>;

    /// Whether the token is a control token, which a reply's text leaves out.
    fn is_control(&self, token: Token) -> bool;

    /// The end-of-generation tokens, such as EOS.
    fn end_tokens(&self) -> &[Token];
}
