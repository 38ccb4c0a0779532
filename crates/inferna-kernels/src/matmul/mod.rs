//! Products (GEMM and GEMV) of quantized weights and columns of float activations.
//!
//! A group of rows, one for each lane, is interleaved a few values at a time. Four bytes of a
//! column are broadcast against a vector of it, and no sum ever crosses lanes.
//!
//! This file is the driver, which knows no instruction set and no format. It has the columns
//! quantized, groups them by expert, and divides the rows among the threads.

mod activations;
mod codes;
mod direct;
mod dot;
mod formats;
mod kernel;
mod panel;
mod prefetch;
mod repack;
mod winograd;

use std::ops::Range;

pub(crate) use self::kernel::{Kernel, kernel};
pub(crate) use self::repack::{padded_bytes, repack};
use crate::team::Team;
use crate::tensor::Tensor;

/// Reading a weight from memory takes about as long as multiplying this many columns by it.
const READ_COST: usize = 8;
/// A thread takes no less work at a time than to read this many bytes.
const LEAST_BYTES: usize = 192 << 10;
/// Kernels are fastest on a multiple of this many groups.
const GROUPS: usize = 4;
/// The work space is aligned to a cache line.
const LINE: usize = 64;

/// `MUL_MAT`, or with `experts` `MUL_MAT_ID`, of repacked weights.
pub(crate) struct Product<'a> {
    pub weights: Tensor<'a>,
    pub input: Tensor<'a>,
    /// For each token, the matrices that it uses.
    pub experts: Option<Tensor<'a>>,
    pub output: Tensor<'a>,
}

/// A column of the output, and where it comes from.
#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord)]
struct Column {
    matrix: u32,
    output: u32,
    input: u32,
}

/// Some groups of rows of one matrix, and all the columns that use it.
pub(crate) struct Task<'a> {
    /// The matrix's first group.
    weights: *const u8,
    width: usize,
    rows: usize,
    groups: Range<usize>,
    columns: &'a [Column],
    /// The quantized input: the first span of each of `inputs` columns, then the second, and so on.
    spans: *const u8,
    inputs: usize,
    output: *mut f32,
}

impl Product<'_> {
    /// How many columns use each matrix, on average.
    pub fn columns_per_matrix(&self) -> usize {
        self.output.rows() / self.weights.shape()[2]
    }

    pub fn work_bytes(&self, kernel: &dyn Kernel) -> usize {
        let layout = kernel.layout();
        self.input.rows() * self.input.width().div_ceil(layout.span) * layout.span_bytes + LINE
    }

    /// In the order of their matrices.
    ///
    /// # Safety
    /// The tensors have their data.
    unsafe fn columns(&self) -> Vec<Column> {
        let column = |matrix, output: usize, input: usize| Column {
            matrix,
            output: output as u32,
            input: input as u32,
        };
        let Some(experts) = self.experts else {
            return Vec::from_iter((0..self.output.rows()).map(|index| column(0, index, index)));
        };
        // A token has one input for all its experts, or one for each.
        let ([_, inputs, tokens, _], used) = (self.input.shape(), experts.width());
        let mut columns = Vec::with_capacity(tokens * used);
        for token in 0..tokens {
            // SAFETY: each token has a row.
            for (index, &expert) in unsafe { experts.row([token, 0, 0]) }.iter().enumerate() {
                assert!((expert as usize) < self.weights.shape()[2]);
                columns.push(column(
                    expert,
                    token * used + index,
                    token * inputs + index % inputs,
                ));
            }
        }
        columns.sort_unstable();
        columns
    }

    /// It has one barrier.
    ///
    /// # Safety
    /// The weights were repacked for this kernel, the tensors have their data, and the whole team
    /// makes this call.
    pub unsafe fn run(&self, kernel: &dyn Kernel, team: &Team) {
        assert!(team.work_bytes >= self.work_bytes(kernel));
        let spans = team
            .work
            .cast::<u8>()
            .map_addr(|at| at.next_multiple_of(LINE));
        // SAFETY: the caller's promise.
        let columns = unsafe {
            self.quantize(kernel, team, spans);
            self.columns()
        };

        let [width, rows, ..] = self.weights.shape();
        let group_rows = kernel.layout().group_rows;
        let (groups, group_bytes) = (rows.div_ceil(group_rows), group_rows * self.weights.0.nb[1]);
        let matrices = || columns.chunk_by(|a, b| a.matrix == b.matrix);
        let unit = match groups * matrices().count() >= 2 * GROUPS * team.size() {
            true => GROUPS,
            false => 1,
        };
        let units = groups.div_ceil(unit);
        let unit_cost = |columns: &[Column]| READ_COST + columns.len();
        let total = units * matrices().map(unit_cost).sum::<usize>();
        for share in team.guided_chunks(total, READ_COST * LEAST_BYTES / (unit * group_bytes)) {
            let mut before = 0;
            for columns in matrices() {
                let cost = unit_cost(columns);
                let group = |at: usize| groups.min(at.saturating_sub(before).div_ceil(cost) * unit);
                let offset = columns[0].matrix as usize * groups * group_bytes;
                let task = Task {
                    weights: self.weights.0.data.wrapping_byte_add(offset).cast(),
                    width,
                    rows,
                    groups: group(share.start)..group(share.end),
                    columns,
                    spans,
                    inputs: self.input.rows(),
                    output: self.output.0.data.cast(),
                };
                if !task.groups.is_empty() {
                    // SAFETY: the input is quantized, and no other thread has these groups.
                    unsafe { kernel.multiply(&task) };
                }
                before += units * cost;
            }
        }
    }

    /// # Safety
    /// The input has its data, and `spans` room for it.
    unsafe fn quantize(&self, kernel: &dyn Kernel, team: &Team, spans: *mut u8) {
        let (layout, inputs) = (kernel.layout(), self.input.rows());
        let each = self.input.width().div_ceil(layout.span);
        let share = team.static_chunk(inputs * each);
        for column in share.start / each..share.end.div_ceil(each) {
            // SAFETY: the column is in the input.
            let values = unsafe { self.input.row(self.input.place(column)) };
            for (span, values) in values.chunks(layout.span).enumerate() {
                if share.contains(&(column * each + span)) {
                    let offset = (span * inputs + column) * layout.span_bytes;
                    // SAFETY: this place in the work space is this thread's.
                    unsafe { kernel.quantize(values, spans.add(offset)) };
                }
            }
        }
    }
}
