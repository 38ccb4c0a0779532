//! Requests for images and video, and the client of the program that draws them.
//!
//! This crate is a building block. Programs should depend on `inferna`, whose API is stable.

#![forbid(unsafe_code)]

mod family;
mod inpainting;
mod plan;
mod process;
pub mod prompt;
mod refusals;
mod sources;
pub mod wire;
mod worker;

pub use family::Family;
pub use inpainting::MARKED;
pub use plan::{Plan, size};
pub use process::set_bundled_worker;
pub use sources::Sources;
pub use worker::{Job, Worker};
