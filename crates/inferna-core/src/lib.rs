//! The part of inferna that knows no engine: requests, sampling, and the scheduler that batches
//! every caller into one generation loop.
//!
//! This crate is a building block. Programs should depend on `inferna`, whose API is stable.

#![forbid(unsafe_code)]

mod arbiter;
mod backend;
mod combine;
mod constraint;
mod engine;
mod error;
mod options;
mod packer;
mod process;
mod progress;
mod reply;
mod request;
mod sampler;
mod scheduler;
mod secrets;
mod shards;
mod text;
mod values;

pub use arbiter::{Arbiter, Lease, Resources};
pub use backend::{
    Adapters, Backend, CacheShape, DecodeError, Handle, MEDIA_BIT, Share, Slot, Span, Token,
    Tokenizer, has_nan, is_media,
};
pub use combine::{Either, Prefixed};
pub use constraint::{Constraint, Grammar};
pub use engine::{Engine, Events};
pub use error::{Error, Result, nearest};
pub use options::*;
pub use packer::{Encode, MAX_PACKED, Packer, Passage};
pub use process::{check_process, claim_process};
pub use progress::{OnProgress, Progress, Stage};
pub use reply::{Markup, Piece, Reader};
pub use request::{
    Delta, Event, FinishReason, Logprob, Request, Response, Stats, Task, TokenLogprob, ToolCall,
};
pub use sampler::{Filter, Sampler, choose, fresh_seed, likeliest};
pub use scheduler::{DraftModel, Limits, MAX_DRAFT, Status, common_prefix, look_up};
pub use secrets::without_secrets;
pub use shards::shards;
pub use text::ReplyText;
pub use values::{check_values, count_values};
