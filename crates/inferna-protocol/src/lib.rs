//! Other servers' wire types, to and from inferna's. Nothing here knows HTTP, or generates.
//!
//! This crate is a building block. Programs should depend on `inferna-server`, whose API is stable.

#![forbid(unsafe_code)]
// A field's meaning is the vendor's. The comments that there are go into the OpenAPI document.
#![allow(missing_docs)]

pub mod anthropic;
pub mod batch;
mod drawing;
mod error;
mod fields;
mod history;
pub mod infill;
mod keep_alive;
pub mod ollama;
pub mod openai;
mod request;
mod surrogates;
pub mod text;
pub mod webui;

pub use drawing::WITHHELD;
pub use error::{ApiError, Dialect};
pub use fields::{ExtraFields, read};
pub use history::note_unreadable;
pub use keep_alive::keep_alive;
pub use request::{
    Continuation, Frame, Prompt, Reply, ResponseMeta, TextRequest, Translate, Writer,
};
