//! Text to speech on llama.cpp's audio generation, for Qwen3-TTS and Pocket TTS.

use std::ffi::CString;
use std::path::Path;
use std::ptr::{NonNull, null, null_mut};
use std::sync::Arc;

use inferna_core::{Error, GenerationOptions, LoadOptions, Result, Sampler, Token};
use inferna_runtime::{Compute, take_error};
use llama_cpp_sys_2 as sys;

use crate::context::{Context, Settings};
use crate::{Header, Model, Offload, Projector};

type Generator = *mut sys::mtmd_helper_gen_audio;

unsafe extern "C" {
    safe fn inferna_speech_safe_seed(seed: u32, draws: usize) -> u32;
    fn inferna_speech_forget_seed(
        projector: *mut sys::mtmd_context,
        width: usize,
        seed: u32,
    ) -> i32;
    fn inferna_speech_begin(generator: Generator, input: &sys::mtmd_helper_gen_audio_inp) -> i32;
    fn inferna_speech_read(generator: Generator, batch: i32) -> i32;
    fn inferna_speech_step(
        generator: Generator,
        token: i32,
        hidden: *const f32,
        next: &mut *const f32,
        stop: &mut bool,
    ) -> i32;
    fn inferna_speech_output(generator: Generator, data: &mut *const f32, count: &mut i64) -> i32;
}

const CELLS: usize = 4096;
const BATCH: usize = 512;
const NO_TOKEN: i32 = -1;
const FRAMES_A_SECOND: f64 = 12.5;
/// With the longest sentence before them, they fit in the cells.
const MAX_FRAMES: usize = 2048;
/// The random numbers that Qwen3-TTS draws for a frame, one for each acoustic codebook.
const DRAWS_A_FRAME: usize = 15;
/// Pocket TTS reads a clause in one batch, after it has added a few tokens, and aborts on more.
const MAX_POCKET_TOKENS: usize = BATCH - 16;
/// llama.cpp would drop the rest of a recording.
const MAX_POCKET_SECONDS: usize = 30;
const ADVICE: &str =
    "use Qwen3-TTS or Pocket TTS with its mmproj file as the vocoder, or a Piper voice";

#[derive(Clone, Copy, PartialEq)]
enum Family {
    /// It samples a code for each frame.
    Qwen3,
    /// Its frames come from its hidden states alone.
    Pocket,
}

/// A speech model with its projector.
pub struct Speaker {
    generator: NonNull<sys::mtmd_helper_gen_audio>,
    context: Context,
    compute: Compute,
    projector: Projector,
    model: Arc<Model>,
    family: Family,
    /// The recording to imitate, or nothing.
    reference: Vec<f32>,
    /// Of the speech, in hertz.
    pub sample_rate: u32,
}

// SAFETY: it belongs to no thread; it only must not be used by two at once.
unsafe impl Send for Speaker {}

impl Speaker {
    /// Without a `vocoder`, it says that one is needed, unless the model is at fault itself.
    pub fn load(
        header: &Header,
        vocoder: Option<&Path>,
        options: &LoadOptions,
        offload: Offload,
    ) -> Result<Self> {
        let refuse = |header: &Header, what: &str| {
            Error::InvalidModel(format!("{} {what}; {ADVICE}", header.path.display()))
        };
        let vocoder = vocoder.map(Header::read).transpose()?;
        for header in [header].into_iter().chain(&vocoder) {
            let name = header
                .text("general.name")
                .unwrap_or_default()
                .to_lowercase();
            if header.architecture() == "wavtokenizer-dec" || name.contains("outetts") {
                return Err(refuse(
                    header,
                    "is part of OuteTTS, which llama.cpp has retired",
                ));
            }
        }
        let (family, pipeline) = match header.architecture() {
            "qwen3tts" => (Family::Qwen3, sys::MTMD_GEN_AUDIO_TYPE_QWEN3TTS),
            "pockettts" => (Family::Pocket, sys::MTMD_GEN_AUDIO_TYPE_POCKETTTS),
            _ => return Err(refuse(header, "is not a model that speaks")),
        };
        let vocoder = vocoder.ok_or_else(|| {
            Error::argument(
                "vocoder",
                "is needed: the mmproj file that goes with this model",
            )
        })?;
        let model = Arc::new(Model::load(header, options, offload, &mut |_| Ok(()))?);
        let projector = Projector::load(model.clone(), &vocoder, options)?;
        // SAFETY: the projector is live.
        let info = unsafe { sys::mtmd_gen_audio_get_info(projector.raw.as_ptr()) };
        if info.type_ == sys::MTMD_GEN_AUDIO_TYPE_NONE {
            return Err(refuse(&vocoder, "is a projector that makes no sound"));
        }
        if info.type_ != pipeline {
            return Err(refuse(&vocoder, "belongs to another family of models"));
        }
        let settings = Settings {
            batch: BATCH,
            slots: 1,
            pooling: Some(sys::LLAMA_POOLING_TYPE_NONE),
            ..Settings::new(&model, options, CELLS)
        };
        let compute = model.compute(options)?;
        let context = Context::new(model.clone(), &settings, CELLS)?;
        // SAFETY: both are live, and are dropped after the generator.
        let generator = NonNull::new(unsafe {
            sys::mtmd_helper_gen_audio_init(context.raw(), projector.raw.as_ptr())
        });
        let generator = generator.ok_or_else(|| Error::Engine(take_error()))?;
        Ok(Self {
            generator,
            context,
            compute,
            projector,
            model,
            family,
            reference: Vec::new(),
            sample_rate: info.sample_rate as u32,
        })
    }

