//! The interpreter's exit. A thread that enters Python while it is torn down crashes the process.

use std::sync::OnceLock;
use std::thread::{self, ThreadId};

use parking_lot::RwLock;
use pyo3::prelude::*;

static EXITING_THREAD: OnceLock<ThreadId> = OnceLock::new();
/// Read for as long as one of our threads is in Python.
static VISITORS: RwLock<()> = RwLock::new(());

pub(crate) fn unless_under_way(enter_python: impl FnOnce()) {
    let _visit = VISITORS.read();
    if EXITING_THREAD.get().is_none() {
        enter_python();
    }
}

pub(crate) fn is_under_way_elsewhere() -> bool {
    EXITING_THREAD
        .get()
        .is_some_and(|&id| id != thread::current().id())
}

/// For `atexit`. Returns once our threads have left Python for good.
#[pyfunction]
pub(crate) fn shutdown(py: Python<'_>) {
    EXITING_THREAD.get_or_init(|| thread::current().id());
    // In a fork the lock may be held by a thread that is gone.
    if inferna_core::check_process().is_ok() {
        py.detach(|| drop(VISITORS.write()));
    }
}
