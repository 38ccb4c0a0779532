use std::collections::HashMap;
use std::f64::consts::TAU;
use std::io::{Cursor, Read};
use std::process::Command;
use std::sync::{Arc, LazyLock, Mutex, OnceLock};

use inferna_core::Gap;
use inferna_core::Result;
use inferna_media::{Converter, Piece, Recording};

pub const RATE: u32 = 16_000;
pub const SECONDS: f64 = 4.0;
pub const VIDEO: &str = "-f lavfi -i testsrc=s=32x32:r=5:d=4";

pub fn has_ffmpeg() -> bool {
    static FOUND: LazyLock<bool> =
        LazyLock::new(|| Command::new("ffmpeg").arg("-version").output().is_ok());
    *FOUND
}

/// A rising note with overtones, so that no moment is like another.
pub fn voice(rate: u32, seconds: f64) -> Vec<f32> {
    let sample = |i: usize| {
        let t = i as f64 / f64::from(rate);
        let phase = TAU * (110.0 * t + 15.0 * t * t);
        let tones: f64 = (1..8)
            .map(|k| (f64::from(k) * phase).sin() / f64::from(k))
            .sum();
        (tones * (0.2 + 0.1 * (TAU * 3.0 * t).sin())) as f32
    };
    (0..(seconds * f64::from(rate)) as usize)
        .map(sample)
        .collect()
}

pub fn noise(len: usize, mut seed: u32) -> Vec<u8> {
    let mut next = || {
        seed = seed.wrapping_mul(1_664_525).wrapping_add(1_013_904_223);
        (seed >> 24) as u8
    };
    (0..len).map(|_| next()).collect()
}

/// Runs ffmpeg on `input`. Its last argument is the name of the output, or `-` for a pipe.
fn ffmpeg(before: &str, input: &[u8], after: &str) -> (Vec<u8>, String) {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("in"), input).unwrap();
    let line = format!("-v error -threads 1 {before} -i in {after}");
    let mut command = Command::new("ffmpeg");
    let done = command
        .args(line.split_whitespace())
        .current_dir(&folder)
        .output()
        .unwrap();
    let log = String::from_utf8_lossy(&done.stderr).into_owned();
    assert!(done.status.success(), "{line}: {log}");
    match after.rsplit(' ').next().unwrap() {
        "-" => (done.stdout, log),
        name => (std::fs::read(folder.path().join(name)).unwrap(), log),
    }
}

/// The voice, as ffmpeg writes it with these arguments.
pub fn made(arguments: &str) -> Vec<u8> {
    type Files = HashMap<String, Arc<OnceLock<Vec<u8>>>>;
    static FILES: LazyLock<Mutex<Files>> = LazyLock::new(Mutex::default);
    let file = FILES
        .lock()
        .unwrap()
        .entry(arguments.into())
        .or_default()
        .clone();
    let make = || {
        let samples = voice(RATE, SECONDS);
        let bytes: Vec<_> = samples.iter().flat_map(|x| x.to_le_bytes()).collect();
        let (flags, output) = arguments.rsplit_once(' ').unwrap_or(("", arguments));
        // Without the last flag, serial numbers and track ids are random.
        let after = format!("{flags} -fflags +bitexact {output}");
        ffmpeg("-f f32le -ar 16000", &bytes, &after).0
    };
    file.get_or_init(make).clone()
}

/// What ffmpeg decodes, and what it complains of.
pub fn by_ffmpeg(file: &[u8], rate: u32) -> (Vec<f32>, String) {
    let after = format!("-ac 1 -rematrix_maxval 1 -ar {rate} -f f32le -");
    let (bytes, log) = ffmpeg("-err_detect crccheck", file, &after);
    let samples = bytes.as_chunks().0.iter().map(|&x| f32::from_le_bytes(x));
    (samples.collect(), log)
}

#[derive(Debug, PartialEq)]
pub struct Heard {
    pub samples: Vec<f32>,
    pub gaps: Vec<Gap>,
}

impl Heard {
    pub fn seconds(&self) -> f64 {
        self.samples.len() as f64 / f64::from(RATE)
    }
}

