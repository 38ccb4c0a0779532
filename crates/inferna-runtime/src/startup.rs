//! Starts ggml and llama.cpp, once.

use std::ffi::{CStr, c_char};
use std::ptr::null_mut;
use std::sync::OnceLock;

use inferna_core::Result;
use llama_cpp_sys_2 as sys;

use crate::compute::on_graph;
use crate::{check_cpu, owned, receive_log, take_error};

/// ggml's AMX kernels crash when GCC 12 builds them: it drops the stores that configure the tiles.
/// Repaired, they are still slower than ours.
const AMX: &CStr = c"AMX";

type GraphCompute =
    unsafe extern "C" fn(sys::ggml_backend_t, *mut sys::ggml_cgraph) -> sys::ggml_status;

unsafe extern "C" {
    fn inferna_hook_ggml(log: sys::ggml_log_callback, compute: GraphCompute);
    fn inferna_withdraw_buffer_type(name: *const c_char);
}

/// Starts the engines once, and forgets this thread's earlier errors. Call it before any other work.
pub fn enter() -> Result<()> {
    static STARTED: OnceLock<Result<()>> = OnceLock::new();
    let started = STARTED.get_or_init(|| {
        check_cpu()?;
        // SAFETY: this runs once, before any other work, on a CPU that has what ggml was built for.
        unsafe {
            sys::llama_log_set(Some(receive_log), null_mut());
            sys::mtmd_helper_log_set(Some(receive_log), null_mut());
            inferna_hook_ggml(Some(receive_log), on_graph);
            inferna_withdraw_buffer_type(AMX.as_ptr());
            inferna_kernels::install();
            sys::llama_backend_init();
        }
        Ok(())
    });
    take_error();
    started.clone()
}

/// The versions of llama.cpp and ggml.
pub fn version() -> (String, String) {
    // SAFETY: both return static strings.
    unsafe { (owned(sys::llama_version()), owned(sys::ggml_version())) }
}

#[cfg(test)]
mod tests {
    use super::*;

    /// The extra buffer types that llama.cpp and whisper.cpp choose among, best first.
    fn offered() -> Vec<String> {
        // SAFETY: the function has this type, and its list ends with null.
        unsafe {
            let cpu = sys::ggml_backend_cpu_reg();
            let name = c"ggml_backend_dev_get_extra_bufts".as_ptr();
            let list: sys::ggml_backend_dev_get_extra_bufts_t =
                std::mem::transmute(sys::ggml_backend_reg_get_proc_address(cpu, name));
            let types = list.unwrap()(sys::ggml_backend_reg_dev_get(cpu, 0));
            let types = (0..).map(|index| *types.add(index));
            let names = types.take_while(|kind| !kind.is_null());
            names
                .map(|kind| owned(sys::ggml_backend_buft_name(kind)))
                .collect()
        }
    }

    /// Few machines have AMX, so ggml's other extra type shows that withdrawing works.
    #[test]
    fn our_kernels_are_offered_first_and_a_withdrawn_type_never() {
        enter().unwrap();
        let source = concat!(env!("GGML_SOURCE"), "/src/ggml-cpu/amx/amx.cpp");
        let source = std::fs::read_to_string(source).unwrap();
        assert!(source.contains(&format!("return {AMX:?};")));

        let lease = crate::Placement::CPU.resources().lease();
        // SAFETY: no other test here loads a model, and the lease keeps their graphs away.
        unsafe { inferna_withdraw_buffer_type(c"CPU_REPACK".as_ptr()) };
        drop(lease);
        let ours = crate::uses_kernels(None).unwrap().and(Some("CPU_INFERNA"));
        assert_eq!(offered(), ours.as_slice());
    }
}
