//! Where each type with super-blocks keeps its scales and codes.

use super::super_blocks::{Scales, SuperBlockType};
use super::{IQ4, field, nibbles};
use crate::isa::Isa;
use crate::matmul::codes::{Codes, Run, Table};
use crate::matmul::repack::Rows;

/// Some half floats, and some words of the parts' scales, as ggml has them.
#[repr(C)]
pub(in crate::matmul) struct Header<I: Isa, const HALVES: usize, const WORDS: usize> {
    halves: [I::Lanes<i16>; HALVES],
    words: [I::Lanes<i32>; WORDS],
}

impl<I: Isa, const HALVES: usize, const WORDS: usize> Header<I, HALVES, WORDS> {
    /// From the offsets of each.
    #[inline(always)]
    fn read(isa: I, rows: &Rows<'_, I>, halves: usize, words: usize) -> Self {
        let mut header = Self {
            halves: [isa.each_lane(|_| 0); HALVES],
            words: [isa.each_lane(|_| 0); WORDS],
        };
        for (index, half) in header.halves.iter_mut().enumerate() {
            *half = rows.half(halves + 2 * index);
        }
        for (index, word) in header.words.iter_mut().enumerate() {
            *word = isa.store_ints(rows.word(words + 4 * index));
        }
        header
    }

    #[inline(always)]
    fn word(&self, isa: I, index: usize) -> I::Ints {
        isa.load_ints(&self.words[index])
    }

    /// For a type whose codes all have `offset` added.
    #[inline(always)]
    fn centred(&self, isa: I, parts: [I::Ints; 4], offset: u8) -> Scales<I> {
        let scale = isa.load_halves(&self.halves[0]);
        Scales {
            scale,
            floor_scale: scale * isa.floats(offset.into()),
            parts,
            floors: parts,
        }
    }
}

/// The two runs in the low and high halves of 32 bytes.
#[inline(always)]
fn nibble_runs<I: Isa>(isa: I, rows: &Rows<'_, I>, offset: usize) -> [Run<I>; 2] {
    let words: Run<I> = rows.words(offset);
    [fields(isa, words, 0, 4), fields(isa, words, 4, 4)]
}

#[inline(always)]
fn fields<I: Isa>(isa: I, mut run: Run<I>, first: usize, len: usize) -> Run<I> {
    for bytes in &mut run {
        *bytes = field(isa, *bytes, first, len);
    }
    run
}

/// Puts `high` above the `bits` of `low`.
#[inline(always)]
fn join<I: Isa>(isa: I, mut low: Run<I>, bits: usize, high: Run<I>) -> Run<I> {
    for (low, high) in low.iter_mut().zip(high) {
        *low = *low | isa.shl(high, bits);
    }
    low
}

/// Bytes of six bits, less 32.
#[inline(always)]
fn signed_scales<I: Isa>(isa: I, low_four: I::Ints, high_two: I::Ints) -> I::Ints {
    ((low_four | isa.shl(high_two, 4)) + isa.bytes(128 - 32)) ^ isa.bytes(128)
}

pub(in crate::matmul) struct Q3K;

impl<I: Isa> SuperBlockType<I> for Q3K {
    type Header = Header<I, 1, 3>;
    type Codes = Codes<I, 3>;
    const PARTS: usize = 16;

    #[inline(always)]
    fn header(isa: I, rows: &Rows<'_, I>) -> Self::Header {
        Header::read(isa, rows, 108, 96)
    }

    #[inline(always)]
    fn scales(isa: I, header: &Self::Header) -> Scales<I> {
        let mut parts = [header.word(isa, 2); 4];
        for (index, part) in parts.iter_mut().enumerate() {
            let low = field(isa, header.word(isa, index % 2), index / 2 * 4, 4);
            *part = signed_scales(isa, low, field(isa, *part, 2 * index, 2));
        }
        header.centred(isa, parts, 4)
    }

    #[inline(always)]
    fn codes(isa: I, rows: &Rows<'_, I>, pair: usize) -> [Run<I>; 2] {
        let (high, low) = (rows.words(0), rows.words(32 + pair / 2 * 32));
        let mut runs = [low; 2];
        for (run, codes) in (2 * pair..).zip(&mut runs) {
            *codes = join(
                isa,
                fields(isa, low, run % 4 * 2, 2),
                2,
                fields(isa, high, run, 1),
            );
        }
        runs
    }
}

pub(in crate::matmul) struct Q4K;

impl<I: Isa> SuperBlockType<I> for Q4K {
    type Header = Header<I, 2, 3>;
    type Codes = Codes<I, 4>;
    const PARTS: usize = 8;

    #[inline(always)]
    fn header(isa: I, rows: &Rows<'_, I>) -> Self::Header {
        Header::read(isa, rows, 0, 4)
    }

