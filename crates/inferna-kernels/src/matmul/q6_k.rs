//! Q6_K: 256 values of six bits, less 32, in sixteen runs that each have a signed 8-bit scale.

use super::activations::{Act8x256, quantize_8x256};
use super::{AHEAD, Format, add_products, fours, interleave, widen, widen_512};
use crate::simd::*;

#[repr(C)]
pub(crate) struct Q6K<const L: usize> {
    scales: [u16; L],
    /// Four runs' scales to a vector.
    runs: [Fours<L>; 4],
    /// Three vectors to a run. Their top two bits together hold its last four values.
    values: [Fours<L>; 48],
}

impl<const L: usize> Q6K<L> {
    fn interleave(&mut self, row: usize, block: &[u8]) {
        let block = &block[..210];
        self.scales[row] = u16::from_le_bytes([block[208], block[209]]);
        interleave(&mut self.runs, row, fours(&block[192..208]));
        for (run, vectors) in self.values.chunks_exact_mut(3).enumerate() {
            let last = four_values(block, 16 * run + 12);
            let word = |i: usize| {
                four_values(block, 16 * run + 4 * i) | ((last >> (2 * i) & 0x0303_0303) << 6)
            };
            interleave(vectors, row, (0..3).map(|i| word(i).to_le_bytes()));
        }
    }
}

/// Four neighbouring values of ggml's block, starting at a multiple of four.
fn four_values(block: &[u8], at: usize) -> u32 {
    let word = |at: usize| u32::from_le_bytes(block[at..at + 4].try_into().expect("four bytes"));
    let (half, quarter, place) = (at / 128, at / 32 % 4, at % 32);
    let low = word(64 * half + 32 * (quarter % 2) + place) >> (4 * (quarter / 2));
    let high = word(128 + 32 * half + place) >> (2 * quarter);
    (low & 0x0F0F_0F0F) | ((high & 0x0303_0303) << 4)
}

avx2! {
    fn unpack_run(bytes: &[Fours<8>; 3]) -> [__m256i; 4] {
        let (a, b, c) = (load_bytes(&bytes[0]), load_bytes(&bytes[1]), load_bytes(&bytes[2]));
        let bits = |vector, mask| _mm256_and_si256(vector, _mm256_set1_epi8(mask));
        let last = _mm256_or_si256(
            _mm256_or_si256(bits(_mm256_srli_epi32::<6>(a), 0x03), bits(_mm256_srli_epi32::<4>(b), 0x0C)),
            bits(_mm256_srli_epi32::<2>(c), 0x30),
        );
        [bits(a, 0x3F), bits(b, 0x3F), bits(c, 0x3F), last]
    }

    fn widen_signed(bytes: &Fours<8>, low: usize, high: usize) -> __m256i {
        _mm256_srai_epi16::<8>(_mm256_slli_epi16::<8>(widen(load_bytes(bytes), low, high)))
    }
}

impl Format for Q6K<8> {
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
                let mut dots = [_mm256_setzero_si256(); N];
                for (run, bytes) in block.values.as_chunks().0.iter().enumerate() {
                    for line in 0..2 {
                        prefetch(block, AHEAD * Self::GROUP + 105 * run + 64 * line);
                    }
                    let rows = unpack_run(bytes);
                    let scales = widen_signed(&block.runs[run / 4], run % 4, run % 4);
                    for (dots, column) in dots.iter_mut().zip(columns) {
                        let fours = &column.values.as_flattened()[4 * run..][..4];
                        let pairs = |i: usize| _mm256_maddubs_epi16(rows[i], _mm256_set1_epi32(fours[i]));
                        // Only four products of at most 63 * 127 fit in 16 bits.
                        for i in [0, 2] {
                            let fours = _mm256_add_epi16(pairs(i), pairs(i + 1));
                            *dots = _mm256_add_epi32(*dots, _mm256_madd_epi16(fours, scales));
                        }
                    }
                }
                for ((sum, dots), column) in sums.iter_mut().zip(dots).zip(columns) {
                    let mut floor = _mm256_setzero_si256();
                    for (index, &two) in column.sums_of_16.iter().enumerate() {
                        let scales = widen_signed(&block.runs[index / 2], index % 2 * 2, index % 2 * 2 + 1);
                        floor = _mm256_add_epi32(floor, _mm256_madd_epi16(scales, _mm256_set1_epi32(two)));
                    }
                    let dots = _mm256_cvtepi32_ps(_mm256_sub_epi32(dots, _mm256_slli_epi32::<5>(floor)));
                    let scales = _mm256_mul_ps(load_halves(&block.scales), _mm256_set1_ps(column.scale));
                    *sum = _mm256_fmadd_ps(dots, scales, *sum);
                }
            }
            sums
        }
    }
}

avx512! {
    fn unpack_run_512(bytes: &[Fours<16>; 3]) -> [__m512i; 4] {
        let (a, b, c) = (load_bytes_512(&bytes[0]), load_bytes_512(&bytes[1]), load_bytes_512(&bytes[2]));
        let bits = |vector, mask| _mm512_and_si512(vector, _mm512_set1_epi8(mask));
        let last = _mm512_or_si512(
            _mm512_or_si512(bits(_mm512_srli_epi32::<6>(a), 0x03), bits(_mm512_srli_epi32::<4>(b), 0x0C)),
            bits(_mm512_srli_epi32::<2>(c), 0x30),
        );
        [bits(a, 0x3F), bits(b, 0x3F), bits(c, 0x3F), last]
    }

    fn widen_signed_512(bytes: &Fours<16>, low: usize, high: usize) -> __m512i {
        _mm512_srai_epi16::<8>(_mm512_slli_epi16::<8>(widen_512(load_bytes_512(bytes), low, high)))
    }
}

impl Format for Q6K<16> {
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
                let mut dots = [_mm512_setzero_si512(); N];
                for (run, bytes) in block.values.as_chunks().0.iter().enumerate() {
                    for line in 0..4 {
                        prefetch(block, AHEAD * Self::GROUP + 210 * run + 64 * line);
                    }
                    let (mut unscaled, rows) = ([_mm512_setzero_si512(); N], unpack_run_512(bytes));
                    add_products(&mut unscaled, rows, columns, |column| &column.values.as_flattened()[4 * run..]);
                    let scales = _mm512_srai_epi32::<16>(widen_signed_512(&block.runs[run / 4], run % 4, run % 4));
                    for (dots, unscaled) in dots.iter_mut().zip(unscaled) {
                        *dots = _mm512_add_epi32(*dots, _mm512_mullo_epi32(unscaled, scales));
                    }
                }
                for ((sum, dots), column) in sums.iter_mut().zip(dots).zip(columns) {
                    let mut floor = _mm512_setzero_si512();
                    for (index, &two) in column.sums_of_16.iter().enumerate() {
                        let scales = widen_signed_512(&block.runs[index / 2], index % 2 * 2, index % 2 * 2 + 1);
                        floor = _mm512_dpwssd_epi32(floor, scales, _mm512_set1_epi32(two));
                    }
                    let dots = _mm512_cvtepi32_ps(_mm512_sub_epi32(dots, _mm512_slli_epi32::<5>(floor)));
                    let scales = _mm512_mul_ps(load_halves_512(&block.scales), _mm512_set1_ps(column.scale));
                    *sum = _mm512_fmadd_ps(dots, scales, *sum);
                }
            }
            sums
        }
    }
}
