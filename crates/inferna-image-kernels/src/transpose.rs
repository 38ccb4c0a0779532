//! Transposition, by squares of a vector's side.

use std::ops::Range;
use std::ptr::null;

use inferna_simd::{Isa, MAX_LANES, math};

use crate::matrix::{Bf16, Element, F16, Format, View, load, load_some, store, store_some};
use crate::panel::WIDTH;
use crate::team::{Team, piece, pieces};

/// Where the rows of a transposed matrix go.
#[derive(Clone, Copy)]
pub(crate) struct Target {
    pub data: *mut f32,
    pub stride: usize,
    /// Values to add, which are laid out alike, or null.
    pub addend: *const f32,
}

impl Target {
    pub fn new(data: *mut f32, stride: usize) -> Self {
        Self {
            data,
            stride,
            addend: null(),
        }
    }
}

/// Writes column `c` of `rows` as row `c` of the target.
#[inline(never)]
pub(crate) unsafe fn transpose<I: Isa, E: Element>(
    isa: I,
    rows: &[*const E],
    columns: usize,
    to: Target,
) {
    // SAFETY: the caller has `columns` values in each row, and room for as many rows.
    isa.run(
        #[inline(always)]
        move || unsafe {
            let (height, width) = (rows.len().min(I::LANES), columns.min(I::LANES));
            for top in (0..rows.len()).step_by(I::LANES) {
                // The last square each way overlaps the one before, so that it is whole.
                let top = top.min(rows.len() - height);
                let rows = &rows[top..][..height];
                for left in (0..columns).step_by(I::LANES) {
                    let left = left.min(columns - width);
                    let first = left * to.stride + top;
                    let mut square = [isa.floats(0.0); MAX_LANES];
                    if height == I::LANES && width == I::LANES {
                        for index in 0..I::LANES {
                            isa.prefetch(
                                rows[index].wrapping_add(left).wrapping_byte_add(128).cast(),
                            );
                            square[index] = E::load(isa, rows[index].add(left));
                        }
                        math::transpose(isa, &mut square);
                        if !to.addend.is_null() {
                            for (index, row) in square[..I::LANES].iter_mut().enumerate() {
                                *row = *row + load(isa, to.addend.add(first + index * to.stride));
                            }
                        }
                        for (index, &row) in square[..I::LANES].iter().enumerate() {
                            store(isa, row, to.data.add(first + index * to.stride));
                        }
                    } else {
                        let mut square = [isa.floats(0.0); MAX_LANES];
                        for (vector, row) in square.iter_mut().zip(rows) {
                            *vector = load_some(isa, row.add(left), width);
                        }
                        math::transpose(isa, &mut square);
                        for (index, mut row) in square.into_iter().take(width).enumerate() {
                            let place = first + index * to.stride;
                            if !to.addend.is_null() {
                                row = row + load_some(isa, to.addend.add(place), height);
                            }
                            store_some(isa, row, to.data.add(place), height);
                        }
                    }
                }
            }
        },
    );
}

impl View {
    /// Transposes part of up to [`WIDTH`] rows, which are in any format and have no gaps. A
    /// quantized part is of whole blocks.
    pub(crate) unsafe fn transposed<I: Isa>(
        &self,
        isa: I,
        rows: Range<usize>,
        part: Range<usize>,
        to: Target,
    ) {
        fn starts<E>(view: &View, top: usize, left: usize) -> [*const E; WIDTH] {
            std::array::from_fn(|row| view.at([left, top + row, 0, 0]))
        }
        let (top, left, height, width) = (rows.start, part.start, rows.len(), part.len());
        // SAFETY: the caller has these values, and room for them.
        unsafe {
            match self.format {
                Format::F32 => {
                    transpose::<I, f32>(isa, &starts(self, top, left)[..height], width, to)
                }
                Format::F16 => {
                    transpose::<I, F16>(isa, &starts(self, top, left)[..height], width, to)
                }
                Format::Bf16 => {
                    transpose::<I, Bf16>(isa, &starts(self, top, left)[..height], width, to)
                }
                Format::Quantized(block, dequantize) => {
                    let mut floats = [[0.0; 256]; MAX_LANES];
                    for rows in pieces(rows, MAX_LANES) {
                        for part in pieces(part.clone(), 256) {
                            for (row, floats) in rows.clone().zip(&mut floats) {
                                let blocks = self.at([part.start / block, row, 0, 0]);
                                dequantize(blocks, floats.as_mut_ptr(), part.len() as i64);
                            }
                            let starts = floats.each_ref().map(|row| row.as_ptr());
                            let data = to
                                .data
                                .add((part.start - left) * to.stride + rows.start - top);
                            transpose(
                                isa,
                                &starts[..rows.len()],
                                part.len(),
                                Target::new(data, to.stride),
                            );
                        }
                    }
                }
            }
        }
    }
}

/// A copy of a permuted view.
#[derive(Debug, Clone, Copy)]
pub struct Transposition {
    /// Its second dimension has no gaps.
    pub input: View,
}

impl Transposition {
    pub(crate) unsafe fn run<I: Isa>(&self, isa: I, output: *mut f32, team: Team<'_>) {
        const HEIGHT: usize = 256;
        let shape @ [width, height, third, fourth] = self.input.shape;
        let (across, down) = (width.div_ceil(WIDTH), height.div_ceil(HEIGHT));
        for item in team.items(across * down * third * fourth) {
            let batch = item / across / down;
            let columns = piece(item % across, WIDTH, width);
            let rows = piece(item / across % down, HEIGHT, height);
            let mut input = self.input.matrix(batch, shape);
            input.strides.swap(0, 1);
            // SAFETY: this block of the output is this thread's alone.
            unsafe {
                let to = output.add((batch * height + rows.start) * width + columns.start);
                input.transposed(isa, columns, rows, Target::new(to, width));
            }
        }
    }
}
