//! Speech to text: whisper.cpp's networks on llama.cpp's ggml, with our own loop around them.
//!
//! This crate is a building block. Programs should depend on `inferna`, whose API is stable.

mod cutter;
mod file;
#[allow(unsafe_code)]
mod model;
mod rules;
mod search;
mod session;
mod transcript;
mod vocabulary;
mod window;
mod words;

pub use file::is_damaged;
pub use model::Model;
use session::Plan;
pub use session::Session;
pub use transcript::{Segment, Transcript, Word};
pub use vocabulary::Vocabulary;

/// The rate at which Whisper hears, in hertz.
pub const SAMPLE_RATE: u32 = 16_000;
/// whisper.cpp's version.
pub const VERSION: &str = env!("WHISPER_VERSION");

fn seconds(samples: usize) -> f64 {
    samples as f64 / f64::from(SAMPLE_RATE)
}
