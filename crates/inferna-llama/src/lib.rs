//! Safe llama.cpp, as a backend for `inferna-core`.
//!
//! This crate is a building block. Programs should depend on `inferna`, whose API is stable.

#![allow(unsafe_code)]

mod backend;
mod context;
mod devices;
mod gbnf;
mod header;
mod log;
mod machine;
mod model;
mod quantize;
mod runtime;
mod templates;
mod vocab;

pub use backend::LlamaBackend;
pub use devices::{Device, check_devices, devices};
pub use gbnf::Gbnf;
pub use header::Header;
pub use machine::{available_memory, cpu_features, default_threads, uses_kernels};
pub use model::Model;
pub use quantize::{FileType, TensorType, quantize_file};
pub use runtime::version;
pub use templates::{builtin_templates, render_builtin};
pub use vocab::Marker;
