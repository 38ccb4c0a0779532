//! Finds the packets of sound in a container, or in several that were joined end to end.
//!
//! symphonia parses the codecs' settings and MP4's index. Its readers trust a header's length, and
//! at damage they stop or skip without a word, so the walk over the packets is ours.

mod chunks;

mod flac;
mod fragments;
pub mod frame;
mod indexed;
mod input;
mod matroska;
mod mp4;
mod mpeg;
mod ogg;
mod pcm;
mod probe;
mod programs;
mod tags;
mod track;
mod transport;

use symphonia::core::codecs::audio::AudioCodecParameters;

pub use self::input::Input;
pub use self::probe::next_part;

/// Why a file cannot be read, in words that follow its name.
pub type Refusal = String;

pub enum Event {
    /// The codec of the packets that follow, whose timestamps start afresh.
    Codec(AudioCodecParameters),
    Packets(Packets),
    /// Unreadable bytes, with an estimate of their seconds. It is 0 if only timestamps can tell.
    Damage(f64),
    /// The container ends early, by so many seconds if that is known.
    Short(Option<f64>),
    /// The timestamps start afresh.
    Restart,
    /// Something was left out that takes no time.
    Skipped(String),
    /// What follows cannot be decoded, until the next codec.
    Refused(Refusal),
}

/// Packets that follow one another with no break.
#[derive(Default)]
pub struct Packets {
    pub data: Vec<Box<[u8]>>,
    pub stamp: Option<Stamp>,
    /// Samples of the encoder's delay and padding, to drop from the start and from the end.
    pub trim: (usize, usize),
    /// The samples of each packet, or 0 if unknown. Only ADPCM's decoder must be told.
    pub samples: u64,
}

/// A time in the container, in seconds.
#[derive(Clone, Copy)]
pub enum Stamp {
    Start(f64),
    End(f64),
    /// The end of the stream, after which the last packet is padding.
    Last(f64),
}

impl Event {
    fn packets(data: Vec<Box<[u8]>>, stamp: Option<Stamp>) -> Self {
        Self::Packets(Packets {
            data,
            stamp,
            ..Packets::default()
        })
    }
}

pub trait Demuxer: Send + Sync {
    /// Reads a little further. Returns false at the end of its container.
    fn read(&mut self, input: &mut Input, events: &mut Vec<Event>) -> Result<bool, Refusal>;

    /// The seconds that the header promises, once the codec has been given.
    fn duration(&self) -> Option<f64>;
}

fn damaged_header(format: &str, why: impl std::fmt::Display) -> Refusal {
    format!("cannot be read as {format} ({why})")
}

pub fn undecodable(codec: &str) -> Refusal {
    format!("is in {codec}, which inferna cannot decode; convert it to WAV or FLAC")
}

const NO_SOUND: &str = "has no sound in a known codec";
