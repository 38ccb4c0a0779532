//! The fragments of an MP4 file: each is a `moof` that lists samples, and an `mdat` with them.

use std::collections::VecDeque;

use super::input::{Input, be, has};
use super::probe::{SIGNATURE, at_signature, detect};
use super::track::Track;
use super::{Demuxer, Event, Refusal, Stamp, tags};

const MAX_MOOF: u64 = 16 << 20;
const MAX_SAMPLES: u64 = 1 << 20;
const MAX_SAMPLE: u64 = 1 << 20;
/// What else may stand between fragments.
const OTHERS: [&[u8; 4]; 10] = [
    b"styp", b"sidx", b"ssix", b"prft", b"emsg", b"free", b"skip", b"uuid", b"mfra", b"moov",
];

/// The header of a box.
pub struct Atom {
    pub id: [u8; 4],
    header: usize,
    /// With the header.
    pub len: u64,
}

impl Atom {
    pub const MAX_HEADER: usize = 16;

    pub fn parse(head: &[u8]) -> Option<Self> {
        let id = *head.get(4..)?.first_chunk()?;
        let (header, len) = match be(&head[..4]) {
            // It runs to the end of the file.
            0 => (8, u64::MAX),
            1 => (16, be(head.get(8..16)?)),
            len => (8, len),
        };
        let named = id.iter().all(|&b| b.is_ascii_graphic() || b == b' ');
        (named && len >= header as u64).then_some(Self { id, header, len })
    }
}

/// The contents of the boxes called `id`.
fn children<'a>(mut bytes: &'a [u8], id: &[u8; 4]) -> impl Iterator<Item = &'a [u8]> {
    let all = std::iter::from_fn(move || {
        let atom = Atom::parse(bytes)?;
        let whole = bytes.split_off(..usize::try_from(atom.len).ok()?)?;
        Some((atom.id, &whole[atom.header..]))
    });
    all.filter(move |(found, _)| found == id)
        .map(|(_, body)| body)
}

pub fn child<'a>(bytes: &'a [u8], id: &[u8; 4]) -> Option<&'a [u8]> {
    children(bytes, id).next()
}

/// The fields of a box that has a version and flags.
struct Fields<'a> {
    flags: u64,
    rest: &'a [u8],
}

impl<'a> Fields<'a> {
    fn new(body: &'a [u8]) -> Option<Self> {
        let (flags, rest) = body.split_at_checked(4)?;
        let flags = be(flags);
        Some(Self { flags, rest })
    }

    fn number(&mut self, len: usize) -> Option<u64> {
        self.rest.split_off(..len).map(be)
    }

    /// A 32-bit field that is there only if its flag is set.
    fn or(&mut self, flag: u64, default: u64) -> Option<u64> {
        match self.flags & flag {
            0 => Some(default),
            _ => self.number(4),
        }
    }
}

#[derive(Clone, Copy, Default)]
struct Defaults {
    track: u64,
    ticks: u64,
    size: u64,
}

struct Sample {
    position: u64,
    size: u64,
    /// Absent if its fragment does not say when it starts.
    start: Option<f64>,
    seconds: f64,
}

pub struct Fragments {
    track: u64,
    tick: f64,
    duration: Option<f64>,
    defaults: Vec<Defaults>,
    /// The position of the file's first byte.
    origin: u64,
    samples: VecDeque<Sample>,
    /// Where the current `mdat` ends.
    end: u64,
}

fn is_moof(input: &mut Input) -> bool {
    let head = input.peek(16);
    has(head, 4, b"moof") && has(head, 12, b"mfhd")
}

impl Fragments {
    pub fn new(track: &Track, moov: &[u8], origin: u64) -> Self {
        let mvex = child(moov, b"moov").and_then(|moov| child(moov, b"mvex"));
        let defaults = children(mvex.unwrap_or_default(), b"trex").filter_map(|trex| {
            Some(Defaults {
                track: be(trex.get(4..8)?),
                ticks: be(trex.get(12..16)?),
                size: be(trex.get(16..20)?),
            })
        });
        Self {
            track: track.id.into(),
            tick: track.tick,
            duration: track.duration,
            defaults: defaults.collect(),
            origin,
            samples: VecDeque::new(),
            end: 0,
        }
    }

