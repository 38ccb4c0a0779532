//! Convolution in two or three dimensions. Patches are gathered only a panel at a time.

use std::ops::Range;

use inferna_simd::Isa;

use crate::matrix::{Format, View};
use crate::panel::WIDTH;
use crate::strips::Strips;
use crate::team::{Scratch, Team};
use crate::winograd;

/// A convolution along one dimension.
#[derive(Debug, Clone, Copy)]
pub struct Axis {
    /// The kernel's size.
    pub taps: usize,
    /// From an output's first tap to the next output's.
    pub stride: usize,
    /// The zeros at each end.
    pub padding: usize,
    /// From a tap to the next.
    pub dilation: usize,
}

impl Axis {
    /// The outputs for this many inputs.
    pub fn outputs(self, inputs: usize) -> usize {
        (inputs + 2 * self.padding - self.dilation * (self.taps - 1) - 1) / self.stride + 1
    }

    /// What a tap of an output reads. In the padding it is past any end.
    #[inline(always)]
    fn input(self, output: usize, tap: usize) -> usize {
        (output * self.stride + tap * self.dilation).wrapping_sub(self.padding)
    }
}

/// `output[image][filter][z][y][x]`.
#[derive(Debug, Clone, Copy)]
pub struct Convolution {
    /// `[x, y, z, channel]`, with no gaps along x.
    pub input: View,
    /// How many inputs there are, and the bytes from one to the next.
    pub images: (usize, usize),
    /// The input is first doubled along x and y, by repeating each value.
    pub doubled: bool,
    /// `[taps along x, y and z, and channels; filters]`, of floats or halves, with no gaps.
    pub weights: View,
    /// Along x, y and z. The last has no padding.
    pub axes: [Axis; 3],
    /// A value to add for each filter.
    pub bias: Option<*const f32>,
    /// Values to add, laid out as the output is.
    pub residual: Option<*const f32>,
}

impl Convolution {
    /// The output's size along x, y and z.
    pub fn outputs(&self) -> [usize; 3] {
        let [width, height] = self.inputs();
        let [x, y, z] = self.axes;
        [
            x.outputs(width),
            y.outputs(height),
            z.outputs(self.input.shape[2]),
        ]
    }

    pub(crate) fn inputs(&self) -> [usize; 2] {
        [0, 1].map(|axis| self.input.shape[axis] << usize::from(self.doubled))
    }

    /// The output's planes of one filter, in all the images.
    pub(crate) fn frames(&self) -> usize {
        self.images.0 * self.outputs()[2]
    }

    /// Where a frame's first filter is in the output, and the floats from a filter to the next.
    pub(crate) fn place_of(&self, frame: usize) -> (usize, usize) {
        let [width, height, depth] = self.outputs();
        let planes = frame / depth * depth * self.weights.shape[1] + frame % depth;
        (planes * width * height, depth * width * height)
    }

    /// A frame is a flat convolution, whose channels are each tap along z of each real channel.
    pub(crate) fn plane(&self, frame: usize, channel: usize) -> *const f32 {
        let z = self.axes[2];
        let depth = z.outputs(self.input.shape[2]);
        let place = [
            0,
            0,
            z.input(frame % depth, channel % z.taps),
            channel / z.taps,
        ];
        let first: *const f32 = self.input.at(place);
        first.wrapping_byte_add(frame / depth * self.images.1)
    }

    pub(crate) unsafe fn run<I: Isa>(
        &self,
        isa: I,
        output: *mut f32,
        team: Team<'_>,
        scratch: &mut Scratch,
    ) {
        assert!(
            matches!(self.weights.format, Format::F32 | Format::F16) && self.axes[2].padding == 0
        );
        let is_plain = |axis: &Axis| (axis.taps, axis.stride, axis.dilation) == (3, 1, 1);
        let [width, height, _] = self.outputs();
        // With fewer pixels, transforming the weights would cost more than it saves.
        if self.axes[..2].iter().all(is_plain) && width * height >= 48 {
            // SAFETY: the caller's promise.
            return unsafe { winograd::run(isa, self, output, team, scratch) };
        }
        let strips = Strips {
            batch: self.frames(),
            left: &|_| self.weights,
            // SAFETY: the input has these pixels, and the panel has room.
            pack: &|frame, pixels, part, panel| unsafe {
                self.gather(isa, frame, pixels, part, panel)
            },
            right: None,
            columns: width * height,
            output,
            place: &|frame| self.place_of(frame),
            row_bias: self.bias,
            column_bias: None,
            residual: self.residual,
        };
        // SAFETY: the caller's promise.
        unsafe { strips.run(isa, team, scratch) }
    }

    /// Writes a panel: for each weight in `part` of a filter, what it meets at each of the pixels.
    unsafe fn gather<I: Isa>(
        &self,
        isa: I,
        frame: usize,
        pixels: Range<usize>,
        part: Range<usize>,
        panel: *mut f32,
    ) {
        let ([x, y, _], [width, height]) = (self.axes, self.inputs());
        let (taps, across) = (x.taps * y.taps, self.outputs()[0]);
        let halve = usize::from(self.doubled);
        for tap in 0..taps {
            let offsets = Vec::from_iter(pixels.clone().map(|pixel| {
                let column = x.input(pixel % across, tap % x.taps);
                let row = y.input(pixel / across, tap / x.taps);
                (column < width && row < height)
                    .then(|| (column >> halve) + (row >> halve) * self.input.strides[1] / 4)
            }));
            let is_run = |&first: &usize| {
                (first..)
                    .zip(&offsets)
                    .all(|(wanted, &offset)| offset == Some(wanted))
            };
            let run = offsets[0].filter(is_run);
            let first = part.start + (tap + taps - part.start % taps) % taps;
            for weight in (first..part.end).step_by(taps) {
                let plane = self.plane(frame, weight / taps);
                // SAFETY: the offsets are within a plane, and the panel has this row.
                unsafe {
                    let to = panel.add((weight - part.start) * WIDTH);
                    if let Some(first) = run {
                        for line in 0..=WIDTH / 16 {
                            let later = plane.wrapping_byte_add(4 * self.input.strides[3]);
                            isa.prefetch(later.wrapping_add(first + 16 * line).cast());
                        }
                        to.copy_from_nonoverlapping(plane.add(first), offsets.len());
                    } else {
                        for (index, offset) in offsets.iter().enumerate() {
                            *to.add(index) = offset.map_or(0.0, |offset| *plane.add(offset));
                        }
                    }
                }
            }
        }
    }
}
