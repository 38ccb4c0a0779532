use llama_cpp_sys_2::*;
use proptest::prelude::*;

use crate::graph::{Graph, Tensor, bytes, check_sets};
use crate::values::{Values, noise};

fn floats(graph: &Graph, shape: &[usize], scale: f32, seed: &mut u64) -> Tensor {
    let values = noise(Values::Even, shape.iter().product(), scale, seed);
    graph.tensor(GGML_TYPE_F32, shape, &values)
}

#[track_caller]
fn check(graph: &Graph, result: Tensor, threads: usize, tolerance: f32) {
    check_sets(graph, result, &graph.theirs(result), threads, tolerance);
}

proptest! {
    #![proptest_config(crate::cases(100))]

    #[test]
    fn the_gated_delta_rule_matches(
        size in prop::sample::select(vec![16, 32, 64, 128]),
        (key_heads, group, tokens, sequences) in (1..3usize, 1..3usize, 1..9usize, 1..4usize),
        (threads, mut seed) in (1..4usize, any::<u64>()),
    ) {
        let Some(graph) = Graph::new() else { return Ok(()) };
        let heads = key_heads * group;
        let mut random = |width, heads, scale| floats(&graph, &[width, heads, tokens, sequences], scale, &mut seed);
        let [q, k] = [0; 2].map(|_| random(size, key_heads, (size as f32).powf(-0.5)));
        let (v, g, beta) = (random(size, heads, 1.0), random(1, heads, 0.3), random(1, heads, 1.0));
        let state = floats(&graph, &[size, size, heads, sequences], 1.0, &mut seed);
        let result = unsafe { ggml_gated_delta_net(graph.context, q, k, v, g, beta, state, 1) };
        check(&graph, result, threads, 1e-5);
    }

    #[test]
    fn gates_match(
        (kind, form) in (0..5usize, 0..3usize),
        width in prop::sample::select(vec![16, 40, 1024, 1040, 2880]),
        (rows, matrices) in (1..5usize, 1..3usize),
        scale in prop::sample::select(vec![0.01, 1.0, 12.0, 300.0]),
        (threads, mut seed) in (1..4usize, any::<u64>()),
    ) {
        let Some(graph) = Graph::new() else { return Ok(()) };
        let mut random = |width, scale| floats(&graph, &[width, rows, matrices], scale, &mut seed);
        let (x, gate, both, scalars) = (random(width, scale), random(width, 8.0), random(2 * width, scale.min(8.0)), random(1, 2.0));
        let (context, op) = (graph.context, [GGML_GLU_OP_SWIGLU, GGML_GLU_OP_GEGLU][kind % 2]);
        let result = unsafe {
            match kind {
                0 | 1 if form == 2 => ggml_glu_split(context, x, gate, op),
                0 | 1 => ggml_glu(context, both, op, form == 1),
                2 => ggml_swiglu_oai(context, x, gate, 1.702, 7.0),
                3 => ggml_gelu(context, x),
                _ => ggml_mul(context, x, scalars),
            }
        };
        // ggml looks GELU up in a table of 16-bit floats.
        check(&graph, result, threads, if kind % 2 == 1 { 3e-3 } else { 1e-5 });
    }

    #[test]
    fn the_short_convolution_and_its_window_match(
        channels in prop::sample::select(vec![16, 24, 48, 160]),
        (taps, tokens, sequences) in (prop::sample::select(vec![3, 4, 4, 4]), 1..40usize, 1..4usize),
        (threads, mut seed) in (1..4usize, any::<u64>()),
    ) {
        let Some(graph) = Graph::new() else { return Ok(()) };
        let history = floats(&graph, &[taps - 1, channels, sequences], 1.0, &mut seed);
        let new = floats(&graph, &[channels, tokens, sequences], 1.0, &mut seed);
        let filters = floats(&graph, &[taps, channels], 1.0, &mut seed);
        let window = unsafe { ggml_concat(graph.context, history, ggml_transpose(graph.context, new), 0) };
        check(&graph, window, threads, 0.0);
        check(&graph, unsafe { ggml_ssm_conv(graph.context, window, filters) }, threads, 1e-6);
    }

    #[test]
    fn long_rows_are_gathered(
        width in 16_000..40_000usize,
        rows in prop::collection::vec(0..3u32, 1..4),
        (threads, mut seed) in (1..4usize, any::<u64>()),
    ) {
        let Some(graph) = Graph::new() else { return Ok(()) };
        let table = floats(&graph, &[width, 3], 1.0, &mut seed);
        let indices = graph.empty(GGML_TYPE_I32, &[rows.len()]);
        bytes(indices).copy_from_slice(&Vec::from_iter(rows.iter().flat_map(|row| row.to_le_bytes())));
        check(&graph, unsafe { ggml_get_rows(graph.context, table, indices) }, threads, 0.0);
    }
}
