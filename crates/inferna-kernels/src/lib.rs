//! Tuned CPU kernels, plugged into ggml without changing it: products with repacked weights,
//! attention, and the smaller operations that would otherwise take most of what time is left. Each
//! is written once, and compiled for every [`InstructionSet`], of which one is chosen at run time.
//!
//! This crate is a building block. Programs should depend on `inferna`, whose API is stable.

#![allow(unsafe_code)]

mod attention;
mod hook;
mod matmul;
mod ops;
mod team;
mod tensor;

use std::cell::Cell;
use std::ptr::null_mut;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize, Ordering};

use inferna_simd as isa;
use llama_cpp_sys_2 as sys;

pub use self::isa::InstructionSet;
use self::tensor::Tensor;

/// Adds our buffer type to ggml, and returns it if this CPU can run our kernels. That changes
/// nothing until `repacking` or `use_on` is used.
///
/// # Safety
/// The first call must come before ggml loads any model or computes any graph.
pub unsafe fn install() -> Option<sys::ggml_backend_buffer_type_t> {
    static TYPE: OnceLock<Option<usize>> = OnceLock::new();
    let address = TYPE.get_or_init(|| {
        #[cfg(target_arch = "x86_64")]
        if InstructionSet::best().is_some() {
            // SAFETY: this runs once, while nothing reads ggml's list of buffer types.
            return Some(unsafe { hook::inferna_kernels_install() } as usize);
        }
        None
    });
    address.map(|address| address as _)
}

/// How many bits of its input a product with Q8_0 weights keeps.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Precision {
    /// As few as ggml's 8, where that is faster.
    Coarse,
    /// 16. An encoder's outliers would otherwise make a text's vector vary with its batch.
    Fine,
}

/// Which weights to repack, and for which kernels.
#[derive(Debug, Clone, Copy)]
pub struct Repack {
    /// What their products are computed with.
    pub set: InstructionSet,
    /// For Q8_0.
    pub precision: Precision,
    /// Weights that would take the copy past this many bytes stay as they are in the file.
    pub most_bytes: usize,
    /// Whether experts are repacked, or stay as they are.
    pub experts: bool,
}

impl Repack {
    /// All that we have kernels for.
    pub fn all(set: InstructionSet, precision: Precision) -> Self {
        Self {
            set,
            precision,
            most_bytes: usize::MAX,
            experts: true,
        }
    }
}

thread_local! {
    /// While this thread loads a model for our kernels: what is left to repack, and the bytes done.
    static REPACKING: Cell<Option<(Repack, usize)>> = const { Cell::new(None) };
}

/// Runs `load` with llama.cpp's weights going to our buffer type where they can. Also returns the
/// bytes repacked, or `None` if repacking panicked and the weights are of no use.
///
/// # Safety
/// `load` must not need the data that it passes to `ggml_backend_tensor_set` again, unless that is
/// a mapped file: its pages are given back to the system.
pub unsafe fn repacking<T>(repack: Repack, load: impl FnOnce() -> T) -> (T, Option<usize>) {
    REPACKING.set(Some((repack, 0)));
    (load(), REPACKING.take().map(|(_, bytes)| bytes))
}

/// How the operations without repacked weights are computed.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Config {
    /// What they are computed with.
    pub set: InstructionSet,
    /// Sums are divided as for this many, so that they do not depend on how many there really are.
    pub threads: usize,
}

/// The pool whose graphs use all our kernels. Every thread reads these for every node, so they have
/// no lock.
static POOL: AtomicPtr<sys::ggml_threadpool> = AtomicPtr::new(null_mut());
static SET: AtomicUsize = AtomicUsize::new(0);
static THREADS: AtomicUsize = AtomicUsize::new(1);

/// Makes graphs on one pool, or none, use our kernels wherever they can.
///
/// Call it between graphs, and give each plan [`work_bytes`].
pub fn use_on(pool: Option<(sys::ggml_threadpool_t, Config)>) {
    if let Some((_, config)) = pool {
        SET.store(config.set.number(), Ordering::SeqCst);
        THREADS.store(config.threads, Ordering::SeqCst);
    }
    POOL.store(pool.map_or(null_mut(), |(pool, _)| pool), Ordering::SeqCst);
}

fn config_of(pool: sys::ggml_threadpool_t) -> Option<Config> {
    (pool == POOL.load(Ordering::SeqCst)).then(|| Config {
        set: InstructionSet::all()[SET.load(Ordering::SeqCst)],
        threads: THREADS.load(Ordering::SeqCst),
    })
}

/// The work space that a node needs under [`use_on`], beside what ggml plans for.
///
/// # Safety
/// The node's sources are live.
pub unsafe fn work_bytes(node: &sys::ggml_tensor, config: Config) -> usize {
    ops::work_bytes(Tensor(node), config)
}

static PANICKED: AtomicBool = AtomicBool::new(false);

/// Whether a kernel has panicked since the last call. Its graph went on, with wrong results.
pub fn take_panic() -> bool {
    PANICKED.swap(false, Ordering::SeqCst)
}
