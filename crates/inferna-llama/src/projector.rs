//! The encoder that turns images and audio into embeddings, through llama.cpp's mtmd.

use std::ffi::c_char;
use std::ptr::NonNull;
use std::sync::Arc;

use inferna_core::{Error, LoadOptions, Result, Token};
use inferna_runtime::{Device, c_path, enter, receive_log, take_error};
use llama_cpp_sys_2 as sys;
use parking_lot::Mutex;

use crate::{Header, Model};

unsafe extern "C" {
    fn inferna_load_projector(
        path: *const c_char,
        model: *const sys::llama_model,
        params: &sys::mtmd_context_params,
    ) -> *mut sys::mtmd_context;
    fn inferna_survey_projector(
        path: *const c_char,
        params: &sys::mtmd_context_params,
        one_step_tokens: &mut i32,
    ) -> u64;
    fn inferna_split_media(
        projector: *const sys::mtmd_context,
        bitmap: *const sys::mtmd_bitmap,
        chunks: *mut sys::mtmd_input_chunks,
    ) -> i32;
    fn inferna_decode_media(
        projector: *mut sys::mtmd_context,
        context: *mut sys::llama_context,
        chunk: *const sys::mtmd_input_chunk,
        position: i32,
        slot: i32,
    ) -> i32;
}

/// A model's projector.
pub struct Projector {
    pub(crate) raw: NonNull<sys::mtmd_context>,
    /// Held while it encodes, which writes to it.
    encoding: Mutex<()>,
    /// Tells its weights and settings from any others.
    pub fingerprint: String,
    /// How much longer than broad an image may be. mtmd enlarges a thinner one until its short
    /// side fills a tile or a patch, whatever that costs.
    pub max_aspect: u32,
    _model: Arc<Model>,
}

// SAFETY: splitting only reads a projector, and encoding takes a lock.
unsafe impl Send for Projector {}
// SAFETY: as above.
unsafe impl Sync for Projector {}

/// Decoded media.
#[derive(Debug, Clone, Copy)]
#[allow(missing_docs)]
pub enum Signal<'a> {
    Picture {
        width: u32,
        height: u32,
        rgb: &'a [u8],
    },
    Sound(&'a [f32]),
}

/// One chunk of what an image or audio becomes in a prompt.
#[derive(Clone)]
pub enum InputChunk {
    /// The marks around and between its parts.
    Tokens(Vec<Token>),
    /// A part to encode.
    Chunk(Arc<Chunk>),
}

/// An image, a tile of one, or a stretch of audio, ready to be encoded.
pub struct Chunk {
    raw: NonNull<sys::mtmd_input_chunk>,
    projector: Arc<Projector>,
}

// SAFETY: a chunk is only read once it is made.
unsafe impl Send for Chunk {}
// SAFETY: as above.
unsafe impl Sync for Chunk {}

fn cuts_tiles(header: &Header) -> bool {
    header.text("clip.projector_type") == Some("idefics3")
}

/// The fewest and the most tokens of an image, where they are not left to mtmd.
type TokenLimits = [Option<usize>; 2];

fn token_limits(header: &Header, options: &LoadOptions) -> TokenLimits {
    // Without a size of its own, Idefics3 would cut a photograph into any number of tiles.
    let unbounded = cuts_tiles(header) && header.property("vision.preproc_image_size").is_none();
    let sixteen_tiles = options.image_min_tokens.unwrap_or(0).max(1024);
    [
        options.image_min_tokens.or(unbounded.then_some(1)),
        options
            .image_max_tokens
            .or(unbounded.then_some(sixteen_tiles)),
    ]
}

fn params(limits: TokenLimits) -> sys::mtmd_context_params {
    let [image_min_tokens, image_max_tokens] = limits.map(|limit| limit.map_or(-1, |n| n as i32));
    sys::mtmd_context_params {
        use_gpu: false,
        print_timings: false,
        warmup: false,
        image_min_tokens,
        image_max_tokens,
        // SAFETY: it only returns constants.
        ..unsafe { sys::mtmd_context_params_default() }
    }
}

/// What mtmd tells of a projector without loading it.
struct Survey {
    /// Its weights and, after a warm-up, its work space.
    bytes: u64,
    /// The most tokens of an image, if it has no fixed size and they must go in one step.
    one_step_tokens: Option<usize>,
}

