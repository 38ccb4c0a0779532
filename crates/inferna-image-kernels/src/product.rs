//! Matrix products. Weights are packed a panel at a time, so they need no second copy.

use inferna_simd::Isa;

use crate::matrix::View;
use crate::panel::WIDTH;
use crate::strips::Strips;
use crate::team::{Scratch, Team};
use crate::transpose::Target;

/// `output[batch][token][feature]`, from rows that have no gaps.
#[derive(Debug, Clone, Copy)]
pub struct Product {
    /// `[depth, features, ..]`, in any format. Its batches divide the input's.
    pub weights: View,
    /// `[depth, tokens, ..]`.
    pub input: View,
    /// A value to add for each feature.
    pub bias: Option<*const f32>,
    /// Values to add, laid out as the output is.
    pub residual: Option<*const f32>,
}

impl Product {
    pub(crate) unsafe fn run<I: Isa>(
        &self,
        isa: I,
        output: *mut f32,
        team: Team<'_>,
        scratch: &mut Scratch,
    ) {
        let shape @ [_, tokens, third, fourth] = self.input.shape;
        let features = self.weights.shape[1];
        let strips = Strips {
            batch: third * fourth,
            left: &|index| self.input.matrix(index, shape),
            pack: &|index, features, part, panel| {
                let weights = self.weights.matrix(index, shape);
                // SAFETY: the weights have these values, and the panel has room.
                unsafe { weights.transposed(isa, features, part, Target::new(panel, WIDTH)) }
            },
            right: Some(self.weights),
            columns: features,
            output,
            place: &|index| (index * tokens * features, features),
            row_bias: None,
            column_bias: self.bias,
            residual: self.residual,
        };
        // SAFETY: the caller's promise.
        unsafe { strips.run(isa, team, scratch) }
    }
}
