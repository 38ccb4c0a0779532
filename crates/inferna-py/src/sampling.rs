//! Sampler chains.

use inferna::Error;
use inferna::sampling::{Sampler, SamplerChain};
use parking_lot::Mutex;
use pyo3::prelude::*;
use pyo3::types::PyDict;

use crate::convert::data;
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
        let given = |name| arguments.as_any().get_item(name);
        let number = |name| data::<f32>(name, &given(name)?);
        let count = |name| data::<usize>(name, &given(name)?);
        let sampler = match kind {
            "greedy" => Ok(Sampler::greedy()),
            "dist" => Ok(Sampler::dist(data("seed", &given("seed")?)?)),
            "temperature" => Sampler::temperature(number("temperature")?),
            "top_k" => Sampler::top_k(count("k")?),
            "top_p" => Sampler::top_p(number("p")?, count("min_keep")?),
            "min_p" => Sampler::min_p(number("p")?, count("min_keep")?),
            "typical" => Sampler::typical(number("p")?, count("min_keep")?),
            "top_n_sigma" => Sampler::top_n_sigma(number("n")?),
            "xtc" => Sampler::xtc(number("probability")?, number("threshold")?),
            "penalties" => Sampler::penalties(
                count("last_n")?,
                number("repeat")?,
                number("frequency")?,
                number("presence")?,
            ),
            "dry" => Sampler::dry(
                number("multiplier")?,
                number("base")?,
                count("allowed_length")?,
            ),
            "mirostat" => Sampler::mirostat(count("version")?, number("tau")?, number("eta")?),
            _ => Err(Error::argument("kind", "is no sampler")),
        };
        let sampler = sampler.or_raise()?;
        let mut chain = self.0.lock();
        *chain = std::mem::take(&mut *chain).add(sampler);
        Ok(())
    }

    fn reset(&self) {
        self.0.lock().reset();
    }
}
