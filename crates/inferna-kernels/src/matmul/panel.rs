//! Multiplies many columns, where bytes have a dot product of their own (VNNI).
//!
//! A span of a few groups is first expanded to a byte for each weight, in a panel that stays in the
//! first-level cache while all the columns go by. Every format then shares one inner loop.

use super::activations::{ByteSpan, RUN, RUNS, SPAN, Scale};
use super::formats::Expand;
use super::prefetch::{Prefetch, fetch};
use super::{Column, Task};
use crate::isa::Isa;

/// With fewer, expanding costs more than it saves. A step with a draft stays below this.
pub(super) const LEAST_COLUMNS: usize = 17;
/// Columns whose sums are in registers at once.
const TILE: usize = 6;
const MAX_GROUPS: usize = 4;

/// One span of some groups of rows.
pub(super) struct Panel<I: Isa> {
    /// Unsigned, for each run, each four values of it, and each group.
    pub codes: [[[I::Ints; MAX_GROUPS]; RUN / 4]; RUNS],
    /// For each block of the activations, and each group.
    pub scales: [[I::Floats; MAX_GROUPS]; RUNS],
}

type Sums<I> = [<I as Isa>::Floats; MAX_GROUPS];

/// Their sums for a tile take three quarters of the registers.
const fn groups<I: Isa>() -> usize {
    I::REGISTERS / 8
}

/// # Safety
/// As `Kernel::multiply`.
pub(super) unsafe fn multiply<I: Isa, F: Expand<I>>(isa: I, task: &Task<'_>) {
    let mut panel = Panel {
        codes: [[[isa.ints(0); _]; _]; _],
        scales: [[isa.floats(0.0); _]; _],
    };
    let mut sums = vec![[isa.floats(0.0); MAX_GROUPS]; task.columns.len()];
    let (spans, runs) = (task.width.div_ceil(SPAN), task.width / RUN);
    let group_bytes = task.width / F::VALUES * size_of::<F::Block>();
    for first in task.groups.clone().step_by(groups::<I>()) {
        let present = groups::<I>().min(task.groups.end - first);
        let next = task.weights.wrapping_add((first + present) * group_bytes);
        let ticks = task.tiles(TILE).len() * runs;
        let mut prefetch = Prefetch::new(isa, next, groups::<I>() * group_bytes, ticks);
        for span in 0..spans {
            for side in 0..present {
                // SAFETY: the group is the task's.
                let group = unsafe { task.group::<I, F>(first + side) };
                let blocks = group.chunks(SPAN / F::VALUES).nth(span).expect("a span");
                isa.run(
                    #[inline(always)]
                    || F::expand(isa, blocks, side, &mut panel),
                );
            }
            let step = Step {
                task,
                panel: &panel,
                span,
                runs: RUNS.min(runs - span * RUNS),
                groups: first..first + present,
            };
            // SAFETY: the caller's promise.
            unsafe { step.run::<F::Span>(isa, &mut sums, &mut prefetch) };
        }
    }
}

/// The products of one panel with all the columns.
struct Step<'a, I: Isa> {
    task: &'a Task<'a>,
    panel: &'a Panel<I>,
    span: usize,
    runs: usize,
    groups: std::ops::Range<usize>,
}

impl<I: Isa> Step<'_, I> {
    /// After the last span, it moves `sums` to the output.
    #[inline(never)]
    unsafe fn run<S: ByteSpan>(&self, isa: I, mut sums: &mut [Sums<I>], prefetch: &mut Prefetch) {
        let is_last = (self.span + 1) * SPAN >= self.task.width;
        let mut tiles = self.task.tiles(TILE).peekable();
        isa.run(
            #[inline(always)]
            || {
                while let Some(columns) = tiles.next() {
                    let (span, next) = match tiles.peek() {
                        Some(&next) => (self.span, next),
                        None if is_last => (0, &self.task.columns[..TILE]),
                        None => (self.span + 1, &self.task.columns[..TILE]),
                    };
                    for &column in next {
                        fetch(isa, self.task.span::<S>(span, column));
                    }
                    let sums = sums.split_off_mut(..columns.len()).expect("one for each");
                    // SAFETY: the caller's promise.
                    unsafe {
                        // Tiles are even, and `LEAST_COLUMNS` leaves none smaller than these.
                        match columns.len() {
                            4 => self.tile::<S, 4>(isa, columns, sums, prefetch),
                            5 => self.tile::<S, 5>(isa, columns, sums, prefetch),
                            _ => self.tile::<S, TILE>(isa, columns, sums, prefetch),
                        }
                    }
                    if is_last {
                        for (&column, sums) in columns.iter().zip(sums) {
                            for (group, sums) in self.groups.clone().zip(&mut *sums) {
                                // SAFETY: the group is the task's.
                                unsafe { self.task.write(isa, group, column, *sums) };
                            }
                            *sums = [isa.floats(0.0); _];
                        }
                    }
                }
            },
        );
    }

    #[inline(always)]
    unsafe fn tile<S: ByteSpan, const N: usize>(
        &self,
        isa: I,
        columns: &[Column],
        sums: &mut [Sums<I>],
        prefetch: &mut Prefetch,
    ) {
        // SAFETY: the input has this span.
        let spans: [&S; N] =
            std::array::from_fn(|n| unsafe { &*self.task.span(self.span, columns[n]) });
        let (sums, mut ahead) = (&mut sums[..N], *prefetch);
        for block in 0..self.runs.min(RUNS) / S::RUNS {
            let mut dots = [[isa.ints(0); MAX_GROUPS]; N];
            for (dots, span) in dots.iter_mut().zip(spans) {
                *dots = [isa.ints(span.start(block)); _];
            }
            for run in block * S::RUNS..(block + 1) * S::RUNS {
                ahead.tick(isa, groups::<I>() * I::LANES * 8);
                for (index, codes) in self.panel.codes[run].iter().enumerate() {
                    let codes = *codes;
                    for (dots, span) in dots.iter_mut().zip(spans) {
                        let four = isa.ints(span.fours()[run][index]);
                        for side in 0..groups::<I>() {
                            dots[side] = isa.pin(isa.dot_bytes(codes[side], four, dots[side]));
                        }
                    }
                }
            }
            for side in 0..groups::<I>() {
                let scale = Scale::new(isa, self.panel.scales[block][side]);
                for n in 0..N {
                    let column = isa.floats(spans[n].scale(block));
                    sums[n][side] =
                        isa.mul_add(scale.apply(isa, dots[n][side]), column, sums[n][side]);
                }
            }
        }
        *prefetch = ahead;
    }
}
