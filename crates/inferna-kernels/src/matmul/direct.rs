//! Multiplies straight from the packed weights, for up to eight columns at a time.

use super::activations::{RUN, SPAN};
use super::formats::Format;
use super::prefetch::{Prefetch, fetch};
use super::{Column, Task};
use crate::isa::{Isa, MAX_STREAMS};

/// Columns that one pass over the weights serves.
const TILE: usize = 8;
/// How far ahead of its use a stream is fetched at most, and all of them together.
const LEAD: usize = 6 << 10;
const TOTAL_LEAD: usize = 16 << 10;

/// `streams` stretches of `each` groups, which are read side by side.
#[derive(Clone, Copy)]
struct Stretches {
    first: usize,
    streams: usize,
    each: usize,
}

/// # Safety
/// As `Kernel::multiply`.
pub(super) unsafe fn multiply<I: Isa, F: Format<I>>(isa: I, task: &Task<'_>) {
    let group_bytes = task.width / F::VALUES * size_of::<F::Block>();
    let passes = task.tiles(TILE).len();
    let mut first = task.groups.start;
    while first < task.groups.end {
        let left = task.groups.end - first;
        // One pass is bound by memory, which is fastest read in long runs. For more, a few groups
        // stay in the cache, and the next are fetched meanwhile.
        let streams = left.min(if passes == 1 {
            isa.streams()
        } else {
            MAX_STREAMS
        });
        let each = if passes == 1 { left / streams } else { 1 };
        let (groups, start) = (
            streams * each,
            task.weights.wrapping_add(first * group_bytes),
        );
        let (bytes, ticks) = (groups * group_bytes, passes * groups * task.width / RUN);
        let mut prefetch = Prefetch::new(isa, start, bytes, ticks);
        match passes {
            1 => prefetch.lead(isa, LEAD.min(TOTAL_LEAD / isa.streams())),
            _ => prefetch = Prefetch::new(isa, start.wrapping_add(bytes), bytes, ticks),
        }
        let stretches = Stretches {
            first,
            streams,
            each,
        };
        for columns in task.tiles(TILE) {
            let pass = match columns.len() {
                1 => pass::<I, F, 1>,
                2 => pass::<I, F, 2>,
                3 => pass::<I, F, 3>,
                4 => pass::<I, F, 4>,
                5 | 6 => pass::<I, F, 6>,
                _ => pass::<I, F, TILE>,
            };
            // SAFETY: the caller's promise, and the stretches are within the task.
            unsafe { pass(isa, task, stretches, columns, &mut prefetch) };
        }
        first += groups;
    }
}

/// A tile of fewer than `N` columns repeats its last.
unsafe fn pass<I: Isa, F: Format<I>, const N: usize>(
    isa: I,
    task: &Task<'_>,
    Stretches {
        first,
        streams,
        each,
    }: Stretches,
    columns: &[Column],
    prefetch: &mut Prefetch,
) {
    let tile: [Column; N] = std::array::from_fn(|n| columns[n.min(columns.len() - 1)]);
    let (blocks, mut ahead) = (task.width / F::VALUES, *prefetch);
    isa.run(
        #[inline(always)]
        move || {
            for first in first..first + each {
                let mut sums = [[isa.floats(0.0); N]; MAX_STREAMS];
                for span in 0..task.width.div_ceil(SPAN) {
                    // SAFETY: the input has this span.
                    let mut spans: [&F::Span; N] = [unsafe { &*task.span(span, tile[0]) }; N];
                    for (values, &column) in spans.iter_mut().zip(&tile) {
                        // SAFETY: as above.
                        *values = unsafe { &*task.span(span, column) };
                        if N > 4 {
                            fetch(isa, task.span::<F::Span>(span + 1, column));
                        }
                    }
                    let within = span * SPAN / F::VALUES..blocks.min((span + 1) * SPAN / F::VALUES);
                    for (stream, sums) in sums[..streams].iter_mut().enumerate() {
                        // SAFETY: the group is the task's.
                        let group = unsafe { task.group::<I, F>(first + stream * each) };
                        *sums =
                            F::accumulate(isa, &group[within.clone()], spans, *sums, &mut ahead);
                    }
                }
                for (stream, sums) in sums[..streams].iter().enumerate() {
                    for (&column, &sums) in columns.iter().zip(sums) {
                        // SAFETY: as above.
                        unsafe { task.write(isa, first + stream * each, column, sums) };
                    }
                }
            }
            *prefetch = ahead;
        },
    );
}
