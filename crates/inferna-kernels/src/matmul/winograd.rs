//! Q8_0 products with many columns, without VNNI.
//!
//! Many columns repay widening the weights first, to 16 bits with their blocks' scales multiplied
//! in. A whole span of a row is then summed in integers. The rounding is about a tenth of ggml's.
//!
//! Winograd's identity, `a·x + b·y = (a + y)·(b + x) - a·b - x·y`, trades half of the
//! multiplications for additions, which more of a core's units can do. The last two terms are
//! summed once for each row and each column. Sums may wrap on the way, and still end exact.

use super::Task;
use super::activations::{RUN, largest_size, round_to_words, scales};
use super::formats::{Pairs, Q8Pairs};
use crate::isa::Isa;
use crate::isa::math::abs;

pub(super) const LEAST_COLUMNS: usize = 32;
/// Runs in a span. Widened, those of two groups fit the first-level cache.
const RUNS: usize = 20;
pub(super) const SPAN: usize = RUNS * RUN;
/// Columns that one pass over them serves.
const TILE: usize = 4;
/// Widened weights are within plus or minus 2 to this power.
const WEIGHT_BITS: usize = 12;
/// The largest input that any weight can be added to in 16 bits.
const LARGEST: f32 = (i16::MAX as i32 - (1 << WEIGHT_BITS)) as f32;
/// The largest sum of the inputs' sizes whose product fits 32 bits, however they are rounded.
const TOTAL: f32 = ((i32::MAX >> WEIGHT_BITS) - SPAN as i32) as f32;

#[repr(C)]
pub(super) struct Span {
    /// Each run in pairs: the first half is `x`, and the second `y`.
    runs: [[i32; RUN / 2]; RUNS],
    /// The sum of `x·y`.
    excess: i32,
    scale: f32,
}

/// A span of two groups of rows.
struct Widened<I: Isa> {
    /// For each run, pair and group, `a` and `b`.
    runs: [[[[I::Ints; 2]; 2]; RUN / 4]; RUNS],
    /// The sums of `a·b`.
    excess: [I::Ints; 2],
    scales: [I::Floats; 2],
}

#[inline(always)]
pub(super) fn quantize<I: Isa>(isa: I, values: &[f32], span: &mut Span) {
    let mut sizes = isa.floats(0.0);
    for values in isa.vectors(values) {
        sizes = sizes + abs(isa, isa.load(values));
    }
    let bounds = [
        largest_size(isa, values),
        isa.sum(sizes) * (LARGEST / TOTAL),
    ];
    let (scale, factor) = scales(bounds[0].max(bounds[1]), LARGEST);
    let mut excess = isa.ints(0);
    for (run, values) in span.runs.iter_mut().zip(values.as_chunks().0) {
        *run = round_to_words(isa, values, factor);
        let (x, y) = run.split_at(RUN / 4);
        for (x, y) in isa.vectors(x).iter().zip(isa.vectors(y)) {
            excess = isa.dot_pairs(isa.load_ints(x), isa.load_ints(y), excess);
        }
    }
    let excess = isa.store_ints(excess);
    (span.excess, span.scale) = (
        excess.as_ref().iter().copied().fold(0, i32::wrapping_add),
        scale,
    );
}

