//! Tells which container comes next.

use super::chunks::{self, Form};
use super::input::{Input, find, has};
use super::{Demuxer, Event, Refusal, flac, frame, matroska, mp4, mpeg, ogg, tags, transport};

const FORMATS: &str = "WAV, AIFF, CAF, MP3, AAC, FLAC, Ogg, Opus, M4A, MP4, WebM or MPEG-TS";
/// How far into a file its first container may start.
const MAX_JUNK: u64 = 1 << 20;
/// A stream that was cut starts with up to a frame or a packet that nobody can read.
const HARMLESS_JUNK: u64 = 2048;
/// Enough bytes for any signature.
pub const SIGNATURE: usize = 48;

/// Several of these can hold MP3 or AAC frames, which a search would find in scraps.
const REFUSED: &[(usize, &[u8], &str)] = &[
    (8, b"AVI ", "AVI"),
    (0, b"FLV\x01", "FLV"),
    (0, b"\0\0\x01\xBA", "MPEG-PS"),
    (0, b"\x30\x26\xB2\x75\x8E\x66", "ASF (WMA or WMV)"),
    (0, b"#!AMR", "AMR"),
    (0, b"#!SILK", "SILK"),
    (1, b"#!SILK", "SILK"),
    (0, b".RMF", "RealMedia"),
    (0, b".snd", "Sun AU"),
    (0, b"RIFX", "big-endian WAV (RIFX)"),
    (0, b"riff\x2E\x91\xCF\x11", "Wave64"),
    (0, b"NIST_1A", "NIST SPHERE"),
    (0, b"wvpk", "WavPack"),
    (0, b"MAC ", "Monkey's Audio"),
    (0, b"nut/multimedia", "NUT"),
    (0, b"\x06\x0E\x2B\x34\x02\x05", "MXF"),
    (0, b"\xB7\xD8\x00\x20\x37\x49", "WTV"),
    (0, b"\x7F\xFE\x80\x01", "DTS"),
    (0, b"\x0B\x77", "AC-3"),
    (0, b"PK\x03\x04", "ZIP"),
];

#[derive(Clone, Copy)]
pub enum Container {
    Chunks(Form),
    Flac,
    Ogg,
    Matroska,
    Mp4,
    /// With the bytes from one packet to the next.
    Transport(usize),
    Mpeg,
}

/// The container that starts here, by marks too long to turn up in sound by chance.
pub fn signature(head: &[u8]) -> Option<Container> {
    Some(match *head.first_chunk::<4>()?.as_slice() {
        [b'R', b'I', b'F', b'F'] | [b'R', b'F', b'6', b'4'] | [b'B', b'W', b'6', b'4']
            if has(head, 8, b"WAVE") =>
        {
            Container::Chunks(Form::Wav)
        }
        [b'F', b'O', b'R', b'M'] if has(head, 8, b"AIF") => Container::Chunks(Form::Aiff),
        [b'c', b'a', b'f', b'f'] if has(head, 8, b"desc") => Container::Chunks(Form::Caf),
        [b'f', b'L', b'a', b'C'] if has(head, 5, b"\0\0\x22") => Container::Flac,
        [b'O', b'g', b'g', b'S'] if has(head, 4, b"\0\x02") => Container::Ogg,
        [0x1A, 0x45, 0xDF, 0xA3] if find(head, b"\x42\x82").is_some() => Container::Matroska,
        [0, 0, 0, _] if has(head, 4, b"ftyp") => Container::Mp4,
        _ => return None,
    })
}

/// Whether another container starts here.
pub fn at_signature(input: &mut Input) -> bool {
    signature(input.peek(SIGNATURE)).is_some()
}

/// The container that starts here. Bare MPEG audio must show so many frames.
pub fn detect(input: &mut Input, frames: usize) -> Option<Container> {
    signature(input.peek(SIGNATURE))
        .or_else(|| transport::stride(input).map(Container::Transport))
        .or_else(|| frame::chained(input, 0, frames).then_some(Container::Mpeg))
}

/// Opens the next container, after any tags or junk. Gives nothing if no more follow.
pub fn next_part(
    input: &mut Input,
    events: &mut Vec<Event>,
) -> Result<Option<Box<dyn Demuxer>>, Refusal> {
    let first = input.position() == 0;
    while tags::skip(input) {}
    let head = input.peek(SIGNATURE);
    if let Some((.., name)) = REFUSED.iter().find(|(at, mark, _)| has(head, *at, mark)) {
        return Err(format!(
            "is in the {name} format, which inferna cannot read; convert it to WAV or FLAC"
        ));
    }
    let mut found = detect(input, 3);
    if found.is_none() {
        let limit = input.position() + MAX_JUNK;
        let junk = input.resync(|input| {
            found = detect(input, 6);
            found.is_some() || first && input.position() > limit
        });
        if junk.nonzero && junk.len > HARMLESS_JUNK {
            let len = junk.len;
            events.push(Event::Skipped(format!(
                "{len} bytes in no known format were skipped"
            )));
        }
    }
    Ok(Some(match found {
        None if first => return Err(format!("cannot be read as {FORMATS}")),
        None => return Ok(None),
        Some(Container::Chunks(form)) => chunks::open(form, input, events)?,
        Some(Container::Flac) => Box::new(flac::Flac::open(input, events)?),
        Some(Container::Ogg) => Box::new(ogg::Ogg::open(input, events)?),
        Some(Container::Matroska) => Box::new(matroska::Matroska::open(input, events)?),
        Some(Container::Mp4) => mp4::open(input, events)?,
        Some(Container::Transport(stride)) => Box::new(transport::Transport::open(input, stride)?),
        Some(Container::Mpeg) => Box::new(mpeg::Mpeg::default()),
    }))
}
