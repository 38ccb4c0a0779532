//! Files with nothing wrong.

use inferna_media::Recording;

use crate::support::*;

fn same_as_ffmpeg(file: &[u8]) {
    let (heard, wanted) = (hear(file), by_ffmpeg(file, RATE).0);
    assert_eq!(heard.gaps, []);
    // AAC's priming is not trimmed.
    let extra = heard.samples.len().abs_diff(wanted.len());
    assert!(
        extra <= 1100,
        "{} s, {extra} samples apart",
        heard.seconds()
    );
    for seconds in [0.1, 2.0, 3.8] {
        assert!(
            has_stretch(&heard.samples, &wanted, seconds, 0.07),
            "{seconds}"
        );
    }
    let duration = Recording::from_bytes(file.into()).unwrap().duration();
    assert!(
        duration.is_none_or(|seconds| (seconds - SECONDS).abs() < 0.2),
        "{duration:?}"
    );
}

#[test]
fn every_kind_is_read_as_ffmpeg_reads_it() {
    needs_ffmpeg!();
    each(kinds(&[]), |_, file| same_as_ffmpeg(&file));
}

#[test]
fn so_are_their_variants() {
    needs_ffmpeg!();
    let variants = [
        "-ac 2 -c:a pcm_s24le a.wav",
        "-c:a adpcm_ima_wav a.wav",
        "-c:a libmp3lame a.wav",
        "-rf64 always a.wav",
        "-f wav -",
        "-f caf -",
        "-f flac -",
        "-c:a alac a.caf",
        "a.mp2",
        "-ac 1 -ar 48000 a.mp2",
        "-ac 1 -ar 44100 -b:a 256k a.mp2",
        "-ac 2 -ar 44100 -b:a 80k a.mp2",
        "-ac 2 -ar 22050 -b:a 48k a.mp2",
        "-c:a flac a.oga",
        "-c:a libopus -frag_duration 500000 -movflags empty_moov -f mp4 -",
        "-frag_duration 500000 -f mp4 -",
        &format!("{VIDEO} -c:v mpeg4 a.mp4"),
        &format!("{VIDEO} -c:v mpeg4 -movflags empty_moov -frag_duration 500000 a.mp4"),
        &format!("{VIDEO} -c:v mpeg4 -c:a libvorbis a.mkv"),
        &format!("{VIDEO} -c:v mpeg4 -c:a mp2 a.ts"),
        &format!("{VIDEO} -c:v mpeg4 -c:a libmp3lame -output_ts_offset 95440 a.ts"),
        "-c:a aac a.m2ts",
    ];
    each(variants.map(|name| (name, ())), |name, ()| {
        same_as_ffmpeg(&made(name))
    });
}

#[test]
fn gapless_formats_give_exactly_what_was_encoded() {
    needs_ffmpeg!();
    let wanted = voice(RATE, SECONDS);
    each(
        [
            "a.mp3",
            OPUS,
            VORBIS,
            "a.flac",
            "a.wav",
            "a.aiff",
            "a.caf",
            "-c:a pcm_alaw a.caf",
        ]
        .map(|name| (name, made(name))),
        |_, file| {
            let heard = hear(&file);
            assert_eq!(heard.samples.len(), wanted.len());
            assert!(snr(&heard.samples, &wanted) > 15.0);
            assert_eq!(
                Recording::from_bytes(file.into()).unwrap().duration(),
                Some(SECONDS)
            );
        },
    );
}

#[test]
fn what_cannot_be_read_is_refused_by_name() {
    needs_ffmpeg!();
    let cases = [
        ("-c:a libmp3lame a.avi", "AVI"),
        ("-c:a aac a.flv", "FLV"),
        ("a.mpg", "MPEG-PS"),
        ("-c:a libmp3lame a.asf", "ASF"),
        ("-c:a ac3 -ar 32000 a.ts", "AC-3"),
        ("-c:a aac -mpegts_flags latm a.ts", "LATM"),
        ("-c:a ac3 -ar 32000 a.mkv", "AC-3"),
        ("-ac 6 a.aac", "6 channels"),
    ];
    each(cases, |name, cause| {
        let error = try_hear(&made(name)).unwrap_err().to_string();
        assert!(error.contains(cause), "{error}");
    });
}

#[test]
fn what_is_not_sound_is_refused() {
    for file in [Vec::new(), b"not a sound".into(), noise(200_000, 1)] {
        let error = try_hear(&file).unwrap_err().to_string();
        assert!(error.contains("cannot be read"), "{error}");
    }
}

#[test]
fn a_second_track_is_mentioned() {
    needs_ffmpeg!();
    each(["a.mka", "a.ts"].map(|name| (name, ())), |name, ()| {
        let heard = hear(&made(&format!("-map 0 -map 0 -c:a aac {name}")));
        assert!(heard.seconds() >= SECONDS);
        let reasons: Vec<_> = heard.gaps.iter().map(|gap| &gap.reason).collect();
        assert_eq!(reasons, ["only audio track 1 of 2 was read"]);
    });
}

#[test]
fn a_pause_in_the_timestamps_is_silence() {
    needs_ffmpeg!();
    let cases = [
        "a.webm",
        "-c:a aac -pes_payload_size 0 a.ts",
        "a.m4a",
        FRAGMENTED,
    ];
    each(cases.map(|name| (name, ())), |name, ()| {
        let heard = hear(&made(&format!("-af asetpts=PTS+gte(T\\,2)*3/TB {name}")));
        assert!((heard.seconds() - 7.0).abs() < 0.2, "{}", heard.seconds());
        let [gap] = &heard.gaps[..] else {
            panic!("{:?}", heard.gaps)
        };
        assert!(
            (gap.start - 2.0).abs() < 0.3 && (gap.end.unwrap() - 5.0).abs() < 0.3,
            "{gap:?}"
        );
    });
}

#[test]
fn a_leap_of_hours_is_reported_and_not_filled() {
    needs_ffmpeg!();
    let heard = hear(&made("-af asetpts=PTS+gte(T\\,2)*9000/TB a.webm"));
    assert!((heard.seconds() - SECONDS).abs() < 0.1);
    assert!(heard.gaps[0].reason.contains("leap"));
}

#[test]
fn laced_blocks_are_split() {
    needs_ffmpeg!();
    // ffmpeg writes no lacing, so its header is given blocks of PCM by hand.
    let file = made("-c:a pcm_s16le -live 1 -f matroska -");
    let header = &file[..position(&file, b"\x1F\x43\xB6\x75")];
    let samples = noise(600, 1);
    let wanted: Vec<_> = samples
        .as_chunks()
        .0
        .iter()
        .map(|&x| f32::from(i16::from_le_bytes(x)) / 32768.0)
        .collect();
    let laces: [&[u8]; 3] = [
        &[0x82, 2, 255, 45, 100],
        &[0x84, 2],
        &[0x86, 2, 0x41, 44, 0x5F, 0x37],
    ];
    for lace in laces {
        let size = 0x4000 + (3 + lace.len() + samples.len()) as u16;
        let cluster = b"\x1F\x43\xB6\x75\xFF\xE7\x81\0\xA3";
        let file = [
            header,
            cluster,
            &size.to_be_bytes(),
            b"\x81\0\0",
            lace,
            &samples,
        ]
        .concat();
        assert_eq!(
            hear(&file),
            Heard {
                samples: wanted.clone(),
                gaps: vec![]
            }
        );
    }
}
