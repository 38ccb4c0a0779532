//! AUTOMATIC1111's dialect, `/sdapi/v1`.

use base64::prelude::{BASE64_STANDARD, Engine};
use inferna_core::{DrawOptions, Error, Names, Result, parse};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::{Map, Value, json};

use crate::ExtraFields;
use crate::drawing::{limited, own_options};
use crate::fields::within;

const MAX_PICTURES: usize = 16;

/// Fields that change nothing here, or only with another that is refused.
const IGNORED: &[&str] = &[
    "subseed",
    "s_tmax",
    "s_tmin",
    "script_args",
    "refiner_switch_at",
    "do_not_save_samples",
    "do_not_save_grid",
    "override_settings_restore_afterwards",
    "include_init_images",
    "force_task_id",
    "comments",
    "mask_round",
];
/// Features that we lack. Clients send each, switched off.
const LACKING: &[&str] = &[
    "styles",
    "subseed_strength",
    "seed_resize_from_h",
    "seed_resize_from_w",
    "restore_faces",
    "tiling",
    "s_churn",
    "s_min_uncond",
    "script_name",
    "firstphase_width",
    "firstphase_height",
    "refiner_checkpoint",
    "hr_checkpoint_name",
    "hr_sampler_name",
    "hr_scheduler",
    "hr_prompt",
    "hr_negative_prompt",
    "hr_additional_modules",
    "hr_cfg",
    "hr_distilled_cfg",
    "controlnet_units",
    "infotext",
    "disable_extra_networks",
];
/// Settings that we lack, and take when they are off.
const LACKING_SETTINGS: &[&str] = &[
    "sd_vae",
    "forge_additional_modules",
    "sd_hypernetwork",
    "eta_noise_seed_delta",
    "face_restoration",
    "tiling",
    "token_merging_ratio",
    "img2img_color_correction",
    "img2img_fix_steps",
    "samples_save",
    "grid_save",
    "return_grid",
];

/// inferna's drawing options may be added, other than those that name files.
#[derive(Debug, Default, Deserialize, JsonSchema)]
#[serde(default)]
pub struct DrawRequest {
    pub prompt: String,
    steps: Option<u32>,
    sampler_name: Option<String>,
    /// The older name of `sampler_name`.
    sampler_index: Option<String>,
    /// Times `n_iter`, up to 16.
    batch_size: Option<usize>,
    n_iter: Option<usize>,
    denoising_strength: Option<f32>,
    distilled_cfg_scale: Option<f32>,
    enable_hr: Option<bool>,
    hr_scale: Option<f32>,
    hr_resize_x: Option<u32>,
    hr_resize_y: Option<u32>,
    hr_second_pass_steps: Option<u32>,
    hr_upscaler: Option<String>,
    /// One picture, in base64.
    init_images: Option<Vec<String>>,
    /// 0 stretches it, and 1 crops it.
    resize_mode: Option<u8>,
    mask: Option<String>,
    inpainting_mask_invert: Option<Switch>,
    /// 0 fills the mask's area from around it, and 1 keeps what is there.
    inpainting_fill: Option<u8>,
    inpaint_full_res: Option<Switch>,
    inpaint_full_res_padding: Option<u32>,
    send_images: Option<bool>,
    /// Nothing is saved, as `x-inferna-warning` then says.
    save_images: Option<bool>,
    override_settings: Option<Map<String, Value>>,
    /// Each must be switched off.
    alwayson_scripts: Option<Map<String, Value>>,
    #[serde(flatten)]
    rest: ExtraFields,
}

#[derive(Debug, Clone, Copy, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "must be true, false, 0 or 1")]
enum Switch {
    Bool(bool),
    Number(u8),
}

fn is_on(switch: Option<Switch>) -> Option<bool> {
    switch.map(|switch| !matches!(switch, Switch::Bool(false) | Switch::Number(0)))
}

