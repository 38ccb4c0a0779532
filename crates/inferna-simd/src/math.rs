//! Functions of vectors that are built from the operations of any [`Isa`].

use std::f32::consts::{LN_2, LOG2_E};

use super::{Isa, MAX_LANES};

#[inline(always)]
pub fn abs<I: Isa>(isa: I, x: I::Floats) -> I::Floats {
    isa.with_bits(isa.bits(x) & isa.ints(i32::MAX))
}

/// 2 to the power of `x`, for `x` up to 126, to about six digits. Below -100 it is exactly 0,
/// which keeps slow denormals out of what follows.
#[inline(always)]
pub fn exp2<I: Isa>(isa: I, x: I::Floats) -> I::Floats {
    let whole = isa.round(x);
    let fraction = x - isa.to_floats(whole);
    // The Taylor series, whose terms are ln(2)^n / n!.
    let mut power = isa.floats(1.540_353e-4);
    for term in [
        1.333_355_8e-3,
        9.618_129e-3,
        5.550_411e-2,
        0.240_226_5,
        LN_2,
        1.0,
    ] {
        power = isa.mul_add(power, fraction, isa.floats(term));
    }
    let scaled = isa.with_bits(isa.bits(power) + isa.shl(whole, 23));
    isa.zero_below(x, isa.floats(-100.0), scaled)
}

/// `numerator / (1 + exp(-slope * x))`.
#[inline(always)]
pub fn logistic<I: Isa>(isa: I, numerator: I::Floats, slope: f32, x: I::Floats) -> I::Floats {
    let power = isa.min(isa.floats(100.0), x * isa.floats(-slope * LOG2_E));
    numerator / (isa.floats(1.0) + exp2(isa, power))
}

#[inline(always)]
pub fn tanh<I: Isa>(isa: I, x: I::Floats) -> I::Floats {
    logistic(isa, isa.floats(2.0), 2.0, x) - isa.floats(1.0)
}

/// Swaps the rows and columns of the first `LANES` vectors.
#[inline(always)]
pub fn transpose<I: Isa>(isa: I, square: &mut [I::Floats; MAX_LANES]) {
    for _ in 0..I::LANES.ilog2() {
        let before = *square;
        for index in 0..I::LANES / 2 {
            let [low, high] = isa.zip(
                isa.bits(before[index]),
                isa.bits(before[index + I::LANES / 2]),
            );
            (square[2 * index], square[2 * index + 1]) = (isa.with_bits(low), isa.with_bits(high));
        }
    }
}
