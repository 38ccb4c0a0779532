//! The threads that ggml runs one operation on.

use std::ffi::{c_int, c_void};
use std::ops::Range;

use llama_cpp_sys_2 as sys;

unsafe extern "C" {
    fn ggml_barrier(pool: sys::ggml_threadpool_t);
    fn ggml_threadpool_chunk_set(pool: sys::ggml_threadpool_t, value: c_int);
    fn ggml_threadpool_chunk_add(pool: sys::ggml_threadpool_t, value: c_int) -> c_int;
}

/// One thread's view of them. This is the start of ggml's `ggml_compute_params`.
#[repr(C)]
pub(crate) struct Team {
    index: c_int,
    size: c_int,
    pub work_bytes: usize,
    /// Shared by the whole team.
    pub work: *mut c_void,
    pub pool: sys::ggml_threadpool_t,
}

impl Team {
    pub fn size(&self) -> usize {
        self.size as usize
    }

    /// This thread's even part of `count` items.
    pub fn part(&self, count: usize) -> Range<usize> {
        let index = self.index as usize;
        count * index / self.size()..count * (index + 1) / self.size()
    }

    /// Waits for the whole team.
    pub fn meet(&self) {
        // SAFETY: a team exists only while its pool computes.
        unsafe { ggml_barrier(self.pool) }
    }

    /// Meets, then deals out `0..count` to whichever thread is free. Once for each operation.
    pub fn deal(&self, count: usize) -> impl Iterator<Item = usize> {
        if self.index == 0 {
            // SAFETY: as in `meet`.
            unsafe { ggml_threadpool_chunk_set(self.pool, self.size) };
        }
        self.meet();
        // SAFETY: as in `meet`.
        let later = std::iter::repeat_with(|| unsafe { ggml_threadpool_chunk_add(self.pool, 1) });
        let items = std::iter::once(self.index)
            .chain(later)
            .map(|item| item as usize);
        items.take_while(move |&item| item < count)
    }
}
