//! A picture's settings as text, in the form that AUTOMATIC1111 gave to image tools.

use std::collections::BTreeMap;

use inferna_core::{DrawOptions, Error, Names, Options, Result, ValueType, find_option};
use serde_json::Value;

use crate::wire::VERSION;

const NEGATIVE: &str = "Negative prompt:";
const FILL: (&str, &str) = ("Masked content", "fill");
const MAX_BYTES: usize = 256 << 10;

/// The fields that hold one option each, with the names that they have for its values.
const OPTIONS: [(&str, &str, Option<Names>); 26] = [
    ("Steps", "sample_steps", None),
    ("Sampler", "sample_method", Some(Names::SAMPLERS)),
    ("Schedule type", "scheduler", Some(Names::SCHEDULES)),
    ("CFG scale", "cfg_scale", None),
    ("Seed", "seed", None),
    ("Size", "width height", None),
    ("RNG", "rng", Some(Names::GENERATORS)),
    ("Denoising strength", "strength", None),
    ("Distilled CFG Scale", "guidance", None),
    ("Image CFG scale", "image_cfg_scale", None),
    ("Flow shift", "flow_shift", None),
    ("Eta", "eta", None),
    ("Eta DDIM", "eta", None),
    ("Clip skip", "clip_skip", None),
    ("Control strength", "control_strength", None),
    ("Mask blur", "mask_blur", None),
    ("Masked area padding", "padding_mask_crop", None),
    ("Hires upscale", "hires_scale", None),
    ("Hires resize", "hires_width hires_height", None),
    ("Hires steps", "hires_steps", None),
    ("Hires upscaler", "hires_upscaler", Some(Names::UPSCALERS)),
    ("Step cache", "step_cache", None),
    ("Step cache threshold", "step_cache_threshold", None),
    ("VAE tiling", "vae_tiling", None),
    ("Frames", "video_frames", None),
    ("FPS", "fps", None),
];

/// Fields of other programs that change nothing, or that repeat another.
const NOTES: &[&str] = &[
    "Version",
    "VAE hash",
    "Lora hashes",
    "TI hashes",
    "Hashes",
    "Civitai resources",
    "Civitai metadata",
    "Created Date",
    "User",
    "Hardware Info",
    "Time taken",
    "Batch size",
    "Batch pos",
    "Inpaint area",
    "Diffusion in Low Bits",
    "Downcast alphas_cumprod",
    "Template",
    "Negative Template",
];

/// What a picture was drawn with.
#[derive(Debug, Clone, Default, PartialEq)]
pub struct Parameters {
    /// As it was typed.
    pub prompt: String,
    /// Those that name no file.
    pub options: DrawOptions,
    /// The other fields, such as the model's name.
    pub fields: Vec<(String, String)>,
}

fn quoted(value: &str) -> String {
    match value.contains([',', ':', '\n', '\r', '"']) || value.trim() != value {
        true => Value::from(value).to_string(),
        false => value.into(),
    }
}

/// The `Name: value` pairs of a line, where a value may be in JSON's quotes.
fn pairs(mut line: &str) -> Vec<(String, String)> {
    let mut found = Vec::new();
    while let Some((name, rest)) = line.split_once(':') {
        let rest = rest.trim_start();
        let mut strings = serde_json::Deserializer::from_str(rest).into_iter::<String>();
        let (value, after) = match rest.starts_with('"').then(|| strings.next()) {
            Some(Some(Ok(value))) => (value, &rest[strings.byte_offset()..]),
            _ => {
                // Some sites add JSON with no quotes around it.
                let mut values = serde_json::Deserializer::from_str(rest).into_iter::<Value>();
                let end = match rest.starts_with(['[', '{']).then(|| values.next()) {
                    Some(Some(Ok(_))) => values.byte_offset(),
                    _ => rest.find(',').unwrap_or(rest.len()),
                };
                (rest[..end].trim_end().to_owned(), &rest[end..])
            }
        };
        found.push((
            name.rsplit(',').next().unwrap_or(name).trim().to_owned(),
            value,
        ));
        line = after;
    }
    found
}

fn assign(options: &mut DrawOptions, name: &str, text: &str) -> Result<()> {
    let spec = find_option(DrawOptions::specs(), name).expect("the table has options' names");
    let value = match spec.value_type {
        ValueType::Text => text.into(),
        _ => serde_json::from_str(&text.to_lowercase()).unwrap_or_else(|_| text.into()),
    };
    // A side of zero is one that follows the other.
    options.set(
        spec,
        if name.starts_with("hires") && value == 0 {
            Value::Null
        } else {
            value
        },
    )
}

