//! Safe llama.cpp, as a backend for `inferna-core`.
//!
//! This crate is a building block. Programs should depend on `inferna`, whose API is stable.

#![allow(unsafe_code)]

mod adapter;
mod backend;
mod context;
mod devices;
mod encoder;
mod gbnf;
mod gguf;
mod header;
mod log;
mod machine;
mod memory;
mod model;
mod positions;
mod projector;
mod quantize;
mod runtime;
mod schema;
mod segments;
mod speaker;
mod templates;
mod vocab;

pub use adapter::Adapter;
pub use backend::LlamaBackend;
pub use devices::{Device, check_devices, devices, expect_gpu, gpu_room};
pub use encoder::Encoder;
pub use gbnf::Gbnf;
pub use gguf::{Gguf, TensorInfo};
pub use header::Header;
pub use machine::{available_memory, check_cpu, cpu_features, default_threads, uses_kernels};
pub use memory::Buffers;
pub use model::Model;
pub use projector::{Projector, Signal, Stretch};
pub use quantize::{FileType, TensorType, quantize_file};
pub use runtime::version;
pub use schema::schema_to_gbnf;
pub use speaker::Speaker;
pub use templates::{builtin_templates, render_builtin};
pub use vocab::Marker;

/// What another engine on the same ggml needs.
pub mod shared {
    pub use crate::log::{receive, take_error};
    pub use crate::runtime::{c_path, enter, owned, thread_pool};
}
