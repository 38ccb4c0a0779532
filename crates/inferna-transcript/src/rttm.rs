//! Reads NIST's Rich Transcription Time Marked files, which diarization tools write.

use std::collections::BTreeMap;
use std::path::Path;

use crate::Turn;

/// The kinds of record that say nothing of turns.
const OTHER_RECORDS: [&str; 13] = [
    "SPKR-INFO",
    "SEGMENT",
    "NOSCORE",
    "NO_RT_METADATA",
    "LEXEME",
    "NON-LEX",
    "NON-SPEECH",
    "FILLER",
    "EDIT",
    "IP",
    "SU",
    "CB",
    "A/P",
];
const ABSENT: &str = "<NA>";

/// A spreadsheet saves the fields with a separator of its own, and then a name may have spaces.
fn fields(line: &str) -> Vec<&str> {
    let separator = ['\t', ';', ',']
        .into_iter()
        .find(|&c| line.matches(c).count() >= 7);
    let fields: Vec<_> = match separator {
        Some(separator) => line.split(separator).collect(),
        None => line.split_whitespace().collect(),
    };
    fields
        .into_iter()
        .map(|field| field.trim().trim_matches('"'))
        .collect()
}

fn seconds(field: &str) -> Option<f64> {
    field.replace(',', ".").parse().ok()
}

/// A SPEAKER record's recording and turn. Tools write spaces in either name without escaping them.
fn record(fields: &[&str]) -> Option<(String, Turn)> {
    let is_absent = |field: &str| field.is_empty() || field.eq_ignore_ascii_case(ABSENT);
    // The two times come just before the orthography and the speaker's type.
    let at = (3..fields.len().saturating_sub(4)).find(|&at| {
        fields[at..at + 2]
            .iter()
            .all(|field| seconds(field).is_some())
            && seconds(fields[at + 2]).is_none()
            && (at == 3 || is_absent(fields[at + 2]))
    })?;
    let (start, duration) = (seconds(fields[at])?, seconds(fields[at + 1])?);
    // After the name come a confidence and a lookahead, which older files lack.
    let filled = fields.iter().rposition(|field| !field.is_empty())?;
    let rest = fields.get(at + 4..=filled)?;
    let mut name = rest;
    while let [before @ .., last] = name
        && !before.is_empty()
        && rest.len() - before.len() <= 2
        && (is_absent(last) || seconds(last).is_some())
    {
        name = before;
    }
    let turn = Turn::new(start, start + duration, name.join(" "));
    (!is_absent(&turn.speaker)).then(|| (fields[1..at - 1].join(" "), turn))
}

