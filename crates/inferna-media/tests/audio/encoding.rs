//! What the encoders write, as ffmpeg and our own reader decode it.

use inferna_media::AudioFormat::{self, Flac, Mp3, Opus, Pcm, Wav};
use inferna_media::{AudioEncoder, Recording};

use crate::support::*;

/// As a stream, and as a file.
fn encoded(format: AudioFormat, samples: &[f32], rate: u32) -> (Vec<u8>, Vec<u8>) {
    let mut encoder = AudioEncoder::new(format, rate).unwrap();
    let pieces = samples
        .chunks(5003)
        .map(|piece| encoder.push(piece).unwrap());
    let mut stream = pieces.collect::<Vec<_>>().concat();
    let ending = encoder.finish().unwrap();
    stream.extend(ending.tail);
    let file = [&ending.header[..], &stream[ending.header.len()..]].concat();
    (stream, file)
}

fn by_us(file: &[u8], rate: u32) -> Vec<f32> {
    let heard = drain(Recording::from_bytes(file.into()).unwrap(), rate).unwrap();
    assert_eq!(heard.gaps, []);
    heard.samples
}

#[test]
fn a_file_has_the_length_and_the_sound() {
    needs_ffmpeg!();
    let rates = [8000, 16_000, 22_050, 24_000, 44_100, 48_000, 96_000];
    let lossy = rates
        .into_iter()
        .flat_map(|rate| [(Mp3, rate, 20.0), (Opus, rate, 15.0)]);
    let lossless = [
        (Wav, 22_050, 75.0),
        (Flac, 22_050, 75.0),
        (Flac, 96_000, 75.0),
    ];
    let cases = lossy
        .chain(lossless)
        .map(|case| (format!("{case:?}"), case));
    each(cases, |_, (format, rate, least)| {
        let wanted = voice(rate, 0.7);
        let (_, file) = encoded(format, &wanted, rate);
        let (theirs, log) = by_ffmpeg(&file, rate);
        assert_eq!(log, "");
        for found in [theirs, by_us(&file, rate)] {
            assert!(
                found.len().abs_diff(wanted.len()) <= 2,
                "{} of {}",
                found.len(),
                wanted.len()
            );
            let quality = snr(&found, &wanted);

            assert!(quality > least, "{quality} dB");
        }
    });
}

#[test]
fn a_stream_needs_no_final_header() {
    needs_ffmpeg!();
    let wanted = voice(RATE, 1.0);
    // With no tag, MP3's delay and padding are heard as silence.
    let cases = [
        ("WAV", (Wav, 0)),
        ("FLAC", (Flac, 0)),
        ("Opus", (Opus, 0)),
        ("MP3", (Mp3, 2300)),
    ];
    each(cases, |_, (format, extra)| {
        let (stream, _) = encoded(format, &wanted, RATE);
        for found in [by_ffmpeg(&stream, RATE).0, hear(&stream).samples] {
            assert!(
                (wanted.len()..=wanted.len() + extra).contains(&found.len()),
                "{}",
                found.len()
            );
            assert!(has_stretch(
                &found,
                &wanted,
                0.9,
                extra as f64 / f64::from(RATE)
            ));
        }
    });
}

#[test]
fn little_of_a_sentence_is_held_back() {
    for format in [Wav, Mp3, Opus, Flac] {
        for rate in [22_050, 44_100] {
            let sent = AudioEncoder::new(format, rate)
                .unwrap()
                .push(&voice(rate, 0.5))
                .unwrap();
            assert!(hear(&sent).seconds() > 0.4, "{format:?} at {rate}");
        }
    }
}

#[test]
fn flac_is_lossless_for_any_samples() {
    let hiss = noise(3000, 1)
        .into_iter()
        .map(|x| f32::from(x) / 100.0 - 1.28);
    let mut click = vec![0.0; 1500];
    click[700] = 1.0;
    // So many that the frames' numbers take two bytes.
    let all = [
        hiss.collect(),
        click,
        vec![f32::NAN; 140_000],
        voice(RATE, 0.5),
    ]
    .concat();
    for len in [0, 1, 2, 5, 1024, 1025, all.len()] {
        let [wav, flac] = [Wav, Flac].map(|format| encoded(format, &all[..len], RATE).1);
        assert_eq!(by_us(&flac, RATE).len(), len);
        assert!(by_us(&flac, RATE) == by_us(&wav, RATE));
    }
    let [wav, flac] = [Wav, Flac].map(|format| encoded(format, &voice(RATE, 1.0), RATE).1);
    assert!(flac.len() < wav.len() * 2 / 3);
}

#[test]
fn the_shortest_clips_keep_their_length() {
    for format in [Mp3, Opus] {
        for len in [0, 1, 600] {
            let (_, file) = encoded(format, &vec![0.1; len], 48_000);
            assert_eq!(by_us(&file, 48_000).len(), len, "{format:?}");
        }
    }
}

#[test]
fn pcm_is_bare_and_clipped() {
    let (stream, file) = encoded(Pcm, &[0.0, 0.5, 2.0, -2.0], 24_000);
    assert_eq!(stream, [0, 0, 0, 0x40, 0xFF, 0x7F, 0x01, 0x80]);
    assert_eq!(stream, file);
    assert!(AudioEncoder::new(Pcm, 0).is_err());
}
