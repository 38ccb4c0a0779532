use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::Transcript;
use crate::segment::spoken;

fn transcript(segments: Vec<Segment>) -> Transcript {
    let duration = segments.last().map_or(0.0, |last| last.end);
    Transcript::new(segments, None, duration, Vec::new())
}

/// Each cue's times in milliseconds, and its text.
fn read(srt: &str) -> Vec<(u64, u64, &str)> {
    let ms = |time: &str| {
        let parts = time
            .split([':', ','])
            .map(|part| part.parse::<u64>().unwrap());
        parts
            .zip([3_600_000, 60_000, 1000, 1])
            .map(|(part, unit)| part * unit)
            .sum()
    };
    let mut cues = Vec::new();
    for (number, cue) in (1..).zip(srt.split_terminator("\n\n")) {
        let cue = cue.strip_prefix(&format!("{number}\n")).unwrap();
        let (times, text) = cue.split_once('\n').unwrap();
        let (start, end) = times.split_once(" --> ").unwrap();
        cues.push((ms(start), ms(end), text));
    }
    cues
}

fn texts(segments: Vec<Segment>, options: &SubtitleOptions) -> Vec<String> {
    let srt = transcript(segments)
        .to_subtitles(SubtitleFormat::Srt, options)
        .unwrap();
    read(&srt)
        .into_iter()
        .map(|(.., text)| text.into())
        .collect()
}

/// At three words a second.
fn evenly(start: f64, text: &str) -> Segment {
    let time = |index: u32| start + f64::from(index) / 3.0;
    spoken(&Vec::from_iter(
        (0..)
            .zip(text.split(' '))
            .map(|(index, word)| (time(index), time(index + 1), word)),
    ))
}

#[test]
fn cues_and_lines_break_at_sentences_and_clauses() {
    let text = "The ferry was late again. When it came at last, Dr. Lee had gone home and the café on the pier was shut.";
    assert_eq!(
        texts(vec![Segment::new(0.0, 6.9, text)], &SubtitleOptions::new()),
        [
            "The ferry was late again.",
            "When it came at last, Dr. Lee had gone\nhome and the café on the pier was shut."
        ]
    );
}

#[test]
fn a_sentence_that_the_model_cut_in_two_is_joined() {
    let segments = vec![
        evenly(0.0, "It rained. We waited for the"),
        evenly(2.0, "ferry."),
    ];
    assert_eq!(
        texts(segments, &SubtitleOptions::new()),
        ["It rained. We waited for the ferry."]
    );
}

#[test]
fn no_cue_shows_its_words_long_before_they_are_said() {
    let srt = transcript(vec![spoken(&[
        (1.0, 1.2, "Wait"),
        (4.0, 4.5, "for"),
        (4.5, 5.0, "it"),
    ])])
    .to_srt();
    assert_eq!(read(&srt), [(1000, 1833, "Wait"), (4000, 5000, "for it")]);
}

#[test]
fn scripts_without_spaces_break_between_words() {
    let chinese = "明天北京下雨，气温会下降到十度左右。出门的时候，请带上雨伞和一件外套。";
    assert_eq!(
        texts(
            vec![Segment::new(0.0, 6.0, chinese)],
            &SubtitleOptions::new()
        ),
        ["明天北京下雨，气温会下降到十度左右。\n出门的时候，请带上雨伞和一件外套。"]
    );
    let narrow = SubtitleOptions::new().max_line_length(10).max_lines(1);
    let thai = Segment::new(0.0, 3.0, "วันนี้อากาศดีมาก");
    assert_eq!(texts(vec![thai], &narrow), ["วันนี้", "อากาศดีมาก"]);
}

#[test]
fn edited_text_is_what_is_shown() {
    let mut segment = evenly(0.0, "We sail at mourning.");
    segment.text = "We sail in the morning.".into();
    assert_eq!(
        texts(vec![segment], &SubtitleOptions::new()),
        ["We sail in the morning."]
    );
}

#[test]
fn text_and_names_stay_text() {
    let mut segment = Segment::new(3724.0, 3725.0609, "a\n\n<b> ---> c");
    segment.speaker = Some("Ann\n>".into());
    assert_eq!(
        segment.to_srt(7),
        "7\n01:02:04,000 --> 01:02:05,060\nAnn >: a <b> -> c\n\n"
    );
    assert_eq!(
        transcript(vec![segment]).to_vtt(),
        "WEBVTT\n\n01:02:04.000 --> 01:02:05.060\n<v Ann &gt;>a &lt;b&gt; ---&gt; c\n\n"
    );
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 200, ..Default::default() })]

    #[test]
    fn every_letter_is_shown_once_within_the_limits(
        segments in prop::collection::vec(
            (prop::collection::vec((0..300u32, 1..200u32, "([a-zé]{1,9}|[a-z]{50}|[雨天]{1,2}|ดี)[,.。]?"), 1..30), any::<bool>()),
            0..5,
        ),
        (line, lines, duration) in (10..60usize, 1..4usize, 1..9u32),
        is_labelled: bool,
    ) {
        let mut now = 0;
        let mut advance = |hundredths| {
            now += hundredths;
            f64::from(now) / 100.0
        };
        let segments = Vec::from_iter(segments.iter().map(|(words, is_timed)| {
            let words = words.iter().map(|(pause, length, text)| (advance(pause.saturating_sub(50)), advance(*length), &text[..]));
            let mut segment = spoken(&Vec::from_iter(words));
            segment.details.words.retain(|_| *is_timed);
            segment.set_speaker(is_labelled.then_some("ANN"));
            segment
        }));
        let whole = transcript(segments);
        let options = SubtitleOptions::new().max_line_length(line).max_lines(lines).max_duration(duration.into());
        let srt = whole.to_subtitles(SubtitleFormat::Srt, &options).unwrap();
        let cues = read(&srt);
        let letters = |text: &str| text.replace("ANN:", "").replace(char::is_whitespace, "");
        prop_assert_eq!(String::from_iter(cues.iter().map(|(.., text)| letters(text))), letters(&whole.text));
        prop_assert!(cues.windows(2).all(|pair| pair[0].1 <= pair[1].0));
        for (start, end, text) in cues {
            prop_assert!(start < end && end - start <= 1000 * u64::from(duration) && end <= 10 * u64::from(now));
            prop_assert!(text.lines().count() <= lines && text.lines().all(|own| own.chars().count() <= line));
        }
    }
}
