//! One channel of audio as 16-bit PCM, bare or in a WAV file.

use std::io::{Seek, Write};

use inferna_core::{Error, Result};

fn to_i16(sample: f32) -> i16 {
    (sample.clamp(-1.0, 1.0) * 32767.0).round() as i16
}

/// Little-endian samples with no header.
pub fn to_pcm16(samples: &[f32]) -> Vec<u8> {
    samples
        .iter()
        .flat_map(|&sample| to_i16(sample).to_le_bytes())
        .collect()
}

fn failed(error: hound::Error) -> Error {
    Error::Io(format!("cannot write the WAV file: {error}"))
}

/// Writes a WAV file in pieces, so that a long one need not be held in memory.
pub struct WavWriter<W: Write + Seek>(hound::WavWriter<W>);

impl<W: Write + Seek> WavWriter<W> {
    /// Starts a file whose samples are at `rate` hertz.
    pub fn new(file: W, rate: u32) -> Result<Self> {
        // The header holds the bytes of a second in 32 bits.
        if !(1..=u32::MAX / 2).contains(&rate) {
            return Err(Error::argument(
                "sample_rate",
                format!("a WAV file cannot have {rate} Hz"),
            ));
        }
        let spec = hound::WavSpec {
            channels: 1,
            sample_rate: rate,
            bits_per_sample: 16,
            sample_format: hound::SampleFormat::Int,
        };
        hound::WavWriter::new(file, spec).map(Self).map_err(failed)
    }

    /// Adds samples from -1 to 1.
    pub fn write(&mut self, samples: &[f32]) -> Result<()> {
        const MAX_SAMPLES: usize = (u32::MAX as usize - 64) / 2;
        if self.0.len() as usize + samples.len() > MAX_SAMPLES {
            return Err(Error::too_large(
                "audio",
                "is past the 4 GiB that a WAV file holds",
            ));
        }
        let write = |&sample: &f32| self.0.write_sample(to_i16(sample));
        samples.iter().try_for_each(write).map_err(failed)
    }

    /// Puts the length in the header.
    pub fn finish(self) -> Result<()> {
        self.0.finalize().map_err(failed)
    }
}
