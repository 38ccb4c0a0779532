//! Winograd's F(4×4, 3×3), which takes 36 multiplications for a tile of outputs in place of 144.
//!
//! A tile's 6×6 inputs and a filter's 3×3 weights are each transformed to 36 points. The sum over
//! channels is then a matrix product for each point, and its 36 results are transformed to the
//! tile's outputs. The interpolation is at 0, ±1, ±2 and infinity, as in Lavin and Gray (2016). It
//! magnifies rounding, so all is in floats, and errs less than rounding the input to halves would.
//!
//! Transformed weights would take eight times the memory, so they are made again for each block of
//! tiles. Lanes hold channels or filters, so the transforms need no shuffles.

use std::ops::Range;

use inferna_simd::{Isa, MAX_LANES};

use crate::convolution::Convolution;
use crate::matrix::{load, load_some, store};
use crate::panel::{Multiply, Scalars, WIDTH, turns};
use crate::prefetch::Prefetch;
use crate::team::{Scratch, Team, piece, pieces};
use crate::transpose::{Target, transpose};

const POINTS: usize = 36;
/// The most tiles in a row that are transposed together.
const RUN: usize = 16;
/// The pixels across such a run's input.
const SPAN: usize = 4 * RUN + 2;
/// Added to the distance between points, which would otherwise all fall in one set of the cache.
const SKEW: usize = 16;

/// A thread's state.
struct Block<'a> {
    convolution: &'a Convolution,
    /// The tiles across and down a frame.
    grid: [usize; 2],
    channels: usize,
    /// The most tiles in a block.
    height: usize,
    /// The channels that are multiplied at once.
    depth: usize,
    /// `[channels / depth][point][tile][depth]`.
    inputs: *mut f32,
    /// `[point][depth][WIDTH]`.
    panels: *mut f32,
    /// `[point][tile][WIDTH]`.
    sums: *mut f32,
    /// Pixels or weights, as vectors of channels or filters.
    staged: *mut f32,
}

pub(crate) unsafe fn run<I: Isa>(
    isa: I,
    convolution: &Convolution,
    output: *mut f32,
    team: Team<'_>,
    scratch: &mut Scratch,
) {
    let [width, height, _] = convolution.outputs();
    let grid = [width.div_ceil(4), height.div_ceil(4)];
    let tiles = grid[0] * grid[1] * convolution.frames();
    let (channels, filters) = (
        convolution.weights.shape[0] / 9,
        convolution.weights.shape[1],
    );
    // A block's inputs take about 10 MB, and transforming a weight is as much work as four tiles.
    let most = ((1 << 16) / channels).clamp(64, 128);
    // Threads that share a block each transform its input, so they share only when blocks are few.
    let share = if tiles >= 2 * team.size * most {
        filters
    } else {
        WIDTH
    };
    let shares = filters.div_ceil(share);
    let height = team.block_size(tiles, most, shares, 4);
    // Few tiles use a panel only briefly, so it must not leave L2.
    let depth = if height < 16 { 32 } else { 64 };
    let [inputs, panels, sums, staged] = scratch.parts([
        channels.div_ceil(depth) * POINTS * (height * depth + SKEW),
        POINTS * (depth * WIDTH + SKEW),
        POINTS * (height * WIDTH + SKEW),
        6 * SPAN * MAX_LANES,
    ]);
    let block = Block {
        convolution,
        grid,
        channels,
        height,
        depth,
        inputs,
        panels,
        sums,
        staged,
    };
    let mut held = None;
    for item in team.items(tiles.div_ceil(height) * shares) {
        let tiles = piece(item / shares, height, tiles);
        // SAFETY: the caller has the tensors, and these tiles of these filters are this thread's.
        unsafe {
            if held.replace(tiles.start) != Some(tiles.start) {
                block.transform_inputs(isa, tiles.clone());
            }
            for filters in pieces(piece(item % shares, share, filters), WIDTH) {
                block.multiply(isa, tiles.len(), filters.clone());
                block.transform_sums(isa, tiles.clone(), filters, output);
            }
        }
    }
}

/// Neighbours in a row of tiles.
struct Run {
    frame: usize,
    /// The first output's column and row.
    corner: [usize; 2],
    /// Their places in the block.
    tiles: Range<usize>,
}

