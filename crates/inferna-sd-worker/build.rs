//! Compiles our edits of ggml, and says which back end the engine cannot be built for.

use std::path::PathBuf;

const BUFFER_TYPES: &str = "../inferna-runtime/cpp/buffer_types.cpp";
const ALLOCATOR: &str = "src/kernels/allocator.c";

fn main() {
    println!("cargo::rerun-if-changed={BUFFER_TYPES}");
    cc::Build::new()
        .cpp(true)
        .std("c++17")
        .file(BUFFER_TYPES)
        .compile("inferna_buffer_types");
    // See graphs.rs.
    if std::env::var("CARGO_CFG_TARGET_OS").is_ok_and(|system| system == "linux") {
        println!("cargo::rustc-link-arg=-Wl,--wrap=ggml_new_graph_custom");
    }
    let root = std::env::var_os("DEP_STABLE_DIFFUSION_ROOT").expect("diffusion-rs-sys sets it");
    let ggml = PathBuf::from(root).join("stable-diffusion.cpp/ggml");
    println!("cargo::rerun-if-changed={ALLOCATOR}");
    cc::Build::new()
        .std("c11")
        .warnings(false)
        // As the engine's CMake has them. The first sets the size of a tensor.
        .define("GGML_MAX_NAME", "128")
        .define("NDEBUG", None)
        .define("_GNU_SOURCE", None)
        .includes([ggml.join("include"), ggml.join("src")])
        .file(ALLOCATOR)
        .compile("inferna_allocator");
    if std::env::var_os("CARGO_FEATURE_OPENCL").is_some() {
        println!(
            "cargo::warning=diffusion-rs-sys cannot build OpenCL, so pictures will not use it"
        );
    }
}
