//! What `inferna check` and `inferna bench` need.

use inferna::diagnostics::{self, WeightType};
use inferna::{Error, Result};
use pyo3::prelude::*;
use pyo3::types::PyByteArray;

use crate::convert::floats_to_bytes;
use crate::errors::OrRaise;
use crate::wait::detached;

/// Each type's name, and the values and bytes of its blocks.
#[pyfunction]
pub(crate) fn weight_types() -> PyResult<Vec<(String, usize, usize)>> {
    let all = WeightType::all().or_raise()?.into_iter();
    Ok(all
        .map(|kind| (kind.name(), kind.values, kind.bytes))
        .collect())
}

#[pyfunction]
pub(crate) fn decode_blocks<'py>(
    py: Python<'py>,
    kind: &str,
    blocks: &[u8],
) -> PyResult<Bound<'py, PyByteArray>> {
    let values = WeightType::named(kind).or_raise()?.decode(blocks);
    Ok(floats_to_bytes(py, &values))
}

#[pyfunction]
pub(crate) fn gguf_header(
    metadata: &str,
    tensors: Vec<(String, String, Vec<u32>)>,
) -> PyResult<Vec<u8>> {
    let typed = |(name, kind, shape): (_, String, _)| Ok((name, WeightType::named(&kind)?, shape));
    let tensors: Result<Vec<_>> = tensors.into_iter().map(typed).collect();
    let metadata = serde_json::from_str(metadata)
        .map_err(|error| Error::argument("metadata", error.to_string()));
    diagnostics::gguf_header(&metadata.or_raise()?, &tensors.or_raise()?).or_raise()
}

/// The names of the GPUs among `devices`, which are refused if they are not there.
#[pyfunction]
pub(crate) fn gpu_names(py: Python<'_>, devices: Vec<String>) -> PyResult<Vec<String>> {
    let gpus = detached(py, || diagnostics::select_gpus(Some(&devices)))?;
    Ok(gpus.into_iter().map(|gpu| gpu.name).collect())
}

/// In bytes a second.
#[pyfunction]
pub(crate) fn memory_bandwidth(py: Python<'_>, device: String, threads: usize) -> PyResult<f64> {
    detached(py, || {
        match diagnostics::select_gpus(Some(&[device]))?.first() {
            Some(gpu) => diagnostics::gpu_bandwidth(gpu),
            None => Ok(diagnostics::host_bandwidth(threads)),
        }
    })
}
