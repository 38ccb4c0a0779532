//! Matroska and WebM, read as a flat run of elements, since a live writer leaves out their sizes.

use std::io::Cursor;

use symphonia::core::formats::FormatReader;
use symphonia::core::io::{MediaSourceStream, ReadOnlySource};
use symphonia::default::formats::MkvReader;

use super::input::{Input, be};
use super::probe::at_signature;
use super::track::{self, Track};
use super::{Demuxer, Event, Refusal, Stamp, damaged_header};

const EBML: u64 = 0x1A45_DFA3;
const SEGMENT: u64 = 0x1853_8067;
const INFO: u64 = 0x1549_A966;
const TRACKS: u64 = 0x1654_AE6B;
const CLUSTER: u64 = 0x1F43_B675;
const TIMESTAMP: u64 = 0xE7;
const BLOCK_GROUP: u64 = 0xA0;
const BLOCK: u64 = 0xA1;
const SIMPLE_BLOCK: u64 = 0xA3;
const CRC: u64 = 0xBF;
/// SeekHead, Cues, Tags, Chapters and Attachments.
const OTHER_TOP_LEVEL: [u64; 5] = [
    0x114D_9B74,
    0x1C53_BB6B,
    0x1254_C367,
    0x1043_A770,
    0x1941_A469,
];
/// Void, and the children of a Cluster or a BlockGroup that say nothing of the sound's time.
const OTHER_INNER: [u64; 10] = [
    0xEC, 0xA7, 0xAB, 0x9B, 0xFA, 0xFB, 0xA4, 0x5854, 0x75A1, 0x75A2,
];

const MAX_HEADER: usize = 12;
const MAX_ELEMENT: u64 = 64 << 20;
/// The last block of a video starts this long before the end, at a low frame rate.
const SLACK: f64 = 0.5;

/// A variable-length integer without its marker bit, and its width.
fn vint(bytes: &[u8]) -> Option<(u64, usize)> {
    let width = bytes.first()?.leading_zeros() as usize + 1;
    let bytes = bytes.get(..width).filter(|_| width <= 8)?;
    Some((be(bytes) & ((1 << (7 * width)) - 1), width))
}

#[derive(Clone, Copy)]
struct Element {
    id: u64,
    header: usize,
    size: Option<u64>,
}

impl Element {
    /// Only an element that belongs in a Segment or a Cluster.
    fn peek(input: &mut Input, offset: usize) -> Option<Self> {
        let head = input.peek_at(offset, MAX_HEADER);
        let (_, id_width) = vint(head)?;
        let (size, width) = vint(&head[id_width..])?;
        let element = Self {
            id: be(&head[..id_width]),
            header: id_width + width,
            size: (size != (1 << (7 * width)) - 1).then_some(size),
        };
        let known = match element.id {
            SEGMENT | CLUSTER => true,
            TIMESTAMP | CRC => size <= 8,
            EBML | INFO | TRACKS | BLOCK_GROUP | BLOCK | SIMPLE_BLOCK => element.len().is_some(),
            id if OTHER_INNER.contains(&id) => element.len().is_some(),
            id => OTHER_TOP_LEVEL.contains(&id) && element.size.is_some(),
        };
        known.then_some(element)
    }

    /// Its bytes with its header, if it can be held in memory.
    fn len(self) -> Option<usize> {
        let size = self.size.filter(|&size| size <= MAX_ELEMENT)?;
        Some(self.header + size as usize)
    }

    fn is_top_level(self) -> bool {
        self.id > 0xFF_FFFF
    }
}

