//! AVX-512, and the same with VNNI, as in AMD's Zen 4 and Intel's Xeon since Cascade Lake.

#![expect(
    clippy::undocumented_unsafe_blocks,
    reason = "a value of any type here is proof that the CPU has these instructions"
)]

use std::arch::x86_64::*;
use std::arch::{asm, is_x86_feature_detected as has};
use std::mem::transmute;

use super::Isa;
use super::avx2::Avx2;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Avx512<const VNNI: bool>(());

impl<const VNNI: bool> Avx512<VNNI> {
    pub fn detect() -> Option<Self> {
        let wide = has!("avx512f") && has!("avx512bw") && has!("avx512vl");
        let wide = wide && (!VNNI || has!("avx512vnni"));
        Avx2::<false>::detect().and(wide.then_some(Self(())))
    }
}

#[derive(Clone, Copy)]
pub struct Floats(__m512);

#[derive(Clone, Copy)]
pub struct Ints(__m512i);

operators!(Floats: Add add _mm512_add_ps, Sub sub _mm512_sub_ps);
operators!(Floats: Mul mul _mm512_mul_ps, Div div _mm512_div_ps);
operators!(Ints: Add add _mm512_add_epi32, Sub sub _mm512_sub_epi32, Mul mul _mm512_mullo_epi32);
operators!(Ints: BitAnd bitand _mm512_and_si512, BitOr bitor _mm512_or_si512);
operators!(Ints: BitXor bitxor _mm512_xor_si512);

#[target_feature(enable = "avx2,fma,f16c,avx512f,avx512bw,avx512vl")]
fn run<T>(kernel: impl FnOnce() -> T) -> T {
    kernel()
}

#[target_feature(enable = "avx2,fma,f16c,avx512f,avx512bw,avx512vl,avx512vnni")]
fn run_with_vnni<T>(kernel: impl FnOnce() -> T) -> T {
    kernel()
}

#[inline]
#[target_feature(enable = "avx512f")]
fn pin(mut x: __m512i) -> __m512i {
    unsafe { asm!("/* {} */", inout(zmm_reg) x, options(nostack, readonly, preserves_flags)) };
    x
}

#[inline]
#[target_feature(enable = "avx512f,avx512vnni")]
fn accumulate_pairs(a: __m512i, b: __m512i, mut sum: __m512i) -> __m512i {
    unsafe {
        asm!(
            "vpdpwssd {}, {}, {}",
            inout(zmm_reg) sum,
            in(zmm_reg) a,
            in(zmm_reg) b,
            options(pure, nomem, nostack, preserves_flags),
        )
    };
    sum
}

/// In each quarter, the sums of lanes 0 and 2 of `a` and of `b`, then those of lanes 1 and 3.
#[inline]
#[target_feature(enable = "avx512f")]
fn fold(a: __m512, b: __m512) -> __m512d {
    _mm512_castps_pd(_mm512_add_ps(
        _mm512_unpacklo_ps(a, b),
        _mm512_unpackhi_ps(a, b),
    ))
}

unsafe impl<const VNNI: bool> Isa for Avx512<VNNI> {
    const LANES: usize = 16;
    const REGISTERS: usize = 32;
    const DOTS_BYTES: bool = VNNI;