fn survey(header: &Header, limits: TokenLimits, warmup: bool) -> Result<Survey> {
    // mtmd puts the log aside meanwhile, and does not bring it back after a failed assertion.
    static LOG: Mutex<()> = Mutex::new(());
    let path = c_path(&header.path)?;
    let params = sys::mtmd_context_params {
        warmup,
        ..params(limits)
    };
    let mut tokens = 0;
    let _log = LOG.lock();
    // SAFETY: the path is a C string, and the log's function lives for ever.
    let bytes = unsafe {
        let bytes = inferna_survey_projector(path.as_ptr(), &params, &mut tokens);
        sys::mtmd_log_set(Some(receive_log), std::ptr::null_mut());
        bytes
    };
    Ok(Survey {
        bytes,
        one_step_tokens: (tokens > 0).then_some(tokens as usize),
    })
}

/// Lower limits, if an image's attention is not causal and it might not fit in a batch.
fn fitted_to_batch(header: &Header, options: &LoadOptions) -> Result<Option<TokenLimits>> {
    /// Gemma 4's default, which is the only one that mtmd does not lower by itself.
    const USUAL_FEWEST: usize = 70;
    let batch = options.effective().n_batch;
    let most = survey(header, token_limits(header, options), false)?.one_step_tokens;
    if most.is_none_or(|most| most <= batch) {
        return Ok(None);
    }
    let reason =
        format!("this model reads an image in one step, of at most n_batch={batch} tokens");
    if options
        .image_min_tokens
        .is_some_and(|fewest| fewest > batch)
    {
        return Err(Error::argument("image_min_tokens", reason));
    }
    match options.image_max_tokens {
        Some(_) => tracing::warn!("{reason}; raise that to reach image_max_tokens"),
        None => tracing::info!("{reason}; raise that for more detail"),
    }
    // An image that is enlarged has each side rounded up, which needs room.
    let fewest = (batch < 4 * USUAL_FEWEST).then_some(batch.div_ceil(4));
    Ok(Some([options.image_min_tokens.or(fewest), Some(batch)]))
}

impl Projector {
    /// The bytes of its weights and work space, worked out without loading it.
    pub fn estimate(header: &Header, options: &LoadOptions) -> Result<u64> {
        let found = survey(header, token_limits(header, options), true)?;
        Ok(found.bytes.max(header.weight_bytes()))
    }

    /// Refuses a projector that was made for another model.
    pub fn load(model: Arc<Model>, header: &Header, options: &LoadOptions) -> Result<Self> {
        enter()?;
        let refuse = |why: &str| {
            Error::InvalidModel(format!(
                "cannot use {} as a projector: {why}",
                header.path.display()
            ))
        };
        if header.architecture() != "clip" {
            return Err(refuse("it is not an mmproj file"));
        }
        let fitted = fitted_to_batch(header, options)?;
        let limits = fitted.unwrap_or_else(|| token_limits(header, options));
        let max_aspect = if cuts_tiles(header) { 16 } else { 200 };
        let gpu = model.offload.gpus.first();
        let params = sys::mtmd_context_params {
            use_gpu: gpu.is_some(),
            device: gpu.map_or(std::ptr::null_mut(), Device::raw),
            ..params(limits)
        };
        let fingerprint = format!("{} {limits:?}", header.fingerprint()?);
        // SAFETY: the path is a C string, and we keep the model alive.
        let raw =
            unsafe { inferna_load_projector(c_path(&header.path)?.as_ptr(), model.raw(), &params) };
        let raw = NonNull::new(raw).ok_or_else(|| refuse(&take_error()))?;
        Ok(Self {
            raw,
            encoding: Mutex::new(()),
            fingerprint,
            // One row of patches must fit too.
            max_aspect: fitted
                .and_then(|[_, most]| most)
                .map_or(max_aspect, |most| max_aspect.min(most as u32)),
            _model: model,
        })
    }

    /// Whether it takes images.
    pub fn sees(&self) -> bool {
        // SAFETY: the projector is live.
        unsafe { sys::mtmd_support_vision(self.raw.as_ptr()) }
    }

