//! Our options as the engine's structures.

use std::ffi::{CString, OsStr, c_char};
use std::mem::MaybeUninit;
use std::ptr::null;

use diffusion_rs_sys as sys;
use inferna_core::Names;
use inferna_diffusion::MARKED;
use inferna_diffusion::prompt::for_engine;
use inferna_diffusion::tags::placeholder;
use inferna_diffusion::wire::{Checkpoint, Draw};
use inferna_media::Picture;

/// Owns what the structures point to, and so must outlive their use.
#[derive(Default)]
pub struct Arena {
    strings: Vec<CString>,
    pixels: Vec<Vec<u8>>,
    loras: Vec<sys::sd_lora_t>,
    references: Vec<sys::sd_image_t>,
    inversions: Vec<sys::sd_embedding_t>,
}

/// What the engine fixes when it loads, though each drawing may want another.
#[derive(Clone, PartialEq)]
pub struct Mode {
    pub rng: String,
    /// Whether LoRAs are merged into the weights. That loses precision in quantized ones, but
    /// otherwise the engine drops those for Wan 2.2's first model.
    pub merges_loras: bool,
}

impl Mode {
    pub fn of(draw: Option<&Draw>) -> Self {
        let options = draw.map(|draw| &draw.options);
        Self {
            rng: options
                .and_then(|options| options.rng.clone())
                .unwrap_or("cuda".into()),
            merges_loras: options.is_some_and(|options| options.high_noise_lora.is_some()),
        }
    }
}

fn step_cache(Draw { options, .. }: &Draw) -> sys::sd_cache_params_t {
    use sys::sd_cache_mode_t::*;
    let mut params = initial(sys::sd_cache_params_init);
    params.mode = match options
        .step_cache
        .as_deref()
        .map(str::to_lowercase)
        .as_deref()
    {
        Some("ucache") => SD_CACHE_UCACHE,
        Some("easycache") => SD_CACHE_EASYCACHE,
        Some("spectrum") => SD_CACHE_SPECTRUM,
        _ => SD_CACHE_DISABLED,
    };
    params.reuse_threshold = options
        .step_cache_threshold
        .unwrap_or(params.reuse_threshold);
    params
}

/// A strength that gives AUTOMATIC1111's second pass: the last `steps` of `steps / strength`. Where
/// that division is exact, the engine would take one step more.
fn hires_strength(steps: u32, strength: f32) -> f32 {
    // An `f32` of 0.4 is a little more than 0.4.
    let whole = (f64::from(steps) / f64::from(strength).min(0.999) * (1.0 + 1e-7)).floor();
    (f64::from(steps) / (whole + 0.5)) as f32
}

/// One of the engine's structures, with the engine's defaults.
fn initial<T>(init: unsafe extern "C" fn(*mut T)) -> T {
    let mut value = MaybeUninit::zeroed();
    // SAFETY: each of the engine's `*_init` functions assigns the whole structure.
    unsafe {
        init(value.as_mut_ptr());
        value.assume_init()
    }
}

/// Copies each option that is set.
macro_rules! copy {
    ($($target:expr => $option:expr),* $(,)?) => { $(if let Some(value) = $option { $target = value as _; })* };
}

/// Sets the fields that the structures for images and for video share.
macro_rules! shared {
    ($arena:ident, $params:ident, $draw:ident) => {
        let options = &$draw.options;
        for (is_high_noise, loras) in [(false, &options.lora), (true, &options.high_noise_lora)] {
            for (path, &multiplier) in loras.iter().flatten() {
                let path = $arena.text(Some(path));
                $arena.loras.push(sys::sd_lora_t { is_high_noise, multiplier, path });
            }
        }
        $params.cache = step_cache($draw);
        ($params.loras, $params.lora_count) = ($arena.loras.as_ptr(), $arena.loras.len() as u32);
        $params.prompt = $arena.text(Some(for_engine(&$draw.prompt)));
        $params.negative_prompt = $arena.text(options.negative_prompt.as_deref().map(for_engine));
        $params.init_image = $arena.picture($draw.sources.init_image.as_ref());
        $params.sample_params = $arena.sampling($draw);
        $params.vae_tiling_params.enabled = options.effective().vae_tiling;
        copy!($params.width => options.width, $params.height => options.height, $params.seed => options.seed, $params.clip_skip => options.clip_skip, $params.strength => options.strength);
    };
}

impl Arena {
    pub fn text(&mut self, text: Option<impl AsRef<OsStr>>) -> *const c_char {
        let Some(text) = text else { return null() };
        self.strings.push(
            CString::new(text.as_ref().as_encoded_bytes()).expect("the client refuses a NUL"),
        );
        self.strings[self.strings.len() - 1].as_ptr()
    }

