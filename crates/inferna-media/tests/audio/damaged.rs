//! Damage in the middle of a file.

use std::io::Read;
use std::path::Path;
use std::sync::atomic::{AtomicBool, Ordering};

use inferna_core::Error;
use inferna_media::{Piece, Recording};
use proptest::prelude::*;
use proptest::test_runner::{RngSeed, TestRunner};

use crate::support::*;

/// Any bytes are samples to them.
const PCM: [&str; 3] = ["a.wav", "a.aiff", "a.caf"];

/// The sound after the damage must be there at its own time, and one gap must cover what is not.
fn recovers(whole: &[u8], damaged: &[u8], slack: f64) {
    let (wanted, heard) = (hear(whole), hear(damaged));
    let [gap] = &heard.gaps[..] else {
        panic!("{} s, {:?}", heard.seconds(), heard.gaps)
    };
    let end = gap.end.unwrap();
    assert!(
        gap.start > 0.5 && end < 3.5 && end - gap.start < 1.5,
        "{gap:?}"
    );
    for seconds in [0.2, gap.start - 0.25, end + 0.25, 3.9] {
        let found = has_stretch(&heard.samples, &wanted.samples, seconds, slack);
        assert!(
            found,
            "nothing at {seconds} of {} s, with {gap:?}",
            heard.seconds()
        );
    }
}

#[test]
fn reading_goes_on_after_bytes_that_were_overwritten() {
    needs_ffmpeg!();
    each(kinds(&PCM), |name, file| {
        let len = file.len() / 12;
        for fill in [vec![0; len], noise(len, 7)] {
            let mut damaged = file.clone();
            damaged[file.len() / 2..][..len].copy_from_slice(&fill);
            // Bare frames have no timestamps, so the length of a gap is an estimate.
            recovers(&file, &damaged, if name == "a.aac" { 0.15 } else { 0.01 });
        }
    });
}

#[test]
fn timestamps_tell_how_much_was_cut_out() {
    needs_ffmpeg!();
    let cases = ["a.flac", OPUS, VORBIS, WEBM, LIVE_WEBM, FRAGMENTED, TS];
    each(cases.map(|name| (name, made(name))), |_, file| {
        let at = file.len() / 2;
        recovers(
            &file,
            &[&file[..at], &file[at + file.len() / 9..]].concat(),
            0.01,
        );
    });
}

#[test]
fn a_lost_cluster_fragment_or_page_is_a_gap() {
    needs_ffmpeg!();
    let cases: [(_, (&[u8], usize)); 3] = [
        (LIVE_WEBM, (b"\x1F\x43\xB6\x75", 0)),
        (FRAGMENTED, (b"moof", 4)),
        (OPUS, (b"OggS", 0)),
    ];
    each(cases, |name, (mark, before)| {
        let file = made(name);
        let marks = positions(&file, mark);
        let [start, end] = [0, 1].map(|i| marks[marks.len() / 2 + i] - before);
        recovers(&file, &[&file[..start], &file[end..]].concat(), 0.01);
        let mut headless = file.clone();
        headless[start..start + 12].fill(0xFF);
        recovers(&file, &headless, 0.01);
    });
}

#[test]
fn a_file_that_is_all_damage_is_an_error() {
    needs_ffmpeg!();
    let mut file = made("-movflags faststart a.m4a");
    let at = position(&file, b"mdat") + 4;
    file[at..].fill(0);
    assert!(
        try_hear(&file)
            .unwrap_err()
            .to_string()
            .contains("all of its sound is damaged")
    );
}

#[test]
fn a_pipe_that_breaks_is_an_error() {
    needs_ffmpeg!();
    struct Broken;
    impl Read for Broken {
        fn read(&mut self, _: &mut [u8]) -> std::io::Result<usize> {
            Err(std::io::ErrorKind::ConnectionReset.into())
        }
    }
    let pipe = std::io::Cursor::new(made("-f wav -")).chain(Broken);
    let heard = drain(Recording::from_stream(pipe).unwrap(), RATE);
    assert!(matches!(heard, Err(Error::Io(_))));
}

#[test]
fn any_damage_ends_in_sound_or_in_a_clear_error() {
    needs_ffmpeg!();
    // symphonia's panics are caught on purpose, but that must not hide ours.
    static OURS: AtomicBool = AtomicBool::new(false);
    let report = std::panic::take_hook();
    std::panic::set_hook(Box::new(move |panic| {
        let file = panic.location().map(|place| Path::new(place.file()));
        let ours = file.is_some_and(|file| file.starts_with("crates/inferna-media/src"));
        OURS.fetch_or(ours, Ordering::Relaxed);
        report(panic);
    }));
    let mut files = kinds(&[]);
    files.extend(
        ["-c:a alac a.caf", "-c:a adpcm_ima_wav a.wav", "a.mp2"].map(|name| (name, made(name))),
    );
    // Half of the edits fall in the headers.
    let place = prop_oneof![0..900usize, 0..12_000usize];
    let edit = (
        place,
        0..40usize,
        prop::collection::vec(any::<u8>(), 0..6),
        any::<bool>(),
    );
    let cases = (0..files.len(), prop::collection::vec(edit, 1..6));
    let mut runner = TestRunner::new(ProptestConfig {
        rng_seed: RngSeed::Fixed(1),
        failure_persistence: None,
        ..Default::default()
    });
    let outcome = runner.run(&cases, |(index, edits)| {
        let mut file = files[index].1.clone();
        file.truncate(12_000);
        for (at, removed, added, in_place) in edits {
            let at = at % file.len();
            let end = at + if in_place { added.len() } else { removed };
            file.splice(at..end.min(file.len()), added);
        }
        let (mut seconds, mut reached) = (0.0, 0.0);
        let pieces = Recording::from_bytes(file.into()).and_then(Iterator::collect);
        for piece in pieces.or_else(|error| match error {
            Error::InvalidArgument { .. } => Ok(vec![]),
            error => Err(TestCaseError::fail(error.to_string())),
        })? {
            match piece {
                Piece::Sound { channels, rate } => {
                    prop_assert!(channels.iter().all(|c| c.len() == channels[0].len()));
                    prop_assert!(channels.iter().flatten().all(|x| x.is_finite()));
                    seconds += channels[0].len() as f64 / f64::from(rate);
                }
                Piece::Gap(gap) => {
                    prop_assert!(gap.end.is_none_or(|end| end >= gap.start), "{gap:?}");
                    reached = gap.start.max(reached);
                }
            }
        }
        prop_assert!(!OURS.swap(false, Ordering::Relaxed));
        prop_assert!(reached <= seconds + 1e-6 && seconds < 700.0);
        Ok(())
    });
    outcome.unwrap();
}
