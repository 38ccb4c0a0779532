//! What each family of models can do, and the settings that suit it.

use crate::wire::Identity;

/// Words in the names of models that are distilled to a few steps. The weights do not show it.
const DISTILLED: [&str; 5] = ["turbo", "schnell", "lightning", "hyper", "lcm"];

/// A loaded model, as far as planning a request goes.
#[derive(Debug, Clone)]
pub struct Family {
    /// What the engine says of it.
    pub identity: Identity,
    /// Its file's or repository's name.
    pub name: String,
    /// Whether a ControlNet is loaded with it.
    pub has_control_net: bool,
}

pub(crate) struct Defaults {
    pub size: (u32, u32),
    pub steps: u32,
    pub cfg_scale: f32,
}

impl Family {
    fn is(&self, starts: &[&str]) -> bool {
        starts
            .iter()
            .any(|start| self.identity.version.starts_with(start))
    }

    pub(crate) fn is_named(&self, word: &str) -> bool {
        self.name
            .to_lowercase()
            .split(|c: char| !c.is_alphabetic())
            .any(|part| part == word || part.strip_prefix("sdxl") == Some(word))
    }

    /// Its name in messages.
    pub fn title(&self) -> &str {
        match self.identity.variant.as_str() {
            "" => &self.identity.version,
            variant => variant,
        }
    }

    /// Whether it is of Stable Diffusion's first design, and not a transformer.
    pub fn is_unet(&self) -> bool {
        self.is(&["SD 1", "SD 2", "SDX", "Instruct-Pix2Pix", "SVD"])
    }

    /// What an image's sides must be multiples of.
    pub fn multiple(&self) -> u32 {
        match () {
            () if self.is_unet() => 64,
            () if self.is(&["LTXAV", "Wan 2.2 TI2V", "HiDream"]) => 32,
            () => 16,
        }
    }

    /// A video has one frame more than a multiple of this.
    pub(crate) fn frame_stride(&self) -> u32 {
        if self.is(&["LTXAV"]) { 8 } else { 4 }
    }

    pub(crate) fn inpaints(&self) -> bool {
        self.identity.version.ends_with("Inpaint") || self.is(&["Flux Fill"])
    }

    pub(crate) fn needs_reference(&self) -> bool {
        self.identity.version.ends_with("Pix2Pix") || self.is(&["PiD"])
    }

    /// An editing model has the weights of its family, so often only its name tells.
    pub fn is_made_to_edit(&self) -> bool {
        self.needs_reference()
            || self.is(&["Flux.2"])
            || self.edits() && (self.is_named("kontext") || self.is_named("edit"))
    }

    /// Whether it takes reference images.
    pub(crate) fn edits(&self) -> bool {
        self.needs_reference()
            || self.identity.version == "Flux"
            || self.is(&["Flux.2", "Qwen Image", "Longcat", "Z-Image", "HiDream"])
    }

    pub(crate) fn follows_hints(&self) -> bool {
        self.has_control_net || self.is(&["Flux Control", "Flex.2"])
    }

    pub(crate) fn has_guidance(&self) -> bool {
        self.is(&["Flux", "Flex.2"])
            && !["schnell", "klein", "chroma"]
                .iter()
                .any(|word| self.is_named(word))
    }

    /// FLUX2 works out its own from the size.
    pub(crate) fn has_flow_shift(&self) -> bool {
        self.identity.is_flow && !self.is(&["Flux.2"])
    }

    pub(crate) fn takes_log_shift(&self) -> bool {
        self.is(&["Flux", "Flex.2"])
    }

    pub(crate) fn is_distilled(&self) -> bool {
        DISTILLED.iter().any(|word| self.is_named(word))
            || self.is(&["Flux.2 klein"]) && !self.is_named("base")
    }

    pub(crate) fn has_clip(&self) -> bool {
        self.is_unet() || self.is(&["SD3"])
    }

    pub(crate) fn is_variant(&self, words: &[&str]) -> bool {
        self.is(&["LTXAV"]) && words.contains(&"LTXAV")
            || words
                .iter()
                .any(|word| self.identity.variant.contains(word))
    }

    pub(crate) fn defaults(&self) -> Defaults {
        let distilled = self.is_distilled();
        let side = match () {
            () if self.is(&["SD 2"]) && self.identity.predicts_v => 768,
            () if self.is(&["SDXL"]) && !self.is_named("turbo") => 1024,
            () if self.is_unet() => 512,
            () => 1024,
        };
        let (steps, cfg_scale) = match () {
            () if self.is(&["SDXS"]) => (1, 1.0),
            () if self.is(&["Z-Image"]) && distilled => (8, 1.0),
            () if distilled => (4, 1.0),
            () if self.has_guidance() && !self.is(&["Flux.2 klein"]) => (20, 1.0),
            () if self.is_unet() => (20, 7.0),
            () if self.identity.makes_video => (20, 6.0),
            () => (28, 4.0),
        };
        let size = if self.identity.makes_video {
            (832, 480)
        } else {
            (side, side)
        };
        Defaults {
            size,
            steps,
            cfg_scale,
        }
    }
}
