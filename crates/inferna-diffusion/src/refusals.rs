//! The engine ignores what a model cannot do, so it is refused here.

use inferna_core::{DrawOptions, Error, Result};
use inferna_media::Picture;

use crate::Trait::*;
use crate::tags::has_loras;
use crate::{Family, Sources};

const MAX_PROMPT_BYTES: usize = 16 << 10;
const MAX_REFERENCES: usize = 16;
/// Of all the images or frames of one request.
const MAX_PIXELS: u64 = 512 << 20;
const ADD_NOISE: [&str; 8] = [
    "euler_a",
    "dpm++2s_a",
    "ddim_trailing",
    "tcd",
    "res_multistep",
    "res_2s",
    "er_sde",
    "euler_a_cfg_pp",
];

pub(crate) fn check_prompt(name: &str, text: &str) -> Result<()> {
    let reason = match text {
        _ if text.len() > MAX_PROMPT_BYTES => "is longer than the limit of 16 KiB",
        _ if text.contains('\0') => "has a NUL character",
        _ if name != "prompt" && has_loras(text) => {
            "cannot load a LoRA; put its tag in the prompt, or use the lora option"
        }
        _ if text.contains("<hypernet:") => "names a hypernetwork, which the engine cannot load",
        _ => return Ok(()),
    };
    Err(Error::argument(name, reason))
}

