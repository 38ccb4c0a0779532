//! What each family of models can do, and the settings that suit it.

use self::Trait::*;
use crate::wire::Identity;

/// Words in the names of models that are distilled to a few steps. The weights do not show it.
const DISTILLED: [&str; 5] = ["turbo", "schnell", "lightning", "hyper", "lcm"];

/// What a family has, or needs.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Trait {
    /// It is of Stable Diffusion's first design, and not a transformer.
    Unet,
    /// `clip_skip` acts on it.
    Clip,
    /// The engine has a ControlNet of its shape.
    ControlNet,
    /// The engine's textual inversion works. For SDXL it mixes up the two encoders' vectors.
    Inversion,
    /// It follows a hint with no ControlNet.
    Hints,
    /// It needs a source and a mask.
    Inpaints,
    /// It takes reference images.
    References,
    /// It needs one.
    NeedsReference,
    /// Every model of it is made to edit.
    Edits,
    /// It has distilled guidance.
    Guidance,
    /// Its shift is a logarithm.
    LogShift,
    /// It works out its shift from the size.
    OwnShift,
    /// diffusers' `guidance_scale` is one less than its `cfg_scale`.
    ScaleFromZero,
    /// It is distilled, unless its name says `base`.
    Distilled,
    /// It can give reference images a timestep of zero.
    ZeroCondT,
    /// It makes video from a first and a last frame, in groups of eight frames.
    Ltx,
}

struct Row {
    /// The engine's names for it, with `|` between. A `*` ends one that others start with.
    versions: &'static str,
    /// What an image's sides must be multiples of.
    multiple: u32,
    size: (u32, u32),
    steps: u32,
    /// The steps of a distilled model, which has a `cfg_scale` of 1.
    few_steps: u32,
    cfg_scale: f32,
    traits: &'static [Trait],
}

const SMALL: (u32, u32) = (512, 512);
const LARGE: (u32, u32) = (1024, 1024);
const VIDEO: (u32, u32) = (832, 480);

macro_rules! table {
    ($($versions:literal $multiple:literal $size:ident $steps:literal $few_steps:literal $cfg_scale:literal [$($trait:ident)*])*) => {
        &[$(Row {
            versions: $versions,
            multiple: $multiple,
            size: $size,
            steps: $steps,
            few_steps: $few_steps,
            cfg_scale: $cfg_scale,
            traits: &[$($trait),*],
        }),*]
    };
}

/// The first row that fits counts.
const FAMILIES: &[Row] = table! {
    "SD 1.x|SD 2.x"                 64 SMALL 20 4 7.0 [Unet Clip ControlNet Inversion]
    "SD 1.x Inpaint|SD 2.x Inpaint" 64 SMALL 20 4 7.0 [Unet Clip ControlNet Inversion Inpaints]
    "Instruct-Pix2Pix"              64 SMALL 20 4 7.0 [Unet Clip ControlNet Inversion References NeedsReference Edits]
    "SD 1*|SD 2*"                   64 SMALL 20 4 7.0 [Unet Clip Inversion]
    "SDXS*"                         64 SMALL  1 1 1.0 [Unet Clip Inversion]
    "SDXL Inpaint"                  64 LARGE 20 4 7.0 [Unet Clip ControlNet Inpaints]
    "SDXL Instruct-Pix2Pix"         64 LARGE 20 4 7.0 [Unet Clip ControlNet References NeedsReference Edits]
    "SDXL*"                         64 LARGE 20 4 7.0 [Unet Clip ControlNet]
    "SVD"                           64 VIDEO 20 4 7.0 [Unet Clip]
    "SD3*"                          16 LARGE 28 4 4.0 [Clip]
    "Flux"                          16 LARGE 20 4 1.0 [Guidance LogShift References]
    "Flux Fill"                     16 LARGE 20 4 1.0 [Guidance LogShift Inpaints]
    "Flux Control|Flex.2"           16 LARGE 20 4 1.0 [Guidance LogShift Hints]
    "Flux.2"                        16 LARGE 20 4 1.0 [Guidance OwnShift References Edits]
    "Flux.2 klein"                  16 LARGE 28 4 4.0 [Distilled OwnShift References Edits]
    "Z-Image"                       16 LARGE 28 8 4.0 [ScaleFromZero References]
    "Qwen Image"                    16 LARGE 28 4 4.0 [ZeroCondT References]
    "Longcat*"                      16 LARGE 28 4 4.0 [References]
    "HiDream*"                      32 LARGE 28 4 4.0 [References]
    "PiD"                           16 LARGE 28 4 4.0 [References NeedsReference Edits]
    "Wan 2.2 TI2V"                  32 VIDEO 20 4 6.0 []
    "Wan*"                          16 VIDEO 20 4 6.0 []
    "LTXAV"                         32 VIDEO 20 4 6.0 [Ltx]
    "*"                             16 LARGE 28 4 4.0 []
};

