//! Functions on models that are not loaded.

use std::path::PathBuf;

use inferna::{MemoryEstimate, ModelInfo, models};
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::convert::{self as from_python, Object, dump, path};
use crate::errors::OrRaise;
use crate::options::{ModelKind, Text};
use crate::wait::{detached, with_progress};

#[pyfunction]
pub(crate) fn resolve(
    py: Python<'_>,
    model: Object<'_, '_>,
    refresh: bool,
    on_progress: Py<PyAny>,
) -> PyResult<PathBuf> {
    let model = path("model_path", model)?;
    with_progress(py, on_progress, |report| match refresh {
        true => models::pull(model, report),
        false => models::resolve(model, report),
    })
}

#[pyfunction]
pub(crate) fn download_file(
    py: Python<'_>,
    repo: &str,
    file: &str,
    refresh: bool,
    on_progress: Py<PyAny>,
) -> PyResult<PathBuf> {
    with_progress(py, on_progress, |report| match refresh {
        true => models::download_file(repo, file, report),
        false => models::resolve_file(repo, file, report),
    })
}

#[pyfunction]
pub(crate) fn convert(
    py: Python<'_>,
    model: Object<'_, '_>,
    output: Object<'_, '_>,
    file_type: Option<&str>,
    on_progress: Py<PyAny>,
) -> PyResult<()> {
    let (model, output) = (path("model", model)?, path("output", output)?);
    with_progress(py, on_progress, |report| {
        models::convert(model, output, file_type, report)
    })
}

#[pyfunction]
pub(crate) fn hub_files(py: Python<'_>, repo: &str, on_progress: Py<PyAny>) -> PyResult<String> {
    let files = with_progress(py, on_progress, |report| {
        models::hub_files_reporting(repo, report)
    })?;
    Ok(dump(&files))
}

#[pyfunction]
pub(crate) fn cached_models(py: Python<'_>, external: bool) -> Vec<(String, PathBuf, u64)> {
    py.detach(if external {
        models::external
    } else {
        models::cached
    })
    .into_iter()
    .map(|model| (model.name, model.path, model.size))
    .collect()
}

#[pyfunction]
pub(crate) fn remove(py: Python<'_>, model: Object<'_, '_>) -> PyResult<u64> {
    let model = path("model", model)?;
    detached(py, || models::remove(model))
}

#[pyfunction]
pub(crate) fn shards(file: PathBuf) -> Vec<PathBuf> {
    inferna_core::shards(&file)
}

#[pyfunction]
pub(crate) fn short_names() -> Vec<(String, String)> {
    models::short_names()
}

#[pyfunction]
pub(crate) fn short_name_kinds() -> String {
    dump(&models::short_name_kinds())
}

#[pyfunction]
pub(crate) fn check_model_name(model: Object<'_, '_>, kind: &str) -> PyResult<()> {
    let kind = serde_json::from_value(kind.into()).expect("a kind of model");
    models::check_name(&path("model_path", model)?, kind).or_raise()
}

#[pyfunction]
pub(crate) fn default_model() -> &'static str {
    models::DEFAULT
}

#[pyfunction]
pub(crate) fn version() -> &'static str {
    env!("CARGO_PKG_VERSION")
}

#[pyfunction]
pub(crate) fn model_info(py: Python<'_>, file: PathBuf) -> PyResult<String> {
    let read = || ModelInfo::read(file).map(|info| (info.formats(), info));
    Ok(dump(&detached(py, read)?))
}

#[pyfunction]
pub(crate) fn fingerprint(py: Python<'_>, file: PathBuf) -> PyResult<String> {
    detached(py, || ModelInfo::fingerprint(&file))
}

#[pyfunction]
pub(crate) fn estimate_memory(
    py: Python<'_>,
    file: PathBuf,
    options: &Bound<'_, PyDict>,
    gpu_bytes: u64,
) -> PyResult<String> {
    let (options, _) = Text::options(options)?;
    let estimate = detached(py, || MemoryEstimate::of(file, &options))?;
    Ok(dump(&(&estimate, estimate.on_gpu(gpu_bytes))))
}

#[pyfunction]
pub(crate) fn system_info(py: Python<'_>) -> PyResult<String> {
    Ok(dump(&detached(py, inferna::system_info)?))
}

#[pyfunction]
pub(crate) fn apply_chat_template(
    py: Python<'_>,
    file: PathBuf,
    messages: Object<'_, '_>,
    add_generation_prompt: bool,
    options: &Bound<'_, PyDict>,
) -> PyResult<String> {
    let messages = from_python::messages(messages).or_raise()?;
    let (load, generation) = Text::options(options)?;
    let template = load.template.as_deref();
    let variables = generation.chat_template_kwargs.unwrap_or_default();
    detached(py, || {
        inferna::apply_chat_template(file, &messages, template, add_generation_prompt, &variables)
    })
}