/// Unless it is `strict`, the only recording's name does not matter. The error says what is wrong.
pub(crate) fn turns(
    text: &str,
    recording: Option<&str>,
    strict: bool,
) -> Result<Vec<Turn>, String> {
    let mut recordings = BTreeMap::<String, Vec<Turn>>::new();
    let mut has_title = false;
    for (number, line) in (1..).zip(text.replace("\r\n", "\n").split(['\n', '\r'])) {
        let fields = fields(line);
        let kind = fields
            .first()
            .map(|kind| kind.to_uppercase())
            .unwrap_or_default();
        let is_blank = fields.iter().all(|field| field.is_empty());
        if is_blank || line.trim_start().starts_with([';', '#']) || OTHER_RECORDS.contains(&&*kind)
        {
            continue;
        }
        let has_times = fields.iter().filter_map(|field| seconds(field)).count() >= 2;
        if !has_times && recordings.is_empty() {
            has_title = true;
            continue;
        }
        let (name, turn) = record(&fields)
            .filter(|_| kind == "SPEAKER")
            .ok_or_else(|| {
                format!("line {number} is not SPEAKER FILE CHANNEL START DURATION <NA> <NA> NAME")
            })?;
        if let Some(fault) = turn.fault() {
            return Err(format!("the turn on line {number} {fault}"));
        }
        recordings.entry(name).or_default().push(turn);
    }
    if recordings.is_empty() && has_title {
        return Err("has no SPEAKER lines, so it is not RTTM".into());
    }
    if recordings.len() < 2 && !strict {
        return Ok(recordings.into_values().next().unwrap_or_default());
    }
    let path = recording.map(Path::new);
    let names = path
        .into_iter()
        .flat_map(|path| [Some(path.as_os_str()), path.file_name(), path.file_stem()]);
    let found = names
        .flatten()
        .find_map(|name| recordings.remove(name.to_str()?));
    found.ok_or_else(|| {
        let some = Vec::from_iter(recordings.keys().take(5).map(String::as_str)).join(", ");
        let wanted = recording.map_or("name one as `recording`".into(), |name| {
            format!("none is {name}")
        });
        format!(
            "has turns for {} recordings, such as {some}; {wanted}",
            recordings.len()
        )
    })
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::{ABSENT, Turn};

    fn turns(text: &str, recording: Option<&str>) -> Result<Vec<Turn>, String> {
        super::turns(text, recording, false)
    }

    #[test]
    fn one_recording_is_chosen_among_several() {
        let text = "SPEAKER a 1 0 1 <NA> <NA> A <NA> <NA>\nSPEAKER b 1 2 1 <NA> <NA> B <NA> <NA>";
        assert_eq!(
            turns(text, Some("calls/b.wav")),
            Ok(vec![Turn::new(2.0, 3.0, "B")])
        );
        assert!(
            turns(text, None)
                .unwrap_err()
                .contains("2 recordings, such as a, b")
        );
        assert!(turns(text, Some("c")).unwrap_err().contains("none is c"));
    }

    #[test]
    fn no_turn_is_passed_over() {
        let good = "SPEAKER a 1 0 1 <NA> <NA> A <NA> <NA>";
        for bad in [
            "SPEAKER a 1 2 <NA> <NA> B",
            "SPEAKER a 1 2 -1 <NA> <NA> B",
            "SPEAKR a 1 2 1 <NA> <NA> B",
        ] {
            assert!(
                turns(&format!("{good}\n{bad}"), None)
                    .unwrap_err()
                    .contains("line 2"),
                "{bad}"
            );
            assert!(
                turns(&format!("{bad}\n{good}"), None)
                    .unwrap_err()
                    .contains("line 1"),
                "{bad}"
            );
        }
        assert!(
            turns("Dear Ann,\nhello", None)
                .unwrap_err()
                .contains("not RTTM")
        );
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn every_spelling_gives_the_same_turns(
            rows in prop::collection::vec((0..9000u32, 0..900u32, "[0-9]|[a-zé]{1,5}( [A-Z][a-z])?"), 0..6),
            separator in prop::sample::select(vec![" ", "   ", "\t", ",", ";"]),
            newline in prop::sample::select(vec!["\n", "\r\n", "\r", "\n\n", "\t\n"]),
            above in prop::sample::select(vec!["", ";; a comment\n", "SPKR-INFO a 1 <NA> <NA> <NA> unknown b\n"]),
            (kind, file) in ("SPEAKER|speaker", "call|my call 2"),
            (tail, decimal_comma) in (0..3usize, any::<bool>()),
        ) {
            let mut text = String::from(above);
            let mut wanted = Vec::new();
            for (start, length, name) in rows {
                let [start, length] = [start, length].map(|quarters| f64::from(quarters) / 4.0);
                let point = if decimal_comma && separator != "," { "," } else { "." };
                let times = [start, length].map(|time| format!("{time:.2}").replace('.', point));
                let fields = [&kind, &file, "1", &times[0], &times[1], ABSENT, ABSENT, &name, "0.9", ABSENT];
                text += &(fields[..8 + tail].join(separator) + newline);
                wanted.push(Turn::new(start, start + length, name));
            }
            prop_assert_eq!(turns(&text, None), Ok(wanted));
        }

        #[test]
        fn any_text_is_read_or_refused(text in "((SPEAKER|<NA>|1|-2e400|nan|é|;)[ \t,\n]){0,30}") {
            prop_assert!(turns(&text, None).unwrap_or_default().iter().all(|turn| turn.fault().is_none()));
        }
    }
}
