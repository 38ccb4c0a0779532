//! Tuned CPU kernels, plugged into ggml without changing it: products with repacked Q8_0, Q4_K and
//! Q6_K weights, and attention over an F16 cache. They need AVX2, and the products use AVX-512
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
use std::sync::{OnceLock, RwLock};

use llama_cpp_sys_2 as sys;

/// How our kernels suit this CPU.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Fit {
    /// It cannot run them.
    Unsupported,
    /// It can, but ggml uses instructions with which the two have not been compared on its kind.
    Unmeasured,
    /// They are faster than ggml's on CPUs of its kind.
    Faster,
}

/// How our kernels suit this CPU.
pub fn fit() -> Fit {
    #[cfg(target_arch = "x86_64")]
    {
        use std::arch::is_x86_feature_detected as has;
        if has!("avx2") && has!("fma") && has!("f16c") {
            // SAFETY: these only return how ggml was built.
            let vnni = unsafe { sys::ggml_cpu_has_avx512_vnni() | sys::ggml_cpu_has_avx_vnni() };
            // Only AMD's CPUs have SSE4a.
            return match vnni == 0 || (has!("sse4a") && simd::has_avx512()) {
                true => Fit::Faster,
                false => Fit::Unmeasured,
            };
        }
    }
    Fit::Unsupported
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
        if fit() != Fit::Unsupported {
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
/// bytes repacked.
///
/// # Safety
/// `load` must not need the data that it passes to `ggml_backend_tensor_set` again, unless that is
/// a mapped file: its pages are given back to the system.
pub unsafe fn repacking<T>(precision: Precision, load: impl FnOnce() -> T) -> (T, usize) {
    REPACKED.set(Some((precision, 0)));
    (load(), REPACKED.take().map_or(0, |(_, bytes)| bytes))
}

/// The addresses of the thread pools whose graphs use our attention.
static POOLS: RwLock<Vec<usize>> = RwLock::new(Vec::new());

/// Makes every graph computed on `pool` use our attention where it can. The pool must be new, and
/// is never to be freed.
pub fn attend_on(pool: sys::ggml_threadpool_t) {
    POOLS.write().expect("no reader panics").push(pool as usize);
}
