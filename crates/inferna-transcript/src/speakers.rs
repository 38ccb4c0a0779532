//! Labels words with the turns that a diarization tool found.

use inferna_core::{Error, Result};
use serde::Deserialize;
use serde_json::Value;

use crate::{Segment, rttm};

const MAX_TURNS: usize = 100_000;
const MAX_NAME_CHARS: usize = 100;
/// A word in nobody's turn goes to the nearest one within this many seconds.
const REACH: f64 = 2.0;

/// A stretch in which one person speaks, in seconds.
#[derive(Debug, Clone, PartialEq)]
#[non_exhaustive]
pub struct Turn {
    /// When it starts.
    pub start: f64,
    /// When it ends.
    pub end: f64,
    /// The person's name or label.
    pub speaker: String,
}

impl Turn {
    /// From `start` to `end`.
    pub fn new(start: f64, end: f64, speaker: impl Into<String>) -> Self {
        Self {
            start,
            end,
            speaker: speaker.into(),
        }
    }

    /// What is wrong with it.
    pub(crate) fn fault(&self) -> Option<&'static str> {
        if !(0.0 <= self.start && self.start <= self.end && self.end.is_finite()) {
            Some("must start at 0 or later, and not end before it starts")
        } else if !(1..=MAX_NAME_CHARS).contains(&self.speaker.trim().chars().count()) {
            Some("must have a speaker's name of 1 to 100 characters")
        } else {
            None
        }
    }
}

/// The ways in which tools write a turn as JSON.
#[derive(Deserialize)]
#[serde(untagged)]
enum Written {
    Row(f64, f64, Value),
    Named {
        #[serde(alias = "start_time", alias = "begin")]
        start: f64,
        #[serde(alias = "end_time", alias = "stop")]
        end: f64,
        #[serde(alias = "label", alias = "speaker_id", alias = "speaker_label")]
        speaker: Value,
    },
}

/// Who speaks when. Turns may overlap, and come in any order.
#[derive(Debug, Clone, PartialEq)]
pub struct Turns {
    /// By their starts.
    turns: Vec<Turn>,
    /// The latest end among the turns up to each.
    reached: Vec<f64>,
}

fn refusal(reason: impl std::fmt::Display) -> Error {
    Error::argument("speakers", reason)
}

impl Turns {
    /// From 1 to 100,000 turns.
    pub fn new(turns: impl IntoIterator<Item = Turn>) -> Result<Self> {
        let mut turns = Vec::from_iter(turns.into_iter().take(MAX_TURNS + 1));
        if turns.is_empty() {
            return Err(refusal("has no turns"));
        }
        if turns.len() > MAX_TURNS {
            return Err(refusal(format!("has more than {MAX_TURNS} turns")));
        }
        for (number, turn) in (1..).zip(&turns) {
            if let Some(fault) = turn.fault() {
                return Err(refusal(format!("turn {number} {fault}")));
            }
        }
        turns.sort_by(|a, b| a.start.total_cmp(&b.start));
        let ends = turns.iter().scan(0.0, |latest, turn| {
            *latest = turn.end.max(*latest);
            Some(*latest)
        });
        Ok(Self {
            reached: ends.collect(),
            turns,
        })
    }

    /// Reads RTTM, or a JSON list of `{"start", "end", "speaker"}` or of `[start, end, speaker]`.
    ///
    /// Where RTTM has the turns of several recordings, `recording` says which is wanted.
    pub fn parse(text: &str, recording: Option<&str>) -> Result<Self> {
        let text = text.trim_start_matches('\u{FEFF}');
        if !text.trim_start().starts_with(['[', '{']) {
            return Self::new(rttm::turns(text, recording, false).map_err(refusal)?);
        }
        let list: Vec<Value> = serde_json::from_str(text)
            .map_err(|error| refusal(format!("must be RTTM or a list of turns: {error}")))?;
        let turn = |(number, fields): (usize, Value)| {
            let malformed =
                || refusal(format!("turn {number} needs a start, an end and a speaker"));
            let (Written::Row(start, end, speaker)
            | Written::Named {
                start,
                end,
                speaker,
            }) = serde_json::from_value(fields).map_err(|_| malformed())?;
            match speaker {
                Value::String(name) => Ok(Turn::new(start, end, name)),
                Value::Number(number) => Ok(Turn::new(start, end, number.to_string())),
                _ => Err(malformed()),
            }
        };
        Self::new((1..).zip(list).map(turn).collect::<Result<Vec<_>>>()?)
    }

