//! What this machine offers: instructions, cores and memory.

use inferna_core::{Error, Result};
use inferna_kernels::InstructionSet;
use sysinfo::System;

/// Of these extensions, each that ggml was built to use, and whether this CPU has it.
#[cfg(any(target_arch = "x86_64", all(target_arch = "aarch64", unix)))]
macro_rules! table {
    ($detected:ident: $($name:tt $built:ident),*) => {{
        // SAFETY: these functions return a constant, and use no extension to do it.
        let built = unsafe { [$(llama_cpp_sys_2::$built() != 0),*] };
        let present = [$(($name, std::arch::$detected!($name))),*];
        present.into_iter().zip(built).filter(|(_, built)| *built).map(|(row, _)| row).collect()
    }};
}

fn required() -> Vec<(&'static str, bool)> {
    std::cfg_select! {
        target_arch = "x86_64" => { table!(is_x86_feature_detected:
            "ssse3" ggml_cpu_has_ssse3, "avx" ggml_cpu_has_avx, "avx2" ggml_cpu_has_avx2,
            "fma" ggml_cpu_has_fma, "f16c" ggml_cpu_has_f16c, "bmi2" ggml_cpu_has_bmi2,
            "avxvnni" ggml_cpu_has_avx_vnni, "avx512f" ggml_cpu_has_avx512,
            "avx512vbmi" ggml_cpu_has_avx512_vbmi, "avx512vnni" ggml_cpu_has_avx512_vnni,
            "avx512bf16" ggml_cpu_has_avx512_bf16
        ) }
        // Rust can detect few of them on Windows.
        all(target_arch = "aarch64", unix) => { table!(is_aarch64_feature_detected:
            "dotprod" ggml_cpu_has_dotprod, "fp16" ggml_cpu_has_fp16_va,
            "i8mm" ggml_cpu_has_matmul_int8, "sve" ggml_cpu_has_sve
        ) }
        _ => { Vec::new() }
    }
}

/// The extensions of the instruction set that this build needs.
pub fn cpu_features() -> Vec<&'static str> {
    required().into_iter().map(|(name, _)| name).collect()
}

/// Refuses a CPU that lacks any of them.
pub fn check_cpu() -> Result<()> {
    let missing = required().into_iter().filter(|(_, present)| !present);
    let missing: Vec<_> = missing.map(|(name, _)| name.to_uppercase()).collect();
    if missing.is_empty() {
        return Ok(());
    }
    Err(Error::UnsupportedCpu(format!(
        "this build of inferna needs {}, which this CPU lacks; build it from source on this machine",
        missing.join(", ")
    )))
}

/// What our kernels run on in place of ggml's, if they do, given the `kernels` option.
pub fn uses_kernels(wanted: Option<bool>) -> Result<Option<InstructionSet>> {
    match (wanted, InstructionSet::best()) {
        (Some(true), None) => Err(Error::argument("kernels", "need a CPU with AVX2")),
        (wanted, best) => Ok(best.filter(|_| wanted != Some(false))),
    }
}

/// The least of physical cores, the affinity mask and the cgroup quota.
pub fn default_threads() -> usize {
    let allowed = std::thread::available_parallelism().map_or(1, usize::from);
    allowed
        .min(System::physical_core_count().unwrap_or(allowed))
        .clamp(1, 512)
}

/// Bytes that could be allocated now without swapping or passing a container's limit.
/// A system that does not say sets no limit.
pub fn available_memory() -> usize {
    let Ok(mut system) = System::new() else {
        return usize::MAX;
    };
    system.refresh_memory();
    // A cgroup's own figure for free memory counts the page cache as used.
    let quota = system
        .cgroup_limits()
        .map(|group| group.total_memory.saturating_sub(group.rss));
    system.available_memory().min(quota.unwrap_or(u64::MAX)) as usize
}
