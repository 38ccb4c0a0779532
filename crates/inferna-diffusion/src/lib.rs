//! Requests for images and video, and the client of the program that draws them.
//!
//! This crate is a building block. Programs should depend on `inferna`, whose API is stable.

#![forbid(unsafe_code)]

mod defaults;
mod family;
mod inpainting;
mod parameters;
mod plan;
mod process;
pub mod prompt;
mod refusals;
mod sources;
pub mod tags;
pub mod wire;
mod worker;

pub use defaults::largest_size;
pub use family::{Family, Trait, is_named};
pub use inpainting::MARKED;
pub use parameters::Parameters;
pub use plan::{Plan, SOURCES, without_unused};
pub use process::set_bundled_worker;
pub use sources::Sources;
pub use worker::{Job, Worker};
