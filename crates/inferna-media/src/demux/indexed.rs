//! A container whose index says where each packet is: plain MP4, or compressed CAF.

use std::ops::Range;

use symphonia::core::formats::FormatReader;
use symphonia::core::io::MediaSourceStream;

use super::input::Input;
use super::track::{self, Track};
use super::{Demuxer, Event, Packets, Refusal, Stamp, damaged_header};

/// A packet past the end of a truncated file fails, and those of another track may still be there.
const MAX_FAILURES: u32 = 1000;

pub struct Indexed {
    reader: Box<dyn FormatReader>,
    pub track: Track,
    /// The end of the last packet, in seconds.
    reached: f64,
    failures: u32,
}

impl Indexed {
    /// Has symphonia read a range of the input.
    pub fn open<R: FormatReader + 'static>(
        format: &str,
        range: Range<u64>,
        input: &Input,
        events: &mut Vec<Event>,
        parse: impl FnOnce(MediaSourceStream<'static>) -> symphonia::core::errors::Result<R>,
    ) -> Result<Self, Refusal> {
        let window = input.window(range.start, range.end);
        let window = window.ok_or_else(|| damaged_header(format, "it cannot seek"))?;
        let reader = parse(MediaSourceStream::new(Box::new(window), Default::default()));
        let reader = reader.map_err(|why| damaged_header(format, why))?;
        Ok(Self {
            track: track::choose(&reader, events)?,
            reader: Box::new(reader),
            reached: 0.0,
            failures: 0,
        })
    }
}

impl Demuxer for Indexed {
    fn read(&mut self, _: &mut Input, events: &mut Vec<Event>) -> Result<bool, Refusal> {
        match self.reader.next_packet() {
            Ok(Some(packet)) if packet.track_id == self.track.id => {
                if std::mem::take(&mut self.failures) > 0 {
                    events.push(Event::Damage(0.0));
                }
                let start = packet.pts.get() as f64 * self.track.tick;
                self.reached = start + packet.dur.get() as f64 * self.track.tick;
                events.push(Event::Packets(Packets {
                    data: vec![packet.data],
                    stamp: Some(Stamp::Start(start)),
                    trim: (0, 0),
                    samples: packet.dur.get(),
                }));
            }
            Ok(Some(_)) => {}
            Err(_) if self.failures < MAX_FAILURES => self.failures += 1,
            _ => {
                let missing = self.track.duration.map(|duration| duration - self.reached);
                if missing.is_some() || self.failures > 0 {
                    events.push(Event::Short(missing));
                }
                return Ok(false);
            }
        }
        Ok(true)
    }

    fn duration(&self) -> Option<f64> {
        self.track.duration
    }
}
