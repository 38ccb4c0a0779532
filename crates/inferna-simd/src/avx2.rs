//! AVX2 with FMA and F16C, and the same with AVX-VNNI, as in Intel's Core since 2021.

#![expect(
    clippy::undocumented_unsafe_blocks,
    reason = "a value of any type here is proof that the CPU has these instructions"
)]

use std::arch::x86_64::*;
use std::arch::{asm, is_x86_feature_detected as has};
use std::mem::transmute;

use super::Isa;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Avx2<const VNNI: bool>(());

impl<const VNNI: bool> Avx2<VNNI> {
    pub fn detect() -> Option<Self> {
        (has!("avx2") && has!("fma") && has!("f16c") && (!VNNI || has!("avxvnni")))
            .then_some(Self(()))
    }
}

#[derive(Clone, Copy)]
pub struct Floats(__m256);

#[derive(Clone, Copy)]
pub struct Ints(__m256i);

operators!(Floats: Add add _mm256_add_ps, Sub sub _mm256_sub_ps);
operators!(Floats: Mul mul _mm256_mul_ps, Div div _mm256_div_ps);
operators!(Ints: Add add _mm256_add_epi32, Sub sub _mm256_sub_epi32, Mul mul _mm256_mullo_epi32);
operators!(Ints: BitAnd bitand _mm256_and_si256, BitOr bitor _mm256_or_si256);
operators!(Ints: BitXor bitxor _mm256_xor_si256);

#[target_feature(enable = "avx2,fma,f16c")]
fn run<T>(kernel: impl FnOnce() -> T) -> T {
    kernel()
}

#[target_feature(enable = "avx2,fma,f16c,avxvnni")]
fn run_with_vnni<T>(kernel: impl FnOnce() -> T) -> T {
    kernel()
}

#[inline]
#[target_feature(enable = "avx2")]
fn pin(mut x: __m256i) -> __m256i {
    unsafe { asm!("/* {} */", inout(ymm_reg) x, options(nostack, readonly, preserves_flags)) };
    x
}

unsafe impl<const VNNI: bool> Isa for Avx2<VNNI> {
    const LANES: usize = 8;
    const REGISTERS: usize = 16;
    const DOTS_BYTES: bool = VNNI;

    type Lanes<T: Copy> = [T; 8];
    type Floats = Floats;
    type Ints = Ints;

    #[inline(always)]
    fn run<T>(self, kernel: impl FnOnce() -> T) -> T {
        if VNNI {
            unsafe { run_with_vnni(kernel) }
        } else {
            unsafe { run(kernel) }
        }
    }

    #[inline(always)]
    fn floats(self, value: f32) -> Floats {
        Floats(unsafe { _mm256_set1_ps(value) })
    }

    #[inline(always)]
    fn mul_add(self, a: Floats, b: Floats, sum: Floats) -> Floats {
        Floats(unsafe { _mm256_fmadd_ps(a.0, b.0, sum.0) })
    }

    #[inline(always)]
    fn max(self, a: Floats, b: Floats) -> Floats {
        Floats(unsafe { _mm256_max_ps(a.0, b.0) })
    }

    #[inline(always)]
    fn min(self, a: Floats, b: Floats) -> Floats {
        Floats(unsafe { _mm256_min_ps(a.0, b.0) })
    }

    #[inline(always)]
    fn zero_below(self, x: Floats, limit: Floats, value: Floats) -> Floats {
        Floats(unsafe { _mm256_andnot_ps(_mm256_cmp_ps::<_CMP_LT_OQ>(x.0, limit.0), value.0) })
    }

    #[inline(always)]
    fn sum(self, x: Floats) -> f32 {
        unsafe {
            let x = _mm_add_ps(_mm256_castps256_ps128(x.0), _mm256_extractf128_ps::<1>(x.0));
            let x = _mm_add_ps(x, _mm_movehl_ps(x, x));
            _mm_cvtss_f32(_mm_add_ss(x, _mm_movehdup_ps(x)))
        }
    }

