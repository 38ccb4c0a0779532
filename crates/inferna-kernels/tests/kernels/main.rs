//! Each kernel in ggml's graphs, on random shapes and extreme values. The scalar reference is
//! compared with ggml's own result, and every instruction set of this CPU with the reference.

#![cfg(target_arch = "x86_64")]
#![allow(unsafe_code, clippy::undocumented_unsafe_blocks)]

mod attention;
mod graph;
mod ops;
mod products;
mod values;

use proptest::test_runner::{Config, RngSeed};

/// `PROPTEST_CASES` overrides the number.
fn cases(cases: u32) -> Config {
    let asked = std::env::var_os("PROPTEST_CASES").map(|_| Config::default().cases);
    Config {
        cases: asked.unwrap_or(cases),
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Config::default()
    }
}
