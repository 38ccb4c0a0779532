//! Vector helpers that take references in place of pointers.

pub(crate) use std::arch::x86_64::*;

/// Marks functions as using the extensions that `fit` checks for.
macro_rules! avx2 {
    ($($function:item)*) => {
        $(#[inline] #[target_feature(enable = "avx2,fma,f16c")] $function)*
    };
}
pub(crate) use avx2;

/// Marks functions as using the extensions that `has_avx512` checks for.
macro_rules! avx512 {
    ($($function:item)*) => {
        $(#[inline] #[target_feature(enable = "avx2,fma,f16c,avx512f,avx512bw,avx512vnni")] $function)*
    };
}
pub(crate) use avx512;

pub(crate) fn has_avx512() -> bool {
    use std::arch::is_x86_feature_detected as has;
    has!("avx512f") && has!("avx512bw") && has!("avx512vnni")
}

/// A vector of `L` lanes, with four bytes in each.
pub(crate) type Fours<const L: usize> = [[u8; 4]; L];

avx512! {
    pub(crate) fn load_bytes_512(bytes: &Fours<16>) -> __m512i {
        // SAFETY: the reference covers the vector.
        unsafe { _mm512_loadu_si512(bytes.as_ptr().cast()) }
    }

    pub(crate) fn load_halves_512(halves: &[u16; 16]) -> __m512 {
        // SAFETY: the reference covers the vector.
        _mm512_cvtph_ps(unsafe { _mm256_loadu_si256(halves.as_ptr().cast()) })
    }
}

avx2! {
    pub(crate) fn load_bytes(bytes: &Fours<8>) -> __m256i {
        // SAFETY: the reference covers the vector.
        unsafe { _mm256_loadu_si256(bytes.as_ptr().cast()) }
    }

    pub(crate) fn load(floats: &[f32; 8]) -> __m256 {
        // SAFETY: the reference covers the vector.
        unsafe { _mm256_loadu_ps(floats.as_ptr()) }
    }

    pub(crate) fn load_halves(halves: &[u16; 8]) -> __m256 {
        // SAFETY: the reference covers the vector.
        _mm256_cvtph_ps(unsafe { _mm_loadu_si128(halves.as_ptr().cast()) })
    }

    pub(crate) fn floats(vector: __m256) -> [f32; 8] {
        // SAFETY: the sizes match, and any bits are a valid float.
        unsafe { std::mem::transmute(vector) }
    }

    pub(crate) fn words(vector: __m256i) -> [i32; 8] {
        // SAFETY: the sizes match, and any bits are a valid integer.
        unsafe { std::mem::transmute(vector) }
    }

    /// Asks for the cache line `ahead` bytes past `place`, which need not be valid memory.
    pub(crate) fn prefetch<T>(place: *const T, ahead: usize) {
        _mm_prefetch::<_MM_HINT_T0>(place.cast::<i8>().wrapping_add(ahead));
    }

    pub(crate) fn abs(x: __m256) -> __m256 {
        _mm256_andnot_ps(_mm256_set1_ps(-0.0), x)
    }

    pub(crate) fn largest(x: __m256) -> f32 {
        let x = _mm_max_ps(_mm256_castps256_ps128(x), _mm256_extractf128_ps::<1>(x));
        let x = _mm_max_ps(x, _mm_movehl_ps(x, x));
        _mm_cvtss_f32(_mm_max_ss(x, _mm_movehdup_ps(x)))
    }

    pub(crate) fn total(x: __m256) -> f32 {
        let x = _mm_add_ps(_mm256_castps256_ps128(x), _mm256_extractf128_ps::<1>(x));
        let x = _mm_add_ps(x, _mm_movehl_ps(x, x));
        _mm_cvtss_f32(_mm_add_ss(x, _mm_movehdup_ps(x)))
    }

    /// 2 to the power of `x`, for `x` up to 0, to about six digits. Below -100 it is exactly 0,
    /// which keeps slow denormals out of what follows.
    pub(crate) fn exp2(x: __m256) -> __m256 {
        let whole = _mm256_cvtps_epi32(x);
        let fraction = _mm256_sub_ps(x, _mm256_cvtepi32_ps(whole));
        // The Taylor series, whose terms are ln(2)^n / n!.
        let mut power = _mm256_set1_ps(1.333_355_8e-3);
        for term in [9.618_129e-3, 5.550_411e-2, 0.240_226_5, std::f32::consts::LN_2, 1.0] {
            power = _mm256_fmadd_ps(power, fraction, _mm256_set1_ps(term));
        }
        let scaled = _mm256_add_epi32(_mm256_castps_si256(power), _mm256_slli_epi32::<23>(whole));
        _mm256_andnot_ps(_mm256_cmp_ps::<_CMP_LT_OQ>(x, _mm256_set1_ps(-100.0)), _mm256_castsi256_ps(scaled))
    }
}
