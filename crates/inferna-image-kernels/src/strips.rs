//! A product in 16-bit integers, a strip of [`WIDTH`] columns at a time.

use std::ops::Range;

use inferna_simd::Isa;

use crate::matrix::{F16, Format, View, load, load_some, store_some, vectors};
use crate::narrow::{self, STRETCH};
use crate::panel::{Multiply, ROWS, Scalars, Scales, WIDTH, turns};
use crate::prefetch::Prefetch;
use crate::team::{Scratch, Team, piece, pieces};

/// Writes some rows of a right side as a panel of floats. It is given the product's place in the
/// batch, the columns and the rows.
pub(crate) type Pack<'a> = &'a dyn Fn(usize, Range<usize>, Range<usize>, *mut f32);

/// A batch of `output[rows][columns] = left[rows][depth] * right[depth][columns]`.
pub(crate) struct Strips<'a> {
    pub batch: usize,
    /// `[depth, rows]` of floats or halves, for a place in the batch.
    pub left: &'a dyn Fn(usize) -> View,
    pub pack: Pack<'a>,
    /// `[depth, columns]`, if that is what `pack` reads.
    pub right: Option<View>,
    pub columns: usize,
    pub output: *mut f32,
    /// Where a product starts in the output, and the floats from a row to the next.
    pub place: &'a dyn Fn(usize) -> (usize, usize),
    pub row_bias: Option<*const f32>,
    pub column_bias: Option<*const f32>,
    /// Laid out as the output is.
    pub residual: Option<*const f32>,
}

/// What a thread works on, and where.
struct Strip {
    left: View,
    /// As [`Strips::place`] gives it.
    place: (usize, usize),
    rows: Range<usize>,
    columns: Range<usize>,
    /// The depth that has one scale.
    stretch: usize,
    panel: *mut f32,
    column_scales: *mut f32,
    sums: *mut f32,
    /// The left side as integers, `[depth / stretch][row][stretch]`, and each stretch's scale.
    narrowed: (*mut f32, *mut f32),
    /// Whether those are all kept for the next strip. If not, there is room for [`ROWS`] stretches.
    keeps: bool,
    /// Whether they are there from the last strip.
    is_held: bool,
}

