//! Text to speech with a GGUF model.

use std::path::Path;

use inferna_core::{
    Error, LoadOptions, Options, Result, SpeechLoadOptions, claim_process, fresh_seed,
};
use inferna_llama::{Header, Speaker};
use inferna_media::Converter;

use super::{Audio, sentences};
use crate::models;

/// The longest recording of a voice to imitate.
const MAX_REFERENCE_SECONDS: usize = 60;

/// How to speak a text.
#[derive(Debug, Clone, Default, PartialEq)]
#[non_exhaustive]
pub struct SpeakOptions {
    /// For Qwen3-TTS, a code or an English name. The default is English.
    pub language: Option<String>,
    /// Makes the speech the same every time. By default it takes fresh entropy.
    pub seed: Option<u64>,
}

/// A Qwen3-TTS or Pocket TTS model. No trained weights have been run on it.
pub struct Voice {
    speaker: Speaker,
}

impl Voice {
    /// Loads a GGUF model and its projector. By default that is the `mmproj` file beside it.
    pub fn load(model: impl AsRef<Path>, vocoder: Option<&Path>) -> Result<Self> {
        Self::load_with(model, vocoder, &SpeechLoadOptions::new())
    }

    /// As [`load`](Self::load), with a choice of threads, kernels and device.
    pub fn load_with(
        model: impl AsRef<Path>,
        vocoder: Option<&Path>,
        given: &SpeechLoadOptions,
    ) -> Result<Self> {
        claim_process()?;
        given.validate()?;
        let mut options = LoadOptions::new();
        options.n_threads = given.n_threads;
        options.adaptive_threads = given.adaptive_threads;
        options.kernels = given.kernels;
        let gpu = inferna_runtime::speech_gpu(given)?;
        options.devices = Some(Vec::from_iter(gpu.map(|gpu| gpu.name)));
        models::check_name(model.as_ref(), models::Kind::Voice)?;
        let header = Header::read(&models::resolve(model, |_| Ok(()))?)?;
        let vocoder = vocoder
            .map(Into::into)
            .or_else(|| inferna_hub::projector_beside(&header.path));
        let offload = crate::fitting::as_given(&header, &options)?;
        Ok(Self {
            speaker: Speaker::load(&header, vocoder.as_deref(), &options, offload)?,
        })
    }

    /// The rate of its speech, in hertz.
    pub fn sample_rate(&self) -> u32 {
        self.speaker.sample_rate
    }

    /// Makes it speak like the person in a recording of up to a minute. Pocket TTS must have one,
    /// of up to 30 seconds.
    pub fn imitate(&mut self, recording: impl Into<Audio>) -> Result<()> {
        let rate = self
            .speaker
            .voice_rate()
            .ok_or_else(|| Error::argument("speaker", "this vocoder cannot listen to a voice"))?;
        let (sound, _) = recording.into().open(Converter::mixing(rate)?)?;
        let samples = sound.read(MAX_REFERENCE_SECONDS * rate as usize)?;
        self.speaker
            .imitate(samples.ok_or_else(|| Error::argument("speaker", "is longer than a minute"))?)
    }

    /// Fails if it cannot speak until it has been given a recording to [`imitate`](Self::imitate).
    pub fn check_ready(&self) -> Result<()> {
        self.speaker.check_has_voice()
    }

    /// The samples of each sentence in turn, from -1 to 1.
    pub fn speak(
        &mut self,
        text: &str,
        options: &SpeakOptions,
    ) -> Result<impl Iterator<Item = Result<Vec<f32>>>> {
        self.check_ready()?;
        let options = options.clone();
        Ok(sentences(text)?
            .into_iter()
            .map(move |sentence| self.say(&sentence, &options, &|| false)))
    }

    #[doc(hidden)]
    pub fn say(
        &mut self,
        sentence: &str,
        options: &SpeakOptions,
        stop: &dyn Fn() -> bool,
    ) -> Result<Vec<f32>> {
        inferna_core::check_process()?;
        let seed = options.seed.map_or_else(fresh_seed, Ok)?;
        self.speaker
            .say(sentence, options.language.as_deref(), seed, stop)
    }
}
