//! Fills in what a request leaves unset, and puts other programs' names into ours.

use inferna_core::{DrawOptions, Error, Names, Result, fresh_seed};
use inferna_media::Picture;

use crate::Trait::{Distilled, Guidance, Inpaints, LogShift, ScaleFromZero};
use crate::{Family, Sources};

/// The samplers to which AUTOMATIC1111 gives the Karras schedule unasked.
const SUIT_KARRAS: [&str; 3] = ["dpm2", "dpm++2s_a", "dpm++2m"];

/// Sets an option from another that stands for it.
fn imply<T: PartialEq>(option: &mut Option<T>, value: T, [name, from]: [&str; 2]) -> Result<()> {
    if option.as_ref().is_some_and(|own| *own != value) {
        let reason = format!("also sets {name}, which has another value; give only one");
        return Err(Error::argument(from, reason));
    }
    *option = Some(value);
    Ok(())
}

/// The same request, in our own names.
pub(crate) fn translate(family: &Family, given: &DrawOptions) -> Result<DrawOptions> {
    let mut options = given.clone();
    options.negative_prompt.take_if(|text| text.is_empty());
    let is_automatic = options
        .scheduler
        .take_if(|name| Names::is_automatic(name))
        .is_some();
    for (names, option) in [
        (Names::SCHEDULES, &mut options.scheduler),
        (Names::GENERATORS, &mut options.rng),
        (Names::UPSCALERS, &mut options.hires_upscaler),
    ] {
        if let Some(ours) = option.as_deref().and_then(|name| names.find(name)) {
            *option = Some(ours.into());
        }
    }
    if let Some((sampler, schedule)) = options.sample_method.as_deref().and_then(Names::sampler) {
        options.sample_method = Some(sampler.into());
        let suited = is_automatic && SUIT_KARRAS.contains(&sampler) && !family.identity.is_flow;
        if let Some(schedule) = schedule.or(suited.then_some("karras")) {
            imply(
                &mut options.scheduler,
                schedule.into(),
                ["scheduler", "sample_method"],
            )?;
        }
    }
    match options.guidance_scale.take() {
        Some(scale) if family.has(Guidance) => {
            imply(&mut options.guidance, scale, ["guidance", "guidance_scale"])?;
        }
        Some(scale) => {
            // In diffusers, a scale of 1 or less turns guidance off.
            let scale = if family.has(ScaleFromZero) {
                scale + 1.0
            } else {
                scale.max(1.0)
            };
            imply(
                &mut options.cfg_scale,
                scale,
                ["cfg_scale", "guidance_scale"],
            )?;
        }
        None => {}
    }
    Ok(options)
}

pub(crate) fn fill(
    family: &Family,
    sources: &Sources<Picture>,
    given: &DrawOptions,
) -> Result<DrawOptions> {
    let defaults = family.defaults();
    let video = family.identity.makes_video;
    let mut options = given.clone();
    let (width, height) = size(family, sources.guide(), given)?;
    if options.seed.is_none_or(|seed| seed < 0) {
        options.seed = Some(fresh_seed()? as i64);
    }
    let mut rest = DrawOptions::new()
        .width(width)
        .height(height)
        .sample_steps(defaults.steps)
        .rng("cuda".into());
    rest.cfg_scale = Some(if options.negative_prompt.is_some() {
        defaults.cfg_scale.max(2.0)
    } else {
        defaults.cfg_scale
    });
    rest.sample_method = Some(family.identity.sample_method.clone());
    rest.scheduler = Some(match options.sample_method.as_deref() {
        Some("lcm" | "tcd") => "lcm".into(),
        Some("ddim_trailing") => "simple".into(),
        // These are trained on evenly spaced steps, and `discrete` spends its last on almost no noise.
        _ if family.has(Distilled) => "simple".into(),
        _ => family.identity.scheduler.clone(),
    });
    rest.guidance = family.has(Guidance).then_some(3.5);
    // It is trained with no shift, but the engine gives it one.
    rest.flow_shift = (family.has(LogShift) && family.is_named("schnell")).then_some(0.0);
    rest.strength = sources
        .init_image
        .as_ref()
        .filter(|_| !video)
        .map(|_| if family.has(Inpaints) { 1.0 } else { 0.75 });
    rest.control_strength = sources
        .control_image
        .as_ref()
        .filter(|_| family.has_control_net)
        .map(|_| 0.9);
    if let Some((width, height)) = hires_size(family, (width, height), given)? {
        rest = rest
            .hires_width(width)
            .hires_height(height)
            .hires_steps(given.sample_steps.unwrap_or(defaults.steps))
            .hires_strength(0.7)
            .hires_upscaler("latent".into());
    }
    rest = if video {
        rest.video_frames(33).fps(16)
    } else {
        rest.batch_count(1)
    };
    Ok(options.or(&rest))
}

