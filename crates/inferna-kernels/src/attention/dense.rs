//! The prefill kernel: attention for rows that see mostly the same KV cells.
//!
//! Each row has a lane, so the softmax needs no sums across lanes and the KV cache no transposing.

use std::arch::asm;

use super::{Attention, CHUNK, ROWS, SoftmaxState, Unit, biases, cells_equal_to, visible_cells};
use crate::simd::*;

const VECTORS: usize = ROWS / 8;

/// One number for each row.
#[derive(Clone, Copy, Default)]
#[repr(align(32))]
struct Lanes([[f32; 8]; VECTORS]);

#[derive(Default)]
pub(super) struct Scratch {
    queries: Vec<Lanes>,
    sums: Vec<Lanes>,
    /// A chunk's keys or values, as floats.
    cells: Vec<[f32; 8]>,
}

avx2! {
    pub(super) fn attend(attention: &Attention, unit: &Unit, partial: &mut SoftmaxState, scratch: &mut Scratch) {
        let (key_size, value_size) = (attention.key_size, attention.value_size);
        let Scratch { queries, sums, cells } = scratch;
        for (lanes, size) in [(&mut *queries, key_size), (&mut *sums, value_size)] {
            lanes.clear();
            lanes.resize(size, Lanes::default());
        }
        cells.resize(CHUNK * key_size.max(value_size) / 8, [0.0; 8]);
        for (lane, row) in unit.rows.clone().enumerate() {
            for (lanes, x) in queries.iter_mut().zip(attention.query(unit.head, row)) {
                lanes.0.as_flattened_mut()[lane] = x;
            }
        }

        for chunk in unit.chunks.clone() {
            let Some(mut scores) = masks(attention, unit, chunk) else {
                continue;
            };
            let first = chunk * CHUNK;
            for (cell, row) in (first..first + CHUNK).zip(cells.chunks_exact_mut(key_size / 8)) {
                widen(attention.key(unit.head, cell), row);
            }
            for (index, scores) in scores.as_chunks_mut().0.iter_mut().enumerate() {
                for cell in 0..4 {
                    attention.prefetch(unit.head, first + CHUNK + 4 * index + cell);
                }
                accumulate(scores, None, queries, &cells.as_flattened()[4 * index * key_size..], key_size, 1);
            }
            let decay = online_softmax(&mut scores, partial);
            for (cell, row) in (first..first + CHUNK).zip(cells.chunks_exact_mut(value_size / 8)) {
                widen(attention.value(unit.head, cell), row);
            }
            for (index, sums) in sums.as_chunks_mut().0.iter_mut().enumerate() {
                accumulate(sums, Some(&decay), &scores, &cells.as_flattened()[4 * index..], 1, value_size);
            }
        }

        for (lane, row) in partial.sums.chunks_exact_mut(value_size).enumerate() {
            for (x, lanes) in row.iter_mut().zip(&*sums) {
                *x = lanes.0.as_flattened()[lane];
            }
        }
    }

    fn widen(halves: &[[u16; 8]], row: &mut [[f32; 8]]) {
        for (eight, halves) in row.iter_mut().zip(halves) {
            *eight = floats(load_halves(halves));
        }
    }

    /// The chunk's mask for each cell, or `None` if no row sees any.
    fn masks(attention: &Attention, unit: &Unit, chunk: usize) -> Option<[Lanes; CHUNK]> {
        let (mut visible, mut zero) = (0, u32::MAX);
        for token in attention.tokens_of(&unit.rows) {
            visible |= visible_cells(&attention.mask(token)[chunk]);
            zero &= cells_equal_to(&attention.mask(token)[chunk], 0);
        }
        if visible == 0 {
            return None;
        }
        let mut masks = [Lanes::default(); CHUNK];
        if zero != u32::MAX {
            for (lane, row) in unit.rows.clone().enumerate() {
                let biases = biases(&attention.mask(row / attention.group)[chunk]);
                for (lanes, &bias) in masks.iter_mut().zip(biases.as_flattened()) {
                    lanes.0.as_flattened_mut()[lane] = bias;
                }
            }
        }
        Some(masks)
    }

    /// Multiplies `sums` by `decay`, then adds `terms[j] * factors[i * across + j * along]` to
    /// each `sums[i]`. Twelve accumulators, three terms and a factor fill the sixteen registers.
    fn accumulate(sums: &mut [Lanes; 4], decay: Option<&Lanes>, terms: &[Lanes], factors: &[f32], across: usize, along: usize) {
        assert!(3 * across + (terms.len() - 1) * along < factors.len());
        let mut totals = [[_mm256_setzero_ps(); VECTORS]; 4];
        for (totals, sums) in totals.iter_mut().zip(&*sums) {
            for (v, total) in totals.iter_mut().enumerate() {
                *total = load(&sums.0[v]);
                if let Some(decay) = decay {
                    *total = _mm256_mul_ps(*total, load(&decay.0[v]));
                }
            }
        }
        for (j, term) in terms.iter().enumerate() {
            for (i, totals) in totals.iter_mut().enumerate() {
                // SAFETY: the assertion covers the largest index.
                let factor = _mm256_set1_ps(unsafe { *factors.get_unchecked(i * across + j * along) });
                for (total, term) in totals.iter_mut().zip(&term.0) {
                    *total = _mm256_fmadd_ps(load(term), factor, *total);
                }
                // Left alone, the compiler loads the next factor early and spills an accumulator.
                let [a, b, c] = totals;
                // SAFETY: there is no instruction.
                unsafe {
                    asm!("/* {} {} {} */", inout(ymm_reg) *a, inout(ymm_reg) *b, inout(ymm_reg) *c, options(nostack, readonly));
                }
            }
        }
        for (totals, sums) in totals.iter().zip(sums) {
            for (&total, sum) in totals.iter().zip(&mut sums.0) {
                *sum = floats(total);
            }
        }
    }

    /// Turns scores into weights. Returns the factor that rescales earlier sums to the new maximum.
    fn online_softmax(scores: &mut [Lanes; CHUNK], partial: &mut SoftmaxState) -> Lanes {
        let mut decay = Lanes::default();
        let state = partial.maxima.as_chunks_mut().0.iter_mut().zip(partial.totals.as_chunks_mut().0);
        for (v, (maxima, totals)) in state.enumerate() {
            let mut maximum = load(maxima);
            for lanes in &*scores {
                maximum = _mm256_max_ps(maximum, load(&lanes.0[v]));
            }
            decay.0[v] = floats(exp2(_mm256_sub_ps(load(maxima), maximum)));
            let mut total = _mm256_mul_ps(load(totals), load(&decay.0[v]));
            for lanes in &mut *scores {
                let weight = exp2(_mm256_sub_ps(load(&lanes.0[v]), maximum));
                (lanes.0[v], total) = (floats(weight), _mm256_add_ps(total, weight));
            }
            (*maxima, *totals) = (floats(maximum), floats(total));
        }
        decay
    }
}
