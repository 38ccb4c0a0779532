use inferna_kernels::{InstructionSet, Precision, Repack};
use llama_cpp_sys_2::*;
use proptest::prelude::*;

use crate::graph::{Graph, Tensor, bytes, context, decode, to_floats};
use crate::values::{Values, noise, random, values};

const KINDS: [ggml_type; 11] = [
    GGML_TYPE_Q4_0,
    GGML_TYPE_Q5_0,
    GGML_TYPE_Q8_0,
    GGML_TYPE_Q8_0,
    GGML_TYPE_IQ4_NL,
    GGML_TYPE_MXFP4,
    GGML_TYPE_Q3_K,
    GGML_TYPE_Q4_K,
    GGML_TYPE_Q5_K,
    GGML_TYPE_Q6_K,
    GGML_TYPE_IQ4_XS,
];
/// Up to this many columns, a product takes the same steps for each whatever the others are.
const FEW: usize = 16;

fn kinds() -> impl Strategy<Value = ggml_type> {
    prop::sample::select(&KINDS)
}

fn block_size(kind: ggml_type) -> usize {
    unsafe { ggml_blck_size(kind) as usize }
}

/// Blocks are drawn from a few, since ggml quantizes slowly. With no `values` they are random bytes,
/// which use every code and scale.
fn weights(
    graph: &Graph,
    kind: ggml_type,
    shape: &[usize],
    values: Option<Values>,
    seed: &mut u64,
) -> Tensor {
    let (size, count) = (unsafe { ggml_type_size(kind) }, 64);
    let numbers = noise(
        values.unwrap_or(Values::Zero),
        count * block_size(kind),
        1.0,
        seed,
    );
    let pool = bytes(graph.tensor(kind, &[numbers.len()], &numbers));
    for block in pool.chunks_mut(size).filter(|_| values.is_none()) {
        let largest = |block: &[u8]| {
            decode(kind, block)
                .into_iter()
                .map(f32::abs)
                .max_by(f32::total_cmp)
        };
        while !(0.1..10.0).contains(&largest(block).unwrap()) {
            block.fill_with(|| random(seed) as u8);
        }
    }
    let tensor = graph.empty(kind, shape);
    for block in bytes(tensor).chunks_mut(size) {
        block.copy_from_slice(&pool[random(seed) as usize % count * size..][..size]);
    }
    tensor
}

/// Computes what `build` makes of a repacked copy.
fn repacked(
    graph: &Graph,
    weights: Tensor,
    (set, precision): (InstructionSet, Precision),
    threads: usize,
    build: impl Fn(Tensor) -> Tensor,
) -> Vec<f32> {
    unsafe {
        let placed = context(true);
        let packed = ggml_dup_tensor(placed, weights);
        let buffer = ggml_backend_alloc_ctx_tensors_from_buft(placed, graph.buffer_type);
        let spent = bytes(weights).to_vec();
        let load = || ggml_backend_tensor_set(packed, spent.as_ptr().cast(), 0, spent.len());
        let ((), done) = inferna_kernels::repacking(Repack::all(set, precision), load);
        assert_eq!(done, Some(spent.len()));
        let ours = graph.ours(build(packed), set, threads);
        ggml_backend_buffer_free(buffer);
        ggml_free(placed);
        ours
    }
}

/// A dot product, and the most that rounding its input to 8 bits, and its weights, can change it.
fn exact(kind: ggml_type, row: &[f32], column: &[f32]) -> [f64; 3] {
    let largest = |values: &[f32]| values.iter().map(|x| x.abs()).fold(0.0, f32::max);
    let total = |values: &[f32]| values.iter().map(|x| x.abs()).sum::<f32>();
    let blocks = || {
        row.chunks(block_size(kind))
            .zip(column.chunks(block_size(kind)))
    };
    let dot = row
        .iter()
        .zip(column)
        .map(|(&w, &x)| f64::from(w) * f64::from(x));
    let of_input: f32 = blocks().map(|(w, x)| total(w) * largest(x) / 250.0).sum();
    let of_weights: f32 = blocks().map(|(w, x)| largest(w) * total(x) / 125.0).sum();
    [dot.sum(), of_input.into(), of_weights.into()]
}