/// Whether a value is one by which clients switch a feature off.
fn is_off(value: &Value) -> bool {
    match value {
        Value::Null => true,
        Value::Bool(is_on) => !is_on,
        Value::Number(number) => number
            .as_f64()
            .is_some_and(|number| number == 0.0 || number == -1.0),
        Value::String(text) => {
            ["", "None", "Automatic"].contains(&text.as_str()) || text.starts_with("Use same ")
        }
        Value::Array(items) => items.iter().all(is_off),
        Value::Object(fields) => fields
            .get("enabled")
            .map_or_else(|| fields.values().all(is_off), is_off),
    }
}

/// What `/options` holds, and a request may override.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Preferences {
    pub model: Option<String>,
    clip_skip: Option<u32>,
    rng: Option<String>,
}

impl Preferences {
    /// These, with the changes that a client asks for.
    pub fn with(mut self, changes: &Map<String, Value>) -> Result<Self> {
        for (name, value) in changes {
            match name.as_str() {
                "sd_model_checkpoint" => {
                    self.model = parse::<Option<String>>(name, value.clone())?
                        .filter(|name| !name.is_empty())
                }
                // Its default of 1 leaves each family at its own layer.
                "CLIP_stop_at_last_layers" => {
                    self.clip_skip =
                        parse::<Option<u32>>(name, value.clone())?.filter(|&layer| layer != 1)
                }
                "randn_source" => self.rng = parse(name, value.clone())?,
                "samples_format" if value == "png" => {}
                name if LACKING_SETTINGS.contains(&name) && is_off(value) => {}
                _ => {
                    return Err(Error::argument(name, "is not supported"));
                }
            }
        }
        inferna_core::Options::validate(&self.options()).map(|()| self)
    }

    fn options(&self) -> DrawOptions {
        let mut options = DrawOptions::new();
        (options.clip_skip, options.rng) = (self.clip_skip, self.rng.clone());
        options
    }

    /// The answer of `/options`, where `model` is the one that would draw.
    pub fn answer(&self, model: &str) -> Value {
        json!({
            "sd_model_checkpoint": model,
            "sd_vae": "Automatic",
            "CLIP_stop_at_last_layers": self.clip_skip.unwrap_or(1),
            "randn_source": Names::GENERATORS.title(self.rng.as_deref().unwrap_or("cuda")),
            "samples_format": "png",
        })
    }
}

/// The pictures of a request to redraw.
pub struct Uploads {
    pub image: Vec<u8>,
    pub mask: Option<Vec<u8>>,
    pub inverts_mask: bool,
    pub crops: bool,
}

