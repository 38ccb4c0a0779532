//! The runs of nodes that we have kernels for, as the engine builds them. Each check here is a
//! promise that a kernel relies on, and what fails one is left to ggml.

use diffusion_rs_sys::ggml_op::{self as Op, *};
use diffusion_rs_sys::{ggml_scale_mode, ggml_unary_op};
use inferna_image_kernels::{Activation, Format, Kernel, Norm};

use super::graph::Graph;
use super::job::{Geometry, Job};
use super::node::Node;

/// A job and its sources.
pub type Fused = (Job, [Option<Node>; 4]);

/// With fewer tokens, ggml's products of the weights as they lie are faster than packing them.
const FEWEST_TOKENS: usize = 4;
const FEWEST_TOKENS_IF_QUANTIZED: usize = 32;

impl Graph {
    /// A source that is this operation, and is for this node alone.
    fn operand(&self, node: Node, index: usize, op: Op) -> Option<Node> {
        node.source(index)?
            .of(op)
            .filter(|&source| self.is_private(source))
    }

    /// Whether `node` is `wanted`, or its only reshaping.
    fn leads_to(&self, mut node: Node, wanted: Node) -> bool {
        while self.is_private(node) && node != wanted {
            match node.of(GGML_OP_RESHAPE).and_then(|node| node.source(0)) {
                Some(source) => node = source,
                None => return false,
            }
        }
        self.is_private(node)
    }
}

/// `ggml_conv_2d_direct`, or the copy that ends `ggml_conv_2d` or `ggml_conv_3d`.
pub fn convolution(graph: &Graph, node: Node) -> Option<Fused> {
    let patches = node.of(GGML_OP_CONV_2D).or_else(|| {
        let permuted = graph.operand(node.of(GGML_OP_CONT)?, 0, GGML_OP_PERMUTE)?;
        let product = graph.operand(
            graph.operand(permuted, 0, GGML_OP_RESHAPE)?,
            0,
            GGML_OP_MUL_MAT,
        )?;
        let rows = graph.operand(product, 0, GGML_OP_RESHAPE)?;
        let patches = graph
            .operand(rows, 0, GGML_OP_IM2COL)
            .filter(|flat| flat.parameters()[6] == 1);
        let patches = patches.or_else(|| graph.operand(rows, 0, GGML_OP_IM2COL_3D))?;
        let weights = product.source(1)?.of(GGML_OP_RESHAPE)?.source(0);
        (permuted.parameters()[..4] == [0, 1, 3, 2] && weights == patches.source(0))
            .then_some(patches)
    })?;
    let (weights, input, words) = (patches.source(0)?, patches.source(1)?, patches.parameters());
    let dimensions = if patches.op() == GGML_OP_IM2COL_3D {
        3
    } else {
        2
    };
    let mut axes = [[1, 0, 1]; 3];
    for (index, &word) in words[..3 * dimensions].iter().enumerate() {
        axes[index % dimensions][index / dimensions] = word.try_into().ok()?;
    }
    let channels = (dimensions == 3).then_some(words[9] as u32);
    let is_read =
        matches!(weights.view()?.format, Format::F32 | Format::F16) && weights.is_contiguous();
    let job = Job::Convolution(Geometry {
        axes,
        channels,
        doubled: false,
    });
    (is_read && input.has_float_rows() && axes[2][1] == 0)
        .then_some((job, [Some(weights), Some(input), None, None]))
}

