//! Dot products of unsigned weights and signed activations, with VNNI or without.

use crate::isa::Isa;

/// Adds, for each column, the products of `rows` and its `fours`, times `scales` if there are any.
/// No weight is above `largest`, which is a constant. A scale is the top byte of each half of its
/// lane, and is signed.
#[inline(always)]
pub(super) fn add_dots<I: Isa, const K: usize, const N: usize>(
    isa: I,
    largest: u8,
    rows: &[I::Ints; K],
    fours: [&[i32; K]; N],
    scales: Option<I::Ints>,
    sums: &mut [I::Ints; N],
) {
    if const { I::DOTS_BYTES } {
        let mut dots = if scales.is_some() {
            [isa.ints(0); N]
        } else {
            *sums
        };
        for (index, &rows) in rows.iter().enumerate() {
            for (dots, fours) in dots.iter_mut().zip(fours) {
                *dots = isa.dot_bytes(rows, isa.ints(fours[index]), *dots);
            }
        }
        for (sums, dots) in sums.iter_mut().zip(dots) {
            *sums = match scales {
                Some(scales) => *sums + dots * isa.shr_signed(scales, 24),
                None => dots,
            };
        }
        return;
    }
    let scales = match scales {
        Some(scales) => isa.shr16_signed(scales, 8),
        None => isa.ints(0x1_0001),
    };
    if largest < 128 {
        return through_pairs(isa, largest, rows, fours, scales, sums);
    }
    // Even two products of whole bytes overflow a pair, so each half of a weight goes alone.
    for shift in [0, 4] {
        let mut halves = *rows;
        for half in &mut halves {
            *half = isa.shr(*half, shift) & isa.bytes(15);
        }
        let scales = isa.mul16(scales, isa.ints(0x1_0001 << shift));
        through_pairs(isa, 15, &halves, fours, scales, sums);
    }
}

/// Sums in 16 bits for as long as nothing can overflow.
#[inline(always)]
fn through_pairs<I: Isa, const K: usize, const N: usize>(
    isa: I,
    largest: u8,
    rows: &[I::Ints; K],
    fours: [&[i32; K]; N],
    scales: I::Ints,
    sums: &mut [I::Ints; N],
) {
    let at_once = 1 << (i16::MAX as usize / (2 * 127 * usize::from(largest))).ilog2();
    for (sums, fours) in sums.iter_mut().zip(fours) {
        let mut pairs = isa.ints(0);
        for index in 0..K {
            pairs = isa.add16(
                pairs,
                isa.bytes_to_pairs(rows[index], isa.ints(fours[index])),
            );
            if (index + 1) % at_once == 0 || index + 1 == K {
                (*sums, pairs) = (isa.dot_pairs(pairs, scales, *sums), isa.ints(0));
            }
        }
    }
}