/// Base64, alone or as a data URL.
fn decode(name: &str, text: &str) -> Result<Vec<u8>> {
    let text = text.split_once("base64,").map_or(text, |(_, text)| text);
    let text = Vec::from_iter(text.bytes().filter(|byte| !byte.is_ascii_whitespace()));
    BASE64_STANDARD
        .decode(text)
        .map_err(|_| Error::argument(name, "must be a picture in base64"))
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Drawn {
    /// PNG files, in base64. There are none after an interruption.
    images: Vec<String>,
    parameters: Map<String, Value>,
    /// JSON, with each picture's seed and settings.
    info: String,
}

impl DrawRequest {
    /// The preferences that hold for this request.
    pub fn preferences(&self, standing: Preferences) -> Result<Preferences> {
        self.override_settings
            .iter()
            .try_fold(standing, Preferences::with)
    }

    /// Clients send options whether or not they apply, so the caller drops those that are unused.
    pub fn options(&self, preferences: &Preferences) -> Result<DrawOptions> {
        let mut rest = self.rest.clone();
        rest.0.retain(|name, value| {
            let is_idle = is_off(value) || name.starts_with("hr_") && self.enable_hr != Some(true);
            !(IGNORED.contains(&name.as_str()) || LACKING.contains(&name.as_str()) && is_idle)
        });
        for name in ["initial_noise_multiplier", "s_noise"] {
            rest.only(name, &[json!(1), json!(1.0)], "can only be 1")?;
        }
        let lacking = rest
            .0
            .keys()
            .find(|name| LACKING.contains(&name.as_str()))
            .cloned();
        // A script's first argument is its switch.
        let mut scripts = self.alwayson_scripts.iter().flatten();
        let script = scripts.find(|(_, script)| script["args"][0] != false && !is_off(script));
        if let Some(name) = lacking.or(script.map(|(name, _)| format!("alwayson_scripts.{name}"))) {
            return Err(Error::argument(name, "is not supported"));
        }
        let mut options = own_options(rest, "batch_size")?.or(&preferences.options());
        let count = within("batch_size", self.batch_size, MAX_PICTURES)?
            * within("n_iter", self.n_iter, MAX_PICTURES)?;
        if count > MAX_PICTURES {
            return Err(Error::argument(
                "n_iter",
                format!("times batch_size must be at most {MAX_PICTURES}"),
            ));
        }
        options.clip_skip.take_if(|layer| *layer == 1);
        options.scheduler.take_if(|name| name.is_empty());
        let mut named = DrawOptions::new().batch_count(count as u32);
        let samplers = [&self.sampler_name, &self.sampler_index];
        named.sample_method = samplers
            .into_iter()
            .flatten()
            .find(|name| !name.is_empty())
            .cloned();
        named.scheduler = named.sample_method.as_ref().map(|_| "automatic".into());
        (named.sample_steps, named.guidance) = (self.steps, self.distilled_cfg_scale);
        if self.enable_hr == Some(true) {
            let given = |number: Option<u32>| number.filter(|&number| number > 0);
            (named.hires_width, named.hires_height) =
                (given(self.hr_resize_x), given(self.hr_resize_y));
            named.hires_scale = (!named.has_hires()).then(|| self.hr_scale.unwrap_or(2.0));
            (named.hires_steps, named.hires_strength) =
                (given(self.hr_second_pass_steps), self.denoising_strength);
            named.hires_upscaler.clone_from(&self.hr_upscaler);
        } else if self.init_images.is_some() {
            named.strength = self.denoising_strength;
        }
        if self.mask.as_ref().is_some_and(|mask| !mask.is_empty()) {
            named.mask_fill = match self.inpainting_fill {
                None | Some(1) => None,
                Some(0) => Some(true),
                _ => {
                    return Err(Error::argument(
                        "inpainting_fill",
                        "must be 0 (fill) or 1 (original); for noise, set denoising_strength to 1",
                    ));
                }
            };
            let crops = is_on(self.inpaint_full_res).unwrap_or(true);
            named.padding_mask_crop =
                crops.then(|| self.inpaint_full_res_padding.unwrap_or_default());
        }
        limited(options.or(&named))
    }

    /// The pictures, which only `img2img` has.
    pub fn uploads(&self, redraws: bool) -> Result<Option<Uploads>> {
        let mask = self.mask.as_deref().filter(|mask| !mask.is_empty());
        let image = match (self.init_images.as_deref().unwrap_or_default(), redraws) {
            ([], false) if mask.is_none() => return Ok(None),
            ([image], true) => decode("init_images", image)?,
            (_, true) => return Err(Error::argument("init_images", "must have one picture")),
            (_, false) => {
                return Err(Error::argument(
                    if mask.is_some() {
                        "mask"
                    } else {
                        "init_images"
                    },
                    "is for img2img",
                ));
            }
        };
        if self.resize_mode > Some(1) {
            return Err(Error::argument(
                "resize_mode",
                "must be 0 (stretch) or 1 (crop)",
            ));
        }
        Ok(Some(Uploads {
            image,
            mask: mask.map(|mask| decode("mask", mask)).transpose()?,
            inverts_mask: is_on(self.inpainting_mask_invert).unwrap_or_default(),
            crops: self.resize_mode == Some(1),
        }))
    }

    pub fn warning(&self) -> Option<&'static str> {
        (self.save_images == Some(true)).then_some("save_images: the server saves nothing")
    }

    /// From the options as they were filled in, and each picture's file, seed and settings.
    pub fn answer(
        &self,
        model: &str,
        options: &DrawOptions,
        pictures: &[(Vec<u8>, i64, String)],
    ) -> Drawn {
        let files = pictures.iter().filter(|_| self.send_images != Some(false));
        let sampler = options
            .sample_method
            .as_deref()
            .and_then(|name| Names::SAMPLERS.title(name));
        let negative = options.negative_prompt.as_deref().unwrap_or_default();
        let parameters = json!({
            "prompt": self.prompt,
            "negative_prompt": negative,
            "seed": options.seed,
            "width": options.width,
            "height": options.height,
            "steps": options.sample_steps,
            "cfg_scale": options.cfg_scale,
            "sampler_name": sampler,
        });
        let mut info = parameters.clone();
        info["sd_model_name"] = model.into();
        info["all_prompts"] = vec![self.prompt.as_str(); pictures.len()].into();
        info["all_negative_prompts"] = vec![negative; pictures.len()].into();
        info["all_seeds"] = pictures.iter().map(|picture| picture.1).collect();
        info["infotexts"] = pictures.iter().map(|picture| picture.2.as_str()).collect();
        info["index_of_first_image"] = 0.into();
        info["interrupted"] = pictures.is_empty().into();
        Drawn {
            images: files
                .map(|picture| BASE64_STANDARD.encode(&picture.0))
                .collect(),
            parameters: parameters.as_object().cloned().unwrap_or_default(),
            info: info.to_string(),
        }
    }
}

