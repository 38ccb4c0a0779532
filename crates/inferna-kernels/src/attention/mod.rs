//! Flash attention over an F16 or Q8_0 KV cache, with grouped queries (GQA) and an online softmax.
//!
//! A unit of work is one KV head and up to three vectors of rows, a row being one token's query for
//! one of the heads that share it. So a KV head is read once for its whole group, and cells that the
//! mask hides, such as those of other sequences, are never read. Scores are kept as powers of two.

mod cache;
mod dense;
mod sparse;

use std::f32::consts::LOG2_E;
use std::ops::Range;
use std::slice;

use llama_cpp_sys_2 as sys;

use self::cache::{BLOCK, Block, Head};
use crate::isa::math::tanh;
use crate::isa::{Isa, MAX_LANES};
use crate::team::Team;
use crate::tensor::Tensor;

/// Vectors of rows in a unit.
const VECTORS: usize = 3;
const MAX_ROWS: usize = VECTORS * MAX_LANES;
/// Cells that the mask is examined in.
const CHUNK: usize = 32;
const MAX_HEAD_SIZE: usize = 512;
const MAX_WORK_BYTES: usize = 16 << 20;
/// Lower than any score, and finite, so that subtracting it from a hidden score gives no NaN.
const NO_SCORE: f32 = -1e30;
/// The half float that hides a cell.
const NEGATIVE_INFINITY: i16 = 0xFC00_u16 as i16;
/// The mask of an encoder, which has none: every token has this row.
static NOTHING_HIDDEN: [i16; 1 << 14] = [0; 1 << 14];

pub(crate) struct Attention<'a> {
    queries: Tensor<'a>,
    keys: Tensor<'a>,
    values: Tensor<'a>,
    mask: Option<Tensor<'a>>,
    /// For each head, the score of a cell whose value is zero.
    sinks: Option<Tensor<'a>>,
    output: Tensor<'a>,
    key_size: usize,
    value_size: usize,
    tokens: usize,
    cells: usize,
    kv_heads: usize,
    /// Query heads for each KV head.
    group: usize,
    scale: f32,
    soft_cap: Option<f32>,
}

struct Unit<'a, B> {
    head: usize,
    keys: Head<'a, B>,
    values: Head<'a, B>,
    rows: Range<usize>,
    chunks: Range<usize>,
}

/// The state of the online softmax, for each row of a unit.
struct SoftmaxState {
    maxima: [f32; MAX_ROWS],
    /// The sum of the weights, which are relative to the maximum.
    totals: [f32; MAX_ROWS],
    /// The weighted sum of the values, row after row.
    sums: Vec<f32>,
}

struct Scratch<I: Isa> {
    partial: SoftmaxState,
    dense: dense::Scratch<I>,
    queries: Vec<f32>,
}

impl<'a> Attention<'a> {
    /// From a `FLASH_ATTN_EXT` node, if we can compute it.
    pub fn read(op: Tensor<'a>) -> Option<Self> {
        let (queries, keys, values) = (op.source(0)?, op.source(1)?, op.source(2)?);
        let (mask, sinks) = (op.source(3), op.source(4));
        let [scale, alibi, soft_cap] = [0, 1, 2].map(|index| op.float_parameter(index));
        let [key_size, tokens, heads, streams] = queries.shape();
        let [value_size, cells, kv_heads, _] = values.shape();

        let cache_is = |kind| keys.has_rows_of(kind) && values.has_rows_of(kind);
        let types = queries.has_float_rows()
            && (cache_is(sys::GGML_TYPE_F16) || cache_is(sys::GGML_TYPE_Q8_0))
            && mask.is_none_or(|mask| mask.has_rows_of(sys::GGML_TYPE_F16))
            && sinks.is_none_or(|sinks| sinks.has_float_rows() && sinks.width() == heads);
        let fits = |size: usize| size.is_multiple_of(BLOCK) && (1..=MAX_HEAD_SIZE).contains(&size);
        let covers = |[width, rows, rest @ ..]: [usize; 4]| {
            width >= cells && rows >= tokens && rest == [1, 1]
        };
        let shapes = streams == 1
            && keys.shape() == [key_size, cells, kv_heads, 1]
            && covers(mask.map_or([NOTHING_HIDDEN.len(), tokens, 1, 1], Tensor::shape))
            && fits(key_size)
            && fits(value_size)
            && cells.is_multiple_of(CHUNK);
        (alibi == 0.0 && types && shapes).then(|| Self {
            queries,
            keys,
            values,
            mask,
            sinks,
            output: op,
            key_size,
            value_size,
            tokens,
            cells,
            kv_heads,
            group: heads / kv_heads,
            scale,
            soft_cap: (soft_cap != 0.0).then_some(soft_cap),
        })
    }

