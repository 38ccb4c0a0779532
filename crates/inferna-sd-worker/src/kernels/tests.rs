//! Graphs as the engine builds them, computed by ggml alone and then with our jobs in them.

#![allow(clippy::undocumented_unsafe_blocks)]

use std::ptr::{NonNull, null, null_mut};

use diffusion_rs_sys::ggml_type::{GGML_TYPE_F16 as F16, GGML_TYPE_F32 as F32};
use diffusion_rs_sys::*;
use inferna_image_kernels::InstructionSet;

use super::job::Job;
use super::node::Node;

type Context = *mut ggml_context;
type Tensor = *mut ggml_tensor;

unsafe fn noise(c: Context, kind: ggml_type, shape: &[i64]) -> Tensor {
    unsafe {
        let defers = ggml_get_no_alloc(c);
        ggml_set_no_alloc(c, false);
        let tensor = ggml_new_tensor(c, kind, shape.len() as i32, shape.as_ptr());
        ggml_set_no_alloc(c, defers);
        let count = ggml_nelements(tensor);
        let values =
            Vec::from_iter((0..count).map(|index| (((index + count).pow(2) % 1009) as f32).sin()));
        ggml_quantize_chunk(
            kind,
            values.as_ptr(),
            (*tensor).data,
            0,
            count / shape[0],
            shape[0],
            null(),
        );
        tensor
    }
}

/// The last node's values, and how many nodes were ours and ggml's. Only the allocator rewrites.
unsafe fn compute(build: &dyn Fn(Context) -> Tensor, no_alloc: bool) -> (Vec<f32>, [usize; 2]) {
    unsafe {
        let c = ggml_init(ggml_init_params {
            mem_size: 1 << 26,
            mem_buffer: null_mut(),
            no_alloc,
        });
        let backend = ggml_backend_init_by_name(c"CPU".as_ptr(), null());
        let allocator = ggml_gallocr_new(ggml_backend_get_default_buffer_type(backend));
        let (graph, last) = (ggml_new_graph(c), build(c));
        ggml_build_forward_expand(graph, last);
        assert!(
            !no_alloc
                || ggml_gallocr_reserve(allocator, graph)
                    && ggml_gallocr_alloc_graph(allocator, graph)
        );
        assert_eq!(
            ggml_backend_graph_compute(backend, graph),
            ggml_status::GGML_STATUS_SUCCESS
        );
        let mut counts = [0; 2];
        for index in 0..ggml_graph_n_nodes(graph) {
            let node = Node(NonNull::new(ggml_graph_node(graph, index)).unwrap());
            counts[usize::from(Job::of(node).is_none())] += usize::from(node.computes());
        }
        let values =
            std::slice::from_raw_parts((*last).data.cast(), ggml_nelements(last) as usize).to_vec();
        ggml_gallocr_free(allocator);
        ggml_backend_free(backend);
        ggml_free(c);
        (values, counts)
    }
}

#[track_caller]
fn check(counts: [usize; 2], build: &dyn Fn(Context) -> Tensor) {
    let ((theirs, _), (ours, found)) = unsafe { (compute(build, false), compute(build, true)) };
    assert_eq!(found, counts, "the nodes that are ours and ggml's");
    let largest = theirs.iter().fold(0.0, |most, value| value.abs().max(most));
    // ggml rounds the input of quantized weights to 8 bits.
    let is_near = |(ours, theirs): (&f32, &f32)| (ours - theirs).abs() < 0.01 * largest;
    assert!(ours.iter().zip(&theirs).all(is_near));
}

/// This is one test, since the worker computes one graph at a time.
#[test]
fn a_rewritten_graph_gives_what_ggml_gives() {
    let best = InstructionSet::tuned().pop();
    super::enable(best.map_or(InstructionSet::SCALAR, |(_, set)| set));
    unsafe {
        convolutions();
        products();
        attention();
        norms_and_copies();
    }
}

unsafe fn convolutions() {
    unsafe {
        for convolve in [ggml_conv_2d, ggml_conv_2d_direct] {
            for [s, p, d] in [[1, 1, 1], [2, 0, 1], [1, 2, 2]] {
                check([1, 0], &|c| {
                    let x = noise(c, F32, &[7, 5, 6, 2]);
                    let x = ggml_upscale(c, x, 2, ggml_scale_mode::GGML_SCALE_MODE_NEAREST);
                    let x = convolve(c, noise(c, F16, &[3, 3, 6, 5]), x, s, 1, p, 1, d, 1);
                    let x = ggml_add_inplace(c, x, noise(c, F32, &[1, 1, 5]));
                    ggml_add(c, noise(c, F32, &(*x).ne), x)
                });
            }
        }
        for (images, z_stride, z_padding, counts) in
            [(1, 1, 0, [1, 0]), (2, 2, 0, [1, 0]), (1, 1, 1, [2, 2])]
        {
            check(counts, &|c| {
                let (w, x) = (
                    noise(c, F16, &[3, 3, 3, 4 * 5]),
                    noise(c, F32, &[9, 8, 5, 4 * images]),
                );
                let x = ggml_conv_3d(c, w, x, 4, 1, 1, z_stride, 1, 0, z_padding, 1, 1, 1);
                if images == 1 {
                    ggml_add_inplace(c, x, noise(c, F32, &[1, 1, 1, 5]))
                } else {
                    x
                }
            });
        }
    }
}

