//! Turns a request into the worker's parameters, with defaults that suit the model.

use inferna_core::{DrawOptions, Error, Options, Result, fresh_seed};
use inferna_media::Picture;

use crate::inpainting::Inpainting;
use crate::refusals::{check_prompt, check_use};
use crate::wire::{Draw, VERSION};
use crate::{Family, Sources};

/// A request that has been checked, with its defaults filled in.
#[derive(Debug, Clone)]
pub struct Plan {
    /// What the worker is told.
    pub draw: Draw,
    model: String,
    inpainting: Option<Inpainting>,
}

impl Plan {
    /// Plans images or, with `video`, frames.
    pub fn new(
        family: &Family,
        prompt: &str,
        mut sources: Sources<Picture>,
        given: &DrawOptions,
        video: bool,
    ) -> Result<Self> {
        given.validate()?;
        check_prompt("prompt", prompt)?;
        check_prompt(
            "negative_prompt",
            given.negative_prompt.as_deref().unwrap_or_default(),
        )?;
        let options = fill(family, &sources, given)?;
        check_use(family, &sources, given, &options, video)?;
        let width = options.width.unwrap_or_default();
        let height = options.height.unwrap_or_default();
        let mut inpainting = None;
        if let (Some(source), Some(mask)) = (&sources.init_image, &sources.mask_image) {
            let crop = options
                .padding_mask_crop
                .map(|padding| (padding, f64::from(width) / f64::from(height)));
            let size = match given.width.or(given.height).filter(|_| crop.is_none()) {
                Some(_) => (width, height),
                None => (source.width, source.height),
            };
            let (source, mask, hint) = inpainting
                .insert(Inpainting::new(source, mask, size, crop))
                .shown(sources.control_image.as_ref());
            (
                sources.init_image,
                sources.mask_image,
                sources.control_image,
            ) = (Some(source), Some(mask), hint);
        }
        for picture in [
            &mut sources.init_image,
            &mut sources.mask_image,
            &mut sources.control_image,
            &mut sources.end_image,
        ]
        .into_iter()
        .flatten()
        {
            *picture = picture.resized(width, height);
        }
        Ok(Self {
            draw: Draw {
                prompt: prompt.into(),
                options,
                sources,
            },
            model: family.name.clone(),
            inpainting,
        })
    }

    /// The results, from what the engine drew.
    pub fn finish(&self, drawn: Vec<Picture>) -> Result<Vec<Picture>> {
        // The engine writes NaN as one level, and says nothing. A video may well have a black frame.
        let is_blank = |picture: &Picture| picture.rgb.iter().all(|&level| level == picture.rgb[0]);
        let blank = drawn.iter().filter(|picture| is_blank(picture)).count();
        if blank == drawn.len() || (blank > 0 && self.draw.options.video_frames.is_none()) {
            return Err(self.overflow());
        }
        Ok(match &self.inpainting {
            Some(inpainting) => drawn
                .iter()
                .map(|picture| inpainting.blend(picture))
                .collect(),
            None => drawn,
        })
    }

    fn overflow(&self) -> Error {
        let cause = match self.draw.options.lora.iter().flatten().next() {
            Some(_) => "a LoRA is damaged, or its scale is too high",
            None => {
                "the weights are damaged, or the autoencoder overflows 16 bits, as SDXL's own does; give another as vae_path"
            }
        };
        Error::Engine(format!(
            "the result is blank, since its numbers overflowed or became NaN. Most likely {cause}"
        ))
    }

    /// The seed of the image at `index`.
    pub fn seed(&self, index: usize) -> i64 {
        let options = &self.draw.options;
        options.seed.unwrap_or_default() + options.batch_count.map_or(0, |_| index as i64)
    }

