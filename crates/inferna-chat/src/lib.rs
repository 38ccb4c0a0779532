//! Turns a conversation into the text of a prompt, and a reply into reasoning, text and calls.
//!
//! This crate is a building block. Programs should depend on `inferna`, whose API is stable.

#![forbid(unsafe_code)]

mod calls;
mod dialect;
mod format;
mod guard;
mod jinja;
mod lexicon;
mod media;
mod message;
mod reader;
mod thinking;
mod tojson;
mod tools;

pub use dialect::{Dialect, Opening};
pub use format::{ChatFormat, Renderer, Variables, Written};
pub use guard::{Guard, Parts};
pub use jinja::Jinja;
pub use lexicon::Mark;
pub use media::Media;
pub use message::{Message, Role};
pub use tools::Tools;
