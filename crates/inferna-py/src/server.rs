//! The server, and Piper's way into it.

use std::ffi::OsString;
use std::future::poll_fn;
use std::sync::Arc;

use inferna::{Error, Result};
use inferna_server::{Config, Invocation, ModelConfig, Speak, VoiceLoader};
use parking_lot::Mutex;
use pyo3::exceptions::PyValueError;
use pyo3::prelude::*;
use pyo3::types::PyDict;
use serde_json::json;

use crate::convert::{self, Object, floats_from_bytes};
use crate::errors::OrRaise;
use crate::llm::Model;
use crate::wait::{block_on, detached, with_progress};

/// Calls Python from one of the server's threads.
fn call<T>(work: impl FnOnce(Python<'_>) -> PyResult<T>) -> Result<T> {
    let mut result = Err(Error::Closed);
    crate::exit::unless_under_way(|| {
        result = Python::attach(|py| {
            work(py).map_err(|error| match error.value(py).to_string() {
                message if error.is_instance_of::<PyValueError>(py) => Error::InvalidModel(message),
                message => Error::Io(message),
            })
        });
    });
    result
}

/// A function from a sentence and a speed to float32 bytes and their rate.
struct Piper(Py<PyAny>);

impl Speak for Piper {
    fn say(&self, sentence: &str, speed: Option<f32>) -> Result<(Vec<f32>, u32)> {
        let (samples, rate): (Vec<u8>, u32) =
            call(|py| self.0.call1(py, (sentence, speed))?.extract(py))?;
        Ok((floats_from_bytes(&samples), rate))
    }
}

fn voices(load: Py<PyAny>) -> VoiceLoader {
    Arc::new(move |name, speaker| Ok(Arc::new(Piper(call(|py| load.call1(py, (name, speaker)))?))))
}

#[pyclass(frozen, module = "inferna._native")]
pub(crate) struct ServerSettings(Config);

#[pymethods]
impl ServerSettings {
    /// Each model is a name or a table, with the model itself if it is already loaded.
    #[new]
    fn new(
        settings: &Bound<'_, PyDict>,
        models: Vec<(Bound<'_, PyAny>, Option<Bound<'_, Model>>)>,
    ) -> PyResult<Self> {
        let mut config = Config::default();
        for (name, value) in settings {
            let name: String = name.extract()?;
            convert::json(&name, &value)
                .and_then(|value| config.set(&name, value))
                .or_raise()?;
        }
        for (table, loaded) in models {
            let mut model = convert::json("models", &table)
                .and_then(ModelConfig::read)
                .or_raise()?;
            if let Some(loaded) = loaded {
                let ModelConfig {
                    model: source,
                    name,
                    options,
                    ..
                } = model;
                model = ModelConfig::shared(name.unwrap_or(source), loaded.get().0.clone());
                model.options = options;
            }
            config.models.push(model);
        }
        Ok(Self(config))
    }
}

/// Reads the images that messages from others name, as the server does.
#[pyclass(frozen, module = "inferna._native")]
pub(crate) struct MediaSources(inferna_server::MediaSources);

#[pymethods]
impl MediaSources {
    #[new]
    fn new(allowed: Object<'_, '_>) -> PyResult<Self> {
        let allowed: Vec<String> = convert::data("allow_media", allowed)?;
        inferna_server::MediaSources::new(&allowed)
            .or_raise()
            .map(Self)
    }

    /// A data URL for each address.
    fn read(&self, py: Python<'_>, addresses: Object<'_, '_>) -> PyResult<Vec<String>> {
        let addresses: Vec<String> = convert::data("image_url", addresses)?;
        let parts = Vec::from_iter(addresses.iter().map(|url| json!({"image_url": url})));
        let mut messages = [json!({"content": parts})];
        detached(py, || self.0.inline(&mut messages))?;
        let parts = messages[0]["content"].as_array().into_iter().flatten();
        Ok(parts
            .filter_map(|part| Some(part["image_url"].as_str()?.into()))
            .collect())
    }
}

/// The settings and whether to be verbose; or text to print and an exit code.
#[pyfunction]
pub(crate) fn parse_server_args(
    py: Python<'_>,
    arguments: Vec<OsString>,
) -> PyResult<(Py<PyAny>, u8)> {
    Ok(
        match inferna_server::parse_args("inferna serve", arguments).or_raise()? {
            Invocation::Serve { config, verbose } => (
                Py::new(py, ServerSettings(*config))?.into_any(),
                verbose.into(),
            ),
            Invocation::Exit(text, code) => (text.into_pyobject(py)?.into_any().unbind(), code),
        },
    )
}

#[pyclass(frozen, module = "inferna._native")]
pub(crate) struct Server(inferna_server::Server);

#[pymethods]
impl Server {
    #[new]
    fn new(
        py: Python<'_>,
        settings: &ServerSettings,
        load_voice: Py<PyAny>,
        on_progress: Py<PyAny>,
    ) -> PyResult<Self> {
        let mut config = settings.0.clone();
        config.voices = Some(voices(load_voice));
        with_progress(py, on_progress, |report| {
            inferna_server::Server::start_with(config, report)
        })
        .map(Self)
    }

    #[staticmethod]
    fn in_process(py: Python<'_>, settings: &ServerSettings) -> PyResult<Self> {
        detached(py, || {
            inferna_server::Server::in_process(settings.0.clone())
        })
        .map(Self)
    }

    fn url(&self) -> String {
        self.0.url()
    }

    fn drain(&self) {
        self.0.drain();
    }

    fn wait(&self, py: Python<'_>) -> PyResult<()> {
        block_on(py, async {
            inferna_core::check_process()
                .map(|()| self.0.stopped())?
                .await;
            Ok(())
        })
    }

    fn close(&self, py: Python<'_>) {
        py.detach(|| self.0.abort());
    }

    fn exchange(&self, path: &str, body: Object<'_, '_>) -> PyResult<Exchange> {
        let exchange = convert::json("body", body)
            .and_then(|body| self.0.exchange(path, body.to_string().into_bytes()));
        Ok(Exchange(exchange.or_raise()?.into()))
    }
}

/// The lock is held only for one poll, so one thread can cancel while another waits.
#[pyclass(frozen, module = "inferna._native")]
pub(crate) struct Exchange(Mutex<inferna_server::Exchange>);

#[pymethods]
impl Exchange {
    fn next(&self, py: Python<'_>) -> PyResult<Option<Vec<u8>>> {
        block_on(
            py,
            poll_fn(|cx| {
                self.0
                    .lock()
                    .0
                    .poll_recv(cx)
                    .map(|piece| Ok(piece.map(Vec::from)))
            }),
        )
    }

    fn cancel(&self) {
        self.0.lock().0.close();
    }
}
