//! Matrix multiplication (GEMM and GEMV) of quantized weights and columns of float activations.
//!
//! A group of rows, 8 for AVX2 and 16 for AVX-512, is interleaved a few values at a time, so that
//! one vector holds a 32-bit lane for each row. Four bytes of a column are broadcast against it,
//! and no sum ever crosses lanes.

mod activations;
pub(crate) mod bulk;
mod q4_k;
mod q6_k;
mod q8_0;

use std::ops::Range;
use std::slice;
use std::sync::Mutex;

pub(crate) use self::q4_k::Q4K;
pub(crate) use self::q6_k::Q6K;
pub(crate) use self::q8_0::{Q8Fours, Q8Pairs};
use crate::simd::*;
use crate::team::Team;

/// Columns that one pass over the weights serves.
const TILE: usize = 8;
/// Weights that a thread keeps in its second-level cache while all the columns go by.
const CHUNK_BYTES: usize = 128 << 10;
/// How far ahead of their use weights are fetched, for each row of a group.
const AHEAD: usize = 256;

/// One block of each row of a group, in as many bytes as ggml's blocks take.
pub(crate) trait Format: Sized + Send {
    /// Rows in a group.
    const GROUP: usize = size_of::<Self::Sums>() / size_of::<f32>();
    /// Values in a block.
    const VALUES: usize;
    /// A block of a column, quantized.
    type Column;
    /// A float for each row.
    type Sums;

    /// Interleaves ggml's block of one row.
    fn pack(&mut self, row: usize, block: &[u8]);

    /// # Safety
    /// The CPU has AVX2.
    unsafe fn quantize(values: &[f32], block: &mut Self::Column);

    /// The group's products with each of `N` columns.
    ///
    /// # Safety
    /// The CPU has the extensions that the format is for.
    unsafe fn tile<const N: usize>(
        weights: &[Self],
        columns: &[[Self::Column; N]],
    ) -> [Self::Sums; N];
}

/// Puts a row's bytes, four at a time, into its lane of successive vectors.
fn interleave<const L: usize>(
    vectors: &mut [Fours<L>],
    row: usize,
    bytes: impl Iterator<Item = [u8; 4]>,
) {
    for (vector, four) in vectors.iter_mut().zip(bytes) {
        vector[row] = four;
    }
}

fn fours(bytes: &[u8]) -> impl Iterator<Item = [u8; 4]> {
    bytes.as_chunks().0.iter().copied()
}

avx2! {
    /// Takes two of the four bytes of each lane, as its two unsigned 16-bit halves.
    fn widen(bytes: __m256i, low: usize, high: usize) -> __m256i {
        // In a shuffle, an index with its top bit set gives zero.
        let picks = _mm256_set1_epi32((0x8000_8000 | high << 16 | low) as i32);
        let lanes = _mm256_setr_epi32(0, 0x4_0004, 0x8_0008, 0xC_000C, 0, 0x4_0004, 0x8_0008, 0xC_000C);
        _mm256_shuffle_epi8(bytes, _mm256_add_epi32(lanes, picks))
    }
}

avx512! {
    fn widen_512(bytes: __m512i, low: usize, high: usize) -> __m512i {
        let picks = _mm512_set1_epi32((0x8000_8000 | high << 16 | low) as i32);
        let lanes = _mm512_setr4_epi32(0, 0x4_0004, 0x8_0008, 0xC_000C);
        _mm512_shuffle_epi8(bytes, _mm512_add_epi32(lanes, picks))
    }

    /// Adds, for each column, the products of `rows` and the bytes that `fours` picks from it.
    fn add_products<C, const K: usize, const N: usize>(
        dots: &mut [__m512i; N],
        rows: [__m512i; K],
        columns: &[C; N],
        fours: impl Fn(&C) -> &[i32],
    ) {
        for (index, rows) in rows.into_iter().enumerate() {
            for (dots, column) in dots.iter_mut().zip(columns) {
                *dots = _mm512_dpbusd_epi32(*dots, rows, _mm512_set1_epi32(fours(column)[index]));
            }
        }
    }
}

/// # Safety
/// `to` is aligned, and has room for `from`, which is whole groups of rows of `width` values.
pub(crate) unsafe fn repack<F: Format>(from: &[u8], to: *mut u8, width: usize) {
    let (blocks, block_bytes) = (width / F::VALUES, size_of::<F>() / F::GROUP);
    // SAFETY: the caller's promise, and any bytes are a valid `F`.
    let to = unsafe { slice::from_raw_parts_mut(to.cast::<F>(), from.len() / size_of::<F>()) };
    let pack = move |from: &[u8], to: &mut [F]| {
        for (rows, group) in from
            .chunks(blocks * size_of::<F>())
            .zip(to.chunks_mut(blocks))
        {
            for (block, packed) in group.iter_mut().enumerate() {
                for row in 0..F::GROUP {
                    packed.pack(row, &rows[(row * blocks + block) * block_bytes..]);
                }
            }
        }
    };
    // Below a few megabytes, a thread costs more than it saves.
    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let threads = (from.len() >> 20).clamp(1, cores.min(8));
    let share = (to.len() / blocks).div_ceil(threads).max(1) * blocks;
    let shares = Mutex::new(
        from.chunks(share * size_of::<F>())
            .zip(to.chunks_mut(share)),
    );
    let next = || shares.lock().expect("taking a share cannot panic").next();
    let work = || std::iter::from_fn(next).for_each(|(from, to)| pack(from, to));
    std::thread::scope(|scope| {
        // A thread that cannot be started leaves its share to the others.
        (1..threads).for_each(|_| drop(std::thread::Builder::new().spawn_scoped(scope, work)));
        work();
    });
}

