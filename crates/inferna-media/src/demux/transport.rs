//! MPEG-TS and M2TS, with AAC, MP2 or MP3 in them.

use std::collections::VecDeque;

use mpeg2ts_reader::packet::{Packet, Pid};
use mpeg2ts_reader::pes::{PesContents, PesHeader, PtsDts};

use super::frame::{Frame, HEADER, Kind};
use super::input::Input;
use super::probe::{SIGNATURE, at_signature, signature};
use super::programs::{Coding, Tables};
use super::{Demuxer, Event, NO_SOUND, Refusal, Stamp, track, undecodable};

const SYNC: &[u8] = &[Packet::SYNC_BYTE];
/// How far to look for the table of a program with sound.
const MAX_PROBE: usize = 8 << 20;
const CLOCK: f64 = 90_000.0;

/// The bytes from one packet to the next, if packets start here. M2TS has a time code between
/// them, and some tuners leave error correction.
pub fn stride(input: &mut Input) -> Option<usize> {
    if input.peek(1) != SYNC {
        return None;
    }
    [188, 192, 204].into_iter().find(|stride| {
        let synced = (0..6)
            .take_while(|i| input.peek_at(i * stride, 1) == SYNC)
            .count();
        let ended = synced >= 3 && input.peek_at(synced * stride, 1).is_empty();
        // A run of one byte in PCM would pass for packets.
        (synced == 6 || ended) && input.peek(4) != [Packet::SYNC_BYTE; 4]
    })
}

/// Cuts the payloads of one stream into frames, which may straddle them.
#[derive(Default)]
struct Framer {
    bytes: Vec<u8>,
    /// A timestamp belongs to the first frame that starts at or after its offset in `bytes`.
    stamps: VecDeque<(usize, f64)>,
    kind: Option<Kind>,
}

impl Framer {
    fn clear(&mut self) {
        self.bytes.clear();
        self.stamps.clear();
    }

    fn push(&mut self, payload: &[u8], events: &mut Vec<Event>) {
        self.bytes.extend(payload);
        let mut at = 0;
        while let Some(rest) = self.bytes.get(at..).filter(|rest| rest.len() >= HEADER) {
            let frame = Frame::parse(rest);
            let is_new = frame.is_some_and(|frame| self.kind != Some(frame.kind));
            if frame.is_some_and(|frame| rest.len() < frame.len + usize::from(is_new) * HEADER) {
                break;
            }
            let next = |frame: &Frame| Frame::parse(&rest[frame.len..]).map(|next| next.kind);
            let Some(frame) = frame.filter(|frame| !is_new || next(frame) == Some(frame.kind))
            else {
                if self.kind.is_some() && !matches!(events.last(), Some(Event::Damage(_))) {
                    events.push(Event::Damage(0.0));
                }
                at += 1;
                continue;
            };
            if is_new {
                self.kind = Some(frame.kind);
                events.push(Event::Codec(frame.kind.params()));
            }
            let mut stamp = None;
            while let Some((_, seconds)) = self.stamps.pop_front_if(|(offset, _)| *offset <= at) {
                stamp = Some(Stamp::Start(seconds));
            }
            events.push(Event::packets(
                vec![rest[frame.payload..frame.len].into()],
                stamp,
            ));
            at += frame.len;
        }
        self.bytes.drain(..at);
        for (offset, _) in &mut self.stamps {
            *offset = offset.saturating_sub(at);
        }
        while self.stamps.get(1).is_some_and(|(offset, _)| *offset == 0) {
            self.stamps.pop_front();
        }
    }
}

pub struct Transport {
    stride: usize,
    tables: Tables,
    stream: Option<(Coding, Pid)>,
    noted: bool,
    counter: Option<u8>,
    /// False from a lost packet until the next PES packet starts.
    in_step: bool,
    /// The last PTS, and the seconds that it stands for.
    clock: Option<(u64, f64)>,
    framer: Framer,
}

impl Transport {
    /// Looks ahead for the tables, since a capture can start with sound that comes before them.
    pub fn open(input: &mut Input, stride: usize) -> Result<Self, Refusal> {
        let mut tables = Tables::default();
        let mut offset = 0;
        while offset < MAX_PROBE && tables.streams().is_empty() {
            let bytes = input.peek_at(offset, Packet::SIZE);
            if bytes.len() < Packet::SIZE {
                break;
            }
            offset += Packet::try_new(bytes).map_or(1, |packet| {
                tables.push(&packet);
                stride
            });
        }
        let stream = tables
            .streams()
            .into_iter()
            .min_by_key(|(coding, _)| *coding);
        if let (Coding::Undecodable(codec), _) = stream.ok_or(NO_SOUND)? {
            return Err(undecodable(codec));
        }
        Ok(Self {
            stride,
            tables,
            stream,
            noted: false,
            counter: None,
            in_step: false,
            clock: None,
            framer: Framer::default(),
        })
    }

