//! Decodes packets of sound.

use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::LazyLock;

use symphonia::core::codecs::audio::{
    AudioCodecId, AudioCodecParameters, AudioDecoder, well_known as codecs,
};
use symphonia::core::codecs::registry::CodecRegistry;
use symphonia::core::packet::Packet;
use symphonia::core::units::{Duration, Timestamp};

use crate::demux::{Refusal, undecodable};
use crate::{check_rate, layer2};

static CODECS: LazyLock<CodecRegistry> = LazyLock::new(|| {
    let mut codecs = CodecRegistry::new();
    symphonia::default::register_enabled_codecs(&mut codecs);
    codecs.register_audio_decoder::<symphonia_adapter_libopus::OpusDecoder>();
    codecs
});

/// These have no checksum, and damage can decode to a blast so loud that it masks all the speech
/// around it. Real sound overshoots full scale by far less.
const LOSSY: [AudioCodecId; 4] = [
    codecs::CODEC_ID_AAC,
    codecs::CODEC_ID_MP3,
    codecs::CODEC_ID_OPUS,
    codecs::CODEC_ID_VORBIS,
];
const MAX_PEAK: f32 = 16.0;
/// A header can ask for gigabytes of buffers.
const MAX_CHANNELS: usize = 256;

/// One or more channels of the same length.
pub struct Sound {
    pub channels: Vec<Vec<f32>>,
    pub rate: u32,
}

impl Sound {
    pub fn seconds(&self) -> f64 {
        self.channels[0].len() as f64 / f64::from(self.rate)
    }

    /// Adds more from the same decoder.
    pub fn append(&mut self, more: Self) {
        for (channel, more) in self.channels.iter_mut().zip(more.channels) {
            channel.extend(more);
        }
    }

    /// Drops samples from the start and from the end.
    pub fn trim(&mut self, start: usize, end: usize) {
        for channel in &mut self.channels {
            channel.truncate(channel.len().saturating_sub(end));
            channel.drain(..start.min(channel.len()));
        }
    }
}

pub struct Decoder(Box<dyn AudioDecoder>);

impl Decoder {
    pub fn new(params: &AudioCodecParameters) -> Result<Self, Refusal> {
        let mut params = params.clone();
        if params.codec == codecs::CODEC_ID_OPUS {
            // A container may name the rate of the encoder's input, which libopus may not have.
            params.sample_rate = Some(48_000);
        }
        if [codecs::CODEC_ID_PCM_ALAW, codecs::CODEC_ID_PCM_MULAW].contains(&params.codec) {
            // CAF gives the bits before expansion, and the decoder would take them for those after.
            (params.bits_per_sample, params.bits_per_coded_sample) = (None, None);
        }
        if let Some(rate) = params.sample_rate.filter(|&rate| check_rate(rate).is_err()) {
            return Err(format!(
                "has a sample rate of {rate} Hz, which is out of range"
            ));
        }
        let channels = params.channels.as_ref().map_or(0, |all| all.count());
        if channels > MAX_CHANNELS {
            return Err(format!(
                "has {channels} channels, and at most {MAX_CHANNELS} can be read"
            ));
        }
        let made = CODECS.make_audio_decoder(&params, &Default::default());
        made.map(Self).map_err(|why| {
            undecodable(&codec_name(&params).unwrap_or_else(|| format!("a codec ({why})")))
        })
    }

    /// Gives nothing if the packet is damaged.
    pub fn decode(&mut self, data: Box<[u8]>, samples: u64) -> Option<Sound> {
        let codec = self.0.codec_params().codec;
        // The decoder takes AAC that starts with its end mark, as one in eight random packets does.
        if codec == codecs::CODEC_ID_AAC && data.first().is_none_or(|byte| byte >> 5 == 7) {
            return None;
        }
        let rewritten = (codec == codecs::CODEC_ID_MP2)
            .then(|| layer2::rewrite(&data))
            .flatten();
        let (data, mono_rate) = rewritten.map_or((data, None), |new| (new.frame, new.mono_rate));
        let packet = Packet::new(0, Timestamp::ZERO, Duration::new(samples), data);
        let decode = || {
            let buffer = self.0.decode(&packet).ok()?;
            let (rate, mut channels) = (buffer.spec().rate(), Vec::new());
            buffer.copy_to_vecs_planar(&mut channels);
            channels.truncate(if mono_rate.is_some() { 1 } else { MAX_CHANNELS });
            Some(Sound {
                channels,
                rate: mono_rate.unwrap_or(rate),
            })
        };
        // symphonia's decoders can panic on damaged packets.
        let decoded = catch_unwind(AssertUnwindSafe(decode));
        let mut sound = decoded.inspect_err(|_| self.0.reset()).ok()??;
        for sample in sound.channels.iter_mut().flatten() {
            if !sample.is_finite() {
                *sample = 0.0;
            }
        }
        let mut samples = sound.channels.iter().flatten();
        let blast = LOSSY.contains(&codec) && samples.any(|x| x.abs() > MAX_PEAK);
        (!blast && !sound.channels.is_empty() && check_rate(sound.rate).is_ok()).then_some(sound)
    }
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
