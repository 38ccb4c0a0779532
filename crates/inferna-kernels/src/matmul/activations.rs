//! Quantized activations. A column is cut into spans of 256 values, and those into runs of 32.

use crate::isa::Isa;

pub(super) const RUN: usize = 32;
pub(super) const RUNS: usize = 8;
pub(super) const SPAN: usize = RUNS * RUN;

/// An integer within plus or minus 2^22 that is added to this float's bits is added to its value.
/// So a dot product that starts from them needs no conversion.
const ORIGIN: f32 = 12_582_912.0;

/// Multiplies a dot product that started from [`ByteSpan::start`].
#[derive(Clone, Copy)]
pub(super) struct Scale<I: Isa>(I::Floats, I::Floats);

impl<I: Isa> Scale<I> {
    #[inline(always)]
    pub fn new(isa: I, scale: I::Floats) -> Self {
        Self(scale, scale * isa.floats(-ORIGIN))
    }

    #[inline(always)]
    pub fn apply(self, isa: I, dots: I::Ints) -> I::Floats {
        isa.mul_add(isa.with_bits(dots), self.0, self.1)
    }
}

/// A span of signed bytes, in blocks that each have a scale.
pub(super) trait ByteSpan {
    /// Runs in a block.
    const RUNS: usize;

    fn fours(&self) -> &[[i32; RUN / 4]; RUNS];
    /// What a block's dot product starts from. It takes back the offset that made the weights
    /// unsigned.
    fn start(&self, block: usize) -> i32;
    fn scale(&self, block: usize) -> f32;
}

/// A scale for each run, as in ggml's Q8_0.
#[repr(C, align(64))]
pub(super) struct Bytes32 {
    fours: [[i32; RUN / 4]; RUNS],
    starts: [i32; RUNS],
    scales: [f32; RUNS],
}

/// One scale, as in ggml's Q8_K, so that the weights' own scales can be applied in integers.
#[repr(C, align(64))]
pub(super) struct Bytes256 {
    fours: [[i32; RUN / 4]; RUNS],
    /// The sums of each 16 values, and of each 32. Of each four, the first and third make a pair of
    /// 16-bit integers, and then the second and fourth.
    pub sums_of_16: [i32; 8],
    pub sums_of_32: [i32; 4],
    start: i32,
    pub scale: f32,
}

/// Values of 16 bits, with a scale for each run.
#[repr(C)]
pub(super) struct Words32 {
    pub pairs: [[i32; RUN / 2]; RUNS],
    pub scales: [f32; RUNS],
}

impl ByteSpan for Bytes32 {
    const RUNS: usize = 1;

    #[inline(always)]
    fn fours(&self) -> &[[i32; RUN / 4]; RUNS] {
        &self.fours
    }

    #[inline(always)]
    fn start(&self, block: usize) -> i32 {
        self.starts[block]
    }

    #[inline(always)]
    fn scale(&self, block: usize) -> f32 {
        self.scales[block]
    }
}

impl ByteSpan for Bytes256 {
    const RUNS: usize = RUNS;

    #[inline(always)]
    fn fours(&self) -> &[[i32; RUN / 4]; RUNS] {
        &self.fours
    }

    #[inline(always)]
    fn start(&self, _: usize) -> i32 {
        self.start
    }

    #[inline(always)]
    fn scale(&self, _: usize) -> f32 {
        self.scale
    }
}

impl Bytes32 {
    /// For weights that have `offset` added to them.
    #[inline(always)]
    pub fn fill<I: Isa>(&mut self, isa: I, values: &[f32], offset: i32) {
        let runs = values.as_chunks::<RUN>().0;
        let mut factors = [0.0; RUNS];
        for (bound, values) in factors.iter_mut().zip(runs) {
            *bound = largest_size(isa, values);
        }
        for (scale, factor) in self.scales.iter_mut().zip(&mut factors) {
            (*scale, *factor) = scales(*factor, 127.0);
        }
        for (run, values) in runs.iter().enumerate().take(RUNS) {
            let [low, high] = round_to_bytes(isa, values, factors[run], &mut self.fours[run]);
            self.starts[run] = start(offset, low + high);
        }
    }
}

