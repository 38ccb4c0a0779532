//! Speech to text: whisper.cpp's models on llama.cpp's ggml, with our own graphs and loop.
//!
//! This crate is a building block. Programs should depend on `inferna`, whose API is stable.

mod alignment;
#[allow(unsafe_code)]
mod batch;
mod file;
mod hallucination;
mod heard;
mod mel;
#[allow(unsafe_code)]
mod model;
mod plan;
mod provisional;
mod rules;
mod search;
mod segmenter;
mod session;
mod time;
mod vocabulary;
mod window;
mod words;

pub use file::is_damaged;
pub use model::Model;
pub use session::Session;
pub use time::SAMPLE_RATE;
use time::seconds;
pub use vocabulary::Vocabulary;

/// whisper.cpp's version.
pub const VERSION: &str = env!("WHISPER_VERSION");