    #[inline(always)]
    fn query(&self, head: usize, row: usize) -> &[f32] {
        // SAFETY: units hold only heads and rows that exist.
        unsafe {
            self.queries
                .row([row / self.group, head * self.group + row % self.group, 0])
        }
    }

    /// What a query is multiplied by, for [`Self::score`].
    #[inline(always)]
    fn query_factor(&self) -> f32 {
        self.soft_cap
            .map_or(self.scale * LOG2_E, |cap| self.scale / cap)
    }

    #[inline(always)]
    fn score<I: Isa>(&self, isa: I, product: I::Floats) -> I::Floats {
        match self.soft_cap {
            Some(cap) => tanh(isa, product) * isa.floats(cap * LOG2_E),
            None => product,
        }
    }

    /// A token's mask, by chunk. It is added to the scores.
    #[inline(always)]
    fn mask(&self, token: usize) -> &[[i16; CHUNK]] {
        // SAFETY: tokens come from rows that exist.
        let row = self.mask.map_or(&NOTHING_HIDDEN[..], |mask| unsafe {
            mask.row([token, 0, 0])
        });
        row.as_chunks().0
    }

    #[inline(always)]
    fn tokens_of(&self, rows: &Range<usize>) -> Range<usize> {
        rows.start / self.group..rows.end.div_ceil(self.group)
    }

    fn units<I: Isa>(&self) -> usize {
        self.kv_heads * (self.tokens * self.group).div_ceil(VECTORS * I::LANES)
    }

    /// Flash decoding: too few units to keep the threads even are split along the KV cache, and
    /// merged through the work space.
    fn parts<I: Isa>(&self, threads: usize) -> usize {
        let units = self.units::<I>();
        let even = (1..=threads).find(|parts| (units * parts).is_multiple_of(threads));
        even.filter(|&parts| units < 4 * threads && self.merge_bytes::<I>(parts) <= MAX_WORK_BYTES)
            .unwrap_or(1)
    }

    fn merge_bytes<I: Isa>(&self, parts: usize) -> usize {
        let rows = self.units::<I>() * (self.tokens * self.group).min(VECTORS * I::LANES);
        usize::from(parts > 1) * rows * parts * (self.value_size + 2) * size_of::<f32>()
    }

    pub fn work_bytes<I: Isa>(&self, _: I, threads: usize) -> usize {
        self.merge_bytes::<I>(self.parts::<I>(threads))
    }

    /// Divides its work as for `threads`, however many the team has.
    ///
    /// # Safety
    /// The tensors have their data, and the whole team makes this call.
    pub unsafe fn run<I: Isa>(&self, isa: I, team: &Team, threads: usize) {
        let parts = self.parts::<I>(threads);
        // SAFETY: the caller's promise.
        team.operate(parts.min(2), || unsafe {
            self.run_in_parts(isa, team, parts)
        });
    }

    unsafe fn run_in_parts<I: Isa>(&self, isa: I, team: &Team, parts: usize) {
        assert!(team.work_bytes >= self.merge_bytes::<I>(parts));
        let (all_rows, most) = (self.tokens * self.group, VECTORS * I::LANES);
        let (tiles, units) = (all_rows.div_ceil(most), self.units::<I>());
        // Later rows see more cells, so they go first.
        let place = |unit: usize| {
            let tile = tiles - 1 - unit % tiles;
            (unit / tiles, tile * most..all_rows.min((tile + 1) * most))
        };
        let (record, per_unit) = (self.value_size + 2, all_rows.min(most));
        let saved = |unit: usize, part: usize, index: usize| {
            let offset = ((unit * per_unit + index) * parts + part) * record;
            team.work.cast::<f32>().wrapping_add(offset)
        };

        let mut scratch = Scratch::<I> {
            partial: SoftmaxState {
                maxima: [0.0; _],
                totals: [0.0; _],
                sums: Vec::new(),
            },
            dense: dense::Scratch::new(),
            queries: Vec::new(),
        };
        for item in team.dynamic_chunks(units * parts) {
            let (unit, part) = (item / parts, item % parts);
            let (head, rows) = place(unit);
            let attend = match self.keys.0.type_ {
                sys::GGML_TYPE_F16 => Self::attend::<I, cache::F16>,
                _ => Self::attend::<I, cache::Q8_0>,
            };
            attend(self, isa, head, rows.clone(), [part, parts], &mut scratch);
            let SoftmaxState {
                maxima,
                totals,
                sums,
            } = &scratch.partial;
            for (index, (row, sums)) in rows.zip(sums.chunks_exact(self.value_size)).enumerate() {
                let (maximum, total) = (maxima[index], totals[index]);
                // SAFETY: no other item has this row and part.
                unsafe {
                    if parts == 1 {
                        self.write(isa, head, row, std::iter::once((maximum, total, sums)));
                    } else {
                        let record = slice::from_raw_parts_mut(saved(unit, part, index), record);
                        record[..2].copy_from_slice(&[maximum, total]);
                        record[2..].copy_from_slice(sums);
                    }
                }
            }
        }
        if parts == 1 {
            return;
        }
        team.barrier();
        for unit in team.static_chunk(units) {
            let (head, rows) = place(unit);
            for (index, row) in rows.enumerate() {
                // SAFETY: every part is written, and no other thread has this row.
                unsafe {
                    let records = slice::from_raw_parts(saved(unit, 0, index), parts * record);
                    let parts = records.chunks_exact(record).map(|r| (r[0], r[1], &r[2..]));
                    self.write(isa, head, row, parts);
                }
            }
        }
    }

