//! Many prompts, whose replies are read as they finish.

use std::future::poll_fn;
use std::pin::pin;
use std::sync::Arc;

use inferna::{Completions, Error, Result};
use parking_lot::Mutex;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::asyncio::awaitable;
use crate::convert::{self, dump};
use crate::errors::OrRaise;
use crate::llm::Model;
use crate::options::{ModelKind, Text};
use crate::wait::{block_on, detached};

/// A prompt's index, and its reply's JSON or the exception in its place.
type Finished = (usize, Option<String>, Option<PyErr>);

/// `None` once it is closed.
#[pyclass(frozen, module = "inferna._native")]
pub(crate) struct Replies(Arc<Mutex<Option<Completions>>>);

impl Replies {
    fn finished(&self) -> impl Future<Output = Result<Finished>> + use<> {
        let shared = self.0.clone();
        poll_fn(move |cx| {
            let mut completions = shared.lock();
            let next = pin!(completions.as_mut().ok_or(Error::Cancelled)?.next_reply());
            next.poll(cx).map(|finished| {
                let (index, outcome) = finished.ok_or(Error::Cancelled)?;
                Ok(match outcome.or_raise() {
                    Ok(response) => (index, Some(dump(&response)), None),
                    Err(error) => (index, None, Some(error)),
                })
            })
        })
    }
}

#[pymethods]
impl Replies {
    #[new]
    fn new(model: &Model, options: &Bound<'_, PyDict>) -> PyResult<Self> {
        let completions = model.0.completions(&Text::options(options)?.1).or_raise()?;
        Ok(Self(Arc::new(Mutex::new(Some(completions)))))
    }

    fn add(&self, py: Python<'_>, index: usize, prompt: &Bound<'_, PyAny>) -> PyResult<()> {
        let prompt = convert::prompt(prompt).or_raise()?;
        detached(py, || {
            let mut completions = self.0.lock();
            completions
                .as_mut()
                .ok_or(Error::Cancelled)?
                .add(index, prompt)
        })
    }

    fn next(&self, py: Python<'_>) -> PyResult<Finished> {
        block_on(py, self.finished())
    }

    fn next_async<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        awaitable(py, self.finished())
    }

    fn close(&self, py: Python<'_>) {
        if inferna_core::check_process().is_ok() {
            py.detach(|| drop(self.0.lock().take()));
        }
    }
}