/// Splits a block's data into its laced frames.
fn unlace(flags: u8, data: &[u8]) -> Option<Vec<Box<[u8]>>> {
    let lacing = flags >> 1 & 3;
    if lacing == 0 {
        return Some(vec![data.into()]);
    }
    let (&others, mut data) = data.split_first()?;
    let mut sizes: Vec<usize> = Vec::new();
    for _ in 0..others {
        let (size, width) = match (lacing, sizes.last()) {
            // Xiph lacing
            (1, _) => {
                let full = data.iter().position(|&byte| byte != 255)?;
                (255 * full as u64 + u64::from(data[full]), full + 1)
            }
            // Fixed-size lacing
            (2, _) => (data.len() as u64 / (u64::from(others) + 1), 0),
            // EBML lacing: a size, and then signed differences.
            (_, None) => vint(data)?,
            (_, Some(&last)) => {
                let (biased, width) = vint(data)?;
                let bias = (1 << (7 * width - 1)) - 1;
                ((last as u64 + biased).checked_sub(bias)?, width)
            }
        };
        data = &data[width..];
        sizes.push((size <= MAX_ELEMENT).then_some(size as usize)?);
    }
    let mut frames = Vec::new();
    for size in sizes {
        frames.push(data.split_off(..size)?.into());
    }
    frames.push(data.into());
    Some(frames)
}

struct Block<'a> {
    track: u64,
    /// From its cluster's timestamp.
    ticks: i16,
    flags: u8,
    data: &'a [u8],
}

impl<'a> Block<'a> {
    fn parse(bytes: &'a [u8]) -> Option<Self> {
        let (track, width) = vint(bytes)?;
        let (&[high, low, flags], data) = bytes[width..].split_first_chunk()?;
        Some(Self {
            track,
            ticks: i16::from_be_bytes([high, low]),
            flags,
            data,
        })
    }
}

#[derive(Default)]
struct Cluster {
    end: Option<u64>,
    timestamp: Option<u64>,
    /// Those of the last block of sound.
    ticks: i16,
}

pub struct Matroska {
    track: Track,
    duration: Option<f64>,
    segment_end: Option<u64>,
    cluster: Cluster,
    /// The time of the latest block of any track.
    reached: f64,
    damaged: bool,
}

impl Matroska {
    /// Reads up to the first cluster, and has symphonia parse what describes the tracks.
    pub fn open(input: &mut Input, events: &mut Vec<Event>) -> Result<Self, Refusal> {
        let (mut header, mut segment_end) = (Vec::new(), None);
        while !input.at_end() {
            let Some(element) = Element::peek(input, 0) else {
                input.resync(|input| Element::peek(input, 0).is_some_and(Element::is_top_level));
                continue;
            };
            match (element.id, element.len()) {
                (CLUSTER, _) => break,
                (EBML, _) if !header.is_empty() => break,
                (EBML | INFO | TRACKS, Some(len)) => header.extend(input.take(len)),
                (SEGMENT, _) => {
                    input.skip(element.header as u64);
                    segment_end = element.size.map(|size| input.position() + size);
                    header.extend(b"\x18\x53\x80\x67\xFF");
                }
                _ => input.skip(element.header as u64 + element.size.unwrap_or(0)),
            }
        }
        header.extend(b"\x1F\x43\xB6\x75\xFF");
        let header = Box::new(ReadOnlySource::new(Cursor::new(header)));
        let header = MediaSourceStream::new(header, Default::default());
        let reader = MkvReader::try_new(header, Default::default());
        let reader = reader.map_err(|why| damaged_header("WebM or Matroska", why))?;
        let info = reader.media_info();
        let duration = info.duration.zip(info.time_base);
        let duration = duration.map(|(ticks, base)| ticks.get() as f64 * track::seconds(base));
        Ok(Self {
            track: track::choose(&reader, events)?,
            duration: duration.filter(|&seconds| seconds > 0.0),
            segment_end,
            cluster: Cluster::default(),
            reached: 0.0,
            damaged: false,
        })
    }

    /// Blocks have no checksum, so a size is trusted only if it leads to another element.
    fn checked_len(&self, element: Element, input: &mut Input, offset: usize) -> Option<usize> {
        let len = element.len()?;
        let end = offset + len;
        let last = self.cluster.end == Some(input.position() + end as u64)
            || input.peek_at(end, MAX_HEADER).len() < MAX_HEADER;
        let whole = !input.peek_at(end - 1, 1).is_empty();
        (whole && (last || Element::peek(input, end).is_some())).then_some(len)
    }

