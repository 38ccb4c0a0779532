//! Q8_0 products with many columns, for AVX2.
//!
//! Many columns repay widening the weights first, to 16 bits with their blocks' scales multiplied
//! in. A whole panel of a row is then summed in integers. The rounding is about a tenth of
//! ggml's.
//!
//! Winograd's identity, `a·x + b·y = (a + y)·(b + x) - a·b - x·y`, trades half of the
//! multiplications for additions, which more of a core's units can do. The last two terms are
//! summed once for each row and each column. Sums may wrap on the way, and still end exact.

use std::arch::asm;
use std::{array, slice};

use super::activations::{bound, halves, scales};
use super::{Format, Product, Q8Pairs};
use crate::simd::*;
use crate::team::Team;

type Packed = Q8Pairs<8>;

/// Blocks in a panel. Widened, those of two groups fit the first-level cache.
const PANEL: usize = 20;
/// Columns that one pass over them serves.
const TILE: usize = 4;
/// Widened weights are within plus or minus 2 to this power.
const WEIGHT_BITS: i32 = 12;
/// The largest input that any weight can be added to in 16 bits.
const LARGEST: f32 = (i16::MAX as i32 - (1 << WEIGHT_BITS)) as f32;
/// The largest sum of the inputs' sizes whose product fits 32 bits, however they are rounded.
const TOTAL: f32 = ((i32::MAX >> WEIGHT_BITS) - 32 * PANEL as i32) as f32;

/// A panel of a column.
#[repr(C)]
struct Column {
    /// Each block's first and second half, in pairs: `x` and `y`.
    blocks: [[[i32; 8]; 2]; PANEL],
    /// The sum of `x·y`.
    excess: i32,
    scale: f32,
}

/// A panel of two groups of rows.
struct Rows {
    /// For each block, pair and group, `a` and `b`.
    blocks: [[[[__m256i; 2]; 2]; 8]; PANEL],
    /// The sums of `a·b`.
    excess: [__m256i; 2],
    scales: [__m256; 2],
}

/// Whether there are enough columns to gain.
pub(crate) fn suits(product: &Product) -> bool {
    product.column_count() >= 32
}

pub(crate) fn work_bytes(product: &Product) -> usize {
    let panels = product.width.div_ceil(PANEL * Packed::VALUES);
    panels * product.column_count() * size_of::<Column>()
}

