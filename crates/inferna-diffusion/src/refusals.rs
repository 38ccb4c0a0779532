//! The engine ignores what a model cannot do, so it is refused here.

use inferna_core::{DrawOptions, Error, Result};
use inferna_media::Picture;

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
        _ if text.contains("<lora:") => {
            "cannot load a LoRA with a <lora:...> tag; use the lora option"
        }
        _ => return Ok(()),
    };
    Err(Error::argument(name, reason))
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
    let stride = family.frame_stride();
    let method = all.sample_method.as_deref().unwrap_or_default();
    let tuned = matches!(all.scheduler.as_deref(), Some("ays" | "gits"));
    let counts = [all.width, all.height, all.batch_count, all.video_frames];
    let drawn: u64 = counts.into_iter().flatten().map(u64::from).product();
    // An inpainted picture may come back at its source's size.
    let kept = sources
        .init_image
        .as_ref()
        .filter(|_| mask)
        .map_or(0, |source| source.rgb.len() as u64 / 3);
    let pixels = drawn.max(kept * u64::from(all.batch_count.unwrap_or(1)));
    let unused = format!("is not used by {title}");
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
            pixels > MAX_PIXELS,
            if video { "video_frames" } else { "batch_count" },
            "comes to more than the limit of 512 megapixels".into(),
        ),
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
        (
            tuned && !family.is_unet(),
            "scheduler",
            format!("is tuned for Stable Diffusion, not for {title}"),
        ),
        (mask && !start, "mask_image", "needs init_image".into()),
        (
            given.padding_mask_crop.is_some() && !mask,
            "padding_mask_crop",
            "needs mask_image".into(),
        ),
        (
            !(mask && start) && family.inpaints(),
            "mask_image",
            format!("{title} needs it, with init_image"),
        ),
        (
            given.strength.is_some() && (video || !start),
            "strength",
            "is only for redrawing an init_image".into(),
        ),
        (
            hint && !family.follows_hints(),
            "control_image",
            "needs a ControlNet; load one with control_net_path".into(),
        ),
        (
            given.control_strength.is_some() && !(hint && family.has_control_net),
            "control_strength",
            "needs control_image and a ControlNet".into(),
        ),
        (
            references > 0 && !family.edits(),
            "ref_images",
            format!("{title} does not edit; use init_image, or a model such as FLUX Kontext"),
        ),
        (
            references == 0 && family.needs_reference(),
            "ref_images",
            format!("{title} needs a picture to edit"),
        ),
        (
            references > MAX_REFERENCES,
            "ref_images",
            format!("has more than the limit of {MAX_REFERENCES} pictures"),
        ),
        (
            references > 1 && family.is_unet(),
            "ref_images",
            format!("{title} takes only one"),
        ),
        (
            given.image_cfg_scale.is_some() && references == 0 && !family.inpaints(),
            "image_cfg_scale",
            "needs ref_images, or a model made for inpainting".into(),
        ),
        (
            given.guidance.is_some() && !family.has_guidance(),
            "guidance",
            format!("{unused}; use cfg_scale"),
        ),
        (
            given.flow_shift.is_some() && !family.has_flow_shift(),
            "flow_shift",
            unused.clone(),
        ),
        (
            given.flow_shift == Some(0.0) && !family.takes_log_shift(),
            "flow_shift",
            format!("must be above 0 for {title}"),
        ),
        (
            given.clip_skip.is_some() && !family.has_clip(),
            "clip_skip",
            unused.clone(),
        ),
        (
            video && given.batch_count > Some(1),
            "batch_count",
            "is not for video".into(),
        ),
        (video && mask, "mask_image", "is not for video".into()),
        (video && hint, "control_image", "is not for video".into()),
        (
            video && start && !family.is_variant(&["I2V", "FLF2V", "VACE", "LTXAV"]),
            "init_image",
            unused.clone(),
        ),
        (
            sources.end_image.is_some() && !family.is_variant(&["I2V", "FLF2V", "LTXAV"]),
            "end_image",
            unused,
        ),
        (
            sources.end_image.is_some() && !start && family.is_variant(&["TI2V"]),
            "end_image",
            "needs init_image".into(),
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
        (
            video && frames % stride != 1,
            "video_frames",
            format!(
                "must be one more than a multiple of {stride}; the nearest to {frames} is {}",
                (frames - 1 + stride / 2) / stride * stride + 1
            ),
        ),
    ];
    faults
        .into_iter()
        .find(|fault| fault.0)
        .map_or(Ok(()), |(_, name, reason)| {
            Err(Error::argument(name, reason))
        })
}
