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
use crate::alignment::Attention;
use crate::time::POSITION;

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
    fn inferna_whisper_prepare(engine: Raw, sequences: i32) -> bool;
    fn inferna_whisper_alignment_heads(engine: Raw) -> i32;
    fn inferna_whisper_encode(engine: Raw, samples: *const f32, count: i32, positions: i32)
    -> bool;
    fn inferna_whisper_decode(
        engine: Raw,
        entries: *const [u32; 3],
        count: i32,
        outputs: i32,
    ) -> *const f32;
    fn inferna_whisper_fork(engine: Raw, parents: *const u32, count: i32);
    fn inferna_whisper_attend(
        engine: Raw,
        tokens: *const Token,
        count: i32,
        positions: i32,
        queries: *mut f32,
        keys: *mut f32,
    ) -> bool;

    fn whisper_n_vocab(context: Raw) -> i32;
    fn whisper_token_eot(context: Raw) -> i32;
    fn whisper_token_to_str(context: Raw, token: i32) -> *const c_char;
    fn whisper_model_n_text_layer(context: Raw) -> i32;
    fn whisper_model_n_text_state(context: Raw) -> i32;
    fn whisper_model_n_text_head(context: Raw) -> i32;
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
    alignment_heads: usize,
    head_size: usize,
}

// SAFETY: a model belongs to no thread; it only must not be used by two at once.
unsafe impl Send for Model {}

fn failure() -> Error {
    Error::Engine(take_error())
}

