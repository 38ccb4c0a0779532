//! Decodes the audio of an audio or video file, a packet at a time.

use std::io::{Cursor, ErrorKind, Read};
use std::path::Path;
use std::sync::{Arc, LazyLock};

use inferna_core::{Error, Result};
use symphonia::core::codecs::audio::{AudioCodecParameters, AudioDecoder, well_known as codecs};
use symphonia::core::codecs::registry::CodecRegistry;
use symphonia::core::errors::Error as Failure;
use symphonia::core::formats::{FormatReader, TrackType};
use symphonia::core::io::{MediaSource, MediaSourceStream, ReadOnlySource};

const FORMATS: &str = "WAV, AIFF, MP3, FLAC, Ogg, Opus, M4A, MP4 or WebM";

static CODECS: LazyLock<CodecRegistry> = LazyLock::new(|| {
    let mut codecs = CodecRegistry::new();
    symphonia::default::register_enabled_codecs(&mut codecs);
    codecs.register_audio_decoder::<symphonia_adapter_libopus::OpusDecoder>();
    codecs
});

/// A stretch of a recording that could not be read.
#[derive(Debug, Clone, PartialEq, serde::Serialize)]
#[non_exhaustive]
pub struct Gap {
    /// Seconds from the start of the recording.
    pub start: f64,
    /// Absent if it runs to the end, and its length is unknown.
    pub end: Option<f64>,
    /// What was wrong.
    pub reason: String,
}

/// What comes next in a recording.
#[derive(Debug, Clone, PartialEq)]
pub enum Piece {
    /// Decoded sound.
    Sound {
        /// The samples of each channel, all of one length.
        channels: Vec<Vec<f32>>,
        /// In hertz.
        rate: u32,
    },
    /// Sound that was skipped.
    Gap(Gap),
}

/// An iterator over pieces of a recording.
pub struct Recording {
    name: String,
    format: Box<dyn FormatReader>,
    track: u32,
    decoder: Box<dyn AudioDecoder>,
    duration: Option<f64>,
    ended: bool,
}

impl Recording {
    /// Opens a file.
    pub fn open(path: &Path) -> Result<Self> {
        let file = std::fs::File::open(path).map_err(Error::at(path))?;
        Self::new(Box::new(file), path.display().to_string())
    }

    /// Opens the contents of a file.
    pub fn from_bytes(bytes: Arc<[u8]>) -> Result<Self> {
        Self::new(Box::new(Cursor::new(bytes)), "audio".into())
    }

    /// Opens a stream that cannot seek, such as a pipe.
    pub fn from_stream(stream: impl Read + Send + Sync + 'static) -> Result<Self> {
        Self::new(Box::new(ReadOnlySource::new(stream)), "audio".into())
    }

    fn new(source: Box<dyn MediaSource>, name: String) -> Result<Self> {
        let stream = MediaSourceStream::new(source, Default::default());
        let probe = symphonia::default::get_probe();
        let format = probe.probe(
            &Default::default(),
            stream,
            Default::default(),
            Default::default(),
        );
        let format = format.map_err(|why| {
            Error::argument(&name, format!("cannot be read as {FORMATS} ({why})"))
        })?;
        let (track, decoder, duration) = choose_track(&*format, &name)?;
        Ok(Self {
            name,
            format,
            track,
            decoder,
            duration,
            ended: false,
        })
    }

    /// Its length in seconds, if its header says.
    pub fn duration(&self) -> Option<f64> {
        self.duration
    }

    /// Its path, or "audio".
    pub fn name(&self) -> &str {
        &self.name
    }

    fn refusal(&self, why: impl std::fmt::Display) -> Error {
        Error::argument(&self.name, format!("cannot be decoded: {why}"))
    }

    fn read(&mut self) -> Result<Option<Piece>> {
        let packet = match self.format.next_packet() {
            Ok(Some(packet)) if packet.track_id == self.track => packet,
            Ok(Some(_)) => return Ok(None),
            Ok(None) => return self.end(),
            // A recorder that was stopped leaves a header that promises more.
            Err(Failure::IoError(error)) if error.kind() == ErrorKind::UnexpectedEof => {
                return self.end();
            }
            // Ogg streams may follow one another in a file.
            Err(Failure::ResetRequired) => {
                (self.track, self.decoder, _) = choose_track(&*self.format, &self.name)?;
                return Ok(None);
            }
            Err(why) => return Err(self.refusal(why)),
        };
        let buffer = match self.decoder.decode(&packet) {
            Ok(buffer) => buffer,
            Err(why) => return Err(self.refusal(why)),
        };
        let (rate, mut channels) = (buffer.spec().rate(), Vec::new());
        buffer.copy_to_vecs_planar(&mut channels);
        Ok(Some(Piece::Sound { channels, rate }))
    }

    fn end(&mut self) -> Result<Option<Piece>> {
        self.ended = true;
        Ok(None)
    }
}

impl Iterator for Recording {
    type Item = Result<Piece>;

    fn next(&mut self) -> Option<Self::Item> {
        while !self.ended {
            if let Some(piece) = self.read().transpose() {
                self.ended |= piece.is_err();
                return Some(piece);
            }
        }
        None
    }
}

fn choose_track(
    format: &dyn FormatReader,
    name: &str,
) -> Result<(u32, Box<dyn AudioDecoder>, Option<f64>)> {
    let track = format.default_track(TrackType::Audio);
    let found = track.and_then(|track| Some((track, track.codec_params.as_ref()?.audio()?)));
    let (track, params) =
        found.ok_or_else(|| Error::argument(name, "has no sound in a known codec"))?;
    let decoder = CODECS
        .make_audio_decoder(params, &Default::default())
        .map_err(|why| {
            let codec = codec_name(params).unwrap_or_else(|| format!("a codec ({why})"));
            Error::argument(
                name,
                format!("is in {codec}, which inferna cannot decode; convert it to WAV or FLAC"),
            )
        })?;
    let ticks = track.duration.map(|duration| duration.get());
    let timed = ticks.zip(track.time_base).map(|(ticks, base)| {
        ticks as f64 * f64::from(base.numer.get()) / f64::from(base.denom.get())
    });
    let counted = track
        .num_frames
        .zip(params.sample_rate)
        .map(|(frames, rate)| frames as f64 / f64::from(rate));
    Ok((
        track.id,
        decoder,
        timed.or(counted).filter(|seconds| seconds.is_normal()),
    ))
}

/// The codecs that containers can name and symphonia cannot decode.
fn codec_name(params: &AudioCodecParameters) -> Option<String> {
    let channels = params
        .channels
        .as_ref()
        .map_or(0, |channels| channels.count());
    Some(match params.codec {
        codecs::CODEC_ID_AAC if channels > 2 => format!("AAC with {channels} channels"),
        codecs::CODEC_ID_AAC => "HE-AAC or another profile beyond AAC-LC".into(),
        codecs::CODEC_ID_OPUS => format!("Opus with {channels} channels"),
        codecs::CODEC_ID_AC3 => "AC-3".into(),
        codecs::CODEC_ID_EAC3 => "E-AC-3".into(),
        codecs::CODEC_ID_DCA => "DTS".into(),
        codecs::CODEC_ID_SPEEX => "Speex".into(),
        codecs::CODEC_ID_WAVPACK => "WavPack".into(),
        codecs::CODEC_ID_TRUEHD => "TrueHD".into(),
        _ => return None,
    })
}