    /// Merges a row's maxima, totals and sums into the output. A row that sees nothing is zero.
    unsafe fn write<'s, I: Isa>(
        &self,
        isa: I,
        head: usize,
        row: usize,
        parts: impl Iterator<Item = (f32, f32, &'s [f32])> + Clone,
    ) {
        let head = head * self.group + row % self.group;
        // SAFETY: the head and the row exist, and the caller has the row to itself.
        let (output, sink) = unsafe {
            let sink = self
                .sinks
                .map(|sinks| sinks.row::<f32>([0; 3])[head] * LOG2_E);
            (self.output.row_mut([head, row / self.group, 0]), sink)
        };
        let totals = parts.clone().map(|(maximum, total, _)| (maximum, total));
        let totals = totals.chain(sink.map(|score| (score, 1.0)));
        let highest = totals
            .clone()
            .map(|(maximum, _)| maximum)
            .fold(NO_SCORE, f32::max);
        let share = |maximum: f32| {
            if maximum == highest {
                1.0
            } else {
                (maximum - highest).exp2()
            }
        };
        let all: f32 = totals.map(|(maximum, total)| total * share(maximum)).sum();
        output.fill(0.0);
        for (maximum, _, sums) in parts.filter(|_| all != 0.0) {
            let weight = share(maximum) / all;
            isa.run(
                #[inline(always)]
                || {
                    for (out, sum) in isa.vectors_mut(output).iter_mut().zip(isa.vectors(sums)) {
                        *out = isa.store(isa.mul_add(
                            isa.load(sum),
                            isa.floats(weight),
                            isa.load(out),
                        ));
                    }
                },
            );
        }
    }

    /// Leaves one part of a unit's result in `scratch.partial`.
    fn attend<I: Isa, B: Block>(
        &self,
        isa: I,
        head: usize,
        rows: Range<usize>,
        [part, parts]: [usize; 2],
        scratch: &mut Scratch<I>,
    ) {
        let tokens = self.tokens_of(&rows);
        let (mut first, mut end, mut in_use, mut visible) = (usize::MAX, 0, 0, 0);
        isa.run(
            #[inline(always)]
            || {
                for chunk in 0..self.cells / CHUNK {
                    let before = visible;
                    for token in tokens.clone() {
                        visible +=
                            visible_cells(isa, &self.mask(token)[chunk]).count_ones() as usize;
                    }
                    if visible > before {
                        (first, end, in_use) = (first.min(chunk), chunk + 1, in_use + 1);
                    }
                }
            },
        );
        let (first, span) = (first.min(end), end.saturating_sub(first));

        let partial = &mut scratch.partial;
        (partial.maxima, partial.totals) = ([NO_SCORE; _], [0.0; _]);
        partial.sums.clear();
        partial.sums.resize(rows.len() * self.value_size, 0.0);
        // The dense kernel is about twice as fast, but computes all its rows for whole chunks.
        let wanted = visible * rows.len() / tokens.len();
        // SAFETY: the caller chose `B` by the cache's type, and chunks hold only cells that exist.
        let (keys, values) = unsafe { (Head::new(self.keys, head), Head::new(self.values, head)) };
        let unit = Unit::<B> {
            head,
            keys,
            values,
            rows,
            chunks: first + span * part / parts..first + span * (part + 1) / parts,
        };
        if in_use * CHUNK * VECTORS * I::LANES < 2 * wanted {
            dense::attend(isa, self, &unit, partial, &mut scratch.dense);
        } else {
            sparse::attend(isa, self, &unit, partial, &mut scratch.queries);
        }
    }
}

/// A bit for each cell of a chunk.
#[inline(always)]
fn visible_cells<I: Isa>(isa: I, mask: &[i16; CHUNK]) -> u32 {
    !isa.find_halves(mask, NEGATIVE_INFINITY)
}

/// Part of a mask, in the units of our scores.
#[inline(always)]
fn biases<I: Isa>(isa: I, mask: &I::Lanes<i16>) -> I::Floats {
    isa.load_halves(mask) * isa.floats(LOG2_E)
}