impl Model {
    /// Loads a whisper.cpp file.
    pub fn load(path: &Path, options: &SpeechLoadOptions) -> Result<Self> {
        enter()?;
        let gpu = inferna_runtime::speech_gpu(options)?;
        let placement = Placement::on(&gpu, true);
        let refuse = |what: &str| Error::InvalidModel(format!("{} {what}", path.display()));
        let file = std::fs::File::open(path).map_err(Error::at(path))?;
        let size = file.metadata().map_err(Error::at(path))?.len();
        let free = inferna_runtime::available_memory() as u64;
        crate::file::check(std::io::BufReader::new(file)).map_err(refuse)?;
        if size > free {
            return Err(Error::OutOfMemory(format!(
                "{} needs over {} MiB, and {} MiB are free",
                path.display(),
                size >> 20,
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
            unsafe { inferna_kernels::repacking(Repack::all(set, Precision::Fine), open) }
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
            Self {
                raw,
                compute,
                vocabulary: Arc::new(Vocabulary::new(
                    pieces.collect(),
                    languages.collect(),
                    size as usize,
                )),
                is_distilled: whisper_model_n_text_layer(context)
                    < whisper_model_n_audio_layer(context),
                alignment_heads: inferna_whisper_alignment_heads(raw.as_ptr()) as usize,
                head_size: (whisper_model_n_text_state(context)
                    / whisper_model_n_text_head(context)) as usize,
            }
        };
        repacked
            .map(|_| model)
            .ok_or_else(|| Error::Engine("repacking the weights panicked".into()))
    }

    /// Runs a call that computes graphs, under a lease.
    fn forward<T>(&mut self, stop: Stop<'_>, call: impl FnOnce(Raw) -> T) -> T {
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
        let mut encoded = self.encode(samples, 512, 1, &|| false)?;
        let first = encoded.begin(prompt)?;
        Ok([first, encoded.step(&[next], prompt.len())?.concat()].concat())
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

    /// Encodes up to `positions` of audio, for a decoder with this many sequences.
    pub(crate) fn encode(
        &mut self,
        samples: &[f32],
        positions: usize,
        sequences: usize,
        stop: Stop<'_>,
    ) -> Result<EncoderOutput<'_>> {
        assert!(
            positions <= FULL_WINDOW && samples.len() <= POSITION * positions && positions >= 50
        );
        let heard = samples.len().div_ceil(POSITION).max(1);
        // whisper.cpp reads outside a very short sound.
        let mut samples = samples.to_vec();
        samples.resize(samples.len().max(crate::SAMPLE_RATE as usize), 0.0);
        enter()?;
        // SAFETY: the engine is live, and the sizes are in range.
        let done = self.forward(stop, |engine| unsafe {
            inferna_whisper_prepare(engine, sequences as i32)
                && inferna_whisper_encode(
                    engine,
                    samples.as_ptr(),
                    samples.len() as i32,
                    positions as i32,
                )
        });
        match done {
            true => Ok(EncoderOutput { heard, model: self }),
            false if stop() => Err(Error::Cancelled),
            false => Err(failure()),
        }
    }
}

impl Drop for Model {
    fn drop(&mut self) {
        // SAFETY: the engine is ours.
        unsafe { inferna_whisper_free(self.raw.as_ptr()) }
    }
}

/// The encoder's output for one window, with the decoder that attends to it.
pub(crate) struct EncoderOutput<'a> {
    model: &'a mut Model,
    /// The positions that hold sound.
    heard: usize,
}

impl EncoderOutput<'_> {
    /// Starts the first sequence anew, and returns the logits after `prompt`.
    pub fn begin(&mut self, prompt: &[Token]) -> Result<Vec<f32>> {
        self.fork(&[]);
        let entries: Vec<_> = (0..)
            .zip(prompt)
            .map(|(position, &token)| [token, position, 0])
            .collect();
        Ok(self.decode(&entries, 1)?.remove(0))
    }

    /// Adds one token to each sequence, at this position, and returns each one's logits.
    pub fn step(&mut self, tokens: &[Token], position: usize) -> Result<Vec<Vec<f32>>> {
        let entries: Vec<_> = (0..)
            .zip(tokens)
            .map(|(sequence, &token)| [token, position as u32, sequence])
            .collect();
        self.decode(&entries, entries.len())
    }

    fn decode(&mut self, entries: &[[u32; 3]], outputs: usize) -> Result<Vec<Vec<f32>>> {
        let size = self.model.vocabulary.size;
        assert!((1..=MAX_TOKENS).contains(&entries.len()));
        assert!(entries.iter().all(
            |&[token, position, _]| (token as usize) < size && (position as usize) < MAX_TOKENS
        ));
        // SAFETY: a window has been encoded, and the batch, the tokens and the positions are in range.
        let logits = self.model.forward(&|| false, |engine| unsafe {
            inferna_whisper_decode(
                engine,
                entries.as_ptr(),
                entries.len() as i32,
                outputs as i32,
            )
        });
        if logits.is_null() {
            return Err(failure());
        }
        // SAFETY: the shim returns this many rows.
        Ok(
            unsafe { std::slice::from_raw_parts(logits, outputs * size) }
                .chunks(size)
                .map(Vec::from)
                .collect(),
        )
    }

    /// Makes each sequence what its parent was.
    pub fn fork(&mut self, parents: &[u32]) {
        // SAFETY: a state has been prepared.
        unsafe {
            inferna_whisper_fork(
                self.model.raw.as_ptr(),
                parents.as_ptr(),
                parents.len() as i32,
            )
        }
    }

    /// How these tokens attend to the sound. It overwrites the first sequence.
    pub fn attend(&mut self, tokens: &[Token]) -> Result<Attention> {
        let Model {
            alignment_heads,
            head_size,
            ..
        } = *self.model;
        assert!((1..=MAX_TOKENS).contains(&tokens.len()));
        assert!(
            tokens
                .iter()
                .all(|&token| (token as usize) < self.model.vocabulary.size)
        );
        let [mut queries, mut keys] =
            [tokens.len(), self.heard].map(|rows| vec![0.0; alignment_heads * rows * head_size]);
        // SAFETY: a window has been encoded, the tokens and positions are in range, and the buffers
        // have a row of each head for each of them.
        let done = self.model.forward(&|| false, |engine| unsafe {
            inferna_whisper_attend(
                engine,
                tokens.as_ptr(),
                tokens.len() as i32,
                self.heard as i32,
                queries.as_mut_ptr(),
                keys.as_mut_ptr(),
            )
        });
        let attention = Attention {
            heads: alignment_heads,
            head_size,
            queries,
            keys,
        };
        done.then_some(attention).ok_or_else(failure)
    }
}
