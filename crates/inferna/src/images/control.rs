//! A ControlNet to the file that the engine reads.

use std::path::{Path, PathBuf};

use inferna_convert::Component;
use inferna_core::{Error, OnProgress, Result};
use inferna_hub::{Conversions, Settings, stamp};

use super::found::is_safetensors;

/// Tensors of kinds that the engine would run as a plain one, wrongly.
const OTHER_KINDS: [(&str, &str); 3] = [
    ("control_add_embedding", "a union of several ControlNets"),
    ("task_embedding", "a union of several ControlNets"),
    ("difference", "only the difference from a model"),
];

/// One that has diffusers' names is rewritten into the cache.
pub(super) fn readable(file: &Path, on_progress: OnProgress<'_>) -> Result<PathBuf> {
    let refuse = |kind: &str| {
        Error::argument(
            "control_net_path",
            format!("{} is {kind}, which the engine cannot run", file.display()),
        )
    };
    // Its outputs are meant to be averaged, and only its name or its configuration says so.
    if file.to_string_lossy().contains("_sd15_shuffle") {
        return Err(refuse("the ControlNet for shuffling"));
    }
    if !is_safetensors(file)? {
        return Ok(file.into());
    }
    let component = Component::open(&[file.into()])?;
    if let Some((_, kind)) = OTHER_KINDS
        .iter()
        .find(|(word, _)| component.has_word(word))
    {
        return Err(refuse(kind));
    }
    if component.is_ready() {
        return Ok(file.into());
    }
    let conversions = Conversions::of_folder(&Settings::from_env(), file);
    let path = conversions
        .path(&stamp(file)?, inferna_convert::version(&[]), "controlnet")
        .with_extension("safetensors");
    conversions.make(&path, "controlnet", on_progress, |draft, on_progress| {
        component.write(draft, on_progress)
    })?;
    Ok(path)
}
