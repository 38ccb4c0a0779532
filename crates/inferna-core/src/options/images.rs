use std::collections::BTreeMap;
use std::path::PathBuf;

use super::samplers::{Names, SAMPLE_METHODS, SCHEDULERS};
use crate::{Error, Result};

/// The types that a diffusion model's weights can be given.
pub const WEIGHT_TYPES: &[&str] = &[
    "f32", "f16", "bf16", "q8_0", "q5_1", "q5_0", "q4_1", "q4_0", "q6_k", "q5_k", "q4_k", "q3_k",
    "q2_k",
];

/// Leaves room to add the index of each image in a batch.
const SEED_LIMIT: i64 = 1 << 62;

options! {
    /// How to generate an image or a video. What is left unset suits the model.
    DrawOptions where check {
        /// What the image should not show. It needs a `cfg_scale` other than 1.
        #[option(flags(&["-n"]))]
        negative_prompt: String,
        /// Pixels across.
        #[option(range(1.0, 8192.0), flags(&["-W"]))]
        width: u32,
        /// Pixels down.
        #[option(range(1.0, 8192.0), flags(&["-H"]))]
        height: u32,
        /// Denoising steps.
        #[option(range(1.0, 1000.0), aliases(&["num_inference_steps"]), flags(&["--steps"]))]
        sample_steps: u32,
        /// Classifier-free guidance: how closely to follow the prompt. At 1 a step takes half the
        /// time.
        #[option(range(0.0, 100.0), aliases(&["true_cfg_scale"]))]
        cfg_scale: f32,
        /// The distilled guidance of a model that has it built in, such as FLUX dev.
        #[option(range(0.0, 100.0))]
        guidance: f32,
        /// As in diffusers: `guidance` for a model that has that, and otherwise `cfg_scale`, with 0
        /// for none.
        #[option(range(0.0, 99.0))]
        guidance_scale: f32,
        /// How closely a model that edits or inpaints follows its image.
        #[option(range(0.0, 100.0), aliases(&["image_guidance_scale"]))]
        image_cfg_scale: f32,
        /// Shifts the schedule of a flow model, such as SD3 or Wan. FLUX takes the logarithm.
        #[option(range(0.0, 100.0))]
        flow_shift: f32,
        /// Seeds the noise. Each further image of a batch adds one. By default, or at -1, the seed
        /// is random.
        #[option(at_least(-1.0), flags(&["-s"]))]
        seed: i64,
        /// How many images to generate.
        #[option(range(1.0, 64.0), aliases(&["num_images_per_prompt"]), flags(&["-b"]))]
        batch_count: u32,
        /// The sampler, also by AUTOMATIC1111's or ComfyUI's name for it.
        #[option(one_of(SAMPLE_METHODS), or_else(|name| Names::sampler(name).is_some()), flags(&["--sampler", "--sampling-method"]))]
        sample_method: String,
        /// The noise schedule, also by those programs' names.
        #[option(one_of(SCHEDULERS), or_else(|name| Names::SCHEDULES.find(name).is_some() || Names::is_automatic(name)))]
        scheduler: String,
        /// Whose noise a seed gives. The default, `cuda`, is PyTorch's on a GPU.
        #[option(one_of(&["cuda", "cpu", "std_default"]), or_else(|name| Names::GENERATORS.find(name).is_some()))]
        rng: String,
        /// How much noise a sampler adds at each step, for those that add any.
        #[option(range(0.0, 100.0))]
        eta: f32,
        /// Takes the prompt from this layer of CLIP, counted from the last, which is 1.
        #[option(range(1.0, 12.0))]
        clip_skip: u32,
        /// Denoising strength: how far to go from `init_image`. At 1 nothing of it is left.
        #[option(above(0.0), at_most(1.0))]
        strength: f32,
        /// Shows the model only the mask's area and this many pixels around it, at its full size.
        #[option(range(0.0, 8192.0))]
        padding_mask_crop: u32,
        /// Softens the mask's edge, by a Gaussian blur of this many pixels.
        #[option(range(0.0, 256.0))]
        mask_blur: u32,
        /// Starts the mask's area from the colours around it, which helps to remove what is there.
        mask_fill: bool = false,
        /// How closely to follow `control_image`.
        #[option(range(0.0, 100.0), aliases(&["controlnet_conditioning_scale"]))]
        control_strength: f32,
        /// LoRA files, each with its scale.
        #[option(one_or_more)]
        lora: BTreeMap<PathBuf, f32>,
        /// LoRA files for Wan 2.2's model for the first steps. `lora` is for the other.
        #[option(one_or_more)]
        high_noise_lora: BTreeMap<PathBuf, f32>,
        /// Hires fix: enlarges the image by about this factor, and redraws it at that size.
        #[option(range(1.0, 8.0))]
        hires_scale: f32,
        /// The width of that second pass, in place of a factor.
        #[option(range(1.0, 8192.0))]
        hires_width: u32,
        /// Its height.
        #[option(range(1.0, 8192.0))]
        hires_height: u32,
        /// Its steps. The default is `sample_steps`.
        #[option(range(1.0, 1000.0))]
        hires_steps: u32,
        /// Its denoising strength. The default is 0.7.
        #[option(range(0.01, 1.0))]
        hires_strength: f32,
        /// What enlarges the image for it: `latent`, the default, `latent_nearest`, `latent_bicubic`,
        /// `lanczos`, `nearest`, another of AUTOMATIC1111's latent modes, or an ESRGAN model's file.
        hires_upscaler: String,
        /// Skips steps by reusing or predicting their results, at some cost in detail. `ucache` is
        /// for UNets, `easycache` for transformers, and `spectrum` for both.
        #[option(one_of(&["ucache", "easycache", "spectrum"]))]
        step_cache: String,
        /// A higher one skips more. The default is 1 for `ucache`, and 0.2 for `easycache`.
        #[option(range(0.0, 100.0))]
        step_cache_threshold: f32,
        /// Runs the VAE in tiles, which needs less memory.
        vae_tiling: bool = false,
        /// The frames of a video.
        #[option(range(1.0, 1025.0), aliases(&["num_frames"]), flags(&["--frames"]))]
        video_frames: u32,
        /// A video's frames per second.
        #[option(range(1.0, 100.0))]
        fps: u32,
        /// Reports a small, rough image after each step.
        #[option(internal)]
        preview: bool = false,
    }
}

