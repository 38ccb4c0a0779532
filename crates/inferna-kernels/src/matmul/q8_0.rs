//! Q8_0: a half-float scale and 32 signed bytes.

use super::columns::{Narrow, narrow};
use super::{AHEAD, Format, GROUP, fours, interleave};
use crate::simd::*;

#[repr(C)]
pub(crate) struct Q8_0 {
    scales: [u16; GROUP],
    /// Each value plus 128.
    values: [[u8; 32]; 8],
}

impl Format for Q8_0 {
    const VALUES: usize = 32;
    type Column = Narrow;

    fn pack(&mut self, blocks: [&[u8]; GROUP]) {
        for (row, block) in blocks.into_iter().enumerate() {
            self.scales[row] = u16::from_le_bytes([block[0], block[1]]);
            let unsigned = |four| (u32::from_ne_bytes(four) ^ 0x8080_8080).to_ne_bytes();
            interleave(&mut self.values, row, fours(&block[2..34]).map(unsigned));
        }
    }

    avx2! {
        unsafe fn quantize(values: &[f32], block: &mut Narrow) {
            narrow(values, block);
        }

        unsafe fn tile<const N: usize>(weights: &[Self], columns: &[[Narrow; N]]) -> [__m256; N] {
            let mut sums = [_mm256_setzero_ps(); N];
            let ones = _mm256_set1_epi16(1);
            for (block, columns) in weights.iter().zip(columns) {
                for line in 0..5 {
                    prefetch(block, AHEAD + 64 * line);
                }
                let scales = load_halves(&block.scales);
                for (sum, column) in sums.iter_mut().zip(columns) {
                    let mut dots = _mm256_set1_epi32(column.offset);
                    for (rows, &four) in block.values.iter().zip(&column.values) {
                        let pairs = _mm256_maddubs_epi16(load_bytes(rows), _mm256_set1_epi32(four));
                        dots = _mm256_add_epi32(dots, _mm256_madd_epi16(pairs, ones));
                    }
                    let scales = _mm256_mul_ps(scales, _mm256_set1_ps(column.scale));
                    *sum = _mm256_fmadd_ps(_mm256_cvtepi32_ps(dots), scales, *sum);
                }
            }
            sums
        }
    }
}
