//! Q8_0: a half-float scale and 32 signed bytes.

use super::activations::{Act8x32, Act16x32, quantize_8x32, quantize_16x32};
use super::{AHEAD, Format, add_products, fours, interleave};
use crate::simd::*;

#[repr(C)]
pub(crate) struct Q8Pairs<const L: usize> {
    scales: [u16; L],
    /// Two values of each row, which fill its lane once they are widened to 16 bits.
    pairs: [[[u8; 2]; L]; 16],
}

impl<const L: usize> Q8Pairs<L> {
    fn interleave(&mut self, row: usize, block: &[u8]) {
        self.scales[row] = u16::from_le_bytes([block[0], block[1]]);
        for (rows, &pair) in self.pairs.iter_mut().zip(block[2..34].as_chunks().0) {
            rows[row] = pair;
        }
    }
}

impl Q8Pairs<8> {
    avx2! {
        pub(super) fn scales(&self) -> __m256 {
            load_halves(&self.scales)
        }

        /// One pair of each row, in 16 bits.
        pub(super) fn pairs(&self, index: usize) -> __m256i {
            // SAFETY: the reference covers the vector.
            _mm256_cvtepi8_epi16(unsafe { _mm_loadu_si128(self.pairs[index].as_ptr().cast()) })
        }
    }
}

impl Format for Q8Pairs<8> {
    const VALUES: usize = 32;
    type Column = Act16x32;
    type Sums = __m256;

    fn pack(&mut self, row: usize, block: &[u8]) {
        self.interleave(row, block);
    }

    avx2! {
        unsafe fn quantize(values: &[f32], block: &mut Act16x32) {
            quantize_16x32(values, block);
        }

        unsafe fn tile<const N: usize>(weights: &[Self], columns: &[[Act16x32; N]]) -> [__m256; N] {
            let mut sums = [_mm256_setzero_ps(); N];
            for (block, columns) in weights.iter().zip(columns) {
                for line in 0..5 {
                    prefetch(block, AHEAD * Self::GROUP + 64 * line);
                }
                let mut dots = [_mm256_setzero_si256(); N];
                for index in 0..block.pairs.len() {
                    let rows = block.pairs(index);
                    for (dots, column) in dots.iter_mut().zip(columns) {
                        let pair = _mm256_set1_epi32(column.pairs.as_flattened()[index]);
                        *dots = _mm256_add_epi32(*dots, _mm256_madd_epi16(rows, pair));
                    }
                }
                let scales = block.scales();
                for ((sum, dots), column) in sums.iter_mut().zip(dots).zip(columns) {
                    let scales = _mm256_mul_ps(scales, _mm256_set1_ps(column.scale));
                    *sum = _mm256_fmadd_ps(_mm256_cvtepi32_ps(dots), scales, *sum);
                }
            }
            sums
        }
    }
}

impl Format for Q8Pairs<16> {
    const VALUES: usize = 32;
    type Column = Act16x32;
    type Sums = __m512;

    fn pack(&mut self, row: usize, block: &[u8]) {
        self.interleave(row, block);
    }

    avx512! {
        unsafe fn quantize(values: &[f32], block: &mut Act16x32) {
            quantize_16x32(values, block);
        }

        unsafe fn tile<const N: usize>(weights: &[Self], columns: &[[Act16x32; N]]) -> [__m512; N] {
            let mut sums = [_mm512_setzero_ps(); N];
            for (block, columns) in weights.iter().zip(columns) {
                for line in 0..9 {
                    prefetch(block, AHEAD * Self::GROUP + 64 * line);
                }
                let mut dots = [_mm512_setzero_si512(); N];
                for (index, rows) in block.pairs.iter().enumerate() {
                    // SAFETY: the reference covers the vector.
                    let rows = _mm512_cvtepi8_epi16(unsafe { _mm256_loadu_si256(rows.as_ptr().cast()) });
                    for (dots, column) in dots.iter_mut().zip(columns) {
                        let pair = _mm512_set1_epi32(column.pairs.as_flattened()[index]);
                        *dots = _mm512_dpwssd_epi32(*dots, rows, pair);
                    }
                }
                let scales = load_halves_512(&block.scales);
                for ((sum, dots), column) in sums.iter_mut().zip(dots).zip(columns) {
                    let scales = _mm512_mul_ps(scales, _mm512_set1_ps(column.scale));
                    *sum = _mm512_fmadd_ps(_mm512_cvtepi32_ps(dots), scales, *sum);
                }
            }
            sums
        }
    }
}

/// For an input of 8 bits.
#[repr(C)]
pub(crate) struct Q8Fours {
    scales: [u16; 16],
    /// With 128 added, since one side of AVX-512's product of bytes is unsigned.
    values: [Fours<16>; 8],
}

impl Format for Q8Fours {
    const VALUES: usize = 32;
    type Column = Act8x32;
    type Sums = __m512;

    fn pack(&mut self, row: usize, block: &[u8]) {
        self.scales[row] = u16::from_le_bytes([block[0], block[1]]);
        let unsigned = |four| (u32::from_le_bytes(four) ^ 0x8080_8080).to_le_bytes();
        interleave(&mut self.values, row, fours(&block[2..34]).map(unsigned));
    }

    avx512! {
        unsafe fn quantize(values: &[f32], block: &mut Act8x32) {
            quantize_8x32(values, block);
        }

        unsafe fn tile<const N: usize>(weights: &[Self], columns: &[[Act8x32; N]]) -> [__m512; N] {
            let mut sums = [_mm512_setzero_ps(); N];
            for (block, columns) in weights.iter().zip(columns) {
                for line in 0..9 {
                    prefetch(block, AHEAD * Self::GROUP + 64 * line);
                }
                let (mut dots, mut rows) = ([_mm512_setzero_si512(); N], [_mm512_setzero_si512(); 8]);
                for (dots, column) in dots.iter_mut().zip(columns) {
                    *dots = _mm512_set1_epi32(column.correction);
                }
                for (rows, bytes) in rows.iter_mut().zip(&block.values) {
                    *rows = load_bytes_512(bytes);
                }
                add_products(&mut dots, rows, columns, |column| &column.values);
                let scales = load_halves_512(&block.scales);
                for ((sum, dots), column) in sums.iter_mut().zip(dots).zip(columns) {
                    let scales = _mm512_mul_ps(scales, _mm512_set1_ps(column.scale));
                    *sum = _mm512_fmadd_ps(_mm512_cvtepi32_ps(dots), scales, *sum);
                }
            }
            sums
        }
    }
}
