//! CPU kernels for image models: convolution, matrix products, attention, and the norms and copies
//! between them. They know nothing of ggml, and take weights as they lie in the file.
//!
//! Each sum is taken by one thread and in a fixed order, so no result depends on their number.
//!
//! This crate is a building block. Programs should depend on `inferna`, whose API is stable.

#![allow(unsafe_code)]

mod attention;
mod convolution;
mod elementwise;
mod matrix;
mod narrow;
mod panel;
mod prefetch;
mod product;
mod strips;
mod team;
mod transpose;
mod winograd;

use inferna_simd::Isa;
use inferna_simd::scalar::Scalar;
#[cfg(target_arch = "x86_64")]
use inferna_simd::{avx2::Avx2, avx512::Avx512};

pub use self::attention::Attention;
pub use self::convolution::{Axis, Convolution};
pub use self::elementwise::{Activation, Elementwise, Norm};
pub use self::matrix::{Dequantize, Format, View};
pub use self::product::Product;
pub use self::team::{Scratch, Team};
pub use self::transpose::Transposition;

/// An operation. Its output has no gaps, and overlaps no input unless the operation allows it.
#[derive(Debug, Clone, Copy)]
#[expect(missing_docs, reason = "each is described at its type")]
pub enum Kernel {
    Attention(Attention),
    Convolution(Convolution),
    Elementwise(Elementwise),
    Product(Product),
    Transposition(Transposition),
}

impl Kernel {
    /// Does this thread's part.
    ///
    /// # Safety
    /// The views are of live memory, shaped as the operation says, and the output has room. Each
    /// thread of the team makes this call once, and nothing else writes to that memory meanwhile.
    pub unsafe fn run(
        &self,
        set: InstructionSet,
        output: *mut f32,
        team: Team<'_>,
        scratch: &mut Scratch,
    ) {
        // SAFETY: the caller's promise.
        unsafe {
            match set.0 {
                Set::Scalar(isa) => self.run_on(isa, output, team, scratch),
                #[cfg(target_arch = "x86_64")]
                Set::Avx2(isa) => self.run_on(isa, output, team, scratch),
                #[cfg(target_arch = "x86_64")]
                Set::Avx512(isa) => self.run_on(isa, output, team, scratch),
                #[cfg(target_arch = "x86_64")]
                Set::Avx512Vnni(isa) => self.run_on(isa, output, team, scratch),
            }
        }
    }

    unsafe fn run_on<I: Isa>(
        &self,
        isa: I,
        output: *mut f32,
        team: Team<'_>,
        scratch: &mut Scratch,
    ) {
        // SAFETY: as in `run`.
        unsafe {
            match self {
                Self::Attention(kernel) => kernel.run(isa, output, team, scratch),
                Self::Convolution(kernel) => kernel.run(isa, output, team, scratch),
                Self::Elementwise(kernel) => kernel.run(isa, output, team),
                Self::Product(kernel) => kernel.run(isa, output, team, scratch),
                Self::Transposition(kernel) => kernel.run(isa, output, team),
            }
        }
    }
}

/// An instruction set that this CPU can run.
#[derive(Debug, Clone, Copy)]
pub struct InstructionSet(Set);

#[derive(Debug, Clone, Copy)]
enum Set {
    Scalar(Scalar),
    #[cfg(target_arch = "x86_64")]
    Avx2(Avx2<false>),
    #[cfg(target_arch = "x86_64")]
    Avx512(Avx512<false>),
    #[cfg(target_arch = "x86_64")]
    Avx512Vnni(Avx512<true>),
}

impl InstructionSet {
    /// The reference of the tests.
    pub const SCALAR: Self = Self(Set::Scalar(Scalar));

    /// Those that are faster than ggml, with their names, slowest first.
    pub fn tuned() -> Vec<(&'static str, Self)> {
        let found: [Option<(&str, Set)>; _] = [
            #[cfg(target_arch = "x86_64")]
            Avx2::detect().map(|isa| ("avx2", Set::Avx2(isa))),
            #[cfg(target_arch = "x86_64")]
            Avx512::detect().map(|isa| ("avx512", Set::Avx512(isa))),
            #[cfg(target_arch = "x86_64")]
            Avx512::detect().map(|isa| ("avx512vnni", Set::Avx512Vnni(isa))),
        ];
        let found = found.into_iter().flatten();
        found.map(|(name, set)| (name, Self(set))).collect()
    }
}
