//! Safe llama.cpp, as a backend for `inferna-core`.
//!
//! This crate is a building block. Programs should depend on `inferna`, whose API is stable.

#![allow(unsafe_code)]

mod adapter;
mod backend;
mod checksum;
mod context;
mod encoder;
mod ffi;
mod fit;
mod gguf;
mod gpu;
mod head;
mod header;
mod memory;
mod model;
mod offload;
mod positions;
mod projector;
mod quantize;
mod requantize;
mod rope;
mod schema;
mod seeded;
mod segments;
mod signature;
mod spacing;
mod speaker;
mod specials;
mod table;
mod templates;
mod vocab;

pub use adapter::Adapter;
pub use backend::LlamaBackend;
pub use context::Buffers;
pub use encoder::Encoder;
pub use fit::{Fit, Footprint};
pub use gguf::{Gguf, TensorInfo};
pub use head::{HEAD_KEY, Head, normalized};
pub use header::{Header, RERANK_TEMPLATE_KEY, TEMPLATE_KEY, TOKENIZER_KEY};
pub use model::Model;
pub use offload::{Companions, GPU_RESERVE, Offload};
pub use projector::{InputChunk, Projector, Signal};
pub use quantize::{FileType, TensorEntry, TensorType};
pub use requantize::quantize_file;
pub use schema::schema_to_gbnf;
pub use seeded::{WeightType, gguf_header};
pub use spacing::SpacingRules;
pub use speaker::Speaker;
pub use templates::{builtin_templates, render_builtin};
pub use vocab::Marker;
