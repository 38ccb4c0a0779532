//! Chooses where cues and their lines break, by the least total cost.

use std::ops::Range;

use inferna_core::SubtitleOptions;

use super::units::Unit;
use crate::text::Ending;

const DEFAULT_LINE: usize = 42;
/// No cue spans a longer pause than this, in seconds.
const LONGEST_PAUSE: f64 = 2.0;
const CUE_COST: f64 = 3.0;
/// English words that lean on the next one. In any language, so do the shortest words.
const LEANING: &str = "the and but for with from that our your their his her its into than";
/// English words that open a clause.
const OPENING: &str = "and but or so because which who that when where while if although until";

#[derive(Debug, Clone)]
pub(super) struct Limits {
    pub line: usize,
    pub lines: usize,
    pub duration: f64,
    /// Whether a full-width character counts as two.
    counts_columns: bool,
}

impl From<&SubtitleOptions> for Limits {
    fn from(options: &SubtitleOptions) -> Self {
        Self {
            line: options.max_line_length.unwrap_or(DEFAULT_LINE),
            lines: options.effective().max_lines,
            duration: options.effective().max_duration,
            counts_columns: options.max_line_length.is_none(),
        }
    }
}

impl Limits {
    pub fn width(&self, text: &str) -> usize {
        let is_wide = |c| matches!(c, '\u{2E80}'..='\u{D7A3}' | '\u{FF00}'..='\u{FF60}' | '\u{20000}'..='\u{3FFFF}');
        text.chars()
            .map(|c| 1 + usize::from(self.counts_columns && is_wide(c)))
            .sum()
    }
}

/// How much a break between two units hinders reading.
fn break_cost(before: &Unit, after: &Unit) -> f64 {
    let is_among = |words: &str, unit: &Unit| {
        words
            .split(' ')
            .any(|word| unit.text.eq_ignore_ascii_case(word))
    };
    match before.ending {
        Ending::Sentence => 0.0,
        Ending::Clause => 2.0,
        Ending::Word if !before.is_spaced => 9.0,
        // Thai has spaces only between phrases.
        Ending::Word if before.text.ends_with(crate::is_unspaced) => 3.0,
        Ending::Word
            if before.width <= 2 || before.text.ends_with('.') || is_among(LEANING, before) =>
        {
            11.0
        }
        Ending::Word if is_among(OPENING, after) => 5.0,
        Ending::Word => 8.0,
    }
}

/// Divides `0..count` into the runs of least total cost. `cost` is `None` for a run that is too
/// long, as any longer one with that end then is. A run of one is always allowed.
fn partition(count: usize, cost: impl Fn(Range<usize>) -> Option<f64>) -> Vec<Range<usize>> {
    // For each end, the least cost up to there and the start of the last run.
    let mut best = vec![(0.0, 0)];
    for end in 1..=count {
        let runs = (0..end)
            .rev()
            .map_while(|start| Some((best[start].0 + cost(start..end)?, start)));
        let least = runs.min_by(|a: &(f64, usize), b| a.0.total_cmp(&b.0));
        best.push(least.unwrap_or((best[end - 1].0, end - 1)));
    }
    let ends = std::iter::successors(Some(count), |&end| Some(best[end].1));
    let mut runs = Vec::from_iter(ends.take_while(|&end| end > 0).map(|end| best[end].1..end));
    runs.reverse();
    runs
}

fn width(line: &[&Unit]) -> usize {
    let all: usize = line
        .iter()
        .map(|unit| unit.width + usize::from(unit.is_spaced))
        .sum();
    all - line.last().map_or(0, |last| usize::from(last.is_spaced))
}

/// The fewest lines that hold these units.
fn line_count<'a>(units: impl Iterator<Item = &'a Unit>, limits: &Limits) -> usize {
    let (mut count, mut used) = (1, 0);
    for unit in units {
        if used > 0 && used + unit.width > limits.line {
            (count, used) = (count + 1, 0);
        }
        used += unit.width + usize::from(unit.is_spaced);
    }
    count
}

/// As few lines as can be, of about one length.
pub(super) fn lines(units: &[&Unit], limits: &Limits) -> Vec<String> {
    const LINE_COST: f64 = 1000.0;
    let runs = partition(units.len(), |run| {
        let slack =
            limits.line.checked_sub(width(&units[run.clone()]))? as f64 / limits.line as f64;
        let next = units.get(run.end);
        Some(
            LINE_COST
                + 16.0 * slack * slack
                + next.map_or(0.0, |next| break_cost(units[run.end - 1], next)),
        )
    });
    let line = |run: Range<usize>| {
        let parts = units[run]
            .iter()
            .flat_map(|unit| [&*unit.text, if unit.is_spaced { " " } else { "" }]);
        String::from_iter(parts).trim_end().into()
    };
    runs.into_iter().map(line).collect()
}

/// Each cue's start, end and lines. Each starts with `label`.
pub(super) fn cues(
    units: &[Unit],
    label: &[Unit],
    limits: &Limits,
) -> Vec<(f64, f64, Vec<String>)> {
    let pause = |before: &Unit, after: &Unit| (after.start - before.end).max(0.0);
    let runs = partition(units.len(), |run| {
        let own = &units[run.clone()];
        let last = &own[own.len() - 1];
        let pauses = || own.windows(2).map(|pair| pause(&pair[0], &pair[1]));
        let fits = last.end - own[0].start <= limits.duration
            && line_count(label.iter().chain(own), limits) <= limits.lines
            && pauses().all(|pause| pause <= LONGEST_PAUSE);
        if !fits {
            return None;
        }
        // A pause is a good place to break, and one inside a cue shows its words too early.
        let outer = units.get(run.end).map_or(0.0, |next| {
            break_cost(last, next) * (1.0 - 0.75 * pause(last, next).min(1.0))
        });
        let inner: f64 = pauses().map(|pause| 12.0 * (pause - 0.5).max(0.0)).sum();
        // A sentence that starts in a cue had better end there.
        let sentences = own
            .iter()
            .filter(|unit| unit.ending == Ending::Sentence)
            .count();
        let straddles = sentences > 0 && last.ending != Ending::Sentence;
        let filled = own.iter().map(|unit| unit.width + 1).sum::<usize>() as f64;
        let slack = (1.0 - filled / (limits.line * limits.lines) as f64).max(0.0);
        Some(CUE_COST + outer + inner + 4.0 * f64::from(u8::from(straddles)) + 3.0 * slack * slack)
    });
    let cue = |run: Range<usize>| {
        let own = &units[run];
        // Where the name leaves no room for even one word, the word matters more.
        let has_room = line_count(label.iter().chain(own), limits) <= limits.lines;
        let shown = Vec::from_iter(label.iter().filter(|_| has_room).chain(own));
        let (start, end) = (own[0].start, own[own.len() - 1].end);
        (
            start,
            end.min(start + limits.duration),
            lines(&shown, limits),
        )
    };
    runs.into_iter().map(cue).collect()
}
