//! Bare MPEG audio: MP3, MP2, or AAC in ADTS.

use symphonia::core::codecs::audio::well_known::CODEC_ID_MP3;

use super::frame::{Frame, HEADER, Kind, chained, is_boundary};
use super::input::{Input, be, has};
use super::probe::{SIGNATURE, at_signature, signature};
use super::{Demuxer, Event, Packets, Refusal, tags, transport};

/// The samples by which any Layer III decoder lags.
const DECODER_DELAY: u64 = 529;

/// What a Xing, Info or VBRI tag says of the frames after it. A file that was joined to others, or
/// that grew, has more than that.
#[derive(Default)]
struct Promise {
    samples: Option<u64>,
    bytes: Option<u64>,
    delay: u64,
    padding: u64,
}

impl Promise {
    fn parse(frame: &Frame, bytes: &[u8]) -> Option<Self> {
        if frame.kind.codec != CODEC_ID_MP3 {
            return None;
        }
        let count = |at: usize| bytes.get(at..at + 4).map(be).filter(|&count| count > 0);
        let samples = |at| count(at).map(|frames| frames * frame.samples as u64);
        if has(bytes, 36, b"VBRI") {
            return Some(Self {
                samples: samples(50),
                bytes: count(46),
                ..Self::default()
            });
        }
        let side_info = match (frame.samples, frame.kind.channels) {
            (1152, 2) => 32,
            (576, 1) => 9,
            _ => 17,
        };
        let mut at = 4 + side_info;
        if !has(bytes, at, b"Xing") && !has(bytes, at, b"Info") {
            return None;
        }
        let flags = bytes.get(at + 7)?;
        at += 8;
        let mut field = |flag: u8, len: usize| {
            let found = (flags & flag != 0).then_some(at);
            at += found.map_or(0, |_| len);
            found
        };
        let mut promise = Self {
            samples: field(1, 4).and_then(samples),
            bytes: field(2, 4).and_then(count),
            ..Self::default()
        };
        field(4, 100);
        field(8, 4);
        if let Some(trim) = bytes.get(at + 21..at + 24).map(be)
            && (has(bytes, at, b"LAME") || has(bytes, at, b"Lav"))
        {
            promise.delay = (trim >> 12) + DECODER_DELAY;
            promise.padding = (trim & 0xFFF).saturating_sub(DECODER_DELAY);
        }
        Some(promise)
    }

    /// The samples to drop from each end of a frame.
    fn trim(&self, start: u64, len: u64) -> (usize, usize) {
        let end = match self.samples {
            Some(total) if start < total => (start + len + self.padding).saturating_sub(total),
            _ => 0,
        };
        let start = self.delay.saturating_sub(start);
        (start.min(len) as usize, end.min(len) as usize)
    }
}

#[derive(Default)]
pub struct Mpeg {
    last: Option<Frame>,
    promise: Promise,
    /// Both count from the last tag or change of kind.
    samples: u64,
    bytes: u64,
    duration: Option<f64>,
}

/// Whether the input has something that can be trusted at `offset`.
fn is_sync(input: &mut Input, offset: usize) -> bool {
    let head = input.peek_at(offset, SIGNATURE);
    // Three letters turn up in damage by chance, but hardly with a frame or the end after them.
    if has(head, 0, b"TAG") {
        let next = input.peek_at(offset + 128, SIGNATURE);
        return is_boundary(next) || Frame::parse(next).is_some();
    }
    tags::starts(head) || signature(head).is_some() || chained(input, offset, 3)
}

impl Mpeg {
    fn kind(&self) -> Option<Kind> {
        self.last.map(|frame| frame.kind)
    }

    /// The promised samples that have not come.
    fn owed(&self) -> Option<u64> {
        Some(self.promise.samples?.saturating_sub(self.samples))
    }

    fn end_run(&mut self, events: &mut Vec<Event>) {
        if let Some((owed, kind)) = self.owed().zip(self.kind()) {
            events.push(Event::Short(Some(owed as f64 / f64::from(kind.rate))));
        }
        (self.promise, self.samples, self.bytes) = (Promise::default(), 0, 0);
    }

