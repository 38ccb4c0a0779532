//! Compiles the C++ shim against the llama.cpp that llama-cpp-sys-2 built.

use std::path::PathBuf;

fn main() {
    // Clippy runs this script again, and links nothing.
    if cfg!(clippy) {
        return;
    }
    let folder = |name| PathBuf::from(std::env::var_os(name).expect("a dependency sets it"));
    let source = folder("DEP_INFERNA_KERNELS_LLAMA_SOURCE");
    println!("cargo::rerun-if-changed=src/shim.cpp");
    println!("cargo::rerun-if-changed=src/schema.cpp");
    println!("cargo::rerun-if-changed=src/state.cpp");
    let mut build = cc::Build::new();
    build
        .cpp(true)
        .std("c++17")
        .warnings(false)
        // Without it, MSVC does not unwind, and takes it that no C function throws.
        .flag_if_supported("-EHs")
        .include(folder("DEP_LLAMA_ROOT").join("include"));
    build
        .clone()
        .opt_level(1)
        .include(folder("DEP_INFERNA_RUNTIME_INCLUDE"))
        .includes(["src", "tools/mtmd"].map(|part| source.join(part)))
        .files(["src/shim.cpp", "src/state.cpp"])
        .compile("inferna_llama_shim");
    let converter = ["json-schema", "json", "trie", "unicode"];
    build
        .opt_level(0)
        .includes(["common", "vendor"].map(|part| source.join(part)))
        .file("src/schema.cpp")
        .files(converter.map(|name| source.join(format!("common/{name}.cpp"))))
        .compile("inferna_llama_schema");

    // llama-cpp-sys-2 builds these back ends, but does not name their libraries.
    let sycl = [
        "sycl",
        "mkl_sycl_blas",
        "mkl_intel_ilp64",
        "mkl_tbb_thread",
        "mkl_core",
        "tbb",
    ];
    for (feature, libraries) in [("OPENCL", &["OpenCL"][..]), ("SYCL", &sycl)] {
        if std::env::var_os(format!("CARGO_FEATURE_{feature}")).is_some() {
            libraries
                .iter()
                .for_each(|name| println!("cargo::rustc-link-lib={name}"));
        }
    }
}
