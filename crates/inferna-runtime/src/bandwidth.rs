//! Measures how fast a device reads its memory, which bounds the speed of decoding.

use std::hint::black_box;
use std::time::Instant;

use inferna_core::{Error, Result};
use llama_cpp_sys_2 as sys;

use crate::{Device, Placement};

/// Several times the largest caches.
const MOST_BYTES: usize = 1 << 30;
const ROUNDS: usize = 8;
/// Some cores read this many distant places at once faster than they read one.
const STREAMS: usize = 4;
const ROW: usize = 4096;

/// Bytes a second, at best, that `threads` read from main memory.
pub fn host_bandwidth(threads: usize) -> f64 {
    let bytes = MOST_BYTES.min(crate::available_memory() / 2);
    let each = (bytes / 64 / threads / STREAMS).max(1);
    let lines = vec![[1u64; 8]; each * STREAMS * threads];
    let _lease = Placement::CPU.resources().lease();
    let rate = |read: fn(&[[u64; 8]]) -> u64| {
        best_rate(size_of_val(&lines[..]), || {
            std::thread::scope(|scope| {
                for part in black_box(&lines).chunks(each * STREAMS) {
                    scope.spawn(move || black_box(read(part)));
                }
            })
        })
    };
    rate(read::<1>).max(rate(read::<STREAMS>))
}

/// Reads `N` equal parts side by side. A word of a cache line brings all of it.
fn read<const N: usize>(lines: &[[u64; 8]]) -> u64 {
    let each = lines.len() / N;
    let streams: [_; N] = std::array::from_fn(|index| &lines[index * each..][..each]);
    let words = (0..each).flat_map(|line| streams.map(|stream| stream[line][0]));
    words.fold(0, u64::wrapping_add)
}

/// Bytes a second, at best, at which a GPU multiplies a large matrix of 32-bit floats by a vector.
pub fn gpu_bandwidth(gpu: &Device) -> Result<f64> {
    // Some drivers bind no more than 128 MiB at once.
    let matrix_bytes = 4 * ROW * ROW;
    let count = (MOST_BYTES.min(gpu.free_memory / 2) / matrix_bytes).max(1);
    let _lease = Placement::on([gpu], false).resources().lease();
    // SAFETY: the context has room for the tensors and the graph, nothing is computed unless all
    // were allocated, and each thing is freed once, after its last use.
    let rate = unsafe {
        let context = sys::ggml_init(sys::ggml_init_params {
            mem_size: (2 * count + 1) * sys::ggml_tensor_overhead() + sys::ggml_graph_overhead(),
            mem_buffer: std::ptr::null_mut(),
            no_alloc: true,
        });
        let graph = sys::ggml_new_graph(context);
        let vector = sys::ggml_new_tensor_1d(context, sys::GGML_TYPE_F32, ROW as i64);
        for _ in 0..count {
            let matrix = sys::ggml_new_tensor_2d(context, sys::GGML_TYPE_F32, ROW as _, ROW as _);
            sys::ggml_build_forward_expand(graph, sys::ggml_mul_mat(context, matrix, vector));
        }
        let backend = sys::ggml_backend_dev_init(gpu.raw(), std::ptr::null());
        let buffer = match backend.is_null() {
            true => std::ptr::null_mut(),
            false => sys::ggml_backend_alloc_ctx_tensors(context, backend),
        };
        let mut failed = buffer.is_null();
        let rate = (!failed).then(|| {
            sys::ggml_backend_buffer_clear(buffer, 0x3c);
            best_rate(count * matrix_bytes, || {
                failed |=
                    sys::ggml_backend_graph_compute(backend, graph) != sys::GGML_STATUS_SUCCESS
            })
        });
        sys::ggml_backend_buffer_free(buffer);
        sys::ggml_backend_free(backend);
        sys::ggml_free(context);
        rate.filter(|_| !failed)
    };
    rate.ok_or_else(|| {
        let reason = crate::take_error();
        Error::Engine(format!("cannot measure {}'s memory: {reason}", gpu.name))
    })
}

fn best_rate(bytes: usize, mut read: impl FnMut()) -> f64 {
    let round = |_| {
        let began = Instant::now();
        read();
        bytes as f64 / began.elapsed().as_secs_f64()
    };
    (0..ROUNDS).map(round).fold(0.0, f64::max)
}