    /// The settings of the image at `index`, as image tools write them in a PNG.
    pub fn parameters(&self, index: usize) -> String {
        fn text(value: &Option<impl ToString>) -> Option<String> {
            value.as_ref().map(ToString::to_string)
        }
        let Draw {
            prompt, options, ..
        } = &self.draw;
        let loras = options.lora.iter().flatten().map(|(path, scale)| {
            format!("{}:{scale}", path.file_stem().unwrap_or_default().display())
        });
        let fields = [
            ("Steps", text(&options.sample_steps)),
            ("Sampler", text(&options.sample_method)),
            ("Schedule type", text(&options.scheduler)),
            ("CFG scale", text(&options.cfg_scale)),
            ("Seed", Some(self.seed(index).to_string())),
            (
                "Size",
                options
                    .width
                    .zip(options.height)
                    .map(|(w, h)| format!("{w}x{h}")),
            ),
            ("Model", Some(self.model.clone())),
            ("RNG", text(&options.rng)),
            ("Denoising strength", text(&options.strength)),
            ("Distilled CFG Scale", text(&options.guidance)),
            ("Image CFG scale", text(&options.image_cfg_scale)),
            ("Flow shift", text(&options.flow_shift)),
            ("Eta", text(&options.eta)),
            ("Clip skip", text(&options.clip_skip)),
            ("Control strength", text(&options.control_strength)),
            ("Lora", loras.reduce(|all, next| format!("{all}, {next}"))),
            ("Masked area padding", text(&options.padding_mask_crop)),
            ("Frames", text(&options.video_frames)),
            ("Version", Some(format!("inferna {VERSION}"))),
        ];
        let written = fields.into_iter().filter_map(|(name, value)| match value? {
            value if value.contains([',', ':', '\n', '"']) => {
                Some(format!("{name}: {}", serde_json::Value::from(value)))
            }
            value => Some(format!("{name}: {value}")),
        });
        let negative = options
            .negative_prompt
            .iter()
            .map(|text| format!("Negative prompt: {text}\n"));
        format!(
            "{prompt}\n{}{}",
            String::from_iter(negative),
            Vec::from_iter(written).join(", ")
        )
    }
}

fn fill(family: &Family, sources: &Sources<Picture>, given: &DrawOptions) -> Result<DrawOptions> {
    let defaults = family.defaults();
    let video = family.identity.makes_video;
    let mut options = given.clone();
    let (width, height) = size(family, sources.guide(), given)?;
    options.negative_prompt.take_if(|text| text.is_empty());
    for name in [
        &mut options.sample_method,
        &mut options.scheduler,
        &mut options.rng,
    ]
    .into_iter()
    .flatten()
    {
        *name = name.to_lowercase();
    }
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
        _ if family.is_distilled() => "simple".into(),
        _ => family.identity.scheduler.clone(),
    });
    rest.guidance = family.has_guidance().then_some(3.5);
    // It is trained with no shift, but the engine gives it one.
    rest.flow_shift = (family.takes_log_shift() && family.is_named("schnell")).then_some(0.0);
    rest.strength = sources
        .init_image
        .as_ref()
        .filter(|_| !video)
        .map(|_| if family.inpaints() { 1.0 } else { 0.75 });
    rest.control_strength = sources
        .control_image
        .as_ref()
        .filter(|_| family.has_control_net)
        .map(|_| 0.9);
    rest = if video {
        rest.video_frames(33).fps(16)
    } else {
        rest.batch_count(1)
    };
    Ok(options.or(&rest))
}

