//! Flash attention, with a query in each lane, so that the softmax sums across no vector.

use std::f32::consts::LOG2_E;

use inferna_simd::Isa;
use inferna_simd::math::exp2;

use crate::matrix::{View, load, store, vectors};
use crate::panel::{Multiply, Scalars, WIDTH};
use crate::team::{Scratch, Team, piece, pieces};
use crate::transpose::{Target, transpose};

/// The keys whose scores are held at once.
const KEYS: usize = 96;

/// `softmax(scale * queries · keys + mask) · values`.
#[derive(Debug, Clone, Copy)]
pub struct Attention {
    /// `[depth, queries, heads, batch]`, with no gaps in a row.
    pub queries: View,
    /// `[depth, keys, ..]`. Its heads and batches divide the queries', as do the values'.
    pub keys: View,
    /// `[features, keys, ..]`.
    pub values: View,
    /// `[keys, queries, heads, batch]`, with no gaps in a row. The last three may each be 1.
    pub mask: Option<View>,
    /// What the scores are multiplied by.
    pub scale: f32,
    /// Whether the output is `[batch][query][head][feature]`, or has heads before queries.
    pub interleaves_heads: bool,
}

impl Attention {
    pub(crate) unsafe fn run<I: Isa>(
        &self,
        isa: I,
        output: *mut f32,
        team: Team<'_>,
        scratch: &mut Scratch,
    ) {
        let shape @ [depth, count, heads, batches] = self.queries.shape;
        let [features, length, ..] = self.values.shape;
        let [panel, scores, sums, peaks, totals] =
            scratch.parts([depth, KEYS, features, 1, 1].map(|rows| rows * WIDTH));
        let rows =
            Vec::from_iter((0..features).map(|row| sums.wrapping_add(row * WIDTH).cast_const()));
        let blocks = count.div_ceil(WIDTH);
        for item in team.items(blocks * heads * batches) {
            let (head, queries) = (item / blocks, piece(item % blocks, WIDTH, count));
            let [keys, values] = [self.keys, self.values].map(|view| view.matrix(head, shape));
            let mask = self.mask.map(|mask| mask.broadcast().matrix(head, shape));
            let columns = queries.len();
            let softmax = Softmax {
                peaks,
                totals,
                sums,
                features,
                columns,
            };
            let (first, stride) = match self.interleaves_heads {
                true => (
                    (head / heads * count + queries.start) * heads + head % heads,
                    heads,
                ),
                false => (head * count + queries.start, 1),
            };
            // SAFETY: the caller has the tensors, and these queries of this head are this thread's.
            unsafe {
                let input = self.queries.matrix(head, shape);
                input.transposed(isa, queries.clone(), 0..depth, Target::new(panel, WIDTH));
                let panel_values = std::slice::from_raw_parts_mut(panel, depth * WIDTH);
                panel_values
                    .iter_mut()
                    .for_each(|value| *value *= self.scale);
                softmax.start();
                for part in pieces(0..length, KEYS) {
                    if let Some(mask) = mask {
                        mask.transposed(
                            isa,
                            queries.clone(),
                            part.clone(),
                            Target::new(scores, WIDTH),
                        );
                    }
                    let scalars = |view: View, [stride, step]: [usize; 2]| Scalars {
                        data: view.at([0, part.start, 0, 0]),
                        stride: view.strides[stride] / 4,
                        step: view.strides[step] / 4,
                    };
                    Multiply {
                        left: scalars(keys, [1, 0]),
                        panel,
                        sums: scores,
                        rows: part.len(),
                        depth,
                        columns,
                        resume: mask.is_some(),
                        coming: &mut [],
                    }
                    .of_floats(isa);
                    softmax.weigh(isa, scores, part.len());
                    Multiply {
                        left: scalars(values, [0, 1]),
                        panel: scores,
                        sums,
                        rows: features,
                        depth: part.len(),
                        columns,
                        resume: true,
                        coming: &mut [],
                    }
                    .of_floats(isa);
                }
                softmax.finish(isa);
                transpose(
                    isa,
                    &rows,
                    columns,
                    Target::new(output.add(first * features), stride * features),
                );
            }
        }
    }
}

/// An online softmax. Each pointer is to rows of [`WIDTH`], with a column for each query.
#[derive(Clone, Copy)]
struct Softmax {
    /// The highest score so far, which every weight is relative to.
    peaks: *mut f32,
    /// The sum of the weights.
    totals: *mut f32,
    /// The weighted sum of each feature.
    sums: *mut f32,
    features: usize,
    columns: usize,
}

impl Softmax {
    unsafe fn start(self) {
        // SAFETY: these are the rows' sizes.
        unsafe {
            // It is finite, so that keys that are all masked get weights of 0 and not NaN.
            std::slice::from_raw_parts_mut(self.peaks, WIDTH).fill(f32::MIN);
            self.totals.write_bytes(0, WIDTH);
            self.sums.write_bytes(0, self.features * WIDTH);
        }
    }

    /// Turns scores to weights, and scales what has been summed to their peak.
    #[inline(never)]
    unsafe fn weigh<I: Isa>(self, isa: I, scores: *mut f32, keys: usize) {
        // SAFETY: the caller has this many rows of scores.
        isa.run(
            #[inline(always)]
            move || unsafe {
                for (column, _) in vectors::<I>(self.columns) {
                    let before = load(isa, self.peaks.add(column));
                    let mut pair = [before; 2];
                    for key in (0..keys).step_by(2) {
                        pair[0] = isa.max(pair[0], load(isa, scores.add(key * WIDTH + column)));
                        pair[1] = isa.max(
                            pair[1],
                            load(isa, scores.add((keys - 1).min(key + 1) * WIDTH + column)),
                        );
                    }
                    let peak = isa.max(pair[0], pair[1]);
                    let decay = exp2(isa, (before - peak) * isa.floats(LOG2_E));
                    let mut total = load(isa, self.totals.add(column)) * decay;
                    for key in 0..keys {
                        let place = scores.add(key * WIDTH + column);
                        let weight = exp2(isa, (load(isa, place) - peak) * isa.floats(LOG2_E));
                        store(isa, weight, place);
                        total = total + weight;
                    }
                    store(isa, peak, self.peaks.add(column));
                    store(isa, total, self.totals.add(column));
                    self.scale(isa, column, decay);
                }
            },
        );
    }

    unsafe fn finish<I: Isa>(self, isa: I) {
        // SAFETY: these are the rows' sizes.
        isa.run(
            #[inline(always)]
            move || unsafe {
                for (column, _) in vectors::<I>(self.columns) {
                    self.scale(
                        isa,
                        column,
                        isa.floats(1.0) / load(isa, self.totals.add(column)),
                    );
                }
            },
        );
    }

    #[inline(always)]
    unsafe fn scale<I: Isa>(self, isa: I, column: usize, factor: I::Floats) {
        for feature in 0..self.features {
            // SAFETY: these are the rows' sizes.
            unsafe {
                let place = self.sums.add(feature * WIDTH + column);
                store(isa, load(isa, place) * factor, place);
            }
        }
    }
}
