//! One layer of a checkpoint, and its name in GGUF.

/// A linear layer or a norm, by its name in the checkpoint and in GGUF.
pub(crate) struct Module {
    pub theirs: String,
    pub ours: String,
    pub shape: Vec<usize>,
    pub bias: bool,
    /// The size of its heads, if their rows must be interleaved.
    pub rotary_head: Option<usize>,
}
