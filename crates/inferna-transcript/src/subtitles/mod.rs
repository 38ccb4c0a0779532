//! Segments as subtitles: cues of a few short lines, broken where a reader would break them.

mod breaking;
mod cue;
#[cfg(test)]
mod tests;
mod units;

use inferna_core::{Options, Result, SubtitleOptions};

use self::breaking::Limits;
use self::cue::Cue;
pub use self::cue::SubtitleFormat;
use self::units::Unit;
use crate::Segment;
use crate::text::Ending;

/// A shorter cue stays on screen this many seconds, if nothing follows it so soon.
const MIN_DURATION: f64 = 5.0 / 6.0;
/// Speech with no full stops is broken into cues after this many words.
const MAX_HELD_UNITS: usize = 400;

/// Writes a subtitle file while its segments are still coming.
#[derive(Debug, Clone)]
pub struct SubtitleWriter {
    format: SubtitleFormat,
    limits: Limits,
    /// The words of a sentence that the next segment may go on with, and their speaker.
    held: (Vec<Unit>, Option<String>),
    /// It waits to know how long it may stay.
    last: Option<Cue>,
    cues: usize,
    has_header: bool,
}

impl From<SubtitleFormat> for SubtitleWriter {
    /// Within the default limits.
    fn from(format: SubtitleFormat) -> Self {
        Self {
            format,
            limits: Limits::from(&SubtitleOptions::new()),
            held: Default::default(),
            last: None,
            cues: 0,
            has_header: false,
        }
    }
}

impl SubtitleWriter {
    /// Within these limits.
    pub fn new(format: SubtitleFormat, options: &SubtitleOptions) -> Result<Self> {
        options.validate()?;
        Ok(Self {
            limits: options.into(),
            ..format.into()
        })
    }

    /// Returns the part of the file that is now certain. A provisional segment adds nothing.
    pub fn push(&mut self, segment: &Segment) -> String {
        let mut file = self.header();
        if segment.provisional {
            return file;
        }
        let (held, speaker) = &self.held;
        // Times that are guessed from the text are not good enough to move a break.
        let is_timed = segment.located_words().is_some();
        let goes_on = held.last().is_some_and(|last| last.end <= segment.start);
        if !(goes_on && is_timed && *speaker == segment.speaker) {
            file += &self.release();
        }
        self.held.1.clone_from(&segment.speaker);
        self.held.0.extend(units::of(segment, &self.limits));
        let held = &self.held.0;
        let is_whole = held
            .last()
            .is_some_and(|last| last.ending == Ending::Sentence);
        if is_whole || !is_timed || held.len() > MAX_HELD_UNITS {
            file += &self.release();
        }
        file
    }

    /// Returns all that is held back. A short last cue may stay until the second `until`.
    pub fn flush(&mut self, until: f64) -> String {
        self.header() + &self.release() + &self.write_last(until)
    }

    fn header(&mut self) -> String {
        match std::mem::replace(&mut self.has_header, true) {
            true => String::new(),
            false => self.format.header().into(),
        }
    }

    fn release(&mut self) -> String {
        let (units, speaker) = std::mem::take(&mut self.held);
        // WebVTT has a tag for the speaker. In SubRip the name takes room on the first line.
        let label = speaker
            .as_deref()
            .filter(|_| self.format == SubtitleFormat::Srt);
        let label = label.map_or_else(Vec::new, |name| units::label(name, &self.limits));
        let mut file = String::new();
        for (start, end, lines) in breaking::cues(&units, &label, &self.limits) {
            file += &self.write_last(start);
            let speaker = speaker.clone();
            self.last = Some(Cue {
                start,
                end,
                lines,
                speaker,
            });
        }
        file
    }

    fn write_last(&mut self, until: f64) -> String {
        let Some(mut cue) = self.last.take() else {
            return String::new();
        };
        let readable = cue.start + MIN_DURATION.min(self.limits.duration);
        cue.end = cue.end.max(readable.min(until));
        self.cues += 1;
        cue.write(self.format, self.cues)
    }
}

impl Segment {
    /// As one cue of a SubRip file, in which cues are numbered from 1. It has as many lines as it
    /// needs; a [`SubtitleWriter`] keeps to limits.
    pub fn to_srt(&self, number: usize) -> String {
        self.whole_cue(SubtitleFormat::Srt)
            .write(SubtitleFormat::Srt, number)
    }

    /// As one cue of a WebVTT file, with as many lines as it needs.
    pub fn to_vtt(&self) -> String {
        self.whole_cue(SubtitleFormat::Vtt)
            .write(SubtitleFormat::Vtt, 0)
    }

    fn whole_cue(&self, format: SubtitleFormat) -> Cue {
        let limits = Limits::from(&SubtitleOptions::new());
        let label = self
            .speaker
            .as_deref()
            .filter(|_| format == SubtitleFormat::Srt);
        let mut units = label.map_or_else(Vec::new, |name| units::label(name, &limits));
        units.extend(units::of(self, &limits));
        Cue {
            start: self.start,
            end: self.end,
            lines: breaking::lines(&Vec::from_iter(&units), &limits),
            speaker: self.speaker.clone(),
        }
    }
}
