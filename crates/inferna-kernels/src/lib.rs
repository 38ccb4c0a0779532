//! Tuned CPU kernels, plugged into ggml without changing it: products with repacked Q8_0, Q4_K and
//! Q6_K weights, and attention over an F16 KV cache. They need AVX2, and the products use AVX-512
//! where there is VNNI. Both are checked at run time.
//!
//! This crate is a building block. Programs should depend on `inferna`, whose API is stable.

#![allow(unsafe_code)]

#[cfg(target_arch = "x86_64")]
mod attention;
#[cfg(target_arch = "x86_64")]
mod hook;
#[cfg(target_arch = "x86_64")]
mod matmul;
#[cfg(target_arch = "x86_64")]
mod simd;
#[cfg(target_arch = "x86_64")]
mod team;

use std::cell::Cell;
use std::ptr::null_mut;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicBool, AtomicPtr, AtomicUsize, Ordering};

use llama_cpp_sys_2 as sys;

/// Whether this CPU can run our kernels.
pub fn is_supported() -> bool {
    #[cfg(target_arch = "x86_64")]
    {
        use std::arch::is_x86_feature_detected as has;
        has!("avx2") && has!("fma") && has!("f16c")
    }
    #[cfg(not(target_arch = "x86_64"))]
    false
}

/// Adds our buffer type to ggml, and returns it if this CPU can run our kernels. That changes
/// nothing until `repacking` or `attend_on` is used.
///
/// # Safety
/// The first call must come before ggml loads any model or computes any graph.
pub unsafe fn install() -> Option<sys::ggml_backend_buffer_type_t> {
    static TYPE: OnceLock<Option<usize>> = OnceLock::new();
    let address = TYPE.get_or_init(|| {
        #[cfg(target_arch = "x86_64")]
        if is_supported() {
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

thread_local! {
    /// While this thread loads a model for our kernels, the bytes repacked so far.
    static REPACKED: Cell<Option<(Precision, usize)>> = const { Cell::new(None) };
}

/// Runs `load` with llama.cpp's weights going to our buffer type where they can. Also returns the
/// bytes repacked, or `None` if repacking panicked and the weights are of no use.
///
/// # Safety
/// `load` must not need the data that it passes to `ggml_backend_tensor_set` again, unless that is
/// a mapped file: its pages are given back to the system.
pub unsafe fn repacking<T>(precision: Precision, load: impl FnOnce() -> T) -> (T, Option<usize>) {
    REPACKED.set(Some((precision, 0)));
    (load(), REPACKED.take().map(|(_, bytes)| bytes))
}

/// The pool whose graphs use our attention, and the number of threads that it divides its work for.
static ATTENTION_POOL: AtomicPtr<sys::ggml_threadpool> = AtomicPtr::new(null_mut());
static ATTENTION_THREADS: AtomicUsize = AtomicUsize::new(1);

/// Makes graphs on one pool, or none, use our attention where they can. It divides its work as for
/// the given number of threads, so its results do not depend on how many there really are.
///
/// Call it between graphs, and give each plan [`attention_work_bytes`].
pub fn attend_on(pool_and_threads: Option<(sys::ggml_threadpool_t, usize)>) {
    let (pool, threads) = pool_and_threads.unwrap_or((null_mut(), 1));
    ATTENTION_THREADS.store(threads, Ordering::SeqCst);
    ATTENTION_POOL.store(pool, Ordering::SeqCst);
}

/// The work space that our attention needs for a node. It is 0 for any other operation.
///
/// # Safety
/// The node's sources are live.
#[cfg_attr(not(target_arch = "x86_64"), expect(unused_variables))]
pub unsafe fn attention_work_bytes(node: &sys::ggml_tensor, threads: usize) -> usize {
    #[cfg(target_arch = "x86_64")]
    if node.op == sys::GGML_OP_FLASH_ATTN_EXT {
        return hook::attention(node).map_or(0, |attention| attention.work_bytes(threads));
    }
    0
}

static PANICKED: AtomicBool = AtomicBool::new(false);

/// Whether a kernel has panicked since the last call. Its graph went on, with wrong results.
pub fn take_panic() -> bool {
    PANICKED.swap(false, Ordering::SeqCst)
}