pub fn samplers() -> Value {
    let all = Names::SAMPLERS.all();
    all.map(|(ours, title)| json!({"name": title, "aliases": [ours], "options": {}}))
        .collect()
}

pub fn schedulers() -> Value {
    let all = [("automatic", "Automatic")]
        .into_iter()
        .chain(Names::SCHEDULES.all());
    all.map(|(ours, title)| json!({"name": ours, "label": title}))
        .collect()
}

/// Those of latents, or those of pixels.
pub fn upscalers(latent: bool) -> Value {
    let all = Names::UPSCALERS
        .all()
        .filter(|(ours, _)| ours.starts_with("latent") == latent);
    all.map(|(_, title)| json!({"name": title})).collect()
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn options(body: Value) -> Result<DrawOptions> {
        let request: DrawRequest = crate::read(body.to_string().as_bytes())?;
        request.options(&request.preferences(Preferences::default())?)
    }

    #[test]
    fn a_feature_that_we_lack_passes_only_when_it_is_off() {
        for (off, on, name) in [
            (
                json!({"restore_faces": false}),
                json!({"restore_faces": true}),
                "restore_faces",
            ),
            (
                json!({"hr_sampler_name": "Use same sampler"}),
                json!({"hr_sampler_name": "Heun", "enable_hr": true}),
                "hr_sampler_name",
            ),
            (
                json!({"override_settings": {"sd_vae": "Automatic"}}),
                json!({"override_settings": {"sd_vae": "a"}}),
                "sd_vae",
            ),
            (
                json!({"alwayson_scripts": {"A": {"args": [false, {"model": "a"}]}, "B": {"args": [{"enabled": false, "weight": 1}]}}}),
                json!({"alwayson_scripts": {"B": {"args": [{"weight": 1}]}}}),
                "alwayson_scripts.B",
            ),
        ] {
            assert_eq!(options(off), options(json!({})));
            assert!(options(on).unwrap_err().to_string().starts_with(name));
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn no_request_names_a_file_or_passes_the_limits(
            fields in prop::collection::btree_map(
                "lora|high_noise_lora|hires_upscaler|hr_upscaler|enable_hr|steps|num_inference_steps|hr_second_pass_steps|n_iter|batch_size|num_images_per_prompt",
                prop::sample::select(vec![json!("a.pth"), json!("Latent"), json!(true), json!(9), json!(151), json!(null)]),
                0..4,
            ),
        ) {
            if let Ok(options) = options(json!(fields)) {
                prop_assert!(options.lora.is_none() && options.high_noise_lora.is_none() && options.hires_model().is_none());
                prop_assert!(options.batch_count <= Some(16) && options.sample_steps.max(options.hires_steps) <= Some(150));
            }
        }
    }
}
