//! Names to the files that the engine reads.

use std::path::{Path, PathBuf};

use inferna_core::{Error, ImageLoadOptions, OnProgress, Result};
use inferna_hub::{Source, files_in, short_names};

use super::found::{Found, Place, checked};
use super::layout::{EXTENSIONS, INDEX, SCHEDULER, holds_diffusers, single};
use super::pipeline;
use crate::models::{self, Repository};

enum Named {
    File(PathBuf),
    Place(Place, Option<String>),
}

fn parse(name: &Path, on_progress: OnProgress<'_>) -> Result<Named> {
    let place = |name: String, repository, wanted| Named::Place(Place { name, repository }, wanted);
    if let Some((repo, file)) = hub_file(name) {
        return models::resolve_file(&repo, file, on_progress)
            .and_then(checked)
            .map(Named::File);
    }
    Ok(match Source::parse_as(name, Some(models::Kind::Image))? {
        Source::File(path) => Named::File(checked(path)?),
        Source::Folder(folder, wanted) => place(folder.display().to_string(), None, wanted),
        Source::Hub(repo, wanted) => {
            place(repo.to_string(), Some(Repository::new(repo).into()), wanted)
        }
    })
}

/// A name's last part, without the extension of a file of weights.
pub(super) fn stem(name: &Path) -> String {
    let name = name.file_name().unwrap_or_default().to_string_lossy();
    name[..name.len() - extension(&name).map_or(0, str::len)].into()
}

fn extension(name: &str) -> Option<&'static str> {
    let name = name.to_ascii_lowercase();
    EXTENSIONS
        .into_iter()
        .chain([".bin"])
        .find(|ending| name.ends_with(ending))
}

/// The files of weights in a folder, down to four folders deep.
pub(super) fn weights_in(folder: &Path) -> Result<Vec<PathBuf>> {
    let folder = std::fs::read_dir(folder)
        .and_then(|_| std::path::absolute(folder))
        .map_err(Error::at(folder))?;
    let files = files_in(&folder, 4).into_iter();
    Ok(files
        .filter(|file| extension(file).is_some())
        .map(|file| folder.join(file))
        .collect())
}

/// The name of a model's file, folder or repository, which tells what its weights do not.
pub(super) fn own_name(name: &Path) -> Result<String> {
    let own = match Source::parse(name) {
        Ok(Source::Hub(repo, _)) => {
            let listed = short_names().iter().find(|(_, known, _)| *known == repo);
            if let Some((.., kind)) = listed.filter(|(.., kind)| *kind != models::Kind::Image) {
                return Err(Error::InvalidModel(format!(
                    "{} is a model for {kind}, not a diffusion model",
                    name.display()
                )));
            }
            repo.to_string()
                .split('@')
                .next()
                .unwrap_or_default()
                .into()
        }
        _ => name.to_owned(),
    };
    Ok(own.file_name().unwrap_or_default().to_string_lossy().into())
}

/// Fetches all that a diffusion model needs, and returns its file or its folder.
pub(crate) fn fetch(name: &Path, on_progress: OnProgress<'_>) -> Result<PathBuf> {
    let found = model(Some(name), &mut ImageLoadOptions::new(), on_progress)?;
    match (parse(name, on_progress)?, found.path) {
        (_, Some(file)) if found.links.is_none() => Ok(file),
        (Named::File(file), _) => Ok(file),
        (Named::Place(place, _), _) => Ok(place.fetch(&|_| Ok(Vec::new()), on_progress)?.0),
    }
}

/// Reads `owner/repository/file`, unless it starts with a folder on this machine.
fn hub_file(name: &Path) -> Option<(String, &str)> {
    let text = name
        .to_str()
        .filter(|text| EXTENSIONS.iter().any(|extension| text.ends_with(extension)))?;
    let [owner, repo, file] = text.splitn(3, '/').collect::<Vec<_>>()[..] else {
        return None;
    };
    let id = format!("{owner}/{repo}");
    (!Path::new(owner).exists() && matches!(Source::parse(id.as_ref()), Ok(Source::Hub(..))))
        .then_some((id, file))
}

/// One file, such as a LoRA or a text encoder.
pub fn resolve_file(name: &Path, on_progress: OnProgress<'_>) -> Result<PathBuf> {
    match parse(name, on_progress)? {
        Named::File(path) => Ok(path),
        Named::Place(place, wanted) => place.single(wanted.as_deref(), on_progress),
    }
}

/// Whether a name that no other engine takes has the form of a diffusion model's. It fetches no weights.
pub(crate) fn is_diffusion(name: &Path, on_progress: OnProgress<'_>) -> bool {
    let is_single_file = |path: &Path| {
        EXTENSIONS
            .iter()
            .any(|extension| path.to_string_lossy().ends_with(extension))
    };
    match hub_file(name).map_or_else(
        || parse(name, on_progress).ok(),
        |_| Some(Named::File(name.into())),
    ) {
        Some(Named::File(path)) => is_single_file(&path),
        // transformers' models have a config.json.
        Some(Named::Place(place, _)) => {
            place
                .fetch(&|_| Ok(Vec::new()), on_progress)
                .is_ok_and(|(_, listing)| {
                    holds_diffusers(&listing.files)
                        || listing.files.iter().all(|file| file != "config.json")
                            && single(&place.name, &listing.files, None).is_ok()
                })
        }
        None => false,
    }
}

/// Finds a model, and replaces the name of each part in `options` with its file.
pub(super) fn model(
    name: Option<&Path>,
    options: &mut ImageLoadOptions,
    on_progress: OnProgress<'_>,
) -> Result<Found> {
    for (option, part) in options.parts() {
        let named = |error| match error {
            Error::ModelNotFound(reason) => Error::ModelNotFound(format!("{option}: {reason}")),
            other => other,
        };
        *part = part
            .as_deref()
            .map(|name| resolve_file(name, on_progress))
            .transpose()
            .map_err(named)?;
    }
    let path = match name.map(|name| parse(name, on_progress)).transpose()? {
        None => None,
        Some(Named::File(path)) => Some(path),
        Some(Named::Place(place, wanted)) => {
            // The index comes first, so that a pipeline which cannot be run costs no large download.
            let (folder, listing) = place.fetch(
                &|files| {
                    Ok(files
                        .iter()
                        .filter(|file| [INDEX, SCHEDULER].contains(&file.as_str()))
                        .cloned()
                        .collect())
                },
                on_progress,
            )?;
            match holds_diffusers(&listing.files) && wanted.is_none() {
                true => return pipeline::find(&place, &folder, &listing, options, on_progress),
                false => Some(place.single(wanted.as_deref(), on_progress)?),
            }
        }
    };
    Ok(Found {
        path,
        links: None,
        parts: Vec::new(),
    })
}