impl Block<'_> {
    fn runs(&self, tiles: Range<usize>) -> Vec<Run> {
        let [across, down] = self.grid;
        let mut runs = Vec::new();
        let mut tile = tiles.start;
        while tile < tiles.end {
            let count = RUN.min(across - tile % across).min(tiles.end - tile);
            runs.push(Run {
                frame: tile / across / down,
                corner: [tile % across * 4, tile / across % down * 4],
                tiles: tile - tiles.start..tile - tiles.start + count,
            });
            tile += count;
        }
        runs
    }

    /// Where a point of the first tile is, for a channel.
    #[inline(always)]
    fn input(&self, channel: usize, point: usize) -> *mut f32 {
        let matrix = channel / self.depth * POINTS + point;
        let place = matrix * (self.height * self.depth + SKEW) + channel % self.depth;
        self.inputs.wrapping_add(place)
    }

    #[inline(always)]
    fn panel(&self, point: usize) -> *mut f32 {
        self.panels
            .wrapping_add(point * (self.depth * WIDTH + SKEW))
    }

    #[inline(always)]
    fn sum(&self, point: usize) -> *mut f32 {
        self.sums.wrapping_add(point * (self.height * WIDTH + SKEW))
    }

    unsafe fn transform_inputs<I: Isa>(&self, isa: I, tiles: Range<usize>) {
        let runs = self.runs(tiles);
        for channels in pieces(0..self.channels, self.depth) {
            for run in &runs {
                for channels in pieces(channels.clone(), I::LANES) {
                    // SAFETY: as in `run`.
                    unsafe {
                        self.stage_pixels(isa, run, channels.clone());
                        self.transform_pixels(isa, run.tiles.clone(), channels.start);
                    }
                }
            }
        }
    }

    /// Stages the six rows of pixels that a run reads, with their padding.
    unsafe fn stage_pixels<I: Isa>(&self, isa: I, run: &Run, channels: Range<usize>) {
        let convolution = self.convolution;
        let ([x, y, _], [width, height]) = (convolution.axes, convolution.inputs());
        let halve = usize::from(convolution.doubled);
        let span = 4 * run.tiles.len() + 2;
        // Of the span, these are not padding. The first is at `left` in the input.
        let start = x.padding.saturating_sub(run.corner[0]).min(span);
        let end = (width + x.padding).saturating_sub(run.corner[0]).min(span);
        let left = run.corner[0].saturating_sub(x.padding);
        // Lanes past the last channel repeat it, and are never multiplied.
        let planes: [*const f32; MAX_LANES] = std::array::from_fn(|lane| {
            convolution.plane(run.frame, (channels.start + lane).min(channels.end - 1))
        });
        for index in 0..6 {
            let row = (run.corner[1] + index).wrapping_sub(y.padding);
            // SAFETY: the pixels that are read are within the planes, and a span fits its row.
            unsafe {
                let to = self.staged.add(index * SPAN * I::LANES);
                let pixel = |place: usize| to.add(place * I::LANES);
                if row >= height || start >= end {
                    to.write_bytes(0, span * I::LANES);
                    continue;
                }
                let (first, last) = (left >> halve, (left + end - start - 1) >> halve);
                let offset = first + (row >> halve) * convolution.input.strides[1] / 4;
                let rows = planes.map(|plane| plane.add(offset));
                transpose(
                    isa,
                    &rows[..I::LANES],
                    last + 1 - first,
                    Target::new(pixel(start), I::LANES),
                );
                if convolution.doubled {
                    for place in (1..end - start).rev() {
                        let from = pixel(start + (left + place) / 2 - first);
                        pixel(start + place).copy_from(from, I::LANES);
                    }
                }
                for place in (0..start).chain(end..span) {
                    pixel(place).write_bytes(0, I::LANES);
                }
            }
        }
    }

    #[inline(never)]
    #[expect(clippy::needless_range_loop, reason = "the indices are also offsets")]
    unsafe fn transform_pixels<I: Isa>(&self, isa: I, tiles: Range<usize>, channel: usize) {
        let (to, stride) = (self.input(channel, 0), self.height * self.depth + SKEW);
        let (staged, depth) = (self.staged, self.depth);
        // SAFETY: the pixels are staged, and the block has these tiles.
        isa.run(
            #[inline(always)]
            move || unsafe {
                let mut six = [isa.floats(0.0); 6];
                // Neighbouring tiles share two columns, so columns are transformed first, in place.
                for column in 0..4 * tiles.len() + 2 {
                    for row in 0..6 {
                        six[row] = load(isa, staged.add((row * SPAN + column) * I::LANES));
                    }
                    six = of_inputs(isa, six);
                    for row in 0..6 {
                        store(isa, six[row], staged.add((row * SPAN + column) * I::LANES));
                    }
                }
                for row in 0..6 {
                    for (index, tile) in tiles.clone().enumerate() {
                        for column in 0..6 {
                            six[column] = load(
                                isa,
                                staged.add((row * SPAN + 4 * index + column) * I::LANES),
                            );
                        }
                        six = of_inputs(isa, six);
                        for column in 0..6 {
                            store(
                                isa,
                                six[column],
                                to.add((6 * row + column) * stride + tile * depth),
                            );
                        }
                    }
                }
            },
        );
    }

    unsafe fn multiply<I: Isa>(&self, isa: I, tiles: usize, filters: Range<usize>) {
        let weights = &self.convolution.weights;
        for channels in pieces(0..self.channels, self.depth) {
            // SAFETY: as in `run`.
            unsafe {
                for some in pieces(filters.clone(), I::LANES) {
                    for few in pieces(channels.clone(), 32) {
                        let staged = Target::new(self.staged, I::LANES);
                        weights.transposed(isa, some.clone(), 9 * few.start..9 * few.end, staged);
                        let place =
                            (few.start - channels.start) * WIDTH + some.start - filters.start;
                        self.transform_weights(isa, few.len(), place);
                    }
                }
                let next = 9 * channels.end..9 * self.channels.min(channels.end + self.depth);
                let mut coming = [Prefetch::new(
                    weights,
                    filters.clone(),
                    next,
                    POINTS * turns(tiles, channels.len()),
                )];
                for point in 0..POINTS {
                    Multiply {
                        left: Scalars::rows(self.input(channels.start, point), self.depth),
                        panel: self.panel(point),
                        sums: self.sum(point),
                        rows: tiles,
                        depth: channels.len(),
                        columns: filters.len(),
                        resume: channels.start > 0,
                        coming: &mut coming,
                    }
                    .of_floats(isa);
                }
            }
        }
    }

    /// Transforms the staged weights of some channels, to this place in each panel.
    #[inline(never)]
    #[expect(clippy::needless_range_loop, reason = "the indices are also offsets")]
    unsafe fn transform_weights<I: Isa>(&self, isa: I, channels: usize, place: usize) {
        let (staged, to, stride) = (self.staged, self.panels, self.depth * WIDTH + SKEW);
        // SAFETY: the weights are staged, and the panels have these rows.
        isa.run(
            #[inline(always)]
            move || unsafe {
                for channel in 0..channels {
                    let mut columns = [[isa.floats(0.0); 6]; 3];
                    for column in 0..3 {
                        let top = staged.add((9 * channel + column) * I::LANES);
                        let (middle, bottom) = (top.add(3 * I::LANES), top.add(6 * I::LANES));
                        columns[column] =
                            of_weights(isa, [load(isa, top), load(isa, middle), load(isa, bottom)]);
                    }
                    let mut to = to.add(place + channel * WIDTH);
                    for row in 0..6 {
                        for point in
                            of_weights(isa, [columns[0][row], columns[1][row], columns[2][row]])
                        {
                            store(isa, point, to);
                            to = to.wrapping_add(stride);
                        }
                    }
                }
            },
        );
    }

    unsafe fn transform_sums<I: Isa>(
        &self,
        isa: I,
        tiles: Range<usize>,
        filters: Range<usize>,
        output: *mut f32,
    ) {
        let convolution = self.convolution;
        let [width, height, _] = convolution.outputs();
        for run in self.runs(tiles) {
            let [left, top] = run.corner;
            let (first, stride) = convolution.place_of(run.frame);
            for some in pieces(filters.clone(), I::LANES) {
                // SAFETY: as in `run`. Only pixels within the output are written.
                unsafe {
                    self.stage_outputs(
                        isa,
                        run.tiles.clone(),
                        some.clone(),
                        some.start - filters.start,
                    );
                    for row in 0..4.min(height - top) {
                        let pixels: [*const f32; 4 * RUN] = std::array::from_fn(|pixel| {
                            self.staged
                                .add((row * SPAN + pixel) * I::LANES)
                                .cast_const()
                        });
                        let place = first + some.start * stride + (top + row) * width + left;
                        let to = Target {
                            data: output.add(place),
                            stride,
                            addend: convolution
                                .residual
                                .map_or(std::ptr::null(), |values| values.add(place)),
                        };
                        transpose(
                            isa,
                            &pixels[..(width - left).min(4 * run.tiles.len())],
                            some.len(),
                            to,
                        );
                    }
                }
            }
        }
    }

    /// Stages the four rows of a run's outputs, from this column of the sums.
    #[inline(never)]
    #[expect(clippy::needless_range_loop, reason = "the indices are also offsets")]
    unsafe fn stage_outputs<I: Isa>(
        &self,
        isa: I,
        tiles: Range<usize>,
        filters: Range<usize>,
        place: usize,
    ) {
        let (staged, sums, stride) = (self.staged, self.sums, self.height * WIDTH + SKEW);
        // SAFETY: the block has these tiles, and the bias these filters.
        isa.run(
            #[inline(always)]
            move || unsafe {
                let bias = match self.convolution.bias {
                    Some(bias) => load_some(isa, bias.add(filters.start), filters.len()),
                    None => isa.floats(0.0),
                };
                for (index, tile) in tiles.enumerate() {
                    let mut from = sums.add(tile * WIDTH + place);
                    let mut six = [isa.floats(0.0); 6];
                    let mut rows = [[isa.floats(0.0); 4]; 6];
                    for row in 0..6 {
                        for column in 0..6 {
                            six[column] = load(isa, from);
                            from = from.wrapping_add(stride);
                        }
                        rows[row] = of_sums(isa, six);
                    }
                    for column in 0..4 {
                        for row in 0..6 {
                            six[row] = rows[row][column];
                        }
                        let four = of_sums(isa, six);
                        for row in 0..4 {
                            store(
                                isa,
                                four[row] + bias,
                                staged.add((row * SPAN + 4 * index + column) * I::LANES),
                            );
                        }
                    }
                }
            },
        );
    }
}

