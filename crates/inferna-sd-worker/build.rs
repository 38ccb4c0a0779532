//! Compiles the edit of ggml's buffer types, and says which back end the engine cannot be built for.

const BUFFER_TYPES: &str = "../inferna-runtime/cpp/buffer_types.cpp";

fn main() {
    println!("cargo::rerun-if-changed={BUFFER_TYPES}");
    cc::Build::new()
        .cpp(true)
        .std("c++17")
        .file(BUFFER_TYPES)
        .compile("inferna_buffer_types");
    if std::env::var_os("CARGO_FEATURE_OPENCL").is_some() {
        println!(
            "cargo::warning=diffusion-rs-sys cannot build OpenCL, so pictures will not use it"
        );
    }
}
