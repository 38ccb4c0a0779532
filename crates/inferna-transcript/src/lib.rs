//! What is done with the text of a recording once it is known: speakers' labels and subtitles.
//!
//! This crate is a building block. Programs should depend on `inferna`, whose API is stable.

#![forbid(unsafe_code)]

mod rttm;
mod segment;
mod speakers;
mod subtitles;
mod text;
mod transcript;

pub use segment::{Details, Segment, Word};
pub use speakers::{Turn, Turns};
pub use subtitles::{SubtitleFormat, SubtitleWriter};
pub use text::{is_unspaced, separator};
pub use transcript::Transcript;
