use std::collections::BTreeMap;
use std::path::PathBuf;

use crate::{Error, Result};

/// The engine's sampling methods.
pub const SAMPLE_METHODS: &[&str] = &[
    "euler",
    "euler_a",
    "heun",
    "dpm2",
    "dpm++2s_a",
    "dpm++2m",
    "dpm++2mv2",
    "ipndm",
    "ipndm_v",
    "lcm",
    "ddim_trailing",
    "tcd",
    "res_multistep",
    "res_2s",
    "er_sde",
    "euler_cfg_pp",
    "euler_a_cfg_pp",
    "euler_ge",
];
/// The engine's noise schedules.
pub const SCHEDULERS: &[&str] = &[
    "discrete",
    "karras",
    "exponential",
    "ays",
    "gits",
    "sgm_uniform",
    "simple",
    "smoothstep",
    "kl_optimal",
    "lcm",
    "bong_tangent",
    "ltx2",
];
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
        #[option(range(1.0, 1000.0), flags(&["--steps"]))]
        sample_steps: u32,
        /// Classifier-free guidance: how closely to follow the prompt. At 1 a step takes half the
        /// time.
        #[option(range(0.0, 100.0))]
        cfg_scale: f32,
        /// The distilled guidance of a model that has it built in, such as FLUX dev.
        #[option(range(0.0, 100.0))]
        guidance: f32,
        /// How closely a model that edits or inpaints follows its image.
        #[option(range(0.0, 100.0))]
        image_cfg_scale: f32,
        /// Shifts the schedule of a flow model, such as SD3 or Wan. FLUX takes the logarithm.
        #[option(range(0.0, 100.0))]
        flow_shift: f32,
        /// Seeds the noise. Each further image of a batch adds one. By default, or at -1, the seed
        /// is random.
        #[option(at_least(-1.0), flags(&["-s"]))]
        seed: i64,
        /// How many images to generate.
        #[option(range(1.0, 64.0), flags(&["-b"]))]
        batch_count: u32,
        /// The sampler.
        #[option(one_of(SAMPLE_METHODS), flags(&["--sampler", "--sampling-method"]))]
        sample_method: String,
        /// The noise schedule.
        #[option(one_of(SCHEDULERS))]
        scheduler: String,
        /// Whose noise a seed gives. The default, `cuda`, is PyTorch's on a GPU.
        #[option(one_of(&["cuda", "cpu", "std_default"]))]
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
        /// How closely to follow `control_image`.
        #[option(range(0.0, 100.0))]
        control_strength: f32,
        /// LoRA files, each with its scale.
        #[option(one_or_more)]
        lora: BTreeMap<PathBuf, f32>,
        /// Runs the VAE in tiles, which needs less memory.
        vae_tiling: bool = false,
        /// The frames of a video.
        #[option(range(1.0, 1025.0), flags(&["--frames"]))]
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
        let mut scales = self.lora.iter().flat_map(BTreeMap::values);
        if scales.any(|scale| !scale.is_finite()) {
            return Err(Error::argument("lora", "its scales must be finite"));
        }
        Ok(())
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
        /// CPU threads. The default is the least of physical cores, affinity mask and quota.
        #[option(range(1.0, 512.0), flags(&["-t", "--threads"]))]
        n_threads: usize,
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
