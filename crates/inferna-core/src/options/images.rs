use std::collections::BTreeMap;
use std::path::PathBuf;

use super::{check_threads, one_of, require};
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

options! {
    /// How to draw. What is left unset suits the model.
    DrawOptions {
        /// What the picture should not show. It needs a `cfg_scale` other than 1.
        negative_prompt: String,
        /// Pixels across, up to 8,192.
        width: u32,
        /// Pixels down, up to 8,192.
        height: u32,
        /// Denoising steps, up to 1,000.
        sample_steps: u32,
        /// How closely to follow the prompt. At 1 a step takes half the time.
        cfg_scale: f32,
        /// The guidance of a model that has it built in, such as FLUX dev.
        guidance: f32,
        /// How closely a model that edits or inpaints follows its picture.
        image_cfg_scale: f32,
        /// Shifts the schedule of a flow model, such as SD3 or Wan. FLUX takes the logarithm.
        flow_shift: f32,
        /// Seeds the noise. Each further picture of a batch adds one. -1 takes fresh entropy.
        seed: i64,
        /// How many pictures to draw, up to 64.
        batch_count: u32,
        /// The sampler, such as `euler` or `dpm++2m`.
        sample_method: String,
        /// The noise schedule, such as `discrete` or `karras`.
        scheduler: String,
        /// Whose noise a seed gives: PyTorch's on `cuda`, the default, or on `cpu`; or `std_default`.
        rng: String,
        /// How much noise a sampler adds at each step, for those that add any.
        eta: f32,
        /// Takes the prompt from this layer of CLIP, counted from the last, which is 1.
        clip_skip: u32,
        /// How far to go from `init_image`: above 0, and at 1 nothing of it is left.
        strength: f32,
        /// How closely to follow `control_image`.
        control_strength: f32,
        /// LoRA files, each with its scale.
        lora: BTreeMap<PathBuf, f32>,
        /// Encodes and decodes in tiles, which needs less memory.
        vae_tiling: bool,
        /// The frames of a video, up to 1,025.
        video_frames: u32,
        /// A video's frames per second.
        fps: u32,
        /// Reports a small, rough picture after each step.
        preview: bool,
    }
}

impl DrawOptions {
    fn check(&self) -> Result<()> {
        for (name, value, most) in [
            ("width", self.width, 8192),
            ("height", self.height, 8192),
            ("sample_steps", self.sample_steps, 1000),
            ("batch_count", self.batch_count, 64),
            ("clip_skip", self.clip_skip, 12),
            ("video_frames", self.video_frames, 1025),
            ("fps", self.fps, 100),
        ] {
            require(
                name,
                value,
                |n| (1..=most).contains(&n),
                &format!("from 1 to {most}"),
            )?;
        }
        for (name, value) in [
            ("cfg_scale", self.cfg_scale),
            ("guidance", self.guidance),
            ("image_cfg_scale", self.image_cfg_scale),
            ("eta", self.eta),
            ("flow_shift", self.flow_shift),
            ("control_strength", self.control_strength),
        ] {
            require(name, value, |x| (0.0..=100.0).contains(&x), "from 0 to 100")?;
        }
        require(
            "strength",
            self.strength,
            |x| x > 0.0 && x <= 1.0,
            "above 0 and at most 1",
        )?;
        require(
            "seed",
            self.seed,
            |n| (-1..1 << 62).contains(&n),
            "-1, or from 0 to 2^62",
        )?;
        if self
            .lora
            .iter()
            .flatten()
            .any(|(_, scale)| !scale.is_finite())
        {
            return Err(Error::argument("lora", "its scales must be finite"));
        }
        one_of("sample_method", &self.sample_method, SAMPLE_METHODS)?;
        one_of("scheduler", &self.scheduler, SCHEDULERS)?;
        one_of("rng", &self.rng, &["cuda", "cpu", "std_default"])
    }
}

options! {
    /// How to load an image or video model. A part is a file, or `owner/repository/file` on the hub.
    ImageLoadOptions {
        /// The diffusion model, where it is a file of its own.
        diffusion_model_path: PathBuf,
        /// Wan 2.2's model for the first steps.
        high_noise_diffusion_model_path: PathBuf,
        /// The autoencoder.
        vae_path: PathBuf,
        /// A tiny autoencoder, which is quicker and rougher, to use in its place.
        taesd_path: PathBuf,
        /// The CLIP-L text encoder.
        clip_l_path: PathBuf,
        /// The CLIP-G text encoder.
        clip_g_path: PathBuf,
        /// The picture encoder of Wan 2.1's image-to-video models.
        clip_vision_path: PathBuf,
        /// The T5 or UMT5 text encoder.
        t5xxl_path: PathBuf,
        /// The language model that encodes text for FLUX2, Z-Image and Qwen Image.
        llm_path: PathBuf,
        /// That language model's projector.
        llm_vision_path: PathBuf,
        /// A ControlNet.
        control_net_path: PathBuf,
        /// CPU threads. The default is the least of physical cores, affinity mask and quota.
        n_threads: usize,
        /// Converts the weights to this type, such as `q8_0`, as they load.
        wtype: String,
        /// What the model predicts, `eps` or `v`, where its file does not tell.
        prediction: String,
        /// Keeps the weights in RAM, and moves each part to the GPU only while it runs.
        offload_to_cpu: bool,
        /// Runs the text encoders on the CPU.
        clip_on_cpu: bool,
        /// Runs the autoencoder on the CPU.
        vae_on_cpu: bool,
        /// Uses flash attention, which needs less memory.
        flash_attn: bool,
        /// Computes convolutions directly, which needs less memory.
        conv_direct: bool,
        /// Maps the files instead of reading them.
        use_mmap: bool,
    }
}

impl ImageLoadOptions {
    fn check(&self) -> Result<()> {
        check_threads(self.n_threads)?;
        one_of("wtype", &self.wtype, WEIGHT_TYPES)?;
        one_of("prediction", &self.prediction, &["eps", "v"])
    }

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
