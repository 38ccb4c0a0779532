//! Encodes one channel of audio as it comes, for a stream or for a file.

mod flac;
mod mp3;
mod opus;
mod wav;

use inferna_core::Result;
use serde::Deserialize;

use crate::resample::{Resampler, check_rate};

/// A format in which audio can be written.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize)]
#[serde(rename_all = "lowercase")]
pub enum AudioFormat {
    /// 16-bit samples in a WAV file.
    Wav,
    /// 16-bit little-endian samples with no header.
    Pcm,
    /// MP3 at a constant bit rate.
    Mp3,
    /// Opus in Ogg.
    Opus,
    /// 16-bit FLAC.
    Flac,
}

impl AudioFormat {
    /// Its `Content-Type`.
    pub fn media_type(self) -> &'static str {
        match self {
            Self::Wav => "audio/wav",
            Self::Pcm => "audio/pcm",
            Self::Mp3 => "audio/mpeg",
            Self::Opus => "audio/ogg",
            Self::Flac => "audio/flac",
        }
    }
}

/// What is left to write once all the audio has been given.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Ending {
    /// The last bytes.
    pub tail: Vec<u8>,
    /// Overwrites the start of a file that can seek, to give the true length. It may be empty.
    pub header: Vec<u8>,
}

/// Encodes samples at one of its own rates, and appends the bytes to `out`.
trait Codec: Send {
    /// The header as it is before the length is known.
    fn opening(&mut self) -> Result<Vec<u8>>;
    fn push(&mut self, samples: &[f32], out: &mut Vec<u8>) -> Result<()>;
    /// Returns the final header.
    fn finish(&mut self, out: &mut Vec<u8>) -> Result<Vec<u8>>;
}

/// Encodes one channel, a piece at a time.
pub struct AudioEncoder {
    codec: Box<dyn Codec>,
    resampler: Resampler,
    unsent: Vec<u8>,
}

/// The lowest of a codec's rates that loses nothing, or else its highest.
fn nearest(rates: &[u32], rate: u32) -> u32 {
    let enough = rates.iter().find(|&&allowed| allowed >= rate);
    *enough.unwrap_or(&rates[rates.len() - 1])
}

fn to_i16(sample: f32) -> i16 {
    (sample.clamp(-1.0, 1.0) * 32767.0).round() as i16
}

impl AudioEncoder {
    /// Takes samples at `rate` hertz, and resamples them if the codec has no such rate.
    pub fn new(format: AudioFormat, rate: u32) -> Result<Self> {
        check_rate(rate)?;
        let coded = match format {
            AudioFormat::Mp3 => nearest(&mp3::RATES, rate),
            AudioFormat::Opus => nearest(&opus::RATES, rate),
            _ => rate,
        };
        let mut codec: Box<dyn Codec> = match format {
            AudioFormat::Wav => Box::new(wav::Wav::new(rate)),
            AudioFormat::Pcm => Box::new(wav::Pcm),
            AudioFormat::Mp3 => Box::new(mp3::Mp3::new(coded)?),
            AudioFormat::Opus => Box::new(opus::Opus::new(coded)?),
            AudioFormat::Flac => Box::new(flac::Flac::new(rate)),
        };
        Ok(Self {
            unsent: codec.opening()?,
            codec,
            resampler: Resampler::new(rate, coded)?,
        })
    }

    /// Takes samples from -1 to 1, and returns bytes that can be sent at once. The first have the
    /// header, with the length unknown.
    pub fn push(&mut self, samples: &[f32]) -> Result<Vec<u8>> {
        // One NaN would spread through the state of a filter.
        let tame = |&x: &f32| if x.is_nan() { 0.0 } else { x.clamp(-1.0, 1.0) };
        let samples: Vec<_> = samples.iter().map(tame).collect();
        let samples = self.resampler.push(&samples);
        self.codec.push(&samples, &mut self.unsent)?;
        Ok(std::mem::take(&mut self.unsent))
    }

    /// Encodes what was held back.
    pub fn finish(mut self) -> Result<Ending> {
        let mut tail = self.unsent;
        self.codec.push(&self.resampler.finish(), &mut tail)?;
        let header = self.codec.finish(&mut tail)?;
        Ok(Ending { tail, header })
    }
}
