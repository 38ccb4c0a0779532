//! One link of an Ogg file, with Opus, Vorbis or FLAC in it.

use std::io::{Cursor, Read};

use symphonia::core::audio::Channels;
use symphonia::core::checksum::Crc32;
use symphonia::core::codecs::audio::{AudioCodecParameters, well_known as codecs};
use symphonia::core::io::Monitor;

use super::flac::StreamInfo;
use super::input::{Input, has, le};
use super::probe::at_signature;
use super::{Demuxer, Event, NO_SOUND, Refusal, Stamp, damaged_header, track};

const HEADER: usize = 27;
const MAX_PAGE: u64 = 27 + 255 * 256;
/// A comment header can hold a picture.
const MAX_PACKET: usize = 64 << 20;

const CONTINUED: u8 = 1;
const FIRST: u8 = 2;
const LAST: u8 = 4;

struct Page {
    flags: u8,
    granule: u64,
    serial: u64,
    sequence: u64,
    lacing: Vec<u8>,
    body: Vec<u8>,
}

impl Page {
    /// The page that starts here, if it is whole and its checksum is right.
    fn peek(input: &mut Input) -> Option<Self> {
        if input.peek(5) != b"OggS\0" {
            return None;
        }
        let segments = usize::from(*input.peek(HEADER).get(HEADER - 1)?);
        let lacing = input.peek_at(HEADER, segments).to_vec();
        let len = HEADER + segments + lacing.iter().map(|&n| usize::from(n)).sum::<usize>();
        let bytes = input.peek(len).get(..len)?;
        let mut crc = Crc32::new(0);
        for part in [&bytes[..22], &[0; 4], &bytes[26..]] {
            crc.process_buf_bytes(part);
        }
        (u64::from(crc.crc()) == le(&bytes[22..26])).then(|| Self {
            flags: bytes[5],
            granule: le(&bytes[6..14]),
            serial: le(&bytes[14..18]),
            sequence: le(&bytes[18..22]),
            body: bytes[HEADER + segments..].into(),
            lacing,
        })
    }

    fn skip(&self, input: &mut Input) {
        input.skip((HEADER + self.lacing.len() + self.body.len()) as u64);
    }
}

/// A logical stream of sound.
struct Stream {
    serial: u64,
    params: AudioCodecParameters,
    rate: u32,
    pre_skip: u64,
}

impl Stream {
    fn identify(page: &Page) -> Option<Self> {
        let head = &page.body[..];
        let mut params = AudioCodecParameters::new();
        let (mut rate, mut pre_skip) = (48_000, 0);
        if has(head, 0, b"OpusHead") {
            pre_skip = le(head.get(10..12)?);
            let channels = Channels::Discrete(head[9].into());
            params
                .for_codec(codecs::CODEC_ID_OPUS)
                .with_channels(channels);
            params.with_extra_data(head.into());
        } else if has(head, 0, b"\x01vorbis") {
            rate = le(head.get(12..16)?) as u32;
            params
                .for_codec(codecs::CODEC_ID_VORBIS)
                .with_extra_data(head.into());
        } else if has(head, 0, b"\x7FFLAC") {
            let info = StreamInfo::parse(head.get(17..)?)?;
            (rate, params) = (info.rate, info.params);
        } else if has(head, 0, b"Speex ") {
            params.for_codec(codecs::CODEC_ID_SPEEX);
        } else {
            return None;
        }
        params.with_sample_rate(rate);
        Some(Self {
            serial: page.serial,
            params,
            rate,
            pre_skip,
        })
    }

    fn is_header(&self, packet: &[u8]) -> bool {
        match self.params.codec {
            codecs::CODEC_ID_VORBIS => packet.first().is_none_or(|kind| kind & 1 == 1),
            codecs::CODEC_ID_FLAC => packet.first() != Some(&0xFF),
            _ => has(packet, 0, b"OpusTags"),
        }
    }

    fn seconds(&self, granule: u64) -> f64 {
        granule.saturating_sub(self.pre_skip) as f64 / f64::from(self.rate)
    }

    /// The time of the file's last page, if that is of this stream.
    fn duration(&self, input: &Input) -> Option<f64> {
        let end = input.position() + input.remaining()?;
        let mut tail = Vec::new();
        let mut window = input.window(end.saturating_sub(2 * MAX_PAGE), end)?;
        window.read_to_end(&mut tail).ok()?;
        let mut tail = Input::new(Cursor::new(tail));
        let mut last = None;
        while !tail.at_end() {
            match Page::peek(&mut tail) {
                Some(page) => {
                    page.skip(&mut tail);
                    if page.serial == self.serial && page.granule != u64::MAX {
                        last = Some(self.seconds(page.granule));
                    }
                }
                None => tail.skip(1),
            }
        }
        last
    }
}

