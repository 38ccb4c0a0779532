//! Decodes images and audio into what models take, and encodes both.
//!
//! This crate is a building block. Programs should depend on `inferna`, whose API is stable.

#![forbid(unsafe_code)]

mod convert;
mod decoder;
mod demux;
mod downmix;
mod encode;
mod encoder;
mod layer2;
mod picture;
mod picture_file;
mod recording;
mod resample;
mod sound;

pub use convert::Converter;
pub use encode::{animate, parameters};
pub use encoder::{AudioEncoder, AudioFormat, Ending};
pub use picture::Picture;
pub use recording::{Piece, Recording};
pub use resample::check_rate;
pub use sound::Sound;