impl Strips<'_> {
    #[inline(never)]
    pub unsafe fn run<I: Isa>(&self, isa: I, team: Team<'_>, scratch: &mut Scratch) {
        let [depth, count, ..] = (self.left)(0).shape;
        let stretch = match self.right.map(|right| right.format) {
            Some(Format::Quantized(block, _)) if block > 32 => 256,
            _ => depth.div_ceil(depth.div_ceil(STRETCH)).next_multiple_of(32),
        };
        let across = self.columns.div_ceil(WIDTH);
        // More rows share the packing of a panel, but a thread keeps them all for its next strip.
        let most = ((4 << 20) / depth).clamp(384, 768);
        let height = team.block_size(count, most, across * self.batch, 32);
        let height = height.next_multiple_of(ROWS);
        let (down, keeps) = (count.div_ceil(height), across > 1);
        let kept = if keeps {
            depth.div_ceil(stretch) * height
        } else {
            ROWS
        };
        let sizes = [
            STRETCH * WIDTH,
            WIDTH,
            height * WIDTH,
            kept * stretch / 2,
            kept,
        ];
        let [panel, column_scales, sums, pairs, row_scales] = scratch.parts(sizes);
        let mut held = None;
        for item in team.items(across * down * self.batch) {
            let (block, index) = (item / across, item / across / down);
            let strip = Strip {
                left: (self.left)(index),
                place: (self.place)(index),
                rows: piece(block % down, height, count),
                columns: piece(item % across, WIDTH, self.columns),
                stretch,
                panel,
                column_scales,
                sums,
                narrowed: (pairs, row_scales),
                keeps,
                is_held: held.replace(block) == Some(block),
            };
            for part in pieces(0..depth, stretch) {
                // A thread's next strip is a team's width on, unless one of them falls behind.
                let (skip, start) = if part.end < depth {
                    (0, part.end)
                } else {
                    (team.size * WIDTH, 0)
                };
                let next = strip.columns.start + skip..strip.columns.end + skip;
                let turns = turns(strip.rows.len(), part.len().div_ceil(2));
                let coming = self.right.map_or(Prefetch::NOTHING, |right| {
                    Prefetch::new(&right, next, start..start + stretch, turns)
                });
                (self.pack)(index, strip.columns.clone(), part.clone(), panel);
                // SAFETY: the caller has the tensors, and this strip of output is this thread's.
                unsafe {
                    narrow::panel(isa, panel, part.len(), strip.columns.len(), column_scales);
                    isa.run(
                        #[inline(always)]
                        || self.multiply(isa, &strip, part, coming),
                    );
                }
            }
        }
    }

    /// Multiplies a part of the strip's rows by the panel, and after the last writes the output.
    #[inline(always)]
    unsafe fn multiply<I: Isa>(&self, isa: I, strip: &Strip, part: Range<usize>, next: Prefetch) {
        let (words, stride) = (part.len().div_ceil(2), strip.stretch / 2);
        let is_last = part.end == strip.left.shape[0];
        let mut coming = [next, Prefetch::NOTHING];
        for rows in pieces(strip.rows.clone(), ROWS) {
            let first = rows.start - strip.rows.start;
            let slot =
                (part.start / strip.stretch * strip.rows.len() + first) * usize::from(strip.keeps);
            // SAFETY: as in `run`.
            unsafe {
                let (pairs, scales) = (
                    strip.narrowed.0.add(slot * stride),
                    strip.narrowed.1.add(slot),
                );
                if !strip.is_held {
                    let later = rows.end + ROWS..rows.end + 2 * ROWS;
                    coming[1] = Prefetch::new(&strip.left, later, part.clone(), turns(ROWS, words));
                    for (index, row) in rows.clone().enumerate() {
                        let to = pairs.add(index * stride).cast();
                        *scales.add(index) = narrow_row(isa, &strip.left, row, part.clone(), to);
                    }
                }
                if is_last {
                    self.prefetch(isa, strip, rows.clone());
                }
                let sums = strip.sums.add(first * WIDTH);
                let mut multiply = Multiply {
                    left: Scalars::rows(pairs, stride),
                    panel: strip.panel,
                    sums,
                    rows: rows.len(),
                    depth: words,
                    columns: strip.columns.len(),
                    resume: part.start > 0,
                    coming: &mut coming,
                };
                multiply.of_pairs(
                    isa,
                    Scales {
                        rows: scales,
                        columns: strip.column_scales,
                    },
                );
                if is_last {
                    self.finish(isa, strip, rows, sums);
                }
            }
        }
    }

    #[inline(always)]
    fn prefetch<I: Isa>(&self, isa: I, strip: &Strip, rows: Range<usize>) {
        let ((first, stride), columns) = (strip.place, strip.columns.clone());
        for row in rows {
            for line in 0..=WIDTH / 16 {
                let place = first + row * stride + (columns.start + 16 * line).min(columns.end - 1);
                isa.prefetch(self.output.wrapping_add(place).cast());
                if let Some(residual) = self.residual {
                    isa.prefetch(residual.wrapping_add(place).cast());
                }
            }
        }
    }

    #[inline(always)]
    unsafe fn finish<I: Isa>(&self, isa: I, strip: &Strip, rows: Range<usize>, sums: *const f32) {
        let ((first, stride), columns) = (strip.place, strip.columns.clone());
        for (index, row) in rows.enumerate() {
            for (column, count) in vectors::<I>(columns.len()) {
                let place = first + row * stride + columns.start + column;
                // SAFETY: as in `run`.
                unsafe {
                    let mut sum = load(isa, sums.add(index * WIDTH + column));
                    if let Some(bias) = self.row_bias {
                        sum = sum + isa.floats(bias.add(row).read_unaligned());
                    }
                    if let Some(bias) = self.column_bias {
                        sum = sum + load_some(isa, bias.add(columns.start + column), count);
                    }
                    if let Some(residual) = self.residual {
                        sum = sum + load_some(isa, residual.add(place), count);
                    }
                    store_some(isa, sum, self.output.add(place), count);
                }
            }
        }
    }
}

#[inline(always)]
unsafe fn narrow_row<I: Isa>(
    isa: I,
    left: &View,
    row: usize,
    part: Range<usize>,
    to: *mut i16,
) -> f32 {
    let place = [part.start, row, 0, 0];
    // SAFETY: the caller has these values, and room for them.
    unsafe {
        match left.format {
            Format::F32 => narrow::row::<I, f32>(isa, left.at(place), part.len(), to),
            Format::F16 => narrow::row::<I, F16>(isa, left.at(place), part.len(), to),
            _ => unreachable!("a left side is of floats or halves"),
        }
    }
}