    fn choose(&mut self, events: &mut Vec<Event>) {
        let mut streams = self.tables.streams();
        if self.stream.is_none_or(|stream| !streams.contains(&stream)) {
            self.stream = streams.iter().copied().min_by_key(|(coding, _)| *coding);
            (self.counter, self.in_step) = (None, false);
            self.framer.clear();
            if let Some((Coding::Undecodable(codec), _)) = self.stream {
                events.push(Event::Refused(undecodable(codec)));
            }
        }
        streams.retain(|(coding, _)| *coding != Coding::Unnamed);
        let chosen = streams
            .iter()
            .position(|&stream| Some(stream) == self.stream);
        if let Some(chosen) = chosen.filter(|_| streams.len() > 1 && !self.noted) {
            self.noted = true;
            track::note_others(chosen, streams.len(), events);
        }
    }

    /// Returns false if the clock starts afresh.
    fn stamp(&mut self, pts: u64, events: &mut Vec<Event>) -> bool {
        let seconds = self.clock.map_or(0.0, |(last, seconds)| {
            // A PTS has 33 bits, and wraps round once a day.
            let step = (pts.wrapping_sub(last) << 31) as i64 >> 31;
            if step <= 0 {
                events.push(Event::Restart);
                return 0.0;
            }
            seconds + step as f64 / CLOCK
        });
        self.clock = Some((pts, seconds));
        self.framer
            .stamps
            .push_back((self.framer.bytes.len(), seconds));
        seconds > 0.0
    }

    /// Gives nothing if the packet is damaged.
    fn sound(&mut self, packet: &Packet<'_>, events: &mut Vec<Event>) -> Option<()> {
        let Some(mut payload) = packet.payload() else {
            return Some(());
        };
        let counter = packet.continuity_counter().count();
        let step = self
            .counter
            .replace(counter)
            .map(|last| counter.wrapping_sub(last) % 16);
        let starts = packet.payload_unit_start_indicator();
        let mut suspect = false;
        match step {
            // A packet may be sent twice.
            Some(0) if !starts => return Some(()),
            None | Some(1) => {}
            // The counter also jumps where files were joined, so only the PTS can tell.
            _ if starts && self.framer.bytes.is_empty() => suspect = true,
            _ => self.lose(events),
        }
        if packet.transport_error_indicator()
            || packet.transport_scrambling_control().is_scrambled()
        {
            return None;
        }
        if starts {
            let PesContents::Parsed(Some(pes)) = PesHeader::from_bytes(payload)?.contents() else {
                return None;
            };
            if let Ok(PtsDts::PtsOnly(Ok(pts)) | PtsDts::Both { pts: Ok(pts), .. }) = pes.pts_dts()
            {
                let goes_on = self.stamp(pts.value(), events);
                events.extend((suspect && goes_on).then_some(Event::Damage(0.0)));
            }
            (payload, self.in_step) = (pes.payload(), true);
        }
        if self.in_step {
            self.framer.push(payload, events);
        }
        Some(())
    }

    fn lose(&mut self, events: &mut Vec<Event>) {
        self.in_step = false;
        self.framer.clear();
        events.push(Event::Damage(0.0));
    }
}

impl Demuxer for Transport {
    fn read(&mut self, input: &mut Input, events: &mut Vec<Event>) -> Result<bool, Refusal> {
        let bytes = input.peek(Packet::SIZE);
        if bytes.len() < Packet::SIZE || at_signature(input) {
            return match self.framer.kind {
                Some(_) => Ok(false),
                None => Err(NO_SOUND.into()),
            };
        }
        let Some(packet) = Packet::try_new(input.peek(Packet::SIZE)) else {
            let junk = input.resync(|input| stride(input).is_some() || at_signature(input));
            match stride(input) {
                // The continuity counter misses the loss of a multiple of sixteen packets.
                Some(found) if junk.len >= 15 * Packet::SIZE as u64 => {
                    self.stride = found;
                    self.lose(events);
                }
                Some(found) => self.stride = found,
                None if junk.nonzero && junk.len > self.stride as u64 => self.lose(events),
                None => {}
            }
            return Ok(true);
        };
        if self.tables.push(&packet) == Some(true) {
            self.choose(events);
        } else if let Some((Coding::Mpeg | Coding::Unnamed, pid)) = self.stream
            && pid == packet.pid()
            && self.sound(&packet, events).is_none()
        {
            self.lose(events);
        }
        let ends = signature(input.peek_at(Packet::SIZE, SIGNATURE));
        input.skip(if ends.is_some() {
            Packet::SIZE
        } else {
            self.stride
        } as u64);
        Ok(true)
    }

    fn duration(&self) -> Option<f64> {
        None
    }
}