/// The size of the last pass.
pub fn largest_size(
    family: &Family,
    guide: Option<&Picture>,
    given: &DrawOptions,
) -> Result<(u32, u32)> {
    let first = size(family, guide, given)?;
    Ok(hires_size(family, first, given)?.unwrap_or(first))
}

/// A side that is not given follows the starting image, up to the area that the model was trained on.
fn size(family: &Family, guide: Option<&Picture>, given: &DrawOptions) -> Result<(u32, u32)> {
    // The crop around a mask is drawn at the model's full size.
    let guide = guide.filter(|_| given.padding_mask_crop.is_none());
    let native = family.defaults().size;
    let size = match guide {
        None => (
            given.width.unwrap_or(native.0),
            given.height.unwrap_or(native.1),
        ),
        Some(guide) => {
            let area = f64::from(guide.width) * f64::from(guide.height);
            let scale = (f64::from(native.0 * native.1) / area).sqrt().min(1.0);
            shaped_like(
                family,
                (guide.width, guide.height),
                scale,
                (given.width, given.height),
            )
        }
    };
    drawable(family, size, ["width", "height"])
}

/// The size of the second pass, if there is one.
fn hires_size(
    family: &Family,
    first: (u32, u32),
    given: &DrawOptions,
) -> Result<Option<(u32, u32)>> {
    let sides = (given.hires_width, given.hires_height);
    if given.hires_scale.is_none() && sides == (None, None) {
        return Ok(None);
    }
    let scale = given.hires_scale.map_or(1.0, f64::from);
    if f64::from(first.0.max(first.1)) * scale > 8192.0 {
        return Err(Error::argument(
            "hires_scale",
            "comes to more than the limit of 8192 pixels a side",
        ));
    }
    let size = shaped_like(family, first, scale, sides);
    if size.0 < first.0 || size.1 < first.1 {
        let name = if size.0 < first.0 && sides.0.is_some() || sides.1.is_none() {
            "hires_width"
        } else {
            "hires_height"
        };
        let reason = format!(
            "gives a size below the first pass's {}×{}",
            first.0, first.1
        );
        return Err(Error::argument(name, reason));
    }
    drawable(family, size, ["hires_width", "hires_height"]).map(Some)
}

/// The sides that are given, with any other in proportion. With none, `shape` times `scale`.
fn shaped_like(
    family: &Family,
    shape: (u32, u32),
    scale: f64,
    given: (Option<u32>, Option<u32>),
) -> (u32, u32) {
    let (w, h) = (f64::from(shape.0), f64::from(shape.1));
    match given {
        (Some(width), Some(height)) => (width, height),
        (Some(width), None) => (width, family.nearest(f64::from(width) * h / w)),
        (None, Some(height)) => (family.nearest(f64::from(height) * w / h), height),
        (None, None) => (family.nearest(w * scale), family.nearest(h * scale)),
    }
}

/// Refuses a size that the engine would change.
fn drawable(family: &Family, (width, height): (u32, u32), names: [&str; 2]) -> Result<(u32, u32)> {
    let valid = (family.nearest(width.into()), family.nearest(height.into()));
    if valid == (width, height) {
        return Ok(valid);
    }
    let reason = format!(
        "{} draws in multiples of {}, and the nearest size to {width}×{height} is {}×{}",
        family.title(),
        family.multiple(),
        valid.0,
        valid.1
    );
    Err(Error::argument(
        names[usize::from(valid.0 == width)],
        reason,
    ))
}