    type Lanes<T: Copy> = [T; 16];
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
        Floats(unsafe { _mm512_set1_ps(value) })
    }

    #[inline(always)]
    fn mul_add(self, a: Floats, b: Floats, sum: Floats) -> Floats {
        Floats(unsafe { _mm512_fmadd_ps(a.0, b.0, sum.0) })
    }

    #[inline(always)]
    fn max(self, a: Floats, b: Floats) -> Floats {
        Floats(unsafe { _mm512_max_ps(a.0, b.0) })
    }

    #[inline(always)]
    fn min(self, a: Floats, b: Floats) -> Floats {
        Floats(unsafe { _mm512_min_ps(a.0, b.0) })
    }

    #[inline(always)]
    fn zero_below(self, x: Floats, limit: Floats, value: Floats) -> Floats {
        Floats(unsafe {
            _mm512_maskz_mov_ps(_mm512_cmp_ps_mask::<_CMP_NLT_UQ>(x.0, limit.0), value.0)
        })
    }

    #[inline(always)]
    fn sum(self, x: Floats) -> f32 {
        unsafe { _mm512_reduce_add_ps(x.0) }
    }

    #[inline(always)]
    fn sums(self, [a, b, c, d]: [Floats; 4]) -> [f32; 4] {
        unsafe {
            let (ab, cd) = (fold(a.0, b.0), fold(c.0, d.0));
            let x = _mm512_add_ps(
                _mm512_castpd_ps(_mm512_unpacklo_pd(ab, cd)),
                _mm512_castpd_ps(_mm512_unpackhi_pd(ab, cd)),
            );
            let [low, high] = transmute::<__m512, [__m256; 2]>(x);
            let [low, high] = transmute::<__m256, [__m128; 2]>(_mm256_add_ps(low, high));
            transmute(_mm_add_ps(low, high))
        }
    }

    #[inline(always)]
    fn largest(self, x: Floats) -> f32 {
        unsafe { _mm512_reduce_max_ps(x.0) }
    }

    #[inline(always)]
    fn round(self, x: Floats) -> Ints {
        Ints(unsafe { _mm512_cvtps_epi32(x.0) })
    }

    #[inline(always)]
    fn to_floats(self, x: Ints) -> Floats {
        Floats(unsafe { _mm512_cvtepi32_ps(x.0) })
    }

    #[inline(always)]
    fn ints(self, value: i32) -> Ints {
        Ints(unsafe { _mm512_set1_epi32(value) })
    }

    #[inline(always)]
    fn max_ints(self, a: Ints, b: Ints) -> Ints {
        Ints(unsafe { _mm512_max_epi32(a.0, b.0) })
    }

    #[inline(always)]
    fn largest_int(self, x: Ints) -> i32 {
        unsafe { _mm512_reduce_max_epi32(x.0) }
    }

    #[inline(always)]
    fn shl(self, x: Ints, bits: usize) -> Ints {
        Ints(unsafe { _mm512_sll_epi32(x.0, _mm_cvtsi32_si128(bits as i32)) })
    }

    #[inline(always)]
    fn shr(self, x: Ints, bits: usize) -> Ints {
        Ints(unsafe { _mm512_srl_epi32(x.0, _mm_cvtsi32_si128(bits as i32)) })
    }

    #[inline(always)]
    fn shr_signed(self, x: Ints, bits: usize) -> Ints {
        Ints(unsafe { _mm512_sra_epi32(x.0, _mm_cvtsi32_si128(bits as i32)) })
    }

    #[inline(always)]
    fn zip(self, a: Ints, b: Ints) -> [Ints; 2] {
        unsafe {
            let low = _mm512_setr_epi32(0, 16, 1, 17, 2, 18, 3, 19, 4, 20, 5, 21, 6, 22, 7, 23);
            let high = _mm512_add_epi32(low, _mm512_set1_epi32(8));
            [
                Ints(_mm512_permutex2var_epi32(a.0, low, b.0)),
                Ints(_mm512_permutex2var_epi32(a.0, high, b.0)),
            ]
        }
    }

    #[inline(always)]
    fn add16(self, a: Ints, b: Ints) -> Ints {
        Ints(unsafe { _mm512_add_epi16(a.0, b.0) })
    }

    #[inline(always)]
    fn mul16(self, a: Ints, b: Ints) -> Ints {
        Ints(unsafe { _mm512_mullo_epi16(a.0, b.0) })
    }

    #[inline(always)]
    fn mul16_fraction(self, a: Ints, b: Ints) -> Ints {
        Ints(unsafe { _mm512_mulhrs_epi16(a.0, b.0) })
    }

    #[inline(always)]
    fn shr16_signed(self, x: Ints, bits: usize) -> Ints {
        Ints(unsafe { _mm512_sra_epi16(x.0, _mm_cvtsi32_si128(bits as i32)) })
    }

    #[inline(always)]
    fn dot_pairs(self, a: Ints, b: Ints, sum: Ints) -> Ints {
        if VNNI {
            Ints(unsafe { _mm512_dpwssd_epi32(sum.0, a.0, b.0) })
        } else {
            sum + Ints(unsafe { _mm512_madd_epi16(a.0, b.0) })
        }
    }

    #[inline(always)]
    fn accumulate_pairs(self, a: Ints, b: Ints, sum: Ints) -> Ints {
        if VNNI {
            Ints(unsafe { accumulate_pairs(a.0, b.0, sum.0) })
        } else {
            self.pin(self.dot_pairs(a, b, sum))
        }
    }

    #[inline(always)]
    fn shuffle(self, table: Ints, indices: Ints) -> Ints {
        Ints(unsafe { _mm512_shuffle_epi8(table.0, indices.0) })
    }

    #[inline(always)]
    fn bytes_to_pairs(self, unsigned: Ints, signed: Ints) -> Ints {
        Ints(unsafe { _mm512_maddubs_epi16(unsigned.0, signed.0) })
    }

    #[inline(always)]
    fn dot_bytes(self, unsigned: Ints, signed: Ints, sum: Ints) -> Ints {
        assert!(VNNI);
        Ints(unsafe { _mm512_dpbusd_epi32(sum.0, unsigned.0, signed.0) })
    }

    #[inline(always)]
    fn load_halves(self, halves: &[i16; 16]) -> Floats {
        Floats(unsafe { _mm512_cvtph_ps(transmute::<[i16; 16], __m256i>(*halves)) })
    }

    #[inline(always)]
    fn load_i8(self, bytes: &[i8; 16]) -> Ints {
        Ints(unsafe { _mm512_cvtepi8_epi32(transmute::<[i8; 16], __m128i>(*bytes)) })
    }

    #[inline(always)]
    fn load_i16(self, halves: &[i16; 16]) -> Ints {
        Ints(unsafe { _mm512_cvtepi16_epi32(transmute::<[i16; 16], __m256i>(*halves)) })
    }

    #[inline(always)]
    fn load_i8_pairs(self, bytes: &[i16; 16]) -> Ints {
        Ints(unsafe { _mm512_cvtepi8_epi16(transmute::<[i16; 16], __m256i>(*bytes)) })
    }

    #[inline(always)]
    fn to_i8(self, x: Ints) -> [i8; 16] {
        unsafe { transmute(_mm512_cvtsepi32_epi8(x.0)) }
    }

    #[inline(always)]
    fn to_i16(self, x: Ints) -> [i16; 16] {
        unsafe { transmute(_mm512_cvtsepi32_epi16(x.0)) }
    }

    #[inline(always)]
    unsafe fn gather(self, base: *const u8, offsets: Ints) -> Ints {
        Ints(unsafe { _mm512_i32gather_epi32::<1>(offsets.0, base.cast()) })
    }

    #[inline(always)]
    fn find_halves(self, halves: &[i16; 32], wanted: i16) -> u32 {
        unsafe {
            _mm512_cmpeq_epi16_mask(
                transmute::<[i16; 32], __m512i>(*halves),
                _mm512_set1_epi16(wanted),
            )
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
