//! `GET_ROWS` of long rows, such as recurrent states. ggml gives each row to one thread.

use llama_cpp_sys_2 as sys;

use crate::team::Team;
use crate::tensor::Tensor;

/// Threads share rows in pieces of this many values.
const PIECE: usize = 16 << 10;

pub(super) struct Gather<'a> {
    table: Tensor<'a>,
    indices: Tensor<'a>,
    output: Tensor<'a>,
}

impl<'a> Gather<'a> {
    pub fn read(op: Tensor<'a>) -> Option<Self> {
        let (table, indices) = (op.source(0)?, op.source(1)?);
        let suits = op.width() > PIECE
            && [op, table].into_iter().all(Tensor::has_float_rows)
            && indices.has_rows_of(sys::GGML_TYPE_I32)
            && indices.rows() == 1;
        suits.then_some(Self {
            table,
            indices,
            output: op,
        })
    }

    /// # Safety
    /// The tensors have their data.
    pub unsafe fn run(&self, team: &Team) {
        for (place, values) in self.output.pieces(team, PIECE) {
            // SAFETY: the row is in the table, and this piece of the output is this thread's.
            unsafe {
                let row = self.indices.row::<u32>([0; 3])[place[0]] as usize;
                assert!(row < self.table.shape()[1]);
                let piece = &self.table.row::<f32>([row, 0, 0])[values.clone()];
                let output = self.output.address::<f32>(place).add(values.start);
                output.copy_from_nonoverlapping(piece.as_ptr(), piece.len());
            }
        }
    }
}
