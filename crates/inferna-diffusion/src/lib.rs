//! Requests for pictures and video, and the client of the program that draws them.
//!
//! This crate is a building block. Programs should depend on `inferna`, whose API is stable.

#![forbid(unsafe_code)]

mod family;
mod plan;
mod process;
mod refusals;
pub mod wire;
mod worker;

pub use family::Family;
pub use plan::{Plan, Sources, size};
pub use process::set_bundled_worker;
pub use worker::{Job, Worker};
