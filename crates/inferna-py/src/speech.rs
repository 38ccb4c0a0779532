//! Speech to text, and text to speech.

use std::future::poll_fn;
use std::path::PathBuf;
use std::sync::Arc;

use inferna::speech::{self, Audio, PiperName, SpeakOptions, Step};
use inferna::{Error, Result, Token};
use parking_lot::Mutex;
use pyo3::prelude::*;
use pyo3::types::{PyByteArray, PyBytes, PyDict};
use serde_json::json;

use crate::asyncio::awaitable;
use crate::convert::{self, Object, data, dump, floats_from_bytes, floats_to_bytes};
use crate::errors::OrRaise;
use crate::options::{ModelKind, Speech};
use crate::shared::Shared;
use crate::transcripts::to_python;
use crate::wait::{block_on, detached, with_progress};

#[pyfunction]
pub(crate) fn default_speech_model() -> &'static str {
    speech::DEFAULT_MODEL
}

fn channels(given: Vec<Bound<'_, PyBytes>>) -> Vec<Vec<f32>> {
    given
        .iter()
        .map(|channel| floats_from_bytes(channel.as_bytes()))
        .collect()
}

/// Python gives a path, a file's bytes, each channel's float32 bytes with their rate, or `None` for
/// stdin, which has no header if it has a rate.
fn audio(source: Object<'_, '_>, rate: Object<'_, '_>) -> PyResult<Audio> {
    Ok(
        match (
            source.extract::<&[u8]>(),
            data::<Option<u32>>("sample_rate", rate)?,
        ) {
            (_, Some(rate)) if source.is_none() => Audio::from_pcm_stream(std::io::stdin(), rate),
            (_, None) if source.is_none() => Audio::from_stream(std::io::stdin()),
            (_, Some(rate)) => Audio::from_channels(channels(source.extract()?), rate),
            (Ok(bytes), None) => Audio::from_bytes(bytes),
            (Err(_), None) => convert::path("audio", source)?.into(),
        },
    )
}

#[pyfunction]
pub(crate) fn load_audio<'py>(
    py: Python<'py>,
    source: Object<'_, '_>,
    rate: Object<'_, '_>,
) -> PyResult<Bound<'py, PyByteArray>> {
    let audio = audio(source, rate)?;
    Ok(floats_to_bytes(
        py,
        &detached(py, || audio.read(speech::SAMPLE_RATE))?,
    ))
}

#[pyfunction]
pub(crate) fn sentences(text: Object<'_, '_>) -> PyResult<Vec<String>> {
    convert::text("text", text)
        .and_then(|text| speech::sentences(&text))
        .or_raise()
}

/// Whether `name` is a Piper voice, and its file in Piper's repository if it is a published one.
#[pyfunction]
pub(crate) fn piper_name(name: PathBuf) -> (bool, Option<String>) {
    match PiperName::parse(&name.to_string_lossy()) {
        Some(PiperName::Published(file)) => (true, Some(file)),
        other => (other.is_some(), None),
    }
}

#[pyclass(frozen, module = "inferna._native")]
pub(crate) struct AudioEncoder(Mutex<Option<speech::AudioEncoder>>);

#[pymethods]
impl AudioEncoder {
    #[new]
    fn new(format: Object<'_, '_>, rate: Object<'_, '_>) -> PyResult<Self> {
        let encoder =
            speech::AudioEncoder::new(data("format", format)?, data("sample_rate", rate)?);
        Ok(Self(Some(encoder.or_raise()?).into()))
    }

    /// Takes float32 bytes.
    fn push(&self, py: Python<'_>, samples: &[u8]) -> PyResult<Vec<u8>> {
        detached(py, || {
            self.0
                .lock()
                .as_mut()
                .ok_or(Error::Closed)?
                .push(&floats_from_bytes(samples))
        })
    }

    /// The end of the file, and what to write over its start.
    fn finish(&self) -> PyResult<(Vec<u8>, Vec<u8>)> {
        let ending = self
            .0
            .lock()
            .take()
            .ok_or(Error::Closed)
            .and_then(speech::AudioEncoder::finish);
        ending.map(|ending| (ending.tail, ending.header)).or_raise()
    }
}

#[pyclass(frozen, module = "inferna._native")]
pub(crate) struct Transcriber(speech::Transcriber);

#[pymethods]
impl Transcriber {
    #[new]
    fn new(
        py: Python<'_>,
        model: Object<'_, '_>,
        options: &Bound<'_, PyDict>,
        on_progress: Py<PyAny>,
    ) -> PyResult<Self> {
        let (name, (options, _)) = (convert::path("model", model)?, Speech::options(options)?);
        with_progress(py, on_progress, |report| {
            speech::Transcriber::load_with(name, &options, report)
        })
        .map(Self)
    }

