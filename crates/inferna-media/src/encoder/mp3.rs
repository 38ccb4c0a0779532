//! MP3 at a constant bit rate.

use inferna_core::{Error, Result};
use rusty_mp3::Mp3Encode;
use rusty_mp3::encode::lametag::{self, ENCODER_DELAY, TagInfo, TagStats};
use rusty_mp3::header::FrameHeader;

use super::Codec;

pub const RATES: [u32; 9] = [
    8000, 11_025, 12_000, 16_000, 22_050, 24_000, 32_000, 44_100, 48_000,
];

/// Drives the crate's encoder of single frames. Its encoder of streams has a bit reservoir, and so
/// gives nothing until the end.
pub struct Mp3 {
    encoder: Mp3Encode,
    header: FrameHeader,
    /// That of the first frame, which is kept for the Info tag.
    tag: FrameHeader,
    stats: TagStats,
    pending: Vec<f32>,
    samples: u64,
    /// By how much the frames have fallen short of the bit rate, in bytes times hertz.
    owed: u32,
}

fn failed(why: rusty_mp3::Error) -> Error {
    Error::Engine(format!("cannot encode MP3: {why}"))
}

impl Mp3 {
    pub fn new(rate: u32) -> Result<Self> {
        let kbps = match rate {
            ..16_000 => 48,
            16_000 => 64,
            16_001..32_000 => 96,
            _ => 128,
        };
        let header = rusty_mp3::encoder_header(rate, 1, kbps).map_err(failed)?;
        let tag = lametag::tag_header(&header);
        Ok(Self {
            encoder: Mp3Encode::default(),
            stats: TagStats::new(tag.frame_size()),
            header,
            tag,
            pending: Vec::new(),
            samples: 0,
            owed: 0,
        })
    }

    fn encode(&mut self, out: &mut Vec<u8>) -> Result<()> {
        let size = self.header.version.samples_per_frame();
        let rate = self.header.sample_rate;
        for block in self.pending.chunks_exact(size) {
            // Players work out a stream's length from its bit rate, which padding keeps exact.
            self.owed += size as u32 * 125 * self.header.bitrate_kbps % rate;
            self.header.padding = self.owed >= rate;
            self.owed %= rate;
            let frame = self.encoder.encode_frame(&self.header, &[block], None);
            let frame = frame.map_err(failed)?;
            self.stats.add_frame(&frame);
            out.extend(frame);
        }
        self.pending.drain(..self.pending.len() / size * size);
        Ok(())
    }
}

impl Codec for Mp3 {
    /// A silent frame, since a tag that counts no frames can pass for an empty file.
    fn opening(&mut self) -> Result<Vec<u8>> {
        let mut frame = self.tag.to_bytes().to_vec();
        frame.resize(self.tag.frame_size(), 0);
        Ok(frame)
    }

    fn push(&mut self, samples: &[f32], out: &mut Vec<u8>) -> Result<()> {
        self.samples += samples.len() as u64;
        self.pending.extend(samples);
        self.encode(out)
    }

    fn finish(&mut self, out: &mut Vec<u8>) -> Result<Vec<u8>> {
        let size = self.header.version.samples_per_frame();
        let padding = lametag::padding_for(self.samples, ENCODER_DELAY, size) as usize;
        let len = self.pending.len() + ENCODER_DELAY + padding;
        self.pending.resize(len, 0.0);
        self.encode(out)?;
        let info = TagInfo {
            vbr: false,
            delay: ENCODER_DELAY,
            padding,
        };
        Ok(lametag::tag_frame(&self.tag, &self.stats, &info))
    }
}
