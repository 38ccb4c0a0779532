use llama_cpp_sys_2::*;
use proptest::prelude::*;

use crate::graph::{Graph, Tensor, check_sets};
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
}
