//! Audio from a file, from memory or from a stream.

use std::fmt;
use std::io::Read;
use std::path::{Path, PathBuf};
use std::sync::Arc;

use inferna_core::{Error, Result};
use inferna_media::{Converter, Piece, Recording, Sound, check_rate};

/// Samples are resampled this many at a time, so that no second copy of them all is made.
const PIECE: usize = 1 << 16;

/// Each channel's samples.
pub(super) type Channels = Vec<Vec<f32>>;

enum Source {
    File(PathBuf),
    Bytes(Arc<[u8]>),
    Stream(Box<dyn Read + Send + Sync>),
    Samples {
        pieces: Box<dyn Iterator<Item = Result<Channels>> + Send>,
        rate: u32,
        len: Option<usize>,
    },
}

/// Audio to read. A path converts to it.
///
/// A file may be WAV, AIFF, CAF, MP3, FLAC, Ogg Vorbis, Opus or M4A, or the audio of MP4, WebM or
/// MPEG-TS.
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
        Self::from_channels(vec![samples], rate)
    }

    /// As [`from_samples`](Self::from_samples), for up to 8 channels. Silence fills a shorter one.
    pub fn from_channels(mut channels: Vec<Vec<f32>>, rate: u32) -> Self {
        let len = channels.iter().map(Vec::len).max().unwrap_or(0);
        channels
            .iter_mut()
            .for_each(|channel| channel.resize(len, 0.0));
        let piece = move |at: usize| {
            Ok(channels
                .iter()
                .map(|channel| channel[at..len.min(at + PIECE)].into())
                .collect())
        };
        Self(Source::Samples {
            pieces: Box::new((0..len).step_by(PIECE).map(piece)),
            rate,
            len: Some(len),
        })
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
            (read != Ok(0)).then(|| read.map(|_| vec![samples.collect()]))
        };
        Self::live(std::iter::from_fn(next), rate)
    }

    pub(super) fn live(
        pieces: impl Iterator<Item = Result<Channels>> + Send + 'static,
        rate: u32,
    ) -> Self {
        Self(Source::Samples {
            pieces: Box::new(pieces),
            rate,
            len: None,
        })
    }

    pub(super) fn is_live(&self) -> bool {
        matches!(
            self.0,
            Source::Stream(_) | Source::Samples { len: None, .. }
        )
    }

    /// All of it, mixed down to one channel at `rate` hertz.
    pub fn read(self, rate: u32) -> Result<Vec<f32>> {
        let (sound, _) = self.open(Converter::mixing(rate)?)?;
        sound.read(usize::MAX).map(Option::unwrap_or_default)
    }

    /// Its sound, and its length in seconds if that is known.
    pub(super) fn open(self, converter: Converter) -> Result<(Sound, Option<f64>)> {
        let recording = match self.0 {
            Source::File(path) => Recording::open(&path)?,
            Source::Bytes(file) => Recording::from_bytes(file)?,
            Source::Stream(stream) => Recording::from_stream(stream)?,
            Source::Samples { pieces, rate, len } => {
                check_rate(rate)?;
                let checked = move |channels: Result<Channels>| match channels? {
                    channels if channels.iter().flatten().all(|x| x.is_finite()) => {
                        Ok(Piece::Sound { channels, rate })
                    }
                    _ => Err(Error::argument(
                        "audio",
                        "has samples that are NaN or infinite",
                    )),
                };
                let duration = len.map(|len| len as f64 / f64::from(rate));
                return Ok((
                    Sound::new("audio".into(), pieces.map(checked), converter),
                    duration,
                ));
            }
        };
        let duration = recording.duration();
        Ok((
            Sound::new(recording.name().into(), recording, converter),
            duration,
        ))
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