pub struct Ogg {
    stream: Stream,
    /// Those of all its streams, video included.
    serials: Vec<u64>,
    /// False until Vorbis has its setup header.
    ready: bool,
    sequence: u64,
    /// The start of a packet that goes on in the next page.
    partial: Option<Vec<u8>>,
    ended: bool,
    duration: Option<f64>,
}

impl Ogg {
    pub fn open(input: &mut Input, events: &mut Vec<Event>) -> Result<Self, Refusal> {
        let is_first = input.position() == 0;
        let (mut serials, mut streams) = (Vec::new(), Vec::new());
        while let Some(page) = Page::peek(input).filter(|page| page.flags & FIRST != 0)
            && serials.len() < 256
        {
            page.skip(input);
            serials.push(page.serial);
            streams.extend(Stream::identify(&page));
        }
        if serials.is_empty() {
            return Err(damaged_header("Ogg", "its first page is damaged"));
        }
        track::note_others(0, streams.len(), events);
        let stream = streams.into_iter().next().ok_or(NO_SOUND)?;
        let ready = stream.params.codec != codecs::CODEC_ID_VORBIS;
        if ready {
            events.push(Event::Codec(stream.params.clone()));
        }
        Ok(Self {
            duration: is_first.then(|| stream.duration(input)).flatten(),
            stream,
            serials,
            ready,
            sequence: 0,
            partial: None,
            ended: false,
        })
    }

    /// The packets that end in a page, but for one whose start was lost.
    fn packets(&mut self, page: &Page) -> Vec<Box<[u8]>> {
        if page.flags & CONTINUED == 0 {
            self.partial = Some(Vec::new());
        }
        let (mut packets, mut body) = (Vec::new(), &page.body[..]);
        for &len in &page.lacing {
            let segment;
            (segment, body) = body.split_at(len.into());
            self.partial.take_if(|packet| packet.len() > MAX_PACKET);
            if let Some(packet) = &mut self.partial {
                packet.extend(segment);
            }
            if len < 255 {
                packets.extend(self.partial.replace(Vec::new()).map(Vec::into_boxed_slice));
            }
        }
        packets
    }

    fn page(&mut self, page: &Page, events: &mut Vec<Event>) {
        // A capture of a live stream goes from the headers straight to some later page.
        let started = self.sequence > 2;
        if page.sequence != std::mem::replace(&mut self.sequence, page.sequence) + 1 {
            self.partial = None;
            events.extend(started.then_some(Event::Damage(0.0)));
        }
        self.ended = page.flags & LAST != 0;
        let mut packets = self.packets(page);
        if !self.ready {
            let Some(setup) = packets.iter().find(|packet| has(packet, 0, b"\x05vorbis")) else {
                return;
            };
            let mut params = self.stream.params.clone();
            params.extra_data = params
                .extra_data
                .map(|head| [&head[..], setup].concat().into());
            events.push(Event::Codec(params));
            self.ready = true;
        }
        packets.retain(|packet| !self.stream.is_header(packet));
        let seconds = self.stream.seconds(page.granule);
        let stamp = if self.ended { Stamp::Last } else { Stamp::End };
        let stamp = (page.granule != u64::MAX).then_some(stamp(seconds));
        if !packets.is_empty() {
            events.push(Event::packets(packets, stamp));
        }
    }
}

impl Demuxer for Ogg {
    fn read(&mut self, input: &mut Input, events: &mut Vec<Event>) -> Result<bool, Refusal> {
        match Page::peek(input) {
            Some(page) if page.flags & FIRST == 0 => {
                page.skip(input);
                if page.serial == self.stream.serial {
                    self.page(&page, events);
                } else if !self.serials.contains(&page.serial) {
                    // The headers of its link were lost.
                    events.push(Event::Damage(0.0));
                }
            }
            _ if self.ended || input.at_end() || at_signature(input) => {
                return match self.ready {
                    true => Ok(false),
                    false => Err(damaged_header("Ogg Vorbis", "its setup header is lost")),
                };
            }
            _ => {
                input.resync(|input| Page::peek(input).is_some() || at_signature(input));
                let cut = input.at_end() || at_signature(input);
                events.push(if cut {
                    Event::Short(None)
                } else {
                    Event::Damage(0.0)
                });
            }
        }
        Ok(true)
    }

    fn duration(&self) -> Option<f64> {
        self.duration
    }
}
