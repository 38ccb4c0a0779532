//! One cue, in SubRip's or WebVTT's syntax.

/// A kind of subtitle file.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum SubtitleFormat {
    /// SubRip.
    Srt,
    /// WebVTT.
    Vtt,
}

impl SubtitleFormat {
    pub(super) fn header(self) -> &'static str {
        match self {
            Self::Srt => "",
            Self::Vtt => "WEBVTT\n\n",
        }
    }
}

#[derive(Debug, Clone)]
pub(super) struct Cue {
    pub start: f64,
    pub end: f64,
    pub lines: Vec<String>,
    pub speaker: Option<String>,
}

fn timestamp(seconds: f64, point: char) -> String {
    // Down, so that no cue ends after the audio, but not for an error in the last place.
    let ms = (seconds * 1000.0 + 1e-6) as u64;
    let (hours, minutes, seconds) = (ms / 3_600_000, ms / 60_000 % 60, ms / 1000 % 60);
    format!(
        "{hours:02}:{minutes:02}:{seconds:02}{point}{:03}",
        ms % 1000
    )
}

fn escape(text: &str) -> String {
    text.replace('&', "&amp;")
        .replace('<', "&lt;")
        .replace('>', "&gt;")
}

impl Cue {
    pub fn write(&self, format: SubtitleFormat, number: usize) -> String {
        let text = self.lines.join("\n");
        let times = |point| {
            [self.start, self.end]
                .map(|time| timestamp(time, point))
                .join(" --> ")
        };
        match format {
            SubtitleFormat::Srt => {
                // SubRip has no escapes, and its readers take an arrow for a line of times.
                let mut text = text;
                while text.contains("-->") {
                    text = text.replace("-->", "->");
                }
                format!("{number}\n{}\n{text}\n\n", times(','))
            }
            SubtitleFormat::Vtt => {
                let voice = self.speaker.as_ref().map_or_else(String::new, |name| {
                    format!(
                        "<v {}>",
                        escape(&Vec::from_iter(name.split_whitespace()).join(" "))
                    )
                });
                format!("{}\n{voice}{}\n\n", times('.'), escape(&text))
            }
        }
    }
}
