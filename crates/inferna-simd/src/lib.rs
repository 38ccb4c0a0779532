//! Instruction sets. Each kernel is written once, against [`Isa`], and compiled for every set.
//!
//! Whatever a kernel calls inside [`Isa::run`] must be inlined, or it is compiled without the
//! set's extensions and each instruction becomes a call. So helpers are `#[inline(always)]`, and
//! hot code uses loops, not closures.
//!
//! This crate is a building block. Programs should depend on `inferna`, whose API is stable.

#![allow(unsafe_code)]
#![expect(
    missing_docs,
    reason = "most operations are named as their instructions are"
)]

/// Implements operators for a newtype of a vector, each by one intrinsic.
#[cfg(target_arch = "x86_64")]
macro_rules! operators {
    ($vector:ident: $($operator:ident $method:ident $intrinsic:ident),*) => {$(
        impl std::ops::$operator for $vector {
            type Output = Self;

            #[inline(always)]
            fn $method(self, other: Self) -> Self {
                Self(unsafe { $intrinsic(self.0, other.0) })
            }
        }
    )*};
}

#[cfg(target_arch = "x86_64")]
pub mod avx2;
#[cfg(target_arch = "x86_64")]
pub mod avx512;
pub mod math;
pub mod scalar;

use std::ops::{Add, BitAnd, BitOr, BitXor, Div, Mul, Sub};
use std::slice;
use std::sync::LazyLock;

/// The most lanes that any set has.
pub const MAX_LANES: usize = 16;
/// The most that [`Isa::streams`] gives.
pub const MAX_STREAMS: usize = 4;

/// An Intel core reads four distant places at once faster than it reads one, and an AMD core slower.
#[cfg(target_arch = "x86_64")]
fn x86_streams() -> usize {
    static IS_AMD: LazyLock<bool> =
        LazyLock::new(|| std::arch::x86_64::__cpuid(0).ebx.to_le_bytes() == *b"Auth");
    if *IS_AMD { 1 } else { MAX_STREAMS }
}

/// One that this CPU can run.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct InstructionSet(pub Set);

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Set {
    Scalar(scalar::Scalar),
    #[cfg(target_arch = "x86_64")]
    Avx2(avx2::Avx2<false>),
    #[cfg(target_arch = "x86_64")]
    AvxVnni(avx2::Avx2<true>),
    #[cfg(target_arch = "x86_64")]
    Avx512(avx512::Avx512<true>),
}

impl InstructionSet {
    /// Slowest first. The first is the scalar reference, which is only for tests.
    pub fn all() -> &'static [Self] {
        static ALL: LazyLock<Vec<InstructionSet>> = LazyLock::new(|| {
            let found = [
                Some(Set::Scalar(scalar::Scalar)),
                #[cfg(target_arch = "x86_64")]
                avx2::Avx2::detect().map(Set::Avx2),
                #[cfg(target_arch = "x86_64")]
                avx2::Avx2::detect().map(Set::AvxVnni),
                #[cfg(target_arch = "x86_64")]
                avx512::Avx512::detect().map(Set::Avx512),
            ];
            found.into_iter().flatten().map(InstructionSet).collect()
        });
        &ALL
    }

    /// The fastest, if we have any for this CPU.
    pub fn best() -> Option<Self> {
        Self::all()[1..].last().copied()
    }

    /// As its makers spell it.
    pub fn name(self) -> &'static str {
        match self.0 {
            Set::Scalar(_) => "scalar",
            #[cfg(target_arch = "x86_64")]
            Set::Avx2(_) => "AVX2",
            #[cfg(target_arch = "x86_64")]
            Set::AvxVnni(_) => "AVX-VNNI",
            #[cfg(target_arch = "x86_64")]
            Set::Avx512(_) => "AVX-512",
        }
    }

    /// Its place among [`Self::all`].
    pub fn number(self) -> usize {
        Self::all().iter().take_while(|&&set| set != self).count()
    }
}

/// Evaluates a closure's body with its argument as the [`Isa`] of an [`InstructionSet`].
#[macro_export]
macro_rules! dispatch {
    ($set:expr, |$isa:ident| $body:expr) => {
        match $set.0 {
            $crate::Set::Scalar($isa) => $body,
            #[cfg(target_arch = "x86_64")]
            $crate::Set::Avx2($isa) => $body,
            #[cfg(target_arch = "x86_64")]
            $crate::Set::AvxVnni($isa) => $body,
            #[cfg(target_arch = "x86_64")]
            $crate::Set::Avx512($isa) => $body,
        }
    };
}

