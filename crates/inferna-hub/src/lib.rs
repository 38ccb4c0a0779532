//! Model names to files: short names, Hugging Face downloads and the cache.
//!
//! This crate is a building block. Programs should depend on `inferna`, whose API is stable.

#![forbid(unsafe_code)]

mod atomic;
mod cache;
mod client;
mod download;
mod files;
mod inventory;
mod name;
mod select;
mod settings;

pub use atomic::{AtomicFile, write_atomically, write_bytes};
pub use cache::{Conversions, Listing, RepoCache};
pub use client::Hub;
pub use files::lock;
pub use inventory::{CachedModel, cached_models, remove};
pub use name::{Repo, Source, short_names};
pub use select::{
    DEFAULT_TYPE, PROJECTOR, gguf_types, pick_gguf, pick_projector, projector_beside,
};
pub use settings::Settings;
