//! The types of a KV cache, read 32 values at a time.

use std::marker::PhantomData;

use crate::isa::Isa;
use crate::tensor::Tensor;

pub(super) const BLOCK: usize = 32;
/// The most vectors that a block fills.
pub(super) const VECTORS: usize = 8;

pub(super) trait Block: Sized {
    /// One of its `BLOCK / LANES` vectors.
    fn vector<I: Isa>(&self, isa: I, index: usize) -> I::Floats;
}

#[repr(C)]
pub(super) struct F16([i16; BLOCK]);

impl Block for F16 {
    #[inline(always)]
    fn vector<I: Isa>(&self, isa: I, index: usize) -> I::Floats {
        isa.load_halves(&isa.vectors(&self.0)[index])
    }
}

#[repr(C)]
pub(super) struct Q8_0 {
    scale: i16,
    values: [i8; BLOCK],
}

impl Block for Q8_0 {
    #[inline(always)]
    fn vector<I: Isa>(&self, isa: I, index: usize) -> I::Floats {
        let scale = isa.load_halves(&isa.each_lane(|_| self.scale));
        isa.to_floats(isa.load_i8(&isa.vectors(&self.values)[index])) * scale
    }
}

/// The keys or the values of one head.
pub(super) struct Head<'a, B> {
    first: *const u8,
    stride: usize,
    pub blocks: usize,
    kind: PhantomData<&'a B>,
}

impl<'a, B: Block> Head<'a, B> {
    /// # Safety
    /// The tensor has rows of `B`s, and this head. Only cells that it has are asked for.
    #[inline(always)]
    pub unsafe fn new(tensor: Tensor<'a>, head: usize) -> Self {
        Self {
            first: tensor.address([0, head, 0]),
            stride: tensor.0.nb[1],
            blocks: tensor.width() / BLOCK,
            kind: PhantomData,
        }
    }

    #[inline(always)]
    pub fn cell(&self, cell: usize) -> &'a [B] {
        // SAFETY: the promise of `new`.
        unsafe {
            std::slice::from_raw_parts(self.first.add(cell * self.stride).cast(), self.blocks)
        }
    }

    /// The cell need not exist.
    #[inline(always)]
    pub fn prefetch<I: Isa>(&self, isa: I, cell: usize) {
        for line in (0..self.blocks * size_of::<B>()).step_by(64) {
            isa.prefetch(self.first.wrapping_add(cell * self.stride + line));
        }
    }
}
