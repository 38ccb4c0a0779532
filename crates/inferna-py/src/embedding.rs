//! Embedders, rerankers and documents, for `inferna.rag`.

use std::path::PathBuf;
use std::pin::Pin;

use inferna::embedding;
use inferna::{Error, Result, Token};
use parking_lot::Mutex;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::asyncio::awaitable;
use crate::convert::{self, Object, data};
use crate::errors::OrRaise;
use crate::options::{Embedding, ModelKind};
use crate::wait::{block_on, detached, with_progress};

fn texts(name: &str, list: &[Bound<'_, PyAny>]) -> PyResult<Vec<String>> {
    let text = |(index, item)| convert::text(&format!("{name}[{index}]"), item);
    list.iter()
        .enumerate()
        .map(text)
        .collect::<Result<_>>()
        .or_raise()
}

type Work = Pin<Box<dyn Future<Output = Result<Vec<u8>>> + Send>>;

/// Floats that are being computed, to be given once as bytes for `numpy.frombuffer`.
#[pyclass(frozen, module = "inferna._native")]
pub(crate) struct Floats(Mutex<Option<Work>>);

impl Floats {
    fn new(floats: impl Future<Output = Result<Vec<f32>>> + Send + 'static) -> Self {
        let bytes = async {
            Ok(floats
                .await?
                .into_iter()
                .flat_map(f32::to_ne_bytes)
                .collect())
        };
        Self(Mutex::new(Some(Box::pin(bytes))))
    }

    fn take(&self) -> PyResult<Work> {
        self.0.lock().take().ok_or(Error::Cancelled).or_raise()
    }
}

#[pymethods]
impl Floats {
    fn wait(&self, py: Python<'_>) -> PyResult<Vec<u8>> {
        block_on(py, self.take()?)
    }

    fn wait_async<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        awaitable(py, self.take()?)
    }
}

#[pyfunction]
pub(crate) fn default_encoders() -> (&'static str, &'static str) {
    (embedding::DEFAULT_MODEL, embedding::DEFAULT_RERANKER)
}

#[pyclass(frozen, module = "inferna._native")]
pub(crate) struct Embedder(embedding::Embedder);

#[pymethods]
impl Embedder {
    #[new]
    fn new(
        py: Python<'_>,
        model: Object<'_, '_>,
        options: &Bound<'_, PyDict>,
        on_progress: Py<PyAny>,
    ) -> PyResult<Self> {
        let (name, (options, _)) = (
            convert::path("model_path", model)?,
            Embedding::options(options)?,
        );
        with_progress(py, on_progress, |report| {
            embedding::Embedder::load_with(name, &options, report)
        })
        .map(Self)
    }

    /// The dimension, the most tokens, the pooling and the prefix of a document.
    fn facts(&self) -> (usize, usize, String, &str) {
        let pooling = format!("{:?}", self.0.pooling()).to_lowercase();
        (
            self.0.dimension(),
            self.0.max_tokens(),
            pooling,
            self.0.prefix(embedding::TextKind::Document),
        )
    }

    fn tokenize(&self, py: Python<'_>, text: Object<'_, '_>) -> PyResult<Vec<Token>> {
        let text = convert::text("text", text).or_raise()?;
        detached(py, || self.0.tokenize(&text))
    }

    fn embed(
        &self,
        py: Python<'_>,
        texts: Vec<Bound<'_, PyAny>>,
        options: &Bound<'_, PyDict>,
    ) -> PyResult<Floats> {
        let (texts, (_, options)) = (self::texts("texts", &texts)?, Embedding::options(options)?);
        let work = detached(py, || self.0.submit(&texts, &options))?;
        Ok(Floats::new(async { Ok(work.await?.concat()) }))
    }

    fn chunks(
        &self,
        py: Python<'_>,
        text: Object<'_, '_>,
        markdown: bool,
        size: usize,
        overlap: usize,
    ) -> PyResult<Vec<(String, Option<String>)>> {
        let text = convert::text("text", text).or_raise()?;
        let count = |text: &str| {
            self.0
                .tokenize(text)
                .map_or(text.len(), |tokens| tokens.len())
        };
        detached(py, || {
            inferna_documents::chunks(&text, markdown, size, overlap, &count)
        })
    }

    fn close(&self, py: Python<'_>) {
        py.detach(|| self.0.close());
    }
}

#[pyclass(frozen, module = "inferna._native")]
pub(crate) struct Reranker(embedding::Reranker);

#[pymethods]
impl Reranker {
    #[new]
    fn new(
        py: Python<'_>,
        model: Object<'_, '_>,
        options: &Bound<'_, PyDict>,
        on_progress: Py<PyAny>,
    ) -> PyResult<Self> {
        let (name, (options, _)) = (
            convert::path("model_path", model)?,
            Embedding::options(options)?,
        );
        with_progress(py, on_progress, |report| {
            embedding::Reranker::load_with(name, &options, report)
        })
        .map(Self)
    }

    fn scores(
        &self,
        py: Python<'_>,
        query: Object<'_, '_>,
        documents: Vec<Bound<'_, PyAny>>,
        truncate: Object<'_, '_>,
    ) -> PyResult<Floats> {
        let query = convert::text("query", query).or_raise()?;
        let documents = texts("documents", &documents)?;
        let truncate = data("truncate", truncate)?;
        detached(py, || self.0.submit(&query, &documents, truncate)).map(Floats::new)
    }

    fn close(&self, py: Python<'_>) {
        py.detach(|| self.0.close());
    }
}

#[pyfunction]
pub(crate) fn html_to_markdown(py: Python<'_>, html: &str) -> PyResult<String> {
    detached(py, || inferna_documents::html_to_markdown(html))
}

type Paths = Vec<PathBuf>;
type Faults = Vec<(PathBuf, String)>;

/// The files, the faults, and what is ignored.
#[pyfunction]
pub(crate) fn walk(
    py: Python<'_>,
    folder: PathBuf,
    glob: Object<'_, '_>,
) -> PyResult<(Paths, Faults, Paths)> {
    let glob = convert::text("glob", glob).or_raise()?;
    let listing = detached(py, || inferna_documents::walk(&folder, &glob))?;
    Ok((listing.files, listing.faults, listing.ignored))
}
