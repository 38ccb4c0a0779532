//! Audio from a file, from memory or from a stream.

use std::fmt;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use inferna_core::{Error, Result};
use inferna_media::{Recording, Resampler};

/// Samples are resampled this many at a time, so that no second copy of them all is made.
const PIECE: usize = 1 << 16;

pub(super) type Pieces = Box<dyn Iterator<Item = Result<Vec<f32>>>>;

enum Source {
    File(PathBuf),
    Bytes(Arc<[u8]>),
    Stream(Box<dyn Read + Send + Sync>),
    Pieces(
        Box<dyn Iterator<Item = Result<Vec<f32>>> + Send>,
        u32,
        Option<usize>,
    ),
}

/// Audio to read. A path converts to it.
///
/// A file may be WAV, AIFF, CAF, MP3, FLAC, Ogg Vorbis, Opus or M4A, or the audio of MP4 or WebM.
pub struct Audio(Source);

impl Audio {
    /// The contents of a file.
    pub fn from_bytes(file: impl Into<Arc<[u8]>>) -> Self {
        Self(Source::Bytes(file.into()))
    }

    /// A file that is still being written, as on a pipe. It is cut into shorter windows, so that
    /// its text comes sooner.
    pub fn from_stream(stream: impl Read + Send + Sync + 'static) -> Self {
        Self(Source::Stream(Box::new(stream)))
    }

    /// One channel of samples from -1 to 1, at `rate` hertz.
    pub fn from_samples(samples: Vec<f32>, rate: u32) -> Self {
        let len = samples.len();
        let pieces = (0..len)
            .step_by(PIECE)
            .map(move |at| Ok(samples[at..len.min(at + PIECE)].into()));
        Self(Source::Pieces(Box::new(pieces), rate, Some(len)))
    }

    /// One channel of 16-bit little-endian samples with no header, as they are recorded.
    pub fn from_pcm_stream(mut stream: impl Read + Send + 'static, rate: u32) -> Self {
        let next = move || {
            let mut bytes = Vec::new();
            let read = stream
                .by_ref()
                .take(2048)
                .read_to_end(&mut bytes)
                .map_err(|error| Error::Io(error.to_string()));
            let samples = bytes
                .as_chunks()
                .0
                .iter()
                .map(|&pair| f32::from(i16::from_le_bytes(pair)) / 32768.0);
            (read != Ok(0)).then(|| read.map(|_| samples.collect()))
        };
        Self::live(std::iter::from_fn(next), rate)
    }

    pub(super) fn live(
        pieces: impl Iterator<Item = Result<Vec<f32>>> + Send + 'static,
        rate: u32,
    ) -> Self {
        Self(Source::Pieces(Box::new(pieces), rate, None))
    }

    pub(super) fn is_live(&self) -> bool {
        matches!(self.0, Source::Stream(_) | Source::Pieces(.., None))
    }

    /// All of it, mixed down to one channel at `rate` hertz.
    pub fn read(self, rate: u32) -> Result<Vec<f32>> {
        // It refuses a rate that is out of range.
        Resampler::new(rate, rate)?;
        let mut samples = Vec::new();
        self.open(rate)?
            .0
            .try_for_each(|piece| piece.map(|piece| samples.extend(piece)))?;
        Ok(samples)
    }

    /// Its pieces at `rate`, and its length in seconds if that is known. Samples that were given
    /// in pieces come in as many, and one more.
    pub(super) fn open(self, rate: u32) -> Result<(Pieces, Option<f64>)> {
        let recording = match self.0 {
            Source::File(path) => Recording::open(&path, rate)?,
            Source::Bytes(file) => Recording::from_bytes(file, rate)?,
            Source::Stream(stream) => Recording::from_stream(stream, rate)?,
            Source::Pieces(mut pieces, from, len) => {
                let mut resampler = Some(Resampler::new(from, rate)?);
                let next = move || match pieces.next() {
                    Some(Ok(piece)) if !piece.iter().all(|x| x.is_finite()) => Some(Err(
                        Error::argument("audio", "has samples that are NaN or infinite"),
                    )),
                    Some(piece) => resampler
                        .as_mut()
                        .map(|resampler| piece.map(|piece| resampler.push(&piece))),
                    None => resampler.take().map(|resampler| Ok(resampler.finish())),
                };
                return Ok((
                    Box::new(std::iter::from_fn(next)),
                    len.map(|len| len as f64 / f64::from(from)),
                ));
            }
        };
        let duration = recording.duration();
        Ok((Box::new(recording), duration))
    }
}

impl<P: AsRef<Path>> From<P> for Audio {
    fn from(path: P) -> Self {
        Self(Source::File(path.as_ref().into()))
    }
}

impl fmt::Debug for Audio {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Audio").finish_non_exhaustive()
    }
}
