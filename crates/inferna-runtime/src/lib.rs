//! What the engines on llama.cpp's ggml share in a process: start-up, the CPU check, the log,
//! devices with their arbiters, and the thread pools that compute every graph on the CPU.
//!
//! This crate is a building block. Programs should depend on `inferna`, whose API is stable.

#![allow(unsafe_code)]

mod bandwidth;
mod compute;
mod devices;
mod ffi;
mod governor;
mod graph;
mod log;
mod machine;
mod meter;
mod placement;
mod pool;
mod selection;
mod startup;

pub use bandwidth::{gpu_bandwidth, host_bandwidth};
pub use compute::{Compute, Threads};
pub use devices::{Device, devices};
pub use ffi::{c_path, catch_panic, owned};
pub use log::{receive_log, take_error};
pub use machine::{available_memory, check_cpu, cpu_features, default_threads, uses_kernels};
pub use placement::Placement;
pub use selection::{check_devices, expect_gpus, select_gpus, speech_gpu};
pub use startup::{enter, version};
