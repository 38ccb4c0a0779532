//! Reads pictures and recordings into what models take, and writes pictures.
//!
//! This crate is a building block. Programs should depend on `inferna`, whose API is stable.

#![forbid(unsafe_code)]

mod encode;
mod picture;
mod recording;
mod resample;

pub use encode::{animate, parameters};
pub use picture::Picture;
pub use recording::Recording;
pub use resample::Resampler;
