//! The threads that ggml runs one operation on.

use std::cell::Cell;
use std::ffi::{c_int, c_void};
use std::mem::offset_of;
use std::ops::Range;
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::atomic::Ordering;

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

// hook.cpp asserts the same offsets of ggml's struct.
const _: () = {
    assert!(offset_of!(Team, index) == 0 && offset_of!(Team, size) == 4);
    assert!(offset_of!(Team, work_bytes) == 8 && offset_of!(Team, work) == 16);
    assert!(offset_of!(Team, pool) == 24);
};

thread_local! {
    /// The barriers that this thread has passed in its present operation.
    static BARRIERS: Cell<usize> = const { Cell::new(0) };
}

impl Team {
    pub fn size(&self) -> usize {
        self.size as usize
    }

    /// Runs this thread's side of an operation that has this many barriers. If it panics, it still
    /// reaches the rest of them, or the other threads would spin for ever.
    pub fn operate(&self, barriers: usize, operation: impl FnOnce()) {
        BARRIERS.set(0);
        if catch_unwind(AssertUnwindSafe(operation)).is_err() {
            crate::PANICKED.store(true, Ordering::SeqCst);
            (BARRIERS.get()..barriers).for_each(|_| self.barrier());
        }
    }

    /// Static scheduling: this thread's even part of `count` items.
    pub fn static_chunk(&self, count: usize) -> Range<usize> {
        let index = self.index as usize;
        count * index / self.size()..count * (index + 1) / self.size()
    }

    /// Waits until every thread of the team has arrived.
    pub fn barrier(&self) {
        BARRIERS.set(BARRIERS.get() + 1);
        // SAFETY: a team exists only while its pool computes.
        unsafe { ggml_barrier(self.pool) }
    }

    /// Dynamic scheduling: waits at a barrier, then hands out `0..count` from an atomic counter.
    /// Call it once for each operation.
    pub fn dynamic_chunks(&self, count: usize) -> impl Iterator<Item = usize> {
        if self.index == 0 {
            // SAFETY: as in `barrier`.
            unsafe { ggml_threadpool_chunk_set(self.pool, self.size) };
        }
        self.barrier();
        // SAFETY: as in `barrier`.
        let later = std::iter::repeat_with(|| unsafe { ggml_threadpool_chunk_add(self.pool, 1) });
        let items = std::iter::once(self.index)
            .chain(later)
            .map(|item| item as usize);
        items.take_while(move |&item| item < count)
    }

    /// Guided scheduling: as `dynamic_chunks`, with ranges of `0..total`. Each round of them takes
    /// half of what is left, down to about `least` a thread, so threads end together at any speeds.
    pub fn guided_chunks(&self, total: usize, least: usize) -> impl Iterator<Item = Range<usize>> {
        let threads = self.size();
        let halvings = match threads {
            1 => 0,
            _ => (total / threads / least.max(1)).max(1).ilog2() as usize,
        };
        let start = move |round: usize| {
            if round > halvings {
                total
            } else {
                total - (total >> round)
            }
        };
        self.dynamic_chunks((halvings + 1) * threads)
            .map(move |item| {
                let (first, end) = (start(item / threads), start(item / threads + 1));
                let edge = |part: usize| first + (end - first) * part / threads;
                edge(item % threads)..edge(item % threads + 1)
            })
    }
}

#[cfg(test)]
mod tests {
    use std::ptr::null_mut;

    use super::*;

    /// An operation with two barriers, in which thread 1 panics between them.
    unsafe extern "C" fn faulty(
        _: *mut sys::ggml_tensor,
        index: c_int,
        size: c_int,
        pool: *mut c_void,
    ) {
        let team = Team {
            index,
            size,
            work_bytes: 0,
            work: null_mut(),
            pool: pool.cast(),
        };
        team.operate(2, || {
            team.barrier();
            assert_ne!(index, 1, "as arranged");
            team.barrier();
        });
    }

    #[test]
    fn a_panic_on_one_thread_strands_no_other() {
        // SAFETY: the context has room for the graph, whose node needs no work space.
        let status = unsafe {
            let context = sys::ggml_init(sys::ggml_init_params {
                mem_size: 1 << 20,
                mem_buffer: null_mut(),
                no_alloc: false,
            });
            let pool = sys::ggml_threadpool_new(&mut sys::ggml_threadpool_params_default(2));
            let kind = sys::GGML_TYPE_F32;
            let node = sys::ggml_custom_4d(
                context,
                kind,
                1,
                1,
                1,
                1,
                null_mut(),
                0,
                Some(faulty),
                2,
                pool.cast(),
            );
            let graph = sys::ggml_new_graph(context);
            sys::ggml_build_forward_expand(graph, node);
            let status = sys::ggml_graph_compute(graph, &mut sys::ggml_graph_plan(graph, 2, pool));
            sys::ggml_threadpool_free(pool);
            sys::ggml_free(context);
            status
        };
        assert_eq!(status, sys::GGML_STATUS_SUCCESS);
        assert!(crate::take_panic() && !crate::take_panic());
    }
}
