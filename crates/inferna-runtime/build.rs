//! Compiles the shim against ggml's private headers, and tells the engines where `guard.h` is.

use std::path::PathBuf;

fn main() {
    let folder = |name| PathBuf::from(std::env::var_os(name).expect("Cargo sets it"));
    let ggml = folder("DEP_INFERNA_KERNELS_LLAMA_SOURCE").join("ggml");
    println!("cargo::rustc-env=GGML_SOURCE={}", ggml.display());
    let include = folder("CARGO_MANIFEST_DIR").join("cpp");
    println!("cargo::metadata=include={}", include.display());
    println!("cargo::rerun-if-changed=cpp");
    cc::Build::new()
        .cpp(true)
        .std("c++17")
        .warnings(false)
        // Without it, MSVC does not unwind, and takes it that no C function throws.
        .flag_if_supported("-EHs")
        .includes(["include", "src"].map(|part| ggml.join(part)))
        .files(["cpp/shim.cpp", "cpp/buffer_types.cpp"])
        .compile("inferna_runtime");
}
