//! The decode kernel: attention one token at a time, over just the KV cells that it sees.

use std::ops::Range;

use super::cache::{BLOCK, Block, VECTORS};
use super::{Attention, CHUNK, SoftmaxState, Unit, biases, visible_cells};
use crate::isa::Isa;
use crate::isa::math::exp2;

/// Cells taken at once. Their keys and values stay in the CPU's cache between passes.
const BATCH: usize = 64;
/// How many cells ahead of its use one is fetched.
const AHEAD: usize = 16;

/// Visible cells. Hidden ones pad the indices to a multiple of four, and the biases to whole vectors.
struct Cells {
    indices: [usize; BATCH + CHUNK],
    biases: [f32; BATCH + CHUNK],
    len: usize,
}

/// The part of a `SoftmaxState` for some heads of one token.
struct Heads<'a> {
    queries: &'a [f32],
    maxima: &'a mut [f32],
    totals: &'a mut [f32],
    sums: &'a mut [f32],
}

pub(super) fn attend<I: Isa, B: Block>(
    isa: I,
    attention: &Attention<'_>,
    unit: &Unit<'_, B>,
    partial: &mut SoftmaxState,
    queries: &mut Vec<f32>,
) {
    let factor = attention.query_factor();
    queries.clear();
    for row in unit.rows.clone() {
        queries.extend(attention.query(unit.head, row).iter().map(|x| x * factor));
    }
    let mut cells = Cells {
        indices: [0; _],
        biases: [0.0; _],
        len: 0,
    };
    let lane = |token: usize| {
        (token * attention.group).clamp(unit.rows.start, unit.rows.end) - unit.rows.start
    };
    // Each head takes four accumulators.
    let most = if I::REGISTERS > 16 { 4 } else { 3 };
    for token in attention.tokens_of(&unit.rows) {
        let (lanes, mut chunks) = (lane(token)..lane(token + 1), unit.chunks.clone());
        while cells.gather(isa, attention.mask(token), &mut chunks) {
            for first in lanes.clone().step_by(most) {
                let heads = Heads {
                    queries: &queries[first * attention.key_size..],
                    maxima: &mut partial.maxima[first..],
                    totals: &mut partial.totals[first..],
                    sums: &mut partial.sums[first * attention.value_size..],
                };
                let add = match most.min(lanes.end - first) {
                    1 => add_cells::<I, B, 1>,
                    2 => add_cells::<I, B, 2>,
                    4 if const { I::REGISTERS > 16 } => add_cells::<I, B, 4>,
                    _ => add_cells::<I, B, 3>,
                };
                add(isa, attention, unit, &cells, heads);
            }
        }
    }
}

