//! Tensors in memory, and the reading of their values as floats.

use std::ffi::c_void;

use inferna_simd::{Isa, MAX_LANES};

/// Writes this many floats from whole blocks.
pub type Dequantize = unsafe extern "C" fn(*const c_void, *mut f32, i64);

/// How values are stored.
#[derive(Debug, Clone, Copy)]
pub enum Format {
    /// Single precision.
    F32,
    /// Half precision.
    F16,
    /// The upper half of a single.
    Bf16,
    /// Blocks of this many values, which divides 256.
    Quantized(usize, Dequantize),
}

/// A tensor whose first dimension is the innermost. It holds floats unless its user says otherwise.
#[derive(Debug, Clone, Copy)]
pub struct View {
    /// Its first value.
    pub data: *const u8,
    /// How its values are stored.
    pub format: Format,
    /// In values.
    pub shape: [usize; 4],
    /// In bytes. That of a quantized first dimension is a block's.
    pub strides: [usize; 4],
}

impl View {
    #[inline(always)]
    pub(crate) fn at<T>(&self, [a, b, c, d]: [usize; 4]) -> *const T {
        let [first, second, third, fourth] = self.strides;
        let offset = a * first + b * second + c * third + d * fourth;
        self.data.wrapping_add(offset).cast()
    }

    /// The same, with a stride of 0 along each dimension of one value, which then repeats.
    pub(crate) fn broadcast(mut self) -> Self {
        for (stride, size) in self.strides.iter_mut().zip(self.shape) {
            *stride *= usize::from(size > 1);
        }
        self
    }

    /// The matrix for a place in a batch of `shape`. Neighbours share one if there are fewer here.
    pub(crate) fn matrix(self, index: usize, shape: [usize; 4]) -> Self {
        let third = index % shape[2] / (shape[2] / self.shape[2]);
        let fourth = index / shape[2] / (shape[3] / self.shape[3]);
        let data = self.at([0, 0, third, fourth]);
        Self { data, ..self }
    }
}

/// A type of values that widens to floats.
pub(crate) trait Element: Copy + Default {
    /// Reads a vector's worth, from any address.
    unsafe fn load<I: Isa>(isa: I, from: *const Self) -> I::Floats;
}

#[derive(Clone, Copy, Default)]
#[repr(transparent)]
pub(crate) struct F16(i16);

#[derive(Clone, Copy, Default)]
#[repr(transparent)]
pub(crate) struct Bf16(i16);

impl Element for f32 {
    #[inline(always)]
    unsafe fn load<I: Isa>(_: I, from: *const Self) -> I::Floats {
        // SAFETY: the caller has a vector there.
        unsafe { from.cast::<I::Floats>().read_unaligned() }
    }
}

impl Element for F16 {
    #[inline(always)]
    unsafe fn load<I: Isa>(isa: I, from: *const Self) -> I::Floats {
        // SAFETY: the caller has a vector there.
        isa.load_halves(&unsafe { from.cast::<I::Lanes<i16>>().read_unaligned() })
    }
}

impl Element for Bf16 {
    #[inline(always)]
    unsafe fn load<I: Isa>(isa: I, from: *const Self) -> I::Floats {
        // SAFETY: the caller has a vector there.
        let halves = unsafe { from.cast::<I::Lanes<i16>>().read_unaligned() };
        isa.with_bits(isa.shl(isa.load_i16(&halves), 16))
    }
}

/// Where each vector of `count` values starts, and how many of its lanes they fill.
#[inline(always)]
pub(crate) fn vectors<I: Isa>(count: usize) -> impl Iterator<Item = (usize, usize)> {
    let starts = (0..count.div_ceil(I::LANES)).map(|index| index * I::LANES);
    starts.map(move |first| (first, I::LANES.min(count - first)))
}

#[inline(always)]
pub(crate) unsafe fn load<I: Isa>(isa: I, from: *const f32) -> I::Floats {
    // SAFETY: the caller has a vector there.
    unsafe { f32::load(isa, from) }
}

#[inline(always)]
pub(crate) unsafe fn store<I: Isa>(_: I, x: I::Floats, to: *mut f32) {
    // SAFETY: the caller has room for a vector there.
    unsafe { to.cast::<I::Floats>().write_unaligned(x) }
}

/// A call here would spill every register of the loop around it, so it is marked as unlikely.
#[cold]
#[inline(never)]
unsafe fn copy_few<T>(from: *const T, to: *mut T, count: usize) {
    // SAFETY: the caller has these values, and room for them. Mapped weights may be unaligned.
    unsafe {
        to.cast::<u8>()
            .copy_from_nonoverlapping(from.cast(), count * size_of::<T>())
    }
}

/// The first `count` lanes, and then zeros.
#[inline(always)]
pub(crate) unsafe fn load_some<I: Isa, E: Element>(
    isa: I,
    from: *const E,
    count: usize,
) -> I::Floats {
    // SAFETY: the caller has `count` values, which is no more than a vector's.
    unsafe {
        if count == I::LANES {
            return E::load(isa, from);
        }
        let mut padded = [E::default(); MAX_LANES];
        copy_few(from, padded.as_mut_ptr(), count);
        E::load(isa, padded.as_ptr())
    }
}

#[inline(always)]
pub(crate) unsafe fn store_some<I: Isa>(isa: I, x: I::Floats, to: *mut f32, count: usize) {
    // SAFETY: the caller has room for `count` values, which is no more than a vector's.
    unsafe {
        if count == I::LANES {
            store(isa, x, to);
        } else {
            copy_few(isa.store(x).as_ref().as_ptr(), to, count);
        }
    }
}
