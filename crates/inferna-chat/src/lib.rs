//! Turns a conversation into the text of a prompt.
//!
//! This crate is a building block. Programs should depend on `inferna`, whose API is stable.

#![forbid(unsafe_code)]

mod format;
mod guard;
mod jinja;
mod message;
mod tojson;

pub use format::{ChatFormat, Renderer, Variables};
pub use guard::{Guard, Parts};
pub use jinja::Jinja;
pub use message::{Message, Role};