    /// Looks a name up in one of the engine's tables.
    fn named<T>(
        &mut self,
        table: unsafe extern "C" fn(*const c_char) -> T,
        name: Option<&str>,
    ) -> T {
        // SAFETY: the string lives in the arena. A name that is not known gives "the default".
        unsafe { table(self.text(Some(name.unwrap_or_default()))) }
    }

    pub fn weight_type(&mut self, name: Option<&str>) -> sys::sd_type_t {
        self.named(
            sys::str_to_sd_type,
            name.map(|name| name.to_lowercase().replace("_k", "_K"))
                .as_deref(),
        )
    }

    fn pixels(
        &mut self,
        picture: Option<&Picture>,
        channel: u32,
        read: impl Fn(&Picture) -> Vec<u8>,
    ) -> sys::sd_image_t {
        let (width, height) = picture.map_or((0, 0), |picture| (picture.width, picture.height));
        let data = picture.map_or(std::ptr::null_mut(), |picture| {
            self.pixels.push_mut(read(picture)).as_mut_ptr()
        });
        sys::sd_image_t {
            width,
            height,
            channel,
            data,
        }
    }

    pub fn picture(&mut self, picture: Option<&Picture>) -> sys::sd_image_t {
        self.pixels(picture, 3, |picture| picture.rgb.clone())
    }

    /// All that is not black is redrawn. The client blends the greys.
    fn mask(&mut self, mask: Option<&Picture>) -> sys::sd_image_t {
        self.pixels(mask, 1, |mask| {
            (0..mask.rgb.len() / 3)
                .map(|index| if mask.grey(index) > MARKED { 255 } else { 0 })
                .collect()
        })
    }

    pub fn context(
        &mut self,
        Checkpoint {
            path,
            options,
            inversions,
        }: &Checkpoint,
        mode: &Mode,
    ) -> sys::sd_ctx_params_t {
        let mut params = initial(sys::sd_ctx_params_init);
        params.model_path = self.text(path.as_ref());
        macro_rules! paths {
            ($($field:ident)*) => { $(params.$field = self.text(options.$field.as_ref());)* };
        }
        paths!(
            diffusion_model_path high_noise_diffusion_model_path vae_path taesd_path clip_l_path
            clip_g_path clip_vision_path t5xxl_path llm_path llm_vision_path control_net_path
        );
        params.wtype = self.weight_type(options.wtype.as_deref());
        params.rng_type = self.named(sys::str_to_rng_type, Some(&mode.rng));
        params.prediction = self.named(
            sys::str_to_prediction,
            options
                .prediction
                .as_deref()
                .map(str::to_lowercase)
                .as_deref(),
        );
        params.lora_apply_mode = match mode.merges_loras {
            true => sys::lora_apply_mode_t::LORA_APPLY_IMMEDIATELY,
            false => sys::lora_apply_mode_t::LORA_APPLY_AT_RUNTIME,
        };
        for (index, file) in inversions.iter().enumerate() {
            let (name, path) = (self.text(Some(placeholder(index))), self.text(Some(file)));
            self.inversions.push(sys::sd_embedding_t { name, path });
        }
        (params.embeddings, params.embedding_count) =
            (self.inversions.as_ptr(), inversions.len() as u32);
        let on_cpu = [
            (options.effective().clip_on_cpu, "te=cpu"),
            (options.effective().vae_on_cpu, "vae=cpu"),
        ];
        let parts = on_cpu.into_iter().filter(|(wanted, _)| *wanted);
        let device = options.devices.iter().flatten().map(String::as_str);
        let backends = Vec::from_iter(device.chain(parts.map(|(_, part)| part)));
        params.backend = self.text(Some(backends.join(",")));
        params.stream_layers = options.max_vram.is_some();
        let offloads = options.effective().offload_to_cpu || params.stream_layers;
        params.params_backend = self.text(offloads.then_some("cpu"));
        copy!(
            params.max_vram => options.max_vram,
            params.qwen_image_zero_cond_t => options.zero_cond_t,
            params.n_threads => options.n_threads,
            params.flash_attn => options.flash_attn,
            params.diffusion_conv_direct => options.conv_direct,
            params.vae_conv_direct => options.conv_direct,
            params.enable_mmap => options.use_mmap,
        );
        params
    }

