//! Decodes images and audio into what models take, and encodes both.
//!
//! This crate is a building block. Programs should depend on `inferna`, whose API is stable.

#![forbid(unsafe_code)]

mod encode;
mod picture;
mod recording;
mod resample;
mod wav;

pub use encode::{animate, parameters};
pub use picture::Picture;
pub use recording::Recording;
pub use resample::Resampler;
pub use wav::{WavWriter, to_pcm16};
