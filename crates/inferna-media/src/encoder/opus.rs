//! Opus in Ogg (RFC 7845).

use inferna_core::{Error, Result};
use ogg::{PacketWriteEndInfo as End, PacketWriter};
use opusic_c::{Application, Bitrate, Channels, Encoder, ErrorCode, SampleRate};

use super::Codec;

pub const RATES: [u32; 5] = [8000, 12_000, 16_000, 24_000, 48_000];
/// Granule positions count at this rate, whatever the encoder is given.
const CLOCK: u32 = 48_000;
const PACKETS_PER_SECOND: usize = 50;
const BIT_RATE: u32 = 48_000;
const MAX_PACKET: usize = 1276;

pub struct Opus {
    encoder: Encoder,
    pages: PacketWriter<'static, Vec<u8>>,
    rate: u32,
    /// The encoder's delay, in samples at `rate`.
    lookahead: u32,
    pending: Vec<f32>,
    encoded: u64,
}

fn failed(code: ErrorCode) -> Error {
    Error::Engine(format!("cannot encode Opus: {}", code.message()))
}

impl Opus {
    pub fn new(rate: u32) -> Result<Self> {
        let named = match rate {
            8000 => SampleRate::Hz8000,
            12_000 => SampleRate::Hz12000,
            16_000 => SampleRate::Hz16000,
            24_000 => SampleRate::Hz24000,
            _ => SampleRate::Hz48000,
        };
        let mut encoder =
            Encoder::new(Channels::Mono, named, Application::Audio).map_err(failed)?;
        let bit_rate = Bitrate::Value(BIT_RATE);
        encoder.set_bitrate(bit_rate).map_err(failed)?;
        Ok(Self {
            lookahead: encoder.get_look_ahead().map_err(failed)?,
            encoder,
            pages: PacketWriter::new(Vec::new()),
            rate,
            pending: Vec::new(),
            encoded: 0,
        })
    }

    fn write(&mut self, packet: Vec<u8>, end: End, samples: u64) -> Result<()> {
        let granule = samples * u64::from(CLOCK / self.rate);
        let written = self.pages.write_packet(packet, 1, end, granule);
        written.map_err(|error| Error::Io(error.to_string()))
    }

    /// Encodes the whole packets that are pending. `total` ends the stream after so many samples.
    fn encode(&mut self, total: Option<u64>, out: &mut Vec<u8>) -> Result<()> {
        let size = self.rate as usize / PACKETS_PER_SECOND;
        let count = self.pending.len() / size;
        for index in 1..=count {
            let block = &self.pending[(index - 1) * size..index * size];
            let mut packet = vec![0; MAX_PACKET];
            let len = self.encoder.encode_float_to_slice(block, &mut packet);
            packet.truncate(len.map_err(failed)?);
            self.encoded += size as u64;
            let (end, samples) = match total {
                Some(total) if index == count => (End::EndStream, total),
                // A player waits for the end of a page.
                None if index == count || index % PACKETS_PER_SECOND == 0 => {
                    (End::EndPage, self.encoded)
                }
                _ => (End::NormalPacket, self.encoded),
            };
            self.write(packet, end, samples)?;
        }
        self.pending.drain(..count * size);
        out.append(self.pages.inner_mut());
        Ok(())
    }
}

impl Codec for Opus {
    fn opening(&mut self) -> Result<Vec<u8>> {
        let pre_skip = (self.lookahead * (CLOCK / self.rate)) as u16;
        let head: [&[u8]; 4] = [
            // The version, and one channel.
            b"OpusHead\x01\x01",
            &pre_skip.to_le_bytes(),
            &self.rate.to_le_bytes(),
            // No gain, and no table of channels.
            &[0; 3],
        ];
        self.write(head.concat(), End::EndPage, 0)?;
        self.write(b"OpusTags\x07\0\0\0inferna\0\0\0\0".into(), End::EndPage, 0)?;
        Ok(std::mem::take(self.pages.inner_mut()))
    }

    fn push(&mut self, samples: &[f32], out: &mut Vec<u8>) -> Result<()> {
        self.pending.extend(samples);
        self.encode(None, out)
    }

    fn finish(&mut self, out: &mut Vec<u8>) -> Result<Vec<u8>> {
        let len = self.pending.len() + self.lookahead as usize;
        let size = self.rate as usize / PACKETS_PER_SECOND;
        self.pending.resize(len.next_multiple_of(size), 0.0);
        self.encode(Some(self.encoded + len as u64), out)?;
        Ok(Vec::new())
    }
}
