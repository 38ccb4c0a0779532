//! Files that were joined end to end.

use crate::support::*;

/// Joined, they must give what they give apart.
fn check(parts: &[&[u8]], between: &[u8]) {
    let apart: Vec<_> = parts.iter().flat_map(|part| hear(part).samples).collect();
    let heard = hear(&[&parts.join(between), between].concat());
    assert_eq!(heard.gaps, []);
    let extra = heard.samples.len().abs_diff(apart.len());
    assert!(extra < 3, "{} s", heard.seconds());
    let quality = snr(&heard.samples, &apart);
    assert!(quality > 15.0, "{quality} dB");
}

#[test]
fn every_kind_can_follow_itself() {
    needs_ffmpeg!();
    each(kinds(&[]), |_, file| check(&[&file, &file], b""));
}

#[test]
fn every_kind_can_follow_another() {
    needs_ffmpeg!();
    let files = kinds(&["-write_xing 0 a.mp3"]);
    let mut files: Vec<_> = files.iter().map(|(_, file)| &file[..]).collect();
    check(&files, b"");
    files.reverse();
    check(&files, b"");
}

#[test]
fn the_rate_and_the_channels_may_change() {
    needs_ffmpeg!();
    let cases = [
        "a.mp3",
        "-write_xing 0 a.mp3",
        "a.aac",
        "a.flac",
        "a.wav",
        VORBIS,
        TS,
    ];
    each(cases.map(|name| (name, ())), |name, ()| {
        check(
            &[&made(name), &made(&format!("-ar 32000 -ac 2 {name}"))],
            b"",
        );
    });
}

#[test]
fn tags_between_them_are_not_sound() {
    needs_ffmpeg!();
    let file = made("a.mp3");
    // Its picture is made of frames, to catch a reader that searches through it.
    let id3v2 = [b"ID3\x03\0\0\0\0\x20\0", &file[1000..][..4096]].concat();
    let id3v1 = [&b"TAG"[..], &[b' '; 125]].concat();
    let ape = |flags: u8| {
        let fields = [0xD0, 7, 0, 0, 32, 4, 0, 0, 1, 0, 0, 0, 0, 0, 0, flags];
        [&b"APETAGEX"[..], &fields, &[0; 8]].concat()
    };
    let tags = [
        ("ID3v2", id3v2),
        (
            "APE",
            [
                ape(0xA0),
                file[1000..][..1024].into(),
                ape(0x80),
                id3v1.clone(),
            ]
            .concat(),
        ),
        ("APE with no header", [noise(1024, 1), ape(0)].concat()),
        (
            "lyrics",
            [b"LYRICSBEGINla la000016LYRICS200", &id3v1[..]].concat(),
        ),
        ("ID3v1", id3v1),
        ("padding", vec![0; 3000]),
    ];
    each(tags, |_, tag| {
        for file in [&file, &made("a.flac"), &made("-f flac -")] {
            check(&[file, file], &tag);
        }
    });
}

#[test]
fn a_count_of_frames_is_not_a_limit() {
    needs_ffmpeg!();
    let (tagged, bare) = (made("a.mp3"), made("-write_xing 0 -id3v2_version 0 a.mp3"));
    check(&[&tagged, &bare], b"");
    let mut vbri = tagged.clone();
    let at = position(&tagged, b"Info");
    vbri[at..at + 160].fill(0);
    vbri[at + 23..][..18].copy_from_slice(b"VBRI\0\x01\0\0\0\0\0\0\0\0\0\0\0\x05");
    assert_eq!(hear(&vbri), hear(&bare));
}

#[test]
fn a_file_that_was_cut_does_not_hide_the_next() {
    needs_ffmpeg!();
    each(
        kinds(&[
            "-movflags faststart a.m4a",
            "-write_xing 0 a.mp3",
            "a.aac",
            TS,
        ]),
        |_, file| {
            let cut = &file[..file.len() * 3 / 4 + 1];
            let heard = hear(&[cut, &file].concat());
            let wanted = hear(cut).seconds() + hear(&file).seconds();
            assert!(
                (heard.seconds() - wanted).abs() < 0.05,
                "{} {:?}",
                heard.seconds(),
                heard.gaps
            );
        },
    );
}

#[test]
fn a_transport_stream_may_change_its_streams() {
    needs_ffmpeg!();
    check(
        &[
            &made(TS),
            &made(&format!("{VIDEO} -c:v mpeg4 -c:a mp2 a.ts")),
        ],
        b"",
    );
    let heard = hear(&[made(TS), made("-c:a ac3 -ar 32000 a.ts")].concat());
    let [gap] = &heard.gaps[..] else {
        panic!("{:?}", heard.gaps)
    };
    assert!(gap.end.is_none() && gap.reason.contains("AC-3"));
}

#[test]
fn a_part_that_cannot_be_read_is_a_gap() {
    needs_ffmpeg!();
    let heard = hear(&[made("a.flac"), made("-c:a aac a.flv")].concat());
    let [gap] = &heard.gaps[..] else {
        panic!("{:?}", heard.gaps)
    };
    assert!((gap.start - SECONDS).abs() < 1e-6 && gap.end.is_none() && gap.reason.contains("FLV"));
}
