//! A scheduler's gauges and counters.

/// What an engine is doing, and has done since it was loaded.
#[derive(Debug, Clone, Default, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct Status {
    /// Requests in the batch.
    pub running: usize,
    /// Requests waiting for a place in it.
    pub waiting: usize,
    /// Tokens that the KV cache holds at its present size.
    pub context_size: usize,
    /// Tokens in the KV cache, shared ones counted once.
    pub context_used: usize,
    /// The memory that the KV cache takes at its present size.
    pub context_bytes: usize,
    /// The memory of the cached prefixes that are swapped out of the KV cache.
    pub prefix_cache_bytes: usize,
    /// Images, image tiles and audio clips that have been encoded.
    pub media_encoded: usize,
    /// Tokens that have been through the model.
    pub tokens_processed: usize,
    /// Steps that the model has run.
    pub steps: usize,
    /// Tokens that speculative decoding proposed.
    pub drafted_tokens: usize,
    /// Those of them that were accepted.
    pub accepted_tokens: usize,
    /// The most requests that shared one step.
    pub largest_batch: usize,
    /// How often a request was preempted because the KV cache was full.
    pub preemptions: usize,
}
