//! Model names to files: short names, Hugging Face downloads and the cache.
//!
//! This crate is a building block. Programs should depend on `inferna`, whose API is stable.

#![forbid(unsafe_code)]

mod atomic;
mod cache;
mod client;
mod download;
mod external;
mod files;
mod inventory;
mod kind;
mod name;
mod projectors;
mod records;
mod removal;
mod repo;
mod retry;
mod select;
mod settings;

pub use atomic::{AtomicFile, write_atomically, write_bytes};
pub use cache::{Conversions, Listing, RepoCache};
pub use client::Hub;
pub use external::{LmStudio, Ollama, OllamaModel, external_models};
pub use files::{files_in, lock};
pub use inventory::{CachedModel, cached_models, models_in};
pub use kind::Kind;
pub use name::{Source, short_names};
pub use projectors::{pick_projector, projector_beside};
pub use records::{Records, stamp};
pub use removal::remove;
pub use repo::Repo;
pub use select::{DEFAULT_TYPE, PROJECTOR, gguf_types, pick_gguf};
pub use settings::{Settings, expand_home};
