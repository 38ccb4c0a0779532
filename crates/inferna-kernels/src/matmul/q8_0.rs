//! Q8_0: a half-float scale and 32 signed bytes.

use super::columns::{Narrow, narrow};
use super::{AHEAD, Format, GROUP};
use crate::simd::*;

#[repr(C)]
pub(crate) struct Q8_0 {
    scales: [u16; GROUP],
    /// Two values of each row, which fill its lane once they are widened to 16 bits.
    pairs: [[[u8; 2]; GROUP]; 16],
}

impl Format for Q8_0 {
    const VALUES: usize = 32;
    type Column = Narrow;

    fn pack(&mut self, blocks: [&[u8]; GROUP]) {
        for (row, block) in blocks.into_iter().enumerate() {
            self.scales[row] = u16::from_le_bytes([block[0], block[1]]);
            for (rows, &pair) in self.pairs.iter_mut().zip(block[2..34].as_chunks().0) {
                rows[row] = pair;
            }
        }
    }

    avx2! {
        unsafe fn quantize(values: &[f32], block: &mut Narrow) {
            narrow(values, block);
        }

        unsafe fn tile<const N: usize>(weights: &[Self], columns: &[[Narrow; N]]) -> [__m256; N] {
            let mut sums = [_mm256_setzero_ps(); N];
            for (block, columns) in weights.iter().zip(columns) {
                for line in 0..5 {
                    prefetch(block, AHEAD + 64 * line);
                }
                let mut dots = [_mm256_setzero_si256(); N];
                for (index, rows) in block.pairs.iter().enumerate() {
                    // SAFETY: the reference covers the vector.
                    let rows = _mm256_cvtepi8_epi16(unsafe { _mm_loadu_si128(rows.as_ptr().cast()) });
                    for (dots, column) in dots.iter_mut().zip(columns) {
                        let pair = _mm256_set1_epi32(column.pairs.as_flattened()[index]);
                        *dots = _mm256_add_epi32(*dots, _mm256_madd_epi16(rows, pair));
                    }
                }
                let scales = load_halves(&block.scales);
                for ((sum, dots), column) in sums.iter_mut().zip(dots).zip(columns) {
                    let scales = _mm256_mul_ps(scales, _mm256_set1_ps(column.scale));
                    *sum = _mm256_fmadd_ps(_mm256_cvtepi32_ps(dots), scales, *sum);
                }
            }
            sums
        }
    }
}
