//! Each kernel against ggml's own, in ggml's graphs, on random shapes and extreme values.

#![cfg(target_arch = "x86_64")]
#![allow(unsafe_code, clippy::undocumented_unsafe_blocks)]

use std::ptr::{null, null_mut};
use std::sync::{LazyLock, Mutex};

use inferna_kernels::Precision;
use llama_cpp_sys_2::*;
use proptest::prelude::*;
use proptest::test_runner::RngSeed;

/// Our buffer type, and pools of 1 to 3 threads. The lock also keeps two
/// tests' threads from spinning against each other.
static OURS: LazyLock<Mutex<(Option<usize>, [usize; 3])>> = LazyLock::new(|| unsafe {
    let buffer_type = inferna_kernels::install();
    ggml_cpu_init();
    let pools = [1, 2, 3].map(|threads| {
        let mut params = ggml_threadpool_params_default(threads);
        params.poll = 0;
        ggml_threadpool_new(&mut params) as usize
    });
    Mutex::new((buffer_type.map(|pointer| pointer as usize), pools))
});

struct Graph(*mut ggml_context);

impl Graph {
    fn new(no_alloc: bool) -> Self {
        Self(unsafe {
            ggml_init(ggml_init_params {
                mem_size: 64 << 20,
                mem_buffer: null_mut(),
                no_alloc,
            })
        })
    }

    fn tensor(&self, kind: ggml_type, shape: [usize; 3], values: &[f32]) -> *mut ggml_tensor {
        let [width, rows, depth] = shape.map(|size| size as i64);
        assert_eq!(values.len(), shape.iter().product());
        unsafe {
            let tensor = ggml_new_tensor_3d(self.0, kind, width, rows, depth);
            ggml_quantize_chunk(
                kind,
                values.as_ptr(),
                (*tensor).data,
                0,
                rows * depth,
                width,
                null(),
            );
            tensor
        }
    }

    /// Without a pool, ggml uses one thread and its own attention. Ours always divides its work
    /// as for three.
    fn compute(&self, result: *mut ggml_tensor, pool: Option<(usize, usize)>) -> Vec<f32> {
        let (threads, pool) = pool.unwrap_or((1, 0));
        unsafe {
            let graph = ggml_new_graph(self.0);
            ggml_build_forward_expand(graph, result);
            let mut plan = ggml_graph_plan(graph, threads as i32, pool as _);
            if pool != 0 {
                inferna_kernels::attend_on(Some((pool as _, 3)));
                plan.work_size += inferna_kernels::attention_work_bytes(&*result, 3);
            }
            let mut work = vec![u64::MAX; plan.work_size / 8 + 1];
            plan.work_data = work.as_mut_ptr().cast();
            let output = std::slice::from_raw_parts_mut(
                (*result).data.cast(),
                ggml_nelements(result) as usize,
            );
            output.fill(f32::NAN);
            assert_eq!(ggml_graph_compute(graph, &mut plan), GGML_STATUS_SUCCESS);
            assert!(!inferna_kernels::take_panic());
            std::slice::from_raw_parts((*result).data.cast(), ggml_nelements(result) as usize)
                .to_vec()
        }
    }
}

impl Drop for Graph {
    fn drop(&mut self) {
        unsafe { ggml_free(self.0) }
    }
}

#[derive(Debug, Clone, Copy)]
enum Values {
    Even,
    Outliers,
    /// Every value at the limit, with one sign or with both: the worst case for saturation.
    Full,
    Signs,
    Zero,
}

fn values() -> impl Strategy<Value = Values> {
    use Values::*;
    prop::sample::select(vec![
        Even, Even, Even, Outliers, Outliers, Full, Signs, Zero,
    ])
}

fn noise(kind: Values, count: usize, scale: f32, seed: &mut u64) -> Vec<f32> {
    let next = |_| {
        *seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
        let x = (*seed >> 40) as f32 / (1 << 23) as f32 - 1.0;
        scale
            * match kind {
                Values::Even => x,
                Values::Outliers => x.powi(31) + x / 50.0,
                Values::Full => 1.0,
                Values::Signs => x.signum(),
                Values::Zero => 0.0,
            }
    };
    (0..count).map(next).collect()
}

fn to_floats(tensor: *mut ggml_tensor) -> Vec<f32> {
    unsafe {
        let mut floats = vec![0.0; ggml_nelements(tensor) as usize];
        let convert = (*ggml_get_type_traits((*tensor).type_)).to_float.unwrap();
        convert((*tensor).data, floats.as_mut_ptr(), floats.len() as i64);
        floats
    }
}

