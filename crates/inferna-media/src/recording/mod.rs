//! Decodes the audio of an audio or video file, a packet at a time.

mod timeline;

use std::io::{Cursor, Read};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::path::Path;
use std::sync::Arc;

use inferna_core::{Error, Gap, Result};
use symphonia::core::io::ReadOnlySource;

use self::timeline::Timeline;
use crate::decoder::{Decoder, Sound};
use crate::demux::{Demuxer, Event, Input, Packets, Refusal, Stamp, next_part};

/// What comes next in a recording.
#[derive(Debug, Clone, PartialEq)]
pub enum Piece {
    /// Decoded sound.
    Sound {
        /// The samples of each channel, all of one length.
        channels: Vec<Vec<f32>>,
        /// In hertz.
        rate: u32,
    },
    /// Something that was skipped. It comes up to about a second after the sound around it.
    Gap(Gap),
}

/// An iterator over the pieces of a recording, at its own rate and with its own channels.
pub struct Recording {
    name: String,
    input: Input,
    demuxer: Option<Box<dyn Demuxer>>,
    /// Absent before the first codec, and during one that cannot be decoded.
    decoder: Option<Decoder>,
    /// The seconds of the last good packet.
    packet: f64,
    timeline: Timeline,
    duration: Option<f64>,
    ended: bool,
}

impl Recording {
    /// Opens a file.
    pub fn open(path: &Path) -> Result<Self> {
        let file = std::fs::File::open(path).map_err(Error::at(path))?;
        Self::new(Input::new(file), path.display().to_string())
    }

    /// Opens the contents of a file.
    pub fn from_bytes(bytes: Arc<[u8]>) -> Result<Self> {
        Self::new(Input::new(Cursor::new(bytes)), "audio".into())
    }

    /// Opens a stream that cannot seek, such as a pipe.
    pub fn from_stream(stream: impl Read + Send + Sync + 'static) -> Result<Self> {
        Self::new(Input::new(ReadOnlySource::new(stream)), "audio".into())
    }

    fn new(input: Input, name: String) -> Result<Self> {
        let mut recording = Self {
            name,
            input,
            demuxer: None,
            decoder: None,
            packet: 0.0,
            timeline: Timeline::default(),
            duration: None,
            ended: false,
        };
        while recording.decoder.is_none() && !recording.ended {
            recording.advance()?;
        }
        let duration = recording.demuxer.as_ref().and_then(|part| part.duration());
        recording.duration = duration.filter(|&seconds| seconds.is_normal() && seconds > 0.0);
        Ok(recording)
    }

    /// An estimate of its seconds, from its header or its size. Joined files can last longer.
    pub fn duration(&self) -> Option<f64> {
        self.duration
    }

    /// Its path, or "audio".
    pub fn name(&self) -> &str {
        &self.name
    }

    fn advance(&mut self) -> Result<()> {
        // symphonia's parsers can panic on damaged headers.
        let read = catch_unwind(AssertUnwindSafe(|| self.read()));
        let read = read.unwrap_or_else(|_| Err("is too damaged to be read".into()));
        if let Some(error) = self.input.take_failure() {
            self.ended = true;
            return Err(Error::Io(format!("{}: {error}", self.name)));
        }
        if let Err(refusal) = read {
            self.ended = true;
            self.refuse(&refusal)
                .map_err(|why| Error::argument(&self.name, why))?;
        }
        if self.ended {
            if self.timeline.is_damaged() && !self.timeline.has_sound() {
                let why = "cannot be decoded: all of its sound is damaged, or in a rare variant of its codec";
                return Err(Error::argument(&self.name, why));
            }
            self.timeline.finish();
        }
        Ok(())
    }

    /// A refusal is an error if there has been no sound, and otherwise a gap.
    fn refuse(&mut self, refusal: &str) -> Result<(), Refusal> {
        if !self.timeline.has_sound() {
            return Err(refusal.into());
        }
        self.timeline.restart();
        self.timeline
            .report(None, &format!("what follows {refusal}"));
        Ok(())
    }

    fn read(&mut self) -> Result<(), Refusal> {
        let mut events = Vec::new();
        if let Some(demuxer) = &mut self.demuxer {
            if !demuxer.read(&mut self.input, &mut events)? {
                self.demuxer = None;
            }
        } else {
            self.demuxer = next_part(&mut self.input, &mut events)?;
            self.ended = self.demuxer.is_none();
        }
        for event in events {
            match event {
                Event::Codec(params) => {
                    // Damage before any sound waits, to be an error if none ever comes.
                    if self.timeline.has_sound() {
                        self.timeline.restart();
                    }
                    self.decoder = None;
                    match Decoder::new(&params) {
                        Ok(decoder) => self.decoder = Some(decoder),
                        Err(refusal) => self.refuse(&refusal)?,
                    }
                }
                Event::Packets(packets) => self.decode(packets),
                Event::Damage(estimate) => self.timeline.damage(estimate),
                Event::Short(seconds) => self.timeline.short(seconds),
                Event::Refused(refusal) => self.refuse(&refusal)?,
                Event::Restart => self.timeline.restart(),
                Event::Skipped(what) => self.timeline.skipped(what),
            }
        }
        Ok(())
    }

    fn decode(&mut self, packets: Packets) {
        let Some(decoder) = &mut self.decoder else {
            return;
        };
        let mut stamp = packets.stamp;
        let mut run: Option<Sound> = None;
        for packet in packets.data {
            let Some(sound) = decoder.decode(packet, packets.samples) else {
                // A timestamp holds only for the packets on its own side of the damage.
                let start = stamp.take_if(|stamp| matches!(stamp, Stamp::Start(_)));
                if let Some(before) = run.take() {
                    self.timeline.sound(before, start);
                }
                self.timeline.damage(self.packet);
                continue;
            };
            self.packet = sound.seconds();
            match &mut run {
                Some(run) => run.append(sound),
                None => run = Some(sound),
            }
        }
        if let Some(mut sound) = run {
            sound.trim(packets.trim.0, packets.trim.1);
            self.timeline.sound(sound, stamp);
        }
    }
}

impl Iterator for Recording {
    type Item = Result<Piece>;

    fn next(&mut self) -> Option<Self::Item> {
        loop {
            match self.timeline.pop() {
                Some(piece) => return Some(Ok(piece)),
                None if self.ended => return None,
                None => {}
            }
            if let Err(error) = self.advance() {
                return Some(Err(error));
            }
        }
    }
}