    /// The samples of sound in the `moof` at `start`, if they all lie in `data`.
    fn samples(&self, moof: &[u8], start: u64, data: (u64, u64)) -> Option<VecDeque<Sample>> {
        let (mut samples, mut count) = (VecDeque::new(), 0);
        let (mut position, mut shift) = (start, None);
        for traf in children(moof, b"traf") {
            let mut tfhd = Fields::new(child(traf, b"tfhd")?)?;
            let track = tfhd.number(4)?;
            let base = if tfhd.flags & 1 != 0 {
                let base = tfhd.number(8)?.checked_add(self.origin)?;
                // An offset in the file is stale if anything before it was lost.
                let stale = !(start..data.1).contains(&base);
                base.wrapping_add(*shift.get_or_insert(if stale {
                    start.wrapping_sub(base)
                } else {
                    0
                }))
            } else if tfhd.flags & 0x2_0000 != 0 {
                start
            } else {
                position
            };
            let defaults = *self.defaults.iter().find(|found| found.track == track)?;
            tfhd.or(2, 0)?;
            let (ticks, size) = (tfhd.or(8, defaults.ticks)?, tfhd.or(0x10, defaults.size)?);
            let tfdt = child(traf, b"tfdt").and_then(|tfdt| tfdt.get(4..));
            let mut time = tfdt.map(|ticks| be(ticks) as f64 * self.tick);
            position = base;
            for trun in children(traf, b"trun") {
                let mut trun = Fields::new(trun)?;
                let len = trun.number(4)?;
                count = Some(count + len).filter(|&count| count <= MAX_SAMPLES)?;
                if trun.flags & 1 != 0 {
                    position = base.checked_add_signed((trun.number(4)? as i32).into())?;
                }
                trun.or(4, 0)?;
                for _ in 0..len {
                    let seconds = trun.or(0x100, ticks)? as f64 * self.tick;
                    let size = trun.or(0x200, size)?;
                    trun.or(0x400, 0)?;
                    trun.or(0x800, 0)?;
                    let end = position.checked_add(size)?;
                    if track == self.track {
                        if position < data.0 || end > data.1 || !(1..=MAX_SAMPLE).contains(&size) {
                            return None;
                        }
                        samples.push_back(Sample {
                            position,
                            size,
                            start: time,
                            seconds,
                        });
                    }
                    (position, time) = (end, time.map(|time| time + seconds));
                }
            }
        }
        Some(samples)
    }

    /// Gives nothing if the box is damaged.
    fn atom(&mut self, input: &mut Input) -> Option<()> {
        let atom = Atom::parse(input.peek(Atom::MAX_HEADER))?;
        if OTHERS.contains(&&atom.id) && atom.len <= MAX_MOOF {
            input.skip(atom.len);
            return Some(());
        }
        let len = (is_moof(input) && atom.len <= MAX_MOOF).then_some(atom.len as usize)?;
        let mdat = Atom::parse(input.peek_at(len, Atom::MAX_HEADER))?;
        let start = input.position();
        let data = (
            start + atom.len,
            (start + atom.len).saturating_add(mdat.len),
        );
        self.samples = self.samples(input.peek(len).get(atom.header..)?, start, data)?;
        self.end = data.1;
        input.skip(atom.len);
        Some(())
    }

    /// Goes forward to `position`, unless the next fragment comes first because bytes were lost.
    fn reach(position: u64, input: &mut Input) -> bool {
        const STEP: u64 = 4096;
        while input.position() < position && !input.at_end() {
            let len = STEP.min(position - input.position()) as usize;
            if let Some(at) = next_start(input.peek(len + LOOKAHEAD), len) {
                input.skip(at as u64);
                return false;
            }
            input.skip(len as u64);
        }
        input.position() == position
    }
}

const LOOKAHEAD: usize = 16;

/// Where a fragment or a file starts in the first `len` bytes.
fn next_start(bytes: &[u8], len: usize) -> Option<usize> {
    let mut heads = bytes.windows(LOOKAHEAD).take(len);
    heads.position(|head| match head[4] {
        b'm' => has(head, 4, b"moof") && has(head, 12, b"mfhd"),
        b'f' => has(head, 0, b"\0\0\0") && has(head, 4, b"ftyp"),
        _ => false,
    })
}

impl Demuxer for Fragments {
    fn read(&mut self, input: &mut Input, events: &mut Vec<Event>) -> Result<bool, Refusal> {
        if let Some(sample) = self.samples.pop_front() {
            let len = sample.size as usize;
            let whole = Self::reach(sample.position, input)
                && input.peek(len).len() == len
                && next_start(input.peek(len + LOOKAHEAD), len).is_none();
            if whole {
                let stamp = sample.start.map(Stamp::Start);
                events.push(Event::packets(vec![input.take(len)], stamp));
            } else {
                let rest: f64 = self.samples.drain(..).map(|sample| sample.seconds).sum();
                let lost = sample.seconds + rest;
                Self::reach(std::mem::take(&mut self.end), input);
                let cut = input.at_end() || at_signature(input);
                events.push(if cut {
                    Event::Short(Some(lost))
                } else {
                    Event::Damage(lost)
                });
            }
            return Ok(true);
        }
        Self::reach(std::mem::take(&mut self.end), input);
        if input.at_end() || at_signature(input) {
            return Ok(false);
        }
        if self.atom(input).is_none() {
            if tags::starts(input.peek(SIGNATURE)) || detect(input, 6).is_some() {
                return Ok(false);
            }
            let junk = input.resync(|input| is_moof(input) || at_signature(input));
            events.extend((junk.nonzero || is_moof(input)).then_some(Event::Damage(0.0)));
        }
        Ok(true)
    }

    fn duration(&self) -> Option<f64> {
        self.duration
    }
}
