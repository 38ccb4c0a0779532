//! A loaded model's weights and vocabulary.

use std::collections::BTreeMap;
use std::ffi::{CString, c_void};
use std::ptr::{NonNull, null, null_mut};

use inferna_core::{Error, LoadOptions, Result, Rollback, Token};
use inferna_kernels::{InstructionSet, Precision, Repack};
use inferna_runtime::{Compute, Device, Placement, Threads, c_path, catch_panic, enter, owned};
use llama_cpp_sys_2 as sys;
use parking_lot::RwLock;

use crate::checksum::Checksum;
use crate::ffi::{inferna_free_model, inferna_load_model, inferna_tensor_use};
use crate::fit::EXPERTS;
use crate::rope::TrainedRope;
use crate::specials::Specials;
use crate::{Header, Offload};

/// A model in memory, which any number of threads and contexts may read.
pub struct Model {
    raw: NonNull<sys::llama_model>,
    pub(crate) end_tokens: Vec<Token>,
    pub(crate) adds_space: bool,
    pub(crate) spacing: Option<crate::spacing::Spacing>,
    /// Made for the first long text.
    pub(crate) specials: std::sync::OnceLock<Option<Specials>>,
    checksum: Checksum,
    /// Guards llama.cpp's list of the adapters that are loaded for it, which contexts read.
    pub(crate) adapter_list: RwLock<()>,
    /// What our kernels run on, if it uses them.
    pub(crate) kernels: Option<InstructionSet>,
    repacked_bytes: usize,
    pub(crate) offload: Offload,
    /// The size of its table of positions, if it has one. It cannot run past that.
    pub(crate) learned_positions: Option<usize>,
    /// The longest sequence for its short factors, if it uses LongRoPE.
    pub(crate) short_rope: Option<usize>,
    pub(crate) rope: TrainedRope,
    rollback: Rollback,
}

// SAFETY: llama.cpp changes nothing in a loaded model that we read, but its list of adapters,
// which has a lock.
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

/// The system can drop a mapped file's pages and read them again, but not a repacked copy's. So a
/// model that nearly fills memory is repacked in part. One that does not fit keeps its experts
/// mapped, where the least used of them make way.
fn within_memory(all: Repack, bytes: u64, free: usize) -> Repack {
    match bytes < free as u64 / 10 * 9 {
        true => all,
        false => Repack {
            most_bytes: free / 4 * 3,
            experts: bytes < free as u64,
            ..all
        },
    }
}

/// Where experts stay on the CPU. In a GPU's host buffer they are not repacked, so that the GPU can
/// borrow them for a large batch.
fn host_buffer(offload: &Offload) -> sys::ggml_backend_buffer_type_t {
    // SAFETY: both only look a buffer type up.
    unsafe {
        let host = |gpu: &Device| NonNull::new(sys::ggml_backend_dev_host_buffer_type(gpu.raw()));
        let host = offload.gpus.first().and_then(host);
        host.map_or_else(|| sys::ggml_backend_cpu_buffer_type(), NonNull::as_ptr)
    }
}

