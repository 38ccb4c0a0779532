//! The headers of MPEG audio frames: layers I to III, and AAC in ADTS.

use symphonia::core::audio::Channels;
use symphonia::core::codecs::audio::{AudioCodecId, AudioCodecParameters, well_known as codecs};

use super::input::{Input, be};
use super::probe::{SIGNATURE, signature};
use super::tags;

/// Enough bytes for either kind of header.
pub const HEADER: usize = 7;

const AAC_RATES: [u32; 13] = [
    96_000, 88_200, 64_000, 48_000, 44_100, 32_000, 24_000, 22_050, 16_000, 12_000, 11_025, 8000,
    7350,
];

/// Kilobits a second: MPEG-1's three layers, MPEG-2's layer I, and MPEG-2's other two.
const BIT_RATES: [[u16; 14]; 5] = [
    [
        32, 64, 96, 128, 160, 192, 224, 256, 288, 320, 352, 384, 416, 448,
    ],
    [
        32, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320, 384,
    ],
    [
        32, 40, 48, 56, 64, 80, 96, 112, 128, 160, 192, 224, 256, 320,
    ],
    [
        32, 48, 56, 64, 80, 96, 112, 128, 144, 160, 176, 192, 224, 256,
    ],
    [8, 16, 24, 32, 40, 48, 56, 64, 80, 96, 112, 128, 144, 160],
];

/// What frames must share to go to one decoder.
#[derive(Clone, Copy, PartialEq)]
pub struct Kind {
    pub codec: AudioCodecId,
    pub rate: u32,
    pub channels: u16,
    /// AAC's AudioSpecificConfig.
    config: Option<u16>,
}

impl Kind {
    pub fn params(self) -> AudioCodecParameters {
        let mut params = AudioCodecParameters::new();
        params.for_codec(self.codec).with_sample_rate(self.rate);
        params.with_channels(Channels::Discrete(self.channels));
        params.extra_data = self.config.map(|config| config.to_be_bytes().into());
        params
    }
}

#[derive(Clone, Copy)]
pub struct Frame {
    pub kind: Kind,
    pub len: usize,
    pub samples: usize,
    /// Where the decoder's part of it starts.
    pub payload: usize,
}

impl Frame {
    pub fn parse(head: &[u8]) -> Option<Self> {
        match *head {
            [0xFF, second, ..] if second & 0xF6 == 0xF0 => Self::adts(be(head.get(..HEADER)?)),
            [0xFF, 0xE0..=0xFF, _, _, ..] => Self::layered(be(&head[..4])),
            _ => None,
        }
    }

    pub fn seconds(&self) -> f64 {
        self.samples as f64 / f64::from(self.kind.rate)
    }

    fn adts(header: u64) -> Option<Self> {
        let field = |shift: u32, width: u32| (header >> shift) as u16 & ((1 << width) - 1);
        let (profile, rate, channels) = (field(38, 2), field(34, 4), field(30, 3));
        let payload = if field(40, 1) == 1 { 7 } else { 9 };
        let len = usize::from(field(13, 13));
        let kind = Kind {
            codec: codecs::CODEC_ID_AAC,
            rate: *AAC_RATES.get(usize::from(rate))?,
            channels: if channels == 7 { 8 } else { channels },
            config: Some((profile + 1) << 11 | rate << 7 | channels << 3),
        };
        // Of a frame with several blocks, the decoder would read only the first.
        (len > payload && field(0, 2) == 0).then_some(Self {
            kind,
            len,
            samples: 1024,
            payload,
        })
    }

    fn layered(header: u64) -> Option<Self> {
        let field = |shift: u32, width: u32| (header >> shift) as usize & ((1 << width) - 1);
        let halvings = [Some(2), None, Some(1), Some(0)][field(19, 2)]?;
        let rate = *[44_100, 48_000, 32_000].get(field(10, 2))? >> halvings;
        let (codec, samples, table) = match (4 - field(17, 2), halvings) {
            (1, 0) => (codecs::CODEC_ID_MP1, 384, 0),
            (2, 0) => (codecs::CODEC_ID_MP2, 1152, 1),
            (3, 0) => (codecs::CODEC_ID_MP3, 1152, 2),
            (1, 1) => (codecs::CODEC_ID_MP1, 384, 3),
            (2, 1) => (codecs::CODEC_ID_MP2, 1152, 4),
            (3, _) => (codecs::CODEC_ID_MP3, 576, 4),
            _ => return None,
        };
        let kbps = usize::from(*BIT_RATES[table].get(field(12, 4).checked_sub(1)?)?);
        let slot = if samples == 384 { 4 } else { 1 };
        let kind = Kind {
            codec,
            rate,
            channels: if field(6, 2) == 3 { 1 } else { 2 },
            config: None,
        };
        Some(Self {
            kind,
            len: (samples * 125 * kbps / rate as usize / slot + field(9, 1)) * slot,
            samples,
            payload: 0,
        })
    }
}

/// Whether a file of frames may end here.
pub fn is_boundary(head: &[u8]) -> bool {
    head.is_empty() || tags::starts(head) || signature(head).is_some()
}

/// Whether `count` frames of one kind start at `offset`, or fewer that end the file. One header
/// alone proves little, since its sync word turns up in any data.
pub fn chained(input: &mut Input, mut offset: usize, count: usize) -> bool {
    let mut kind = None;
    for seen in 0..count {
        match Frame::parse(input.peek_at(offset, HEADER)) {
            Some(frame) if *kind.get_or_insert(frame.kind) == frame.kind => offset += frame.len,
            _ => return 2 * seen >= count && is_boundary(input.peek_at(offset, SIGNATURE)),
        }
    }
    true
}