avx2! {
    /// # Safety
    /// The weights are `Q8Pairs<8>`, the pointers cover what the sizes say, and the whole team
    /// makes this call.
    pub(crate) unsafe fn run(product: &Product, team: &Team) {
        assert!(team.work_bytes >= work_bytes(product));
        let (count, blocks) = (product.column_count(), product.width / Packed::VALUES);
        let quantized = team.work.cast::<Column>();
        for column in team.static_chunk(count) {
            // SAFETY: the column is in the input.
            let values = unsafe { product.column(column) };
            for (panel, values) in values.chunks(PANEL * Packed::VALUES).enumerate() {
                // SAFETY: this place in the work space is this thread's.
                quantize(values.as_chunks().0, unsafe { &mut *quantized.add(panel * count + column) });
            }
        }

        // SAFETY: zeros are valid vectors.
        let mut rows: Rows = unsafe { std::mem::zeroed() };
        let groups = product.rows / Packed::GROUP;
        for first in team.dynamic_chunks(groups.div_ceil(2)).map(|pair| 2 * pair) {
            let present = (groups - first).min(2);
            for (panel, start) in (0..blocks).step_by(PANEL).enumerate() {
                let len = (blocks - start).min(PANEL);
                for side in 0..present {
                    let start = (first + side) * blocks + start;
                    // SAFETY: the group is in the matrix.
                    widen(unsafe { slice::from_raw_parts(product.weights.cast::<Packed>().add(start), len) }, side, &mut rows);
                }
                // SAFETY: every column was written before the team met.
                let columns = unsafe { slice::from_raw_parts(quantized.add(panel * count), count) };
                for column in (0..count).step_by(TILE) {
                    // A short tile repeats its last column.
                    let sums = tile(&rows, len, array::from_fn(|n| &columns[(column + n).min(count - 1)]));
                    for (column, sums) in (column..count).zip(sums) {
                        let offset = column * product.rows + first * Packed::GROUP;
                        // SAFETY: no other thread has these groups.
                        let output = unsafe { slice::from_raw_parts_mut(product.output.add(offset).cast(), present) };
                        for (output, sums) in output.iter_mut().zip(sums) {
                            *output = floats(if panel == 0 { sums } else { _mm256_add_ps(load(output), sums) });
                        }
                    }
                }
            }
        }
    }

    fn quantize(values: &[[f32; 8]], column: &mut Column) {
        let mut sizes = _mm256_setzero_ps();
        for eight in values {
            sizes = _mm256_add_ps(sizes, abs(load(eight)));
        }
        let (scale, factor) = scales(bound(values).max(total(sizes) * (LARGEST / TOTAL)), LARGEST);
        let mut excess = _mm256_setzero_si256();
        for (block, values) in column.blocks.iter_mut().zip(values.as_chunks().0) {
            let [x, y] = halves(values, factor);
            (*block, excess) = ([words(x), words(y)], _mm256_add_epi32(excess, _mm256_madd_epi16(x, y)));
        }
        (column.excess, column.scale) = (words(excess).into_iter().fold(0, i32::wrapping_add), scale);
    }

    /// Fills one of the two groups.
    fn widen(blocks: &[Packed], side: usize, rows: &mut Rows) {
        const SHIFT: i32 = WEIGHT_BITS - 7;
        // Below any half float, and there so that a row of zeros divides by something.
        let mut top = _mm256_set1_ps(1e-10);
        for block in blocks {
            top = _mm256_max_ps(top, abs(block.scales()));
        }
        let (unit, mut excess) = (_mm256_div_ps(_mm256_set1_ps(32767.0), top), _mm256_setzero_si256());
        for (block, wide) in blocks.iter().zip(&mut rows.blocks) {
            // The block's scale, in 32,768ths of the row's, in both halves of its lane.
            let share = _mm256_cvtps_epi32(_mm256_mul_ps(block.scales(), unit));
            let share = _mm256_blend_epi16::<0xAA>(share, _mm256_slli_epi32::<16>(share));
            for (index, wide) in wide.iter_mut().enumerate() {
                let [a, b] = [index, index + 8].map(|index| _mm256_mulhrs_epi16(_mm256_slli_epi16::<SHIFT>(block.pairs(index)), share));
                (wide[side], excess) = ([a, b], _mm256_add_epi32(excess, _mm256_madd_epi16(a, b)));
            }
        }
        rows.excess[side] = excess;
        rows.scales[side] = _mm256_div_ps(_mm256_set1_ps((32768 >> SHIFT) as f32), unit);
    }

    fn tile(rows: &Rows, len: usize, columns: [&Column; TILE]) -> [[__m256; 2]; TILE] {
        let mut dots = [[_mm256_setzero_si256(); 2]; TILE];
        for (block, wide) in rows.blocks[..len].iter().enumerate() {
            for column in columns {
                prefetch(&column.blocks[block], TILE * size_of::<Column>());
            }
            for (index, wide) in wide.iter().enumerate() {
                for (dots, column) in dots.iter_mut().zip(columns) {
                    let [x, y] = &column.blocks[block];
                    let (x, y) = (_mm256_set1_epi32(x[index]), _mm256_set1_epi32(y[index]));
                    for (dots, &[a, b]) in dots.iter_mut().zip(wide) {
                        *dots = _mm256_add_epi32(*dots, _mm256_madd_epi16(_mm256_add_epi16(a, y), _mm256_add_epi16(b, x)));
                    }
                    // Left alone, the compiler loads later columns early and spills the sums.
                    let [left, right] = dots;
                    // SAFETY: there is no instruction.
                    unsafe { asm!("/* {} {} */", inout(ymm_reg) *left, inout(ymm_reg) *right, options(nostack, readonly)) };
                }
            }
        }
        let mut sums = [[_mm256_setzero_ps(); 2]; TILE];
        for ((sums, dots), column) in sums.iter_mut().zip(dots).zip(columns) {
            for (side, (sums, dots)) in sums.iter_mut().zip(dots).enumerate() {
                let excess = _mm256_add_epi32(rows.excess[side], _mm256_set1_epi32(column.excess));
                let scales = _mm256_mul_ps(rows.scales[side], _mm256_set1_ps(column.scale));
                *sums = _mm256_mul_ps(_mm256_cvtepi32_ps(_mm256_sub_epi32(dots, excess)), scales);
            }
        }
        sums
    }
}
