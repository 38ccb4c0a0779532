//! Turns a request into the worker's parameters, with defaults that suit the model.

use inferna_core::{DrawOptions, Error, Options, Result, find_option};
use inferna_media::Picture;
use serde_json::Value;

use crate::defaults::{fill, translate};
use crate::inpainting::{Inpainting, filled};
use crate::refusals::{check_prompt, check_use, unused};
use crate::tags::take_loras;
use crate::wire::Draw;
use crate::{Family, Parameters, Sources};

/// The field of a PNG's settings that lists the pictures which it was drawn from.
pub const SOURCES: &str = "Sources";

/// A request that has been checked, with its defaults filled in.
#[derive(Debug, Clone)]
pub struct Plan {
    /// What the worker is told.
    pub draw: Draw,
    /// The name and scale in each of the prompt's `<lora:...>` tags.
    pub tags: Vec<(String, f32)>,
    /// The request, before its names are replaced by files.
    pub asked: Parameters,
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
        let (bare, tags) = take_loras(prompt)?;
        let given = &translate(family, given)?;
        let options = fill(family, &sources, given)?;
        check_use(family, &sources, given, &options, video)?;
        let width = options.width.unwrap_or_default();
        let height = options.height.unwrap_or_default();
        let names = sources.names().join(" ");
        let asked = Parameters {
            prompt: prompt.into(),
            options: options.clone(),
            fields: Vec::from_iter((!names.is_empty()).then(|| (SOURCES.into(), names))),
        };
        let mut inpainting = None;
        if let (Some(source), Some(mask)) = (&sources.init_image, &sources.mask_image) {
            let crop = options
                .padding_mask_crop
                .map(|padding| (padding, f64::from(width) / f64::from(height)));
            let size = match given.width.or(given.height).filter(|_| crop.is_none()) {
                Some(_) => (width, height),
                None => (source.width, source.height),
            };
            let blur = options.mask_blur.unwrap_or_default();
            let (mut source, mask, hint) = inpainting
                .insert(Inpainting::new(source, mask, size, blur, crop))
                .shown(sources.control_image.as_ref());
            if options.effective().mask_fill {
                source = filled(&source.resized(width, height), &mask.resized(width, height));
            }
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
                prompt: bare,
                options,
                sources,
            },
            tags,
            asked,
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

    /// The settings of the image at `index`, as image tools write them in a PNG. `fields` name the
    /// files that it was drawn with.
    pub fn parameters(&self, index: usize, fields: &[(String, String)]) -> String {
        let mut parameters = self.asked.clone();
        parameters.options.seed = Some(self.seed(index));
        parameters.fields.splice(..0, fields.iter().cloned());
        parameters.write()
    }
}

/// `options` without those that would do nothing here, which other programs send and ignore.
pub fn without_unused(
    family: &Family,
    sources: &Sources<Picture>,
    options: &DrawOptions,
) -> Result<DrawOptions> {
    let mut given = translate(family, options)?;
    loop {
        let all = fill(family, sources, &given)?;
        let Some((name, _)) = unused(family, sources, &given, &all) else {
            return Ok(given);
        };
        given.set(
            find_option(DrawOptions::specs(), name).expect("an option's name"),
            Value::Null,
        )?;
    }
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
            ..Family::default()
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
    fn diffusers_scale_means_what_it_does_there() {
        for (version, name, scale, expected) in [
            ("SD 1.x", "", 7.5, (7.5, None)),
            ("SDXL", "sdxl-turbo", 0.0, (1.0, None)),
            ("Flux", "FLUX.1-dev", 2.5, (1.0, Some(2.5))),
            ("Z-Image", "", 3.0, (4.0, None)),
        ] {
            let all = plan(
                &family(version, name),
                None,
                &DrawOptions::new().guidance_scale(scale),
            )
            .unwrap();
            assert_eq!((all.cfg_scale.unwrap(), all.guidance), expected);
        }
    }

    #[test]
    fn a_second_pass_has_a_size_that_the_model_draws() {
        let size = |options: DrawOptions| {
            plan(&family("SD 1.x", ""), None, &options.height(768))
                .map(|all| (all.hires_width.unwrap(), all.hires_height.unwrap()))
                .map_err(|error| error.to_string())
        };
        assert_eq!(size(DrawOptions::new().hires_scale(1.3)), Ok((640, 1024)));
        assert_eq!(size(DrawOptions::new().hires_width(1024)), Ok((1024, 1536)));
        assert!(
            size(DrawOptions::new().hires_width(1000))
                .unwrap_err()
                .starts_with("hires_width: ")
        );
        assert!(
            size(DrawOptions::new().hires_height(512))
                .unwrap_err()
                .starts_with("hires_height: gives")
        );
    }

    #[test]
    fn what_other_programs_ignore_is_dropped() {
        let used = DrawOptions::new()
            .cfg_scale(1.0)
            .sample_method("euler".into());
        let sent = used
            .clone()
            .negative_prompt("blur".into())
            .eta(1.0)
            .strength(0.7)
            .guidance(3.5)
            .mask_blur(4)
            .hires_steps(9);
        assert_eq!(
            without_unused(&family("SD 1.x", ""), &Sources::default(), &sent),
            Ok(used)
        );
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