impl Parameters {
    /// Reads ours, or another program's. A sampler that we lack is kept, for the drawing to refuse.
    pub fn read(text: &str) -> Result<Self> {
        if text.len() > MAX_BYTES {
            return Err(Error::too_large(
                "like",
                "its settings are longer than the limit of 256 KiB",
            ));
        }
        let text = format!("\n{text}");
        let (body, last) = text
            .rfind("\nSteps: ")
            .map(|at| text.split_at(at))
            .ok_or_else(|| {
                Error::argument("like", "its settings have no line that starts with Steps")
            })?;
        let mut read = Self::default();
        let mut exact = None;
        for (name, value) in pairs(last[1..].lines().next().unwrap_or_default()) {
            match OPTIONS.iter().find(|row| row.0.eq_ignore_ascii_case(&name)) {
                Some((_, options, known)) => {
                    let value = known
                        .and_then(|known| known.find(&value))
                        .map_or(value, String::from);
                    let names = options.split(' ');
                    let values = value.splitn(names.clone().count(), ['x', 'X', '×']);
                    let mut both = names.zip(values.map(str::trim).chain([""]));
                    both.try_for_each(|(option, text)| assign(&mut read.options, option, text))
                        .map_err(|_| {
                            Error::argument(
                                "like",
                                format!("its {name} cannot be {}", quoted(&value)),
                            )
                        })?;
                }
                None if name == "Prompt" => exact = Some(value),
                None if (name.as_str(), value.as_str()) == FILL => {
                    read.options.mask_fill = Some(true)
                }
                None if NOTES.contains(&name.as_str()) || value.starts_with("Use same ") => {}
                None if name == "Hires CFG Scale"
                    && value.parse().ok() == read.options.cfg_scale => {}
                None => read.fields.push((name, value)),
            }
        }
        let start = exact.map_or(0, |prompt| prompt.len() + 1);
        let negative = body
            .get(start..)
            .and_then(|rest| rest.find(&format!("\n{NEGATIVE}")));
        let (prompt, negative) = body.split_at(negative.map_or(body.len(), |at| start + at));
        read.prompt = prompt.get(1..).unwrap_or_default().into();
        let negative = negative.get(NEGATIVE.len() + 1..);
        let options = &mut read.options;
        options.negative_prompt =
            negative.map(|text| text.strip_prefix(' ').unwrap_or(text).into());
        if let Some((sampler, Some(schedule))) =
            options.sample_method.as_deref().and_then(Names::sampler)
        {
            (options.sample_method, options.scheduler) =
                (Some(sampler.into()), Some(schedule.into()));
        }
        if options.hires_width.or(options.hires_height).is_some() {
            options.hires_scale = None;
        }
        if options.has_hires() {
            options.hires_strength = options.strength.take();
        } else {
            (options.hires_steps, options.hires_upscaler) = (None, None);
        }
        Ok(read)
    }