proptest! {
    #![proptest_config(ProptestConfig { cases: 600, rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn products_match(
        kind in prop::sample::select(vec![GGML_TYPE_Q8_0, GGML_TYPE_Q4_K, GGML_TYPE_Q6_K]),
        precision in prop::sample::select(vec![Precision::Coarse, Precision::Fine]),
        // An odd number of groups takes the AVX2 kernels on any CPU.
        (width, groups, down) in (1..1500usize, 1..30usize, 1..3usize),
        across in prop_oneof![1..20usize, 32..45usize],
        (weight_values, input_values) in (values(), values()),
        scale in prop::sample::select(vec![1.0, -1.0, 1e-2, 1e5]),
        (threads, mut seed) in (1..4usize, any::<u64>()),
    ) {
        let (Some(buffer_type), pools) = &*OURS.lock().unwrap_or_else(|e| e.into_inner()) else {
            return Ok(());
        };
        let (graph, placed) = (Graph::new(false), Graph::new(true));
        let width = width.next_multiple_of(unsafe { ggml_blck_size(kind) } as usize);
        let rows = 8 * groups;
        let weights = graph.tensor(kind, [width, rows, 1], &noise(weight_values, width * rows, 1.0, &mut seed));
        let columns = noise(input_values, width * across * down, scale, &mut seed);
        let stored = graph.tensor(GGML_TYPE_F32, [width, down, across], &columns);
        let (theirs, ours) = unsafe {
            let input = ggml_permute(graph.0, stored, 0, 2, 1, 3);
            let packed = ggml_dup_tensor(placed.0, weights);
            let buffer = ggml_backend_alloc_ctx_tensors_from_buft(placed.0, *buffer_type as _);
            let spent = std::slice::from_raw_parts((*weights).data.cast::<u8>(), ggml_nbytes(weights)).to_vec();
            inferna_kernels::repacking(precision, || ggml_backend_tensor_set(packed, spent.as_ptr().cast(), 0, spent.len()));
            let ours = graph.compute(ggml_mul_mat(graph.0, packed, input), Some((threads, pools[threads - 1])));
            ggml_backend_buffer_free(buffer);
            (graph.compute(ggml_mul_mat(graph.0, weights, input), None), ours)
        };

        // ggml rounds the input to 8 bits. So may we, except for Q8_0 at the fine precision.
        let weights = to_floats(weights);
        let mut errors = [0.0; 2];
        for (index, (ours, theirs)) in ours.into_iter().zip(theirs).enumerate() {
            let row = &weights[index % rows * width..][..width];
            let column = index / rows;
            let column = &columns[(column % across * down + column / across) * width..][..width];
            let exact: f64 = row.iter().zip(column).map(|(&w, &x)| f64::from(w) * f64::from(x)).sum();
            let worst = f64::from(row.iter().map(|w| w.abs()).sum::<f32>() * scale.abs()) / 250.0;
            prop_assert!((f64::from(ours) - exact).abs() <= worst, "{ours} is not {exact}");
            prop_assert!(f64::from(ours - theirs).abs() <= 2.0 * worst, "{ours} is not {theirs}");
            errors[0] += (f64::from(ours) - exact).powi(2);
            errors[1] += (f64::from(theirs) - exact).powi(2);
        }
        if matches!((weight_values, input_values), (Values::Even, Values::Even | Values::Outliers)) && rows * across > 200 {
            let allowed = if (kind, precision) == (GGML_TYPE_Q8_0, Precision::Fine) { 0.02 } else { 1.1 };
            prop_assert!(errors[0].sqrt() <= allowed * errors[1].sqrt(), "{errors:?}");
        }
    }

    #[test]
    fn attention_matches(
        (key_size, value_size) in (1..5usize, 1..5usize).prop_map(|(k, v)| (32 * k, 32 * v)),
        (kv_heads, group, chunks) in (1..4usize, 1..9usize, 1..12usize),
        tokens in prop_oneof![Just(1usize), 1..70usize],
        // Cells belong to this many sequences in turn, after a prefix that they all share.
        (sequences, shared, biased) in (1..5usize, 0..200usize, any::<bool>()),
        (key_values, sharpness) in (values(), prop::sample::select(vec![0.1, 1.0, 30.0])),
        (threads, mut seed) in (1..4usize, any::<u64>()),
    ) {
        let (Some(_), pools) = &*OURS.lock().unwrap_or_else(|e| e.into_inner()) else {
            return Ok(());
        };
        let graph = Graph::new(false);
        let cells = 32 * chunks;
        let heads = kv_heads * group;
        let mut mask = noise(if biased { Values::Even } else { Values::Zero }, cells * tokens, 2.0, &mut seed);
        for (index, bias) in mask.iter_mut().enumerate() {
            let token = index / cells;
            let cell = index % cells;
            let own = cell < shared || cell % sequences == token % sequences;
            if !own || cell + tokens > cells + token {
                *bias = f32::NEG_INFINITY;
            }
        }
        let mask = graph.tensor(GGML_TYPE_F16, [cells, tokens, 1], &mask);
        let mut halves = |kind, shape: [usize; 3]| {
            graph.tensor(GGML_TYPE_F16, shape, &noise(kind, shape.iter().product(), 1.0, &mut seed))
        };
        let q = halves(Values::Even, [key_size, heads, tokens]);
        let k = halves(key_values, [key_size, kv_heads, cells]);
        let v = halves(Values::Even, [value_size, kv_heads, cells]);
        let [wide_q, wide_k, wide_v] = [q, k, v].map(|tensor| {
            let shape = [0, 1, 2].map(|axis| unsafe { (*tensor).ne[axis] } as usize);
            graph.tensor(GGML_TYPE_F32, shape, &to_floats(tensor))
        });
        let attend = |k, v, pool| unsafe {
            let [q, k, v] = [wide_q, k, v].map(|tensor| ggml_permute(graph.0, tensor, 0, 2, 1, 3));
            graph.compute(ggml_flash_attn_ext(graph.0, q, k, v, mask, sharpness, 0.0, 0.0), pool)
        };
        // With an F16 KV cache, ggml sums in half floats. From an F32 copy it is as exact as ours.
        let theirs = attend(wide_k, wide_v, None);
        let ours = attend(k, v, Some((threads, pools[threads - 1])));
        prop_assert_eq!(&ours, &attend(k, v, Some((1, pools[0]))));
        for (ours, theirs) in ours.into_iter().zip(theirs) {
            prop_assert!((ours - theirs).abs() < 1e-5 + 2e-5 * sharpness, "{ours} is not {theirs}");
        }
    }
}