    #[inline(always)]
    fn scales(isa: I, header: &Self::Header) -> Scales<I> {
        let mut six_bits = [[isa.ints(0); 4]; 2];
        for (index, six_bits) in six_bits.iter_mut().enumerate() {
            let first = header.word(isa, index);
            let low = field(isa, header.word(isa, 2), 4 * index, 4);
            six_bits[0] = field(isa, first, 0, 6);
            six_bits[1] = low | (isa.shr(first, 2) & isa.bytes(0x30));
        }
        Scales {
            scale: isa.load_halves(&header.halves[0]),
            floor_scale: isa.load_halves(&header.halves[1]),
            parts: six_bits[0],
            floors: six_bits[1],
        }
    }

    #[inline(always)]
    fn codes(isa: I, rows: &Rows<'_, I>, pair: usize) -> [Run<I>; 2] {
        nibble_runs(isa, rows, 16 + 32 * pair)
    }
}

pub(in crate::matmul) struct Q5K;

impl<I: Isa> SuperBlockType<I> for Q5K {
    type Header = Header<I, 2, 3>;
    type Codes = Codes<I, 5>;
    const PARTS: usize = 8;

    #[inline(always)]
    fn header(isa: I, rows: &Rows<'_, I>) -> Self::Header {
        Q4K::header(isa, rows)
    }

    #[inline(always)]
    fn scales(isa: I, header: &Self::Header) -> Scales<I> {
        Q4K::scales(isa, header)
    }

    #[inline(always)]
    fn codes(isa: I, rows: &Rows<'_, I>, pair: usize) -> [Run<I>; 2] {
        let (high, mut runs) = (rows.words(16), nibble_runs(isa, rows, 48 + 32 * pair));
        for (run, codes) in (2 * pair..).zip(&mut runs) {
            *codes = join(isa, *codes, 4, fields(isa, high, run, 1));
        }
        runs
    }
}

pub(in crate::matmul) struct Q6K;

impl<I: Isa> SuperBlockType<I> for Q6K {
    type Header = Header<I, 1, 4>;
    type Codes = Codes<I, 6>;
    const PARTS: usize = 16;

    #[inline(always)]
    fn header(isa: I, rows: &Rows<'_, I>) -> Self::Header {
        Header::read(isa, rows, 208, 192)
    }

    #[inline(always)]
    fn scales(isa: I, header: &Self::Header) -> Scales<I> {
        let mut parts = [isa.ints(0); 4];
        for (index, part) in parts.iter_mut().enumerate() {
            *part = header.word(isa, index);
        }
        header.centred(isa, parts, 32)
    }

    #[inline(always)]
    fn codes(isa: I, rows: &Rows<'_, I>, pair: usize) -> [Run<I>; 2] {
        let high = rows.words(128 + pair / 2 * 32);
        let mut runs = [high; 2];
        for (run, codes) in (2 * pair..).zip(&mut runs) {
            let low = fields(
                isa,
                rows.words(pair / 2 * 64 + run % 2 * 32),
                pair % 2 * 4,
                4,
            );
            *codes = join(isa, low, 4, fields(isa, high, run % 4 * 2, 2));
        }
        runs
    }
}

pub(in crate::matmul) struct Iq4Xs;

impl<I: Isa> SuperBlockType<I> for Iq4Xs {
    /// The second half holds the top two bits of each scale.
    type Header = Header<I, 2, 1>;
    type Codes = Codes<I, 4>;
    const PARTS: usize = 8;
    const TABLE: Option<Table> = Some(IQ4);

    /// Moves the bits of the scales so that those of a part are in its own byte of a word.
    #[inline(always)]
    fn header(isa: I, rows: &Rows<'_, I>) -> Self::Header {
        let (low, high) = (rows.word(4), isa.shr(rows.word(0), 16));
        let (mut new_low, mut new_high) = (isa.ints(0), isa.ints(0));
        for part in 0..8 {
            let (byte, later) = (part % 4, part / 4);
            let bits = isa.shr(low, 4 * part) & isa.ints(15);
            new_low = new_low | isa.shl(bits, 8 * byte + 4 * later);
            let bits = isa.shr(high, 2 * part) & isa.ints(3);
            new_high = new_high | isa.shl(bits, byte % 2 * 8 + byte / 2 * 4 + 2 * later);
        }
        Header {
            halves: [
                rows.half(0),
                isa.to_i16(isa.shr_signed(isa.shl(new_high, 16), 16)),
            ],
            words: [isa.store_ints(new_low)],
        }
    }

    #[inline(always)]
    fn scales(isa: I, header: &Self::Header) -> Scales<I> {
        let high = isa.load_i16(&header.halves[1]) & isa.ints(0xFFFF);
        let high = (high & isa.bytes(15)) | isa.shl(high & isa.bytes(0xF0), 12);
        let mut parts = [isa.ints(0); 4];
        for (later, part) in parts[..2].iter_mut().enumerate() {
            let low = field(isa, header.word(isa, 0), 4 * later, 4);
            *part = signed_scales(isa, low, field(isa, high, 2 * later, 2));
        }
        header.centred(isa, parts, IQ4.offset)
    }

    #[inline(always)]
    fn codes(isa: I, rows: &Rows<'_, I>, pair: usize) -> [Run<I>; 2] {
        [
            nibbles(isa, rows, 8 + 32 * pair),
            nibbles(isa, rows, 24 + 32 * pair),
        ]
    }
}
