use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use super::require;
use crate::{Error, Result};

/// The number format of the attention cache.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "lowercase")]
#[non_exhaustive]
pub enum CacheType {
    /// 32-bit floats.
    F32,
    /// 16-bit floats.
    #[default]
    F16,
    /// 16-bit brain floats.
    Bf16,
    /// About half the size of `F16`.
    Q8_0,
    /// About a quarter of the size of `F16`, at a cost in quality.
    Q4_0,
}

/// How a model is divided among GPUs.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Serialize, Deserialize)]
#[serde(try_from = "usize", into = "usize")]
#[non_exhaustive]
pub enum SplitMode {
    /// Only `main_gpu` is used.
    None = 0,
    /// Each GPU takes whole layers.
    #[default]
    Layer = 1,
    /// Weights are divided by rows, which few back ends can do.
    Row = 2,
    /// Tensor parallelism.
    Tensor = 3,
}

impl TryFrom<usize> for SplitMode {
    type Error = &'static str;

    fn try_from(number: usize) -> Result<Self, Self::Error> {
        let modes = [Self::None, Self::Layer, Self::Row, Self::Tensor];
        let mode = modes.get(number).copied();
        mode.ok_or("must be 0 (one GPU), 1 (layers), 2 (rows) or 3 (tensors)")
    }
}

impl From<SplitMode> for usize {
    fn from(mode: SplitMode) -> Self {
        mode as usize
    }
}

options! {
    /// How to load a model.
    LoadOptions {
        /// Fixes the context, which all requests share, at this many tokens. By default it
        /// starts small and grows up to the model's window.
        n_ctx: usize,
        /// The most tokens in one step. Default 512.
        n_batch: usize,
        /// The most CPU threads. The default is the least of physical cores, affinity mask and quota.
        n_threads: usize,
        /// Whether to use fewer threads while other programs keep the CPU busy. Default true.
        adaptive_threads: bool,
        /// The most requests in one batch. Default 32, or 8 for recurrent and sliding-window models.
        n_parallel: usize,
        /// The most requests that may wait for a place in the batch. Default 1024.
        max_queue: usize,
        /// Layers to put on the GPU, where there is one; -1 is all. By default, as many as fit.
        n_gpu_layers: i32,
        /// The GPU that takes the whole model when `split_mode` is `None`.
        main_gpu: usize,
        /// How to divide the model among GPUs.
        split_mode: SplitMode,
        /// Each GPU's share of the model.
        tensor_split: Vec<f32>,
        /// Keeps a mixture of experts' expert weights on the CPU.
        cpu_moe: bool,
        /// The number format of the attention cache.
        cache_type: CacheType,
        /// Turns flash attention on or off. By default it is on where it is supported.
        flash_attn: bool,
        /// Whether to use inferna's CPU kernels in place of ggml's. By default they are used on
        /// every x86-64 CPU with AVX2.
        kernels: bool,
        /// Whether to map the file or read it. By default it is mapped. Set to true, it also lets
        /// a model that is larger than memory run from disk.
        use_mmap: bool,
        /// Replaces the model's chat template by a built-in one's name or by Jinja source.
        template: String,
        /// Whether requests reuse each other's prompts. Default true.
        prefix_cache: bool,
        /// Memory for prompts kept outside the context, in MiB. The default is a quarter of
        /// free memory, up to 2048.
        prefix_cache_mb: usize,
        /// Whether to draft tokens from repeats in the text, where that pays. Default true.
        speculate: bool,
        /// A smaller model with the same vocabulary, to draft tokens where that pays.
        draft_model: PathBuf,
        /// GGUF files of LoRA adapters to load. Each is named for its file, without the extension.
        lora: Vec<PathBuf>,
        /// The projector of a model that sees or hears. By default it is found beside the model.
        mmproj: PathBuf,
        /// Enlarges a picture to about this many tokens, where the model takes any size.
        image_min_tokens: usize,
        /// Shrinks a picture to about this many tokens, where the model takes any size.
        image_max_tokens: usize,
        /// How many whole replies to remember, for requests with a seed. Default 0.
        cache_size: usize,
        /// Seconds for which a remembered reply is good. By default it does not expire.
        cache_ttl: f32,
    }
}

impl LoadOptions {
    fn check(&self) -> Result<()> {
        for (name, value, least, most) in [
            ("n_ctx", self.n_ctx, 2, 1 << 24),
            ("n_batch", self.n_batch, 1, 1 << 14),
            ("n_threads", self.n_threads, 1, 512),
            ("n_parallel", self.n_parallel, 1, 256),
            ("max_queue", self.max_queue, 1, 1 << 24),
            ("prefix_cache_mb", self.prefix_cache_mb, 0, 1 << 24),
            ("image_min_tokens", self.image_min_tokens, 1, 1 << 15),
            (
                "image_max_tokens",
                self.image_max_tokens,
                self.image_min_tokens.unwrap_or(1),
                1 << 15,
            ),
        ] {
            let rule = format!("from {least} to {most}");
            require(name, value, |n| (least..=most).contains(&n), &rule)?;
        }
        require("n_gpu_layers", self.n_gpu_layers, |n| n >= -1, "-1 or more")?;
        require("cache_ttl", self.cache_ttl, |s| s > 0.0, "above 0")?;
        if let Some(shares) = &self.tensor_split {
            let valid = shares
                .iter()
                .all(|share| share.is_finite() && *share >= 0.0);
            if !valid || shares.iter().all(|share| *share == 0.0) {
                let reason = "needs a share above 0, and none that is negative";
                return Err(Error::argument("tensor_split", reason));
            }
        }
        let quantised = matches!(self.cache_type, Some(CacheType::Q8_0 | CacheType::Q4_0));
        if quantised && self.flash_attn == Some(false) {
            let reason = "a quantised cache needs flash_attn";
            return Err(Error::argument("cache_type", reason));
        }
        Ok(())
    }
}
