//! A run of 32 unsigned codes of each row, in as few vectors as a code has bits.

use crate::isa::Isa;

/// Eight vectors with a code in each byte.
pub(super) type Run<I> = [<I as Isa>::Ints; 8];

/// The low bits of the bytes hold the first `BITS` vectors of codes. The bits above them, laid end
/// to end, hold the rest.
#[derive(Clone, Copy)]
#[repr(C)]
pub(super) struct Codes<I: Isa, const BITS: usize>([I::Lanes<i32>; BITS]);

/// Some bits of one of the later codes.
#[derive(Clone, Copy)]
struct Piece {
    code: usize,
    /// Its bits in the code, and how much higher they lie in this vector.
    mask: u8,
    shift: usize,
    vector: usize,
}

/// The pieces, and how many there are.
const fn pieces(bits: usize) -> ([Piece; 8], usize) {
    let mut pieces = [Piece {
        code: 0,
        mask: 0,
        shift: 0,
        vector: 0,
    }; 8];
    let (spare, mut done, mut count) = (8 - bits, 0, 0);
    while done < bits * spare {
        let (in_code, in_vector) = (done % bits, done % spare);
        let len = match bits - in_code < spare - in_vector {
            true => bits - in_code,
            false => spare - in_vector,
        };
        pieces[count] = Piece {
            code: bits + done / bits,
            mask: ((1 << len) - 1) << in_code,
            shift: bits + in_vector - in_code,
            vector: done / spare,
        };
        (done, count) = (done + len, count + 1);
    }
    (pieces, count)
}

pub(super) trait Packed<I: Isa>: Copy {
    const LARGEST: u8;

    fn pack(isa: I, run: Run<I>) -> Self;
    fn unpack(&self, isa: I) -> Run<I>;
}

impl<I: Isa, const BITS: usize> Packed<I> for Codes<I, BITS> {
    const LARGEST: u8 = u8::MAX >> (8 - BITS);

    #[inline(always)]
    fn pack(isa: I, mut run: Run<I>) -> Self {
        let (pieces, count) = const { pieces(BITS) };
        for piece in &pieces[..count] {
            let bits = isa.shl(run[piece.code] & isa.bytes(piece.mask), piece.shift);
            run[piece.vector] = run[piece.vector] | bits;
        }
        let mut vectors = [isa.store_ints(run[0]); BITS];
        for (vector, &codes) in vectors.iter_mut().zip(&run) {
            *vector = isa.store_ints(codes);
        }
        Self(vectors)
    }

    #[inline(always)]
    fn unpack(&self, isa: I) -> Run<I> {
        let mut run = [isa.ints(0); 8];
        for (codes, vector) in run.iter_mut().zip(&self.0) {
            *codes = isa.load_ints(vector) & isa.bytes(Self::LARGEST);
        }
        let (pieces, count) = const { pieces(BITS) };
        for piece in &pieces[..count] {
            let bits = isa.shr(isa.load_ints(&self.0[piece.vector]), piece.shift);
            run[piece.code] = run[piece.code] | (bits & isa.bytes(piece.mask));
        }
        run
    }
}

/// What the 16 codes of a non-linear type stand for.
#[derive(Clone, Copy)]
pub(super) struct Table {
    /// With `offset` added, which makes the least of them zero or more.
    values: [u8; 16],
    pub offset: u8,
}

impl Table {
    pub const fn new(signed: [i8; 16], offset: u8) -> Self {
        let (mut values, mut index) = ([0; 16], 0);
        while index < 16 {
            values[index] = offset.checked_add_signed(signed[index]).expect("a byte");
            index += 1;
        }
        Self { values, offset }
    }

    pub const fn largest(self) -> u8 {
        let (mut largest, mut index) = (0, 0);
        while index < 16 {
            if self.values[index] > largest {
                largest = self.values[index];
            }
            index += 1;
        }
        largest
    }
}

/// The unsigned values of a run.
#[inline(always)]
pub(super) fn decode<I: Isa>(isa: I, codes: &impl Packed<I>, table: Option<Table>) -> Run<I> {
    let mut run = codes.unpack(isa);
    if let Some(table) = table {
        for codes in &mut run {
            *codes = isa.shuffle(isa.table(table.values), *codes);
        }
    }
    run
}

/// The largest that [`decode`] gives.
pub(super) const fn largest<I: Isa, P: Packed<I>>(table: Option<Table>) -> u8 {
    match table {
        Some(table) => table.largest(),
        None => P::LARGEST,
    }
}
