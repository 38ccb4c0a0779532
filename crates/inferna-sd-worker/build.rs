//! Says which back end the engine's package cannot be built for.

fn main() {
    println!("cargo::rerun-if-changed=build.rs");
    if std::env::var_os("CARGO_FEATURE_OPENCL").is_some() {
        println!(
            "cargo::warning=diffusion-rs-sys cannot build OpenCL, so pictures will not use it"
        );
    }
}
