//! ggml's thread pools, one of each size that is in use.
//!
//! A graph never runs on fewer threads than its pool has, since the spare ones would spin.

use std::ptr::NonNull;
use std::sync::{Arc, Weak};

use inferna_core::{Error, Result, check_process, claim_process};
use llama_cpp_sys_2 as sys;
use parking_lot::Mutex;

use crate::{enter, take_error};

unsafe extern "C" {
    fn inferna_new_pool(params: &mut sys::ggml_threadpool_params) -> *mut sys::ggml_threadpool;
}

/// ggml's `GGML_MAX_N_THREADS`.
const MAX_THREADS: usize = 512;

/// The calling thread, and workers beside it.
pub(crate) struct Pool {
    raw: NonNull<sys::ggml_threadpool>,
    pub threads: usize,
}

// SAFETY: a pool belongs to no thread, and `Compute` lets one graph at a time run on it.
unsafe impl Send for Pool {}
// SAFETY: as above.
unsafe impl Sync for Pool {}

impl Pool {
    /// A pool for one model alone.
    pub fn private(threads: usize) -> Result<Arc<Self>> {
        enter()?;
        claim_process()?;
        assert!((1..=MAX_THREADS).contains(&threads));
        // SAFETY: the count is within ggml's limit, and the parameters are copied.
        let raw = unsafe {
            let mut params = sys::ggml_threadpool_params_default(threads as i32);
            // Spin for a few milliseconds, which covers sampling. The default spins for over 100.
            params.poll = 2;
            inferna_new_pool(&mut params)
        };
        let raw = NonNull::new(raw).ok_or_else(|| {
            let reason = take_error();
            Error::OutOfMemory(format!(
                "cannot start {threads} threads ({reason}); lower n_threads"
            ))
        })?;
        Ok(Arc::new(Self { raw, threads }))
    }

    /// The pool of this size that all holders of the CPU's lease use.
    pub fn shared(threads: usize) -> Result<Arc<Self>> {
        static POOLS: Mutex<Vec<Weak<Pool>>> = Mutex::new(Vec::new());
        claim_process()?;
        let mut pools = POOLS.lock();
        pools.retain(|pool| pool.strong_count() > 0);
        let mut live = pools.iter().filter_map(Weak::upgrade);
        if let Some(pool) = live.find(|pool| pool.threads == threads) {
            return Ok(pool);
        }
        Self::private(threads).inspect(|pool| pools.push(Arc::downgrade(pool)))
    }

    pub fn raw(&self) -> *mut sys::ggml_threadpool {
        self.raw.as_ptr()
    }

    /// Puts to sleep the shared pool that ran last, which would otherwise spin beside this one.
    pub fn take_over(self: &Arc<Self>) {
        static LAST: Mutex<Weak<Pool>> = Mutex::new(Weak::new());
        let last = std::mem::replace(&mut *LAST.lock(), Arc::downgrade(self));
        if let Some(last) = last.upgrade().filter(|last| !Arc::ptr_eq(last, self)) {
            // SAFETY: the pool is live. Its next graph wakes it.
            unsafe { sys::ggml_threadpool_pause(last.raw()) }
        }
    }
}

impl Drop for Pool {
    fn drop(&mut self) {
        // A fork has none of the threads to join.
        if check_process().is_ok() {
            // SAFETY: the pool is ours, and no graph is running on it.
            unsafe { sys::ggml_threadpool_free(self.raw()) }
        }
    }
}
