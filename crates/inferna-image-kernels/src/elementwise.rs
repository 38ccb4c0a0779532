//! A norm, its scale and shift, an activation and a gate, in one pass over memory.

use std::ops::Range;

use inferna_simd::Isa;
use inferna_simd::math::logistic;

use crate::matrix::{View, load_some, store_some, vectors};
use crate::team::{Team, piece};

/// Threads take about this many values at a time.
const ITEM: usize = 1 << 14;

/// What is brought to a mean of 0 and a variance of 1.
#[derive(Debug, Clone, Copy, PartialEq)]
pub enum Norm {
    /// Nothing.
    None,
    /// Each row, with this epsilon.
    Layer(f32),
    /// Each of this many groups along the third dimension, which it divides, with this epsilon.
    Group(u32, f32),
}

/// A function of one value.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Activation {
    /// The value itself.
    Identity,
    /// `x * sigmoid(x)`.
    Silu,
    /// The usual approximation, by tanh.
    Gelu,
}

/// `activation(norm(input) * scale + shift) * gate`. The output may be in the input's place.
///
/// No row has gaps. Each dimension of the other operands is the input's, or 1.
#[derive(Debug, Clone, Copy)]
#[expect(missing_docs, reason = "they are the terms above")]
pub struct Elementwise {
    pub input: View,
    pub norm: Norm,
    pub scale: Option<View>,
    pub shift: Option<View>,
    pub activation: Activation,
    pub gate: Option<View>,
}

impl Elementwise {
    pub(crate) unsafe fn run<I: Isa>(&self, isa: I, output: *mut f32, team: Team<'_>) {
        let this = self.with_long_rows();
        let [width, second, third, fourth] = this.input.shape;
        let count = second * third * fourth;
        let (group, epsilon) = match this.norm {
            Norm::None => (1, None),
            Norm::Layer(epsilon) => (1, Some(epsilon)),
            Norm::Group(groups, epsilon) => (second * third / groups as usize, Some(epsilon)),
        };
        let size = ITEM.div_ceil(width).next_multiple_of(group);
        for item in team.items(count.div_ceil(size)) {
            let rows = piece(item, size, count);
            // SAFETY: the caller has the tensors, and these rows are this thread's.
            isa.run(
                #[inline(always)]
                || unsafe {
                    for first in rows.step_by(group) {
                        let rows = first..first + group;
                        let (mut mean, mut factor) = (0.0, 1.0);
                        if let Some(epsilon) = epsilon {
                            mean = this.mean::<I, false>(isa, rows.clone(), 0.0);
                            factor = 1.0
                                / (this.mean::<I, true>(isa, rows.clone(), mean) + epsilon).sqrt();
                        }
                        for row in rows {
                            this.row(
                                isa,
                                this.place(row),
                                [mean, factor],
                                output.add(row * width),
                            );
                        }
                    }
                },
            );
        }
    }

    /// The same with each plane as one row, if it can be, and with its operands broadcast.
    fn with_long_rows(mut self) -> Self {
        let [width, height, ..] = self.input.shape;
        let mut views = vec![&mut self.input];
        views.extend(
            [&mut self.scale, &mut self.shift, &mut self.gate]
                .into_iter()
                .flatten(),
        );
        let is_flat = |view: &View| {
            view.shape[..2] == [1, 1]
                || (view.shape[..2] == [width, height] && view.strides[1] == 4 * width)
        };
        // A plane is no more than one thread's work, so there must be several.
        let joins = !matches!(self.norm, Norm::Layer(_))
            && views[0].shape[2] >= 16
            && views.iter().all(|view| is_flat(view));
        for view in views {
            if joins {
                view.shape = [
                    view.shape[0] * view.shape[1],
                    1,
                    view.shape[2],
                    view.shape[3],
                ];
            }
            *view = view.broadcast();
        }
        self
    }

    #[inline(always)]
    fn place(&self, row: usize) -> [usize; 4] {
        let [_, second, third, _] = self.input.shape;
        [0, row % second, row / second % third, row / second / third]
    }

    /// The mean of the values less `centre`, or of the squares of those.
    #[inline(always)]
    unsafe fn mean<I: Isa, const SQUARES: bool>(
        &self,
        isa: I,
        rows: Range<usize>,
        centre: f32,
    ) -> f32 {
        let (width, mut total) = (self.input.shape[0], 0.0);
        let whole = width - width % I::LANES;
        for row in rows.clone() {
            // SAFETY: as in `run`.
            let values =
                unsafe { std::slice::from_raw_parts(self.input.at::<f32>(self.place(row)), width) };
            // A float would lose digits over a whole plane.
            for part in isa.vectors(values).chunks(64) {
                let mut sum = isa.floats(0.0);
                for lanes in part {
                    let x = isa.load(lanes) - isa.floats(centre);
                    sum = sum + if SQUARES { x * x } else { x };
                }
                total += f64::from(isa.sum(sum));
            }
            for value in &values[whole..] {
                let x = f64::from(value - centre);
                total += if SQUARES { x * x } else { x };
            }
        }
        (total / (width * rows.len()) as f64) as f32
    }

    #[inline(always)]
    unsafe fn row<I: Isa>(
        &self,
        isa: I,
        place: [usize; 4],
        [mean, factor]: [f32; 2],
        output: *mut f32,
    ) {
        let input: *const f32 = self.input.at(place);
        // SAFETY: as in `run`.
        unsafe {
            let scale = Operand::new(isa, &self.scale, place, 1.0);
            let shift = Operand::new(isa, &self.shift, place, 0.0);
            let gate = Operand::new(isa, &self.gate, place, 1.0);
            for (first, count) in vectors::<I>(self.input.shape[0]) {
                let x = (load_some(isa, input.add(first), count) - isa.floats(mean))
                    * isa.floats(factor);
                let x = isa.mul_add(x, scale.at(isa, first, count), shift.at(isa, first, count));
                let x = match self.activation {
                    Activation::Identity => x,
                    Activation::Silu => logistic(isa, x, 1.0, x),
                    Activation::Gelu => {
                        // The slope is twice the square root of 2 / π.
                        logistic(
                            isa,
                            x,
                            1.595_769,
                            isa.mul_add(x * x, x * isa.floats(0.044_715), x),
                        )
                    }
                };
                store_some(
                    isa,
                    x * gate.at(isa, first, count),
                    output.add(first),
                    count,
                );
            }
        }
    }
}

/// An operand's row.
enum Operand<I: Isa> {
    Constant(I::Floats),
    Values(*const f32),
}

impl<I: Isa> Operand<I> {
    #[inline(always)]
    unsafe fn new(isa: I, view: &Option<View>, place: [usize; 4], absent: f32) -> Self {
        match view {
            None => Self::Constant(isa.floats(absent)),
            Some(view) if view.strides[0] == 0 => {
                // SAFETY: the caller has this row.
                Self::Constant(isa.floats(unsafe { view.at::<f32>(place).read_unaligned() }))
            }
            Some(view) => Self::Values(view.at(place)),
        }
    }

    #[inline(always)]
    unsafe fn at(&self, isa: I, first: usize, count: usize) -> I::Floats {
        match *self {
            Self::Constant(value) => value,
            // SAFETY: the caller has these values.
            Self::Values(values) => unsafe { load_some(isa, values.add(first), count) },
        }
    }
}
