//! The entry points of `shim.cpp` and `state.cpp`.

use std::ffi::c_char;

use llama_cpp_sys_2 as sys;

unsafe extern "C" {
    pub(crate) fn inferna_read_header(path: *const c_char) -> *mut sys::gguf_context;
    pub(crate) fn inferna_load_model(
        path: *const c_char,
        params: &sys::llama_model_params,
    ) -> *mut sys::llama_model;
    pub(crate) fn inferna_free_model(model: *mut sys::llama_model);
    pub(crate) fn inferna_new_context(
        model: *mut sys::llama_model,
        params: &sys::llama_context_params,
    ) -> *mut sys::llama_context;
    pub(crate) fn inferna_reserve_outputs(context: *mut sys::llama_context, bytes: usize);
    pub(crate) fn inferna_tensor_use(
        model: *const sys::llama_model,
        index: usize,
        bytes: &mut u64,
    ) -> *const c_char;
    pub(crate) fn inferna_scale_attention(context: *mut sys::llama_context, factor: f32);
    pub(crate) fn inferna_set_rope_length(context: *mut sys::llama_context, length: u32);
    pub(crate) fn inferna_tokenize(
        vocab: *const sys::llama_vocab,
        text: *const c_char,
        len: i32,
        out: *mut sys::llama_token,
        room: i32,
        special: bool,
    ) -> i32;
    pub(crate) fn inferna_decode(context: *mut sys::llama_context, batch: &sys::llama_batch)
    -> i32;
    pub(crate) fn inferna_choose_types(
        architecture: *const c_char,
        sizes: &[u32; 4],
        file_type: sys::llama_ftype,
        tensors: *mut sys::ggml_tensor,
        count: usize,
    ) -> bool;
    pub(crate) fn inferna_buffer_sizes(
        context: *const sys::llama_context,
        only_ram: bool,
        cache: &mut u64,
        compute: &mut u64,
    );
    pub(crate) fn inferna_save_slot(
        context: *mut sys::llama_context,
        state: *mut u8,
        size: usize,
        slot: sys::llama_seq_id,
    ) -> usize;
    pub(crate) fn inferna_restore_slot(
        context: *mut sys::llama_context,
        state: *const u8,
        size: usize,
        slot: sys::llama_seq_id,
    ) -> usize;
}
