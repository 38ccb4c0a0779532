//! A safe reading of ggml's tensors.

use std::ptr::{NonNull, null_mut};

use diffusion_rs_sys::{self as sys, ggml_op as Op, ggml_tensor, ggml_type as Type};
use inferna_image_kernels::{Format, View};

/// A tensor of a graph that ggml has lent us. None is kept after the call that it came with.
///
/// The bindings have too short a name, so no field after `data` may be touched.
#[derive(Clone, Copy, PartialEq, Eq, Hash)]
#[repr(transparent)]
pub struct Node(pub NonNull<ggml_tensor>);

macro_rules! field {
    ($node:expr, $field:ident) => {{
        let tensor = $node.0.as_ptr();
        // SAFETY: the tensor is live, and is changed only by this thread while it is rewritten.
        unsafe { (*tensor).$field }
    }};
    ($node:expr, $field:ident = $value:expr) => {{
        let (tensor, value) = ($node.0.as_ptr(), $value);
        // SAFETY: as above.
        unsafe { (*tensor).$field = value }
    }};
}

impl Node {
    pub fn op(self) -> Op {
        field!(self, op)
    }

    /// Itself, if it is this operation.
    pub fn of(self, op: Op) -> Option<Self> {
        (self.op() == op).then_some(self)
    }

    pub fn computes(self) -> bool {
        use Op::*;
        !matches!(
            self.op(),
            GGML_OP_NONE | GGML_OP_VIEW | GGML_OP_RESHAPE | GGML_OP_PERMUTE | GGML_OP_TRANSPOSE
        )
    }

    pub fn source(self, index: usize) -> Option<Self> {
        NonNull::new(field!(self, src)[index]).map(Self)
    }

    /// A cast names itself as a source, which is left out.
    pub fn sources(self) -> impl Iterator<Item = Self> {
        let all = field!(self, src)
            .into_iter()
            .filter_map(NonNull::new)
            .map(Self);
        all.filter(move |&source| source != self)
    }

    /// The tensor whose memory it uses, if it is a view or is computed in place.
    pub fn owner(self) -> Option<Self> {
        NonNull::new(field!(self, view_src)).map(Self)
    }

    pub fn set_owner(self, owner: Option<Self>) {
        field!(self, view_src = raw(owner));
    }

    pub fn set_operation(self, op: Op, parameters: [i32; 16], sources: [Option<Self>; 4]) {
        field!(self, op = op);
        field!(self, op_params = parameters);
        field!(
            self,
            src = std::array::from_fn(|index| raw(sources.get(index).copied().flatten()))
        );
    }

    pub fn is_output(self) -> bool {
        field!(self, flags) & sys::ggml_tensor_flag::GGML_TENSOR_FLAG_OUTPUT as i32 != 0
    }

    pub fn parameters(self) -> [i32; 16] {
        field!(self, op_params)
    }

    pub fn float_parameter(self, index: usize) -> f32 {
        f32::from_bits(self.parameters()[index] as u32)
    }

    pub fn shape(self) -> [usize; 4] {
        field!(self, ne).map(|size| size as usize)
    }

    pub fn count(self) -> usize {
        self.shape().iter().product()
    }

    pub fn strides(self) -> [usize; 4] {
        field!(self, nb)
    }

    pub fn data(self) -> *mut f32 {
        field!(self, data).cast()
    }

    pub fn is_contiguous(self) -> bool {
        // SAFETY: the tensor is live.
        unsafe { sys::ggml_is_contiguous(self.0.as_ptr()) }
    }

    pub fn is_floats(self) -> bool {
        field!(self, type_) == Type::GGML_TYPE_F32 && self.count() > 0
    }

    pub fn has_float_rows(self) -> bool {
        self.is_floats() && self.view().is_some()
    }

    /// What our kernels see of it, if its rows have no gaps and they can read its type.
    pub fn view(self) -> Option<View> {
        let kind = field!(self, type_);
        // SAFETY: ggml has static traits for each type of tensor.
        let traits = unsafe { &*sys::ggml_get_type_traits(kind) };
        let block = traits.blck_size as usize;
        let format = match kind {
            Type::GGML_TYPE_F32 => Format::F32,
            Type::GGML_TYPE_F16 => Format::F16,
            Type::GGML_TYPE_BF16 => Format::Bf16,
            _ => Format::Quantized(
                block,
                traits.to_float.filter(|_| 256usize.is_multiple_of(block))?,
            ),
        };
        (self.strides()[0] == traits.type_size && self.count() > 0).then(|| self.view_as(format))
    }

    pub fn view_as(self, format: Format) -> View {
        View {
            data: self.data().cast(),
            format,
            shape: self.shape(),
            strides: self.strides(),
        }
    }
}

fn raw(node: Option<Node>) -> *mut ggml_tensor {
    node.map_or(null_mut(), |node| node.0.as_ptr())
}
