//! What a picture was drawn with, read back from it.

use std::path::PathBuf;

use inferna_core::{DrawOptions, Error, ImageLoadOptions, Result};
use inferna_diffusion::{Parameters, SOURCES};

use super::files::stem;
use super::setup::{Fields, HASH, LORA, MODEL, Named, SETUP, field, is_setup};

/// The prompt and options in a PNG's `parameters`, for [`ImageModel::submit_like`](super::ImageModel::submit_like).
#[derive(Debug, Clone, PartialEq, serde::Serialize)]
#[non_exhaustive]
pub struct Settings {
    /// As it was typed.
    pub prompt: String,
    /// They include its LoRAs, if it was drawn on this machine.
    pub options: DrawOptions,
    /// What its model was loaded by, if it was drawn on this machine.
    pub model_path: Option<PathBuf>,
    /// And how.
    pub load_options: ImageLoadOptions,
    /// The other fields, such as `Model` and `Model hash`.
    pub fields: Vec<(String, String)>,
    /// The name of an upscaler that was not found. It comes from the picture, so is never a path.
    #[serde(skip)]
    lost_upscaler: Option<String>,
}

impl Settings {
    /// Reads the text that inferna, AUTOMATIC1111 or Forge wrote.
    pub fn parse(text: &str) -> Result<Self> {
        let mut parameters = Parameters::read(text)?;
        let named = Named::recall(&parameters.fields).unwrap_or_default();
        let is_model = parameters.options.hires_model().is_some();
        let upscaler = parameters.options.hires_upscaler.take_if(|_| is_model);
        Ok(Self {
            prompt: parameters.prompt,
            lost_upscaler: upscaler.filter(|_| named.drawing.hires_upscaler.is_none()),
            options: parameters.options.or(&named.drawing),
            model_path: named.model,
            load_options: named.loading,
            fields: parameters.fields,
        })
    }

    fn field(&self, name: &str) -> Option<&str> {
        field(&self.fields, name)
    }

    /// The prompt, with a tag for each LoRA that is known only by its name.
    pub(super) fn tagged_prompt(&self, given: &DrawOptions) -> String {
        let is_lost = given.lora.is_none() && self.options.lora.is_none();
        let loras = self
            .field(LORA)
            .filter(|_| is_lost)
            .into_iter()
            .flat_map(|list| list.split(", "));
        self.prompt.clone() + &String::from_iter(loras.map(|lora| format!("<lora:{lora}>")))
    }

    /// Refuses or warns of what cannot be as it was.
    pub(super) fn check(&self, given: &DrawOptions, sources: &[&str]) -> Result<()> {
        if let Some(name) = self
            .lost_upscaler
            .as_ref()
            .filter(|_| given.hires_upscaler.is_none())
        {
            let reason =
                format!("the picture was enlarged by {name:?}; give its file, or another upscaler");
            return Err(Error::argument("hires_upscaler", reason));
        }
        let implied = self.options.strength.map(|_| "init_image");
        let wanted = self
            .field(SOURCES)
            .or(implied)
            .unwrap_or_default()
            .split_whitespace();
        let missing = Vec::from_iter(wanted.filter(|name| !sources.contains(name)));
        if !missing.is_empty() {
            tracing::warn!(
                "the picture was drawn from {}, which its settings do not hold, so this one will differ",
                missing.join(" and ").escape_debug()
            );
        }
        let foreign = self.fields.iter().map(|(name, _)| name.as_str());
        let foreign = Vec::from_iter(foreign.filter(|&name| !is_setup(name) && name != SOURCES));
        if !foreign.is_empty() {
            tracing::warn!(
                "inferna has nothing like these settings of the picture, so this one may differ: {}",
                foreign.join(", ").escape_debug()
            );
        }
        Ok(())
    }

    /// Warns of each file that is not the one that the picture was drawn with.
    pub(super) fn compare(&self, now: &Fields) {
        let has_hash = self.field(HASH).is_some();
        // A hash tells more than a name does, and a LoRA that is missing has been refused.
        let counts = |name: &str| {
            is_setup(name) && ![LORA, SETUP].contains(&name) && !(has_hash && name == MODEL)
        };
        for (name, was) in self.fields.iter().filter(|(name, _)| counts(name)) {
            let is = field(now, name).unwrap_or("none");
            // Other programs write a file's extension too.
            if ![was.clone(), stem(was.as_ref())]
                .iter()
                .any(|was| was.eq_ignore_ascii_case(is))
            {
                tracing::warn!(
                    "the picture's {name} is {}, and this one's is {is}",
                    was.escape_debug()
                );
            }
        }
    }
}
