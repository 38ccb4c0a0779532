//! Rounding to 16-bit integers, whose products are up to twice as fast as those of floats.
//!
//! Each stretch of a few hundred values is scaled to a Euclidean length of 32,767. Then no value
//! overflows, and by Cauchy and Schwarz nor does the 32-bit dot product of two stretches. That is
//! about as accurate as with one side in halves, at any magnitude. If a stretch is not finite, nor
//! is its scale.

use inferna_simd::Isa;

use crate::matrix::{Element, load, load_some, store, vectors};
use crate::panel::WIDTH;

/// The most values with one scale. It is whole vectors of pairs.
pub(crate) const STRETCH: usize = 320;

/// What a unit of the integers is worth, given the sum of the squares.
#[inline(always)]
fn scale_for(squares: f32) -> f32 {
    // Zeros need a scale too, and squares below this may have underflowed.
    (squares + 1e-30).sqrt() / f32::from(i16::MAX)
}

/// Writes `count` values, and zeros up to a whole vector. Returns their scale.
#[inline(always)]
pub(crate) unsafe fn row<I: Isa, E: Element>(
    isa: I,
    from: *const E,
    count: usize,
    to: *mut i16,
) -> f32 {
    let whole = count - count % (2 * I::LANES);
    let mut squares = [isa.floats(0.0); 2];
    // SAFETY: the caller has these values, and room for them.
    unsafe {
        for first in (0..whole).step_by(2 * I::LANES) {
            for (half, sum) in squares.iter_mut().enumerate() {
                let x = E::load(isa, from.add(first + half * I::LANES));
                *sum = isa.mul_add(x, x, *sum);
            }
        }
        for (first, count) in vectors::<I>(count - whole) {
            let x = load_some(isa, from.add(whole + first), count);
            squares[0] = isa.mul_add(x, x, squares[0]);
        }
        let scale = scale_for(isa.sum(squares[0] + squares[1]));
        let factor = isa.floats(1.0 / scale);
        for (first, count) in vectors::<I>(count) {
            let rounded = isa.round(load_some(isa, from.add(first), count) * factor);
            to.add(first)
                .cast::<I::Lanes<i16>>()
                .write(isa.to_i16(rounded));
        }
        scale
    }
}

/// Turns each two rows of a panel to one row of pairs, in place, and writes each column's scale.
#[inline(never)]
pub(crate) unsafe fn panel<I: Isa>(
    isa: I,
    panel: *mut f32,
    depth: usize,
    columns: usize,
    scales: *mut f32,
) {
    // SAFETY: the caller has the panel, with room for an even number of rows.
    isa.run(
        #[inline(always)]
        move || unsafe {
            panel.add(depth * WIDTH).write_bytes(0, depth % 2 * WIDTH);
            for (column, _) in vectors::<I>(columns) {
                let (panel, scales) = (panel.add(column), scales.add(column));
                let mut squares = [isa.floats(0.0); 2];
                for pair in 0..depth.div_ceil(2) {
                    for (half, sum) in squares.iter_mut().enumerate() {
                        let x = load(isa, panel.add((2 * pair + half) * WIDTH));
                        *sum = isa.mul_add(x, x, *sum);
                    }
                }
                for (lane, &squares) in isa
                    .store(squares[0] + squares[1])
                    .as_ref()
                    .iter()
                    .enumerate()
                {
                    *scales.add(lane) = scale_for(squares);
                }
                let factor = isa.floats(1.0) / load(isa, scales);
                for pair in 0..depth.div_ceil(2) {
                    let low = isa.round(load(isa, panel.add(2 * pair * WIDTH)) * factor);
                    let high = isa.round(load(isa, panel.add((2 * pair + 1) * WIDTH)) * factor);
                    let pairs = low & isa.ints(0xFFFF) | isa.shl(high, 16);
                    store(isa, isa.with_bits(pairs), panel.add(pair * WIDTH));
                }
            }
        },
    );
}
