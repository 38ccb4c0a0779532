//! Text to speech on llama.cpp's audio generation, for Qwen3-TTS and Pocket TTS.

use std::ffi::CString;
use std::path::Path;
use std::ptr::{NonNull, null, null_mut};
use std::sync::Arc;

use inferna_core::{Error, GenerationOptions, LoadOptions, Result, Sampler};
use inferna_runtime::{Compute, take_error};
use llama_cpp_sys_2 as sys;

use crate::context::{Context, Settings};
use crate::{Header, Model, Offload, Projector};

type Generator = *mut sys::mtmd_helper_gen_audio;

unsafe extern "C" {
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
/// Over a minute, which no sentence takes.
const MAX_FRAMES: usize = 1024;
const ADVICE: &str =
    "use Qwen3-TTS or Pocket TTS with its mmproj file as the vocoder, or a Piper voice";

/// A speech model with its projector.
pub struct Speaker {
    generator: NonNull<sys::mtmd_helper_gen_audio>,
    context: Context,
    compute: Compute,
    projector: Projector,
    model: Arc<Model>,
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
        if !["qwen3tts", "pockettts"].contains(&header.architecture()) {
            return Err(refuse(header, "is not a model that speaks"));
        }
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
            sample_rate: info.sample_rate as u32,
        })
    }

    /// The rate at which it takes a recording of a voice to imitate, if it does.
    pub fn voice_rate(&self) -> Option<u32> {
        self.projector.sample_rate()
    }

    /// Speaks one sentence. `stop` is asked at each frame, and ends the work by returning true.
    pub fn say(
        &mut self,
        text: &str,
        language: Option<&str>,
        voice: &[f32],
        seed: u64,
        stop: &dyn Fn() -> bool,
    ) -> Result<Vec<f32>> {
        inferna_runtime::enter()?;
        // The helper reads control tokens in the text, and none of them can be spoken.
        let text = text.replace("<|", "< |");
        let language = language
            .map(CString::new)
            .transpose()
            .map_err(|_| Error::argument("language", "contains a NUL character"))?;
        let (generator, context) = (self.generator.as_ptr(), self.context.raw());
        let mut forward = |call: &mut dyn FnMut() -> i32| {
            let lease = self.compute.resources().lease();
            match self.compute.run(&lease, &|| false, call) {
                ..0 => Err(Error::Engine(take_error())),
                status => Ok(status),
            }
        };
        self.context.clear();
        // SAFETY: the input's pointers outlive the call, which copies what it keeps.
        forward(&mut || unsafe {
            let speaker_ref = if voice.is_empty() {
                null_mut()
            } else {
                sys::mtmd_bitmap_init_from_audio(voice.len(), voice.as_ptr())
            };
            let input = sys::mtmd_helper_gen_audio_inp {
                seq_id: 0,
                prompt: text.as_ptr().cast(),
                prompt_len: text.len(),
                speaker_ref,
                lang: language
                    .as_ref()
                    .map_or(null(), |language| language.as_ptr()),
                top_k: 0,
                top_p: 0.0,
                seed: (seed % u64::from(u32::MAX)) as u32,
                out_type: sys::MTMD_HELPER_GEN_AUDIO_OUTTYPE_PCM,
            };
            let status = inferna_speech_begin(generator, &input);
            sys::mtmd_bitmap_free(speaker_ref);
            status
        })?;
        // SAFETY: an input has been set.
        while forward(&mut || unsafe { inferna_speech_read(generator, BATCH as i32) })? > 0 {}

        let options = GenerationOptions::new()
            .temperature(0.9)
            .top_k(50)
            .top_p(1.0)
            .min_p(0.0)
            .repeat_penalty(1.05);
        let mut sampler = Sampler::new(&options, None, seed);
        let mut codes = Vec::new();
        let suppressed = self.model.suppressed_tokens();
        // SAFETY: the prompt's last token has an output.
        let mut hidden = unsafe { sys::llama_get_embeddings_ith(context, -1) }.cast_const();
        let mut ended = false;
        while !(ended || hidden.is_null()) {
            if stop() {
                return Err(Error::Cancelled);
            }
            if codes.len() == MAX_FRAMES {
                return Err(Error::Engine(format!(
                    "the model did not come to the end of {text:?}"
                )));
            }
            // SAFETY: each step has one output, whose logits have an entry for each token.
            let logits = unsafe {
                sys::llama_get_logits_ith(context, -1)
                    .as_mut()
                    .map(|row| std::slice::from_raw_parts_mut(row, self.model.vocab_size()))
            };
            let logits = logits.ok_or_else(|| Error::Engine(take_error()))?;
            suppressed
                .iter()
                .for_each(|&token| logits[token as usize] = f32::NEG_INFINITY);
            let code = sampler.sample(logits, &codes, &*self.model, None)?;
            codes.push(code);
            // SAFETY: the hidden state is the last step's.
            forward(&mut || unsafe {
                inferna_speech_step(generator, code as i32, hidden, &mut hidden, &mut ended)
            })?;
        }
        let mut data = null();
        let mut count = 0;
        // SAFETY: the output is this many floats, which stay until the next call.
        unsafe {
            forward(&mut || inferna_speech_output(generator, &mut data, &mut count))?;
            Ok((0..count as usize).map(|index| *data.add(index)).collect())
        }
    }
}

impl Drop for Speaker {
    fn drop(&mut self) {
        // SAFETY: the generator is ours.
        unsafe { sys::mtmd_helper_gen_audio_free(self.generator.as_ptr()) }
    }
}
