//! Joins an instruction set and a format into what the driver calls.

use std::marker::PhantomData;
use std::slice;

use llama_cpp_sys_2 as sys;

use super::formats::{self, Blocks, Expand, Format, Q8Pairs, SuperBlocks};
use super::repack::Rows;
use super::{Column, Task, activations, direct, panel, winograd};
use crate::Precision;
use crate::isa::{InstructionSet, Isa, dispatch};

/// How a kernel wants its operands.
#[derive(Clone, Copy)]
pub(crate) struct Layout {
    pub group_rows: usize,
    /// Values of a column that are quantized together, and the bytes that they then take.
    pub span: usize,
    pub span_bytes: usize,
}

pub(crate) trait Kernel: Sync {
    fn layout(&self) -> Layout;

    /// Interleaves up to a group of ggml's rows, and repeats the last to fill it.
    ///
    /// # Safety
    /// `to` is aligned, and has room for a whole group.
    unsafe fn pack(&self, rows: &[u8], row_bytes: usize, to: *mut u8);

    /// # Safety
    /// `to` is aligned, and has room for a span.
    unsafe fn quantize(&self, values: &[f32], to: *mut u8);

    /// # Safety
    /// The task's weights and spans are this kernel's, and no other thread has its groups.
    unsafe fn multiply(&self, task: &Task<'_>);
}

/// The kernel for a type of weights, if we have one. `columns` changes nothing in how they are
/// packed.
pub(crate) fn kernel(
    set: InstructionSet,
    kind: sys::ggml_type,
    precision: Precision,
    columns: usize,
) -> Option<Box<dyn Kernel>> {
    dispatch!(set, |isa| choose(isa, kind, precision, columns))
}

fn choose<I: Isa>(
    isa: I,
    kind: sys::ggml_type,
    precision: Precision,
    columns: usize,
) -> Option<Box<dyn Kernel>> {
    fn with<I: Isa, M: Method<I>>(isa: I) -> Box<dyn Kernel> {
        Box::new(Joined::<I, M>(isa, PhantomData))
    }
    let coarse = precision == Precision::Coarse;
    Some(match kind {
        sys::GGML_TYPE_Q8_0 if !coarse => with::<I, Direct<Q8Pairs>>(isa),
        sys::GGML_TYPE_Q8_0 if const { I::DOTS_BYTES } => {
            with::<I, Tiered<Blocks<formats::Q8_0>>>(isa)
        }
        sys::GGML_TYPE_Q8_0 if const { !I::DOTS_BYTES } && columns >= winograd::LEAST_COLUMNS => {
            with::<I, Winograd>(isa)
        }
        sys::GGML_TYPE_Q8_0 => with::<I, Direct<Q8Pairs>>(isa),
        sys::GGML_TYPE_Q4_0 => with::<I, Tiered<Blocks<formats::Q4_0>>>(isa),
        sys::GGML_TYPE_Q5_0 => with::<I, Tiered<Blocks<formats::Q5_0>>>(isa),
        sys::GGML_TYPE_IQ4_NL => with::<I, Tiered<Blocks<formats::Iq4Nl>>>(isa),
        sys::GGML_TYPE_MXFP4 => with::<I, Tiered<Blocks<formats::Mxfp4>>>(isa),
        sys::GGML_TYPE_Q3_K => with::<I, Tiered<SuperBlocks<formats::Q3K>>>(isa),
        sys::GGML_TYPE_Q4_K => with::<I, Tiered<SuperBlocks<formats::Q4K>>>(isa),
        sys::GGML_TYPE_Q5_K => with::<I, Tiered<SuperBlocks<formats::Q5K>>>(isa),
        sys::GGML_TYPE_Q6_K => with::<I, Tiered<SuperBlocks<formats::Q6K>>>(isa),
        sys::GGML_TYPE_IQ4_XS => with::<I, Tiered<SuperBlocks<formats::Iq4Xs>>>(isa),
        _ => return None,
    })
}

/// A way to multiply by one format.
trait Method<I: Isa>: 'static {
    type Format: Format<I>;
    type Span;
    const SPAN: usize = activations::SPAN;

    fn quantize(isa: I, values: &[f32], span: &mut Self::Span);

    /// # Safety
    /// As `Kernel::multiply`.
    unsafe fn multiply(isa: I, task: &Task<'_>);
}

/// Straight from the packed weights for few columns, and through a panel for many.
struct Tiered<F>(PhantomData<F>);

impl<I: Isa, F: Expand<I>> Method<I> for Tiered<F> {
    type Format = F;
    type Span = F::Span;

    #[inline(always)]
    fn quantize(isa: I, values: &[f32], span: &mut F::Span) {
        F::quantize(isa, values, span);
    }

    unsafe fn multiply(isa: I, task: &Task<'_>) {
        // SAFETY: the caller's promise.
        unsafe {
            if const { I::DOTS_BYTES } && task.columns.len() >= panel::LEAST_COLUMNS {
                panel::multiply::<I, F>(isa, task);
            } else {
                direct::multiply::<I, F>(isa, task);
            }
        }
    }
}

struct Direct<F>(PhantomData<F>);

impl<I: Isa, F: Format<I>> Method<I> for Direct<F> {
    type Format = F;
    type Span = F::Span;

