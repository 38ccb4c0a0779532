//! Turns a conversation into the text of a prompt, and a reply into reasoning, text and calls.
//!
//! This crate is a building block. Programs should depend on `inferna`, whose API is stable.

#![forbid(unsafe_code)]

mod calls;
mod dialect;
mod escape;
mod format;
mod jinja;
mod lexicon;
mod media;
mod message;
mod parser;
mod thinking;
mod tojson;
mod tools;

pub use dialect::{Dialect, Opening};
pub use escape::{Escaper, Parts};
pub use format::{ChatFormat, RenderedPrompt, Renderer, Variables};
pub use jinja::Jinja;
pub use lexicon::Mark;
pub use media::Media;
pub use message::{Message, Role};
pub use tools::Tools;