    /// The rate at which it takes a recording of a voice to imitate, if it does.
    pub fn voice_rate(&self) -> Option<u32> {
        self.projector.sample_rate()
    }

    /// Takes a recording at that rate.
    pub fn imitate(&mut self, samples: Vec<f32>) -> Result<()> {
        let rate = self.voice_rate().unwrap_or(self.sample_rate) as usize;
        // Qwen3-TTS aborts on a recording that is shorter than its convolutions' padding.
        if samples.len() < rate / 2 {
            return Err(Error::argument("speaker", "is shorter than half a second"));
        }
        if self.family == Family::Pocket && samples.len() > MAX_POCKET_SECONDS * rate {
            let reason =
                format!("is longer than the {MAX_POCKET_SECONDS} seconds that Pocket TTS hears");
            return Err(Error::argument("speaker", reason));
        }
        self.reference = samples;
        Ok(())
    }

    /// Fails if the model has no voice of its own, and has been given none.
    pub fn check_has_voice(&self) -> Result<()> {
        match self.family == Family::Pocket && self.reference.is_empty() {
            true => Err(Error::argument(
                "speaker",
                "is needed: Pocket TTS has no voice of its own, so give it a recording to imitate",
            )),
            false => Ok(()),
        }
    }

    /// Speaks one sentence. `stop` is asked at each frame, and ends the work by returning true.
    pub fn say(
        &mut self,
        text: &str,
        language: Option<&str>,
        seed: u64,
        stop: &dyn Fn() -> bool,
    ) -> Result<Vec<f32>> {
        inferna_runtime::enter()?;
        self.check_has_voice()?;
        let most = self.most_frames(text)?;
        self.prefill(text, language, seed, most, stop)?;

        // Qwen3-TTS's generation_config.json has these.
        let options = GenerationOptions::new()
            .temperature(0.9)
            .top_k(50)
            .top_p(1.0)
            .min_p(0.0)
            .repeat_penalty(1.05)
            .repeat_last_n(most);
        let mut sampler = Sampler::new(&options, None, seed);
        let mut codes = Vec::new();
        let generator = self.generator.as_ptr();
        // SAFETY: the prompt's last token has an output.
        let mut hidden =
            unsafe { sys::llama_get_embeddings_ith(self.context.raw(), -1) }.cast_const();
        let (mut frames, mut ended) = (0, false);
        while !(ended || hidden.is_null()) {
            if stop() {
                return Err(Error::Cancelled);
            }
            if frames == most {
                return Err(Error::Engine(format!(
                    "the model did not come to the end of {text:?} in {:.0} seconds of speech; \
                     try another seed or speaker",
                    most as f64 / FRAMES_A_SECOND
                )));
            }
            let code = match self.family {
                Family::Qwen3 => self.sample(&mut sampler, &mut codes)? as i32,
                Family::Pocket => NO_TOKEN,
            };
            // SAFETY: the hidden state is the last step's.
            self.forward(|| unsafe {
                inferna_speech_step(generator, code, hidden, &mut hidden, &mut ended)
            })?;
            frames += 1;
        }
        let (mut data, mut count) = (null(), 0);
        // SAFETY: the output is this many floats, which stay until the next call.
        let samples = unsafe {
            self.forward(|| inferna_speech_output(generator, &mut data, &mut count))?;
            Vec::from_iter((0..count as usize).map(|index| *data.add(index)))
        };
        if samples.is_empty() {
            return Err(Error::Engine(format!(
                "the model made no sound for {text:?}; try another seed or speaker"
            )));
        }
        Ok(samples)
    }