impl DrawOptions {
    fn check(&self) -> Result<()> {
        if self.seed >= Some(SEED_LIMIT) {
            return Err(Error::argument("seed", "must be below 2^62"));
        }
        for (name, loras) in [
            ("lora", &self.lora),
            ("high_noise_lora", &self.high_noise_lora),
        ] {
            if loras.iter().flatten().any(|(_, scale)| !scale.is_finite()) {
                return Err(Error::argument(name, "its scales must be finite"));
            }
        }
        Ok(())
    }

    /// Whether they ask for a second pass.
    #[doc(hidden)]
    pub fn has_hires(&self) -> bool {
        self.hires_scale.is_some() || self.hires_width.or(self.hires_height).is_some()
    }

    /// `hires_upscaler`, if it is a model's name.
    #[doc(hidden)]
    pub fn hires_model(&self) -> Option<&str> {
        let name = self.hires_upscaler.as_deref();
        name.filter(|name| Names::UPSCALERS.find(name).is_none())
    }
}

options! {
    /// How to load an image or video model. A part is a file, or `owner/repository/file` on the hub.
    ImageLoadOptions {
        /// The diffusion model, where it is a file of its own.
        #[option(flags(&["--diffusion-model"]))]
        diffusion_model_path: PathBuf,
        /// Wan 2.2's model for the first steps.
        #[option(flags(&["--high-noise-diffusion-model"]))]
        high_noise_diffusion_model_path: PathBuf,
        /// The autoencoder (VAE).
        #[option(flags(&["--vae"]))]
        vae_path: PathBuf,
        /// A tiny autoencoder, which is quicker and rougher, to use in its place.
        #[option(flags(&["--taesd"]))]
        taesd_path: PathBuf,
        /// The CLIP-L text encoder.
        #[option(flags(&["--clip-l"]))]
        clip_l_path: PathBuf,
        /// The CLIP-G text encoder.
        #[option(flags(&["--clip-g"]))]
        clip_g_path: PathBuf,
        /// The image encoder of Wan 2.1's image-to-video models.
        #[option(flags(&["--clip-vision"]))]
        clip_vision_path: PathBuf,
        /// The T5 or UMT5 text encoder.
        #[option(flags(&["--t5xxl"]))]
        t5xxl_path: PathBuf,
        /// The language model that encodes text for FLUX2, Z-Image and Qwen Image.
        #[option(flags(&["--llm"]))]
        llm_path: PathBuf,
        /// That language model's projector.
        #[option(flags(&["--llm-vision"]))]
        llm_vision_path: PathBuf,
        /// A ControlNet.
        #[option(flags(&["--control-net"]))]
        control_net_path: PathBuf,
        /// The folder in which a prompt's `<lora:name:0.7>` finds its file.
        #[option(flags(&["--lora-model-dir"]))]
        lora_dir: PathBuf,
        /// Textual inversions for SD 1 or SD 2, as files or folders. Each one's name becomes a word
        /// for prompts.
        #[option(one_or_more, flags(&["--embeddings-dir", "--embd-dir"]))]
        textual_inversion: Vec<PathBuf>,
        /// CPU threads. The default is the least of physical cores, affinity mask and quota.
        #[option(range(1.0, 512.0), flags(&["-t", "--threads"]))]
        n_threads: usize,
        /// Whether to use inferna's CPU kernels in place of ggml's. By default they are used on
        /// every x86-64 CPU with AVX2.
        kernels: bool,
        /// The devices to use, named as `inferna info` lists them, such as `CUDA1` or `CPU`. It
        /// takes the first GPU among them.
        #[option(one_or_more, flags(&["--device"]))]
        devices: Vec<String>,
        /// Quantizes the weights to this type as they load.
        #[option(one_of(WEIGHT_TYPES), flags(&["--type"]))]
        wtype: String,
        /// What the model predicts, where its file does not tell.
        #[option(one_of(&["eps", "v"]))]
        prediction: String,
        /// Gives reference images a timestep of zero, as Qwen Image Edit 2511 needs. By default its
        /// file or its name tells.
        #[option(flags(&["--qwen-image-zero-cond-t"]))]
        zero_cond_t: bool,
        /// Keeps the weights in RAM, and streams layers to the GPU within this many GiB.
        #[option(above(0.0), at_most(1024.0))]
        max_vram: f32,
        /// Keeps the weights in RAM, and moves each part to the GPU only while it runs.
        offload_to_cpu: bool = false,
        /// Runs the text encoders on the CPU.
        clip_on_cpu: bool = false,
        /// Runs the autoencoder on the CPU.
        vae_on_cpu: bool = false,
        /// Uses flash attention, which needs less memory.
        flash_attn: bool,
        /// Computes convolutions directly, which needs less memory.
        conv_direct: bool,
        /// Maps the files instead of reading them.
        #[option(flags(&["--mmap"]))]
        use_mmap: bool,
    }
}

impl ImageLoadOptions {
    /// Each option that names a file.
    #[doc(hidden)]
    pub fn parts(&mut self) -> [(&'static str, &mut Option<PathBuf>); 11] {
        macro_rules! named {
            ($($field:ident)*) => { [$((stringify!($field), &mut self.$field)),*] };
        }
        named!(
            diffusion_model_path high_noise_diffusion_model_path vae_path taesd_path clip_l_path
            clip_g_path clip_vision_path t5xxl_path llm_path llm_vision_path control_net_path
        )
    }
}
