//! The types of weights, each as a group of rows holds it.
//!
//! A packed block takes as many bytes as ggml's blocks for its rows, whose layouts hook.cpp asserts.

mod blocks;
mod k_quants;
mod pairs;
mod super_blocks;

pub(super) use self::blocks::{Blocks, Iq4Nl, Mxfp4, Q4_0, Q5_0, Q8_0};
pub(super) use self::k_quants::{Iq4Xs, Q3K, Q4K, Q5K, Q6K};
pub(super) use self::pairs::{Pairs, Q8Pairs};
pub(super) use self::super_blocks::SuperBlocks;
use super::activations::ByteSpan;
use super::codes::{Run, Table};
use super::panel::Panel;
use super::prefetch::Prefetch;
use super::repack::Rows;
use crate::isa::Isa;

pub(super) trait Format<I: Isa>: 'static {
    /// One block of each row of a group.
    type Block;
    /// Values in a block.
    const VALUES: usize;
    /// The activations that it is multiplied by.
    type Span;

    fn pack(isa: I, rows: &Rows<'_, I>) -> Self::Block;

    fn quantize(isa: I, values: &[f32], span: &mut Self::Span);

    /// Adds the products of one span to `sums`, and ticks once for each run.
    fn accumulate<const N: usize>(
        isa: I,
        blocks: &[Self::Block],
        columns: [&Self::Span; N],
        sums: [I::Floats; N],
        prefetch: &mut Prefetch,
    ) -> [I::Floats; N];
}

/// A format that can fill a panel.
pub(super) trait Expand<I: Isa>: Format<I, Span: ByteSpan> {
    /// Writes one span as the panel's group number `side`.
    fn expand(isa: I, blocks: &[Self::Block], side: usize, panel: &mut Panel<I>);
}

/// The values of IQ4_NL and IQ4_XS.
const IQ4: Table = Table::new(
    [
        -127, -104, -83, -65, -49, -35, -22, -10, 1, 13, 25, 38, 53, 69, 89, 113,
    ],
    127,
);

/// A run from 16 bytes, whose low halves come before their high halves.
#[inline(always)]
fn nibbles<I: Isa>(isa: I, rows: &Rows<'_, I>, offset: usize) -> Run<I> {
    let mut run = [isa.ints(0); 8];
    for (index, word) in rows.words::<4>(offset).into_iter().enumerate() {
        (run[index], run[index + 4]) = (field(isa, word, 0, 4), field(isa, word, 4, 4));
    }
    run
}

/// `len` bits of each byte, from bit `first`.
#[inline(always)]
fn field<I: Isa>(isa: I, bytes: I::Ints, first: usize, len: usize) -> I::Ints {
    isa.shr(bytes, first) & isa.bytes((1 << len) - 1)
}
