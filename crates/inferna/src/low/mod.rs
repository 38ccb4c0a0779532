//! A model's parts, for programs that drive it themselves. [`Llm`](crate::Llm) is made of the same.

#[cfg(feature = "async")]
mod asynchronous;
mod batch;
mod context;
mod gguf;
mod ngrams;
pub mod sampling;
mod speculative;

#[cfg(feature = "async")]
pub use asynchronous::{AsyncContext, AsyncModel};
#[cfg(feature = "streaming")]
pub use asynchronous::{StreamConfig, TokenStream};
pub use batch::Batch;
pub use context::{Context, ContextParams};
pub use gguf::GgufContext;
pub use ngrams::NgramCache;
pub use speculative::{Speculative, SpeculativeParams};
