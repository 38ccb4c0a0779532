//! Builds and computes small graphs.

use std::ptr::{null, null_mut};
use std::slice;
use std::sync::{LazyLock, Mutex, MutexGuard};

use inferna_kernels::{Config, InstructionSet};
use llama_cpp_sys_2::*;

pub type Tensor = *mut ggml_tensor;

/// Our buffer type, and pools of 1 to 3 threads.
struct Shared {
    buffer_type: Option<usize>,
    pools: [usize; 3],
}

/// The lock also keeps two tests' threads from spinning against each other.
static SHARED: LazyLock<Mutex<Shared>> = LazyLock::new(|| unsafe {
    let buffer_type = inferna_kernels::install().map(|pointer| pointer as usize);
    ggml_cpu_init();
    let pools = [1, 2, 3].map(|threads| {
        let mut params = ggml_threadpool_params_default(threads);
        params.poll = 0;
        ggml_threadpool_new(&mut params) as usize
    });
    Mutex::new(Shared { buffer_type, pools })
});

pub struct Graph {
    pub context: *mut ggml_context,
    pub buffer_type: ggml_backend_buffer_type_t,
    shared: MutexGuard<'static, Shared>,
}

pub fn context(no_alloc: bool) -> *mut ggml_context {
    unsafe {
        ggml_init(ggml_init_params {
            mem_size: 64 << 20,
            mem_buffer: null_mut(),
            no_alloc,
        })
    }
}

impl Graph {
    /// `None` on a CPU that we have no kernels for.
    pub fn new() -> Option<Self> {
        let shared = SHARED.lock().unwrap_or_else(|e| e.into_inner());
        Some(Self {
            buffer_type: shared.buffer_type? as _,
            context: context(false),
            shared,
        })
    }

    pub fn empty(&self, kind: ggml_type, shape: &[usize]) -> Tensor {
        let shape = Vec::from_iter(shape.iter().map(|&size| size as i64));
        unsafe { ggml_new_tensor(self.context, kind, shape.len() as i32, shape.as_ptr()) }
    }

    pub fn tensor(&self, kind: ggml_type, shape: &[usize], values: &[f32]) -> Tensor {
        assert_eq!(values.len(), shape.iter().product());
        let tensor = self.empty(kind, shape);
        unsafe {
            let (rows, width) = (ggml_nrows(tensor), (*tensor).ne[0]);
            ggml_quantize_chunk(
                kind,
                values.as_ptr(),
                (*tensor).data,
                0,
                rows,
                width,
                null(),
            );
        }
        tensor
    }

    /// With ggml's own kernels, on one thread.
    pub fn theirs(&self, result: Tensor) -> Vec<f32> {
        self.compute(result, None, 1)
    }

    /// Sums are always divided as for three threads.
    pub fn ours(&self, result: Tensor, set: InstructionSet, threads: usize) -> Vec<f32> {
        self.compute(result, Some(Config { set, threads: 3 }), threads)
    }

    fn compute(&self, result: Tensor, config: Option<Config>, threads: usize) -> Vec<f32> {
        let pool = self.shared.pools[threads - 1] as ggml_threadpool_t;
        inferna_kernels::use_on(config.map(|config| (pool, config)));
        unsafe {
            let graph = ggml_new_graph_custom(self.context, 32, false);
            ggml_build_forward_expand(graph, result);
            let mut plan = ggml_graph_plan(graph, threads as i32, pool);
            plan.work_size +=
                config.map_or(0, |config| inferna_kernels::work_bytes(&*result, config));
            let mut work = vec![u64::MAX; plan.work_size / 8 + 1];
            plan.work_data = work.as_mut_ptr().cast();
            bytes(result).fill(u8::MAX);
            assert_eq!(ggml_graph_compute(graph, &mut plan), GGML_STATUS_SUCCESS);
        }
        assert!(!inferna_kernels::take_panic());
        to_floats(result)
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        unsafe { ggml_free(self.context) }
    }
}

pub fn bytes<'a>(tensor: Tensor) -> &'a mut [u8] {
    unsafe { slice::from_raw_parts_mut((*tensor).data.cast(), ggml_nbytes(tensor)) }
}

pub fn decode(kind: ggml_type, bytes: &[u8]) -> Vec<f32> {
    unsafe {
        let traits = &*ggml_get_type_traits(kind);
        let Some(convert) = traits.to_float else {
            return Vec::from_iter(bytes.as_chunks().0.iter().copied().map(f32::from_le_bytes));
        };
        let mut floats = vec![0.0; bytes.len() / traits.type_size * traits.blck_size as usize];
        convert(
            bytes.as_ptr().cast(),
            floats.as_mut_ptr(),
            floats.len() as i64,
        );
        floats
    }
}

pub fn to_floats(tensor: Tensor) -> Vec<f32> {
    decode(unsafe { (*tensor).type_ }, bytes(tensor))
}

/// Checks the reference against ggml's result, each other set against the reference, and that the
/// number of threads changes no bit.
#[track_caller]
pub fn check_sets(graph: &Graph, result: Tensor, theirs: &[f32], threads: usize, tolerance: f32) {
    let mut expected = theirs.to_vec();
    for (index, &set) in InstructionSet::all().iter().enumerate() {
        let ours = graph.ours(result, set, threads);
        assert_eq!(ours.len(), expected.len());
        for (ours, expected) in ours.iter().zip(&expected) {
            let near = (ours - expected).abs() <= tolerance * expected.abs().max(1.0);
            assert!(near, "{}: {ours} is not {expected}", set.name());
        }
        if index == 0 {
            expected = ours;
        } else {
            assert!(ours == graph.ours(result, set, 1), "{}", set.name());
        }
    }
}