struct Case<'a> {
    graph: &'a Graph,
    weights: Tensor,
    precision: Precision,
    threads: usize,
    /// The most columns that use one matrix.
    columns: usize,
    exact: Vec<[f64; 3]>,
}

impl Case<'_> {
    /// Returns each set's error, as a multiple of ggml's.
    fn check(&self, build: impl Fn(Tensor) -> Tensor) -> Vec<f64> {
        let kind = unsafe { (*self.weights).type_ };
        let error = |results: &[f32]| {
            let squares = results
                .iter()
                .zip(&self.exact)
                .map(|(&x, exact)| (f64::from(x) - exact[0]).powi(2));
            squares.sum::<f64>().sqrt()
        };
        let theirs = error(&self.graph.theirs(build(self.weights)));
        let compute = |set, threads| {
            repacked(
                self.graph,
                self.weights,
                (set, self.precision),
                threads,
                &build,
            )
        };
        let reference = compute(InstructionSet::all()[0], 1);
        let check = |&set: &InstructionSet| {
            let ours = compute(set, self.threads);
            assert_eq!(ours.len(), self.exact.len());
            for (&ours, &[exact, of_input, of_weights]) in ours.iter().zip(&self.exact) {
                let worst = of_input + if self.columns > FEW { of_weights } else { 0.0 };
                assert!(
                    (f64::from(ours) - exact).abs() <= worst + 1e-20,
                    "{}: {ours} is not {exact}",
                    set.name()
                );
            }
            // Without VNNI, these take other steps.
            let wider = (kind, self.precision) == (GGML_TYPE_Q8_0, Precision::Coarse);
            let unrounded = self.columns > FEW && block_size(kind) == 256;
            assert!(
                ours == reference || (set.name() == "AVX2" && (wider || unrounded)),
                "{}",
                set.name()
            );
            error(&ours) / theirs
        };
        InstructionSet::all()[1..].iter().map(check).collect()
    }
}

proptest! {
    #![proptest_config(crate::cases(400))]

    #[test]
    fn products_match(
        (kind, fine) in (kinds(), any::<bool>()),
        (width, rows, down) in (1..1500usize, 1..150usize, 1..3usize),
        across in prop_oneof![1..20usize, 1..9usize, 32..45usize],
        (weight_values, input_values) in (prop::option::of(values()), values()),
        scale in prop::sample::select(vec![1.0, -1.0, 1e-2, 1e5]),
        (threads, mut seed) in (1..4usize, any::<u64>()),
    ) {
        let Some(graph) = Graph::new() else { return Ok(()) };
        let (width, columns) = (width.next_multiple_of(block_size(kind)), across * down);
        let weights = weights(&graph, kind, &[width, rows], weight_values, &mut seed);
        let input = noise(input_values, width * columns, scale, &mut seed);
        let stored = graph.tensor(GGML_TYPE_F32, &[width, down, across], &input);
        let floats = to_floats(weights);
        let exact = (0..columns).flat_map(|column| {
            let column = &input[(column % across * down + column / across) * width..][..width];
            floats.chunks(width).map(move |row| exact(kind, row, column))
        });
        let precision = if fine { Precision::Fine } else { Precision::Coarse };
        let case = Case { graph: &graph, weights, precision, threads, columns, exact: exact.collect() };
        let errors = case.check(|weights| unsafe {
            ggml_mul_mat(graph.context, weights, ggml_permute(graph.context, stored, 0, 2, 1, 3))
        });

        let usual = matches!((weight_values, input_values), (Some(Values::Even), Values::Even | Values::Outliers));
        let allowed = match kind {
            GGML_TYPE_Q8_0 if fine => 0.02,
            // The weights are rounded too.
            _ if columns > FEW && block_size(kind) == 256 => 2.0,
            _ => 1.15,
        };
        let enough = rows > 20 && columns > 10;
        prop_assert!(!(usual && enough) || errors.iter().all(|&error| error <= allowed), "{errors:?}");
    }

    #[test]
    fn products_with_experts_match(
        (kind, width, rows) in (kinds(), 1..600usize, 1..70usize),
        (experts, used, shares_input) in (1..9usize, 1..4usize, any::<bool>()),
        tokens in prop_oneof![1..4usize, 1..60usize],
        (threads, mut seed) in (1..4usize, any::<u64>()),
    ) {
        let Some(graph) = Graph::new() else { return Ok(()) };
        let (width, used) = (width.next_multiple_of(block_size(kind)), used.min(experts));
        let weights = weights(&graph, kind, &[width, rows, experts], None, &mut seed);
        let inputs = if shares_input { 1 } else { used };
        let input = noise(Values::Even, width * inputs * tokens, 1.0, &mut seed);
        let stored = graph.tensor(GGML_TYPE_F32, &[width, inputs, tokens], &input);
        // As in llama.cpp, a token's experts are the start of an order of them all.
        let orders = graph.empty(GGML_TYPE_I32, &[experts, tokens]);
        let (floats, mut expected, mut counts) = (to_floats(weights), Vec::new(), vec![0; experts]);
        for (token, order) in bytes(orders).chunks_mut(4 * experts).enumerate() {
            let first = random(&mut seed).min(random(&mut seed)) as usize / (u32::MAX as usize / experts + 1);
            for (index, id) in order.as_chunks_mut().0.iter_mut().enumerate().take(used) {
                let expert = (first + index) % experts;
                (*id, counts[expert]) = ((expert as i32).to_le_bytes(), counts[expert] + 1);
                let column = &input[(token * inputs + index % inputs) * width..][..width];
                let rows = floats.chunks(width).skip(expert * rows).take(rows);
                expected.extend(rows.map(|row| exact(kind, row, column)));
            }
        }
        let columns = counts.into_iter().max().unwrap();
        let case = Case { graph: &graph, weights, precision: Precision::Coarse, threads, columns, exact: expected };
        case.check(|weights| unsafe {
            let ids = ggml_view_2d(graph.context, orders, used as i64, tokens as i64, 4 * experts, 0);
            ggml_mul_mat_id(graph.context, weights, stored, ids)
        });
    }
}