    fn logits<'py>(
        &self,
        py: Python<'py>,
        samples: &[u8],
        prompt: Vec<Token>,
        next: Token,
    ) -> PyResult<Bound<'py, PyByteArray>> {
        let samples = floats_from_bytes(samples);
        let logits = detached(py, || self.0.logits(&samples, &prompt, next))?;
        Ok(floats_to_bytes(py, &logits))
    }

    fn start(
        &self,
        source: Object<'_, '_>,
        rate: Object<'_, '_>,
        options: &Bound<'_, PyDict>,
    ) -> PyResult<Transcription> {
        let transcription = self
            .0
            .submit(audio(source, rate)?, &Speech::options(options)?.1)
            .or_raise()?;
        Ok(Transcription(Arc::new(transcription.into())))
    }

    fn live(&self, rate: Object<'_, '_>, options: &Bound<'_, PyDict>) -> PyResult<Live> {
        let live = self
            .0
            .live(data("sample_rate", rate)?, &Speech::options(options)?.1)
            .or_raise()?;
        Ok(Live(Some(live)))
    }

    fn close(&self, py: Python<'_>) {
        py.detach(|| self.0.close());
    }
}

fn document(step: Step) -> String {
    dump(&match step {
        Step::Segment(segment) => json!({"segment": to_python(&segment)}),
        Step::Progress { done, total } => json!({"progress": [done, total]}),
        Step::Consumed => json!({}),
        Step::Done(mut transcript) => {
            let segments = std::mem::take(&mut transcript.segments);
            let mut fields = json!(transcript);
            fields["segments"] = segments.iter().map(to_python).collect();
            json!({"done": fields})
        }
    })
}

/// The lock is held only for one poll, so one thread can cancel while another waits.
#[pyclass(frozen, module = "inferna._native")]
pub(crate) struct Transcription(Arc<Mutex<speech::Transcription>>);

impl Transcription {
    fn step(&self) -> impl Future<Output = Result<Option<String>>> + use<> {
        let shared = self.0.clone();
        poll_fn(move |cx| {
            shared
                .lock()
                .poll_step(cx)
                .map(|step| Ok(step.transpose()?.map(document)))
        })
    }
}

#[pymethods]
impl Transcription {
    fn next(&self, py: Python<'_>) -> PyResult<Option<String>> {
        block_on(py, self.step())
    }

    fn next_async<'py>(&self, py: Python<'py>) -> PyResult<Bound<'py, PyAny>> {
        awaitable(py, self.step())
    }

    fn cancel(&self) {
        if inferna_core::check_process().is_ok() {
            self.0.lock().cancel();
        }
    }
}

/// Python's lock keeps its calls apart.
#[pyclass(module = "inferna._native")]
pub(crate) struct Live(Option<speech::LiveTranscription>);

fn finished() -> Error {
    Error::argument("samples", "this live transcription has finished")
}

#[pymethods]
impl Live {
    fn push(&mut self, py: Python<'_>, samples: Vec<Bound<'_, PyBytes>>) -> PyResult<String> {
        let live = self.0.as_mut().ok_or_else(finished).or_raise()?;
        let segments = block_on(py, live.push_channels(channels(samples)))?;
        Ok(dump(&Vec::from_iter(segments.iter().map(to_python))))
    }

    fn finish(&mut self) -> PyResult<Transcription> {
        let live = self.0.take().ok_or_else(finished).or_raise()?;
        Ok(Transcription(Arc::new(live.finish().into())))
    }
}

#[pyclass(frozen, module = "inferna._native")]
pub(crate) struct Voice(Shared<speech::Voice>);

#[pymethods]
impl Voice {
    #[new]
    fn new(
        py: Python<'_>,
        model: PathBuf,
        vocoder: Option<PathBuf>,
        speaker: Option<PathBuf>,
        load: &Bound<'_, PyDict>,
    ) -> PyResult<Self> {
        let (load, _) = Speech::options(load)?;
        let voice = detached(py, || {
            let mut voice = speech::Voice::load_with(model, vocoder.as_deref(), &load)?;
            speaker.map_or(Ok(()), |recording| voice.imitate(recording))?;
            voice.check_ready().map(|()| voice)
        });
        voice.map(|voice| Self(Shared::new(voice)))
    }

    fn say<'py>(
        &self,
        py: Python<'py>,
        sentence: &str,
        language: Object<'_, '_>,
        seed: Object<'_, '_>,
    ) -> PyResult<(Bound<'py, PyByteArray>, u32)> {
        let mut options = SpeakOptions::default();
        (options.language, options.seed) = (data("language", language)?, data("seed", seed)?);
        let raised = Mutex::new(None);
        let interrupted = || {
            Python::attach(|py| py.check_signals())
                .map_err(|error| *raised.lock() = Some(error))
                .is_err()
        };
        let spoken = self.0.with(py, |voice| {
            Ok((
                voice.say(sentence, &options, &interrupted)?,
                voice.sample_rate(),
            ))
        });
        let (samples, rate) = raised.into_inner().map_or(spoken, Err)?;
        Ok((floats_to_bytes(py, &samples), rate))
    }

    fn close(&self, py: Python<'_>) {
        self.0.close(py);
    }
}
