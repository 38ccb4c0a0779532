//! Fetches weights from memory at an even rate, ahead of their use.

use crate::isa::Isa;

const LINE: usize = 64;

/// Each tick moves one stream on, and the streams take turns.
#[derive(Clone, Copy)]
pub(super) struct Prefetch {
    start: *const u8,
    /// The logarithm of the number of streams.
    shift: u32,
    /// From the start of one stream to that of the next.
    gap: usize,
    /// How far a tick moves its stream, in 16ths of a byte.
    stride: usize,
    ticks: usize,
}

impl Prefetch {
    /// Covers these bytes in this many ticks.
    pub fn new<I: Isa>(isa: I, start: *const u8, bytes: usize, ticks: usize) -> Self {
        let shift = isa.streams().ilog2();
        Self {
            start,
            shift,
            gap: bytes >> shift,
            stride: (16 * bytes).div_ceil(ticks),
            ticks: 0,
        }
    }

    /// Fetches the first `bytes` of each stream at once, and keeps that far ahead.
    pub fn lead<I: Isa>(&mut self, isa: I, bytes: usize) {
        let bytes = bytes.min(self.gap);
        for line in (0..bytes).step_by(LINE) {
            for stream in 0..1 << self.shift {
                isa.prefetch(self.start.wrapping_add(stream * self.gap + line));
            }
        }
        self.start = self.start.wrapping_add(bytes);
    }

    /// `most` is a constant, and no less than the bytes of a tick.
    #[inline(always)]
    pub fn tick<I: Isa>(&mut self, isa: I, most: usize) {
        let (stream, turn) = (self.ticks % (1 << self.shift), self.ticks >> self.shift);
        let offset = stream * self.gap + turn * self.stride / 16;
        let lines = most.div_ceil(LINE);
        for line in 0..lines {
            isa.prefetch(
                self.start
                    .wrapping_add(offset + line * (self.stride / (16 * lines))),
            );
        }
        self.ticks += 1;
    }
}

/// Asks for all of a value.
#[inline(always)]
pub(super) fn fetch<I: Isa, T>(isa: I, value: *const T) {
    for line in 0..size_of::<T>().div_ceil(LINE) {
        isa.prefetch(value.cast::<u8>().wrapping_add(line * LINE));
    }
}
