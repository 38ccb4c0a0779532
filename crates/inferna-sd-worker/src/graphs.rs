//! The engine gives a ControlNet's graph too few nodes for SDXL's, and aborts. The linker sends its
//! request here.

use std::ffi::c_void;

const CONTROL_NET_NODES: usize = 1536;

unsafe extern "C" {
    fn __real_ggml_new_graph_custom(context: *mut c_void, size: usize, grads: bool) -> *mut c_void;
}

#[unsafe(no_mangle)]
unsafe extern "C" fn __wrap_ggml_new_graph_custom(
    context: *mut c_void,
    size: usize,
    grads: bool,
) -> *mut c_void {
    let size = if size == CONTROL_NET_NODES {
        8 * size
    } else {
        size
    };
    // SAFETY: the arguments are the engine's, whose contexts have room for a graph 25 times as large.
    unsafe { __real_ggml_new_graph_custom(context, size, grads) }
}
