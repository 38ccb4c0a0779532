//! The text of a recording, and the files that it can be written as.

use std::fmt;

use serde::{Deserialize, Serialize};

/// The text of a recording. Times are in seconds from its start.
#[derive(Debug, Clone, PartialEq, Serialize)]
#[non_exhaustive]
pub struct Transcript {
    /// All of the text.
    pub text: String,
    /// The code of the language that was spoken, unless it was not given and nothing was said.
    pub language: Option<String>,
    /// The length of the recording.
    pub duration: f64,
    /// The text in order, in pieces of about a sentence.
    pub segments: Vec<Segment>,
}

/// About a sentence.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Segment {
    /// When it starts.
    pub start: f64,
    /// When it ends.
    pub end: f64,
    /// What is said.
    pub text: String,
    /// Its words, if `word_timestamps` was set.
    pub words: Option<Vec<Word>>,
}

/// A word with its punctuation, or a character or two of a script that has no spaces.
#[derive(Debug, Clone, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Word {
    /// When it starts.
    pub start: f64,
    /// When it ends.
    pub end: f64,
    /// The word.
    pub text: String,
}

/// Whether a character is of a script that puts no spaces between words.
pub(crate) fn is_unspaced(c: char) -> bool {
    matches!(c, '\u{E00}'..='\u{109F}' | '\u{1780}'..='\u{17FF}' | '\u{3000}'..='\u{9FFF}' | '\u{FF00}'..='\u{FFEF}' | '\u{20000}'..='\u{3FFFF}')
}

impl Transcript {
    pub(crate) fn new(segments: Vec<Segment>, language: Option<String>, duration: f64) -> Self {
        let mut text = String::new();
        for segment in &segments {
            if text.ends_with(|c| !is_unspaced(c)) {
                text.push(' ');
            }
            text += &segment.text;
        }
        Self {
            text,
            language,
            duration,
            segments,
        }
    }

    /// As SubRip subtitles.
    pub fn to_srt(&self) -> String {
        (1..)
            .zip(&self.segments)
            .map(|(number, segment)| segment.to_srt(number))
            .collect()
    }

    /// As WebVTT subtitles.
    pub fn to_vtt(&self) -> String {
        std::iter::once("WEBVTT\n\n".into())
            .chain(self.segments.iter().map(Segment::to_vtt))
            .collect()
    }
}

impl fmt::Display for Transcript {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.text.fmt(f)
    }
}

impl Segment {
    /// As one cue of a SubRip file, in which cues are numbered from 1.
    pub fn to_srt(&self, number: usize) -> String {
        format!(
            "{number}\n{}",
            self.cue(',', &self.text.replace("-->", "->"))
        )
    }

    /// As one cue of a WebVTT file.
    pub fn to_vtt(&self) -> String {
        self.cue(
            '.',
            &self
                .text
                .replace('&', "&amp;")
                .replace('<', "&lt;")
                .replace('>', "&gt;"),
        )
    }

    fn cue(&self, point: char, text: &str) -> String {
        let [start, end] = [self.start, self.end].map(|seconds| {
            // Down, so that no cue ends after the audio, but not for an error in the last place.
            let ms = (seconds * 1000.0 + 1e-6) as u64;
            format!(
                "{:02}:{:02}:{:02}{point}{:03}",
                ms / 3_600_000,
                ms / 60_000 % 60,
                ms / 1000 % 60,
                ms % 1000
            )
        });
        // A blank line would end the cue.
        format!(
            "{start} --> {end}\n{}\n\n",
            Vec::from_iter(text.split_whitespace()).join(" ")
        )
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn text_stays_text_in_subtitles() {
        let segment = |start, text: &str| Segment {
            start,
            end: 3725.0609,
            text: text.into(),
            words: None,
        };
        let transcript = Transcript::new(
            vec![
                segment(0.58, "雨。"),
                segment(1.0, "a\n\n<b> --> c"),
                segment(2.0, "d"),
            ],
            None,
            4000.0,
        );
        assert_eq!(transcript.text, "雨。a\n\n<b> --> c d");
        assert!(
            transcript
                .to_srt()
                .starts_with("1\n00:00:00,580 --> 01:02:05,060\n雨。\n\n2\n")
        );
        assert!(
            transcript
                .to_vtt()
                .contains("00:00:01.000 --> 01:02:05.060\na &lt;b&gt; --&gt; c\n\n")
        );
    }
}