fn row(version: &str) -> &'static Row {
    let fits = |known: &str| match known.strip_suffix('*') {
        Some(start) => version.starts_with(start),
        None => version == known,
    };
    let mut rows = FAMILIES.iter();
    rows.find(|row| row.versions.split('|').any(fits))
        .expect("the last row fits all")
}

impl Identity {
    /// Whether its family has this.
    pub fn has(&self, wanted: Trait) -> bool {
        row(&self.version).traits.contains(&wanted)
    }

    /// The length of a token's vector, in a family with one CLIP encoder.
    pub fn text_width(&self) -> usize {
        if self.version.starts_with("SD 2") || self.version == "SDXS (09)" {
            1024
        } else {
            768
        }
    }
}

/// Whether a model's name has this word.
pub fn is_named(name: &str, word: &str) -> bool {
    name.to_lowercase()
        .split(|c: char| !c.is_alphabetic())
        .any(|part| part == word || part.strip_prefix("sdxl") == Some(word))
}

/// A loaded model, as far as planning a request goes.
#[derive(Debug, Clone, Default)]
pub struct Family {
    /// What the engine says of it.
    pub identity: Identity,
    /// Its file's or repository's name.
    pub name: String,
    /// Whether a ControlNet is loaded with it.
    pub has_control_net: bool,
    /// Whether it has a second model for the first steps.
    pub has_high_noise_model: bool,
}

pub(crate) struct Defaults {
    pub size: (u32, u32),
    pub steps: u32,
    pub cfg_scale: f32,
}

impl Family {
    /// Whether it has this. Some models have their family's weights, and only their names tell.
    pub fn has(&self, wanted: Trait) -> bool {
        let named = |words: &[&str]| words.iter().any(|word| self.is_named(word));
        let listed = self.identity.has(wanted);
        match wanted {
            Guidance => listed && !named(&["schnell", "chroma"]),
            Distilled => listed && !named(&["base"]) || named(&DISTILLED),
            Edits => listed || self.has(References) && named(&["kontext", "edit"]),
            Hints => listed || self.has_control_net,
            _ => listed,
        }
    }

    pub(crate) fn is_named(&self, word: &str) -> bool {
        is_named(&self.name, word)
    }

    /// Its name in messages.
    pub fn title(&self) -> &str {
        match self.identity.variant.as_str() {
            "" => &self.identity.version,
            variant => variant,
        }
    }

    /// What an image's sides must be multiples of.
    pub fn multiple(&self) -> u32 {
        row(&self.identity.version).multiple
    }

    /// The nearest length that a side may have.
    pub(crate) fn nearest(&self, side: f64) -> u32 {
        let multiple = self.multiple();
        ((side / f64::from(multiple)).round() as u32).clamp(1, 8192 / multiple) * multiple
    }

    /// Whether it is a Wan model of one of these kinds.
    pub(crate) fn is_variant(&self, words: &[&str]) -> bool {
        words
            .iter()
            .any(|word| self.identity.variant.contains(word))
    }

    pub(crate) fn defaults(&self) -> Defaults {
        let row = row(&self.identity.version);
        let size = match row.size {
            SMALL if self.identity.predicts_v && self.identity.version.starts_with("SD 2") => {
                (768, 768)
            }
            LARGE if self.has(Unet) && self.is_named("turbo") => SMALL,
            size => size,
        };
        let (steps, cfg_scale) = match () {
            () if self.has(Distilled) => (row.few_steps, 1.0),
            // Chroma is FLUX with true guidance put back.
            () if self.identity.has(Guidance) && !self.has(Guidance) => (28, 4.0),
            () => (row.steps, row.cfg_scale),
        };
        Defaults {
            size,
            steps,
            cfg_scale,
        }
    }
}
