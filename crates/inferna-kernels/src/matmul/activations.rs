//! Quantized blocks of activations, named for the bits of a value and the values in a block.

use crate::simd::*;

/// 32 values of 16 bits, in pairs, for Q8_0. AVX2 multiplies them as fast as signed bytes.
#[repr(C)]
pub(crate) struct Act16x32 {
    pub pairs: [[i32; 8]; 2],
    pub scale: f32,
}

/// 32 values of 8 bits, for Q8_0 with AVX-512.
#[repr(C)]
pub(crate) struct Act8x32 {
    pub values: [i32; 8],
    /// Takes back what the 128 that is added to each weight adds to a dot product.
    pub correction: i32,
    pub scale: f32,
}

/// 256 values of 8 bits, for K-quants, whose own scales can then be applied in integers.
#[repr(C)]
pub(crate) struct Act8x256 {
    pub values: [[i32; 8]; 8],
    pub scale: f32,
    /// The sums of each 16 values, and of each 32, as pairs of 16-bit integers.
    pub sums_of_16: [i32; 8],
    pub sums_of_32: [i32; 4],
}

fn pair(low: i32, high: i32) -> i32 {
    (low & 0xFFFF) | (high << 16)
}

/// The scale that takes `bound` to `top`, and its inverse.
pub(super) fn scales(bound: f32, top: f32) -> (f32, f32) {
    (bound / top, if bound > 1e-33 { top / bound } else { 0.0 })
}

avx2! {
    fn whole(values: &[f32; 8], factor: f32) -> __m256i {
        _mm256_cvtps_epi32(_mm256_mul_ps(load(values), _mm256_set1_ps(factor)))
    }

    /// Rounds 32 values to bytes. Also gives the sums of the first and of the second 16.
    fn round(values: &[[f32; 8]], factor: f32) -> ([i32; 8], [i32; 2]) {
        let whole = |i: usize| whole(&values[i], factor);
        let bytes = _mm256_packs_epi16(_mm256_packs_epi32(whole(0), whole(1)), _mm256_packs_epi32(whole(2), whole(3)));
        let bytes = _mm256_permutevar8x32_epi32(bytes, _mm256_setr_epi32(0, 4, 1, 5, 2, 6, 3, 7));
        let unsigned = _mm256_xor_si256(bytes, _mm256_set1_epi8(-128));
        let [a, _, b, _, c, _, d, _] = words(_mm256_sad_epu8(unsigned, _mm256_setzero_si256()));
        (words(bytes), [a + b - 16 * 128, c + d - 16 * 128])
    }

    pub(super) fn bound(values: &[[f32; 8]]) -> f32 {
        let mut bound = _mm256_setzero_ps();
        for eight in values {
            bound = _mm256_max_ps(bound, abs(load(eight)));
        }
        largest(bound)
    }

    /// Rounds 32 values to 16 bits.
    pub(super) fn halves([a, b, c, d]: &[[f32; 8]; 4], factor: f32) -> [__m256i; 2] {
        let pack = |a, b| _mm256_permute4x64_epi64::<0b11_01_10_00>(_mm256_packs_epi32(whole(a, factor), whole(b, factor)));
        [pack(a, b), pack(c, d)]
    }

    pub(super) fn quantize_16x32(values: &[f32], block: &mut Act16x32) {
        let values = &values.as_chunks().0.as_chunks().0[0];
        let (scale, factor) = scales(bound(values), 32767.0);
        let [first, second] = halves(values, factor);
        *block = Act16x32 { pairs: [words(first), words(second)], scale };
    }

    pub(super) fn quantize_8x32(values: &[f32], block: &mut Act8x32) {
        let values = &values.as_chunks().0[..4];
        let (scale, factor) = scales(bound(values), 127.0);
        let (values, [a, b]) = round(values, factor);
        *block = Act8x32 { values, correction: -128 * (a + b), scale };
    }

    pub(super) fn quantize_8x256(values: &[f32], block: &mut Act8x256) {
        let values = &values.as_chunks().0[..32];
        let (scale, factor) = scales(bound(values), 127.0);
        block.scale = scale;
        for (index, values) in values.chunks_exact(8).enumerate() {
            let ((low, [a, b]), (high, [c, d])) = (round(&values[..4], factor), round(&values[4..], factor));
            block.values[2 * index..][..2].copy_from_slice(&[low, high]);
            block.sums_of_16[2 * index..][..2].copy_from_slice(&[pair(a, b), pair(c, d)]);
            block.sums_of_32[index] = pair(a + b, c + d);
        }
    }
}
