//! Compiles the hook against ggml's private headers, and tells dependent crates where those are.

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
    println!("cargo::metadata=llama_source={}", source.display());

    println!("cargo::rerun-if-changed=src/hook.cpp");
    if std::env::var("CARGO_CFG_TARGET_ARCH").is_ok_and(|arch| arch == "x86_64") {
        cc::Build::new()
            .cpp(true)
            .std("c++17")
            .warnings(false)
            .includes(["include", "src", "src/ggml-cpu"].map(|path| source.join("ggml").join(path)))
            .file("src/hook.cpp")
            .compile("inferna_kernels_hook");
    }
}
