//! Q8_0 for activations of 16 bits. Without VNNI, those multiply as fast as signed bytes do.

use super::Format;
use crate::isa::Isa;
use crate::matmul::activations::{RUN, RUNS, Words32};
use crate::matmul::prefetch::Prefetch;
use crate::matmul::repack::Rows;

pub(in crate::matmul) struct Q8Pairs;

#[repr(C)]
pub(in crate::matmul) struct Pairs<I: Isa> {
    pub scales: I::Lanes<i16>,
    /// Two bytes of each row, which fill its lane once they are widened.
    pub pairs: [I::Lanes<i16>; RUN / 2],
}

impl<I: Isa> Format<I> for Q8Pairs {
    type Block = Pairs<I>;
    const VALUES: usize = RUN;
    type Span = Words32;

    #[inline(always)]
    fn pack(isa: I, rows: &Rows<'_, I>) -> Pairs<I> {
        let scales = rows.half(0);
        let mut pairs = [scales; RUN / 2];
        for (pairs, word) in pairs.as_chunks_mut().0.iter_mut().zip(rows.words::<8>(2)) {
            let [low, high] = [
                isa.shr_signed(isa.shl(word, 16), 16),
                isa.shr_signed(word, 16),
            ];
            *pairs = [isa.to_i16(low), isa.to_i16(high)];
        }
        Pairs { scales, pairs }
    }

    #[inline(always)]
    fn quantize(isa: I, values: &[f32], span: &mut Words32) {
        span.fill(isa, values);
    }

    #[inline(always)]
    fn accumulate<const N: usize>(
        isa: I,
        blocks: &[Pairs<I>],
        columns: [&Words32; N],
        mut sums: [I::Floats; N],
        prefetch: &mut Prefetch,
    ) -> [I::Floats; N] {
        for (run, block) in (0..RUNS).zip(blocks) {
            prefetch.tick(isa, size_of::<Pairs<I>>());
            let mut dots = [isa.ints(0); N];
            for (index, rows) in block.pairs.iter().enumerate() {
                let rows = isa.load_i8_pairs(rows);
                for (dots, column) in dots.iter_mut().zip(columns) {
                    *dots = isa.dot_pairs(rows, isa.ints(column.pairs[run][index]), *dots);
                }
            }
            let scales = isa.load_halves(&block.scales);
            for n in 0..N {
                let scales = scales * isa.floats(columns[n].scales[run]);
                sums[n] = isa.mul_add(isa.to_floats(dots[n]), scales, sums[n]);
            }
        }
        sums
    }
}