/// A side that is not given follows the starting image, up to the area that the model was trained on.
/// One that the engine would change is refused.
pub fn size(family: &Family, guide: Option<&Picture>, given: &DrawOptions) -> Result<(u32, u32)> {
    // The crop around a mask is drawn at the model's full size.
    let guide = guide.filter(|_| given.padding_mask_crop.is_none());
    let multiple = family.multiple();
    let native = family.defaults().size;
    let nearest = |side: f64| {
        ((side / f64::from(multiple)).round() as u32).clamp(1, 8192 / multiple) * multiple
    };
    let (width, height) = match (
        guide.map(|p| (f64::from(p.width), f64::from(p.height))),
        given.width,
        given.height,
    ) {
        (None, width, height) | (_, width @ Some(_), height @ Some(_)) => {
            (width.unwrap_or(native.0), height.unwrap_or(native.1))
        }
        (Some((w, h)), Some(width), None) => (width, nearest(f64::from(width) * h / w)),
        (Some((w, h)), None, Some(height)) => (nearest(f64::from(height) * w / h), height),
        (Some((w, h)), None, None) => {
            let scale = (f64::from(native.0 * native.1) / (w * h)).sqrt().min(1.0);
            (nearest(w * scale), nearest(h * scale))
        }
    };
    let valid = (nearest(width.into()), nearest(height.into()));
    if valid == (width, height) {
        return Ok(valid);
    }
    let reason = format!(
        "{} draws in multiples of {multiple}, and the nearest size to {width}×{height} is {}×{}",
        family.title(),
        valid.0,
        valid.1
    );
    Err(Error::argument(
        if valid.0 == width { "height" } else { "width" },
        reason,
    ))
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::wire::Identity;

    fn family(version: &str, name: &str) -> Family {
        let makes_video = version.starts_with("Wan");
        let identity = Identity {
            version: version.into(),
            makes_video,
            sample_method: "euler".into(),
            ..Identity::default()
        };
        Family {
            identity,
            name: name.into(),
            has_control_net: false,
        }
    }

    fn plan(
        family: &Family,
        start: Option<(u32, u32)>,
        options: &DrawOptions,
    ) -> Result<DrawOptions> {
        let init_image = start.map(|(width, height)| Picture {
            width,
            height,
            rgb: vec![0; (width * height * 3) as usize],
        });
        let sources = Sources {
            init_image,
            ..Sources::default()
        };
        Ok(Plan::new(
            family,
            "a cat",
            sources,
            options,
            family.identity.makes_video,
        )?
        .draw
        .options)
    }

    #[test]
    fn defaults_suit_the_model() {
        for (version, name, expected) in [
            ("SD 1.x", "v1-5-pruned", (512, 20, 7.0)),
            ("SD 1.x", "hyperrealism", (512, 20, 7.0)),
            ("SDXL", "sd_xl_base_1.0", (1024, 20, 7.0)),
            ("SDXL", "sd_xl_turbo_1.0.q8_0", (512, 4, 1.0)),
            ("SD3.x", "sd3.5_large", (1024, 28, 4.0)),
            ("Flux", "flux1-dev-Q4_0", (1024, 20, 1.0)),
            ("Flux", "FLUX.1-schnell", (1024, 4, 1.0)),
            ("Flux.2 klein", "flux-2-klein-4b", (1024, 4, 1.0)),
            ("Z-Image", "z_image_turbo-Q4_K", (1024, 8, 1.0)),
            ("Wan 2.x", "wan2.1_t2v_1.3B", (832, 20, 6.0)),
        ] {
            let all = plan(&family(version, name), None, &DrawOptions::new()).unwrap();
            assert_eq!(
                (
                    all.width.unwrap(),
                    all.sample_steps.unwrap(),
                    all.cfg_scale.unwrap()
                ),
                expected,
                "{name}"
            );
        }
    }

    #[test]
    fn a_distilled_model_has_the_steps_that_it_was_trained_on() {
        let schedule = |version, name| {
            let all = plan(&family(version, name), None, &DrawOptions::new()).unwrap();
            (all.scheduler.unwrap() == "simple", all.flow_shift)
        };
        assert_eq!(schedule("SD 2.x", "sd-turbo"), (true, None));
        assert_eq!(schedule("Flux", "FLUX.1-schnell"), (true, Some(0.0)));
        assert_eq!(schedule("Flux", "FLUX.1-dev"), (false, None));
    }

    #[test]
    fn a_shift_that_would_do_nothing_or_leave_no_noise_is_refused() {
        for (version, shift, reason) in [("Flux.2", 3.0, "not used"), ("SD3.x", 0.0, "above 0")] {
            let mut family = family(version, "");
            family.identity.is_flow = true;
            let refusal = plan(&family, None, &DrawOptions::new().flow_shift(shift)).unwrap_err();
            assert!(refusal.to_string().contains(reason), "{refusal}");
        }
    }

    #[test]
    fn an_end_image_that_the_engine_would_ignore_is_refused() {
        let mut family = family("Wan 2.2 TI2V", "");
        family.identity.variant = "Wan2.2-TI2V-5B".into();
        let width = 1;
        let height = 1;
        let rgb = vec![0; 3];
        let sources = Sources {
            end_image: Some(Picture { width, height, rgb }),
            ..Sources::default()
        };
        let refusal = Plan::new(&family, "", sources, &DrawOptions::new(), true).unwrap_err();
        assert_eq!(refusal.to_string(), "end_image: needs init_image");
    }

    #[test]
    fn the_size_follows_the_starting_picture() {
        let size = |start, options| {
            let all = plan(&family("SD 1.x", ""), Some(start), &options).unwrap();
            (all.width.unwrap(), all.height.unwrap())
        };
        assert_eq!(size((333, 217), DrawOptions::new()), (320, 192));
        assert_eq!(size((2000, 1500), DrawOptions::new()), (576, 448));
        assert_eq!(size((1, 1), DrawOptions::new()), (64, 64));
        assert_eq!(size((200, 100), DrawOptions::new().height(256)), (512, 256));
    }

    #[test]
    fn a_length_that_the_engine_would_change_is_refused() {
        let refusal = plan(
            &family("Wan 2.x", ""),
            None,
            &DrawOptions::new().video_frames(16),
        )
        .unwrap_err();
        assert!(refusal.to_string().ends_with("the nearest to 16 is 17"));
    }
}
