//! The reference: what each operation of [`Isa`] means, in plain arithmetic.

use std::array::from_fn;

use super::Isa;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct Scalar;

#[derive(Clone, Copy)]
pub struct Four<T>([T; 4]);

type Floats = Four<f32>;
type Ints = Four<i32>;

impl<T: Copy> Four<T> {
    fn with(self, other: Self, join: impl Fn(T, T) -> T) -> Self {
        Self(from_fn(|lane| join(self.0[lane], other.0[lane])))
    }
}

macro_rules! operators {
    ($vector:ident: $($operator:ident $method:ident $of_lanes:ident),*) => {$(
        impl std::ops::$operator for $vector {
            type Output = Self;

            #[inline(never)]
            fn $method(self, other: Self) -> Self {
                self.with(other, |a, b| a.$of_lanes(b))
            }
        }
    )*};
}

operators!(Floats: Add add add, Sub sub sub, Mul mul mul, Div div div);
operators!(Ints: Add add wrapping_add, Sub sub wrapping_sub, Mul mul wrapping_mul);
operators!(Ints: BitAnd bitand bitand, BitOr bitor bitor, BitXor bitxor bitxor);

fn split(lane: i32) -> [i32; 2] {
    [lane << 16 >> 16, lane >> 16]
}

fn join([low, high]: [i32; 2]) -> i32 {
    (low & 0xFFFF) | (high << 16)
}

fn in_pairs(a: Ints, b: Ints, operation: impl Fn(i32, i32) -> i32) -> Ints {
    a.with(b, |a, b| {
        join(from_fn(|side| operation(split(a)[side], split(b)[side])))
    })
}

fn products(unsigned: i32, signed: i32) -> [i32; 4] {
    let (unsigned, signed) = (unsigned.to_le_bytes(), signed.to_le_bytes());
    from_fn(|byte| i32::from(unsigned[byte]) * i32::from(signed[byte] as i8))
}

// SAFETY: each vector is an array of four lanes.
unsafe impl Isa for Scalar {
    const LANES: usize = 4;
    const REGISTERS: usize = 16;
    const DOTS_BYTES: bool = true;

    type Lanes<T: Copy> = [T; 4];
    type Floats = Floats;
    type Ints = Ints;

    fn run<T>(self, kernel: impl FnOnce() -> T) -> T {
        kernel()
    }

    fn floats(self, value: f32) -> Floats {
        Four([value; 4])
    }

    #[inline(never)]
    fn mul_add(self, a: Floats, b: Floats, sum: Floats) -> Floats {
        Four(from_fn(|lane| a.0[lane].mul_add(b.0[lane], sum.0[lane])))
    }

    fn max(self, a: Floats, b: Floats) -> Floats {
        a.with(b, |a, b| if a > b { a } else { b })
    }

    fn min(self, a: Floats, b: Floats) -> Floats {
        a.with(b, |a, b| if a < b { a } else { b })
    }

    fn zero_below(self, x: Floats, limit: Floats, value: Floats) -> Floats {
        Four(from_fn(|lane| match x.0[lane] < limit.0[lane] {
            true => 0.0,
            false => value.0[lane],
        }))
    }

    fn sum(self, x: Floats) -> f32 {
        x.0.iter().sum()
    }

    fn sums(self, four: [Floats; 4]) -> [f32; 4] {
        four.map(|x| self.sum(x))
    }

    fn largest(self, x: Floats) -> f32 {
        x.0.into_iter().fold(f32::NEG_INFINITY, f32::max)
    }

    #[inline(never)]
    fn round(self, x: Floats) -> Ints {
        Four(x.0.map(|x| x.round_ties_even() as i32))
    }

    fn to_floats(self, x: Ints) -> Floats {
        Four(x.0.map(|x| x as f32))
    }

    fn ints(self, value: i32) -> Ints {
        Four([value; 4])
    }

    fn max_ints(self, a: Ints, b: Ints) -> Ints {
        a.with(b, i32::max)
    }

    fn largest_int(self, x: Ints) -> i32 {
        x.0.into_iter().fold(i32::MIN, i32::max)
    }

