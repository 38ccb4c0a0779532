//! The part of inferna that knows no engine: requests, sampling, and the scheduler that batches
//! every caller into one generation loop.
//!
//! This crate is a building block. Programs should depend on `inferna`, whose API is stable.

#![forbid(unsafe_code)]

mod arbiter;
mod backend;
mod batcher;
mod caller;
mod combine;
mod constraint;
mod engine;
mod error;
mod gap;
mod options;
mod process;
mod progress;
mod reply;
mod request;
mod sampler;
mod scheduler;
mod secrets;
mod shards;
mod text;
mod typed;
mod values;

pub use arbiter::{Arbiter, Lease, Resources};
pub use backend::{
    Adapters, Backend, BatchEntry, DecodeError, Handle, KvCacheShape, MEDIA_BIT, MediaSpan,
    Rollback, Slot, Token, Tokenizer, has_nan, is_media,
};
pub use batcher::{Batcher, Encode, MAX_PACKED, Passage};
pub use caller::Caller;
pub use combine::{Either, Prefixed};
pub use constraint::{Check, Constraint, Grammar};
pub use engine::{Engine, Events};
pub use error::{Error, Result, nearest};
pub use gap::Gap;
pub use options::*;
pub use process::{check_process, claim_process};
pub use progress::{OnProgress, Progress, Stage};
pub use reply::{Markup, OutputParser, Piece};
pub use request::{
    CallPart, Delta, Event, FinishReason, Logprob, Request, Response, Stats, Task, TokenLogprob,
    ToolCall,
};
pub use sampler::{Filter, Sampler, choose, fresh_seed, likeliest};
pub use scheduler::{DraftModel, GpuCosts, Limits, MAX_DRAFT, Status, common_prefix, ngram_lookup};
pub use secrets::without_secrets;
pub use shards::shards;
pub use text::ReplyText;
pub use values::{check_values, count_values, parse_json, unsign_zeros};
