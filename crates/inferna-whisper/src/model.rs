//! A loaded Whisper model, through `shim.cpp`.

use std::ffi::{CStr, CString, c_char, c_void};
use std::path::Path;
use std::ptr::NonNull;
use std::sync::Arc;

use inferna_core::{Error, Result, SpeechLoadOptions, Token};
use inferna_kernels::{Precision, Repack};
use inferna_runtime::{Compute, Placement, Threads, c_path, enter, owned, take_error};
use llama_cpp_sys_2 as sys;

use crate::Vocabulary;
use crate::batch::{Batch, Feed, Sequence};
use crate::mel::{FREQUENCIES, Mel};

type Raw = *mut c_void;
/// Asked often, and ends the work by returning true.
pub(crate) type Stop<'a> = &'a (dyn Fn() -> bool + Sync);

unsafe extern "C" {
    fn inferna_whisper_load(
        path: *const c_char,
        log: sys::ggml_log_callback,
        threads: i32,
        gpu: i32,
    ) -> Raw;
    fn inferna_whisper_free(engine: Raw);
    fn inferna_whisper_context(engine: Raw) -> Raw;
    fn inferna_whisper_tokenize(
        engine: Raw,
        text: *const c_char,
        tokens: *mut Token,
        room: i32,
    ) -> i32;
    fn inferna_whisper_alignment_heads(engine: Raw) -> i32;
    fn inferna_whisper_filters(engine: Raw) -> *const f32;

    fn whisper_n_vocab(context: Raw) -> i32;
    fn whisper_token_eot(context: Raw) -> i32;
    fn whisper_token_to_str(context: Raw, token: i32) -> *const c_char;
    fn whisper_model_n_text_layer(context: Raw) -> i32;
    fn whisper_model_n_text_state(context: Raw) -> i32;
    fn whisper_model_n_mels(context: Raw) -> i32;
    fn whisper_model_n_audio_layer(context: Raw) -> i32;
    fn whisper_lang_str(language: i32) -> *const c_char;
    fn whisper_lang_str_full(language: i32) -> *const c_char;
}

/// The longest text that the decoder takes, prompt included.
pub(crate) const MAX_TOKENS: usize = 448;
/// The encoder's positions, of 20 ms each.
pub(crate) const FULL_WINDOW: usize = 1500;

/// A Whisper model with its working memory.
pub struct Model {
    raw: NonNull<c_void>,
    compute: Compute,
    vocabulary: Arc<Vocabulary>,
    /// Whether its decoder was cut down, and then trained only to transcribe.
    pub(crate) is_distilled: bool,
    pub(crate) is_on_gpu: bool,
    pub(crate) alignment_heads: usize,
    pub(crate) mel: Mel,
    batch_size: usize,
}

// SAFETY: a model belongs to no thread; it only must not be used by two at once.
unsafe impl Send for Model {}

pub(crate) fn failure() -> Error {
    Error::Engine(take_error())
}

/// As many windows as have their cells in 384 MB, or in half the model's size, at a byte a value.
fn batch_size(file_size: usize, layers: usize, width: usize, is_distilled: bool) -> usize {
    // A distilled model's time goes to its encoder, so a large batch would only delay its text.
    let most = if is_distilled { 2 } else { 12 };
    ((file_size / 2).max(384 << 20) / (2 * layers * width * FULL_WINDOW)).clamp(1, most)
}

