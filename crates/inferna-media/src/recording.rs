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

use crate::Resampler;

const FORMATS: &str = "WAV, AIFF, MP3, FLAC, Ogg, Opus, M4A, MP4 or WebM";

static CODECS: LazyLock<CodecRegistry> = LazyLock::new(|| {
    let mut codecs = CodecRegistry::new();
    symphonia::default::register_enabled_codecs(&mut codecs);
    codecs.register_audio_decoder::<symphonia_adapter_libopus::OpusDecoder>();
    codecs
});

/// An iterator over pieces of a recording, mixed down to one channel at the rate asked for.
pub struct Recording {
    name: String,
    format: Box<dyn FormatReader>,
    track: u32,
    decoder: Box<dyn AudioDecoder>,
    /// With the rate that it converts from, which only a decoded packet tells for sure.
    resampler: Option<(u32, Resampler)>,
    rate: u32,
    duration: Option<f64>,
    /// The frames of the last good packet.
    frames: usize,
    damaged: usize,
    ended: bool,
}

impl Recording {
    /// Opens a file.
    pub fn open(path: &Path, rate: u32) -> Result<Self> {
        let file = std::fs::File::open(path).map_err(Error::at(path))?;
        Self::new(Box::new(file), path.display().to_string(), rate)
    }

    /// Opens the contents of a file.
    pub fn from_bytes(bytes: Arc<[u8]>, rate: u32) -> Result<Self> {
        Self::new(Box::new(Cursor::new(bytes)), "audio".into(), rate)
    }

    /// Opens a stream that cannot seek, such as a pipe.
    pub fn from_stream(stream: impl Read + Send + Sync + 'static, rate: u32) -> Result<Self> {
        Self::new(Box::new(ReadOnlySource::new(stream)), "audio".into(), rate)
    }

    fn new(source: Box<dyn MediaSource>, name: String, rate: u32) -> Result<Self> {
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
            resampler: None,
            rate,
            duration,
            frames: 0,
            damaged: 0,
            ended: false,
        })
    }

    /// Its length in seconds, if its header says.
    pub fn duration(&self) -> Option<f64> {
        self.duration
    }

    fn refusal(&self, why: impl std::fmt::Display) -> Error {
        Error::argument(&self.name, format!("cannot be decoded: {why}"))
    }

    fn read(&mut self) -> Result<Vec<f32>> {
        let packet = match self.format.next_packet() {
            Ok(Some(packet)) if packet.track_id == self.track => packet,
            Ok(Some(_)) => return Ok(Vec::new()),
            Ok(None) => return self.end(),
            // A recorder that was stopped leaves a header that promises more.
            Err(Failure::IoError(error)) if error.kind() == ErrorKind::UnexpectedEof => {
                return self.end();
            }
            // Ogg streams may follow one another in a file.
            Err(Failure::ResetRequired) => {
                (self.track, self.decoder, _) = choose_track(&*self.format, &self.name)?;
                return Ok(Vec::new());
            }
            Err(why) => return Err(self.refusal(why)),
        };
        let buffer = match self.decoder.decode(&packet) {
            Ok(buffer) => buffer,
            // Silence in its place keeps later times right.
            Err(Failure::DecodeError(_) | Failure::IoError(_)) => {
                self.damaged += 1;
                let silence = vec![0.0; self.frames];
                return Ok(self
                    .resampler
                    .as_mut()
                    .map_or_else(Vec::new, |(_, r)| r.push(&silence)));
            }
            Err(why) => return Err(self.refusal(why)),
        };
        let rate = buffer.spec().rate();
        let channels = buffer.num_planes().max(1);
        let mut samples = Vec::<f32>::new();
        buffer.copy_to_vec_interleaved(&mut samples);
        let mix =
            |frame: &[f32]| frame.iter().filter(|x| x.is_finite()).sum::<f32>() / channels as f32;
        let mono: Vec<_> = samples.chunks(channels).map(mix).collect();
        self.frames = mono.len();
        let before = self.resampler.take_if(|(from, _)| *from != rate);
        let mut out = before.map_or_else(Vec::new, |(_, resampler)| resampler.finish());
        let (_, resampler) = match &mut self.resampler {
            Some(current) => current,
            none => none.insert((rate, Resampler::new(rate, self.rate)?)),
        };
        out.extend(resampler.push(&mono));
        Ok(out)
    }

    fn end(&mut self) -> Result<Vec<f32>> {
        self.ended = true;
        match (self.resampler.take(), self.damaged) {
            (None, 0) => Ok(Vec::new()),
            (None, _) => Err(self.refusal("all of its sound is damaged")),
            (Some((_, resampler)), damaged) => {
                if damaged > 0 {
                    tracing::warn!(
                        "{}: {damaged} damaged packets were taken as silence",
                        self.name
                    );
                }
                Ok(resampler.finish())
            }
        }
    }
}

impl Iterator for Recording {
    type Item = Result<Vec<f32>>;

    fn next(&mut self) -> Option<Self::Item> {
        let piece = (!self.ended).then(|| self.read())?;
        self.ended |= piece.is_err();
        Some(piece)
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
