//! What the scheduler needs from an inference engine, as plain data.

use crate::Result;

/// An index into a model's vocabulary.
pub type Token = u32;

/// One of a backend's sequence ids.
pub type Slot = usize;

/// The size and abilities of a backend's cache.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct CacheShape {
    /// Token positions that all sequences share between them.
    pub cells: usize,
    /// Sequences that can be in the cache at once.
    pub slots: usize,
    /// Whether any prefix of a sequence can be forked or returned to. Recurrent and
    /// sliding-window caches can only go on from their end.
    pub rewinds: bool,
}

/// One sequence's part of a step.
#[derive(Debug, Clone, Copy)]
pub struct Share<'a> {
    /// The sequence to extend.
    pub slot: Slot,
    /// The position of the first token.
    pub start: usize,
    /// The tokens to add.
    pub tokens: &'a [Token],
    /// How many of the last tokens' logits are wanted. A step wants at most `MAX_DRAFT` more than
    /// one for each slot.
    pub outputs: usize,
}

/// Why a step did not complete. Part of it may be in the cache.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum DecodeError {
    /// `abandoned` returned true.
    Aborted,
    /// The engine's account of the failure.
    Failed(String),
}

/// A model with its cache.
pub trait Backend {
    /// The cache as it is now.
    fn shape(&self) -> CacheShape;

    /// Runs one step. `abandoned` is asked often, and ends the step early by returning true.
    fn decode(
        &mut self,
        shares: &[Share<'_>],
        abandoned: &(dyn Fn() -> bool + Sync),
    ) -> Result<(), DecodeError>;

    /// One of the `outputs` of the last step's share at this index.
    fn logits(&mut self, share: usize, output: usize) -> &mut [f32];

    /// Gives the empty slot `to` the first `len` cells of `from`. Needs `rewinds`.
    fn fork(&mut self, from: Slot, to: Slot, len: usize);

    /// Keeps the first `len` tokens of a slot. Any length but 0 needs `rewinds`.
    fn truncate(&mut self, slot: Slot, len: usize);

    /// Empties every slot, so that later cells are placed as in a new cache.
    fn clear(&mut self);

    /// Copies a slot out of the cache, unless that takes more than `max_bytes`.
    fn save(&mut self, slot: Slot, max_bytes: usize) -> Option<Vec<u8>>;

    /// Fills an empty slot from `save`'s bytes. On failure the slot stays empty.
    fn restore(&mut self, slot: Slot, state: &[u8]) -> bool;

    /// Grows the cache towards `cells`, as far as memory allows, and keeps its contents.
    /// After an error the backend is unusable.
    fn grow(&mut self, cells: usize) -> Result<()>;
}

/// The side of a vocabulary that turns sampled tokens into text.
pub trait Tokenizer: Send + Sync {
    /// A token's bytes, which need not be whole characters. A control token gives its spelling.
    fn piece(&self, token: Token) -> Vec<u8>;

    /// Whether the token is markup, which a reply's text leaves out.
    fn is_control(&self, token: Token) -> bool;

    /// The tokens that end a reply.
    fn end_tokens(&self) -> &[Token];
}