impl Model {
    /// Loads a whisper.cpp file.
    pub fn load(path: &Path, options: &SpeechLoadOptions) -> Result<Self> {
        enter()?;
        let gpu = inferna_runtime::speech_gpu(options)?;
        let placement = Placement::on(&gpu, true);
        let refuse = |what: &str| Error::InvalidModel(format!("{} {what}", path.display()));
        let file = std::fs::File::open(path).map_err(Error::at(path))?;
        let file_size = file.metadata().map_err(Error::at(path))?.len();
        let free = inferna_runtime::available_memory() as u64;
        crate::file::check(std::io::BufReader::new(file)).map_err(refuse)?;
        if file_size > free {
            return Err(Error::OutOfMemory(format!(
                "{} needs over {} MiB, and {} MiB are free",
                path.display(),
                file_size >> 20,
                free >> 20
            )));
        }
        let kernels = inferna_runtime::uses_kernels(options.kernels)?;
        let name = c_path(path)?;
        let threads = Threads::new(options.n_threads, options.effective().adaptive_threads);
        let compute = Compute::new(&placement, threads, kernels)?;
        // SAFETY: the file has been checked.
        let open = || unsafe {
            inferna_whisper_load(
                name.as_ptr(),
                Some(inferna_runtime::receive_log),
                compute.max_threads() as i32,
                gpu.as_ref().map_or(-1, |gpu| gpu.ordinal() as i32),
            )
        };
        let (raw, repacked) = if let Some(set) = kernels {
            // SAFETY: whisper.cpp sets tensors from a buffer that it refills.
            unsafe { inferna_kernels::repacking(Repack::all(set, Precision::Coarse), open) }
        } else {
            (open(), Some(0))
        };
        let raw = NonNull::new(raw)
            .ok_or_else(|| refuse(&format!("cannot be loaded: {}", take_error())))?;
        // SAFETY: the engine is live, and the tokens and languages are among those that it has.
        let model = unsafe {
            let context = inferna_whisper_context(raw.as_ptr());
            let size = whisper_n_vocab(context);
            let pieces = (0..whisper_token_eot(context)).map(|token| {
                CStr::from_ptr(whisper_token_to_str(context, token))
                    .to_bytes()
                    .into()
            });
            let languages = (0..if size > 51864 { size - 51766 } else { 0 }).map(|id| {
                (
                    owned(whisper_lang_str(id)),
                    owned(whisper_lang_str_full(id)),
                )
            });
            let layers = whisper_model_n_text_layer(context) as usize;
            let is_distilled = layers < whisper_model_n_audio_layer(context) as usize;
            let filters = whisper_model_n_mels(context) as usize * FREQUENCIES;
            Self {
                raw,
                compute,
                vocabulary: Arc::new(Vocabulary::new(
                    pieces.collect(),
                    languages.collect(),
                    size as usize,
                )),
                is_distilled,
                alignment_heads: inferna_whisper_alignment_heads(raw.as_ptr()) as usize,
                mel: Mel::new(std::slice::from_raw_parts(
                    inferna_whisper_filters(raw.as_ptr()),
                    filters,
                )),
                is_on_gpu: gpu.is_some(),
                batch_size: batch_size(
                    file_size as usize,
                    layers,
                    whisper_model_n_text_state(context) as usize,
                    is_distilled,
                ),
            }
        };
        repacked
            .map(|_| model)
            .ok_or_else(|| Error::Engine("repacking the weights panicked".into()))
    }

    /// Runs a call that computes graphs, under a lease.
    pub(crate) fn forward<T>(&mut self, stop: Stop<'_>, call: impl FnOnce(Raw) -> T) -> T {
        let lease = self.compute.resources().lease();
        let engine = self.raw.as_ptr();
        self.compute.run(&lease, stop, || call(engine))
    }

    /// What its tokens mean.
    pub fn vocabulary(&self) -> &Arc<Vocabulary> {
        &self.vocabulary
    }

    /// The logits that follow `prompt`, and then one more token, for up to ten seconds of sound.
    pub fn logits(&mut self, samples: &[f32], prompt: &[Token], next: Token) -> Result<Vec<f32>> {
        let mut batch = Batch::encode(self, &[(samples, 512)], 1, MAX_TOKENS, &|| false)?;
        let sequence = &mut Sequence::new(0);
        let first = batch.decode(&mut [Feed {
            sequence,
            beam: 0,
            tokens: prompt,
        }])?;
        Ok([
            first,
            batch.decode(&mut [Feed {
                sequence,
                beam: 0,
                tokens: &[next],
            }])?,
        ]
        .concat())
    }

    /// `None` if there are more than `most`.
    pub(crate) fn tokenize(&self, text: &str, most: usize) -> Option<Vec<Token>> {
        let text = CString::new(text.replace('\0', " ")).ok()?;
        let mut tokens = vec![0; most];
        // SAFETY: the text is a C string, and the buffer has the stated length.
        let count = unsafe {
            inferna_whisper_tokenize(
                self.raw.as_ptr(),
                text.as_ptr(),
                tokens.as_mut_ptr(),
                most as i32,
            )
        };
        tokens.truncate(count.try_into().ok()?);
        tokens.retain(|&token| token < self.vocabulary.end());
        Some(tokens)
    }

    /// How many windows are worth decoding together.
    pub fn batch_size(&self) -> usize {
        self.batch_size
    }
}

impl Drop for Model {
    fn drop(&mut self) {
        // SAFETY: the engine is ours.
        unsafe { inferna_whisper_free(self.raw.as_ptr()) }
    }
}