/// Large enough for a thread to take several chunks, and to read each in several streams.
#[test]
fn a_large_product_is_the_same_for_any_threads_and_company() {
    let (Some(graph), Some(set)) = (Graph::new(), InstructionSet::best()) else {
        return;
    };
    let (width, rows, seed) = (1024, 5003, &mut 1);
    for kind in KINDS {
        let weights = weights(&graph, kind, &[width, rows], None, seed);
        let input = noise(Values::Even, width * 40, 1.0, seed);
        let product = |columns: usize, threads| {
            let input = graph.tensor(GGML_TYPE_F32, &[width, columns], &input[..width * columns]);
            let build = |weights| unsafe { ggml_mul_mat(graph.context, weights, input) };
            repacked(&graph, weights, (set, Precision::Coarse), threads, build)
        };
        let alone = product(1, 1);
        for (ours, row) in alone
            .iter()
            .zip(to_floats(weights).chunks(width))
            .step_by(7)
        {
            let [exact, worst, _] = exact(kind, row, &input[..width]);
            assert!((f64::from(*ours) - exact).abs() <= worst);
        }
        assert!(product(1, 3) == alone && product(FEW, 2)[..rows] == alone);
        assert!(product(40, 1) == product(40, 2));
        unsafe { ggml_reset(graph.context) };
    }
}

#[test]
fn a_nan_reaches_its_own_column_and_no_other() {
    let Some(graph) = Graph::new() else { return };
    for (kind, columns) in KINDS.into_iter().flat_map(|kind| [(kind, 3), (kind, 40)]) {
        let weights = weights(&graph, kind, &[512, 20], None, &mut 1);
        let mut input = noise(Values::Even, 512 * columns, 1.0, &mut 1);
        input[512 + 70] = f32::NAN;
        let input = graph.tensor(GGML_TYPE_F32, &[512, columns], &input);
        for &set in InstructionSet::all() {
            let build = |weights| unsafe { ggml_mul_mat(graph.context, weights, input) };
            let results = repacked(&graph, weights, (set, Precision::Coarse), 1, build);
            let wrong = results
                .iter()
                .enumerate()
                .find(|(at, x)| x.is_nan() != (at / 20 == 1));
            assert_eq!(wrong, None, "type {kind} on {}", set.name());
        }
    }
}