    /// The length at which a model is taken to have lost its way in this sentence.
    fn most_frames(&self, text: &str) -> Result<usize> {
        let seconds = match self.family {
            Family::Qwen3 => 10.0 + text.chars().count() as f64,
            Family::Pocket => match self.model.tokenize_plain(text)?.len() {
                // At this length llama.cpp would cut the speech off, and call that its end.
                tokens @ ..=MAX_POCKET_TOKENS => 2.0 + tokens as f64 / 3.0,
                tokens => {
                    let reason = format!(
                        "has a sentence of {tokens} tokens, and Pocket TTS reads at most \
                         {MAX_POCKET_TOKENS}; is it in the model's language?"
                    );
                    return Err(Error::argument("text", reason));
                }
            },
        };
        Ok(MAX_FRAMES.min((seconds * FRAMES_A_SECOND) as usize))
    }

    fn prefill(
        &mut self,
        text: &str,
        language: Option<&str>,
        seed: u64,
        frames: usize,
        stop: &dyn Fn() -> bool,
    ) -> Result<()> {
        let (text, draws) = match self.family {
            // The helper reads control tokens in the text, and none of them can be spoken.
            Family::Qwen3 => (text.replace('<', "< "), frames * DRAWS_A_FRAME),
            Family::Pocket if language.is_some() => {
                let reason = "a Pocket TTS model has one; choose another model";
                return Err(Error::argument("language", reason));
            }
            Family::Pocket => (text.to_owned(), 0),
        };
        let language = match language.map(|name| CString::new(name.to_lowercase())) {
            None => None,
            Some(Ok(name)) if !name.is_empty() => Some(name),
            Some(_) => return Err(self.unknown_language()),
        };
        let seed = inferna_speech_safe_seed((seed ^ (seed >> 32)) as u32, draws);
        let (generator, projector) = (self.generator.as_ptr(), self.projector.raw.as_ptr());
        let (width, voice, samples) = (
            self.model.width(),
            self.reference.as_ptr(),
            self.reference.len(),
        );
        self.context.clear();
        // SAFETY: the projector is live, and mtmd has checked that it has the model's width.
        self.forward(|| unsafe { inferna_speech_forget_seed(projector, width, seed) })?;
        // SAFETY: the input's pointers outlive the call, which copies what it keeps.
        let begun = self.forward(|| unsafe {
            let speaker_ref = match samples {
                0 => null_mut(),
                _ => sys::mtmd_bitmap_init_from_audio(samples, voice),
            };
            let input = sys::mtmd_helper_gen_audio_inp {
                seq_id: 0,
                prompt: text.as_ptr().cast(),
                prompt_len: text.len(),
                speaker_ref,
                lang: language.as_ref().map_or(null(), |name| name.as_ptr()),
                // Zero leaves them to the model.
                top_k: 0,
                top_p: 0.0,
                seed,
                out_type: sys::MTMD_HELPER_GEN_AUDIO_OUTTYPE_PCM,
            };
            let status = inferna_speech_begin(generator, &input);
            sys::mtmd_bitmap_free(speaker_ref);
            status
        });
        begun.map_err(|error| match error {
            Error::Engine(why) if why.starts_with("unknown language") => self.unknown_language(),
            error => error,
        })?;
        // SAFETY: an input has been set.
        while self.forward(|| unsafe { inferna_speech_read(generator, BATCH as i32) })? > 0 {
            if stop() {
                return Err(Error::Cancelled);
            }
        }
        Ok(())
    }

    fn unknown_language(&self) -> Error {
        let markers = self.model.markers();
        let names = Vec::from_iter(markers.iter().filter_map(|marker| {
            marker
                .spelling
                .strip_prefix("<|codec_language_")?
                .strip_suffix("|>")
        }));
        Error::argument("language", format!("this model has {}", names.join(", ")))
    }

    /// Adds the next frame's first code to `codes`, and returns it.
    fn sample(&mut self, sampler: &mut Sampler, codes: &mut Vec<Token>) -> Result<Token> {
        // SAFETY: the last step has an output, whose logits have an entry for each token.
        let logits = unsafe {
            NonNull::new(sys::llama_get_logits_ith(self.context.raw(), -1))
                .map(|row| std::slice::from_raw_parts_mut(row.as_ptr(), self.model.vocab_size()))
        };
        let logits = logits.ok_or_else(|| Error::Engine(take_error()))?;
        for token in self.model.suppressed_tokens() {
            logits[token as usize] = f32::NEG_INFINITY;
        }
        let code = sampler.sample(logits, codes, &*self.model, None)?;
        codes.push(code);
        Ok(code)
    }

    /// Runs a call that computes, and that fails with a negative number.
    fn forward(&mut self, call: impl FnOnce() -> i32) -> Result<i32> {
        let lease = self.compute.resources().lease();
        match self.compute.run(&lease, &|| false, call) {
            ..0 => Err(Error::Engine(take_error())),
            status => Ok(status),
        }
    }
}

impl Drop for Speaker {
    fn drop(&mut self) {
        // SAFETY: the generator is ours.
        unsafe { sys::mtmd_helper_gen_audio_free(self.generator.as_ptr()) }
    }
}
