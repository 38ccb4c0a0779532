use std::ptr::null_mut;

use llama_cpp_sys_2::*;
use proptest::prelude::*;

use crate::graph::{Graph, check_sets, to_floats};
use crate::values::{Values, noise, values};

proptest! {
    #![proptest_config(crate::cases(250))]

    #[test]
    fn attention_matches(
        (key_size, value_size) in (1..5usize, 1..5usize).prop_map(|(k, v)| (32 * k, 32 * v)),
        (kv_heads, group, chunks) in (1..3usize, 1..9usize, 1..9usize),
        tokens in prop_oneof![Just(1usize), 1..70usize],
        // Cells belong to this many sequences in turn, after a prefix that they all share.
        (sequences, shared, biased) in (1..5usize, 0..200usize, any::<bool>()),
        (key_values, sharpness) in (values(), prop::sample::select(vec![0.1, 1.0, 30.0])),
        kind in prop::sample::select(vec![GGML_TYPE_F16, GGML_TYPE_Q8_0]),
        (has_sinks, masked) in (any::<bool>(), prop::bool::weighted(0.9)),
        soft_cap in prop::sample::select(vec![0.0, 0.0, 2.0, 50.0]),
        (threads, mut seed) in (1..4usize, any::<u64>()),
    ) {
        let Some(graph) = Graph::new() else { return Ok(()) };
        let (cells, heads) = (32 * chunks, kv_heads * group);
        let biases = if biased { Values::Even } else { Values::Zero };
        let mut mask = noise(biases, cells * tokens, 2.0, &mut seed);
        for (index, bias) in mask.iter_mut().enumerate() {
            let (token, cell) = (index / cells, index % cells);
            let own = cell < shared || cell % sequences == token % sequences;
            if !own || cell + tokens > cells + token {
                *bias = f32::NEG_INFINITY;
            }
        }
        let mask = graph.tensor(GGML_TYPE_F16, &[cells, tokens], &mask);
        let mut tensor = |kind, values, shape: &[usize]| {
            graph.tensor(kind, shape, &noise(values, shape.iter().product(), 1.0, &mut seed))
        };
        let q = tensor(GGML_TYPE_F32, Values::Even, &[key_size, heads, tokens]);
        let k = tensor(kind, key_values, &[key_size, kv_heads, cells]);
        let v = tensor(kind, Values::Even, &[value_size, kv_heads, cells]);
        let sinks = tensor(GGML_TYPE_F32, Values::Even, &[heads]);
        let attend = |k, v| unsafe {
            let [q, k, v] = [q, k, v].map(|tensor| ggml_permute(graph.context, tensor, 0, 2, 1, 3));
            let mask = if masked { mask } else { null_mut() };
            let result = ggml_flash_attn_ext(graph.context, q, k, v, mask, sharpness, 0.0, soft_cap);
            ggml_flash_attn_ext_add_sinks(result, if has_sinks { sinks } else { null_mut() });
            result
        };
        // ggml rounds its queries and sums to suit the cache. From an F32 copy it is as exact as ours.
        let wide = |tensor, size| graph.tensor(GGML_TYPE_F32, &[size, kv_heads, cells], &to_floats(tensor));
        let theirs = graph.theirs(attend(wide(k, key_size), wide(v, value_size)));
        check_sets(&graph, attend(k, v), &theirs, threads, 2e-5 + 2e-5 * sharpness);
    }
}
