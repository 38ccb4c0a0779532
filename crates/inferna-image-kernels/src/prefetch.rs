//! Brings what will be packed next from memory, a little at a time, while a product runs.
//!
//! The hardware does not foresee short pieces of many rows, and asking for all at once would stall.

use std::ops::Range;

use inferna_simd::Isa;

use crate::matrix::{Format, View};

const LINE: usize = 64;

/// A walk over part of a matrix, which need not exist.
pub(crate) struct Prefetch {
    row: *const u8,
    stride: usize,
    /// In bytes, as is the next.
    width: usize,
    offset: usize,
    /// The lines that are left.
    lines: usize,
    each_turn: usize,
}

impl Prefetch {
    pub const NOTHING: Self = Self {
        row: std::ptr::null(),
        stride: 0,
        width: 0,
        offset: 0,
        lines: 0,
        each_turn: 0,
    };

    /// It will end after this many turns.
    #[inline(always)]
    pub fn new(view: &View, rows: Range<usize>, part: Range<usize>, turns: usize) -> Self {
        let [first, end] = match view.format {
            Format::Quantized(block, _) => [part.start / block, part.end / block],
            _ => [part.start, part.end],
        };
        // One more, since a row may start within a line.
        let across = ((end - first) * view.strides[0]).div_ceil(LINE) + 1;
        Self {
            row: view.at([first, rows.start, 0, 0]),
            stride: view.strides[1],
            width: across * LINE,
            offset: 0,
            lines: across * rows.len(),
            each_turn: (across * rows.len()).div_ceil(turns),
        }
    }

    #[inline(always)]
    pub fn turn<I: Isa>(&mut self, isa: I) {
        for _ in 0..self.each_turn.min(self.lines) {
            isa.prefetch(self.row.wrapping_add(self.offset));
            self.offset += LINE;
            if self.offset == self.width {
                (self.row, self.offset) = (self.row.wrapping_add(self.stride), 0);
            }
        }
        self.lines = self.lines.saturating_sub(self.each_turn);
    }
}