fn add_cells<I: Isa, B: Block, const N: usize>(
    isa: I,
    attention: &Attention<'_>,
    unit: &Unit<'_, B>,
    cells: &Cells,
    heads: Heads<'_>,
) {
    isa.run(
        #[inline(always)]
        || {
            let indices = &cells.indices[..cells.len.next_multiple_of(4)];
            let mut weights = [[0.0; BATCH + CHUNK]; N];
            for (step, four) in indices.as_chunks().0.iter().enumerate() {
                let products = products::<I, B, N>(isa, unit, four, heads.queries);
                for (weights, products) in weights.iter_mut().zip(products) {
                    weights.as_chunks_mut().0[step] = products;
                }
            }

            let mut decay = [isa.floats(0.0); N];
            for (n, weights) in weights.iter_mut().enumerate() {
                let weights = &mut isa.vectors_mut(weights)[..cells.len.div_ceil(I::LANES)];
                let before = isa.floats(heads.maxima[n]);
                let mut maximum = before;
                for (weights, biases) in weights.iter_mut().zip(isa.vectors(&cells.biases)) {
                    let scores = attention.score(isa, isa.load(weights)) + isa.load(biases);
                    (*weights, maximum) = (isa.store(scores), isa.max(maximum, scores));
                }
                heads.maxima[n] = isa.largest(maximum);
                let (maximum, mut added) = (isa.floats(heads.maxima[n]), isa.floats(0.0));
                for weights in weights {
                    *weights = isa.store(exp2(isa, isa.load(weights) - maximum));
                    added = added + isa.load(weights);
                }
                decay[n] = exp2(isa, before - maximum);
                heads.totals[n] =
                    heads.totals[n] * isa.store(decay[n]).as_ref()[0] + isa.sum(added);
            }

            let (sums, each) = (isa.vectors_mut(heads.sums), BLOCK / I::LANES);
            for block in 0..unit.values.blocks {
                let place = |n: usize, v: usize| (n * unit.values.blocks + block) * each + v;
                let mut totals = [[isa.floats(0.0); VECTORS]; N];
                for n in 0..N {
                    for v in 0..each {
                        totals[n][v] = isa.load(&sums[place(n, v)]) * decay[n];
                    }
                }
                for (index, &cell) in cells.indices[..cells.len].iter().enumerate() {
                    let block = &unit.values.cell(cell)[block];
                    for v in 0..each {
                        let value = block.vector(isa, v);
                        for (totals, weights) in totals.iter_mut().zip(&weights) {
                            totals[v] = isa.mul_add(value, isa.floats(weights[index]), totals[v]);
                        }
                    }
                }
                for n in 0..N {
                    for v in 0..each {
                        sums[place(n, v)] = isa.store(totals[n][v]);
                    }
                }
            }
        },
    );
}

/// The products of four cells' keys with each of `N` queries.
#[inline(always)]
fn products<I: Isa, B: Block, const N: usize>(
    isa: I,
    unit: &Unit<'_, B>,
    cells: &[usize; 4],
    queries: &[f32],
) -> [[f32; 4]; N] {
    let blocks = unit.keys.blocks;
    let queries: [&[[f32; BLOCK]]; N] =
        std::array::from_fn(|n| &queries.as_chunks().0[n * blocks..][..blocks]);
    for cell in cells {
        unit.keys.prefetch(isa, cell + AHEAD);
        unit.values.prefetch(isa, cell + AHEAD);
    }
    let mut dots = [[isa.floats(0.0); 4]; N];
    for block in 0..blocks {
        for v in 0..BLOCK / I::LANES {
            for (c, &cell) in cells.iter().enumerate() {
                let key = unit.keys.cell(cell)[block].vector(isa, v);
                for (dots, query) in dots.iter_mut().zip(queries) {
                    dots[c] = isa.mul_add(key, isa.load(&isa.vectors(&query[block])[v]), dots[c]);
                }
            }
        }
    }
    let mut products = [[0.0; 4]; N];
    for (products, dots) in products.iter_mut().zip(dots) {
        *products = isa.sums(dots);
    }
    products
}

impl Cells {
    /// Takes the next batch of a token's visible cells. False if there are no more.
    fn gather<I: Isa>(&mut self, isa: I, mask: &[[i16; CHUNK]], chunks: &mut Range<usize>) -> bool {
        let mut len = 0;
        isa.run(
            #[inline(always)]
            || {
                while len < BATCH
                    && let Some(chunk) = chunks.next()
                {
                    let (mut visible, mut all) = (visible_cells(isa, &mask[chunk]), [0.0; CHUNK]);
                    for (all, mask) in isa
                        .vectors_mut(&mut all)
                        .iter_mut()
                        .zip(isa.vectors(&mask[chunk]))
                    {
                        *all = isa.store(biases(isa, mask));
                    }
                    while visible != 0 {
                        let cell = visible.trailing_zeros() as usize;
                        (self.indices[len], self.biases[len]) = (chunk * CHUNK + cell, all[cell]);
                        (len, visible) = (len + 1, visible & (visible - 1));
                    }
                }
            },
        );
        let first = self.indices[0];
        self.indices[len..len.next_multiple_of(4)].fill(first);
        self.biases[len..len.next_multiple_of(I::LANES)].fill(f32::NEG_INFINITY);
        self.len = len;
        len > 0
    }
}