    /// A tag that covers only the first of several joined files is no guide to the whole.
    fn estimate(&self, input: &mut Input, frame: &Frame) -> Option<f64> {
        let promise = &self.promise;
        let samples = promise
            .samples
            .map(|n| n.saturating_sub(promise.delay + promise.padding));
        let promised = samples.map(|samples| samples as f64 / f64::from(frame.kind.rate));
        match (promised, promise.bytes, input.remaining()) {
            (Some(seconds), Some(bytes), Some(remaining)) if remaining > bytes + bytes / 16 => {
                Some(seconds * remaining as f64 / bytes as f64)
            }
            (None, _, Some(remaining)) => {
                let (mut bytes, mut seconds) = (0, 0.0);
                while let Some(next) = Frame::parse(input.peek_at(bytes, HEADER))
                    && seconds < 10.0
                {
                    (bytes, seconds) = (bytes + next.len, seconds + next.seconds());
                }
                Some(seconds * remaining as f64 / bytes as f64)
            }
            _ => promised,
        }
    }

    fn frame(&mut self, frame: Frame, input: &mut Input, events: &mut Vec<Event>) {
        let promise = Promise::parse(&frame, input.peek(frame.len));
        let is_tag = promise.is_some();
        if is_tag || self.kind() != Some(frame.kind) {
            self.end_run(events);
            self.promise = promise.unwrap_or_default();
            if self.last.is_none() {
                self.duration = self.estimate(input, &frame);
            }
            events.push(Event::Codec(frame.kind.params()));
        }
        self.last = Some(frame);
        let data = input.take(frame.len);
        if !is_tag && data.len() == frame.len {
            events.push(Event::Packets(Packets {
                data: vec![data[frame.payload..].into()],
                trim: self.promise.trim(self.samples, frame.samples as u64),
                ..Packets::default()
            }));
            self.samples += frame.samples as u64;
            self.bytes += frame.len as u64;
        }
    }

    fn resync(&mut self, input: &mut Input, events: &mut Vec<Event>) {
        let mut junk =
            input.resync(|input| is_sync(input, 0) || transport::stride(input).is_some());
        junk.len = junk.len.saturating_sub(tags::items_before(input));
        let Some(last) = self.last else { return };
        let samples = match self.bytes {
            0 => junk.len * last.samples as u64 / last.len as u64,
            bytes => (junk.len as f64 * self.samples as f64 / bytes as f64) as u64,
        };
        let frames = (samples as f64 / last.samples as f64).round();
        let goes_on = Frame::parse(input.peek(HEADER)).is_some_and(|next| {
            next.kind == last.kind && Promise::parse(&next, input.peek(next.len)).is_none()
        });
        if goes_on && (junk.nonzero || self.owed() != Some(0) && frames > 0.0) {
            self.samples += frames as u64 * last.samples as u64;
            self.bytes += junk.len;
            events.push(Event::Damage(frames * last.seconds()));
        } else if junk.nonzero && frames > 1.0 && self.owed().is_none_or(|owed| owed == 0) {
            events.push(Event::Damage(0.0));
        }
    }
}

impl Demuxer for Mpeg {
    fn read(&mut self, input: &mut Input, events: &mut Vec<Event>) -> Result<bool, Refusal> {
        let frame = Frame::parse(input.peek(HEADER)).filter(|frame| {
            self.kind().is_none_or(|kind| kind == frame.kind) || chained(input, 0, 3)
        });
        if let Some(frame) = frame {
            let next = input.peek_at(frame.len, SIGNATURE);
            let whole = Frame::parse(next).is_some() || !next.is_empty() && is_boundary(next);
            // A frame that was cut would swallow the start of whatever was joined to it.
            if whole || !(1..frame.len).any(|offset| is_sync(input, offset)) {
                self.frame(frame, input, events);
            } else {
                self.resync(input, events);
            }
        } else if input.at_end() || at_signature(input) || transport::stride(input).is_some() {
            self.end_run(events);
            return Ok(false);
        } else if !tags::skip(input) {
            self.resync(input, events);
        }
        Ok(true)
    }

    fn duration(&self) -> Option<f64> {
        self.duration
    }
}