    #[inline(always)]
    fn sums(self, [a, b, c, d]: [Floats; 4]) -> [f32; 4] {
        unsafe {
            let x = _mm256_hadd_ps(_mm256_hadd_ps(a.0, b.0), _mm256_hadd_ps(c.0, d.0));
            transmute(_mm_add_ps(
                _mm256_castps256_ps128(x),
                _mm256_extractf128_ps::<1>(x),
            ))
        }
    }

    #[inline(always)]
    fn largest(self, x: Floats) -> f32 {
        unsafe {
            let x = _mm_max_ps(_mm256_castps256_ps128(x.0), _mm256_extractf128_ps::<1>(x.0));
            let x = _mm_max_ps(x, _mm_movehl_ps(x, x));
            _mm_cvtss_f32(_mm_max_ss(x, _mm_movehdup_ps(x)))
        }
    }

    #[inline(always)]
    fn round(self, x: Floats) -> Ints {
        Ints(unsafe { _mm256_cvtps_epi32(x.0) })
    }

    #[inline(always)]
    fn to_floats(self, x: Ints) -> Floats {
        Floats(unsafe { _mm256_cvtepi32_ps(x.0) })
    }

    #[inline(always)]
    fn ints(self, value: i32) -> Ints {
        Ints(unsafe { _mm256_set1_epi32(value) })
    }

    #[inline(always)]
    fn max_ints(self, a: Ints, b: Ints) -> Ints {
        Ints(unsafe { _mm256_max_epi32(a.0, b.0) })
    }

    #[inline(always)]
    fn largest_int(self, x: Ints) -> i32 {
        unsafe {
            let x = _mm_max_epi32(
                _mm256_castsi256_si128(x.0),
                _mm256_extracti128_si256::<1>(x.0),
            );
            let x = _mm_max_epi32(x, _mm_unpackhi_epi64(x, x));
            _mm_cvtsi128_si32(_mm_max_epi32(x, _mm_shuffle_epi32::<1>(x)))
        }
    }

    #[inline(always)]
    fn shl(self, x: Ints, bits: usize) -> Ints {
        Ints(unsafe { _mm256_sll_epi32(x.0, _mm_cvtsi32_si128(bits as i32)) })
    }

    #[inline(always)]
    fn shr(self, x: Ints, bits: usize) -> Ints {
        Ints(unsafe { _mm256_srl_epi32(x.0, _mm_cvtsi32_si128(bits as i32)) })
    }

    #[inline(always)]
    fn shr_signed(self, x: Ints, bits: usize) -> Ints {
        Ints(unsafe { _mm256_sra_epi32(x.0, _mm_cvtsi32_si128(bits as i32)) })
    }

    #[inline(always)]
    fn zip(self, a: Ints, b: Ints) -> [Ints; 2] {
        unsafe {
            let (low, high) = (
                _mm256_unpacklo_epi32(a.0, b.0),
                _mm256_unpackhi_epi32(a.0, b.0),
            );
            [
                Ints(_mm256_permute2x128_si256::<0x20>(low, high)),
                Ints(_mm256_permute2x128_si256::<0x31>(low, high)),
            ]
        }
    }

    #[inline(always)]
    fn add16(self, a: Ints, b: Ints) -> Ints {
        Ints(unsafe { _mm256_add_epi16(a.0, b.0) })
    }

    #[inline(always)]
    fn mul16(self, a: Ints, b: Ints) -> Ints {
        Ints(unsafe { _mm256_mullo_epi16(a.0, b.0) })
    }

    #[inline(always)]
    fn mul16_fraction(self, a: Ints, b: Ints) -> Ints {
        Ints(unsafe { _mm256_mulhrs_epi16(a.0, b.0) })
    }

    #[inline(always)]
    fn shr16_signed(self, x: Ints, bits: usize) -> Ints {
        Ints(unsafe { _mm256_sra_epi16(x.0, _mm_cvtsi32_si128(bits as i32)) })
    }

