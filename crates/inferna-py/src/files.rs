//! Writing a whole file safely, for `inferna._files`.

use std::path::PathBuf;

use parking_lot::Mutex;
use pyo3::prelude::*;

use crate::wait::detached;

#[pyclass(frozen, module = "inferna._native")]
pub(crate) struct Draft {
    draft: Mutex<Option<inferna_hub::Draft>>,
    #[pyo3(get)]
    path: PathBuf,
}

#[pymethods]
impl Draft {
    #[new]
    fn new(py: Python<'_>, target: PathBuf) -> PyResult<Self> {
        let draft = detached(py, || inferna_hub::Draft::of(&target))?;
        Ok(Self {
            path: draft.path().into(),
            draft: Some(draft).into(),
        })
    }

    fn publish(&self, py: Python<'_>) -> PyResult<()> {
        let draft = self.draft.lock().take();
        detached(py, || draft.map_or(Ok(()), inferna_hub::Draft::publish))
    }

    fn discard(&self) {
        self.draft.lock().take();
    }
}
