//! A safe reading of the tensors of a graph that is being computed.

use std::ops::Range;
use std::slice;

use llama_cpp_sys_2::{self as sys, ggml_tensor};

use crate::team::Team;

/// Its sources live as long as it does.
#[derive(Clone, Copy)]
pub(crate) struct Tensor<'a>(pub &'a ggml_tensor);

impl<'a> Tensor<'a> {
    pub fn source(self, index: usize) -> Option<Self> {
        // SAFETY: an operation's sources live as long as it does.
        unsafe { self.0.src[index].as_ref() }.map(Self)
    }

    /// The tensor that this is a view of, or itself.
    pub fn whole(self) -> Self {
        // SAFETY: a view's source lives as long as it does.
        unsafe { self.0.view_src.as_ref() }.map_or(self, Self)
    }

    #[inline(always)]
    pub fn shape(self) -> [usize; 4] {
        self.0.ne.map(|size| size as usize)
    }

    #[inline(always)]
    pub fn width(self) -> usize {
        self.0.ne[0] as usize
    }

    pub fn rows(self) -> usize {
        self.shape()[1..].iter().product()
    }

    /// Where a row is, given how many come before it.
    #[inline(always)]
    pub fn place(self, row: usize) -> [usize; 3] {
        let [_, across, down, _] = self.shape();
        [row % across, row / across % down, row / across / down]
    }

    /// This thread's share of the rows, when each is cut into pieces of up to `most` values.
    pub fn pieces(
        self,
        team: &Team,
        most: usize,
    ) -> impl Iterator<Item = ([usize; 3], Range<usize>)> {
        let each = self.width().div_ceil(most);
        team.static_chunk(self.rows() * each).map(move |piece| {
            let first = piece % each * most;
            (
                self.place(piece / each),
                first..self.width().min(first + most),
            )
        })
    }

    pub fn is_contiguous(self) -> bool {
        // SAFETY: the tensor is live.
        unsafe { sys::ggml_is_contiguous(self.0) }
    }

    /// Whether its rows are of this type, with no gaps in them.
    pub fn has_rows_of(self, kind: sys::ggml_type) -> bool {
        // SAFETY: it is a tensor's type.
        self.0.type_ == kind && self.0.nb[0] == unsafe { sys::ggml_type_size(kind) }
    }

    pub fn has_float_rows(self) -> bool {
        self.has_rows_of(sys::GGML_TYPE_F32)
    }

    pub fn float_parameter(self, index: usize) -> f32 {
        f32::from_bits(self.0.op_params[index] as u32)
    }

    #[inline(always)]
    pub fn address<T>(self, [across, down, batch]: [usize; 3]) -> *mut T {
        let strides = &self.0.nb;
        let offset = across * strides[1] + down * strides[2] + batch * strides[3];
        self.0.data.wrapping_byte_add(offset).cast()
    }

    /// # Safety
    /// The row exists, it has `T`s with no gaps, and nothing is writing to it.
    #[inline(always)]
    pub unsafe fn row<T>(self, place: [usize; 3]) -> &'a [T] {
        // SAFETY: the caller's promise.
        unsafe { slice::from_raw_parts(self.address(place), self.width()) }
    }

    /// # Safety
    /// The row exists, it has floats with no gaps, and nothing else is using it.
    #[inline(always)]
    pub unsafe fn row_mut(self, place: [usize; 3]) -> &'a mut [f32] {
        // SAFETY: the caller's promise.
        unsafe { slice::from_raw_parts_mut(self.address(place), self.width()) }
    }
}
