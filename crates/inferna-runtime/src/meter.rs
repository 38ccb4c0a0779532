//! Measures how long a pool's threads are kept off the CPU.
//!
//! ggml's threads spin at their barriers and never sleep inside a graph. So any time that passes
//! on the wall clock, and not on a thread's own, is time that the system gave to something else.

use std::ffi::{c_int, c_void};
use std::ptr::{NonNull, null_mut};
use std::time::{Duration, Instant};

use cpu_time::ThreadTime;
use llama_cpp_sys_2 as sys;
use parking_lot::Mutex;

use crate::catch_panic;
use crate::pool::Pool;

/// ggml's `GGML_N_TASKS_MAX`.
const EVERY_THREAD: c_int = -1;

/// How far a thread's clock may lag. Windows adds to it only at its timer's ticks.
const TICK: Duration = Duration::from_millis(if cfg!(windows) { 16 } else { 0 });

/// Each thread's wall clock and CPU clock, read together.
pub(crate) struct Clocks(Vec<Mutex<Option<(Instant, Duration)>>>);

impl Clocks {
    /// The time that the threads have spent off the CPU since `earlier`, added up.
    pub fn off_cpu_since(&self, earlier: &Self) -> Duration {
        let (mut wall, mut cpu) = (Duration::ZERO, Duration::ZERO);
        for (now, then) in self.0.iter().zip(&earlier.0) {
            if let Some((now, then)) = now.lock().zip(*then.lock()) {
                wall += now.0 - then.0;
                cpu += now.1.saturating_sub(then.1) + TICK;
            }
        }
        wall.saturating_sub(cpu)
    }
}

unsafe extern "C" fn read_own(
    _: *mut sys::ggml_tensor,
    thread: c_int,
    _: c_int,
    target: *mut c_void,
) {
    // A thread that gives no reading is left out of the sum.
    let _ = catch_panic(|| {
        // SAFETY: `Meter::read` points the target at clocks that outlive its graph.
        let clocks = unsafe { &**target.cast::<*const Clocks>() };
        let cpu = ThreadTime::try_now().ok();
        *clocks.0[thread as usize].lock() = cpu.map(|cpu| (Instant::now(), cpu.as_duration()));
    });
}

/// A graph of one node, in which each thread reads its own clocks.
pub(crate) struct Meter {
    context: NonNull<sys::ggml_context>,
    graph: *mut sys::ggml_cgraph,
    target: *mut *const Clocks,
}

// SAFETY: it owns all that it points to, and belongs to no thread.
unsafe impl Send for Meter {}

impl Meter {
    pub fn new() -> Self {
        // SAFETY: the context has room for the graph and one small tensor, whose data holds the
        // pointer to the clocks.
        unsafe {
            let context = sys::ggml_init(sys::ggml_init_params {
                mem_size: sys::ggml_graph_overhead_custom(4, false)
                    + 2 * sys::ggml_tensor_overhead()
                    + 256,
                mem_buffer: null_mut(),
                no_alloc: false,
            });
            let target = (*sys::ggml_new_tensor_1d(context, sys::GGML_TYPE_I64, 1)).data;
            let kind = sys::GGML_TYPE_F32;
            let tasks = EVERY_THREAD;
            let node = sys::ggml_custom_4d(
                context,
                kind,
                1,
                1,
                1,
                1,
                null_mut(),
                0,
                Some(read_own),
                tasks,
                target,
            );
            let graph = sys::ggml_new_graph_custom(context, 4, false);
            sys::ggml_build_forward_expand(graph, node);
            Self {
                context: NonNull::new(context).expect("ggml aborts if it cannot allocate"),
                graph,
                target: target.cast(),
            }
        }
    }

    /// # Safety
    /// Nothing else is using the pool.
    pub unsafe fn read(&mut self, pool: &Pool) -> Clocks {
        let clocks = Clocks((0..pool.threads).map(|_| Mutex::new(None)).collect());
        // SAFETY: the caller's promise. The node needs no work space.
        unsafe {
            self.target.write(&raw const clocks);
            let mut plan = sys::ggml_graph_plan(self.graph, pool.threads as i32, pool.raw());
            sys::ggml_graph_compute(self.graph, &raw mut plan);
        }
        clocks
    }
}

impl Drop for Meter {
    fn drop(&mut self) {
        // SAFETY: the context is ours.
        unsafe { sys::ggml_free(self.context.as_ptr()) }
    }
}
