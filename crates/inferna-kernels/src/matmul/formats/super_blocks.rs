//! Types whose blocks are 256 values, in 8 or 16 parts that each have a small integer scale.

use std::marker::PhantomData;

use super::{Expand, Format};
use crate::isa::Isa;
use crate::isa::math::abs;
use crate::matmul::activations::{ByteSpan, Bytes256, RUNS, SPAN};
use crate::matmul::codes::{Packed, Run, Table, decode, largest};
use crate::matmul::dot::add_dots;
use crate::matmul::panel::Panel;
use crate::matmul::prefetch::Prefetch;
use crate::matmul::repack::Rows;

/// A weight is `scale * parts[part] * code - floor_scale * floors[part]`.
pub(in crate::matmul) struct Scales<I: Isa> {
    pub scale: I::Floats,
    pub floor_scale: I::Floats,
    /// A signed byte for each part.
    pub parts: [I::Ints; 4],
    pub floors: [I::Ints; 4],
}

pub(in crate::matmul) trait SuperBlockType<I: Isa>: 'static {
    /// All but the codes.
    type Header;
    type Codes: Packed<I>;
    const PARTS: usize;
    const TABLE: Option<Table> = None;

    fn header(isa: I, rows: &Rows<'_, I>) -> Self::Header;
    fn scales(isa: I, header: &Self::Header) -> Scales<I>;
    /// Two runs, since ggml keeps those in the same bytes.
    fn codes(isa: I, rows: &Rows<'_, I>, pair: usize) -> [Run<I>; 2];
}

pub(in crate::matmul) struct SuperBlocks<T>(PhantomData<T>);

#[repr(C)]
pub(in crate::matmul) struct SuperBlock<H, C> {
    header: H,
    codes: [C; RUNS],
}

/// A part's byte, in all four bytes of its lane.
#[inline(always)]
fn spread<I: Isa>(isa: I, bytes: &[I::Ints; 4], part: usize) -> I::Ints {
    let firsts = isa.table([0, 0, 0, 0, 4, 4, 4, 4, 8, 8, 8, 8, 12, 12, 12, 12]);
    isa.shuffle(
        bytes[part / 4],
        firsts + isa.ints(0x0101_0101 * (part % 4) as i32),
    )
}

impl<I: Isa, T: SuperBlockType<I>> Format<I> for SuperBlocks<T> {
    type Block = SuperBlock<T::Header, T::Codes>;
    const VALUES: usize = SPAN;
    type Span = Bytes256;

    #[inline(always)]
    fn pack(isa: I, rows: &Rows<'_, I>) -> Self::Block {
        let mut codes = [T::Codes::pack(isa, [isa.ints(0); 8]); RUNS];
        for (pair, codes) in codes.as_chunks_mut().0.iter_mut().enumerate() {
            let [first, second] = T::codes(isa, rows, pair);
            *codes = [T::Codes::pack(isa, first), T::Codes::pack(isa, second)];
        }
        let header = T::header(isa, rows);
        SuperBlock { header, codes }
    }

    #[inline(always)]
    fn quantize(isa: I, values: &[f32], span: &mut Bytes256) {
        span.fill(isa, values);
    }

    #[inline(always)]
    fn accumulate<const N: usize>(
        isa: I,
        blocks: &[Self::Block],
        columns: [&Bytes256; N],
        mut sums: [I::Floats; N],
        prefetch: &mut Prefetch,
    ) -> [I::Floats; N] {
        let (block, largest) = (&blocks[0], const { largest::<I, T::Codes>(T::TABLE) });
        let scales = T::scales(isa, &block.header);
        let mut dots = [isa.ints(0); N];
        for (run, codes) in block.codes.iter().enumerate() {
            prefetch.tick(isa, size_of::<Self::Block>() / RUNS);
            let rows = decode(isa, codes, T::TABLE);
            if const { T::PARTS == RUNS } {
                let fours = columns.map(|column| &column.fours()[run]);
                let scales = spread(isa, &scales.parts, run);
                add_dots(isa, largest, &rows, fours, Some(scales), &mut dots);
            } else {
                for (half, rows) in rows.as_chunks::<4>().0.iter().enumerate() {
                    let fours = columns.map(|column| &column.fours()[run].as_chunks().0[half]);
                    let scales = spread(isa, &scales.parts, 2 * run + half);
                    add_dots(isa, largest, rows, fours, Some(scales), &mut dots);
                }
            }
        }

        let mut floors = [isa.ints(0); N];
        for index in 0..T::PARTS / 2 {
            let bytes = isa.shl(scales.floors[index / 2], 8 * (1 - index % 2));
            let pairs = isa.shr16_signed(bytes, 8);
            for (floors, column) in floors.iter_mut().zip(columns) {
                let sums = match T::PARTS {
                    RUNS => column.sums_of_32[index],
                    _ => column.sums_of_16[index],
                };
                *floors = isa.dot_pairs(pairs, isa.ints(sums), *floors);
            }
        }
        let floor_scale = isa.floats(0.0) - scales.floor_scale;
        for n in 0..N {
            let floor = isa.to_floats(floors[n]) * floor_scale;
            let total = isa.mul_add(isa.to_floats(dots[n]), scales.scale, floor);
            sums[n] = isa.mul_add(total, isa.floats(columns[n].scale), sums[n]);
        }
        sums
    }
}

/// Rounds the weights again, to bytes with one scale for the whole block. The products then need no
/// other arithmetic, and the rounding is as fine as that of the activations.
impl<I: Isa, T: SuperBlockType<I>> Expand<I> for SuperBlocks<T> {
    #[inline(always)]
    fn expand(isa: I, blocks: &[Self::Block], side: usize, panel: &mut Panel<I>) {
        let (block, largest) = (&blocks[0], const { largest::<I, T::Codes>(T::TABLE) });
        let scales = T::scales(isa, &block.header);
        let middle = isa.floats(f32::from(largest) / 2.0);
        // Each part is a line: a step for each code, and the weight of the middle one.
        let mut lines = [[middle; 2]; 2 * RUNS];
        let mut top = isa.floats(f32::MIN_POSITIVE * 65536.0);
        for (part, line) in lines[..T::PARTS].iter_mut().enumerate() {
            let step = isa.shr_signed(isa.shl(scales.parts[part / 4], 24 - part % 4 * 8), 24);
            let floor = isa.shr_signed(isa.shl(scales.floors[part / 4], 24 - part % 4 * 8), 24);
            let step = isa.to_floats(step) * scales.scale;
            let centre = step * middle - isa.to_floats(floor) * scales.floor_scale;
            top = isa.max(top, isa.mul_add(abs(isa, step), middle, abs(isa, centre)));
            *line = [step, centre];
        }
        panel.scales[0][side] = top * isa.floats(1.0 / 127.0);

        // The lines are followed in 16 bits, of which the top eight are kept.
        let unit = isa.floats(127.0 * 256.0) / top;
        let zero = isa.floats(256.0 * (Bytes256::OFFSET as f32 + 0.5));
        let (low, both) = (isa.ints(0x00FF_00FF), isa.ints(0x1_0001));
        for (run, codes) in block.codes.iter().enumerate() {
            let codes = decode(isa, codes, T::TABLE);
            let parts = T::PARTS / RUNS;
            for (part, codes) in codes.chunks_exact(8 / parts).enumerate() {
                let [step, centre] = lines[parts * run + part];
                let step = isa.round(step * unit);
                let first =
                    isa.round(isa.mul_add(centre, unit, zero) - isa.to_floats(step) * middle);
                let [step, first] = [
                    (step & isa.ints(0xFFFF)) * both,
                    (first & isa.ints(0xFFFF)) * both,
                ];
                for (index, &codes) in codes.iter().enumerate() {
                    let even = isa.add16(isa.mul16(codes & low, step), first);
                    let odd = isa.add16(isa.mul16(isa.shr(codes, 8) & low, step), first);
                    panel.codes[run][part * 8 / parts + index][side] =
                        (isa.shr(even, 8) & low) | (odd & isa.shl(low, 8));
                }
            }
        }
    }
}
