//! The prefill kernel: attention for rows that see mostly the same KV cells.
//!
//! Each row has a lane, so the softmax needs no sums across lanes and the KV cache no transposing.

use super::cache::{BLOCK, Block, Head};
use super::{Attention, CHUNK, SoftmaxState, Unit, VECTORS, biases, visible_cells};
use crate::isa::math::{exp2, transpose};
use crate::isa::{Isa, MAX_LANES};

/// One number for each row.
type Rows<I> = [<I as Isa>::Floats; VECTORS];

pub(super) struct Scratch<I: Isa> {
    queries: Vec<Rows<I>>,
    sums: Vec<Rows<I>>,
    /// A chunk's keys or values, as floats.
    cells: Vec<I::Floats>,
}

impl<I: Isa> Scratch<I> {
    pub fn new() -> Self {
        Self {
            queries: Vec::new(),
            sums: Vec::new(),
            cells: Vec::new(),
        }
    }
}

/// How many `Rows` are summed at once. They take three quarters of the registers.
const fn tile<I: Isa>() -> usize {
    I::REGISTERS / 4
}

pub(super) fn attend<I: Isa, B: Block>(
    isa: I,
    attention: &Attention<'_>,
    unit: &Unit<'_, B>,
    partial: &mut SoftmaxState,
    Scratch {
        queries,
        sums,
        cells,
    }: &mut Scratch<I>,
) {
    let (key_size, value_size) = (attention.key_size, attention.value_size);
    isa.run(
        #[inline(always)]
        || {
            let zeros = [isa.floats(0.0); VECTORS];
            queries.resize(key_size, zeros);
            sums.clear();
            sums.resize(value_size, zeros);
            cells.resize(CHUNK * key_size.max(value_size) / I::LANES, zeros[0]);
            read_queries(isa, attention, unit, queries);

            let mut masks = [zeros; CHUNK];
            for chunk in unit.chunks.clone() {
                let Some(masked) = read_masks(isa, attention, unit, chunk, &mut masks) else {
                    continue;
                };
                let (first, mut scores) = (chunk * CHUNK, [zeros; CHUNK]);
                let keys = widen(isa, &unit.keys, first, cells);
                for (index, scores) in scores.chunks_exact_mut(tile::<I>()).enumerate() {
                    for cell in index * tile::<I>()..(index + 1) * tile::<I>() {
                        unit.keys.prefetch(isa, first + CHUNK + cell);
                        unit.values.prefetch(isa, first + cell);
                    }
                    let keys = &keys[index * tile::<I>() * key_size..];
                    accumulate(isa, scores, None, queries, keys, [key_size, 1]);
                }
                if masked || attention.soft_cap.is_some() {
                    for (score, &bias) in scores
                        .as_flattened_mut()
                        .iter_mut()
                        .zip(masks.as_flattened())
                    {
                        *score =
                            attention.score(isa, *score) + if masked { bias } else { zeros[0] };
                    }
                }
                let decay = online_softmax(isa, &mut scores, partial);
                let values = widen(isa, &unit.values, first, cells);
                for (index, sums) in sums.chunks_exact_mut(tile::<I>()).enumerate() {
                    let values = &values[index * tile::<I>()..];
                    accumulate(isa, sums, Some(&decay), &scores, values, [1, value_size]);
                }
            }
            write_sums(isa, sums, &mut partial.sums);
        },
    );
}

/// Lanes past the unit's rows repeat its last.
#[inline(always)]
fn row_of<I: Isa, B>(unit: &Unit<'_, B>, vector: usize, lane: usize) -> usize {
    (unit.rows.start + vector * I::LANES + lane).min(unit.rows.end - 1)
}

#[inline(always)]
fn read_queries<I: Isa, B>(
    isa: I,
    attention: &Attention<'_>,
    unit: &Unit<'_, B>,
    queries: &mut [Rows<I>],
) {
    let factor = isa.floats(attention.query_factor());
    for vector in 0..VECTORS {
        let mut rows: [&[I::Lanes<f32>]; MAX_LANES] = [&[]; _];
        for (lane, row) in rows[..I::LANES].iter_mut().enumerate() {
            *row = isa.vectors(attention.query(unit.head, row_of::<I, B>(unit, vector, lane)));
        }
        for (index, queries) in queries.chunks_exact_mut(I::LANES).enumerate() {
            let mut square = [factor; MAX_LANES];
            for lane in 0..I::LANES {
                square[lane] = isa.load(&rows[lane][index]) * factor;
            }
            transpose(isa, &mut square);
            for lane in 0..I::LANES {
                queries[lane][vector] = square[lane];
            }
        }
    }
}

#[inline(always)]
fn write_sums<I: Isa>(isa: I, sums: &[Rows<I>], by_row: &mut [f32]) {
    let each = sums.len() / I::LANES;
    for (vector, rows) in isa.vectors_mut(by_row).chunks_mut(sums.len()).enumerate() {
        for (index, sums) in sums.chunks_exact(I::LANES).enumerate() {
            let mut square = [isa.floats(0.0); MAX_LANES];
            for lane in 0..I::LANES {
                square[lane] = sums[lane][vector];
            }
            transpose(isa, &mut square);
            for (lane, &sums) in square[..I::LANES].iter().enumerate() {
                if let Some(place) = rows.get_mut(lane * each + index) {
                    *place = isa.store(sums);
                }
            }
        }
    }
}

