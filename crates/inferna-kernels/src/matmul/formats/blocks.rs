//! Types whose blocks are 32 values with one scale.

use std::marker::PhantomData;

use super::{Expand, Format, IQ4, nibbles};
use crate::isa::Isa;
use crate::matmul::activations::{ByteSpan, Bytes32, RUN, RUNS, Scale};
use crate::matmul::codes::{Codes, Packed, Run, Table, decode, largest};
use crate::matmul::dot::add_dots;
use crate::matmul::panel::Panel;
use crate::matmul::prefetch::Prefetch;
use crate::matmul::repack::Rows;

/// A weight is `scale * (code - OFFSET)`, where a table may come between.
pub(in crate::matmul) trait BlockType<I: Isa>: 'static {
    type Scale: StoredScale<I>;
    type Codes: Packed<I>;
    const OFFSET: u8;
    const TABLE: Option<Table> = None;

    fn codes(isa: I, rows: &Rows<'_, I>) -> Run<I>;
}

/// The start of a block.
pub(in crate::matmul) trait StoredScale<I: Isa> {
    fn read(isa: I, rows: &Rows<'_, I>) -> Self;
    fn floats(&self, isa: I) -> I::Floats;
}

#[repr(C)]
pub(in crate::matmul) struct Half<I: Isa>(I::Lanes<i16>);

impl<I: Isa> StoredScale<I> for Half<I> {
    #[inline(always)]
    fn read(_: I, rows: &Rows<'_, I>) -> Self {
        Self(rows.half(0))
    }

    #[inline(always)]
    fn floats(&self, isa: I) -> I::Floats {
        isa.load_halves(&self.0)
    }
}

/// E8M0, halved because the table of MXFP4 is doubled.
#[repr(C)]
pub(in crate::matmul) struct Exponent<I: Isa>(I::Lanes<i8>);

impl<I: Isa> StoredScale<I> for Exponent<I> {
    #[inline(always)]
    fn read(isa: I, rows: &Rows<'_, I>) -> Self {
        // The least, 2^-128, becomes zero.
        let halved = isa.max_ints(rows.word(0) & isa.ints(0xFF), isa.ints(1)) - isa.ints(1);
        Self(isa.to_i8(halved - isa.ints(128)))
    }

    #[inline(always)]
    fn floats(&self, isa: I) -> I::Floats {
        isa.with_bits(isa.shl(isa.load_i8(&self.0) + isa.ints(128), 23))
    }
}

pub(in crate::matmul) struct Q4_0;

impl<I: Isa> BlockType<I> for Q4_0 {
    type Scale = Half<I>;
    type Codes = Codes<I, 4>;
    const OFFSET: u8 = 8;

    #[inline(always)]
    fn codes(isa: I, rows: &Rows<'_, I>) -> Run<I> {
        nibbles(isa, rows, 2)
    }
}

pub(in crate::matmul) struct Q5_0;

impl<I: Isa> BlockType<I> for Q5_0 {
    type Scale = Half<I>;
    type Codes = Codes<I, 5>;
    const OFFSET: u8 = 16;

    #[inline(always)]
    fn codes(isa: I, rows: &Rows<'_, I>) -> Run<I> {
        let (mut run, fifth_bits) = (nibbles(isa, rows, 6), rows.word(2));
        for (index, codes) in run.iter_mut().enumerate() {
            // The product has a copy of the four bits every seven, so each byte gets its own.
            let spread = (isa.shr(fifth_bits, 4 * index) & isa.ints(15)) * isa.ints(0x0204_0810);
            *codes = *codes | (spread & isa.bytes(16));
        }
        run
    }
}

pub(in crate::matmul) struct Q8_0;

impl<I: Isa> BlockType<I> for Q8_0 {
    type Scale = Half<I>;
    type Codes = Codes<I, 8>;
    const OFFSET: u8 = 128;

