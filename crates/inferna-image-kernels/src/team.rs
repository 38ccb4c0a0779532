//! How threads share an operation, and the memory that each works in.

use std::ops::Range;
use std::sync::atomic::{AtomicUsize, Ordering};

/// The threads of one operation.
#[derive(Debug, Clone, Copy)]
pub struct Team<'a> {
    /// How many there are.
    pub size: usize,
    /// Shared by them. It is 0 before an operation, and is left so.
    pub counter: &'a AtomicUsize,
}

impl Team<'_> {
    /// Dynamic scheduling: hands out `0..count`. Each thread must drain this, once.
    pub(crate) fn items(self, count: usize) -> impl Iterator<Item = usize> {
        std::iter::from_fn(move || {
            let item = self.counter.fetch_add(1, Ordering::Relaxed);
            // Each thread draws one number past the end, so this is the last to be drawn.
            if item == count + self.size - 1 {
                self.counter.store(0, Ordering::Relaxed);
            }
            (item < count).then_some(item)
        })
    }

    /// The size of block, up to `most` of `total` rows, with which the team ends soonest. A block
    /// makes `items` items, and each costs as much as `overhead` more rows.
    pub(crate) fn block_size(
        self,
        total: usize,
        most: usize,
        items: usize,
        overhead: usize,
    ) -> usize {
        let fewest = total.div_ceil(most);
        let sizes = (fewest..fewest + self.size).map(|blocks| total.div_ceil(blocks));
        let time =
            |&size: &usize| (total.div_ceil(size) * items).div_ceil(self.size) * (size + overhead);
        sizes.min_by_key(time).unwrap_or(most)
    }
}

/// `range` in pieces of `size`, and what is left over.
pub(crate) fn pieces(range: Range<usize>, size: usize) -> impl Iterator<Item = Range<usize>> {
    let end = range.end;
    range
        .step_by(size)
        .map(move |start| start..end.min(start + size))
}

/// One of the [`pieces`] of `0..total`.
pub(crate) fn piece(index: usize, size: usize, total: usize) -> Range<usize> {
    index * size..total.min((index + 1) * size)
}

/// A thread's work space. It is kept between operations, since new pages are slow to touch.
#[derive(Debug, Default)]
pub struct Scratch(Vec<f32>);

impl Scratch {
    /// Parts of these many floats, each at the start of a cache line.
    pub(crate) fn parts<const N: usize>(&mut self, sizes: [usize; N]) -> [*mut f32; N] {
        let sizes = sizes.map(|size| size.next_multiple_of(16));
        let total = sizes.iter().sum::<usize>() + 16;
        if self.0.len() < total {
            self.0 = vec![0.0; total];
        }
        let start = self.0.as_mut_ptr();
        let mut next = start.wrapping_add(start.align_offset(64));
        sizes.map(|size| {
            next = next.wrapping_add(size);
            next.wrapping_sub(size)
        })
    }
}