/// `None` if no row sees any cell of the chunk. Otherwise whether it needs `masks`, which are then
/// filled.
#[inline(always)]
fn read_masks<I: Isa, B>(
    isa: I,
    attention: &Attention<'_>,
    unit: &Unit<'_, B>,
    chunk: usize,
    masks: &mut [Rows<I>; CHUNK],
) -> Option<bool> {
    let (mut visible, mut zero) = (0, u32::MAX);
    for token in attention.tokens_of(&unit.rows) {
        visible |= visible_cells(isa, &attention.mask(token)[chunk]);
        zero &= isa.find_halves(&attention.mask(token)[chunk], 0);
    }
    if visible == 0 || zero == u32::MAX {
        return (visible != 0).then_some(false);
    }
    for vector in 0..VECTORS {
        let mut rows = [&[0; CHUNK]; MAX_LANES];
        for (lane, row) in rows[..I::LANES].iter_mut().enumerate() {
            *row = &attention.mask(row_of::<I, B>(unit, vector, lane) / attention.group)[chunk];
        }
        for (index, masks) in masks.chunks_exact_mut(I::LANES).enumerate() {
            let mut square = [isa.floats(0.0); MAX_LANES];
            for lane in 0..I::LANES {
                square[lane] = biases(isa, &isa.vectors(rows[lane])[index]);
            }
            transpose(isa, &mut square);
            for lane in 0..I::LANES {
                masks[lane][vector] = square[lane];
            }
        }
    }
    Some(true)
}

/// A chunk of cells, as floats.
#[inline(always)]
fn widen<'s, I: Isa, B: Block>(
    isa: I,
    head: &Head<'_, B>,
    first: usize,
    floats: &'s mut [I::Floats],
) -> &'s [f32] {
    let each = BLOCK / I::LANES;
    for (cell, row) in (first..first + CHUNK).zip(floats.chunks_exact_mut(head.blocks * each)) {
        for (block, vectors) in head.cell(cell).iter().zip(row.chunks_exact_mut(each)) {
            for (index, vector) in vectors.iter_mut().enumerate() {
                *vector = block.vector(isa, index);
            }
        }
    }
    // SAFETY: a vector is as many floats as it has lanes.
    unsafe { std::slice::from_raw_parts(floats.as_ptr().cast(), floats.len() * I::LANES) }
}

/// Adds `terms[j] * factors[i * across + j * along]` to each `sums[i]`, after multiplying that by
/// `decay`, or else by zero.
#[inline(always)]
fn accumulate<I: Isa>(
    isa: I,
    sums: &mut [Rows<I>],
    decay: Option<&Rows<I>>,
    terms: &[Rows<I>],
    factors: &[f32],
    [across, along]: [usize; 2],
) {
    assert!((tile::<I>() - 1) * across + (terms.len() - 1) * along < factors.len());
    let mut totals = [[isa.floats(0.0); VECTORS]; 8];
    if let Some(decay) = decay {
        for i in 0..tile::<I>() {
            for v in 0..VECTORS {
                totals[i][v] = sums[i][v] * decay[v];
            }
        }
    }
    for (j, &term) in terms.iter().enumerate() {
        for (i, totals) in totals[..tile::<I>()].iter_mut().enumerate() {
            // SAFETY: the assertion covers the largest index.
            let factor = isa.floats(unsafe { *factors.get_unchecked(i * across + j * along) });
            for v in 0..VECTORS {
                totals[v] = isa.pin_floats(isa.mul_add(term[v], factor, totals[v]));
            }
        }
    }
    sums.copy_from_slice(&totals[..tile::<I>()]);
}

/// Turns scores into weights. Returns the factor that rescales earlier sums to the new maximum.
#[inline(always)]
fn online_softmax<I: Isa>(
    isa: I,
    scores: &mut [Rows<I>; CHUNK],
    partial: &mut SoftmaxState,
) -> Rows<I> {
    let mut decay = [isa.floats(0.0); VECTORS];
    let (maxima, totals) = (
        isa.vectors_mut(&mut partial.maxima),
        isa.vectors_mut(&mut partial.totals),
    );
    for v in 0..VECTORS {
        let mut maximum = isa.load(&maxima[v]);
        for rows in &*scores {
            maximum = isa.max(maximum, rows[v]);
        }
        decay[v] = exp2(isa, isa.load(&maxima[v]) - maximum);
        let mut total = isa.load(&totals[v]) * decay[v];
        for rows in &mut *scores {
            rows[v] = exp2(isa, rows[v] - maximum);
            total = total + rows[v];
        }
        (maxima[v], totals[v]) = (isa.store(maximum), isa.store(total));
    }
    decay
}