    /// Reads RTTM that must name this recording, since it is used for several.
    #[doc(hidden)]
    pub fn of_recording(text: &str, recording: &str) -> Result<Self> {
        Self::new(rttm::turns(text, Some(recording), true).map_err(refusal)?)
    }

    /// Whose turn overlaps a stretch most. Where two cover all of it, `current` goes on speaking.
    fn speaker(&self, start: f64, end: f64, current: Option<&str>) -> Option<&str> {
        let first = self
            .reached
            .partition_point(|&reached| reached < start - REACH);
        let near = self.turns[first..]
            .iter()
            .take_while(|turn| turn.start <= end + REACH);
        // Negative for a turn at a distance.
        let overlap = |turn: &Turn| turn.end.min(end) - turn.start.max(start);
        let goes_on = |turn: &Turn| Some(turn.speaker.as_str()) == current;
        near.filter(|turn| overlap(turn) >= -REACH)
            .max_by(|a, b| {
                overlap(a)
                    .total_cmp(&overlap(b))
                    .then(goes_on(a).cmp(&goes_on(b)))
            })
            .map(|turn| turn.speaker.as_str())
    }

    /// Labels each word with its speaker, and divides the segment where that changes.
    pub fn label(&self, segment: &Segment) -> Vec<Segment> {
        let mut labelled = segment.clone();
        let mut current = self.speaker(segment.start, segment.end, None);
        labelled.set_speaker(current);
        if segment.located_words().is_none() {
            return vec![labelled];
        }
        for word in labelled.words_mut() {
            current = self.speaker(word.start, word.end, current);
            word.speaker = current.map(Into::into);
        }
        let mut parts = labelled.split(|a, b| a.speaker == b.speaker);
        for part in &mut parts {
            part.speaker = part.words_mut()[0].speaker.clone();
        }
        parts
    }
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::segment::spoken;

    fn labels(turns: &str, segment: &Segment) -> Vec<String> {
        let parts = Turns::parse(turns, None).unwrap().label(segment);
        let line = |part: Segment| format!("{}: {}", part.speaker.unwrap_or_default(), part.text);
        parts.into_iter().map(line).collect()
    }

    #[test]
    fn a_segment_is_divided_where_its_speaker_changes() {
        let segment = spoken(&[
            (0.0, 1.0, "Ready?"),
            (1.1, 1.5, "Yes,"),
            (1.5, 2.0, "go."),
            (9.0, 9.5, "Oh"),
        ]);
        let turns = r#"[{"start": 1.2, "end": 1.4, "speaker": 7}, [0, 1.15, "Ann"]]"#;
        assert_eq!(
            labels(turns, &segment),
            ["Ann: Ready?", "7: Yes, go.", ": Oh"]
        );
    }

    #[test]
    fn a_murmur_takes_no_word_from_who_is_speaking() {
        let segment = spoken(&[(0.0, 1.0, "one"), (1.0, 2.0, "two"), (2.0, 3.0, "three")]);
        assert_eq!(
            labels(r#"[[0, 3, "A"], [0.9, 2.1, "B"]]"#, &segment),
            ["A: one two three"]
        );
    }

    #[test]
    fn a_segment_without_words_is_labelled_whole() {
        let segment = Segment::new(0.0, 3.0, "one two");
        assert_eq!(
            labels(r#"[[0, 1, "A"], [1, 3, "B"]]"#, &segment),
            ["B: one two"]
        );
    }

    #[test]
    fn a_bad_turn_is_named() {
        for (turns, cause) in [
            (r#"[[0, 1, "A"], [2, 1, "A"]]"#, "turn 2 must start"),
            (r#"[[0, 1, " "]]"#, "turn 1 must have"),
            (r#"[{"start": 0, "speaker": "A"}]"#, "turn 1 needs"),
            ("", "has no turns"),
            (r#"{"turns": []}"#, "a list"),
        ] {
            let error = Turns::parse(turns, None).unwrap_err().to_string();
            assert!(error.contains(cause), "{error}");
        }
    }
}
