//! Headers whose lengths are wrong.

use inferna_media::Recording;

use crate::support::*;

#[test]
fn a_wav_file_is_read_whatever_size_it_gives() {
    needs_ffmpeg!();
    let file = made("a.wav");
    let (whole, at) = (hear(&file), position(&file, b"data") + 4);
    let list = b"LIST\x12\0\0\0INFOISFT\x06\0\0\0Taped\0";
    let sizes = [
        0,
        1,
        3201,
        64_000,
        128_000,
        0x7FFF_F000,
        0x7FFF_FFFF,
        0x8000_0000,
        u32::MAX,
    ];
    each(sizes.map(|size| (size.to_string(), size)), |_, size| {
        for (outer, trailer) in [(size.saturating_add(36), &list[..]), (0, list), (size, b"")] {
            let mut file = [&file, trailer].concat();
            file[4..8].copy_from_slice(&outer.to_le_bytes());
            file[at..at + 4].copy_from_slice(&size.to_le_bytes());
            assert!(hear(&file) == whole);
            let duration = Recording::from_bytes(file.into()).unwrap().duration();
            assert!((duration.unwrap() - SECONDS).abs() < 0.01);
        }
    });
}

#[test]
fn an_aiff_file_from_a_pipe_is_read() {
    needs_ffmpeg!();
    assert!(hear(&made("-f aiff -")) == hear(&made("a.aiff")));
}

#[test]
fn an_empty_wav_file_has_no_sound_and_no_gap() {
    needs_ffmpeg!();
    let file = made("a.wav");
    let header = [&file[..position(&file, b"data") + 4], &[0; 4]].concat();
    assert_eq!(
        hear(&header),
        Heard {
            samples: vec![],
            gaps: vec![]
        }
    );
    assert!(hear(&[header, file.clone()].concat()) == hear(&file));
}

#[test]
fn the_format_may_come_after_the_samples() {
    needs_ffmpeg!();
    let file = made("a.aiff");
    let (format, samples) = (position(&file, b"COMM"), position(&file, b"SSND"));
    let swapped = [&file[..format], &file[samples..], &file[format..samples]].concat();
    assert!(hear(&swapped) == hear(&file));
}

#[test]
fn samples_that_are_not_numbers_are_silence() {
    needs_ffmpeg!();
    let mut file = made("-c:a pcm_f32le a.wav");
    let end = file.len();
    file[end - 8..].copy_from_slice(&[f32::NAN, f32::INFINITY].map(f32::to_le_bytes).concat());
    assert!(hear(&file).samples.ends_with(&[0.0; 2]));
}

#[test]
fn a_truncated_file_says_how_much_it_lacks() {
    needs_ffmpeg!();
    let unpromised = [
        "-write_xing 0 a.mp3",
        "a.aac",
        OPUS,
        VORBIS,
        LIVE_WEBM,
        FRAGMENTED,
        TS,
    ];
    each(kinds(&unpromised), |_, file| {
        let heard = hear(&file[..file.len() * 2 / 3]);
        assert!(heard.seconds() > 1.5, "{:?}", heard.gaps);
        let [gap] = &heard.gaps[..] else {
            panic!("{:?}", heard.gaps)
        };
        assert!((gap.start - heard.seconds()).abs() < 0.01, "{gap:?}");
        assert!((gap.end.unwrap() - SECONDS).abs() < 0.2, "{gap:?}");
    });
}

#[test]
fn a_recording_that_was_stopped_lacks_nothing() {
    needs_ffmpeg!();
    let cases = [
        "-f wav -",
        "-f aiff -",
        "-f caf -",
        "-write_xing 0 a.mp3",
        "a.aac",
        LIVE_WEBM,
        TS,
    ];
    each(cases.map(|name| (name, made(name))), |_, file| {
        let heard = hear(&file[..file.len() * 2 / 3]);
        assert!(
            heard.seconds() > 2.0 && heard.gaps.is_empty(),
            "{:?}",
            heard.gaps
        );
    });
}

#[test]
fn an_mp4_file_without_its_index_is_refused() {
    needs_ffmpeg!();
    let file = made("a.m4a");
    let error = try_hear(&file[..file.len() / 2]).unwrap_err();
    assert!(error.to_string().contains("no index"));
}
