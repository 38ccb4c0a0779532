//! What a model would take in memory, from the tensors in its file.

use std::path::Path;

use inferna_core::{Error, LoadOptions, Options, Result};
use inferna_llama::{Buffers, Footprint, GPU_RESERVE, Header};
use serde::Serialize;

/// The context that is estimated when none is named, unless the model's context length is smaller.
const USUAL_CONTEXT: u64 = 4096;

/// The memory that a model takes with one size of context. Sizes are in bytes.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct MemoryEstimate {
    /// The context, in tokens.
    pub n_ctx: usize,
    /// The model's tensors.
    pub weights: u64,
    /// The KV cache.
    pub cache: u64,
    /// Work space for one step.
    pub compute: u64,
    #[serde(skip)]
    pub(crate) footprint: Footprint,
    /// The output layer's weights, if they are the input's too, and so stay on the CPU as well.
    #[serde(skip)]
    tied: u64,
}

/// How to divide a model between a GPU and the CPU. Sizes are in bytes.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct GpuEstimate {
    /// The most whole layers that fit, as a value for [`LoadOptions::n_gpu_layers`].
    pub n_gpu_layers: usize,
    /// The model's layers, the output layer included.
    pub n_layers: usize,
    /// For a mixture of experts that does not fit, the [`LoadOptions::n_cpu_moe`] with which all
    /// its layers do. By default it is loaded so, since that is faster than with fewer layers.
    pub n_cpu_moe: Option<usize>,
    /// What the whole layers take on the GPU, with their KV cache and the work space.
    pub gpu: u64,
    /// What stays in main memory.
    pub cpu: u64,
}

impl MemoryEstimate {
    /// Reads the header of a GGUF file. [`models::resolve`](crate::models::resolve) finds one by
    /// name. The default context is the model's context length, up to 4,096 tokens.
    pub fn of(path: impl AsRef<Path>, options: &LoadOptions) -> Result<Self> {
        inferna_core::claim_process()?;
        options.validate()?;
        let others = [
            ("draft_model", options.draft_model.is_some()),
            ("lora", options.lora.is_some()),
            ("mmproj", options.mmproj.is_some()),
        ];
        if let Some((name, _)) = others.into_iter().find(|(_, set)| *set) {
            return Err(Error::argument(name, "is not part of an estimate"));
        }
        Self::of_header(&Header::read(path.as_ref())?, options)
    }

    pub(crate) fn of_header(header: &Header, options: &LoadOptions) -> Result<Self> {
        let trained = header.property("context_length");
        let trained = trained.and_then(serde_json::Value::as_u64);
        let usual = trained.unwrap_or(USUAL_CONTEXT).clamp(2, USUAL_CONTEXT);
        let n_ctx = options.n_ctx.unwrap_or(usual as usize);
        let buffers = Buffers::estimate(header, options, n_ctx)?;
        let mut tensors = header.tensors.iter().map(|(_, tensor)| tensor);
        let tied = tensors
            .find(|tensor| tensor.name == "token_embd.weight")
            .filter(|_| !header.has_tensor("output.weight"));
        Ok(Self {
            n_ctx,
            weights: header.weight_bytes(),
            cache: buffers.cache,
            compute: buffers.compute,
            footprint: Footprint::new(header, buffers, options),
            tied: tied.map_or(0, |tensor| tensor.size),
        })
    }

    /// Weights, KV cache and work space together.
    pub fn total(&self) -> u64 {
        self.weights + self.cache + self.compute
    }

    /// The layers that fit in a GPU with this much free memory, of which 512 MiB are left alone.
    pub fn on_gpu(&self, free: u64) -> GpuEstimate {
        let room = free.saturating_sub(GPU_RESERVE);
        let n_layers = self.footprint.n_layers();
        let whole = self.footprint.fit_whole_layers(room);
        let spilling = self.footprint.fit(&[room], None);
        let (n_gpu_layers, gpu) = (whole.n_gpu_layers(), whole.bytes.iter().sum());
        let twice = match n_gpu_layers {
            0 => 0,
            count if count < n_layers => self.tied + self.compute,
            _ => self.tied,
        };
        let last_spilled = spilling.cpu_experts.last();
        GpuEstimate {
            n_gpu_layers,
            n_layers,
            n_cpu_moe: last_spilled
                .filter(|_| spilling.n_gpu_layers() == n_layers)
                .map(|block| block + 1),
            gpu,
            cpu: (self.total() + twice).saturating_sub(gpu),
        }
    }
}
