//! The text of a recording.

use std::collections::BTreeMap;
use std::fmt;

use inferna_core::{Gap, Result, SubtitleOptions};
use serde::Serialize;

use crate::{Segment, SubtitleFormat, SubtitleWriter, Turns, separator};

/// The text of a recording. Times are in seconds from its start.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Transcript {
    /// All of the text.
    pub text: String,
    /// The code of the language that was spoken most, unless it was not given and nothing was said.
    pub language: Option<String>,
    /// The length of the recording.
    pub duration: f64,
    /// The text in order, in pieces of about a sentence.
    pub segments: Vec<Segment>,
    /// The stretches of a damaged file that could not be read.
    pub gaps: Vec<Gap>,
}

impl Transcript {
    /// `language` is the one that was given.
    #[doc(hidden)]
    pub fn new(
        segments: Vec<Segment>,
        language: Option<&str>,
        duration: f64,
        gaps: Vec<Gap>,
    ) -> Self {
        let mut text = String::new();
        for segment in &segments {
            text += separator(&text);
            text += &segment.text;
        }
        let mut transcript = Self {
            text,
            language: None,
            duration,
            segments,
            gaps,
        };
        transcript.language = transcript
            .languages()
            .first()
            .copied()
            .or(language)
            .map(Into::into);
        transcript
    }

    /// The codes of the languages that were heard, with the most spoken first.
    pub fn languages(&self) -> Vec<&str> {
        let mut seconds = BTreeMap::<&str, f64>::new();
        for segment in &self.segments {
            if let Some(language) = &segment.language {
                *seconds.entry(language).or_default() += segment.end - segment.start;
            }
        }
        let mut languages = Vec::from_iter(seconds.keys().copied());
        languages.sort_by(|a, b| seconds[b].total_cmp(&seconds[a]));
        languages
    }

    /// Labels each word with its speaker, and divides a segment where that changes.
    #[must_use]
    pub fn with_speakers(mut self, turns: &Turns) -> Self {
        self.segments = self
            .segments
            .iter()
            .flat_map(|segment| turns.label(segment))
            .collect();
        self
    }

    /// As SubRip subtitles, within the default limits.
    pub fn to_srt(&self) -> String {
        self.write(SubtitleWriter::from(SubtitleFormat::Srt))
    }

    /// As WebVTT subtitles, within the default limits.
    pub fn to_vtt(&self) -> String {
        self.write(SubtitleWriter::from(SubtitleFormat::Vtt))
    }

    /// As subtitles, within these limits.
    pub fn to_subtitles(
        &self,
        format: SubtitleFormat,
        options: &SubtitleOptions,
    ) -> Result<String> {
        SubtitleWriter::new(format, options).map(|writer| self.write(writer))
    }

    fn write(&self, mut writer: SubtitleWriter) -> String {
        let most: String = self
            .segments
            .iter()
            .map(|segment| writer.push(segment))
            .collect();
        most + &writer.flush(self.duration)
    }
}

impl fmt::Display for Transcript {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.text.fmt(f)
    }
}
