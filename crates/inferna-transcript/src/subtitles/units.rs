//! Divides a segment into the units between which a line may break, each with its times.

use std::ops::Range;

use icu_segmenter::{GraphemeClusterSegmenter, LineSegmenter};

use super::breaking::Limits;
use crate::text::{Ending, ending};
use crate::{Segment, Word, is_unspaced, separator};

/// A word, or a character of Chinese or Japanese with its punctuation.
#[derive(Debug, Clone)]
pub(super) struct Unit {
    pub text: String,
    pub width: usize,
    /// Whether a space follows it within a line.
    pub is_spaced: bool,
    pub ending: Ending,
    pub start: f64,
    pub end: f64,
}

/// Where a run of characters without spaces may break. Not at a hyphen, nor inside a number.
fn breaks(run: &str) -> Vec<usize> {
    if !run.contains(is_unspaced) {
        return vec![0, run.len()];
    }
    let is_allowed = |&at: &usize| {
        let (before, after) = run.split_at(at);
        before.is_empty()
            || after.is_empty()
            || before.ends_with(is_unspaced)
            || after.starts_with(is_unspaced)
    };
    LineSegmenter::new_auto(Default::default())
        .segment_str(run)
        .filter(is_allowed)
        .collect()
}

/// The bytes of each unit. One that is wider than `room` is cut between graphemes.
fn ranges(text: &str, room: usize, limits: &Limits) -> Vec<Range<usize>> {
    let mut found: Vec<Range<usize>> = Vec::new();
    for run in text.split_whitespace() {
        let offset = run.as_ptr().addr() - text.as_ptr().addr();
        for pair in breaks(run).windows(2) {
            let (first, end) = (offset + pair[0], offset + pair[1]);
            let (mut start, mut fitted) = (first, first);
            for cut in GraphemeClusterSegmenter::new().segment_str(&text[first..end]) {
                if start < fitted && limits.width(&text[start..first + cut]) > room {
                    found.push(start..fitted);
                    start = fitted;
                }
                fitted = first + cut;
            }
            // French sets a space before some marks, and no line starts with one.
            let is_mark = text[start..end].chars().all(|c| "!?:;»%".contains(c));
            match found.last_mut() {
                Some(last) if is_mark && limits.width(&text[last.start..end]) <= room => {
                    last.end = end
                }
                _ => found.push(start..end),
            }
        }
    }
    found
}

pub(super) fn of(segment: &Segment, limits: &Limits) -> Vec<Unit> {
    let text = &segment.text;
    let whole = Word::new(segment.start, segment.end.max(segment.start), "");
    let words = segment
        .located_words()
        .unwrap_or_else(|| vec![(0..text.len(), &whole)]);
    // Within a word, time is taken to pass evenly.
    let time = |index: usize, at: usize| {
        let (bytes, word) = &words[index.min(words.len() - 1)];
        let share = at.saturating_sub(bytes.start) as f64 / bytes.len().max(1) as f64;
        (word.start + share * (word.end - word.start)).min(word.end)
    };
    let unit = |range: Range<usize>| {
        let own = Vec::from_iter(text[range.clone()].split_whitespace()).join(" ");
        Unit {
            width: limits.width(&own),
            is_spaced: match text[range.end..].chars().next() {
                Some(next) => next.is_whitespace(),
                None => !separator(&own).is_empty(),
            },
            ending: ending(&own),
            start: time(
                words.partition_point(|(bytes, _)| bytes.end <= range.start),
                range.start,
            ),
            end: time(
                words.partition_point(|(bytes, _)| bytes.end < range.end),
                range.end,
            ),
            text: own,
        }
    };
    ranges(text, limits.line, limits)
        .into_iter()
        .map(unit)
        .collect()
}

/// The speaker's name, as it stands before each cue.
pub(super) fn label(speaker: &str, limits: &Limits) -> Vec<Unit> {
    let mut units = of(
        &Segment::new(0.0, 0.0, format!("{}:", speaker.trim())),
        limits,
    );
    // A name is no better alone on its line.
    units.iter_mut().for_each(|unit| unit.ending = Ending::Word);
    units
}