    #[inline(always)]
    fn codes(isa: I, rows: &Rows<'_, I>) -> Run<I> {
        let mut run = rows.words(2);
        for codes in &mut run {
            *codes = *codes ^ isa.bytes(128);
        }
        run
    }
}

pub(in crate::matmul) struct Iq4Nl;

impl<I: Isa> BlockType<I> for Iq4Nl {
    type Scale = Half<I>;
    type Codes = Codes<I, 4>;
    const OFFSET: u8 = IQ4.offset;
    const TABLE: Option<Table> = Some(IQ4);

    #[inline(always)]
    fn codes(isa: I, rows: &Rows<'_, I>) -> Run<I> {
        nibbles(isa, rows, 2)
    }
}

pub(in crate::matmul) struct Mxfp4;

/// E2M1, doubled.
const FP4: Table = Table::new(
    [0, 1, 2, 3, 4, 6, 8, 12, 0, -1, -2, -3, -4, -6, -8, -12],
    12,
);

impl<I: Isa> BlockType<I> for Mxfp4 {
    type Scale = Exponent<I>;
    type Codes = Codes<I, 4>;
    const OFFSET: u8 = FP4.offset;
    const TABLE: Option<Table> = Some(FP4);

    #[inline(always)]
    fn codes(isa: I, rows: &Rows<'_, I>) -> Run<I> {
        nibbles(isa, rows, 1)
    }
}

pub(in crate::matmul) struct Blocks<T>(PhantomData<T>);

#[repr(C)]
pub(in crate::matmul) struct Block<S, C> {
    scale: S,
    codes: C,
}

impl<I: Isa, T: BlockType<I>> Format<I> for Blocks<T> {
    type Block = Block<T::Scale, T::Codes>;
    const VALUES: usize = RUN;
    type Span = Bytes32;

    #[inline(always)]
    fn pack(isa: I, rows: &Rows<'_, I>) -> Self::Block {
        Block {
            scale: T::Scale::read(isa, rows),
            codes: T::Codes::pack(isa, T::codes(isa, rows)),
        }
    }

    #[inline(always)]
    fn quantize(isa: I, values: &[f32], span: &mut Bytes32) {
        span.fill(isa, values, T::OFFSET.into());
    }

    #[inline(always)]
    fn accumulate<const N: usize>(
        isa: I,
        blocks: &[Self::Block],
        columns: [&Bytes32; N],
        mut sums: [I::Floats; N],
        prefetch: &mut Prefetch,
    ) -> [I::Floats; N] {
        for (run, block) in (0..RUNS).zip(blocks) {
            prefetch.tick(isa, size_of::<Self::Block>());
            let (mut dots, mut fours) = ([isa.ints(0); N], [&[0; 8]; N]);
            for n in 0..N {
                (dots[n], fours[n]) = (isa.ints(columns[n].start(run)), &columns[n].fours()[run]);
            }
            let largest = const { largest::<I, T::Codes>(T::TABLE) };
            add_dots(
                isa,
                largest,
                &decode(isa, &block.codes, T::TABLE),
                fours,
                None,
                &mut dots,
            );
            let scale = Scale::new(isa, block.scale.floats(isa));
            for n in 0..N {
                let column = isa.floats(columns[n].scale(run));
                sums[n] = isa.mul_add(scale.apply(isa, dots[n]), column, sums[n]);
            }
        }
        sums
    }
}

impl<I: Isa, T: BlockType<I>> Expand<I> for Blocks<T> {
    #[inline(always)]
    fn expand(isa: I, blocks: &[Self::Block], side: usize, panel: &mut Panel<I>) {
        for (run, block) in (0..RUNS).zip(blocks) {
            panel.scales[run][side] = block.scale.floats(isa);
            for (to, codes) in panel.codes[run]
                .iter_mut()
                .zip(decode(isa, &block.codes, T::TABLE))
            {
                to[side] = codes;
            }
        }
    }
}