impl Model {
    /// As `load`, with no check of memory.
    pub(crate) fn load_weights(
        header: &Header,
        options: &LoadOptions,
        offload: Offload,
        on_progress: &mut dyn FnMut(f32) -> Result<()>,
    ) -> Result<Self> {
        let kernels = inferna_runtime::uses_kernels(options.kernels)?;
        let precision = match header.check_generates_text() {
            Ok(()) => Precision::Coarse,
            Err(_) => Precision::Fine,
        };
        let (bytes, free) = (
            offload.host_bytes(header),
            inferna_runtime::available_memory(),
        );
        let repack = kernels.map(|set| within_memory(Repack::all(set, precision), bytes, free));

        // SAFETY: these only return constants.
        let (mut params, most_devices) =
            unsafe { (sys::llama_model_default_params(), sys::llama_max_devices()) };
        let mut devices = Vec::from_iter(offload.gpus.iter().map(Device::raw).chain([null_mut()]));
        params.devices = devices.as_mut_ptr();
        let mut shares = offload.shares.clone().unwrap_or_default();
        shares.resize(most_devices, 0.0);
        params.n_gpu_layers = 0;
        if !offload.gpus.is_empty() {
            params.n_gpu_layers = offload.layers.map_or(-1, |count| count as i32);
            params.split_mode = usize::from(options.effective().split_mode) as _;
            params.tensor_split = shares.as_ptr();
        }
        // Otherwise the layers on the CPU go in a GPU's host buffers, which come before ours.
        params.no_host = repack.is_some();
        let blocks = Vec::from_iter(offload.cpu_experts.iter().map(usize::to_string));
        let experts = CString::new(format!(r"^blk\.({})\..*{EXPERTS}", blocks.join("|")))
            .expect("it has no NUL");
        let overrides = [
            (experts.as_ptr(), host_buffer(&offload)),
            (null(), null_mut()),
        ]
        .map(|(pattern, buft)| sys::llama_model_tensor_buft_override { pattern, buft });
        if !blocks.is_empty() {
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

        let open = || Self::open(header, &params);
        let (model, repacked_bytes) = match repack {
            // SAFETY: llama.cpp sets tensors from the mapped file, or from a buffer that it refills.
            Some(repack) => unsafe { inferna_kernels::repacking(repack, open) },
            None => (open(), Some(0)),
        };
        let mut model = progress.1.and(model)?;
        model.kernels = kernels;
        model.repacked_bytes =
            repacked_bytes.ok_or_else(|| Error::Engine("repacking the weights panicked".into()))?;
        model.offload = offload;
        model.refuse_other_loops(header)
    }

    /// A checksum of all its weights, which the first call reads from its files.
    pub fn checksum(&self) -> Result<u32> {
        self.checksum.get()
    }

    /// How it is divided among devices.
    pub fn offload(&self) -> &Offload {
        &self.offload
    }

    /// The bytes of weights that decoding one token reads, by the name of their device.
    pub fn bytes_per_token(&self) -> BTreeMap<String, u64> {
        let (mut found, mut bytes) = (BTreeMap::new(), 0);
        for index in 0.. {
            // SAFETY: the model is live, and the shim gives a C string or null.
            match unsafe { owned(inferna_tensor_use(self.raw(), index, &mut bytes)) } {
                device if device.is_empty() => break,
                device => *found.entry(device).or_default() += bytes,
            }
        }
        found
    }

    /// Starts the threads for one of its contexts.
    pub(crate) fn compute(&self, options: &LoadOptions) -> Result<Compute> {
        let threads = Threads::new(options.n_threads, options.effective().adaptive_threads);
        let placement = Placement::on(&self.offload.gpus, !self.offload.is_whole());
        Compute::new(&placement, threads, self.kernels)
    }

    /// Loads only the vocabulary, which is enough to tokenize.
    pub fn load_vocabulary(header: &Header) -> Result<Self> {
        // SAFETY: it only returns constants.
        let mut params = unsafe { sys::llama_model_default_params() };
        params.vocab_only = true;
        Self::open_on_cpu(header, params)
    }

    /// Loads the shapes of the weights, which is enough to lay out a context.
    pub(crate) fn load_shapes(header: &Header) -> Result<Self> {
        header.check_generates_text()?;
        Self::open_shapes(header)
    }

    /// Whether llama.cpp takes the file's settings and tensors. It reads no weights.
    pub fn check_loads(header: &Header) -> Result<()> {
        Self::open_shapes(header).map(drop)
    }

    fn open_shapes(header: &Header) -> Result<Self> {
        // SAFETY: it only returns constants.
        let mut params = unsafe { sys::llama_model_default_params() };
        params.no_alloc = true;
        params.load_mode = sys::LLAMA_LOAD_MODE_NONE;
        params.n_gpu_layers = 0;
        Self::open_on_cpu(header, params)
    }

    /// Given no list of devices, llama.cpp would start every GPU.
    fn open_on_cpu(header: &Header, mut params: sys::llama_model_params) -> Result<Self> {
        let mut devices = [null_mut()];
        params.devices = devices.as_mut_ptr();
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
            spacing: None,
            specials: Default::default(),
            checksum,
            adapter_list: RwLock::new(()),
            kernels: None,
            repacked_bytes: 0,
            offload: Offload::default(),
            learned_positions: None,
            short_rope: None,
            rope: TrainedRope::default(),
            rollback: Rollback::Nowhere,
        };
        if !model.has_tokenizer() {
            return Err(refuse("it has no tokenizer"));
        }
        // SAFETY: the model is live.
        let (length, rotation) = unsafe {
            (
                sys::llama_model_n_ctx_train(model.raw()),
                sys::llama_model_rope_type(model.raw()),
            )
        };
        model.rope = TrainedRope::read(
            header,
            length.max(2) as usize,
            rotation != sys::LLAMA_ROPE_TYPE_NONE,
        );
        model.short_rope = model.rope.short_length();
        if header.has_tensor("position_embd.weight") {
            model.learned_positions = Some(model.n_ctx_train());
        }
        model.rollback = model.find_rollback(header);
        model.end_tokens = model.find_end_tokens();
        model.adds_space = model.puts_space_first();
        model.spacing = model.read_spacing(header);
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
        // llama.cpp overwrites its own figure when it makes a context with YaRN.
        self.rope.length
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
        self.rollback == Rollback::Anywhere
    }

    /// How far its KV cache can go back.
    pub fn rollback(&self) -> Rollback {
        self.rollback
    }

    fn find_rollback(&self, header: &Header) -> Rollback {
        // SAFETY: the model is live.
        let (recurrent, windowed) = unsafe {
            (
                sys::llama_model_is_recurrent(self.raw()) || sys::llama_model_is_hybrid(self.raw()),
                sys::llama_model_n_swa(self.raw()) > 0,
            )
        };
        match (recurrent, windowed) {
            // Its cache is compressed, though llama.cpp calls it neither.
            _ if header.architecture() == "deepseek4" => Rollback::Nowhere,
            (false, false) => Rollback::Anywhere,
            (false, true) => Rollback::LastStep,
            (true, false) => Rollback::Fork,
            // A window cannot reuse the cells that it shares with a fork.
            (true, true) => Rollback::Nowhere,
        }
    }
}

impl Drop for Model {
    fn drop(&mut self) {
        // SAFETY: contexts hold the model through an `Arc`, so none is left.
        unsafe { inferna_free_model(self.raw()) }
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_model_that_nearly_fills_memory_is_repacked_in_part() {
        let all = Repack::all(InstructionSet::all()[0], Precision::Coarse);
        let plan = |bytes| {
            let repack = within_memory(all, bytes, 1000);
            (repack.most_bytes, repack.experts)
        };
        assert_eq!(plan(899), (usize::MAX, true));
        assert_eq!(plan(900), (750, true));
        assert_eq!(plan(1000), (750, false));
    }
}