/// `output[column][row]` is the dot product of that row of `weights` and that column of `input`.
pub(crate) struct Product {
    pub weights: *const u8,
    pub width: usize,
    pub rows: usize,
    pub input: *const u8,
    /// The columns lie along three axes, with these sizes and these strides in bytes.
    pub columns: [usize; 3],
    pub strides: [usize; 3],
    pub output: *mut f32,
}

impl Product {
    fn column_count(&self) -> usize {
        self.columns.iter().product()
    }

    /// # Safety
    /// The input has this column.
    unsafe fn column(&self, index: usize) -> &[f32] {
        let [across, down, _] = self.columns;
        let place = [index % across, index / across % down, index / across / down];
        let offset = place.iter().zip(self.strides).map(|(i, stride)| i * stride);
        // SAFETY: the caller's promise.
        unsafe { slice::from_raw_parts(self.input.add(offset.sum()).cast(), self.width) }
    }

    pub fn work_bytes<F: Format>(&self) -> usize {
        self.column_count() * self.width / F::VALUES * size_of::<F::Column>()
    }

    /// The columns that share a tile with this one. A tile's blocks are stored side by side.
    fn tile_of(&self, column: usize) -> Range<usize> {
        let first = column / TILE * TILE;
        first..self.column_count().min(first + TILE)
    }

    /// # Safety
    /// The CPU suits `F`, the pointers cover what the sizes say, and the whole team makes this call.
    pub unsafe fn run<F: Format>(&self, team: &Team) {
        assert!(team.work_bytes >= self.work_bytes::<F>());
        let (count, blocks, groups) = (
            self.column_count(),
            self.width / F::VALUES,
            self.rows / F::GROUP,
        );
        let quantized = team.work.cast::<F::Column>();
        for column in team.static_chunk(count) {
            let tile = self.tile_of(column);
            // SAFETY: the column is in the input, and its blocks in the work space are this thread's.
            unsafe {
                let values = self.column(column);
                let first = quantized.add(tile.start * blocks + column - tile.start);
                for (block, values) in values.chunks_exact(F::VALUES).enumerate() {
                    F::quantize(values, &mut *first.add(block * tile.len()));
                }
            }
        }
        if count <= TILE {
            // One pass is bound by memory, which is fastest read in one long run.
            team.barrier();
            // SAFETY: the columns are written, and no other thread has these groups.
            return unsafe { self.multiply::<F>(quantized, team.static_chunk(groups)) };
        }
        let chunk = (CHUNK_BYTES / (blocks * size_of::<F>()))
            .min(groups / (4 * team.size()))
            .max(2);
        for index in team.dynamic_chunks(groups.div_ceil(chunk)) {
            // SAFETY: as above.
            unsafe {
                self.multiply::<F>(quantized, index * chunk..groups.min((index + 1) * chunk))
            };
        }
    }

    unsafe fn multiply<F: Format>(&self, quantized: *const F::Column, groups: Range<usize>) {
        for first in (0..self.column_count()).step_by(TILE) {
            let tile = match self.tile_of(first).len() {
                1 => Self::tile::<F, 1>,
                2 => Self::tile::<F, 2>,
                3 => Self::tile::<F, 3>,
                4 => Self::tile::<F, 4>,
                5 => Self::tile::<F, 5>,
                6 => Self::tile::<F, 6>,
                7 => Self::tile::<F, 7>,
                _ => Self::tile::<F, TILE>,
            };
            // SAFETY: the caller's promise.
            unsafe { tile(self, quantized, first, groups.clone()) };
        }
    }

    avx2! {
        unsafe fn tile<F: Format, const N: usize>(&self, quantized: *const F::Column, first: usize, groups: Range<usize>) {
            let blocks = self.width / F::VALUES;
            // SAFETY: the tile has `N` columns of `blocks` blocks, and the groups are in the matrix.
            unsafe {
                let columns = slice::from_raw_parts(quantized.add(first * blocks).cast(), blocks);
                for group in groups {
                    let weights = slice::from_raw_parts(self.weights.cast::<F>().add(group * blocks), blocks);
                    for (column, sums) in (first..).zip(F::tile::<N>(weights, columns)) {
                        self.output.add(column * self.rows + group * F::GROUP).cast::<F::Sums>().write_unaligned(sums);
                    }
                }
            }
        }
    }
}
