//! Reads pictures and recordings into what models take.
//!
//! This crate is a building block. Programs should depend on `inferna`, whose API is stable.

#![forbid(unsafe_code)]

mod picture;
mod recording;
mod resample;

pub use picture::Picture;
pub use recording::Recording;
pub use resample::Resampler;
