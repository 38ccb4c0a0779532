//! A loaded model's weights and vocabulary.

use std::ffi::c_void;
use std::ptr::{NonNull, null, null_mut};

use inferna_core::{Error, LoadOptions, Result, Token};
use inferna_kernels::Precision;
use inferna_runtime::{Compute, Placement, Threads, c_path, catch_panic, enter, owned};
use llama_cpp_sys_2 as sys;
use parking_lot::RwLock;
use serde_json::Value;

use crate::Header;
use crate::checksum::Checksum;
use crate::ffi::{inferna_device_name, inferna_free_model, inferna_load_model};
use crate::specials::Specials;

/// A model in memory, which any number of threads and contexts may read.
pub struct Model {
    raw: NonNull<sys::llama_model>,
    pub(crate) end_tokens: Vec<Token>,
    pub(crate) adds_space: bool,
    /// Made for the first long text.
    pub(crate) specials: std::sync::OnceLock<Option<Specials>>,
    checksum: Checksum,
    /// Guards llama.cpp's list of the adapters that are loaded for it, which contexts read.
    pub(crate) adapter_list: RwLock<()>,
    /// Whether it runs on our kernels.
    pub(crate) kernels: bool,
    repacked_bytes: usize,
    pub(crate) placement: Placement,
    /// The size of its table of positions, if it has one. It cannot run past that.
    pub(crate) learned_positions: Option<usize>,
    /// The longest sequence for its short factors, if it uses LongRoPE.
    pub(crate) short_rope: Option<usize>,
}

// SAFETY: llama.cpp changes nothing in a loaded model but its list of adapters, which has a lock.
unsafe impl Send for Model {}
// SAFETY: as above.
unsafe impl Sync for Model {}

/// A callback that is told the share of the weights that is loaded, and what it last returned.
type Progress<'a> = (&'a mut dyn FnMut(f32) -> Result<()>, Result<()>);

