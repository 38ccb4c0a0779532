//! OpenAI's and Anthropic's wire types, to and from inferna's. Nothing here knows HTTP, or generates.
//!
//! This crate is a building block. Programs should depend on `inferna-server`, whose API is stable.

#![forbid(unsafe_code)]
// A field's meaning is the vendor's. The comments that there are go into the OpenAPI document.
#![allow(missing_docs)]

pub mod anthropic;
pub mod batch;
mod error;
mod fields;
pub mod openai;
mod request;
pub mod text;

pub use error::{ApiError, Dialect};
pub use fields::{ExtraFields, read};
pub use request::{Frame, Prompt, Reply, ResponseMeta, TextRequest, Translate, Writer};