    fn shl(self, x: Ints, bits: usize) -> Ints {
        Four(x.0.map(|x| x << bits))
    }

    fn shr(self, x: Ints, bits: usize) -> Ints {
        Four(x.0.map(|x| (x as u32 >> bits) as i32))
    }

    fn shr_signed(self, x: Ints, bits: usize) -> Ints {
        Four(x.0.map(|x| x >> bits))
    }

    fn zip(self, a: Ints, b: Ints) -> [Ints; 2] {
        [0, 2].map(|i| Four([a.0[i], b.0[i], a.0[i + 1], b.0[i + 1]]))
    }

    #[inline(never)]
    fn add16(self, a: Ints, b: Ints) -> Ints {
        in_pairs(a, b, |a, b| a + b)
    }

    #[inline(never)]
    fn mul16(self, a: Ints, b: Ints) -> Ints {
        in_pairs(a, b, |a, b| a * b)
    }

    #[inline(never)]
    fn mul16_fraction(self, a: Ints, b: Ints) -> Ints {
        in_pairs(a, b, |a, b| (a * b + (1 << 14)) >> 15)
    }

    #[inline(never)]
    fn shr16_signed(self, x: Ints, bits: usize) -> Ints {
        in_pairs(x, x, |x, _| x >> bits)
    }

    #[inline(never)]
    fn dot_pairs(self, a: Ints, b: Ints, sum: Ints) -> Ints {
        let side = |side: usize| a.with(b, |a, b| split(a)[side] * split(b)[side]);
        sum + side(0) + side(1)
    }

    #[inline(never)]
    fn shuffle(self, table: Ints, indices: Ints) -> Ints {
        let table = table.0.map(i32::to_le_bytes);
        let pick = |index: u8| table.as_flattened()[usize::from(index)];
        Four(
            indices
                .0
                .map(|lane| i32::from_le_bytes(lane.to_le_bytes().map(pick))),
        )
    }

    #[inline(never)]
    fn bytes_to_pairs(self, unsigned: Ints, signed: Ints) -> Ints {
        unsigned.with(signed, |unsigned, signed| {
            let [a, b, c, d] = products(unsigned, signed);
            join([a + b, c + d])
        })
    }

    #[inline(never)]
    fn dot_bytes(self, unsigned: Ints, signed: Ints, sum: Ints) -> Ints {
        sum + unsigned.with(signed, |a, b| products(a, b).iter().sum())
    }

    #[inline(never)]
    fn load_halves(self, halves: &[i16; 4]) -> Floats {
        Four(halves.map(|bits| half::f16::from_bits(bits as u16).to_f32()))
    }

    fn load_i8(self, bytes: &[i8; 4]) -> Ints {
        Four(bytes.map(i32::from))
    }

    fn load_i16(self, halves: &[i16; 4]) -> Ints {
        Four(halves.map(i32::from))
    }

    #[inline(never)]
    fn load_i8_pairs(self, bytes: &[i16; 4]) -> Ints {
        Four(bytes.map(|pair| join([(pair as i8).into(), (pair >> 8).into()])))
    }

    fn to_i8(self, x: Ints) -> [i8; 4] {
        x.0.map(|x| x.clamp(i8::MIN.into(), i8::MAX.into()) as i8)
    }

    fn to_i16(self, x: Ints) -> [i16; 4] {
        x.0.map(|x| x.clamp(i16::MIN.into(), i16::MAX.into()) as i16)
    }

    #[inline(never)]
    unsafe fn gather(self, base: *const u8, offsets: Ints) -> Ints {
        // SAFETY: the caller's promise.
        let read = |offset| unsafe { base.add(offset as usize).cast::<i32>().read_unaligned() };
        Four(offsets.0.map(read))
    }

    #[inline(never)]
    fn find_halves(self, halves: &[i16; 32], wanted: i16) -> u32 {
        (0..32).map(|i| u32::from(halves[i] == wanted) << i).sum()
    }

    fn prefetch(self, _: *const u8) {}

    fn streams(self) -> usize {
        super::MAX_STREAMS
    }

    fn pin(self, x: Ints) -> Ints {
        x
    }
}