/// `ggml_flash_attn_ext`, or the product that ends the engine's other attention.
pub fn attention(graph: &Graph, node: Node) -> Option<Fused> {
    let is_flash = node.op() == GGML_OP_FLASH_ATTN_EXT;
    let (scale, [queries, keys, values], mask);
    if is_flash {
        // The engine rounds these to halves only because ggml wants that.
        let uncast = |index| {
            let cast = graph.operand(node, index, GGML_OP_CPY)?;
            cast.source(0).filter(|_| cast.owner().is_none())
        };
        if node.parameters()[1..3] != [0, 0] || node.source(4).is_some() {
            return None;
        }
        (scale, [queries, keys, values]) = (
            node.float_parameter(0),
            [node.source(0)?, uncast(1)?, uncast(2)?],
        );
        mask = node.source(3);
    } else {
        let softmax = graph.operand(node.of(GGML_OP_MUL_MAT)?, 1, GGML_OP_SOFT_MAX)?;
        let masked = graph.operand(softmax, 0, GGML_OP_ADD);
        let scaled = graph.operand(masked.unwrap_or(softmax), 0, GGML_OP_SCALE)?;
        let scores = graph.operand(scaled, 0, GGML_OP_MUL_MAT)?;
        if softmax.source(1).is_some()
            || [softmax.float_parameter(0), scaled.float_parameter(1)] != [1.0, 0.0]
        {
            return None;
        }
        (scale, [queries, keys, values]) = (
            scaled.float_parameter(0),
            [scores.source(1)?, scores.source(0)?, node.source(0)?],
        );
        mask = masked.and_then(|masked| masked.source(1));
    }
    let [_, count, heads, batches] = queries.shape();
    let length = keys.shape()[1];
    let fits = |mask: Node| {
        mask.view().is_some()
            && mask.shape()[0] == length
            && repeats_to(mask, [length, count, heads, batches])
    };
    let is_read = [queries, keys, values]
        .into_iter()
        .all(Node::has_float_rows)
        && mask.is_none_or(fits);
    is_read.then_some((
        Job::Attention { scale, is_flash },
        [Some(queries), Some(keys), Some(values), mask],
    ))
}

fn repeats_to(operand: Node, shape: [usize; 4]) -> bool {
    operand
        .shape()
        .into_iter()
        .zip(shape)
        .all(|(size, wanted)| size == 1 || size == wanted)
}

/// One node, if ours is faster than ggml's or may take in the next.
pub fn single(node: Node) -> Option<Fused> {
    let input = node.source(0)?;
    let elementwise = |norm| {
        let fused = (
            Job::Elementwise(norm, Activation::Identity),
            [Some(input), None, None, None],
        );
        (input.has_float_rows() && input.shape() == node.shape()).then_some(fused)
    };
    match node.op() {
        GGML_OP_MUL_MAT => {
            let (weights, input) = (
                input.view()?,
                node.source(1).filter(|input| input.has_float_rows())?,
            );
            let [depth, tokens, ..] = input.shape();
            let fewest = match weights.format {
                Format::Quantized(..) => FEWEST_TOKENS_IF_QUANTIZED,
                _ => FEWEST_TOKENS,
            };
            // The engine casts by a product of depth 1.
            (depth == weights.shape[0] && depth > 1 && tokens >= fewest)
                .then_some((Job::Product, [node.source(0), Some(input), None, None]))
        }
        GGML_OP_NORM => elementwise(Norm::Layer(node.float_parameter(0))),
        GGML_OP_GROUP_NORM => {
            let groups = node.parameters()[0] as u32;
            elementwise(Norm::Group(groups, node.float_parameter(1)))
                .filter(|_| node.shape()[2].is_multiple_of(groups as usize))
        }
        GGML_OP_CONT if input.is_floats() && input.shape() == node.shape() => {
            let ([width, ..], strides) = (input.shape(), input.strides());
            let dense = match strides {
                [4, ..] => return elementwise(Norm::None).filter(|_| width >= 16),
                [_, 4, ..] => 1,
                [first, second, 4, _] if second == first * width => 2,
                _ => return None,
            };
            // Narrower ones would leave most of each square empty.
            let is_wide = width >= 8 && input.shape()[usize::from(dense)] >= 8;
            is_wide.then_some((Job::Transposition(dense), [Some(input), None, None, None]))
        }
        GGML_OP_UNARY => followed(elementwise(Norm::None)?, node, None),
        // ggml takes an operand that repeats along a row one value at a time.
        GGML_OP_ADD | GGML_OP_MUL if node.source(1)?.shape()[0] == 1 && node.shape()[0] >= 8 => {
            followed(elementwise(Norm::None)?, node, node.source(1))
        }
        _ => None,
    }
}

