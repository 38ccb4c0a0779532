//! Says plainly what a back end lacks. This crate waits for no engine, so the message comes before
//! CMake's.

use std::env;
use std::path::PathBuf;

fn variable(name: &str) -> Option<String> {
    println!("cargo::rerun-if-env-changed={name}");
    env::var(name).ok().filter(|value| !value.is_empty())
}

fn is_on(name: &str) -> bool {
    let off = |value: String| ["0", "OFF", "FALSE", "NO"].contains(&&*value.to_uppercase());
    variable(name).is_some_and(|value| !off(value))
}

/// Whether a program is on the path, or in a toolkit that is named by a variable or by its folder.
fn has(program: &str, toolkits: &[&str]) -> bool {
    let root = |name: &&str| match name.starts_with('/') {
        true => Some(PathBuf::from(name)),
        false => variable(name).map(PathBuf::from),
    };
    let inside = toolkits.iter().filter_map(root);
    let places = inside.map(|root| root.join("bin").join(program));
    places
        .chain([program.into()])
        .any(|place| which::which(place).is_ok())
}

fn lack(backend: &str) -> Option<&'static str> {
    let apple = env::var("CARGO_CFG_TARGET_VENDOR").is_ok_and(|vendor| vendor == "apple");
    Some(match backend {
        "cuda" if variable("CUDACXX").is_none() && !has("nvcc", &["CUDA_PATH"]) => {
            "NVIDIA's CUDA toolkit, and nvcc was not found; put it on the path, or set CUDA_PATH"
        }
        "metal" if !apple => "macOS",
        "rocm" if !has("hipconfig", &["ROCM_PATH", "HIP_PATH", "/opt/rocm"]) => {
            "AMD's ROCm, and hipconfig was not found; put it on the path, or set ROCM_PATH"
        }
        "sycl" if variable("ONEAPI_ROOT").is_none() || !has("icpx", &[]) => {
            "Intel's oneAPI, and icpx or ONEAPI_ROOT was not found; source its setvars.sh"
        }
        "sycl" if !is_on("GGML_SYCL") => {
            "GGML_SYCL=ON and icpx as the compiler and linker, which `make build-sycl` sets"
        }
        "vulkan" if !has("glslc", &["VULKAN_SDK"]) => {
            "the Vulkan SDK, and glslc was not found; set VULKAN_SDK, or on Debian install glslc, libvulkan-dev and spirv-headers"
        }
        "vulkan" if !has_headers(VULKAN, "VULKAN_SDK", "include") => {
            "Vulkan's headers of 1.3.272 or later, and SPIR-V's; set VULKAN_SDK, or put conda-forge's libvulkan-headers and spirv-headers on CPATH"
        }
        "opencl" if !apple && !has_headers("#include <CL/cl.h>", "OPENCL_INCLUDE_DIR", "") => {
            "OpenCL's headers; set OPENCL_INCLUDE_DIR, or on Debian install ocl-icd-opencl-dev"
        }
        _ => return None,
    })
}

const VULKAN: &str = "
#include <vulkan/vulkan_core.h>
#if !defined(VK_EXT_layer_settings)
#error
#endif
#if !__has_include(<spirv/unified1/spirv.hpp>) && !__has_include(<spirv-headers/spirv.hpp>)
#error
#endif
";

/// Whether `source` preprocesses, with a folder of the toolkit that a variable may name.
fn has_headers(source: &str, toolkit: &str, folder: &str) -> bool {
    let probe = PathBuf::from(env::var_os("OUT_DIR").unwrap_or_default()).join("probe.cpp");
    let mut build = cc::Build::new();
    build.cpp(true).cargo_warnings(false).file(&probe);
    build.includes(variable(toolkit).map(|root| PathBuf::from(root).join(folder)));
    std::fs::write(&probe, source).is_ok() && build.try_expand().is_ok()
}

fn main() {
    // For wheels, which take cuBLAS from NVIDIA's package. `inferna_build.py` hides the static one.
    if cfg!(feature = "cuda") && is_on("INFERNA_SHARED_CUBLAS") {
        println!("cargo::rustc-link-lib=cublas");
    }
    for backend in ["cuda", "metal", "opencl", "rocm", "sycl", "vulkan"] {
        let upper = backend.to_uppercase();
        let switch = format!("GGML_{}", upper.replace("ROCM", "HIP"));
        if env::var_os(format!("CARGO_FEATURE_{upper}")).is_some() {
            if let Some(what) = lack(backend) {
                println!("cargo::error=the {backend} back end needs {what}");
            }
        } else if backend != "metal" && is_on(&switch) {
            // llama.cpp would be built for it, and then not link.
            println!("cargo::error={switch} is set, so turn on the Cargo feature `{backend}` too");
        }
    }
}
