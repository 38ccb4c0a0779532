//! Our custom nodes: what one holds, and how it is computed.

use std::ffi::{c_int, c_void};
use std::ptr::NonNull;
use std::sync::atomic::AtomicUsize;

use diffusion_rs_sys::{ggml_op as Op, ggml_tensor};
use inferna_image_kernels::{
    Activation, Attention, Axis, Convolution, Elementwise, Format, Kernel, Norm, Product, Scratch,
    Team, Transposition, View,
};
use parking_lot::Mutex;

use super::node::Node;
use super::{SET, callback};

/// A kernel without its tensors, which are the node's sources in the order given here.
#[derive(Clone, Copy)]
pub enum Job {
    /// Queries, keys, values and a mask. Flash attention's values have a row for each key, and the
    /// other's a row for each feature.
    Attention { scale: f32, is_flash: bool },
    /// Weights, input, bias and residual.
    Convolution(Geometry),
    /// Input, scale, shift and gate.
    Elementwise(Norm, Activation),
    /// Weights, input, bias and residual.
    Product,
    /// A view whose rows have gaps, and the dimension that has none.
    Transposition(u8),
}

#[derive(Clone, Copy)]
pub struct Geometry {
    /// The stride, padding and dilation along x, y and z.
    pub axes: [[u16; 3]; 3],
    /// In three dimensions, ggml joins these to the images and the filters.
    pub channels: Option<u32>,
    pub doubled: bool,
}

/// A node's `op_params`: ggml's `ggml_custom_op_params`, and then ours.
#[repr(C)]
struct Parameters {
    function: unsafe extern "C" fn(*mut ggml_tensor, c_int, c_int, *mut c_void),
    /// -1 asks for every thread.
    tasks: c_int,
    /// Its address marks a node as ours.
    data: *const AtomicUsize,
    job: Job,
}

const _: () = assert!(size_of::<Parameters>() <= size_of::<[i32; 16]>());

/// The worker computes one node at a time.
static COUNTER: AtomicUsize = AtomicUsize::new(0);
/// ggml starts new threads for each graph, so they borrow their work space from here.
static SCRATCH: Mutex<Vec<Scratch>> = Mutex::new(Vec::new());

impl Job {
    pub fn of(node: Node) -> Option<Self> {
        let words = node.of(Op::GGML_OP_CUSTOM)?.parameters();
        let parameters = words.as_ptr().cast::<Parameters>();
        // SAFETY: every custom node has `data`, and those that `write` made have a job.
        unsafe {
            let data = (&raw const (*parameters).data).read_unaligned();
            std::ptr::eq(data, &COUNTER).then(|| parameters.read_unaligned().job)
        }
    }

    pub fn write(self, node: Node, sources: [Option<Node>; 4]) {
        let mut words = [0; 16];
        let parameters = Parameters {
            function: compute,
            tasks: -1,
            data: &COUNTER,
            job: self,
        };
        // SAFETY: they fit, as is asserted above.
        unsafe {
            words
                .as_mut_ptr()
                .cast::<Parameters>()
                .write_unaligned(parameters)
        };
        node.set_operation(Op::GGML_OP_CUSTOM, words, sources);
    }

    pub fn kernel(self, node: Node) -> Option<Kernel> {
        let view = |index| node.source(index).and_then(Node::view);
        let floats = |index| node.source(index).map(|source| source.data().cast_const());
        Some(match self {
            Self::Attention { scale, is_flash } => Kernel::Attention(Attention {
                queries: view(0)?,
                keys: view(1)?,
                values: if is_flash {
                    view(2)?
                } else {
                    swapped(view(2)?, 0, 1)
                },
                mask: view(3),
                scale,
                interleaves_heads: is_flash,
            }),
            Self::Convolution(geometry) => Kernel::Convolution(Convolution {
                bias: floats(2),
                residual: floats(3),
                ..geometry.convolution(view(0)?, view(1)?)
            }),
            Self::Elementwise(norm, activation) => Kernel::Elementwise(Elementwise {
                input: view(0)?,
                norm,
                scale: view(1),
                shift: view(2),
                activation,
                gate: view(3),
            }),
            Self::Product => Kernel::Product(Product {
                weights: view(0)?,
                input: view(1)?,
                bias: floats(2),
                residual: floats(3),
            }),
            Self::Transposition(dense) => {
                let mut input = node.source(0)?.view_as(Format::F32);
                if dense == 2 {
                    // The two dimensions before it are as one.
                    let ([width, height, depth, count], strides) = (input.shape, input.strides);
                    input.shape = [width * height, depth, 1, count];
                    input.strides[1] = strides[2];
                } else if input.strides[2] == 4 * input.shape[1] {
                    // So are it and the next, which then make longer runs.
                    input.shape[1] *= std::mem::replace(&mut input.shape[2], 1);
                }
                Kernel::Transposition(Transposition { input })
            }
        })
    }
}

fn swapped(mut view: View, one: usize, other: usize) -> View {
    view.shape.swap(one, other);
    view.strides.swap(one, other);
    view
}

impl Geometry {
    pub fn convolution(self, weights: View, mut input: View) -> Convolution {
        let [across, down, third, fourth] = weights.shape;
        let (taps, filters, images);
        if let Some(channels) = self.channels.map(|channels| channels as usize) {
            (taps, filters) = ([across, down, third], fourth / channels);
            images = (input.shape[3] / channels, channels * input.strides[3]);
            input.shape[3] = channels;
        } else {
            (taps, filters) = ([across, down, 1], fourth);
            images = (std::mem::replace(&mut input.shape[3], 1), input.strides[3]);
            input = swapped(input, 2, 3);
        }
        let depth = across * down * third * fourth / filters;
        let size = weights.strides[0];
        Convolution {
            input,
            images,
            doubled: self.doubled,
            weights: View {
                shape: [depth, filters, 1, 1],
                strides: [size, depth * size, 0, 0],
                ..weights
            },
            axes: std::array::from_fn(|axis| {
                let [stride, padding, dilation] = self.axes[axis].map(usize::from);
                Axis {
                    taps: taps[axis],
                    stride,
                    padding,
                    dilation,
                }
            }),
            bias: None,
            residual: None,
        }
    }
}

unsafe extern "C" fn compute(tensor: *mut ggml_tensor, _: c_int, threads: c_int, _: *mut c_void) {
    callback(|| {
        let node = Node(NonNull::new(tensor).expect("ggml passes the node"));
        let kernel = Job::of(node)
            .and_then(|job| job.kernel(node))
            .expect("the node is ours");
        let set = *SET.get().expect("the kernels are installed");
        let team = Team {
            size: threads as usize,
            counter: &COUNTER,
        };
        let mut scratch = SCRATCH.lock().pop().unwrap_or_default();
        // SAFETY: the node's pattern checked its tensors, ggml has allocated them, and each of its
        // threads calls this between two barriers.
        unsafe { kernel.run(set, node.data(), team, &mut scratch) };
        SCRATCH.lock().push(scratch);
    });
}
