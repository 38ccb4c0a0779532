//! Bytes to text, in whatever encoding they are.

use std::fs::File;
use std::io::{self, Read, Seek, Write};
use std::path::PathBuf;

use chardetng::{EncodingDetector, Iso2022JpDetection, Utf8Detection};
use encoding_rs_io::DecodeReaderBytesBuilder;
use inferna::Error;
use pyo3::prelude::*;

use crate::wait::detached;

#[pyfunction]
pub(crate) fn decode_text(bytes: &[u8]) -> String {
    let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
    detector.feed(bytes, true);
    detector
        .guess(None, Utf8Detection::Allow)
        .decode(bytes)
        .0
        .into_owned()
}

/// As `decode_text`, from one file to another in UTF-8, in constant memory.
#[pyfunction]
pub(crate) fn decode_file(py: Python<'_>, source: PathBuf, target: PathBuf) -> PyResult<()> {
    let work = || {
        let mut file = File::open(&source)?;
        let mut piece = vec![0; 1 << 16];
        let mut detector = EncodingDetector::new(Iso2022JpDetection::Deny);
        while let size @ 1.. = file.read(&mut piece)? {
            detector.feed(&piece[..size], false);
        }
        file.rewind()?;
        let encoding = detector.guess(None, Utf8Detection::Allow);
        let mut text = DecodeReaderBytesBuilder::new()
            .encoding(Some(encoding))
            .bom_override(true)
            .build(file);
        let mut out = File::create(&target)?;
        io::copy(&mut text, &mut out).and_then(|_| out.flush())
    };
    detached(py, || work().map_err(Error::at(&source)))
}

#[pyfunction]
pub(crate) fn without_secrets(text: &Bound<'_, pyo3::types::PyString>) -> String {
    inferna_core::without_secrets(&text.to_string_lossy())
}
