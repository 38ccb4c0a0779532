//! Speech to text: whisper.cpp's networks on llama.cpp's ggml, with our own loop around them.
//!
//! This crate is a building block. Programs should depend on `inferna`, whose API is stable.

mod file;
#[allow(unsafe_code)]
mod model;
mod plan;
mod rules;
mod search;
mod segmenter;
mod session;
mod time;
mod transcript;
mod vocabulary;
mod window;
mod words;

pub use file::is_damaged;
pub use model::Model;
pub use session::Session;
pub use time::SAMPLE_RATE;
use time::seconds;
pub use transcript::{Segment, Transcript, Word};
pub use vocabulary::Vocabulary;

/// whisper.cpp's version.
pub const VERSION: &str = env!("WHISPER_VERSION");
