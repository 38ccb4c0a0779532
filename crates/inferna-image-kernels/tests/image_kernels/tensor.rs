//! Tensors of seeded noise, in each format.

use std::ffi::c_void;

use half::{bf16, f16};
use inferna_image_kernels::{Format, View};

#[derive(Debug, Clone, Copy)]
pub enum Kind {
    F32,
    F16,
    Bf16,
    /// A stand-in for ggml's quantized types: blocks of 32 signed bytes, in 128ths.
    Blocks,
}

impl Kind {
    pub fn block(self) -> usize {
        if let Self::Blocks = self { 32 } else { 1 }
    }

    /// Stores a value, and returns what that is read as.
    fn push(self, value: f32, bytes: &mut Vec<u8>) -> f64 {
        let (half, brain, byte) = (
            f16::from_f32(value),
            bf16::from_f32(value),
            (value * 128.0) as i8,
        );
        let (stored, value): (&[u8], f64) = match self {
            Self::F32 => (&value.to_ne_bytes(), value.into()),
            Self::F16 => (&half.to_ne_bytes(), half.into()),
            Self::Bf16 => (&brain.to_ne_bytes(), brain.into()),
            Self::Blocks => (&byte.to_ne_bytes(), f64::from(byte) / 128.0),
        };
        bytes.extend(stored);
        value
    }
}

unsafe extern "C" fn dequantize(from: *const c_void, to: *mut f32, count: i64) {
    assert_eq!(count % 32, 0);
    for index in 0..count as usize {
        unsafe { *to.add(index) = f32::from(*from.cast::<i8>().add(index)) / 128.0 };
    }
}

/// In the order of memory.
pub fn places([a, b, c, d]: [usize; 4]) -> impl Iterator<Item = [usize; 4]> {
    (0..a * b * c * d).map(move |n| [n % a, n / a % b, n / a / b % c, n / a / b / c])
}

pub struct Tensor {
    bytes: Vec<u8>,
    values: Vec<f64>,
    kind: Kind,
    shape: [usize; 4],
}

impl Tensor {
    /// Each row is followed by `padding` NaNs. `value` is given noise from -1 to 1.
    pub fn new(
        shape: [usize; 4],
        kind: Kind,
        padding: usize,
        value: impl Fn([usize; 4], f32) -> f32,
    ) -> Self {
        let mut seed = shape
            .iter()
            .fold(1u64, |seed, &size| seed * 1009 + size as u64);
        let mut bytes = Vec::new();
        let values = Vec::from_iter(places(shape).map(|place| {
            seed = seed.wrapping_mul(6_364_136_223_846_793_005).wrapping_add(1);
            let noise = (seed >> 40) as f32 / (1 << 23) as f32 - 1.0;
            let value = kind.push(value(place, noise), &mut bytes);
            if place[0] + 1 == shape[0] {
                (0..padding).for_each(|_| _ = kind.push(f32::NAN, &mut bytes));
            }
            value
        }));
        Self {
            bytes,
            values,
            kind,
            shape,
        }
    }

    pub fn dense(shape: [usize; 4], kind: Kind, scale: f32) -> Self {
        Self::new(shape, kind, 0, |_, noise| scale * noise)
    }

    pub fn padded(shape: [usize; 4], kind: Kind, scale: f32) -> Self {
        Self::new(shape, kind, 3, |_, noise| scale * noise)
    }

    /// A dimension of one value repeats.
    pub fn at(&self, place: [usize; 4]) -> f64 {
        let axes = place.into_iter().zip(self.shape).rev();
        self.values[axes.fold(0, |index, (at, size)| {
            index * size + if size > 1 { at } else { 0 }
        })]
    }

    pub fn floats(&self) -> *const f32 {
        self.bytes.as_ptr().cast()
    }

    pub fn view(&self) -> View {
        let (format, size) = match self.kind {
            Kind::F32 => (Format::F32, 4),
            Kind::F16 => (Format::F16, 2),
            Kind::Bf16 => (Format::Bf16, 2),
            Kind::Blocks => (Format::Quantized(32, dequantize), 32),
        };
        let ([_, rows, third, fourth], all) = (self.shape, self.bytes.len());
        View {
            data: self.bytes.as_ptr(),
            format,
            shape: self.shape,
            strides: [
                size,
                all / fourth / third / rows,
                all / fourth / third,
                all / fourth,
            ],
        }
    }

    /// With its first two dimensions exchanged.
    pub fn swapped(&self) -> View {
        let mut view = self.view();
        view.shape.swap(0, 1);
        view.strides.swap(0, 1);
        view
    }
}
