//! Flash attention over an F16 KV cache, with grouped queries (GQA) and an online softmax.
//!
//! A unit of work is one KV head and up to 24 rows, a row being one token's query for one of the
//! heads that share it. So a KV head is read once for its whole group, and cells that the mask
//! hides, such as those of other sequences, are never read. Scores are kept as powers of two.

mod dense;
mod sparse;

use std::cell::RefCell;
use std::f32::consts::LOG2_E;
use std::ops::Range;
use std::slice;

use crate::simd::*;
use crate::team::Team;

/// Rows in a unit: three vectors.
const ROWS: usize = 24;
/// Cells that the mask is examined in.
const CHUNK: usize = 32;
const MAX_HEAD_SIZE: usize = 512;
const MAX_WORK_BYTES: usize = 16 << 20;
/// Lower than any score, and finite, so that subtracting it from a hidden score gives no NaN.
const NO_SCORE: f32 = -1e30;

pub(crate) fn takes(key_size: usize, value_size: usize, cells: usize) -> bool {
    let sizes = [key_size, value_size];
    sizes
        .iter()
        .all(|size| size.is_multiple_of(32) && (1..=MAX_HEAD_SIZE).contains(size))
        && cells.is_multiple_of(CHUNK)
}

/// A tensor whose rows are dense. Strides are in bytes.
pub(crate) struct Rows {
    pub data: *const u8,
    pub stride: usize,
    pub head_stride: usize,
}

impl Rows {
    fn address(&self, index: usize, head: usize) -> *const u8 {
        self.data
            .wrapping_add(index * self.stride + head * self.head_stride)
    }

    /// # Safety
    /// The row exists, and holds `len` values of this type.
    unsafe fn get<T>(&self, index: usize, head: usize, len: usize) -> &[T] {
        // SAFETY: the caller's promise.
        unsafe { slice::from_raw_parts(self.address(index, head).cast(), len) }
    }
}

/// Sizes satisfy `takes`, and the pointers cover what the sizes say.
pub(crate) struct Attention {
    pub queries: Rows,
    pub keys: Rows,
    pub values: Rows,
    pub mask: Rows,
    /// By token, then head.
    pub output: *mut f32,
    pub key_size: usize,
    pub value_size: usize,
    pub tokens: usize,
    pub cells: usize,
    pub kv_heads: usize,
    /// Query heads for each KV head.
    pub group: usize,
    pub scale: f32,
}

struct Unit {
    head: usize,
    rows: Range<usize>,
    chunks: Range<usize>,
}

/// The state of the online softmax, for each row of a unit.
#[derive(Default)]
struct SoftmaxState {
    maxima: [f32; ROWS],
    /// The sum of the weights, which are relative to the maximum.
    totals: [f32; ROWS],
    /// The weighted sum of the values, row after row.
    sums: Vec<f32>,
}

#[derive(Default)]
struct Scratch {
    partial: SoftmaxState,
    dense: dense::Scratch,
    queries: Vec<f32>,
}

thread_local! {
    static SCRATCH: RefCell<Scratch> = RefCell::default();
}

impl Attention {
    fn query(&self, head: usize, row: usize) -> impl Iterator<Item = f32> {
        let head = head * self.group + row % self.group;
        // SAFETY: units hold only heads and rows that exist.
        let query: &[f32] = unsafe { self.queries.get(row / self.group, head, self.key_size) };
        let factor = self.scale * LOG2_E;
        query.iter().map(move |x| x * factor)
    }

    fn key(&self, head: usize, cell: usize) -> &[[u16; 8]] {
        // SAFETY: cells come from chunks that exist.
        unsafe { self.keys.get(cell, head, self.key_size / 8) }
    }

    fn value(&self, head: usize, cell: usize) -> &[[u16; 8]] {
        // SAFETY: cells come from chunks that exist.
        unsafe { self.values.get(cell, head, self.value_size / 8) }
    }

    /// A token's mask, by chunk. It is added to the scores.
    fn mask(&self, token: usize) -> &[[[u16; 8]; CHUNK / 8]] {
        // SAFETY: tokens come from rows that exist.
        unsafe { self.mask.get(token, 0, self.cells / CHUNK) }
    }

    fn tokens_of(&self, rows: &Range<usize>) -> Range<usize> {
        rows.start / self.group..rows.end.div_ceil(self.group)
    }

    fn units(&self) -> usize {
        self.kv_heads * (self.tokens * self.group).div_ceil(ROWS)
    }

    /// Flash decoding: too few units to keep the threads even are split along the KV cache, and
    /// merged through the work space.
    pub fn parts(&self, threads: usize) -> usize {
        let even = (1..=threads).find(|parts| (self.units() * parts).is_multiple_of(threads));
        even.filter(|&parts| {
            self.units() < 4 * threads && self.merge_bytes(parts) <= MAX_WORK_BYTES
        })
        .unwrap_or(1)
    }

    fn merge_bytes(&self, parts: usize) -> usize {
        let records = self.units() * (self.tokens * self.group).min(ROWS) * parts;
        usize::from(parts > 1) * records * (self.value_size + 2) * size_of::<f32>()
    }

    pub fn work_bytes(&self, threads: usize) -> usize {
        self.merge_bytes(self.parts(threads))
    }