    #[inline(always)]
    fn quantize(isa: I, values: &[f32], span: &mut F::Span) {
        F::quantize(isa, values, span);
    }

    unsafe fn multiply(isa: I, task: &Task<'_>) {
        // SAFETY: the caller's promise.
        unsafe { direct::multiply::<I, F>(isa, task) }
    }
}

struct Winograd;

impl<I: Isa> Method<I> for Winograd {
    type Format = Q8Pairs;
    type Span = winograd::Span;
    const SPAN: usize = winograd::SPAN;

    #[inline(always)]
    fn quantize(isa: I, values: &[f32], span: &mut winograd::Span) {
        winograd::quantize(isa, values, span);
    }

    unsafe fn multiply(isa: I, task: &Task<'_>) {
        // SAFETY: the caller's promise.
        unsafe { winograd::multiply(isa, task) }
    }
}

struct Joined<I, M>(I, PhantomData<fn() -> M>);

impl<I: Isa, M: Method<I>> Kernel for Joined<I, M> {
    fn layout(&self) -> Layout {
        Layout {
            group_rows: I::LANES,
            span: M::SPAN,
            span_bytes: size_of::<M::Span>(),
        }
    }

    unsafe fn pack(&self, rows: &[u8], row_bytes: usize, to: *mut u8) {
        let (isa, to) = (self.0, to.cast::<<M::Format as Format<I>>::Block>());
        isa.run(
            #[inline(always)]
            || {
                let mut rows = Rows::new(isa, rows, row_bytes);
                let block_bytes = size_of::<<M::Format as Format<I>>::Block>() / I::LANES;
                assert!(row_bytes.is_multiple_of(block_bytes));
                for block in 0..row_bytes / block_bytes {
                    // SAFETY: the caller's promise.
                    unsafe { to.add(block).write(M::Format::pack(isa, &rows)) };
                    rows.skip(block_bytes);
                }
            },
        );
    }

    unsafe fn quantize(&self, values: &[f32], to: *mut u8) {
        // SAFETY: the caller's promise, and any bytes are a valid span.
        let span = unsafe { &mut *to.cast() };
        self.0.run(
            #[inline(always)]
            || M::quantize(self.0, values, span),
        );
    }

    unsafe fn multiply(&self, task: &Task<'_>) {
        // SAFETY: the caller's promise.
        unsafe { M::multiply(self.0, task) }
    }
}

impl Task<'_> {
    /// The blocks of a group, which is in the matrix, if they are of this format.
    #[inline(always)]
    pub(super) unsafe fn group<I: Isa, F: Format<I>>(&self, group: usize) -> &[F::Block] {
        let blocks = self.width / F::VALUES;
        // SAFETY: the caller's promise.
        unsafe {
            slice::from_raw_parts(self.weights.cast::<F::Block>().add(group * blocks), blocks)
        }
    }

    /// Where a span of a column is, or would be.
    #[inline(always)]
    pub(super) fn span<S>(&self, span: usize, column: Column) -> *const S {
        let index = span * self.inputs + column.input as usize;
        self.spans.cast::<S>().wrapping_add(index)
    }

    /// Where a column's results for a group go. The last group's padding has no place there.
    ///
    /// # Safety
    /// The group is this task's.
    #[inline(always)]
    #[expect(clippy::mut_from_ref, reason = "the output is not part of the task")]
    pub(super) unsafe fn results<I: Isa>(&self, group: usize, column: Column) -> &mut [f32] {
        let row = group * I::LANES;
        let offset = column.output as usize * self.rows + row;
        // SAFETY: the caller's promise.
        unsafe { slice::from_raw_parts_mut(self.output.add(offset), I::LANES.min(self.rows - row)) }
    }

    /// # Safety
    /// The group is this task's.
    #[inline(always)]
    pub(super) unsafe fn write<I: Isa>(
        &self,
        isa: I,
        group: usize,
        column: Column,
        sums: I::Floats,
    ) {
        // SAFETY: the caller's promise.
        let results = unsafe { self.results::<I>(group, column) };
        match isa.vectors_mut(results) {
            [whole] => *whole = isa.store(sums),
            _ => results.copy_from_slice(&isa.store(sums).as_ref()[..results.len()]),
        }
    }

    /// Its columns, in as few tiles of up to `most` as there can be, of even sizes.
    pub(super) fn tiles(&self, most: usize) -> impl ExactSizeIterator<Item = &[Column]> {
        let tiles = self.columns.len().div_ceil(most);
        let (size, larger) = (self.columns.len() / tiles, self.columns.len() % tiles);
        let start = move |tile: usize| tile * size + tile.min(larger);
        (0..tiles).map(move |tile| &self.columns[start(tile)..start(tile + 1)])
    }
}
