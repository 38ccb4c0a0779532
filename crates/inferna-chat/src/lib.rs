//! Turns a conversation into the text of a prompt, and a reply into reasoning, text and calls.
//!
//! This crate is a building block. Programs should depend on `inferna`, whose API is stable.

#![forbid(unsafe_code)]

mod binding;
mod calls;
mod dialect;
mod effort;
mod escape;
mod format;
mod frame;
mod jinja;
mod lexicon;
mod media;
mod message;
mod parser;
mod probe;
mod tags;
mod thinking;
mod tojson;
mod tools;
mod turns;

pub use binding::{Renderer, Spellings, Variables};
pub use dialect::{Dialect, Opening};
pub use escape::{Escaper, Parts};
pub use format::{ChatFormat, RenderedPrompt};
pub use jinja::Jinja;
pub use lexicon::Mark;
pub use media::Media;
pub use message::{Message, Role};
pub use tools::Tools;
