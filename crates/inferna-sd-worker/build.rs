//! Compiles the edit of ggml's buffer types, and says which back end the engine cannot be built for.

const BUFFER_TYPES: &str = "../inferna-runtime/cpp/buffer_types.cpp";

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
    if std::env::var_os("CARGO_FEATURE_OPENCL").is_some() {
        println!(
            "cargo::warning=diffusion-rs-sys cannot build OpenCL, so pictures will not use it"
        );
    }
}
