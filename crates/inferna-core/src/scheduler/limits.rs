//! The limits that a scheduler works within.

/// What an engine may use.
#[derive(Debug, Clone)]
pub struct Limits {
    /// The most cells that the KV cache may grow to.
    pub context: usize,
    /// The longest prompt and reply. It is less than `context` only for learned positions.
    pub max_len: usize,
    /// The longest sequence that a LongRoPE model computes with its short factors.
    pub short_rope: Option<usize>,
    /// The most tokens in one step.
    pub batch: usize,
    /// The most requests that may wait for a slot.
    pub queue: usize,
    /// Whether prefix caching is on.
    pub prefix_caching: bool,
    /// Whether n-gram speculative decoding is on.
    pub speculate: bool,
    /// RAM for sequences that are swapped out of the KV cache.
    pub snapshot_bytes: usize,
}