unsafe fn products() {
    use ggml_type::{GGML_TYPE_BF16, GGML_TYPE_Q4_K, GGML_TYPE_Q8_0};
    unsafe {
        let product =
            |c, kind| ggml_mul_mat(c, noise(c, kind, &[768, 33]), noise(c, F32, &[768, 33, 2]));
        for kind in [F32, F16, GGML_TYPE_BF16, GGML_TYPE_Q8_0, GGML_TYPE_Q4_K] {
            check([1, 0], &|c| {
                ggml_add_inplace(c, product(c, kind), noise(c, F32, &[33]))
            });
        }
        // A value for each token is no bias, though there are as many.
        check([2, 0], &|c| {
            ggml_add(c, product(c, F16), noise(c, F32, &[1, 33]))
        });
        // Nothing is joined to a result that is read twice, or to a sum that is written elsewhere.
        check([1, 2], &|c| {
            let x = product(c, F16);
            ggml_sub(c, ggml_add(c, x, noise(c, F32, &[33])), x)
        });
        check([1, 1], &|c| {
            ggml_add_inplace(c, noise(c, F32, &[33, 33, 2]), product(c, F16))
        });
    }
}

unsafe fn attention() {
    unsafe {
        let inputs = |c| [[24, 19, 4], [24, 21, 2], [24, 21, 2]].map(|shape| noise(c, F32, &shape));
        for mask in [None, Some([21, 1, 1]), Some([21, 19, 4])] {
            check([2, 0], &|c| {
                let [q, k, v] = inputs(c);
                let scores = ggml_scale_inplace(c, ggml_mul_mat(c, k, q), 0.3);
                let scores = mask.map_or(scores, |shape| {
                    ggml_add_inplace(c, scores, noise(c, F32, &shape))
                });
                ggml_mul_mat(
                    c,
                    ggml_cont(c, ggml_transpose(c, v)),
                    ggml_soft_max_inplace(c, scores),
                )
            });
        }
        check([1, 0], &|c| {
            let ([q, k, v], mask) = (inputs(c), noise(c, F16, &[21, 19]));
            ggml_flash_attn_ext(
                c,
                q,
                ggml_cast(c, k, F16),
                ggml_cast(c, v, F16),
                mask,
                0.3,
                0.0,
                0.0,
            )
        });
    }
}

unsafe fn norms_and_copies() {
    unsafe {
        let input = |c| noise(c, F32, &[36, 9, 18, 8]);
        check([1, 0], &|c| {
            let x = ggml_mul_inplace(
                c,
                ggml_group_norm(c, input(c), 6, 1e-6),
                noise(c, F32, &[1, 1, 18]),
            );
            ggml_silu_inplace(c, ggml_add_inplace(c, x, noise(c, F32, &[1, 1, 18])))
        });
        // The groups are uneven.
        check([1, 1], &|c| {
            ggml_silu_inplace(c, ggml_group_norm(c, input(c), 5, 1e-6))
        });
        // A shift before a scale.
        check([1, 0], &|c| {
            let x = ggml_add(c, ggml_norm(c, input(c), 1e-5), noise(c, F32, &[36]));
            ggml_mul(c, x, noise(c, F32, &[36, 1, 18]))
        });
        check([1, 0], &|c| {
            let x = noise(c, F32, &[36, 7]);
            let [value, gate] = [0, 4 * 18].map(|offset| ggml_view_2d(c, x, 18, 7, 4 * 36, offset));
            ggml_mul(c, value, ggml_gelu_inplace(c, ggml_cont(c, gate)))
        });
        for [a, b, d, e] in [
            [1, 0, 2, 3],
            [1, 2, 0, 3],
            [2, 0, 1, 3],
            [0, 2, 1, 3],
            [1, 0, 3, 2],
            [1, 3, 0, 2],
        ] {
            check([1, 0], &|c| {
                ggml_cont(c, ggml_permute(c, input(c), a, b, d, e))
            });
        }
        check([0, 1], &|c| {
            ggml_cont(c, ggml_permute(c, input(c), 2, 1, 0, 3))
        });
    }
}