    fn sampling(&mut self, Draw { options, .. }: &Draw) -> sys::sd_sample_params_t {
        let mut params = initial(sys::sd_sample_params_init);
        params.sample_method =
            self.named(sys::str_to_sample_method, options.sample_method.as_deref());
        params.scheduler = self.named(sys::str_to_scheduler, options.scheduler.as_deref());
        copy!(
            params.sample_steps => options.sample_steps,
            params.eta => options.eta,
            params.flow_shift => options.flow_shift,
            params.guidance.txt_cfg => options.cfg_scale,
            params.guidance.img_cfg => options.image_cfg_scale,
            params.guidance.distilled_guidance => options.guidance,
        );
        params
    }

    fn hires(&mut self, Draw { options, .. }: &Draw) -> sys::sd_hires_params_t {
        let mut params = initial(sys::sd_hires_params_init);
        let Some((steps, strength)) = options.hires_steps.zip(options.hires_strength) else {
            return params;
        };
        let title = options
            .hires_upscaler
            .as_deref()
            .and_then(|name| Names::UPSCALERS.title(name));
        params.enabled = true;
        params.upscaler = self.named(sys::str_to_sd_hires_upscaler, title.or(Some("Model")));
        params.model_path = self.text(options.hires_model());
        (params.steps, params.denoising_strength) = (steps as i32, hires_strength(steps, strength));
        copy!(params.target_width => options.hires_width, params.target_height => options.hires_height);
        params
    }

    pub fn pictures(&mut self, draw: &Draw) -> sys::sd_img_gen_params_t {
        let mut params = initial(sys::sd_img_gen_params_init);
        shared!(self, params, draw);
        params.mask_image = self.mask(draw.sources.mask_image.as_ref());
        params.control_image = self.picture(draw.sources.control_image.as_ref());
        self.references = draw
            .sources
            .ref_images
            .iter()
            .map(|picture| self.picture(Some(picture)))
            .collect();
        params.ref_images = self.references.as_mut_ptr();
        params.ref_images_count = self.references.len() as i32;
        params.auto_resize_ref_image = true;
        params.hires = self.hires(draw);
        copy!(params.batch_count => draw.options.batch_count, params.control_strength => draw.options.control_strength);
        params
    }

    pub fn video(&mut self, draw: &Draw) -> sys::sd_vid_gen_params_t {
        let mut params = initial(sys::sd_vid_gen_params_init);
        shared!(self, params, draw);
        params.end_image = self.picture(draw.sources.end_image.as_ref());
        // With -1, the engine divides the steps between Wan 2.2's two models.
        params.high_noise_sample_params = sys::sd_sample_params_t {
            sample_steps: -1,
            ..params.sample_params
        };
        copy!(params.video_frames => draw.options.video_frames, params.fps => draw.options.fps);
        params
    }
}

#[cfg(test)]
mod tests {
    use inferna_core::{SAMPLE_METHODS, SCHEDULERS, WEIGHT_TYPES};

    use super::*;

    #[test]
    fn a_second_pass_takes_the_steps_that_were_asked_for() {
        for (steps, percent) in
            (1..=150).flat_map(|steps| (1..100).map(move |percent| (steps, percent)))
        {
            // The engine's arithmetic.
            let strength = hires_strength(steps, percent as f32 / 100.0);
            let whole = (steps as f32 / strength) as u32;
            assert_eq!(
                (whole, (whole as f32 * strength) as u32 + 1),
                (100 * steps / percent, steps)
            );
        }
    }

    #[test]
    fn our_names_are_the_engines() {
        let mut arena = Arena::default();
        let methods = SAMPLE_METHODS
            .iter()
            .map(|name| arena.named(sys::str_to_sample_method, Some(name)) as u32);
        assert!(methods.eq(0..sys::sample_method_t::SAMPLE_METHOD_COUNT as u32));
        let schedulers = SCHEDULERS
            .iter()
            .map(|name| arena.named(sys::str_to_scheduler, Some(name)) as u32);
        assert!(schedulers.eq(0..sys::scheduler_t::SCHEDULER_COUNT as u32));
        let upscalers = Names::UPSCALERS
            .all()
            .map(|(_, title)| title)
            .chain(["Model"]);
        let upscalers =
            upscalers.map(|name| arena.named(sys::str_to_sd_hires_upscaler, Some(name)) as u32);
        assert!(upscalers.eq(1..sys::sd_hires_upscaler_t::SD_HIRES_UPSCALER_COUNT as u32));
        assert!(
            WEIGHT_TYPES
                .iter()
                .all(|name| arena.weight_type(Some(name)) != sys::sd_type_t::SD_TYPE_COUNT)
        );
    }
}
