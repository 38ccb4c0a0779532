//! Seeded numbers, from the usual to the worst.

use proptest::prelude::*;

#[derive(Debug, Clone, Copy)]
pub enum Values {
    Even,
    Outliers,
    /// Every value at the limit, with one sign or with both: the worst case for saturation.
    Full,
    Signs,
    Zero,
}

pub fn values() -> impl Strategy<Value = Values> {
    use Values::*;
    prop::sample::select(vec![
        Even, Even, Even, Outliers, Outliers, Full, Signs, Zero,
    ])
}

pub fn noise(kind: Values, count: usize, scale: f32, seed: &mut u64) -> Vec<f32> {
    let next = |_| {
        let x = (random(seed) >> 8) as f32 / (1 << 23) as f32 - 1.0;
        scale
            * match kind {
                Values::Even => x,
                Values::Outliers => x.powi(31) + x / 50.0,
                Values::Full => 1.0,
                Values::Signs => x.signum(),
                Values::Zero => 0.0,
            }
    };
    (0..count).map(next).collect()
}

pub fn random(seed: &mut u64) -> u32 {
    *seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
    (*seed >> 32) as u32
}