    /// Whether reading can go on from here: at a cluster, or at a later block of the same one.
    fn is_sync(&self, input: &mut Input) -> bool {
        let Some(element) = Element::peek(input, 0) else {
            return false;
        };
        match element.id {
            CLUSTER => Element::peek(input, element.header).is_some(),
            SIMPLE_BLOCK | BLOCK => {
                let inside = self.cluster.end.is_none_or(|end| input.position() < end);
                let later = Block::parse(input.peek_at(element.header, 4)).is_some_and(|block| {
                    block.track == u64::from(self.track.id) && block.ticks >= self.cluster.ticks
                });
                let mut follows = || {
                    let len = self.checked_len(element, input, 0)?;
                    self.checked_len(Element::peek(input, len)?, input, len)
                };
                inside && later && element.size < Some(1 << 16) && follows().is_some()
            }
            _ => false,
        }
    }

    fn block(&mut self, bytes: &[u8], events: &mut Vec<Event>) -> Option<()> {
        let block = Block::parse(bytes)?;
        let ticks = self
            .cluster
            .timestamp
            .map(|ticks| ticks as f64 + f64::from(block.ticks));
        let seconds = ticks.map(|ticks| ticks * self.track.tick);
        self.reached = self.reached.max(seconds.unwrap_or(0.0));
        if block.track == u64::from(self.track.id) {
            let frames = unlace(block.flags, block.data)?;
            self.cluster.ticks = block.ticks;
            events.extend(std::mem::take(&mut self.damaged).then_some(Event::Damage(0.0)));
            events.push(Event::packets(frames, seconds.map(Stamp::Start)));
        }
        Some(())
    }

    /// Gives nothing if the element is damaged.
    fn element(&mut self, input: &mut Input, events: &mut Vec<Event>) -> Option<()> {
        let element = Element::peek(input, 0)?;
        let header = element.header as u64;
        match element.id {
            CLUSTER => {
                input.skip(header);
                self.cluster = Cluster {
                    end: element.size.map(|size| input.position() + size),
                    ..Cluster::default()
                };
            }
            SEGMENT | BLOCK_GROUP => input.skip(header),
            _ if element.is_top_level() => input.skip(header + element.size?),
            id => {
                let len = self.checked_len(element, input, 0)?;
                let bytes = &input.peek(len)[element.header..];
                match id {
                    TIMESTAMP => self.cluster.timestamp = Some(be(bytes)),
                    SIMPLE_BLOCK | BLOCK => self.block(bytes, events)?,
                    _ => {}
                }
                input.skip(len as u64);
            }
        }
        Some(())
    }

    fn finish(&self, position: u64, events: &mut Vec<Event>) {
        let cut = self.segment_end.is_some_and(|end| position < end);
        match self.duration.map(|duration| duration - self.reached) {
            Some(missing) if self.damaged && missing > SLACK => events.push(Event::Damage(missing)),
            Some(missing) if cut && missing > SLACK => events.push(Event::Short(Some(missing))),
            None if self.damaged => events.push(Event::Damage(0.0)),
            _ => {}
        }
    }
}

impl Demuxer for Matroska {
    fn read(&mut self, input: &mut Input, events: &mut Vec<Event>) -> Result<bool, Refusal> {
        let past = self.segment_end == Some(input.position()) && Element::peek(input, 0).is_none();
        if past || input.at_end() || at_signature(input) {
            self.finish(input.position(), events);
            return Ok(false);
        }
        if self.element(input, events).is_none() {
            let started = Element::peek(input, 0)
                .and_then(Element::len)
                .unwrap_or(MAX_HEADER);
            let junk = input.resync(|input| self.is_sync(input) || at_signature(input));
            // A recorder that is stopped leaves its last block unfinished.
            let unfinished = junk.len < started as u64 && (input.at_end() || at_signature(input));
            self.damaged |= !unfinished && (junk.nonzero || !input.at_end());
        }
        Ok(true)
    }

    fn duration(&self) -> Option<f64> {
        self.duration
    }
}
