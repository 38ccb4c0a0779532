//! Turns ggml's rows into interleaved groups, as a model loads.

use std::sync::Mutex;

use super::Kernel;
use crate::isa::{Isa, MAX_LANES};
use crate::tensor::Tensor;

/// A thread is started for each of this many bytes.
const BYTES_PER_THREAD: usize = 1 << 20;
const MAX_THREADS: usize = 8;
/// A thread takes about this many bytes at a time.
const PIECE: usize = 8 << 20;

/// What weights take once each matrix is padded to whole groups of any size.
pub(crate) fn padded_bytes(weights: Tensor<'_>) -> usize {
    let [_, rows, matrices, batches] = weights.shape();
    rows.next_multiple_of(MAX_LANES) * weights.0.nb[1] * matrices * batches
}

/// Calls `spent` with each piece of `from` once it is done, so that a large matrix is not in memory
/// twice.
///
/// # Safety
/// The kernel is for the type of `weights`, which has [`padded_bytes`] of its own.
pub(crate) unsafe fn repack(
    kernel: &dyn Kernel,
    from: &[u8],
    weights: Tensor<'_>,
    spent: impl Fn(*const u8, usize) + Sync,
) {
    let (row_bytes, group_rows) = (weights.0.nb[1], kernel.layout().group_rows);
    assert_eq!(from.len(), weights.rows() * row_bytes);
    // SAFETY: the caller's promise.
    let to = unsafe {
        std::slice::from_raw_parts_mut(weights.0.data.cast::<u8>(), padded_bytes(weights))
    };
    let group_bytes = group_rows * row_bytes;
    let matrices = from.chunks(weights.shape()[1] * row_bytes);
    let groups = matrices.flat_map(|matrix| matrix.chunks(group_bytes));
    let mut groups = Vec::from_iter(groups.zip(to.chunks_exact_mut(group_bytes)));

    let cores = std::thread::available_parallelism().map_or(1, usize::from);
    let threads = (from.len() / BYTES_PER_THREAD).clamp(1, cores.min(MAX_THREADS));
    let share = groups
        .len()
        .div_ceil(threads)
        .min(PIECE.div_ceil(group_bytes));
    let shares = Mutex::new(groups.chunks_mut(share));
    let next = || shares.lock().expect("taking a share cannot panic").next();
    let work = || {
        for share in std::iter::from_fn(next) {
            for (from, to) in &mut *share {
                // SAFETY: a group starts at a multiple of four bytes, and has its room.
                unsafe { kernel.pack(from, row_bytes, to.as_mut_ptr()) };
            }
            spent(
                share[0].0.as_ptr(),
                share.iter().map(|(from, _)| from.len()).sum(),
            );
        }
    };
    std::thread::scope(|scope| {
        // A thread that cannot be started leaves its share to the others.
        (1..threads).for_each(|_| drop(std::thread::Builder::new().spawn_scoped(scope, work)));
        work();
    });
}

/// The same block of each row of a group, as ggml stores them.
pub(super) struct Rows<'a, I: Isa> {
    isa: I,
    bytes: &'a [u8],
    /// Where each lane's row starts.
    starts: I::Lanes<i32>,
    last: usize,
}

impl<'a, I: Isa> Rows<'a, I> {
    #[inline(always)]
    pub fn new(isa: I, bytes: &'a [u8], row_bytes: usize) -> Self {
        let last = bytes.len() - row_bytes;
        assert!(i32::try_from(last).is_ok());
        Self {
            isa,
            bytes,
            starts: isa.each_lane(|lane| (lane * row_bytes).min(last) as i32),
            last,
        }
    }

    #[inline(always)]
    pub fn skip(&mut self, bytes: usize) {
        self.bytes = &self.bytes[bytes..];
    }

    /// The four bytes at this offset of the block.
    #[inline(always)]
    pub fn word(&self, offset: usize) -> I::Ints {
        let bytes = &self.bytes[offset..][..self.last + 4];
        // SAFETY: no row starts after the last.
        unsafe {
            self.isa
                .gather(bytes.as_ptr(), self.isa.load_ints(&self.starts))
        }
    }

    #[inline(always)]
    pub fn words<const N: usize>(&self, offset: usize) -> [I::Ints; N] {
        let mut words = [self.isa.ints(0); N];
        for (index, word) in words.iter_mut().enumerate() {
            *word = self.word(offset + 4 * index);
        }
        words
    }

    /// The two bytes at this offset. Those after them may be past the end.
    #[inline(always)]
    pub fn half(&self, offset: usize) -> I::Lanes<i16> {
        let on_top = match offset.checked_sub(2) {
            Some(before) => self.word(before),
            None => self.isa.shl(self.word(offset), 16),
        };
        self.isa.to_i16(self.isa.shr_signed(on_top, 16))
    }
}
