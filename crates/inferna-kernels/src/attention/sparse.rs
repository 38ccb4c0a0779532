//! The decode kernel: attention one token at a time, over just the KV cells that it sees.

use super::{Attention, CHUNK, SoftmaxState, Unit, biases, visible_cells};
use crate::simd::*;

/// Cells taken at once. Their keys and values stay in the CPU's cache between passes.
const BATCH: usize = 64;
/// How many cells ahead of its use one is fetched.
const AHEAD: usize = 16;

/// Visible cells, padded to a multiple of eight with hidden ones.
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

avx2! {
    pub(super) fn attend(attention: &Attention, unit: &Unit, partial: &mut SoftmaxState, queries: &mut Vec<f32>) {
        queries.clear();
        for row in unit.rows.clone() {
            queries.extend(attention.query(unit.head, row));
        }
        let mut cells = Cells { indices: [0; _], biases: [0.0; _], len: 0 };
        for token in attention.tokens_of(&unit.rows) {
            let lane = |token: usize| (token * attention.group).clamp(unit.rows.start, unit.rows.end) - unit.rows.start;
            let (lanes, mut chunks) = (lane(token)..lane(token + 1), unit.chunks.clone());
            while cells.gather(attention, token, &mut chunks) {
                for first in lanes.clone().step_by(3) {
                    let heads = Heads {
                        queries: &queries[first * attention.key_size..],
                        maxima: &mut partial.maxima[first..],
                        totals: &mut partial.totals[first..],
                        sums: &mut partial.sums[first * attention.value_size..],
                    };
                    match lanes.end - first {
                        1 => add_cells::<1>(attention, unit.head, &cells, heads),
                        2 => add_cells::<2>(attention, unit.head, &cells, heads),
                        _ => add_cells::<3>(attention, unit.head, &cells, heads),
                    }
                }
            }
        }
    }

    fn add_cells<const N: usize>(attention: &Attention, head: usize, cells: &Cells, heads: Heads<'_>) {
        let indices = &cells.indices[..cells.len];
        let mut weights = [cells.biases; N];
        for (step, four) in indices.as_chunks().0.iter().enumerate() {
            let scores = score::<N>(attention, head, four, heads.queries);
            for (weights, scores) in weights.iter_mut().zip(scores) {
                for (weight, score) in weights[4 * step..][..4].iter_mut().zip(scores) {
                    *weight += score;
                }
            }
        }

        let mut decay = [_mm256_setzero_ps(); N];
        for (n, weights) in weights.iter_mut().enumerate() {
            let weights = weights[..cells.len].as_chunks_mut().0;
            let before = _mm256_set1_ps(heads.maxima[n]);
            let mut maximum = before;
            for eight in &*weights {
                maximum = _mm256_max_ps(maximum, load(eight));
            }
            heads.maxima[n] = largest(maximum);
            let (maximum, mut added) = (_mm256_set1_ps(heads.maxima[n]), _mm256_setzero_ps());
            for eight in weights {
                *eight = floats(exp2(_mm256_sub_ps(load(eight), maximum)));
                added = _mm256_add_ps(added, load(eight));
            }
            decay[n] = exp2(_mm256_sub_ps(before, maximum));
            heads.totals[n] = heads.totals[n] * _mm256_cvtss_f32(decay[n]) + total(added);
        }

        let (sums, vectors) = (heads.sums.as_chunks_mut::<8>().0, attention.value_size / 8);
        for strip in (0..vectors).step_by(4) {
            let mut totals = [[_mm256_setzero_ps(); 4]; N];
            for (n, totals) in totals.iter_mut().enumerate() {
                for (total, sum) in totals.iter_mut().zip(&sums[n * vectors + strip..][..4]) {
                    *total = _mm256_mul_ps(load(sum), decay[n]);
                }
            }
            for (index, &cell) in indices.iter().enumerate() {
                for (v, halves) in attention.value(head, cell)[strip..][..4].iter().enumerate() {
                    let value = load_halves(halves);
                    for (totals, weights) in totals.iter_mut().zip(&weights) {
                        totals[v] = _mm256_fmadd_ps(value, _mm256_set1_ps(weights[index]), totals[v]);
                    }
                }
            }
            for (n, totals) in totals.iter().enumerate() {
                for (&total, sum) in totals.iter().zip(&mut sums[n * vectors + strip..][..4]) {
                    *sum = floats(total);
                }
            }
        }
    }

    /// The scores of four cells for each of `N` queries.
    fn score<const N: usize>(attention: &Attention, head: usize, cells: &[usize; 4], queries: &[f32]) -> [[f32; 4]; N] {
        let vectors = attention.key_size / 8;
        let queries = &queries.as_chunks::<8>().0[..N * vectors];
        for cell in cells {
            attention.prefetch(head, cell + AHEAD);
        }
        let mut dots = [[_mm256_setzero_ps(); 4]; N];
        for v in 0..vectors {
            for (c, &cell) in cells.iter().enumerate() {
                let key = load_halves(&attention.key(head, cell)[v]);
                for (n, dots) in dots.iter_mut().enumerate() {
                    dots[c] = _mm256_fmadd_ps(key, load(&queries[n * vectors + v]), dots[c]);
                }
            }
        }
        let mut scores = [[0.0; 4]; N];
        for (scores, [a, b, c, d]) in scores.iter_mut().zip(dots) {
            let halves = floats(_mm256_hadd_ps(_mm256_hadd_ps(a, b), _mm256_hadd_ps(c, d)));
            for (i, score) in scores.iter_mut().enumerate() {
                *score = halves[i] + halves[i + 4];
            }
        }
        scores
    }
}

impl Cells {
    avx2! {
        /// Takes the next batch of the token's visible cells. False if there are no more.
        fn gather(&mut self, attention: &Attention, token: usize, chunks: &mut std::ops::Range<usize>) -> bool {
            self.len = 0;
            while self.len < BATCH && let Some(chunk) = chunks.next() {
                let mask = &attention.mask(token)[chunk];
                let (mut visible, biases) = (visible_cells(mask), biases(mask));
                while visible != 0 {
                    let cell = visible.trailing_zeros() as usize;
                    self.indices[self.len] = chunk * CHUNK + cell;
                    self.biases[self.len] = biases.as_flattened()[cell];
                    self.len += 1;
                    visible &= visible - 1;
                }
            }
            while !self.len.is_multiple_of(8) {
                (self.indices[self.len], self.biases[self.len]) = (self.indices[0], f32::NEG_INFINITY);
                self.len += 1;
            }
            self.len > 0
        }
    }
}
