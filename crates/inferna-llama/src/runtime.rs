//! llama.cpp's process-wide state, and the entry points of `shim.cpp`.

use std::collections::BTreeMap;
use std::ffi::{CStr, CString, c_char};
use std::path::Path;
use std::sync::OnceLock;
use std::sync::atomic::{AtomicPtr, Ordering};

use inferna_core::{Error, Result};
use llama_cpp_sys_2 as sys;
use parking_lot::Mutex;

unsafe extern "C" {
    fn inferna_init(log: sys::ggml_log_callback);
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
    pub(crate) fn inferna_quantize(
        from: *const c_char,
        to: *const c_char,
        params: &sys::llama_model_quantize_params,
    ) -> u32;
    pub(crate) fn inferna_buffer_sizes(
        context: *const sys::llama_context,
        only_ram: bool,
        cache: &mut u64,
        compute: &mut u64,
    );
    pub(crate) fn inferna_restore_slot(
        context: *mut sys::llama_context,
        state: *const u8,
        size: usize,
        slot: sys::llama_seq_id,
    ) -> usize;
}

/// Starts llama.cpp once, and forgets this thread's earlier errors. Call it before any other work.
pub fn enter() -> Result<()> {
    static STARTED: OnceLock<Result<()>> = OnceLock::new();
    let started = STARTED.get_or_init(|| {
        crate::machine::check_cpu()?;
        // SAFETY: this runs once, before any other work, on a CPU that has what ggml was built for.
        unsafe {
            inferna_init(Some(crate::log::receive));
            inferna_kernels::install();
        }
        Ok(())
    });
    crate::log::take_error();
    started.clone()
}

/// The versions of llama.cpp and ggml.
pub fn version() -> (String, String) {
    // SAFETY: both return static strings.
    unsafe { (owned(sys::llama_version()), owned(sys::ggml_version())) }
}

/// The shared pool of this size, with or without our attention, which saves starting threads at every step.
///
/// Pools are never freed: contexts keep pointers to them, and their threads sleep when idle.
/// Engines take turns, so a pool never has two graphs at once.
pub fn thread_pool(threads: usize, kernels: bool) -> *mut sys::ggml_threadpool {
    static POOLS: Mutex<BTreeMap<(usize, bool), AtomicPtr<sys::ggml_threadpool>>> =
        Mutex::new(BTreeMap::new());
    // SAFETY: the count is within ggml's limit of 512, and the parameters are copied.
    let start = || unsafe {
        let mut params = sys::ggml_threadpool_params_default(threads as i32);
        // Spin for a few milliseconds, which covers sampling. The default spins for over 100.
        params.poll = 2;
        let pool = sys::ggml_threadpool_new(&mut params);
        if kernels {
            inferna_kernels::attend_on(pool);
        }
        AtomicPtr::new(pool)
    };
    POOLS
        .lock()
        .entry((threads, kernels))
        .or_insert_with(start)
        .load(Ordering::Relaxed)
}

/// Copies a string from C.
///
/// # Safety
/// `text` is null or a C string.
pub unsafe fn owned(text: *const c_char) -> String {
    if text.is_null() {
        return String::new();
    }
    // SAFETY: the caller's promise.
    unsafe { CStr::from_ptr(text) }
        .to_string_lossy()
        .into_owned()
}

/// A path as C takes it.
pub fn c_path(path: &Path) -> Result<CString> {
    CString::new(path.as_os_str().as_encoded_bytes())
        .map_err(|_| Error::argument("path", "contains a NUL character"))
}
