//! Which GPU back ends a build has. Its build script checks that their toolkits are there.
//!
//! This crate is a building block. Programs should depend on `inferna`, whose API is stable.

/// The target of warnings that work is on the CPU where a GPU could be expected.
pub const LOG_TARGET: &str = "inferna::backends";

/// The back ends in this build, by the names of their Cargo features.
pub fn built() -> Vec<&'static str> {
    let all = [
        ("cuda", cfg!(feature = "cuda")),
        ("metal", cfg!(target_vendor = "apple")),
        ("opencl", cfg!(feature = "opencl")),
        ("rocm", cfg!(feature = "rocm")),
        ("sycl", cfg!(feature = "sycl")),
        ("vulkan", cfg!(feature = "vulkan")),
    ];
    let built = all.into_iter().filter(|(_, built)| *built);
    built.map(|(name, _)| name).collect()
}

/// The back end that ggml registers under this name.
pub fn of_registry(name: &str) -> String {
    match name.to_lowercase() {
        name if name == "mtl" => "metal".into(),
        name => name,
    }
}

/// What to say when an engine with these back ends finds no GPU.
pub fn no_gpu(backends: &[&str]) -> Option<String> {
    (!backends.is_empty()).then(|| {
        let names = backends.join(" and ");
        format!(
            "this build is for {names}, but finds no GPU with a working driver; it runs on the CPU"
        )
    })
}
