//! The part of inferna that knows no engine: requests, sampling, and the scheduler that batches
//! every caller into one generation loop.
//!
//! This crate is a building block. Programs should depend on `inferna`, whose API is stable.

#![forbid(unsafe_code)]

mod backend;
mod constraint;
mod engine;
mod error;
mod options;
mod progress;
mod request;
mod sampler;
mod scheduler;
mod shards;
mod text;
mod turns;

pub use backend::{Backend, CacheShape, DecodeError, Share, Slot, Token, Tokenizer};
pub use constraint::{Constraint, Grammar};
pub use engine::{Engine, Events, check_process};
pub use error::{Error, Result, nearest};
pub use options::{CacheType, GenerationOptions, LoadOptions, Options, SplitMode};
pub use progress::{OnProgress, Progress, Stage};
pub use request::{Event, FinishReason, Logprob, Request, Response, Stats, TokenLogprob};
pub use sampler::choose;
pub use scheduler::{Limits, MAX_DRAFT, Status};
pub use shards::shards;
