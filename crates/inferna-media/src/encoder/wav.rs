//! 16-bit PCM, bare or in a WAV file.

use inferna_core::{Error, Result};

use super::{Codec, to_i16};

/// What the RIFF size counts besides the samples.
const OVERHEAD: u32 = 36;

pub struct Pcm;

impl Codec for Pcm {
    fn opening(&mut self) -> Result<Vec<u8>> {
        Ok(Vec::new())
    }

    fn push(&mut self, samples: &[f32], out: &mut Vec<u8>) -> Result<()> {
        out.extend(samples.iter().flat_map(|&x| to_i16(x).to_le_bytes()));
        Ok(())
    }

    fn finish(&mut self, _: &mut Vec<u8>) -> Result<Vec<u8>> {
        Ok(Vec::new())
    }
}

pub struct Wav {
    rate: u32,
    bytes: u32,
}

impl Wav {
    pub fn new(rate: u32) -> Self {
        Self { rate, bytes: 0 }
    }

    fn header(&self, bytes: u32) -> Vec<u8> {
        let fields: [&[u8]; 9] = [
            b"RIFF",
            &bytes.saturating_add(OVERHEAD).to_le_bytes(),
            b"WAVEfmt ",
            // The chunk's size, integer PCM, one channel.
            &[16, 0, 0, 0, 1, 0, 1, 0],
            &self.rate.to_le_bytes(),
            &(self.rate * 2).to_le_bytes(),
            // A sample's bytes and bits.
            &[2, 0, 16, 0],
            b"data",
            &bytes.to_le_bytes(),
        ];
        fields.concat()
    }
}

impl Codec for Wav {
    fn opening(&mut self) -> Result<Vec<u8>> {
        Ok(self.header(u32::MAX))
    }

    fn push(&mut self, samples: &[f32], out: &mut Vec<u8>) -> Result<()> {
        let bytes = u64::from(self.bytes) + 2 * samples.len() as u64;
        if bytes >= u64::from(u32::MAX - OVERHEAD) {
            let reason = "is past the 4 GiB that a WAV file holds";
            return Err(Error::too_large("audio", reason));
        }
        self.bytes = bytes as u32;
        Pcm.push(samples, out)
    }

    fn finish(&mut self, _: &mut Vec<u8>) -> Result<Vec<u8>> {
        Ok(self.header(self.bytes))
    }
}