/// One job for `node` and the node that is computed before it.
pub fn extended(graph: &Graph, previous: Node, node: Node) -> Option<Fused> {
    let sources = |node: Node| std::array::from_fn(|index| node.source(index));
    if let Some(Job::Convolution(geometry @ Geometry { doubled: false, .. })) = Job::of(node) {
        let small = graph
            .operand(node, 1, GGML_OP_UPSCALE)
            .filter(|&large| large == previous)?
            .source(0)?;
        let [width, height, third, fourth] = small.shape();
        let is_doubled = previous.parameters()[0]
            == ggml_scale_mode::GGML_SCALE_MODE_NEAREST as i32
            && previous.shape() == [2 * width, 2 * height, third, fourth];
        let job = Job::Convolution(Geometry {
            doubled: true,
            ..geometry
        });
        return (is_doubled && small.has_float_rows()).then_some((
            job,
            [node.source(0), Some(small), node.source(2), node.source(3)],
        ));
    }
    let job = Job::of(previous)?;
    // Neither may write over a tensor that is not theirs.
    if previous.owner().is_some() || node.owner().is_some_and(|owner| owner != previous) {
        return None;
    }
    let side = (0..2).find(|&side| {
        node.source(side)
            .is_some_and(|source| graph.leads_to(source, previous))
    })?;
    let (result, operand) = (node.source(side)?, node.source(1 - side));
    let mut sources = sources(previous);
    if result.shape() != node.shape() {
        return None;
    }
    // How many outputs in a row share a bias, and how many biases there are.
    let (run, biases) = match job.kernel(previous)? {
        Kernel::Elementwise(_) if result == previous => {
            return followed((job, sources), node, operand);
        }
        Kernel::Product(product) => (1, product.weights.shape[1]),
        Kernel::Convolution(convolution) => (
            convolution.outputs().iter().product(),
            convolution.weights.shape[1],
        ),
        _ => return None,
    };
    let addend = operand.filter(|addend| {
        node.op() == GGML_OP_ADD && addend.is_floats() && addend.is_contiguous()
    })?;
    let along = addend
        .shape()
        .into_iter()
        .position(|size| size == biases && size == addend.count());
    let is_bias = along.is_some_and(|along| {
        node.shape()[along] == biases && node.shape()[..along].iter().product::<usize>() == run
    });
    let slot = if is_bias {
        2
    } else {
        (addend.shape() == node.shape()).then_some(3)?
    };
    sources[slot]
        .replace(addend)
        .is_none()
        .then_some((job, sources))
}

/// An elementwise job with `node` as its next stage, if it has such a stage left.
fn followed((job, mut sources): Fused, node: Node, operand: Option<Node>) -> Option<Fused> {
    let Job::Elementwise(norm, mut activation) = job else {
        return None;
    };
    let [_, scale, shift, gate] = sources.map(|source| source.is_some());
    let is_affine = activation == Activation::Identity && !gate;
    let operand =
        operand.filter(|&operand| operand.has_float_rows() && repeats_to(operand, node.shape()));
    match node.op() {
        GGML_OP_MUL if is_affine && !scale && !shift => sources[1] = Some(operand?),
        GGML_OP_ADD if is_affine && !shift => sources[2] = Some(operand?),
        GGML_OP_UNARY if is_affine => {
            activation = match node.parameters()[0] {
                op if op == ggml_unary_op::GGML_UNARY_OP_SILU as i32 => Activation::Silu,
                op if op == ggml_unary_op::GGML_UNARY_OP_GELU as i32 => Activation::Gelu,
                _ => return None,
            }
        }
        GGML_OP_MUL if !gate => sources[3] = Some(operand?),
        _ => return None,
    }
    Some((Job::Elementwise(norm, activation), sources))
}
