//! A diffusers pipeline to the files that the engine reads.

use std::fs;
use std::path::{Path, PathBuf};

use inferna_convert::Component;
use inferna_core::{Error, ImageLoadOptions, OnProgress, Result};
use inferna_hub::{Conversions, Listing, Settings};

use super::found::{Found, Place, checked};
use super::layout::{INDEX, SCHEDULER, components, weights};
use crate::models::Repository;

/// Finds the parts that `options` does not name. `folder` already holds the pipeline's description.
pub(super) fn find(
    place: &Place,
    folder: &Path,
    listing: &Listing,
    options: &mut ImageLoadOptions,
    on_progress: OnProgress<'_>,
) -> Result<Found> {
    let [index, scheduler] = [INDEX, SCHEDULER].map(|file| -> serde_json::Value {
        serde_json::from_slice(&fs::read(folder.join(file)).unwrap_or_default()).unwrap_or_default()
    });
    if options.prediction.is_none() && !weights(&listing.files, "unet").is_empty() {
        options.prediction = match scheduler["prediction_type"].as_str() {
            Some("epsilon") => Some("eps".into()),
            Some("v_prediction") => Some("v".into()),
            _ => None,
        };
    }
    let mut wanted = components(
        &place.name,
        &listing.files,
        index["_class_name"].as_str().unwrap_or_default(),
    )?
    .to_vec();
    wanted.retain(|(component, target)| {
        let replaces = |option| option == *target || (*component, option) == ("vae", "vae_path");
        !options
            .parts()
            .iter()
            .any(|(option, given)| replaces(*option) && given.is_some())
    });
    let (folder, listing) = place.fetch(
        &|files| {
            Ok(wanted
                .iter()
                .flat_map(|(component, _)| weights(files, component))
                .collect())
        },
        on_progress,
    )?;
    let links = tempfile::tempdir().map_err(Error::at(&std::env::temp_dir()))?;
    let mut parts = Vec::new();
    for (component, target) in wanted {
        let shards = Vec::from_iter(
            weights(&listing.files, component)
                .iter()
                .map(|file| folder.join(file)),
        );
        // The engine names a part that is missing.
        if shards.is_empty() {
            continue;
        }
        let path = readable(place, component, &shards, &listing, on_progress)?;
        parts.push((target, path.clone()));
        match options
            .parts()
            .into_iter()
            .find(|(option, _)| *option == target)
        {
            Some((_, part)) => *part = Some(path),
            None => fs::create_dir_all(links.path().join(component))
                .and_then(|()| link(&path, &links.path().join(target)))
                .map_err(Error::at(&path))?,
        }
    }
    Ok(Found {
        path: links
            .path()
            .join("unet")
            .exists()
            .then(|| links.path().into()),
        links: Some(links),
        parts,
    })
}

fn link(file: &Path, name: &Path) -> std::io::Result<()> {
    #[cfg(unix)]
    return std::os::unix::fs::symlink(file, name);
    // The first needs a privilege, and the second the same drive.
    #[cfg(windows)]
    std::os::windows::fs::symlink_file(file, name)
        .or_else(|_| fs::hard_link(file.canonicalize()?, name))
        .or_else(|_| fs::copy(file, name).map(drop))
}

/// A folder of a pipeline as a file that the engine reads, made in the cache if need be.
fn readable(
    place: &Place,
    name: &str,
    shards: &[PathBuf],
    listing: &Listing,
    on_progress: OnProgress<'_>,
) -> Result<PathBuf> {
    let component = Component::open(shards)?;
    if component.is_ready() {
        return checked(shards[0].clone());
    }
    let revision = match place.repository {
        Some(_) => listing.revision.clone(),
        None => Listing::of_folder(&Path::new(&place.name).join(name)).revision,
    };
    let conversions = place.repository.as_deref().map_or_else(
        || Conversions::of_folder(&Settings::from_env(), place.name.as_ref()),
        Repository::conversions,
    );
    let path = conversions
        .path(&revision, inferna_convert::version(&listing.files), name)
        .with_extension("safetensors");
    conversions.make(&path, name, on_progress, |draft, on_progress| {
        component.write(draft, on_progress)
    })?;
    checked(path)
}

impl Found {
    /// A pipeline's parts as one model, unless `path` holds them all.
    pub fn joined(&self, options: &ImageLoadOptions) -> Result<Option<Component>> {
        if self.parts.iter().all(|(target, _)| target.contains('/')) {
            return Ok(None);
        }
        let mut whole = Component::default();
        for (target, file) in &self.parts {
            whole.add(prefix(target, self.path.is_some()), file)?;
        }
        if options.prediction.as_deref() == Some("v") {
            whole.mark("v_pred");
        }
        Ok(Some(whole))
    }
}

/// What comes before the names of a part's tensors, in a file that holds the whole model.
fn prefix(target: &str, is_unet: bool) -> &'static str {
    match target.split('/').next().unwrap_or_default() {
        "unet" => "unet.",
        "vae" | "vae_path" => "vae.",
        "text_encoder" => "te.",
        "clip_g_path" if is_unet => "cond_stage_model.1.transformer.",
        "clip_g_path" => "text_encoders.clip_g.transformer.",
        "clip_l_path" => "text_encoders.clip_l.transformer.",
        "clip_vision_path" => "cond_stage_model.transformer.",
        "t5xxl_path" => "text_encoders.t5xxl.transformer.",
        "llm_path" => "text_encoders.llm.",
        "high_noise_diffusion_model_path" => "model.high_noise_diffusion_model.",
        _ => "model.diffusion_model.",
    }
}
