//! Compiles the C++ shim against the llama.cpp that llama-cpp-sys-2 built.

use std::path::PathBuf;

fn main() {
    let root = PathBuf::from(std::env::var_os("DEP_LLAMA_ROOT").expect("llama-cpp-sys-2 sets it"));
    // The private headers are not installed, so they come from where CMake found the source.
    let cache = std::fs::read_to_string(root.join("build/CMakeCache.txt")).expect("a CMake cache");
    let source = cache
        .lines()
        .find_map(|line| line.strip_prefix("CMAKE_HOME_DIRECTORY:INTERNAL="))
        .map(PathBuf::from)
        .expect("the CMake cache names its source");

    println!("cargo::rerun-if-changed=src/shim.cpp");
    cc::Build::new()
        .cpp(true)
        .std("c++17")
        .warnings(false)
        .include(root.join("include"))
        .include(source.join("src"))
        .file("src/shim.cpp")
        .compile("inferna_llama_shim");
}
