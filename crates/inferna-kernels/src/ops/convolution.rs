//! The short causal convolution of recurrent layers, and the copy that prepares its input.
//!
//! A channel's row has its last few values and then the new ones. The layers on either side have a
//! row for each token, so both operations transpose, a square of lanes at a time.

use crate::isa::math::transpose;
use crate::isa::{Isa, MAX_LANES};
use crate::team::Team;
use crate::tensor::Tensor;

/// The only length of filter that we take. Mamba and the gated delta layers all have it.
const TAPS: usize = 4;

/// `CONCAT` of each channel's history and a transposed view of the tokens.
pub(super) struct Window<'a> {
    history: Tensor<'a>,
    tokens: Tensor<'a>,
    output: Tensor<'a>,
}

/// `SSM_CONV`.
pub(super) struct Convolution<'a> {
    window: Tensor<'a>,
    filters: Tensor<'a>,
    output: Tensor<'a>,
}

/// This thread's blocks of channels: the first of each, and its sequence.
fn blocks(team: &Team, window: Tensor<'_>, lanes: usize) -> impl Iterator<Item = (usize, usize)> {
    let [_, channels, sequences, _] = window.shape();
    let blocks = team.static_chunk(sequences * channels / lanes);
    blocks.map(move |block| (block * lanes % channels, block * lanes / channels))
}

fn is_window(tensor: Tensor<'_>) -> bool {
    let [_, channels, _, batches] = tensor.shape();
    tensor.has_float_rows() && channels.is_multiple_of(MAX_LANES) && batches == 1
}

impl<'a> Window<'a> {
    pub fn read(op: Tensor<'a>) -> Option<Self> {
        let (history, tokens) = (op.source(0)?, op.source(1)?);
        let suits = op.0.op_params[0] == 0
            && [op, history].into_iter().all(is_window)
            && history.width() == TAPS - 1
            && tokens.0.nb[1] == size_of::<f32>();
        suits.then_some(Self {
            history,
            tokens,
            output: op,
        })
    }

    /// # Safety
    /// The tensors have their data.
    pub unsafe fn run<I: Isa>(&self, isa: I, team: &Team) {
        let (count, stride) = (self.tokens.width(), self.tokens.0.nb[0]);
        let (history_row, row) = (self.history.0.nb[1], self.output.0.nb[1]);
        for (channel, sequence) in blocks(team, self.output, I::LANES) {
            let place = [channel, sequence, 0];
            let history = self.history.address::<[f32; TAPS - 1]>(place);
            let (tokens, output) = (
                self.tokens.address::<f32>(place),
                self.output.address::<f32>(place),
            );
            isa.run(
                #[inline(always)]
                // SAFETY: all is within the shapes, and these rows of the output are this thread's.
                move || unsafe {
                    let whole = count / I::LANES * I::LANES;
                    for first in (0..whole).step_by(I::LANES) {
                        let mut square = [isa.floats(0.0); MAX_LANES];
                        for (token, vector) in (first..).zip(&mut square[..I::LANES]) {
                            *vector = isa.load(&*tokens.byte_add(token * stride).cast());
                        }
                        transpose(isa, &mut square);
                        for (lane, &vector) in square[..I::LANES].iter().enumerate() {
                            *output.byte_add(lane * row).add(TAPS - 1 + first).cast() =
                                isa.store(vector);
                        }
                    }
                    for lane in 0..I::LANES {
                        let output = output.byte_add(lane * row);
                        *output.cast() = *history.byte_add(lane * history_row);
                    }
                    for token in whole..count {
                        for lane in 0..I::LANES {
                            *output.byte_add(lane * row).add(TAPS - 1 + token) =
                                *tokens.byte_add(token * stride).add(lane);
                        }
                    }
                },
            );
        }
    }
}

impl<'a> Convolution<'a> {
    pub fn read(op: Tensor<'a>) -> Option<Self> {
        let (window, filters) = (op.source(0)?, op.source(1)?);
        let suits = is_window(window) && filters.has_float_rows() && filters.width() == TAPS;
        (suits && op.has_float_rows()).then_some(Self {
            window,
            filters,
            output: op,
        })
    }

    /// # Safety
    /// The tensors have their data.
    pub unsafe fn run<I: Isa>(&self, isa: I, team: &Team) {
        let (count, stride) = (self.output.shape()[1], self.output.0.nb[1]);
        let (filter_row, row) = (self.filters.0.nb[1], self.window.0.nb[1]);
        for (channel, sequence) in blocks(team, self.window, I::LANES) {
            let window = self.window.address::<f32>([channel, sequence, 0]);
            let filters = self.filters.address::<[f32; TAPS]>([channel, 0, 0]);
            let output = self
                .output
                .address::<f32>([0, sequence, 0])
                .wrapping_add(channel);
            isa.run(
                #[inline(always)]
                // SAFETY: all is within the shapes, and these channels of the output are this
                // thread's.
                move || unsafe {
                    let whole = count / I::LANES * I::LANES;
                    for first in (0..whole).step_by(I::LANES) {
                        let mut square = [isa.floats(0.0); MAX_LANES];
                        for (lane, sum) in square[..I::LANES].iter_mut().enumerate() {
                            for (tap, &weight) in
                                (*filters.byte_add(lane * filter_row)).iter().enumerate()
                            {
                                let values = window.byte_add(lane * row).add(first + tap);
                                *sum = *sum + isa.load(&*values.cast()) * isa.floats(weight);
                            }
                        }
                        transpose(isa, &mut square);
                        for (token, &sums) in (first..).zip(&square[..I::LANES]) {
                            *output.byte_add(token * stride).cast() = isa.store(sums);
                        }
                    }
                    // These are summed in the same order, so a batch's size changes no bit.
                    for token in whole..count {
                        for lane in 0..I::LANES {
                            let values =
                                *window.byte_add(lane * row).add(token).cast::<[f32; TAPS]>();
                            let mut sum = 0.0;
                            for (value, weight) in
                                values.iter().zip(*filters.byte_add(lane * filter_row))
                            {
                                sum += value * weight;
                            }
                            *output.byte_add(token * stride).add(lane) = sum;
                        }
                    }
                },
            );
        }
    }
}