#[inline(always)]
fn of_inputs<I: Isa>(isa: I, [a, b, c, d, e, f]: [I::Floats; 6]) -> [I::Floats; 6] {
    let (two, four, less_four) = (isa.floats(2.0), isa.floats(4.0), isa.floats(-4.0));
    let (even, odd) = (isa.mul_add(less_four, c, e), isa.mul_add(less_four, b, d));
    let (far_even, far_odd) = (e - c, two * (d - b));
    [
        isa.mul_add(four, a - c, far_even),
        even + odd,
        even - odd,
        far_even + far_odd,
        far_even - far_odd,
        isa.mul_add(four, b - d, f - d),
    ]
}

/// A polynomial's values at the points. Their divisors are left to [`of_sums`], which runs less.
#[inline(always)]
fn of_weights<I: Isa>(isa: I, [a, b, c]: [I::Floats; 3]) -> [I::Floats; 6] {
    let (even, far_even) = (a + c, isa.mul_add(isa.floats(4.0), c, a));
    let far = [
        isa.mul_add(isa.floats(2.0), b, far_even),
        isa.mul_add(isa.floats(-2.0), b, far_even),
    ];
    [a, even + b, even - b, far[0], far[1], c]
}

#[inline(always)]
fn of_sums<I: Isa>(isa: I, [a, b, c, d, e, f]: [I::Floats; 6]) -> [I::Floats; 4] {
    let sixth = isa.floats(-1.0 / 6.0);
    let (even, odd, far_even, far_odd) = ((b + c) * sixth, (b - c) * sixth, d + e, d - e);
    [
        isa.mul_add(
            isa.floats(0.25),
            a,
            isa.mul_add(isa.floats(1.0 / 24.0), far_even, even),
        ),
        isa.mul_add(isa.floats(1.0 / 12.0), far_odd, odd),
        isa.mul_add(isa.floats(1.0 / 6.0), far_even, even),
        isa.mul_add(isa.floats(1.0 / 3.0), far_odd, odd) + f,
    ]
}
