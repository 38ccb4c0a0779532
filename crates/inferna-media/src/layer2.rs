//! Rewrites the MPEG layer II frames whose bit rate the standard forbids for their channels.
//!
//! ffmpeg writes them by default, as one channel at 384 kbit/s, and symphonia refuses them. Each
//! becomes an allowed frame with the same table of quantizers, and so the same samples.

use crate::demux::frame::Frame;

const NO_CRC: u32 = 1 << 16;
const BIT_RATE: u32 = 0xF << 12;
/// With the padding bit after it.
const SAMPLE_RATE: u32 = 0x7 << 9;
const MODE: u32 = 0xF << 4;

/// A frame that the decoder takes.
pub struct Rewritten {
    pub frame: Box<[u8]>,
    /// The true rate, if its one channel was made the first of two at another.
    pub mono_rate: Option<u32>,
}

/// `None` for a frame that needs no change.
pub fn rewrite(frame: &[u8]) -> Option<Rewritten> {
    let kind = Frame::parse(frame)?.kind;
    let header = u32::from_be_bytes(*frame.first_chunk()?);
    let (index, is_mpeg1) = (header >> 12 & 0xF, kind.rate >= 32_000);
    let (header, body, mono_rate) = match (kind.channels, is_mpeg1, index) {
        // Two channels at 384 kbit/s and 32 kHz make the longest frame that there is.
        (1, true, 11..) => {
            let body = frame.get(if header & NO_CRC == 0 { 6.. } else { 4.. })?;
            let stereo = header & !(BIT_RATE | SAMPLE_RATE | MODE) | NO_CRC | 14 << 12 | 2 << 10;
            (
                stereo,
                with_silent_channel(body, kind.rate),
                Some(kind.rate),
            )
        }
        (2, true, 1 | 2 | 3 | 5) => (header & !BIT_RATE | 6 << 12, frame[4..].into(), None),
        (2, false, 4 | 6 | 7 | 9) => (header & !BIT_RATE | 14 << 12, frame[4..].into(), None),
        _ => return None,
    };
    let mut frame = [&header.to_be_bytes()[..], &body].concat();
    frame.resize(Frame::parse(&frame)?.len, 0);
    Some(Rewritten {
        frame: frame.into(),
        mono_rate,
    })
}

/// A frame starts with each subband's allocation for each channel, and one of zero has no more data.
fn with_silent_channel(body: &[u8], rate: u32) -> Vec<u8> {
    let mut given = body
        .iter()
        .flat_map(|byte| (0..8).rev().map(move |bit| byte >> bit & 1));
    let subbands = if rate == 48_000 { 27 } else { 30 };
    let mut bits = Vec::new();
    for subband in 0..30 {
        let width = 4 - usize::from(subband >= 11) - usize::from(subband >= 23);
        let end = bits.len() + 2 * width;
        bits.extend(
            given
                .by_ref()
                .take(if subband < subbands { width } else { 0 }),
        );
        bits.resize(end, 0);
    }
    bits.extend(given);
    let byte = |bits: &[u8]| bits.iter().fold(0, |byte, bit| byte << 1 | bit) << (8 - bits.len());
    bits.chunks(8).map(byte).collect()
}
