//! The inner product of every kernel: rows of scalars times a panel of [`WIDTH`] columns.
//!
//! The scalars are broadcast from where they lie, so only the panel is ever packed.

use inferna_simd::Isa;

use crate::matrix::{load, store};
use crate::prefetch::Prefetch;

/// The floats in a row of a panel, and in a row of sums.
pub(crate) const WIDTH: usize = 64;
/// The rows whose sums are held in registers at once.
pub(crate) const ROWS: usize = 6;

/// The left side of a product.
#[derive(Clone, Copy)]
pub(crate) struct Scalars {
    pub data: *const f32,
    /// In floats, from a row to the next.
    pub stride: usize,
    /// In floats, along a row.
    pub step: usize,
}

impl Scalars {
    pub fn rows(data: *const f32, stride: usize) -> Self {
        Self {
            data,
            stride,
            step: 1,
        }
    }
}

/// `sums[rows][columns] = left[rows][depth] * panel[depth][columns]`, with the columns rounded up
/// to whole vectors.
pub(crate) struct Multiply<'a> {
    pub left: Scalars,
    pub panel: *const f32,
    pub sums: *mut f32,
    pub rows: usize,
    pub depth: usize,
    pub columns: usize,
    /// Whether to add to the sums that are there.
    pub resume: bool,
    /// Each gets at least [`turns`].
    pub coming: &'a mut [Prefetch],
}

/// What a unit is worth in each row on the left, and in each column of the panel.
#[derive(Clone, Copy)]
pub(crate) struct Scales {
    pub rows: *const f32,
    pub columns: *const f32,
}

/// How often a product of this size lets a prefetch go on.
pub(crate) fn turns(rows: usize, depth: usize) -> usize {
    rows.div_ceil(ROWS) * depth.div_ceil(16)
}

impl Multiply<'_> {
    #[inline(never)]
    pub unsafe fn of_floats<I: Isa>(&mut self, isa: I) {
        // SAFETY: the caller has all three matrices.
        isa.run(
            #[inline(always)]
            || unsafe { self.down(isa, None) },
        );
    }

    /// Both sides hold a pair of 16-bit integers in each float's place. The sums are still floats.
    #[inline(never)]
    pub unsafe fn of_pairs<I: Isa>(&mut self, isa: I, scales: Scales) {
        // SAFETY: the caller has all three matrices, and the scales.
        isa.run(
            #[inline(always)]
            || unsafe { self.down(isa, Some(scales)) },
        );
    }

    #[inline(always)]
    unsafe fn down<I: Isa>(&mut self, isa: I, scales: Option<Scales>) {
        let mut row = 0;
        while row < self.rows {
            // SAFETY: the caller's promise.
            row += unsafe {
                match self.rows - row {
                    ROWS.. => self.across::<I, ROWS>(isa, scales, row),
                    4.. => self.across::<I, 4>(isa, scales, row),
                    _ => self.across::<I, 1>(isa, scales, row),
                }
            };
        }
    }

    #[inline(always)]
    unsafe fn across<I: Isa, const HEIGHT: usize>(
        &mut self,
        isa: I,
        scales: Option<Scales>,
        row: usize,
    ) -> usize {
        let mut column = 0;
        while column < self.columns {
            // SAFETY: the caller's promise.
            column += unsafe {
                match (self.columns - column).div_ceil(I::LANES) {
                    4.. if HEIGHT * 4 + 4 < I::REGISTERS => {
                        self.tile::<I, HEIGHT, 4>(isa, scales, row, column)
                    }
                    2.. => self.tile::<I, HEIGHT, 2>(isa, scales, row, column),
                    _ => self.tile::<I, HEIGHT, 1>(isa, scales, row, column),
                }
            };
        }
        HEIGHT
    }

    #[inline(always)]
    #[expect(clippy::needless_range_loop, reason = "the indices are also offsets")]
    unsafe fn tile<I: Isa, const HEIGHT: usize, const VECTORS: usize>(
        &mut self,
        isa: I,
        scales: Option<Scales>,
        top: usize,
        column: usize,
    ) -> usize {
        let Scalars { data, stride, step } = self.left;
        let mut sums = [[isa.floats(0.0); VECTORS]; HEIGHT];
        // SAFETY: the caller's promise.
        unsafe {
            let to = self.sums.add(top * WIDTH + column);
            if self.resume && scales.is_none() {
                for row in 0..HEIGHT {
                    for vector in 0..VECTORS {
                        let place = to.add(row * WIDTH + vector * I::LANES);
                        isa.prefetch(place.wrapping_add(HEIGHT * WIDTH).cast());
                        sums[row][vector] = load(isa, place);
                    }
                }
            }
            let (mut left, mut panel) = (data.add(top * stride), self.panel.add(column));
            let mut remaining = self.depth;
            while remaining > 0 {
                // The next rows come from further off than the panel does: a cache line of each.
                for row in HEIGHT..2 * HEIGHT {
                    isa.prefetch(left.wrapping_add(row * stride).cast());
                }
                for prefetch in &mut *self.coming {
                    prefetch.turn(isa);
                }
                for _ in 0..remaining.min(16) {
                    let mut right = [isa.floats(0.0); VECTORS];
                    for vector in 0..VECTORS {
                        right[vector] = load(isa, panel.add(vector * I::LANES));
                    }
                    for row in 0..HEIGHT {
                        let scalar = left.add(row * stride);
                        for (sum, right) in sums[row].iter_mut().zip(right) {
                            *sum = if scales.is_some() {
                                let pair = isa.ints(scalar.cast::<i32>().read());
                                isa.with_bits(isa.accumulate_pairs(
                                    pair,
                                    isa.bits(right),
                                    isa.bits(*sum),
                                ))
                            } else {
                                isa.mul_add(isa.floats(scalar.read_unaligned()), right, *sum)
                            };
                        }
                    }
                    (left, panel) = (left.wrapping_add(step), panel.wrapping_add(WIDTH));
                }
                remaining = remaining.saturating_sub(16);
            }
            for row in 0..HEIGHT {
                for vector in 0..VECTORS {
                    let (place, mut sum) =
                        (to.add(row * WIDTH + vector * I::LANES), sums[row][vector]);
                    if let Some(Scales { rows, columns }) = scales {
                        let before = if self.resume {
                            load(isa, place)
                        } else {
                            isa.floats(0.0)
                        };
                        let scaled = isa.to_floats(isa.bits(sum))
                            * load(isa, columns.add(column + vector * I::LANES));
                        sum = isa.mul_add(scaled, isa.floats(*rows.add(top + row)), before);
                    }
                    store(isa, sum, place);
                }
            }
        }
        VECTORS * I::LANES
    }
}