/// Vectors of 32-bit lanes. A value of this type is proof that the CPU has the set.
///
/// # Safety
/// `Lanes<T>` is `[T; LANES]`, and `Floats` and `Ints` are any `4 * LANES` bytes.
pub unsafe trait Isa: Copy + Send + Sync + 'static {
    const LANES: usize;
    /// How many vectors fit in registers.
    const REGISTERS: usize;
    /// Whether `dot_bytes` is one instruction.
    const DOTS_BYTES: bool;

    /// A value for each lane, in memory.
    type Lanes<T: Copy>: Copy + AsRef<[T]> + AsMut<[T]>;
    type Floats: Copy
        + Add<Output = Self::Floats>
        + Sub<Output = Self::Floats>
        + Mul<Output = Self::Floats>
        + Div<Output = Self::Floats>;
    /// Arithmetic wraps.
    type Ints: Copy
        + Add<Output = Self::Ints>
        + Sub<Output = Self::Ints>
        + Mul<Output = Self::Ints>
        + BitAnd<Output = Self::Ints>
        + BitOr<Output = Self::Ints>
        + BitXor<Output = Self::Ints>;

    /// Calls `kernel`, compiled with the set's extensions. Mark it `#[inline(always)]`.
    fn run<T>(self, kernel: impl FnOnce() -> T) -> T;

    fn floats(self, value: f32) -> Self::Floats;
    fn mul_add(self, a: Self::Floats, b: Self::Floats, sum: Self::Floats) -> Self::Floats;
    /// `b` where either is NaN.
    fn max(self, a: Self::Floats, b: Self::Floats) -> Self::Floats;
    /// `b` where either is NaN.
    fn min(self, a: Self::Floats, b: Self::Floats) -> Self::Floats;
    /// `value`, but zero where `x < limit`.
    fn zero_below(self, x: Self::Floats, limit: Self::Floats, value: Self::Floats) -> Self::Floats;
    fn sum(self, x: Self::Floats) -> f32;
    /// The sum of each of four vectors.
    fn sums(self, four: [Self::Floats; 4]) -> [f32; 4];
    fn largest(self, x: Self::Floats) -> f32;
    fn round(self, x: Self::Floats) -> Self::Ints;
    fn to_floats(self, x: Self::Ints) -> Self::Floats;

    fn ints(self, value: i32) -> Self::Ints;
    fn max_ints(self, a: Self::Ints, b: Self::Ints) -> Self::Ints;
    fn largest_int(self, x: Self::Ints) -> i32;
    fn shl(self, x: Self::Ints, bits: usize) -> Self::Ints;
    fn shr(self, x: Self::Ints, bits: usize) -> Self::Ints;
    fn shr_signed(self, x: Self::Ints, bits: usize) -> Self::Ints;
    /// The lanes of `a` and `b` in turn.
    fn zip(self, a: Self::Ints, b: Self::Ints) -> [Self::Ints; 2];

    // These take a lane as a pair of 16-bit integers.
    fn add16(self, a: Self::Ints, b: Self::Ints) -> Self::Ints;
    fn mul16(self, a: Self::Ints, b: Self::Ints) -> Self::Ints;
    /// `a * b / 32768`, rounded.
    fn mul16_fraction(self, a: Self::Ints, b: Self::Ints) -> Self::Ints;
    fn shr16_signed(self, x: Self::Ints, bits: usize) -> Self::Ints;
    /// Adds both products of each lane's pairs to `sum`.
    fn dot_pairs(self, a: Self::Ints, b: Self::Ints, sum: Self::Ints) -> Self::Ints;

    // These take a lane as four bytes.
    /// Each index, which is below 16, picks a byte from the 16 of `table` that it lies beside.
    fn shuffle(self, table: Self::Ints, indices: Self::Ints) -> Self::Ints;
    /// Sums the products of neighbouring bytes to a pair, which they must fit.
    fn bytes_to_pairs(self, unsigned: Self::Ints, signed: Self::Ints) -> Self::Ints;
    /// Adds the four products of each lane's bytes to `sum`. Needs `DOTS_BYTES`.
    fn dot_bytes(self, unsigned: Self::Ints, signed: Self::Ints, sum: Self::Ints) -> Self::Ints;

    fn load_halves(self, halves: &Self::Lanes<i16>) -> Self::Floats;
    fn load_i8(self, bytes: &Self::Lanes<i8>) -> Self::Ints;
    fn load_i16(self, halves: &Self::Lanes<i16>) -> Self::Ints;
    /// Widens each lane's two bytes to a pair.
    fn load_i8_pairs(self, bytes: &Self::Lanes<i16>) -> Self::Ints;
    /// Saturates.
    fn to_i8(self, x: Self::Ints) -> Self::Lanes<i8>;
    /// Saturates.
    fn to_i16(self, x: Self::Ints) -> Self::Lanes<i16>;
    /// # Safety
    /// Four bytes can be read at each offset from `base`.
    unsafe fn gather(self, base: *const u8, offsets: Self::Ints) -> Self::Ints;
    /// A bit for each of `halves` that is `wanted`.
    fn find_halves(self, halves: &[i16; 32], wanted: i16) -> u32;

    /// Asks for a cache line, which need not be valid memory.
    fn prefetch(self, place: *const u8);
    /// How many distant places to read side by side, for the most bandwidth. It is a power of two.
    fn streams(self) -> usize;
    /// Has `x` computed here, and in a register. Left alone, the compiler starts later loads early
    /// and spills accumulators to make room.
    fn pin(self, x: Self::Ints) -> Self::Ints;

    /// `dot_pairs`, for one of many sums that stay in registers. Left alone, the compiler splits
    /// VNNI's instruction in two, to shorten a wait that those would hide.
    #[inline(always)]
    fn accumulate_pairs(self, a: Self::Ints, b: Self::Ints, sum: Self::Ints) -> Self::Ints {
        self.pin(self.dot_pairs(a, b, sum))
    }

    #[inline(always)]
    fn pin_floats(self, x: Self::Floats) -> Self::Floats {
        self.with_bits(self.pin(self.bits(x)))
    }

    #[inline(always)]
    fn load(self, lanes: &Self::Lanes<f32>) -> Self::Floats {
        // SAFETY: the trait's promise.
        unsafe { std::mem::transmute_copy(lanes) }
    }

    #[inline(always)]
    fn load_ints(self, lanes: &Self::Lanes<i32>) -> Self::Ints {
        // SAFETY: the trait's promise.
        unsafe { std::mem::transmute_copy(lanes) }
    }

    #[inline(always)]
    fn store(self, x: Self::Floats) -> Self::Lanes<f32> {
        // SAFETY: the trait's promise.
        unsafe { std::mem::transmute_copy(&x) }
    }

    #[inline(always)]
    fn store_ints(self, x: Self::Ints) -> Self::Lanes<i32> {
        // SAFETY: the trait's promise.
        unsafe { std::mem::transmute_copy(&x) }
    }

    #[inline(always)]
    fn bits(self, x: Self::Floats) -> Self::Ints {
        // SAFETY: the trait's promise.
        unsafe { std::mem::transmute_copy(&x) }
    }

    #[inline(always)]
    fn with_bits(self, x: Self::Ints) -> Self::Floats {
        // SAFETY: the trait's promise.
        unsafe { std::mem::transmute_copy(&x) }
    }

    /// The same byte everywhere.
    #[inline(always)]
    fn bytes(self, value: u8) -> Self::Ints {
        self.ints(i32::from_le_bytes([value; 4]))
    }

    /// The same 16 bytes again and again.
    #[inline(always)]
    fn table(self, bytes: [u8; 16]) -> Self::Ints {
        // SAFETY: no vector is longer than this.
        unsafe { std::mem::transmute_copy(&[bytes; MAX_LANES / 4]) }
    }

    #[inline(always)]
    fn each_lane<T: Copy>(self, value: impl FnMut(usize) -> T) -> Self::Lanes<T> {
        // SAFETY: no set has more lanes than this.
        unsafe { std::mem::transmute_copy(&std::array::from_fn::<T, MAX_LANES, _>(value)) }
    }

    /// As many whole vectors as there are.
    #[inline(always)]
    fn vectors<T: Copy>(self, values: &[T]) -> &[Self::Lanes<T>] {
        // SAFETY: the trait's promise.
        unsafe { slice::from_raw_parts(values.as_ptr().cast(), values.len() / Self::LANES) }
    }

    #[inline(always)]
    fn vectors_mut<T: Copy>(self, values: &mut [T]) -> &mut [Self::Lanes<T>] {
        // SAFETY: the trait's promise.
        unsafe { slice::from_raw_parts_mut(values.as_mut_ptr().cast(), values.len() / Self::LANES) }
    }
}