impl Bytes256 {
    /// The offset of the weights in a panel.
    pub const OFFSET: i32 = 128;

    #[inline(always)]
    pub fn fill<I: Isa>(&mut self, isa: I, values: &[f32]) {
        let (scale, factor) = scales(largest_size(isa, &values[..SPAN]), 127.0);
        let (mut halves, mut wholes) = ([[0; 2]; RUNS], [0; RUNS]);
        for (run, values) in values[..SPAN].as_chunks().0.iter().enumerate() {
            halves[run] = round_to_bytes(isa, values, factor, &mut self.fours[run]);
            wholes[run] = halves[run][0] + halves[run][1];
        }
        pair_up(halves.as_flattened(), &mut self.sums_of_16);
        pair_up(&wholes, &mut self.sums_of_32);
        (self.start, self.scale) = (start(Self::OFFSET, wholes.iter().sum()), scale);
    }
}

impl Words32 {
    #[inline(always)]
    pub fn fill<I: Isa>(&mut self, isa: I, values: &[f32]) {
        for (run, values) in values.as_chunks().0.iter().enumerate().take(RUNS) {
            let (scale, factor) = scales(largest_size(isa, values.as_slice()), 32767.0);
            (self.pairs[run], self.scales[run]) = (round_to_words(isa, values, factor), scale);
        }
    }
}

#[inline(always)]
fn start(offset: i32, sum: i32) -> i32 {
    ORIGIN.to_bits() as i32 - offset * sum
}

#[inline(always)]
fn pair_up(sums: &[i32], pairs: &mut [i32]) {
    for (&[a, b, c, d], pairs) in sums.as_chunks().0.iter().zip(pairs.as_chunks_mut().0) {
        *pairs = [(a & 0xFFFF) | (c << 16), (b & 0xFFFF) | (d << 16)];
    }
}

/// The scale that takes `bound` to `top`, and its inverse.
#[inline(always)]
pub(super) fn scales(bound: f32, top: f32) -> (f32, f32) {
    (bound / top, if bound > 1e-33 { top / bound } else { 0.0 })
}

/// Compared as integers, so that a NaN is the largest, and reaches the results.
#[inline(always)]
pub(super) fn largest_size<I: Isa>(isa: I, values: &[f32]) -> f32 {
    let mut largest = isa.ints(0);
    for values in isa.vectors(values) {
        largest = isa.max_ints(largest, isa.bits(isa.load(values)) & isa.ints(i32::MAX));
    }
    f32::from_bits(isa.largest_int(largest) as u32)
}

/// Returns the sums of the first 16 and of the second.
#[inline(always)]
fn round_to_bytes<I: Isa>(
    isa: I,
    values: &[f32; RUN],
    factor: f32,
    fours: &mut [i32; RUN / 4],
) -> [i32; 2] {
    let mut bytes = [0; RUN];
    for (bytes, values) in isa
        .vectors_mut(&mut bytes)
        .iter_mut()
        .zip(isa.vectors(values))
    {
        *bytes = isa.to_i8(isa.round(isa.load(values) * isa.floats(factor)));
    }
    // SAFETY: any bytes are valid integers.
    *fours = unsafe { std::mem::transmute::<[i8; RUN], [i32; RUN / 4]>(bytes) };
    let mut sums = [-16 * 128; 2];
    for (sum, bytes) in sums.iter_mut().zip(bytes.as_chunks::<16>().0) {
        // Unsigned bytes have an instruction for this, which the compiler finds.
        *sum += bytes
            .iter()
            .map(|&byte| i32::from(byte as u8 ^ 0x80))
            .sum::<i32>();
    }
    sums
}

#[inline(always)]
pub(super) fn round_to_words<I: Isa>(isa: I, values: &[f32; RUN], factor: f32) -> [i32; RUN / 2] {
    let mut words = [0; RUN];
    for (words, values) in isa
        .vectors_mut(&mut words)
        .iter_mut()
        .zip(isa.vectors(values))
    {
        *words = isa.to_i16(isa.round(isa.load(values) * isa.floats(factor)));
    }
    // SAFETY: any bytes are valid integers.
    unsafe { std::mem::transmute::<[i16; RUN], [i32; RUN / 2]>(words) }
}
