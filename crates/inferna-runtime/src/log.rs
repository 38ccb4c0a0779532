//! Sends the engines' log to `tracing`, and keeps its errors for our messages.

use std::cell::RefCell;
use std::ffi::{c_char, c_void};

use llama_cpp_sys_2 as sys;

use crate::{catch_panic, owned};

/// How llama.cpp's errors end when a step was only cancelled.
const ABORTED: [&str; 3] = [
    "async failed with error 1",
    "compute status: 1",
    "decode, ret = 2",
];

#[derive(Default)]
struct Lines {
    level: sys::ggml_log_level,
    unfinished: String,
    /// The first error is the cause; later ones say only that its callers failed too.
    first_error: Option<String>,
}

thread_local! {
    static LINES: RefCell<Lines> = RefCell::default();
}

/// Takes a piece of an engine's log.
///
/// # Safety
/// `text` is null or a C string.
pub unsafe extern "C" fn receive_log(
    level: sys::ggml_log_level,
    text: *const c_char,
    _: *mut c_void,
) {
    // SAFETY: ggml passes a C string.
    let text = unsafe { owned(text) };
    // A context that is freed while its thread ends has nowhere to log to, and a subscriber that
    // panics loses only its line.
    let _ = catch_panic(|| LINES.try_with(|lines| lines.borrow_mut().add(level, &text)));
}

/// Gives the reason for the failure that a callback is about to return to an engine.
pub(crate) fn set_error(reason: String) {
    LINES.with_borrow_mut(|lines| lines.first_error = Some(reason));
}

impl Lines {
    fn add(&mut self, level: sys::ggml_log_level, text: &str) {
        if level != sys::GGML_LOG_LEVEL_CONT {
            self.level = level;
        }
        self.unfinished += text;
        if !text.ends_with('\n') {
            return;
        }
        let line = std::mem::take(&mut self.unfinished);
        let line = line.trim();
        match self.level {
            _ if line.is_empty() => {}
            _ if ABORTED.iter().any(|end| line.ends_with(end)) => {}
            sys::GGML_LOG_LEVEL_ERROR => {
                tracing::error!(target: "inferna::llama", "{line}");
                self.first_error.get_or_insert_with(|| line.to_owned());
            }
            sys::GGML_LOG_LEVEL_WARN => tracing::warn!(target: "inferna::llama", "{line}"),
            sys::GGML_LOG_LEVEL_INFO => tracing::debug!(target: "inferna::llama", "{line}"),
            _ => tracing::trace!(target: "inferna::llama", "{line}"),
        }
    }
}

/// Why the last call on this thread failed, without the name of the C++ function.
pub fn take_error() -> String {
    let line = LINES.with_borrow_mut(|lines| lines.first_error.take());
    let line = line.as_deref().unwrap_or("llama.cpp gave no reason");
    match line.split_once(": ") {
        Some((function, reason)) if !function.contains(' ') => reason.to_owned(),
        _ => line.to_owned(),
    }
}