    /// The text of a PNG's `parameters` chunk.
    pub fn write(&self) -> String {
        let mut options = self.options.clone();
        options.strength = options.strength.or(options.hires_strength);
        if options.hires_scale.is_some() {
            (options.hires_width, options.hires_height) = (None, None);
        }
        // By way of text, since `Value` would widen an `f32` of 0.7 to 0.699999988.
        let values: BTreeMap<String, Value> = serde_json::to_string(&options)
            .and_then(|text| serde_json::from_str(&text))
            .unwrap_or_default();
        let mut fields = Vec::new();
        for (name, options, names) in OPTIONS.iter().filter(|row| row.0 != "Eta DDIM") {
            let sides = options.split(' ').map(|option| match values.get(option)? {
                Value::Null | Value::Bool(false) => None,
                Value::Bool(true) => Some("True".into()),
                Value::String(text) => Some(
                    names
                        .and_then(|names| names.title(text))
                        .unwrap_or(text)
                        .to_owned(),
                ),
                number => Some(number.to_string().trim_end_matches(".0").to_owned()),
            });
            fields.extend(
                sides
                    .collect::<Option<Vec<_>>>()
                    .map(|sides| (name.to_string(), sides.join("x"))),
            );
            if *name == "Size" {
                fields.extend(self.fields.iter().cloned());
            }
        }
        fields.extend(
            options
                .effective()
                .mask_fill
                .then(|| (FILL.0.into(), FILL.1.into())),
        );
        // Such a line in the prompt would otherwise pass for the start of the negative one.
        if format!("\n{}", self.prompt).contains(&format!("\n{NEGATIVE}")) {
            fields.push(("Prompt".into(), self.prompt.clone()));
        }
        fields.push(("Version".into(), format!("inferna {VERSION}")));
        let fields = fields
            .iter()
            .map(|(name, value)| format!("{name}: {}", quoted(value)));
        let negative = options
            .negative_prompt
            .map(|text| format!("{NEGATIVE} {text}\n"));
        format!(
            "{}\n{}{}",
            self.prompt,
            negative.unwrap_or_default(),
            Vec::from_iter(fields).join(", ")
        )
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn another_programs_settings_are_read() {
        let text = "a fox,\nin snow <lora:ink:0.6>\nNegative prompt: blur\nSteps: 25, Sampler: DPM++ 2M Karras, \
            CFG scale: 6.5, Seed: 3141592653, Size: 512x768, Model hash: 6ce0161689, Denoising strength: 0.4, \
            Lora hashes: \"ink: 0a1b, b: 2c3d\", Civitai resources: [{\"a\": 1, \"b\": 2}], ENSD: 31337, \
            Hires resize: 1024x0, Hires upscale: 2, Hires upscaler: 4x-Sharp, Hires CFG Scale: 6.5, \
            Hires Module 1: Use same choices, Version: v1.6.0\nTemplate: a {fox|dog}";
        let read = Parameters::read(text).unwrap();
        let expected = DrawOptions::new()
            .negative_prompt("blur".into())
            .sample_steps(25)
            .sample_method("dpm++2m".into())
            .scheduler("karras".into())
            .cfg_scale(6.5)
            .seed(3_141_592_653)
            .width(512)
            .height(768)
            .hires_strength(0.4)
            .hires_width(1024)
            .hires_upscaler("4x-Sharp".into());
        assert_eq!(
            (read.prompt.as_str(), &read.options),
            ("a fox,\nin snow <lora:ink:0.6>", &expected)
        );
        assert_eq!(
            Vec::from_iter(read.fields.iter().map(|field| field.0.as_str())),
            ["Model hash", "ENSD"]
        );
        assert_eq!(Parameters::read("Steps: 2").unwrap().prompt, "");
        for (wrong, reason) in [
            ("a cat", "no line"),
            ("Steps: many", "Steps cannot be many"),
            ("Steps: 1, Size: 64", "Size"),
        ] {
            assert!(
                Parameters::read(wrong)
                    .unwrap_err()
                    .to_string()
                    .contains(reason)
            );
        }
    }

    #[test]
    fn the_first_releases_settings_are_read() {
        let text = "a cat\nSteps: 3, Sampler: dpm++2m, Schedule type: discrete, CFG scale: 7, Seed: 42, Size: 64x64, \
            Model: sd15.gguf, RNG: cuda, Lora: \"style:0.5\", Version: inferna 0.1.0";
        let read = Parameters::read(text).unwrap();
        read.options.validate().unwrap();
        assert_eq!(
            (read.options.seed, read.fields[1].1.as_str()),
            (Some(42), "style:0.5")
        );
    }

    const TEXT: &str = "([a \n\r,:\"é\\[]|Negative prompt: |Steps: 3){0,10}";

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn what_is_written_is_read_back(
            prompt in TEXT, negative in prop::option::of(TEXT), model in TEXT,
            seed in 0..1i64 << 62, scale in 0f32..100.0, is_hires: bool,
        ) {
            let mut options = DrawOptions::new().sample_steps(3).seed(seed).cfg_scale(scale).width(64).height(128);
            options.negative_prompt = negative;
            options = if is_hires { options.hires_scale(1.5).hires_strength(0.3) } else { options.strength(0.3).vae_tiling(true).mask_fill(true) };
            let written = Parameters { prompt, options, fields: vec![("Model".into(), model)] };
            prop_assert_eq!(Parameters::read(&written.write()).unwrap(), written);
        }

        #[test]
        fn any_text_is_read_or_refused(text in "([a \n,:\"é{x1]|Negative prompt:|\nSteps: 3|, Prompt: |, Size: ){0,16}") {
            prop_assert!(Parameters::read(&text).map_or_else(|error| error.to_string().starts_with("like"), |read| text.contains(&read.prompt)));
        }
    }
}
