//! Compiles the C++ shim against the llama.cpp that llama-cpp-sys-2 built.

use std::path::PathBuf;

fn main() {
    let folder = |name| PathBuf::from(std::env::var_os(name).expect("a dependency sets it"));
    println!("cargo::rerun-if-changed=src/shim.cpp");
    cc::Build::new()
        .cpp(true)
        .std("c++17")
        .warnings(false)
        .include(folder("DEP_LLAMA_ROOT").join("include"))
        .include(folder("DEP_INFERNA_KERNELS_LLAMA_SOURCE").join("src"))
        .file("src/shim.cpp")
        .compile("inferna_llama_shim");
}
