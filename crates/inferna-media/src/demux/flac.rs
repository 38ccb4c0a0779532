//! FLAC's own container, whose frames have no length and are found by their checksums.

use symphonia::core::checksum::{Crc8Ccitt, Crc16Ansi};
use symphonia::core::codecs::audio::AudioCodecParameters;
use symphonia::core::codecs::audio::well_known::CODEC_ID_FLAC;
use symphonia::core::io::Monitor;

use super::frame::is_boundary;
use super::input::{Input, be};
use super::probe::{SIGNATURE, at_signature};
use super::{Demuxer, Event, Refusal, Stamp, damaged_header, tags};

pub const STREAMINFO: usize = 34;

pub struct StreamInfo {
    block: u64,
    pub rate: u32,
    channels: u8,
    /// Absent if the encoder could not go back to write it.
    samples: Option<u64>,
    pub params: AudioCodecParameters,
}

impl StreamInfo {
    pub fn parse(bytes: &[u8]) -> Option<Self> {
        let bytes = bytes.get(..STREAMINFO)?;
        let packed = be(&bytes[10..18]);
        let rate = (packed >> 44) as u32;
        let mut params = AudioCodecParameters::new();
        params.for_codec(CODEC_ID_FLAC).with_sample_rate(rate);
        params.with_extra_data(bytes.into());
        Some(Self {
            block: be(&bytes[2..4]),
            rate,
            channels: (packed >> 41) as u8 % 8 + 1,
            samples: Some(packed % (1 << 36)).filter(|&samples| samples > 0),
            params,
        })
    }

    /// The first sample and the number of samples of the frame that starts here.
    fn frame(&self, head: &[u8]) -> Option<(u64, u64)> {
        let &[0xFF, sync @ (0xF8 | 0xF9), sizes, layout, lead, ..] = head else {
            return None;
        };
        let channels = if layout >> 4 < 8 {
            (layout >> 4) + 1
        } else {
            2
        };
        let ones = lead.leading_ones() as usize;
        if channels != self.channels || ones == 1 || ones == 8 {
            return None;
        }
        let mut at = 4 + ones.max(1);
        let append = |number, &byte: &u8| number << 6 | u64::from(byte & 0x3F);
        let number = head
            .get(5..at)?
            .iter()
            .fold(u64::from(lead & 0x7F >> ones), append);
        let mut field = |len: usize| {
            at += len;
            head.get(at - len..at).map(be)
        };
        let samples = match sizes >> 4 {
            0 => return None,
            1 => 192,
            code @ 2..=5 => 144 << code,
            code @ 6..=7 => field(usize::from(code) - 5)? + 1,
            code => 1 << code,
        };
        match sizes & 15 {
            12 => field(1)?,
            13 | 14 => field(2)?,
            _ => 0,
        };
        let mut crc = Crc8Ccitt::new(0);
        crc.process_buf_bytes(head.get(..=at)?);
        let first = if sync == 0xF8 {
            number * self.block
        } else {
            number
        };
        (crc.crc() == 0).then_some((first, samples))
    }
}

pub struct Flac {
    info: StreamInfo,
    /// The sample after the last frame that was read.
    next: u64,
    damaged: bool,
}

impl Flac {
    pub fn open(input: &mut Input, events: &mut Vec<Event>) -> Result<Self, Refusal> {
        let info = StreamInfo::parse(input.peek_at(8, STREAMINFO));
        let info = info.ok_or_else(|| damaged_header("FLAC", "it ends in its header"))?;
        input.skip(4);
        // Damage here is left for the search for frames, so that a wrong size skips no sound.
        while let &[kind, a, b, c] = input.peek(4)
            && kind & 0x7F <= 6
        {
            input.skip(4 + be(&[a, b, c]));
            if kind & 0x80 != 0 {
                break;
            }
        }
        events.push(Event::Codec(info.params.clone()));
        Ok(Self {
            info,
            next: 0,
            damaged: false,
        })
    }

    /// A frame ends where its checksum comes out right and another follows. Anything may follow the
    /// last, so there the checksum alone must do.
    fn frame_len(&self, first: u64, samples: u64, input: &mut Input) -> Option<usize> {
        const STEP: usize = 1024;
        let most = 64 + 5 * samples as usize * usize::from(self.info.channels);
        let (mut earliest, mut headers) = (None, 0);
        let mut crc = Crc16Ansi::new(0);
        'search: for offset in (0..most).step_by(STEP) {
            let bytes = input.peek_at(offset, STEP + SIGNATURE);
            for (at, &byte) in bytes.iter().take(STEP).enumerate() {
                // One header can turn up inside a frame by chance, but several mean damage.
                headers += usize::from(byte == 0xFF && self.info.frame(&bytes[at..]).is_some());
                if headers > 4 {
                    break 'search;
                }
                crc.process_byte(byte);
                if crc.crc() != 0 {
                    continue;
                }
                let next = &bytes[at + 1..];
                let padded = next.len() >= SIGNATURE && next[..SIGNATURE] == [0; SIGNATURE];
                let len = offset + at + 1;
                if self.info.frame(next).is_some() || is_boundary(next) || padded {
                    return Some(len);
                }
                earliest = earliest.or(Some(len));
            }
        }
        earliest.filter(|_| self.info.samples.is_none_or(|all| first + samples >= all))
    }

    fn seconds(&self, samples: u64) -> f64 {
        samples as f64 / f64::from(self.info.rate)
    }
}

impl Demuxer for Flac {
    fn read(&mut self, input: &mut Input, events: &mut Vec<Event>) -> Result<bool, Refusal> {
        let frame = self.info.frame(input.peek(SIGNATURE));
        if let Some((first, samples)) = frame
            && let Some(len) = self.frame_len(first, samples, input)
        {
            if std::mem::take(&mut self.damaged) || self.next > 0 && first != self.next {
                events.push(Event::Damage(0.0));
            }
            self.next = first + samples;
            let stamp = Stamp::Start(self.seconds(first));
            events.push(Event::packets(vec![input.take(len)], Some(stamp)));
            return Ok(true);
        }
        let owed = self.info.samples.and_then(|all| all.checked_sub(self.next));
        if frame.is_none() && (owed == Some(0) || is_boundary(input.peek(SIGNATURE))) {
            match owed {
                Some(owed) if self.damaged && owed <= self.info.block => {
                    events.push(Event::Damage(self.seconds(owed)))
                }
                Some(owed) => events.push(Event::Short(Some(self.seconds(owed)))),
                None => events.extend(self.damaged.then_some(Event::Short(None))),
            }
            return Ok(false);
        }
        let found = |input: &mut Input| {
            self.info.frame(input.peek(SIGNATURE)).is_some()
                || at_signature(input)
                || tags::items_before(input) > 0
        };
        let junk = input.resync(found);
        self.damaged |= junk.nonzero && junk.len > tags::items_before(input);
        Ok(true)
    }

    fn duration(&self) -> Option<f64> {
        self.info.samples.map(|samples| self.seconds(samples))
    }
}
