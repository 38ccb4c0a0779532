//! The limits that a scheduler works within.

use std::time::Duration;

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
    /// Set for a model that is wholly on GPUs with memory of their own.
    pub gpu: Option<GpuCosts>,
}

/// What is dear on a GPU, and next to nothing on a CPU.
#[derive(Debug, Clone, Copy)]
pub struct GpuCosts {
    /// Finished sequences stay in the KV cache while no more cells than this are in use.
    pub resident_cells: usize,
    /// The time to swap one cell out to RAM, and back.
    pub copy_per_cell: Duration,
    /// What steps lose by changing their shape and changing it back. Until a shape repeats, each
    /// kernel is launched by itself, and not as part of a recorded graph.
    pub reshape: Duration,
}
