//! Keyword arguments as sets of options, and the options' declarations as data for Python.

use inferna::embedding::{EmbedOptions, EncoderOptions};
use inferna::images::{DrawOptions, ImageLoadOptions};
use inferna::speech::{SpeechLoadOptions, TranscribeOptions};
use inferna::{GenerationOptions, LoadOptions};
use inferna_core::{OptionSpec, Options, find_option, unknown_option};
use pyo3::prelude::*;
use pyo3::types::PyDict;
use serde_json::{Map, Value, json};

use crate::convert::{self, dump};
use crate::errors::OrRaise;

/// A kind of model, which takes one set of options when it loads and another with each call.
pub(crate) trait ModelKind {
    type Load: Options;
    type Call: Options;
    /// The other arguments of its calls, which a misspelt name may be nearest to.
    const ARGUMENTS: &[&str];

    /// Converts each value, and sorts the options into those for loading and those for a call.
    fn sort(given: &Bound<'_, PyDict>) -> PyResult<[Map<String, Value>; 2]> {
        let specs = [Self::Load::specs(), Self::Call::specs()];
        let mut sorted = [Map::new(), Map::new()];
        for (name, value) in given {
            let name: String = name.extract()?;
            let Some(set) = specs
                .iter()
                .position(|set| find_option(set, &name).is_some())
            else {
                let names = specs.into_iter().flatten().flat_map(OptionSpec::names);
                let known = names.chain(Self::ARGUMENTS.iter().copied());
                return Err(unknown_option(&name, known)).or_raise();
            };
            let value = convert::json(&name, &value).or_raise()?;
            sorted[set].insert(name, value);
        }
        Ok(sorted)
    }

    /// Both sets, validated.
    fn options(given: &Bound<'_, PyDict>) -> PyResult<(Self::Load, Self::Call)> {
        let [load, call] = Self::sort(given)?;
        let load = Self::Load::from_named(load).or_raise()?;
        let call = Self::Call::from_named(call).or_raise()?;
        load.validate().and(call.validate()).or_raise()?;
        Ok((load, call))
    }

    fn normalize(given: &Bound<'_, PyDict>) -> PyResult<String> {
        let [load, call] = Self::sort(given)?;
        let mut all = inferna_core::normalize_options(Self::Load::specs(), load).or_raise()?;
        all.extend(inferna_core::normalize_options(Self::Call::specs(), call).or_raise()?);
        Ok(dump(&all))
    }
}

pub(crate) struct Text;
pub(crate) struct Embedding;
pub(crate) struct Speech;
pub(crate) struct Diffusion;

impl ModelKind for Text {
    type Load = LoadOptions;
    type Call = GenerationOptions;
    const ARGUMENTS: &[&str] = &["model_path", "stream"];
}

impl ModelKind for Embedding {
    type Load = EncoderOptions;
    type Call = EmbedOptions;
    const ARGUMENTS: &[&str] = &["model_path", "cache_size"];
}

impl ModelKind for Speech {
    type Load = SpeechLoadOptions;
    type Call = TranscribeOptions;
    const ARGUMENTS: &[&str] = &["model", "sample_rate", "stream", "on_progress"];
}

impl ModelKind for Diffusion {
    type Load = ImageLoadOptions;
    type Call = DrawOptions;
    const ARGUMENTS: &[&str] = &[
        "model_path",
        "init_image",
        "mask_image",
        "control_image",
        "ref_images",
        "on_progress",
        "on_preview",
        "like",
    ];
}

pub(crate) fn describe(specs: &[OptionSpec]) -> Value {
    specs.iter().map(OptionSpec::to_json).collect()
}

/// The options of one kind of model.
#[pyclass(frozen, module = "inferna._native")]
pub(crate) struct ModelOptions {
    specs: [&'static [OptionSpec]; 2],
    normalize: fn(&Bound<'_, PyDict>) -> PyResult<String>,
    check: fn(&Bound<'_, PyDict>) -> PyResult<()>,
}

impl ModelOptions {
    fn of<K: ModelKind>() -> Self {
        Self {
            specs: [K::Load::specs(), K::Call::specs()],
            normalize: K::normalize,
            check: |given| K::options(given).map(drop),
        }
    }
}

#[pymethods]
impl ModelOptions {
    /// Those of text, embedding, speech and image models.
    #[staticmethod]
    fn all() -> [Self; 4] {
        [
            Self::of::<Text>(),
            Self::of::<Embedding>(),
            Self::of::<Speech>(),
            Self::of::<Diffusion>(),
        ]
    }

    /// The declarations of the options for loading, and of those for a call.
    fn specs(&self) -> String {
        dump(&json!(self.specs.map(describe)))
    }

    fn normalize(&self, given: &Bound<'_, PyDict>) -> PyResult<String> {
        (self.normalize)(given)
    }

    fn check(&self, given: &Bound<'_, PyDict>) -> PyResult<()> {
        (self.check)(given)
    }
}

#[pyfunction]
pub(crate) fn server_specs() -> String {
    dump(&describe(inferna_server::Config::specs()))
}

#[pyfunction]
pub(crate) fn meant_option(name: &str, known: Vec<String>) -> Option<String> {
    let known: Vec<&str> = known.iter().map(String::as_str).collect();
    inferna_core::meant_option(name, &known).map(String::from)
}
