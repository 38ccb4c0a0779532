//! Compiles whisper.cpp, inside our shim, against the ggml that llama-cpp-sys-2 built.

use std::path::PathBuf;

fn main() {
    let variable = |name| std::env::var(name).expect("a dependency sets it");
    let source = PathBuf::from(variable("DEP_WHISPER_ROOT")).join("whisper.cpp");
    let version = variable("DEP_WHISPER_WHISPER_CPP_VERSION");
    println!("cargo::rerun-if-changed=src/shim.cpp");
    println!("cargo::rerun-if-changed=src/graphs.h");
    println!("cargo::rustc-env=WHISPER_VERSION={version}");
    // Clippy runs this script again, and links nothing.
    if cfg!(clippy) {
        return;
    }
    cc::Build::new()
        .cpp(true)
        .std("c++17")
        .warnings(false)
        // Without it, MSVC does not unwind, and takes it that no C function throws.
        .flag_if_supported("-EHs")
        .define("WHISPER_VERSION", &*format!("{version:?}"))
        .define("NDEBUG", None)
        .include(PathBuf::from(variable("DEP_LLAMA_ROOT")).join("include"))
        .include(variable("DEP_INFERNA_RUNTIME_INCLUDE"))
        .includes(["include", "src"].map(|part| source.join(part)))
        .file("src/shim.cpp")
        .compile("inferna_whisper");
}