    #[inline(always)]
    fn dot_pairs(self, a: Ints, b: Ints, sum: Ints) -> Ints {
        if VNNI {
            Ints(unsafe { _mm256_dpwssd_avx_epi32(sum.0, a.0, b.0) })
        } else {
            sum + Ints(unsafe { _mm256_madd_epi16(a.0, b.0) })
        }
    }

    #[inline(always)]
    fn shuffle(self, table: Ints, indices: Ints) -> Ints {
        Ints(unsafe { _mm256_shuffle_epi8(table.0, indices.0) })
    }

    #[inline(always)]
    fn bytes_to_pairs(self, unsigned: Ints, signed: Ints) -> Ints {
        Ints(unsafe { _mm256_maddubs_epi16(unsigned.0, signed.0) })
    }

    #[inline(always)]
    fn dot_bytes(self, unsigned: Ints, signed: Ints, sum: Ints) -> Ints {
        assert!(VNNI);
        Ints(unsafe { _mm256_dpbusd_avx_epi32(sum.0, unsigned.0, signed.0) })
    }

    #[inline(always)]
    fn load_halves(self, halves: &[i16; 8]) -> Floats {
        Floats(unsafe { _mm256_cvtph_ps(transmute::<[i16; 8], __m128i>(*halves)) })
    }

    #[inline(always)]
    fn load_i8(self, bytes: &[i8; 8]) -> Ints {
        Ints(unsafe { _mm256_cvtepi8_epi32(_mm_loadl_epi64(bytes.as_ptr().cast())) })
    }

    #[inline(always)]
    fn load_i16(self, halves: &[i16; 8]) -> Ints {
        Ints(unsafe { _mm256_cvtepi16_epi32(transmute::<[i16; 8], __m128i>(*halves)) })
    }

    #[inline(always)]
    fn load_i8_pairs(self, bytes: &[i16; 8]) -> Ints {
        Ints(unsafe { _mm256_cvtepi8_epi16(transmute::<[i16; 8], __m128i>(*bytes)) })
    }

    #[inline(always)]
    fn to_i8(self, x: Ints) -> [i8; 8] {
        unsafe {
            let pairs = transmute::<[i16; 8], __m128i>(self.to_i16(x));
            transmute(_mm_cvtsi128_si64(_mm_packs_epi16(pairs, pairs)))
        }
    }

    #[inline(always)]
    fn to_i16(self, x: Ints) -> [i16; 8] {
        unsafe {
            transmute(_mm_packs_epi32(
                _mm256_castsi256_si128(x.0),
                _mm256_extracti128_si256::<1>(x.0),
            ))
        }
    }

    #[inline(always)]
    unsafe fn gather(self, base: *const u8, offsets: Ints) -> Ints {
        Ints(unsafe { _mm256_i32gather_epi32::<1>(base.cast(), offsets.0) })
    }

    #[inline(always)]
    fn find_halves(self, halves: &[i16; 32], wanted: i16) -> u32 {
        unsafe {
            let ([a, b], wanted) = (
                transmute::<[i16; 32], [__m256i; 2]>(*halves),
                _mm256_set1_epi16(wanted),
            );
            let found =
                _mm256_packs_epi16(_mm256_cmpeq_epi16(a, wanted), _mm256_cmpeq_epi16(b, wanted));
            _mm256_movemask_epi8(_mm256_permute4x64_epi64::<0b11_01_10_00>(found)) as u32
        }
    }

    #[inline(always)]
    fn prefetch(self, place: *const u8) {
        unsafe { _mm_prefetch::<_MM_HINT_T0>(place.cast()) }
    }

    fn streams(self) -> usize {
        super::x86_streams()
    }

    #[inline(always)]
    fn pin(self, x: Ints) -> Ints {
        Ints(unsafe { pin(x.0) })
    }
}
