use std::path::PathBuf;

use serde::{Deserialize, Serialize};

use crate::{Error, OptionValue, Result, ValueType};

word_enum! {
    /// The number format of the KV cache.
    #[derive(Default)]
    CacheType {
        /// 32-bit floats.
        F32 = "f32",
        /// 16-bit floats.
        #[default]
        F16 = "f16",
        /// 16-bit brain floats.
        Bf16 = "bf16",
        /// About half the size of `F16`.
        Q8_0 = "q8_0",
        /// About a quarter of the size of `F16`, at a cost in quality.
        Q4_0 = "q4_0",
    }
}

word_enum! {
    /// How rotary position embeddings (RoPE) are stretched over a longer context.
    RopeScaling {
        /// They are not.
        None = "none",
        /// Position interpolation: every frequency is divided alike.
        Linear = "linear",
        /// YaRN, which divides only the low frequencies, and sharpens attention.
        Yarn = "yarn",
    }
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

impl OptionValue for SplitMode {
    fn value_type() -> ValueType {
        ValueType::Integer
    }
}

load_options! {
    /// How to load a text model.
    LoadOptions where check {
        /// Fixes the context size, which all requests share, at this many tokens. By default the KV
        /// cache starts small and grows up to the model's context length, as `rope_scale` stretches it.
        #[option(range(2.0, 16_777_216.0), flags(&["-c", "--ctx-size"]))]
        n_ctx: usize,
        /// The most tokens in one forward pass. A model that leaves 8 GiB of a GPU free takes 2048
        /// unless this or `n_ctx` is set.
        #[option(range(1.0, 16_384.0), flags(&["-b", "--batch-size"]))]
        n_batch: usize = 512,
        /// The most requests in one batch. By default 32, or 8 for recurrent and sliding-window
        /// models.
        #[option(range(1.0, 256.0), flags(&["-np"]))]
        n_parallel: usize,
        /// The most requests that may wait for a place in the batch.
        #[option(range(1.0, 16_777_216.0))]
        max_queue: usize = 1024,
        /// Layers to offload to the GPU, where there is one; -1 is all. By default, as many as fit.
        #[option(at_least(-1.0), flags(&["-ngl", "--gpu-layers"]))]
        n_gpu_layers: i32,
        /// The GPU that takes the whole model when it is not split.
        main_gpu: usize = 0,
        /// How GPUs divide the model: 0 not at all, 1 by layers, 2 by rows, 3 by tensors.
        split_mode: SplitMode = SplitMode::Layer,
        /// Each GPU's share of the model.
        #[option(at_least(0.0))]
        tensor_split: Vec<f32>,
        /// Keeps the expert weights of a mixture of experts (MoE) on the CPU.
        cpu_moe: bool = false,
        /// Keeps the experts of at least this many layers, from the first, on the CPU.
        n_cpu_moe: usize = 0,
        /// The number format of the KV cache. A quantized one needs flash attention.
        cache_type: CacheType = CacheType::F16,
        /// Turns flash attention on or off. By default it is on where it is supported.
        flash_attn: bool,
        /// How RoPE is stretched by `rope_scale`. By default as the model says, or else linear.
        rope_scaling: RopeScaling,
        /// Stretches RoPE, and with it the context length, by this factor. It replaces the model's.
        #[option(range(1.0, 1024.0))]
        rope_scale: f32,
        /// The inverse of `rope_scale`, which it may replace.
        #[option(range(0.001, 1.0))]
        rope_freq_scale: f32,
        /// Replaces the model's base of RoPE's frequencies (theta).
        #[option(range(2.0, 1e10))]
        rope_freq_base: f32,
        /// The context length that YaRN stretches. By default, the model's own before any scaling.
        #[option(range(2.0, 16_777_216.0))]
        yarn_orig_ctx: usize,
        /// How far YaRN spares the high frequencies, from 0 (linear scaling) to the usual 1.
        #[option(range(0.0, 1.0))]
        yarn_ext_factor: f32,
        /// Multiplies the scale that YaRN gives to queries and keys.
        #[option(above(0.0), at_most(16.0))]
        yarn_attn_factor: f32,
        /// YaRN spares a frequency that turns more often than this in the original context. Usually 32.
        #[option(above(0.0), at_most(1e6))]
        yarn_beta_fast: f32,
        /// YaRN divides in full a frequency that turns less often than this. Usually 1.
        #[option(above(0.0), at_most(1e6))]
        yarn_beta_slow: f32,
        /// Whether to map the file or read it. By default it is mapped. Set to true, it also lets
        /// a model that is larger than memory run from disk.
        #[option(flags(&["--mmap"]))]
        use_mmap: bool,
        /// Replaces the model's chat template by a built-in one's name or by Jinja source.
        template: String,
        /// Prefix caching: whether requests reuse the KV cache of each other's prompts.
        prefix_cache: bool = true,
        /// Memory for cached prefixes that are swapped out of the KV cache, in MiB. The default is
        /// a quarter of free memory, up to 2048.
        #[option(range(0.0, 16_777_216.0))]
        prefix_cache_mb: usize,
        /// Speculative decoding with drafts from n-grams in the text, where that pays.
        speculate: bool = true,
        /// A smaller model with the same vocabulary, for speculative decoding where that pays.
        #[option(flags(&["-md"]))]
        draft_model: PathBuf,
        /// GGUF files of LoRA adapters to load. Each is named for its file, without the extension.
        #[option(one_or_more)]
        lora: Vec<PathBuf>,
        /// The multimodal projector, for images and audio. By default it is found beside the model.
        mmproj: PathBuf,
        /// Enlarges an image to about this many tokens, where the model takes any size.
        #[option(range(1.0, 32_768.0))]
        image_min_tokens: usize,
        /// Shrinks an image to about this many tokens, where the model takes any size.
        #[option(range(1.0, 32_768.0))]
        image_max_tokens: usize,
        /// How many whole responses to cache, for requests that have a seed or do not sample.
        cache_size: usize = 0,
        /// Caches those responses in this file, with no limit, in place of memory.
        cache_file: PathBuf,
        /// Seconds for which a cached response is good. By default it does not expire.
        #[option(above(0.0))]
        cache_ttl: f32,
    }
}

impl LoadOptions {
    /// The same options, with RoPE as the model has it.
    #[doc(hidden)]
    #[must_use]
    pub fn without_rope(self) -> Self {
        Self {
            rope_scaling: None,
            rope_scale: None,
            rope_freq_scale: None,
            rope_freq_base: None,
            yarn_orig_ctx: None,
            yarn_ext_factor: None,
            yarn_attn_factor: None,
            yarn_beta_fast: None,
            yarn_beta_slow: None,
            ..self
        }
    }

    fn check(&self) -> Result<()> {
        if self.image_max_tokens.is_some() && self.image_max_tokens < self.image_min_tokens {
            let reason = "must be at least image_min_tokens";
            return Err(Error::argument("image_max_tokens", reason));
        }
        if let Some(shares) = &self.tensor_split
            && !shares.iter().sum::<f32>().is_normal()
        {
            let reason = "needs a share above 0, and none that is infinite";
            return Err(Error::argument("tensor_split", reason));
        }
        if self.cache_file.is_some() && self.cache_size > Some(0) {
            let reason = "cannot be used with cache_file, which keeps every response";
            return Err(Error::argument("cache_size", reason));
        }
        if self.rope_scale.is_some() && self.rope_freq_scale.is_some() {
            let reason = "is the inverse of rope_scale; give only one of them";
            return Err(Error::argument("rope_freq_scale", reason));
        }
        let quantized = matches!(self.cache_type, Some(CacheType::Q8_0 | CacheType::Q4_0));
        if quantized && self.flash_attn == Some(false) {
            let reason = "a quantized KV cache needs flash_attn";
            return Err(Error::argument("cache_type", reason));
        }
        Ok(())
    }
}
