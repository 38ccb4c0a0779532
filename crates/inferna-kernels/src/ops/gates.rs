//! Activations and gates, which take each value of a row alone.

use llama_cpp_sys_2 as sys;

use crate::isa::math::logistic;
use crate::isa::{Isa, MAX_LANES};
use crate::team::Team;
use crate::tensor::Tensor;

/// Threads share rows in pieces of this many values.
const PIECE: usize = 1024;

#[derive(Clone, Copy)]
enum Activation {
    Identity,
    Silu,
    /// The usual approximation, by tanh.
    Gelu,
    /// gpt-oss's, which also clamps the gate and adds 1 to it.
    Clamped {
        slope: f32,
        limit: f32,
    },
}

#[derive(Clone, Copy)]
enum Gate<'a> {
    Open,
    /// One value for each row, as an expert's weight is.
    Scalar(Tensor<'a>),
    /// The rows of a tensor, from an offset.
    Rows(Tensor<'a>, usize),
}

/// `activation(input) * gate`. The output may be in the place of either.
pub(super) struct Gated<'a> {
    activation: Activation,
    input: (Tensor<'a>, usize),
    gate: Gate<'a>,
    output: Tensor<'a>,
}

impl<'a> Gated<'a> {
    pub fn glu(op: Tensor<'a>) -> Option<Self> {
        let activation = match op.0.op_params[0] as sys::ggml_glu_op {
            sys::GGML_GLU_OP_SWIGLU => Activation::Silu,
            sys::GGML_GLU_OP_GEGLU => Activation::Gelu,
            sys::GGML_GLU_OP_SWIGLU_OAI => Activation::Clamped {
                slope: op.float_parameter(2),
                limit: op.float_parameter(3),
            },
            _ => return None,
        };
        let input = op.source(0)?;
        // Without a second source, the gate is the other half of each row.
        let (offset, gate) = match (op.source(1), op.0.op_params[1] != 0) {
            (Some(gate), _) => (0, Gate::Rows(gate, 0)),
            (None, false) => (0, Gate::Rows(input, op.width())),
            (None, true) => (op.width(), Gate::Rows(input, 0)),
        };
        Self::new(op, activation, offset, gate)
    }

    pub fn unary(op: Tensor<'a>) -> Option<Self> {
        let is_gelu = op.0.op_params[0] as sys::ggml_unary_op == sys::GGML_UNARY_OP_GELU;
        Self::new(op, is_gelu.then_some(Activation::Gelu)?, 0, Gate::Open)
    }

    /// Only `MUL` by a scalar for each row, which ggml takes one value at a time.
    pub fn scaling(op: Tensor<'a>) -> Option<Self> {
        let scalars = op.source(1).filter(|scalars| scalars.width() == 1)?;
        Self::new(op, Activation::Identity, 0, Gate::Scalar(scalars))
    }

    fn new(op: Tensor<'a>, activation: Activation, offset: usize, gate: Gate<'a>) -> Option<Self> {
        let suits =
            |tensor: Tensor<'_>| tensor.has_float_rows() && tensor.shape()[1..] == op.shape()[1..];
        let all_suit = [Some(op), op.source(0), op.source(1)]
            .into_iter()
            .flatten()
            .all(suits);
        (all_suit && op.width().is_multiple_of(MAX_LANES)).then_some(Self {
            activation,
            input: (op.source(0)?, offset),
            gate,
            output: op,
        })
    }

    /// # Safety
    /// The tensors have their data.
    pub unsafe fn run<I: Isa>(&self, isa: I, team: &Team) {
        for (place, values) in self.output.pieces(team, PIECE) {
            let start = |(tensor, offset): (Tensor<'_>, usize)| {
                let first = tensor
                    .address::<f32>(place)
                    .wrapping_add(offset + values.start);
                first.cast::<I::Lanes<f32>>()
            };
            let (input, output) = (start(self.input), start((self.output, 0)));
            let (scalar, gates) = match self.gate {
                Gate::Open => (1.0, None),
                // SAFETY: there is a scalar for each row.
                Gate::Scalar(scalars) => (unsafe { scalars.row(place) }[0], None),
                Gate::Rows(gates, offset) => (1.0, Some(start((gates, offset)))),
            };
            let (activation, count) = (self.activation, values.len() / I::LANES);
            isa.run(
                #[inline(always)]
                move || {
                    for index in 0..count {
                        // SAFETY: the piece is in each tensor, and in the output is this thread's.
                        unsafe {
                            let gate = match gates {
                                Some(gates) => isa.load(&*gates.add(index)),
                                None => isa.floats(scalar),
                            };
                            let x = isa.load(&*input.add(index));
                            *output.add(index) = isa.store(activation.apply(isa, x, gate));
                        }
                    }
                },
            );
        }
    }
}

impl Activation {
    #[inline(always)]
    fn apply<I: Isa>(self, isa: I, x: I::Floats, gate: I::Floats) -> I::Floats {
        match self {
            Self::Identity => x * gate,
            Self::Silu => logistic(isa, x, 1.0, x) * gate,
            // (1 + tanh(y)) / 2 is the logistic function of 2y, and this slope is 2 sqrt(2 / pi).
            Self::Gelu => {
                let cubic = x * isa.mul_add(x * x, isa.floats(0.044_715), isa.floats(1.0));
                logistic(isa, x, 1.595_769_2, cubic) * gate
            }
            Self::Clamped { slope, limit } => {
                let x = isa.min(isa.floats(limit), x);
                let gate = isa.max(isa.floats(-limit), isa.min(isa.floats(limit), gate));
                logistic(isa, x, slope, x) * (gate + isa.floats(1.0))
            }
        }
    }
}