unsafe extern "C" fn report(share: f32, progress: *mut c_void) -> bool {
    // SAFETY: `Model::load` passes this pair, which outlives the load.
    let (on_progress, outcome) = unsafe { &mut *progress.cast::<Progress<'_>>() };
    *outcome = catch_panic(|| on_progress(share)).flatten();
    outcome.is_ok()
}

impl Model {
    /// As `load`, with no check of memory.
    pub(crate) fn load_weights(
        header: &Header,
        options: &LoadOptions,
        on_progress: &mut dyn FnMut(f32) -> Result<()>,
    ) -> Result<Self> {
        let gpus = inferna_runtime::check_devices(options)?;
        if options.n_gpu_layers != Some(0) {
            inferna_runtime::expect_gpu()?;
        }
        let kernels = inferna_runtime::uses_kernels(options.kernels)?;
        let generates = header.check_generates_text().is_ok();

        // SAFETY: these only return constants.
        let (mut params, most_devices, cpu) = unsafe {
            (
                sys::llama_model_default_params(),
                sys::llama_max_devices(),
                sys::ggml_backend_cpu_buffer_type(),
            )
        };
        let mut shares = options.tensor_split.clone().unwrap_or_default();
        shares.resize(most_devices, 0.0);
        if gpus > 0 {
            params.n_gpu_layers = options.n_gpu_layers.unwrap_or(-1);
            params.main_gpu = options.effective().main_gpu as i32;
            params.split_mode = usize::from(options.effective().split_mode) as _;
            params.tensor_split = shares.as_ptr();
        }
        let experts = c"\\.ffn_[a-z_]+exps".as_ptr();
        let overrides = [(experts, cpu), (null(), null_mut())]
            .map(|(pattern, buft)| sys::llama_model_tensor_buft_override { pattern, buft });
        if options.effective().cpu_moe {
            params.tensor_buft_overrides = overrides.as_ptr();
        }
        params.load_mode = match options.use_mmap {
            None => sys::LLAMA_LOAD_MODE_AUTO,
            Some(true) => sys::LLAMA_LOAD_MODE_MMAP,
            Some(false) => sys::LLAMA_LOAD_MODE_NONE,
        };
        let mut progress: Progress<'_> = (on_progress, Ok(()));
        params.progress_callback = Some(report);
        params.progress_callback_user_data = (&raw mut progress).cast();

        // A mapped file can be larger than memory, and a repacked copy cannot.
        let repack = kernels && header.bytes < inferna_runtime::available_memory() as u64 / 10 * 9;
        let precision = match generates {
            true => Precision::Coarse,
            false => Precision::Fine,
        };
        let open = || Self::open(header, &params);
        let (model, repacked_bytes) = match repack {
            // SAFETY: llama.cpp sets tensors from the mapped file, or from a buffer that it refills.
            true => unsafe { inferna_kernels::repacking(precision, open) },
            false => (open(), Some(0)),
        };
        let mut model = progress.1.and(model)?;
        model.kernels = kernels;
        model.repacked_bytes =
            repacked_bytes.ok_or_else(|| Error::Engine("repacking the weights panicked".into()))?;
        if gpus > 0 && params.n_gpu_layers != 0 {
            let layers = header.property("block_count").and_then(Value::as_i64);
            let all_layers = params.n_gpu_layers < 0 || layers < Some(params.n_gpu_layers.into());
            let cpu = !all_layers || options.effective().cpu_moe;
            model.placement = Placement::on(&model.gpu_names(), cpu)?;
        }
        model.refuse_other_loops(header)
    }

    /// A checksum of all its weights, which the first call reads from its files.
    pub fn checksum(&self) -> Result<u32> {
        self.checksum.get()
    }

    fn gpu_names(&self) -> Vec<String> {
        // SAFETY: the model is live, and the shim gives a C string or null.
        let names = (0..).map(|index| unsafe { owned(inferna_device_name(self.raw(), index)) });
        names.take_while(|name| !name.is_empty()).collect()
    }

    /// Starts the threads for one of its contexts.
    pub(crate) fn compute(&self, options: &LoadOptions) -> Result<Compute> {
        let threads = Threads::new(options.n_threads, options.effective().adaptive_threads);
        Compute::new(&self.placement, threads, self.kernels)
    }

    /// Loads only the vocabulary, which is enough to tokenize.
    pub fn load_vocabulary(header: &Header) -> Result<Self> {
        // SAFETY: it only returns constants.
        let mut params = unsafe { sys::llama_model_default_params() };
        params.vocab_only = true;
        Self::open(header, &params)
    }

    /// Loads the shapes of the weights, which is enough to lay out a context.
    pub(crate) fn load_shapes(header: &Header) -> Result<Self> {
        header.check_generates_text()?;
        // SAFETY: it only returns constants.
        let mut params = unsafe { sys::llama_model_default_params() };
        params.no_alloc = true;
        params.load_mode = sys::LLAMA_LOAD_MODE_NONE;
        params.n_gpu_layers = 0;
        Self::open(header, &params)
    }

    fn open(header: &Header, params: &sys::llama_model_params) -> Result<Self> {
        enter()?;
        let refuse = |reason: &str| {
            Error::InvalidModel(format!("cannot load {}: {reason}", header.path.display()))
        };
        let checksum = Checksum::of(header)?;
        // SAFETY: the path is a C string, and what `params` points to outlives the call.
        let raw = unsafe { inferna_load_model(c_path(&header.path)?.as_ptr(), params) };
        let mut model = Self {
            raw: NonNull::new(raw).ok_or_else(|| refuse(&inferna_runtime::take_error()))?,
            end_tokens: Vec::new(),
            adds_space: false,
            specials: Default::default(),
            checksum,
            adapter_list: RwLock::new(()),
            kernels: false,
            repacked_bytes: 0,
            placement: Placement::CPU,
            learned_positions: None,
            short_rope: None,
        };
        if !model.has_tokenizer() {
            return Err(refuse("it has no tokenizer"));
        }
        if header.has_tensor("position_embd.weight") {
            model.learned_positions = Some(model.n_ctx_train());
        }
        if header.has_tensor("rope_factors_long.weight") {
            let original = header.property("rope.scaling.original_context_length");
            let original = original.and_then(Value::as_u64);
            model.short_rope = Some(original.map_or(model.n_ctx_train(), |length| length as usize));
        }
        model.end_tokens = model.find_end_tokens();
        model.adds_space = model.puts_space_first();
        Ok(model)
    }

    /// Our loop generates from left to right, with a decoder alone.
    fn refuse_other_loops(self, header: &Header) -> Result<Self> {
        // SAFETY: the model is live.
        let other = unsafe {
            sys::llama_model_has_encoder(self.raw()) || sys::llama_model_is_diffusion(self.raw())
        };
        match other {
            false => Ok(self),
            true => Err(Error::InvalidModel(format!(
                "{} is an encoder-decoder or diffusion model ({}), which inferna cannot run",
                header.path.display(),
                header.architecture()
            ))),
        }
    }

    pub(crate) fn raw(&self) -> *mut sys::llama_model {
        self.raw.as_ptr()
    }

    /// The longest sequence that the model was trained on.
    pub fn n_ctx_train(&self) -> usize {
        // SAFETY: the model is live.
        unsafe { sys::llama_model_n_ctx_train(self.raw()) }.max(2) as usize
    }

    /// The longest sequence that it can run in a context of `cells`.
    pub fn max_len(&self, cells: usize) -> usize {
        cells.min(self.learned_positions.unwrap_or(cells))
    }

    /// Whether a sequence of this length takes LongRoPE's long factors.
    pub fn needs_long_rope(&self, len: usize) -> bool {
        self.short_rope.is_some_and(|short| len > short)
    }

    /// The length of the vectors that pass between its layers.
    pub fn width(&self) -> usize {
        // SAFETY: the model is live.
        unsafe { sys::llama_model_n_embd(self.raw()) as usize }
    }

    /// The size of the weights that may still be in the mapped file.
    pub(crate) fn mapped_bytes(&self) -> usize {
        // SAFETY: the model is live.
        let bytes = unsafe { sys::llama_model_size(self.raw()) } as usize;
        bytes.saturating_sub(self.repacked_bytes)
    }

    /// Whether the KV cache keeps every position, so that any prefix can be returned to.
    pub fn rolls_back(&self) -> bool {
        // SAFETY: the model is live.
        unsafe {
            !sys::llama_model_is_recurrent(self.raw())
                && !sys::llama_model_is_hybrid(self.raw())
                && sys::llama_model_n_swa(self.raw()) == 0
        }
    }
}

impl Drop for Model {
    fn drop(&mut self) {
        // SAFETY: contexts hold the model through an `Arc`, so none is left.
        unsafe { inferna_free_model(self.raw()) }
    }
}
