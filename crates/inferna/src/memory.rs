//! What a model would take in memory, from the tensors in its file.

use std::path::Path;

use inferna_core::{Error, LoadOptions, Options, Result};
use inferna_llama::{Buffers, Header};
use serde::Serialize;

/// The context that is estimated when none is named, unless the model's context length is smaller.
const USUAL_CONTEXT: u64 = 4096;
/// What a GPU's driver takes for itself, or should be left for the display.
const GPU_RESERVE: u64 = 512 << 20;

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
    /// The weights of each layer, in the order in which they go to a GPU: the output layer, and
    /// then from the last to the first.
    #[serde(skip)]
    layers: Vec<u64>,
    /// The output layer's weights, if they are the input's too, and so stay on the CPU as well.
    #[serde(skip)]
    tied: u64,
}

/// How to divide a model between a GPU and the CPU. Sizes are in bytes.
#[derive(Debug, Clone, PartialEq, Eq, Serialize)]
#[non_exhaustive]
pub struct GpuEstimate {
    /// The most layers that fit, as a value for [`LoadOptions::n_gpu_layers`].
    pub n_gpu_layers: usize,
    /// The model's layers, the output layer included.
    pub n_layers: usize,
    /// What they take on the GPU, with their KV cache and the work space.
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

    fn of_header(header: &Header, options: &LoadOptions) -> Result<Self> {
        let number = |key| header.property(key).and_then(serde_json::Value::as_u64);
        let n_ctx = options.n_ctx.unwrap_or(
            number("context_length")
                .unwrap_or(USUAL_CONTEXT)
                .clamp(2, USUAL_CONTEXT) as usize,
        );
        let Buffers { cache, compute } = Buffers::estimate(header, options, n_ctx)?;
        let cpu_moe = options.effective().cpu_moe;
        let stays = |name: &str| cpu_moe && name.contains("_exps");
        let size = |prefix: &str| {
            let named = header
                .tensors
                .iter()
                .filter(|(_, tensor)| tensor.name.starts_with(prefix) && !stays(&tensor.name));
            named.map(|(_, tensor)| tensor.size).sum::<u64>()
        };
        let tied = if size("output.") == 0 {
            size("token_embd.")
        } else {
            0
        };
        let blocks = (0..number("block_count").unwrap_or(0))
            .rev()
            .map(|index| size(&format!("blk.{index}.")));
        let layers = std::iter::once(size("output") + tied)
            .chain(blocks)
            .collect();
        Ok(Self {
            n_ctx,
            weights: header.weight_bytes(),
            cache,
            compute,
            layers,
            tied,
        })
    }

    /// Weights, KV cache and work space together.
    pub fn total(&self) -> u64 {
        self.weights + self.cache + self.compute
    }

    /// The layers that fit in a GPU with this much free memory, of which 512 MiB are left alone.
    pub fn on_gpu(&self, free: u64) -> GpuEstimate {
        let n_layers = self.layers.len();
        let cache = |count: usize| self.cache * (count as u64 - 1) / (n_layers as u64 - 1).max(1);
        let needs =
            |count: usize| self.layers[..count].iter().sum::<u64>() + cache(count) + self.compute;
        match (1..=n_layers).rfind(|&count| needs(count) + GPU_RESERVE <= free) {
            Some(n_gpu_layers) => {
                let gpu = needs(n_gpu_layers);
                let shared = if n_gpu_layers < n_layers {
                    self.compute
                } else {
                    0
                };
                GpuEstimate {
                    n_gpu_layers,
                    n_layers,
                    gpu,
                    cpu: self.total() + self.tied + shared - gpu,
                }
            }
            None => GpuEstimate {
                n_gpu_layers: 0,
                n_layers,
                gpu: 0,
                cpu: self.total(),
            },
        }
    }
}

/// Puts on the GPUs the layers that fit in their free memory, unless the options give a number.
pub(crate) fn fit_layers(header: &Header, options: &LoadOptions) -> Result<LoadOptions> {
    let mut options = options.clone();
    if options.n_gpu_layers.is_none()
        && header.check_generates_text().is_ok()
        && let Some(room) = inferna_runtime::gpu_room(&options, GPU_RESERVE)?
    {
        let GpuEstimate {
            n_gpu_layers,
            n_layers,
            ..
        } = MemoryEstimate::of_header(header, &options)?.on_gpu(room + GPU_RESERVE);
        if n_gpu_layers < n_layers {
            tracing::warn!(
                target: inferna_backends::LOG_TARGET,
                "{n_gpu_layers} of {n_layers} layers fit in the GPU's free memory; the rest run on the CPU"
            );
            options.n_gpu_layers = Some(n_gpu_layers as i32);
        }
    }
    Ok(options)
}
