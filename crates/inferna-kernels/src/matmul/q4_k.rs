//! Q4_K: 256 values of four bits, in eight runs that each have a six-bit scale and minimum.

use super::activations::{Act8x256, quantize_8x256};
use super::{AHEAD, Format, add_products, fours, interleave, widen, widen_512};
use crate::simd::*;

#[repr(C)]
pub(crate) struct Q4K<const L: usize> {
    scales: [u16; L],
    minimum_scales: [u16; L],
    /// ggml's twelve bytes of scales and minimums.
    runs: [Fours<L>; 3],
    /// Eight vectors hold one run in their low halves of bytes, and the next in their high halves.
    values: [Fours<L>; 32],
}

impl<const L: usize> Q4K<L> {
    fn interleave(&mut self, row: usize, block: &[u8]) {
        self.scales[row] = u16::from_le_bytes([block[0], block[1]]);
        self.minimum_scales[row] = u16::from_le_bytes([block[2], block[3]]);
        interleave(&mut self.runs, row, fours(&block[4..16]));
        interleave(&mut self.values, row, fours(&block[16..144]));
    }
}

impl Q4K<8> {
    avx2! {
        /// The runs' scales and minimums, as a byte each: four runs to a vector.
        fn unpack_runs(&self) -> ([__m256i; 2], [__m256i; 2]) {
            let (scales, minimums, rest) = (load_bytes(&self.runs[0]), load_bytes(&self.runs[1]), load_bytes(&self.runs[2]));
            let bits = |vector, mask| _mm256_and_si256(vector, _mm256_set1_epi8(mask));
            let join = |low, top| _mm256_or_si256(bits(low, 0x0F), bits(_mm256_srli_epi32::<2>(top), 0x30));
            (
                [bits(scales, 0x3F), join(rest, scales)],
                [bits(minimums, 0x3F), join(_mm256_srli_epi32::<4>(rest), minimums)],
            )
        }
    }
}

impl Format for Q4K<8> {
    const VALUES: usize = 256;
    type Column = Act8x256;
    type Sums = __m256;

    fn pack(&mut self, row: usize, block: &[u8]) {
        self.interleave(row, block);
    }

    avx2! {
        unsafe fn quantize(values: &[f32], block: &mut Act8x256) {
            quantize_8x256(values, block);
        }

        unsafe fn tile<const N: usize>(weights: &[Self], columns: &[[Act8x256; N]]) -> [__m256; N] {
            let mut sums = [_mm256_setzero_ps(); N];
            for (block, columns) in weights.iter().zip(columns) {
                let (run_scales, run_minimums) = block.unpack_runs();
                let mut dots = [_mm256_setzero_si256(); N];
                for run in 0..8 {
                    for line in 0..3 {
                        prefetch(block, AHEAD * Self::GROUP + 144 * run + 64 * line);
                    }
                    let shift = _mm256_set1_epi32(4 * (run as i32 % 2));
                    let mut rows = [_mm256_setzero_si256(); 8];
                    for (row, bytes) in rows.iter_mut().zip(&block.values[run / 2 * 8..]) {
                        *row = _mm256_and_si256(_mm256_srlv_epi32(load_bytes(bytes), shift), _mm256_set1_epi8(0x0F));
                    }
                    let scales = widen(run_scales[run / 4], run % 4, run % 4);
                    for (dots, column) in dots.iter_mut().zip(columns) {
                        // Sixteen products of at most 15 * 127 fit in 16 bits.
                        let mut pairs = _mm256_setzero_si256();
                        for (&rows, &four) in rows.iter().zip(&column.values[run]) {
                            pairs = _mm256_add_epi16(pairs, _mm256_maddubs_epi16(rows, _mm256_set1_epi32(four)));
                        }
                        *dots = _mm256_add_epi32(*dots, _mm256_madd_epi16(pairs, scales));
                    }
                }
                for ((sum, dots), column) in sums.iter_mut().zip(dots).zip(columns) {
                    let mut floor = _mm256_setzero_si256();
                    for (index, &two) in column.sums_of_32.iter().enumerate() {
                        let minimums = widen(run_minimums[index / 2], index % 2 * 2, index % 2 * 2 + 1);
                        floor = _mm256_add_epi32(floor, _mm256_madd_epi16(minimums, _mm256_set1_epi32(two)));
                    }
                    let floor = _mm256_mul_ps(_mm256_cvtepi32_ps(floor), load_halves(&block.minimum_scales));
                    let dots = _mm256_fmsub_ps(_mm256_cvtepi32_ps(dots), load_halves(&block.scales), floor);
                    *sum = _mm256_fmadd_ps(dots, _mm256_set1_ps(column.scale), *sum);
                }
            }
            sums
        }
    }
}

