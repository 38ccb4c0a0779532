//! libFuzzer on the target that `TARGET` names. `make fuzz` builds it with coverage.

#![no_main]

use std::sync::LazyLock;

use inferna_fuzz::{TARGETS, Target};

static TARGET: LazyLock<&Target> = LazyLock::new(|| {
    let name = std::env::var("TARGET").expect("TARGET names a target");
    TARGETS
        .iter()
        .find(|target| target.name == name)
        .expect("a known target")
});

fn plant_seeds() {
    // libFuzzer also starts itself, with flags after the corpus or with none at all.
    let Some(corpus) = std::env::args().skip(1).find(|word| !word.starts_with('-')) else {
        return;
    };
    std::fs::create_dir_all(&corpus).unwrap();
    for (index, seed) in (TARGET.seeds)().iter().enumerate() {
        std::fs::write(format!("{corpus}/seed-{index}"), seed).unwrap();
    }
}

libfuzzer_sys::fuzz_target!(init: plant_seeds(), |input: &[u8]| {
    (TARGET.run)(input);
});
