//! Lets Python's threads share a value that is not `Sync`.

use inferna::{Error, Result};
use parking_lot::Mutex;
use pyo3::prelude::*;

use crate::wait::detached;

/// A value that calls use one at a time, without the GIL, until it is closed.
pub(crate) struct Shared<T>(Mutex<Option<T>>);

impl<T: Send> Shared<T> {
    pub fn new(value: T) -> Self {
        Self(Mutex::new(Some(value)))
    }

    pub fn with<R: Send>(
        &self,
        py: Python<'_>,
        work: impl FnOnce(&mut T) -> Result<R> + Send,
    ) -> PyResult<R> {
        detached(py, || self.lock(work))
    }

    pub fn lock<R>(&self, work: impl FnOnce(&mut T) -> Result<R>) -> Result<R> {
        inferna_core::check_process()?;
        work(self.0.lock().as_mut().ok_or(Error::Closed)?)
    }

    pub fn close(&self, py: Python<'_>) {
        if inferna_core::check_process().is_ok() {
            py.detach(|| drop(self.0.lock().take()));
        }
    }
}