impl Q4K<16> {
    avx512! {
        fn unpack_runs(&self) -> ([__m512i; 2], [__m512i; 2]) {
            let (scales, minimums) = (load_bytes_512(&self.runs[0]), load_bytes_512(&self.runs[1]));
            let rest = load_bytes_512(&self.runs[2]);
            let bits = |vector, mask| _mm512_and_si512(vector, _mm512_set1_epi8(mask));
            let join = |low, top| _mm512_or_si512(bits(low, 0x0F), bits(_mm512_srli_epi32::<2>(top), 0x30));
            (
                [bits(scales, 0x3F), join(rest, scales)],
                [bits(minimums, 0x3F), join(_mm512_srli_epi32::<4>(rest), minimums)],
            )
        }
    }
}

impl Format for Q4K<16> {
    const VALUES: usize = 256;
    type Column = Act8x256;
    type Sums = __m512;

    fn pack(&mut self, row: usize, block: &[u8]) {
        self.interleave(row, block);
    }

    avx512! {
        unsafe fn quantize(values: &[f32], block: &mut Act8x256) {
            quantize_8x256(values, block);
        }

        unsafe fn tile<const N: usize>(weights: &[Self], columns: &[[Act8x256; N]]) -> [__m512; N] {
            let mut sums = [_mm512_setzero_ps(); N];
            for (block, columns) in weights.iter().zip(columns) {
                let (run_scales, run_minimums) = block.unpack_runs();
                let mut dots = [_mm512_setzero_si512(); N];
                for run in 0..8 {
                    for line in 0..5 {
                        prefetch(block, AHEAD * Self::GROUP + 288 * run + 64 * line);
                    }
                    let shift = _mm512_set1_epi32(4 * (run as i32 % 2));
                    let (mut unscaled, mut rows) = ([_mm512_setzero_si512(); N], [_mm512_setzero_si512(); 8]);
                    for (row, bytes) in rows.iter_mut().zip(&block.values[run / 2 * 8..]) {
                        let shifted = _mm512_srlv_epi32(load_bytes_512(bytes), shift);
                        *row = _mm512_and_si512(shifted, _mm512_set1_epi8(0x0F));
                    }
                    add_products(&mut unscaled, rows, columns, |column| &column.values[run]);
                    let scales = _mm512_srli_epi32::<16>(widen_512(run_scales[run / 4], run % 4, run % 4));
                    for (dots, unscaled) in dots.iter_mut().zip(unscaled) {
                        *dots = _mm512_add_epi32(*dots, _mm512_mullo_epi32(unscaled, scales));
                    }
                }
                for ((sum, dots), column) in sums.iter_mut().zip(dots).zip(columns) {
                    let mut floor = _mm512_setzero_si512();
                    for (index, &two) in column.sums_of_32.iter().enumerate() {
                        let minimums = widen_512(run_minimums[index / 2], index % 2 * 2, index % 2 * 2 + 1);
                        floor = _mm512_dpwssd_epi32(floor, minimums, _mm512_set1_epi32(two));
                    }
                    let floor = _mm512_mul_ps(_mm512_cvtepi32_ps(floor), load_halves_512(&block.minimum_scales));
                    let dots = _mm512_fmsub_ps(_mm512_cvtepi32_ps(dots), load_halves_512(&block.scales), floor);
                    *sum = _mm512_fmadd_ps(dots, _mm512_set1_ps(column.scale), *sum);
                }
            }
            sums
        }
    }
}
