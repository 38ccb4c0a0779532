//! Writing a whole file safely, for `inferna._files`.

use std::path::PathBuf;

use parking_lot::Mutex;
use pyo3::prelude::*;

use crate::wait::detached;

#[pyclass(frozen, module = "inferna._native")]
pub(crate) struct AtomicFile {
    draft: Mutex<Option<inferna_hub::AtomicFile>>,
    #[pyo3(get)]
    path: PathBuf,
}

#[pymethods]
impl AtomicFile {
    #[new]
    fn new(py: Python<'_>, target: PathBuf) -> PyResult<Self> {
        let draft = detached(py, || inferna_hub::AtomicFile::of(&target))?;
        Ok(Self {
            path: draft.path().into(),
            draft: Some(draft).into(),
        })
    }

    fn publish(&self, py: Python<'_>) -> PyResult<()> {
        let draft = self.draft.lock().take();
        detached(py, || {
            draft.map_or(Ok(()), inferna_hub::AtomicFile::publish)
        })
    }

    fn discard(&self) {
        self.draft.lock().take();
    }
}