pub fn drain(recording: Recording, rate: u32) -> Result<Heard> {
    let mut converter = Converter::mixing(rate)?;
    let (mut samples, mut gaps) = (Vec::new(), Vec::new());
    for piece in recording {
        match piece? {
            Piece::Sound { channels, rate } => samples.extend(&converter.push(&channels, rate)?[0]),
            Piece::Gap(gap) => gaps.push(gap),
        }
    }
    samples.extend(&converter.finish()[0]);
    Ok(Heard { samples, gaps })
}

/// A pipe that gives a little at a time.
struct Trickle(Cursor<Vec<u8>>);

impl Read for Trickle {
    fn read(&mut self, buffer: &mut [u8]) -> std::io::Result<usize> {
        let len = buffer.len().min(701);
        self.0.read(&mut buffer[..len])
    }
}

pub fn piped(file: &[u8]) -> Result<Recording> {
    Recording::from_stream(Trickle(Cursor::new(file.into())))
}

/// Reads a file, and checks that a pipe gives the same.
pub fn try_hear(file: &[u8]) -> Result<Heard> {
    let heard = Recording::from_bytes(file.into()).and_then(|file| drain(file, RATE));
    let through_pipe = piped(file).and_then(|pipe| drain(pipe, RATE));
    assert!(heard == through_pipe, "a pipe gives something else");
    heard
}

pub fn hear(file: &[u8]) -> Heard {
    try_hear(file).unwrap()
}

/// Signal to noise, in decibels, over the length that they share.
pub fn snr(found: &[f32], wanted: &[f32]) -> f64 {
    let (mut signal, mut error) = (0.0, 1e-20);
    for (&found, &wanted) in found.iter().zip(wanted) {
        signal += f64::from(wanted).powi(2);
        error += f64::from(found - wanted).powi(2);
    }
    10.0 * (signal / error).log10()
}

/// Whether `found` has the stretch of `wanted` at `seconds`, within `slack` seconds of that time.
pub fn has_stretch(found: &[f32], wanted: &[f32], seconds: f64, slack: f64) -> bool {
    let samples = |seconds: f64| (seconds * f64::from(RATE)) as usize;
    let stretch = &wanted[samples(seconds)..][..300];
    let places = samples(seconds - slack)..=samples(seconds + slack);
    let mut candidates = places.filter_map(|at| found.get(at..at + stretch.len()));
    candidates.any(|candidate| snr(candidate, stretch) > 15.0)
}

pub fn position(file: &[u8], text: &[u8]) -> usize {
    positions(file, text)[0]
}

pub fn positions(file: &[u8], text: &[u8]) -> Vec<usize> {
    (0..file.len())
        .filter(|&at| file[at..].starts_with(text))
        .collect()
}

/// Runs every case, so that one failure does not hide the others.
pub fn each<T>(cases: impl IntoIterator<Item = (impl AsRef<str>, T)>, check: impl Fn(&str, T)) {
    let mut failed = Vec::new();
    for (name, case) in cases {
        let run = std::panic::AssertUnwindSafe(|| check(name.as_ref(), case));
        if std::panic::catch_unwind(run).is_err() {
            eprintln!("    in {}", name.as_ref());
            failed.push(name.as_ref().to_owned());
        }
    }
    assert!(failed.is_empty(), "{failed:#?}");
}

pub const FRAGMENTED: &str =
    "-movflags empty_moov+default_base_moof -frag_duration 500000 -f mp4 -";
pub const WEBM: &str = "-cluster_time_limit 500 a.webm";
pub const LIVE_WEBM: &str = "-live 1 -cluster_time_limit 500 -f webm -";
pub const OPUS: &str = "-page_duration 300000 a.opus";
pub const VORBIS: &str = "-c:a libvorbis -page_duration 300000 a.ogg";
pub const TS: &str = "-c:a aac a.ts";

/// One of each way that sound is framed.
pub const KINDS: [&str; 15] = [
    "a.wav",
    "a.aiff",
    "a.caf",
    "a.flac",
    "a.mp3",
    "-write_xing 0 a.mp3",
    "a.aac",
    OPUS,
    VORBIS,
    WEBM,
    LIVE_WEBM,
    "-c:a flac a.mka",
    "-movflags faststart a.m4a",
    FRAGMENTED,
    TS,
];

/// Each of `KINDS` that is not left out, with its file.
pub fn kinds(left_out: &[&str]) -> Vec<(&'static str, Vec<u8>)> {
    let kept = KINDS.into_iter().filter(|kind| !left_out.contains(kind));
    kept.map(|kind| (kind, made(kind))).collect()
}