    /// It has one barrier, and a second if there are several parts.
    ///
    /// # Safety
    /// The CPU has AVX2, and the whole team makes this call.
    pub unsafe fn run(&self, team: &Team, parts: usize) {
        assert!(team.work_bytes >= self.merge_bytes(parts));
        let all_rows = self.tokens * self.group;
        let tiles = all_rows.div_ceil(ROWS);
        let units = self.units();
        let place = |unit: usize| {
            (
                unit / tiles,
                unit % tiles * ROWS..all_rows.min((unit % tiles + 1) * ROWS),
            )
        };

        let (record, per_unit) = (self.value_size + 2, all_rows.min(ROWS));
        let saved = |unit: usize, part: usize, index: usize| {
            team.work
                .cast::<f32>()
                .wrapping_add(((unit * per_unit + index) * parts + part) * record)
        };

        SCRATCH.with_borrow_mut(|scratch| {
            for item in team.dynamic_chunks(units * parts) {
                let (unit, part) = (item / parts, item % parts);
                let (head, rows) = place(unit);
                // SAFETY: the CPU has AVX2.
                unsafe { self.attend(head, rows.clone(), part, parts, scratch) };
                let SoftmaxState {
                    maxima,
                    totals,
                    sums,
                } = &scratch.partial;
                for (index, (row, sums)) in rows.zip(sums.chunks_exact(self.value_size)).enumerate()
                {
                    // SAFETY: no other item has this row and part.
                    unsafe {
                        if parts == 1 {
                            self.write(
                                head,
                                row,
                                std::iter::once((maxima[index], totals[index], sums)),
                            );
                        } else {
                            let record =
                                slice::from_raw_parts_mut(saved(unit, part, index), record);
                            record[..2].copy_from_slice(&[maxima[index], totals[index]]);
                            record[2..].copy_from_slice(sums);
                        }
                    }
                }
            }
        });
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
                    self.write(
                        head,
                        row,
                        records.chunks_exact(record).map(|r| (r[0], r[1], &r[2..])),
                    );
                }
            }
        }
    }

    avx2! {
        /// Merges a row's maxima, totals and sums into the output. A row that sees nothing is zero.
        unsafe fn write<'a>(&self, head: usize, row: usize, parts: impl Iterator<Item = (f32, f32, &'a [f32])> + Clone) {
            let index = (row / self.group * self.kv_heads + head) * self.group + row % self.group;
            // SAFETY: the row exists, and the caller has it to itself.
            let output = unsafe { slice::from_raw_parts_mut(self.output.add(index * self.value_size), self.value_size) };
            let highest = parts.clone().map(|(maximum, ..)| maximum).fold(NO_SCORE, f32::max);
            let all: f32 = parts.clone().map(|(maximum, total, _)| total * (maximum - highest).exp2()).sum();
            output.fill(0.0);
            for (maximum, _, sums) in parts.filter(|_| all != 0.0) {
                let weight = (maximum - highest).exp2() / all;
                for (out, sum) in output.iter_mut().zip(sums) {
                    *out += weight * sum;
                }
            }
        }

        /// Leaves one part of a unit's result in `scratch.partial`.
        fn attend(&self, head: usize, rows: Range<usize>, part: usize, parts: usize, scratch: &mut Scratch) {
            let tokens = self.tokens_of(&rows);
            let (mut first, mut end, mut in_use, mut visible) = (usize::MAX, 0, 0, 0);
            for chunk in 0..self.cells / CHUNK {
                let before = visible;
                for token in tokens.clone() {
                    visible += visible_cells(&self.mask(token)[chunk]).count_ones() as usize;
                }
                if visible > before {
                    (first, end, in_use) = (first.min(chunk), chunk + 1, in_use + 1);
                }
            }
            let (first, span) = (first.min(end), end.saturating_sub(first));
            let chunks = first + span * part / parts..first + span * (part + 1) / parts;

            let partial = &mut scratch.partial;
            (partial.maxima, partial.totals) = ([NO_SCORE; ROWS], [0.0; ROWS]);
            partial.sums.clear();
            partial.sums.resize(rows.len() * self.value_size, 0.0);
            // The dense kernel is about twice as fast, but computes all its rows for whole chunks.
            let wanted = visible * rows.len() / tokens.len();
            let unit = Unit { head, rows, chunks };
            if in_use * CHUNK * ROWS < 2 * wanted {
                dense::attend(self, &unit, partial, &mut scratch.dense);
            } else {
                sparse::attend(self, &unit, partial, &mut scratch.queries);
            }
        }

        fn prefetch(&self, head: usize, cell: usize) {
            for (rows, size) in [(&self.keys, self.key_size), (&self.values, self.value_size)] {
                for line in (0..2 * size).step_by(64) {
                    prefetch(rows.address(cell, head), line);
                }
            }
        }
    }
}

avx2! {
    /// A bit for each cell of a chunk whose mask is this half float.
    fn cells_equal_to(mask: &[[u16; 8]; CHUNK / 8], half: u16) -> u32 {
        // SAFETY: the reference covers both vectors.
        let sixteen = |i: usize| unsafe { _mm256_loadu_si256(mask.as_ptr().add(i).cast()) };
        let equal = |i| _mm256_cmpeq_epi16(sixteen(i), _mm256_set1_epi16(half as i16));
        _mm256_movemask_epi8(_mm256_permute4x64_epi64::<0b11_01_10_00>(_mm256_packs_epi16(equal(0), equal(2)))) as u32
    }

    fn visible_cells(mask: &[[u16; 8]; CHUNK / 8]) -> u32 {
        const NEGATIVE_INFINITY: u16 = 0xFC00;
        !cells_equal_to(mask, NEGATIVE_INFINITY)
    }

    /// A chunk's mask, in the units of our scores.
    fn biases(mask: &[[u16; 8]; CHUNK / 8]) -> [[f32; 8]; CHUNK / 8] {
        let mut biases = [[0.0; 8]; CHUNK / 8];
        for (biases, halves) in biases.iter_mut().zip(mask) {
            *biases = floats(_mm256_mul_ps(load_halves(halves), _mm256_set1_ps(LOG2_E)));
        }
        biases
    }
}
