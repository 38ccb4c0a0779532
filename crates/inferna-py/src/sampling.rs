//! Sampler chains.

use inferna::sampling::{Sampler, SamplerChain};
use parking_lot::Mutex;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use serde_json::Map;

use crate::convert::json;
use crate::errors::OrRaise;

#[pyclass(frozen, module = "inferna._native")]
pub(crate) struct Chain(pub Mutex<SamplerChain>);

#[pymethods]
impl Chain {
    #[new]
    fn new() -> Self {
        Self(SamplerChain::new().into())
    }

    fn add(&self, kind: &str, arguments: &Bound<'_, PyDict>) -> PyResult<()> {
        let mut given = Map::new();
        for (name, value) in arguments {
            let name: String = name.extract()?;
            let value = json(&name, &value).or_raise()?;
            given.insert(name, value);
        }
        let sampler = Sampler::named(kind, given).or_raise()?;
        let mut chain = self.0.lock();
        *chain = std::mem::take(&mut *chain).add(sampler);
        Ok(())
    }

    fn reset(&self) {
        self.0.lock().reset();
    }
}
