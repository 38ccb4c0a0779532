//! Run language models on your own machine.
//!
//! Name a GGUF file, a Hugging Face folder, a hub id or a short name. One [`Llm`] serves any
//! number of threads and tasks, and batches their requests.
//!
//! ```
//! use inferna::{GenerationOptions, Llm, Message};
//!
//! let llm = Llm::load("smollm2:135m")?;
//! let options = GenerationOptions::new().temperature(0.0).max_tokens(20);
//! let reply = llm.chat(&[Message::user("What is the capital of France?")], &options)?;
//! assert!(reply.text.contains("Paris"));
//!
//! for chunk in llm.stream("Count to five.", &options)? {
//!     print!("{}", chunk?);
//! }
//! # Ok::<(), inferna::Error>(())
//! ```
//!
//! The async calls work on any executor. Dropping their future cancels the work.
//!
//! ```
//! use inferna::{GenerationOptions, Llm, LoadOptions};
//!
//! # pollster::block_on(async {
//! let builder = Llm::builder("smollm2:135m").options(LoadOptions::new().n_ctx(2048));
//! let llm = builder.load_async().await?;
//! let reply = llm.submit("Name a colour.", &GenerationOptions::new().max_tokens(8))?.await?;
//! assert!(reply.stats.generated_tokens <= 8);
//! # Ok::<(), inferna::Error>(())
//! # }).unwrap();
//! ```

#![forbid(unsafe_code)]

mod adapters;
mod agents;
mod batch;
mod blocking;
mod builder;
mod choices;
mod conversation;
#[doc(hidden)]
pub mod diagnostics;
mod draft;
pub mod embedding;
mod fitting;
mod gbnf;
mod generation;
mod grammars;
#[cfg(feature = "diffusion")]
pub mod images;
mod info;
mod llm;
mod loader;
mod lora;
mod low;
mod memory;
mod model;
pub mod models;
mod multimodal;
mod preprocessor;
mod prompt;
mod response_cache;
mod running;
mod scoring;
#[cfg(feature = "whisper")]
pub mod speech;
mod state;
mod template;

#[doc(hidden)]
pub use agents::{ToolRules, answer_rule, misfit, schema_fault, tool_rules};
pub use batch::Completions;
#[doc(hidden)]
pub use blocking::on_thread;
pub use builder::LlmBuilder;
pub use gbnf::json_schema_to_grammar;
pub use generation::{Chunks, Generation};
pub use inferna_chat::{Message, Role};
pub use inferna_core::{
    CacheType, CallPart, Delta, Error, FinishReason, GenerationOptions, LoadOptions, Logprob,
    Progress, Response, Result, RopeScaling, SplitMode, Stage, Stats, Status, Token, TokenLogprob,
    ToolCall,
};
pub use inferna_llama::TensorInfo;
pub use inferna_runtime::Device;
pub use info::{ChatFormats, ModelInfo, SystemInfo, system_info};
pub use llm::Llm;
pub use low::*;
pub use memory::{GpuEstimate, MemoryEstimate};
pub use model::{Model, ModelBuilder};
pub use prompt::Prompt;
pub use response_cache::ResponseCacheInfo;
pub use schemars;
pub use template::apply_chat_template;
