//! Chooses the audio track from a header that symphonia has parsed.

use std::io::Cursor;

use symphonia::core::codecs::audio::AudioCodecParameters;
use symphonia::core::codecs::audio::well_known::CODEC_ID_OPUS;
use symphonia::core::formats::{FormatReader, TrackFlags};
use symphonia::core::io::MediaSourceStream;
use symphonia::core::units::TimeBase;

use super::{Event, NO_SOUND, Refusal};
use crate::decoder::Decoder;

pub struct Track {
    pub id: u32,
    /// The seconds in one unit of its timestamps.
    pub tick: f64,
    pub duration: Option<f64>,
    pub params: AudioCodecParameters,
}

pub fn in_memory(bytes: Vec<u8>) -> MediaSourceStream<'static> {
    MediaSourceStream::new(Box::new(Cursor::new(bytes)), Default::default())
}

pub fn seconds(base: TimeBase) -> f64 {
    f64::from(base.numer.get()) / f64::from(base.denom.get())
}

/// Says so if other tracks are left out: a screen recorder can put the microphone on the second.
pub fn note_others(chosen: usize, count: usize, events: &mut Vec<Event>) {
    if count > 1 {
        let note = format!("only audio track {} of {count} was read", chosen + 1);
        events.push(Event::Skipped(note));
    }
}

/// Takes the default track, or the first that can be decoded, and announces its codec.
pub fn choose(reader: &dyn FormatReader, events: &mut Vec<Event>) -> Result<Track, Refusal> {
    let all = reader.tracks().iter();
    let audio = all.filter_map(|track| Some((track, track.codec_params.as_ref()?.audio()?)));
    let audio: Vec<_> = audio.collect();
    let best = (0..audio.len()).min_by_key(|&index| {
        let (track, params) = audio[index];
        let undecodable = audio.len() > 1 && Decoder::new(params).is_err();
        (undecodable, !track.flags.contains(TrackFlags::DEFAULT))
    });
    let best = best.ok_or(NO_SOUND)?;
    let (track, params) = audio[best];
    let mut params = params.clone();
    // MP4's header for Opus is version 0 and big-endian, and the decoder takes it for Ogg's.
    if let Some([_, _, _, _, _, _, _, _, 0, _, high, low, ..]) = params.extra_data.as_deref_mut()
        && params.codec == CODEC_ID_OPUS
    {
        std::mem::swap(high, low);
    }
    note_others(best, audio.len(), events);
    events.push(Event::Codec(params.clone()));
    // All ones stand for a length that is not known.
    let ticks = track.duration.map(|ticks| ticks.get());
    let ticks = ticks.filter(|&ticks| ticks != u64::MAX && ticks != u64::from(u32::MAX));
    let tick = track.time_base.map_or(0.0, seconds);
    Ok(Track {
        id: track.id,
        tick,
        duration: ticks.map(|ticks| ticks as f64 * tick),
        params,
    })
}