    /// The rate at which it takes audio, if it does.
    pub fn sample_rate(&self) -> Option<u32> {
        // SAFETY: the projector is live.
        unsafe {
            let hears = sys::mtmd_support_audio(self.raw.as_ptr());
            hears.then(|| {
                sys::mtmd_get_audio_sample_rate(self.raw.as_ptr())
                    .try_into()
                    .ok()
            })?
        }
    }

    /// Resizes and divides media as the model expects.
    pub fn split(self: &Arc<Self>, signal: Signal<'_>) -> Result<Vec<InputChunk>> {
        enter()?;
        // SAFETY: the data has the size that is stated, and is copied. Chunks are read below their
        // count, and copied before their list is freed.
        unsafe {
            let (name, bitmap) = match signal {
                Signal::Picture { width, height, rgb } => {
                    assert_eq!(rgb.len(), 3 * width as usize * height as usize);
                    ("image", sys::mtmd_bitmap_init(width, height, rgb.as_ptr()))
                }
                Signal::Sound(samples) => (
                    "audio",
                    sys::mtmd_bitmap_init_from_audio(samples.len(), samples.as_ptr()),
                ),
            };
            let chunks = sys::mtmd_input_chunks_init();
            let status = inferna_split_media(self.raw.as_ptr(), bitmap, chunks);
            let stretch = |index| {
                let chunk = sys::mtmd_input_chunks_get(chunks, index);
                if sys::mtmd_input_chunk_get_type(chunk) != sys::MTMD_INPUT_CHUNK_TYPE_TEXT {
                    let raw =
                        NonNull::new(sys::mtmd_input_chunk_copy(chunk)).expect("a copy is made");
                    return InputChunk::Chunk(Arc::new(Chunk {
                        raw,
                        projector: self.clone(),
                    }));
                }
                let mut count = 0;
                let tokens = sys::mtmd_input_chunk_get_tokens_text(chunk, &mut count);
                InputChunk::Tokens((0..count).map(|i| *tokens.add(i) as Token).collect())
            };
            let stretches = (0..sys::mtmd_input_chunks_size(chunks))
                .map(stretch)
                .collect();
            sys::mtmd_input_chunks_free(chunks);
            sys::mtmd_bitmap_free(bitmap);
            match status {
                0 => Ok(stretches),
                _ => Err(Error::argument(
                    name,
                    format!("does not suit this model: {}", take_error()),
                )),
            }
        }
    }
}

impl Drop for Projector {
    fn drop(&mut self) {
        // SAFETY: the projector is ours, and its chunks hold it, so none is left.
        unsafe { sys::mtmd_free(self.raw.as_ptr()) }
    }
}

impl Chunk {
    /// The cells that it takes.
    pub fn cells(&self) -> usize {
        // SAFETY: the chunk is live.
        unsafe { sys::mtmd_input_chunk_get_n_tokens(self.raw.as_ptr()) }
    }

    /// The positions that it takes. A model with two-dimensional positions needs fewer than cells.
    pub(crate) fn positions(&self) -> usize {
        // SAFETY: the chunk is live.
        unsafe { sys::mtmd_input_chunk_get_n_pos(self.raw.as_ptr()) as usize }
    }

    /// Whether its cells all see each other, and so must fit in one step.
    pub fn is_indivisible(&self) -> bool {
        // SAFETY: both are live.
        unsafe { sys::mtmd_decode_use_non_causal(self.projector.raw.as_ptr(), self.raw.as_ptr()) }
    }

    /// # Safety
    /// `context` is live, is of the projector's model, and has this slot.
    pub(crate) unsafe fn decode(
        &self,
        context: *mut sys::llama_context,
        position: usize,
        slot: i32,
    ) -> i32 {
        let _alone = self.projector.encoding.lock();
        // SAFETY: the caller's promise.
        unsafe {
            inferna_decode_media(
                self.projector.raw.as_ptr(),
                context,
                self.raw.as_ptr(),
                position as i32,
                slot,
            )
        }
    }
}

impl Drop for Chunk {
    fn drop(&mut self) {
        // SAFETY: the chunk is our own copy.
        unsafe { sys::mtmd_input_chunk_free(self.raw.as_ptr()) }
    }
}
