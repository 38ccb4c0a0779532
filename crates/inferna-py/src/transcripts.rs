//! Subtitles and speakers, for segments that Python holds.

use inferna::speech::{self, Segment, SubtitleOptions};
use inferna_core::Options;
use pyo3::prelude::*;
use serde_json::{Map, Value, json};

use crate::convert::{self, Object, data, dump};
use crate::errors::OrRaise;

/// A segment with the details that Python keeps, but does not show.
pub(crate) fn to_python(segment: &Segment) -> Value {
    let mut fields = json!(segment);
    fields["details"] = json!(segment.details);
    fields
}

#[pyclass(module = "inferna._native")]
pub(crate) struct SubtitleWriter(speech::SubtitleWriter);

#[pymethods]
impl SubtitleWriter {
    #[new]
    fn new(format: Object<'_, '_>, options: Object<'_, '_>) -> PyResult<Self> {
        let options = SubtitleOptions::from_named(data::<Map<String, Value>>("options", options)?)
            .or_raise()?;
        speech::SubtitleWriter::new(data("format", format)?, &options)
            .map(Self)
            .or_raise()
    }

    #[staticmethod]
    fn specs() -> String {
        dump(&crate::options::describe(SubtitleOptions::specs()))
    }

    fn push(&mut self, segment: Object<'_, '_>) -> PyResult<String> {
        Ok(self.0.push(&data("segment", segment)?))
    }

    fn flush(&mut self, until: f64) -> String {
        self.0.flush(until)
    }
}

#[pyclass(frozen, module = "inferna._native")]
pub(crate) struct Turns(speech::Turns);

#[pymethods]
impl Turns {
    /// From RTTM or JSON.
    #[new]
    fn new(text: Object<'_, '_>, recording: Object<'_, '_>, strict: bool) -> PyResult<Self> {
        let recording: Option<String> = data("recording", recording)?;
        let text = convert::text("speakers", text).or_raise()?;
        match recording {
            Some(name) if strict => speech::Turns::of_recording(&text, &name),
            name => speech::Turns::parse(&text, name.as_deref()),
        }
        .map(Self)
        .or_raise()
    }

    fn label(&self, segment: Object<'_, '_>) -> PyResult<String> {
        let parts = self.0.label(&data("segment", segment)?);
        Ok(dump(&Vec::from_iter(parts.iter().map(to_python))))
    }
}