type Fault = (bool, &'static str, String);

fn first(faults: impl IntoIterator<Item = Fault>) -> Option<(&'static str, String)> {
    let fault = faults.into_iter().find(|fault| fault.0);
    fault.map(|(_, name, reason)| (name, reason))
}

/// The first option in `given` that would do nothing, and why. `all` has the defaults too.
pub(crate) fn unused(
    family: &Family,
    sources: &Sources<Picture>,
    given: &DrawOptions,
    all: &DrawOptions,
) -> Option<(&'static str, String)> {
    let video = family.identity.makes_video;
    let (start, mask) = (sources.init_image.is_some(), sources.mask_image.is_some());
    let method = all.sample_method.as_deref().unwrap_or_default();
    let cache = all.step_cache.as_deref().map(str::to_lowercase);
    let unused = format!("is not used by {}", family.title());
    let needs = |is_given: bool, name, is_met: bool, what: &str| {
        (is_given && !is_met, name, format!("needs {what}"))
    };
    let hires = |is_given, name| {
        needs(
            is_given,
            name,
            given.has_hires(),
            "hires_scale, or a size for the second pass",
        )
    };
    first([
        (
            all.negative_prompt.is_some() && all.cfg_scale == Some(1.0),
            "negative_prompt",
            "has no effect at cfg_scale=1; raise that, or leave this out".into(),
        ),
        (
            given.eta > Some(0.0) && !ADD_NOISE.contains(&method),
            "eta",
            format!("is not used by {method}, only by {}", ADD_NOISE.join(", ")),
        ),
        needs(
            given.padding_mask_crop.is_some(),
            "padding_mask_crop",
            mask,
            "mask_image",
        ),
        needs(given.mask_blur.is_some(), "mask_blur", mask, "mask_image"),
        needs(given.effective().mask_fill, "mask_fill", mask, "mask_image"),
        (
            given.strength.is_some() && (video || !start),
            "strength",
            "is only for redrawing an init_image; a second pass has hires_strength".into(),
        ),
        needs(
            given.control_strength.is_some(),
            "control_strength",
            sources.control_image.is_some() && family.has_control_net,
            "control_image and a ControlNet",
        ),
        needs(
            given.image_cfg_scale.is_some(),
            "image_cfg_scale",
            !sources.ref_images.is_empty() || family.has(Inpaints),
            "ref_images, or a model made for inpainting",
        ),
        (
            given.guidance.is_some() && !family.has(Guidance),
            "guidance",
            format!("{unused}; use cfg_scale"),
        ),
        (
            given.flow_shift.is_some() && (!family.identity.is_flow || family.has(OwnShift)),
            "flow_shift",
            unused.clone(),
        ),
        (
            given.clip_skip.is_some() && !family.has(Clip),
            "clip_skip",
            unused,
        ),
        hires(given.hires_steps.is_some(), "hires_steps"),
        hires(given.hires_strength.is_some(), "hires_strength"),
        hires(given.hires_upscaler.is_some(), "hires_upscaler"),
        (
            given.hires_scale.is_some() && given.hires_width.or(given.hires_height).is_some(),
            "hires_scale",
            "is not used with hires_width or hires_height".into(),
        ),
        needs(
            given.step_cache_threshold.is_some(),
            "step_cache_threshold",
            matches!(cache.as_deref(), Some("ucache" | "easycache")),
            "a step_cache of ucache or easycache",
        ),
        (
            !video && given.video_frames.is_some(),
            "video_frames",
            "is only for video".into(),
        ),
        (
            !video && given.fps.is_some(),
            "fps",
            "is only for video".into(),
        ),
    ])
}

/// Of all the images or frames.
fn pixels(sources: &Sources<Picture>, all: &DrawOptions) -> u64 {
    let counts = [
        all.hires_width.or(all.width),
        all.hires_height.or(all.height),
        all.batch_count,
        all.video_frames,
    ];
    let drawn: u64 = counts.into_iter().flatten().map(u64::from).product();
    // An inpainted picture may come back at its source's size.
    let source = sources
        .init_image
        .as_ref()
        .filter(|_| sources.mask_image.is_some());
    let kept = source.map_or(0, |source| source.rgb.len() as u64 / 3);
    drawn.max(kept * u64::from(all.batch_count.unwrap_or(1)))
}

pub(crate) fn check_use(
    family: &Family,
    sources: &Sources<Picture>,
    given: &DrawOptions,
    all: &DrawOptions,
    video: bool,
) -> Result<()> {
    let title = family.title();
    let makes_video = family.identity.makes_video;
    let (start, mask) = (sources.init_image.is_some(), sources.mask_image.is_some());
    let (hint, references) = (sources.control_image.is_some(), sources.ref_images.len());
    let frames = all.video_frames.unwrap_or(1);
    let stride = if family.has(Ltx) { 8 } else { 4 };
    let takes = |variants: &[&str]| family.has(Ltx) || family.is_variant(variants);
    let tuned = matches!(all.scheduler.as_deref(), Some("ays" | "gits"));
    let cache = all.step_cache.as_deref().unwrap_or_default().to_lowercase();
    let (own_cache, other_cache) = if family.has(Unet) {
        ("ucache", "easycache")
    } else {
        ("easycache", "ucache")
    };
    let is_cfg_pp = all
        .sample_method
        .as_ref()
        .is_some_and(|method| method.ends_with("cfg_pp"));
    let hires = match (given.hires_scale, given.hires_width) {
        (Some(_), _) => "hires_scale",
        (_, Some(_)) => "hires_width",
        _ => "hires_height",
    };
    let not_used = format!("is not used by {title}");
    let faults = [
        (
            makes_video && !video,
            "model",
            format!("{title} makes video, not pictures"),
        ),
        (
            video && !makes_video,
            "model",
            format!("{title} makes pictures, not video; use a Wan model"),
        ),
        (
            pixels(sources, all) > MAX_PIXELS,
            if video { "video_frames" } else { "batch_count" },
            "comes to more than the limit of 512 megapixels".into(),
        ),
        (
            tuned && !family.has(Unet),
            "scheduler",
            format!("is tuned for Stable Diffusion, not for {title}"),
        ),
        (mask && !start, "mask_image", "needs init_image".into()),
        (
            !(mask && start) && family.has(Inpaints),
            "mask_image",
            format!("{title} needs it, with init_image"),
        ),
        (
            hint && !family.has(Hints),
            "control_image",
            "needs a ControlNet; load one with control_net_path".into(),
        ),
        (
            references > 0 && !family.has(References),
            "ref_images",
            format!("{title} does not edit; use init_image, or a model such as FLUX Kontext"),
        ),
        (
            references == 0 && family.has(NeedsReference),
            "ref_images",
            format!("{title} needs a picture to edit"),
        ),
        (
            references > MAX_REFERENCES,
            "ref_images",
            format!("has more than the limit of {MAX_REFERENCES} pictures"),
        ),
        (
            references > 1 && family.has(Unet),
            "ref_images",
            format!("{title} takes only one"),
        ),
        (
            given.flow_shift == Some(0.0)
                && family.identity.is_flow
                && !family.has(LogShift)
                && !family.has(OwnShift),
            "flow_shift",
            format!("must be above 0 for {title}"),
        ),
        // The engine would give the second pass a hint or a mask of the first one's size.
        (
            given.has_hires() && (video || !sources.names().is_empty()),
            hires,
            "is only for a picture that is drawn from a prompt alone".into(),
        ),
        (
            cache == other_cache,
            "step_cache",
            format!("{cache} is not for {title}; use {own_cache} or spectrum"),
        ),
        (
            cache == "spectrum" && is_cfg_pp,
            "step_cache",
            "spectrum does not work with a CFG++ sampler".into(),
        ),
        (
            given.high_noise_lora.is_some() && !family.has_high_noise_model,
            "high_noise_lora",
            "needs Wan 2.2's second model, from high_noise_diffusion_model_path".into(),
        ),
        (
            video && given.batch_count > Some(1),
            "batch_count",
            "is not for video".into(),
        ),
        (video && mask, "mask_image", "is not for video".into()),
        (video && hint, "control_image", "is not for video".into()),
        (
            video && start && !takes(&["I2V", "FLF2V", "VACE"]),
            "init_image",
            not_used.clone(),
        ),
        (
            sources.end_image.is_some() && !takes(&["I2V", "FLF2V"]),
            "end_image",
            not_used,
        ),
        (
            sources.end_image.is_some() && !start && family.is_variant(&["TI2V"]),
            "end_image",
            "needs init_image".into(),
        ),
        (
            video && frames % stride != 1,
            "video_frames",
            format!(
                "must be one more than a multiple of {stride}; the nearest to {frames} is {}",
                (frames - 1 + stride / 2) / stride * stride + 1
            ),
        ),
    ];
    first(faults)
        .or_else(|| unused(family, sources, given, all))
        .map_or(Ok(()), |(name, reason)| Err(Error::argument(name, reason)))
}