/// # Safety
/// As `Kernel::multiply`.
pub(super) unsafe fn multiply<I: Isa>(isa: I, task: &Task<'_>) {
    // Half a run must be whole vectors.
    assert!(I::LANES <= RUN / 4);
    let mut rows = Widened::<I> {
        runs: [[[[isa.ints(0); 2]; 2]; _]; _],
        excess: [isa.ints(0); 2],
        scales: [isa.floats(0.0); 2],
    };
    let mut sums = vec![[[isa.floats(0.0); 2]; TILE]; task.columns.len().div_ceil(TILE)];
    isa.run(
        #[inline(always)]
        || {
            for first in task.groups.clone().step_by(2) {
                let groups = first..task.groups.end.min(first + 2);
                for span in 0..task.width.div_ceil(SPAN) {
                    let runs = span * RUNS..(task.width / RUN).min((span + 1) * RUNS);
                    for (side, group) in groups.clone().enumerate() {
                        // SAFETY: the group is the task's.
                        rows.fill(isa, side, unsafe {
                            &task.group::<I, Q8Pairs>(group)[runs.clone()]
                        });
                    }
                    for (columns, sums) in task.columns.chunks(TILE).zip(&mut sums) {
                        // A short tile repeats its last column.
                        let spans = std::array::from_fn(|n| {
                            // SAFETY: the input has this span.
                            unsafe { &*task.span(span, columns[n.min(columns.len() - 1)]) }
                        });
                        rows.accumulate(isa, runs.len(), spans, sums);
                    }
                }
                for (&column, sums) in task.columns.iter().zip(sums.as_flattened_mut()) {
                    for (group, &sums) in groups.clone().zip(&*sums) {
                        // SAFETY: the group is the task's.
                        unsafe { task.write(isa, group, column, sums) };
                    }
                    *sums = [isa.floats(0.0); 2];
                }
            }
        },
    );
}

impl<I: Isa> Widened<I> {
    #[inline(always)]
    fn fill(&mut self, isa: I, side: usize, blocks: &[Pairs<I>]) {
        const SHIFT: usize = WEIGHT_BITS - 7;
        // Below any half float, and there so that a row of zeros divides by something.
        let mut top = isa.floats(1e-10);
        for block in blocks {
            top = isa.max(top, abs(isa, isa.load_halves(&block.scales)));
        }
        let (unit, mut excess) = (isa.floats(32767.0) / top, isa.ints(0));
        let up = isa.ints(0x1_0001 << SHIFT);
        for (block, wide) in blocks.iter().zip(&mut self.runs) {
            // The block's scale, in 32,768ths of the row's, in both halves of its lane.
            let share = isa.round(isa.load_halves(&block.scales) * unit);
            let share = (share & isa.ints(0xFFFF)) | isa.shl(share, 16);
            for (index, wide) in wide.iter_mut().enumerate() {
                for (half, wide) in wide[side].iter_mut().enumerate() {
                    let pairs = isa.load_i8_pairs(&block.pairs[index + half * RUN / 4]);
                    *wide = isa.mul16_fraction(isa.mul16(pairs, up), share);
                }
                excess = isa.dot_pairs(wide[side][0], wide[side][1], excess);
            }
        }
        self.excess[side] = excess;
        self.scales[side] = isa.floats((32768 >> SHIFT) as f32) / unit;
    }

    #[inline(always)]
    fn accumulate(
        &self,
        isa: I,
        runs: usize,
        columns: [&Span; TILE],
        sums: &mut [[I::Floats; 2]; TILE],
    ) {
        let mut dots = [[isa.ints(0); 2]; TILE];
        for (run, wide) in self.runs[..runs].iter().enumerate() {
            for column in columns {
                let here = column.runs[run].as_ptr().cast::<u8>();
                isa.prefetch(here.wrapping_add(TILE * size_of::<Span>()));
            }
            for (index, wide) in wide.iter().enumerate() {
                for (dots, column) in dots.iter_mut().zip(columns) {
                    let x = isa.ints(column.runs[run][index]);
                    let y = isa.ints(column.runs[run][index + RUN / 4]);
                    for (dots, &[a, b]) in dots.iter_mut().zip(wide) {
                        *dots = isa.dot_pairs(isa.add16(a, y), isa.add16(b, x), *dots);
                    }
                    *dots = [isa.pin(dots[0]), isa.pin(dots[1])];
                }
            }
        }
        for n in 0..TILE {
            for side in 0..2 {
                let dots = dots[n][side] - self.excess[side] - isa.ints(columns[n].excess);
                let scales = self.scales[side] * isa.floats(columns[n].scale);
                sums[n][side] = isa.mul_add(isa.to_floats(dots), scales, sums[n][side]);
            }
        }
    }
}
