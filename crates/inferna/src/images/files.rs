//! Names to the files that the engine reads.

use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use inferna_convert::check_safetensors;
use inferna_core::{Error, ImageLoadOptions, OnProgress, Result};
use inferna_hub::{Listing, Source};
use tempfile::TempDir;

use super::layout::{EXTENSIONS, INDEX, SCHEDULER, holds_diffusers, single};
use super::pipeline;
use crate::models::{self, Repository};

/// A model's main file or folder. Its other parts are in the options.
pub(super) struct Found {
    pub path: Option<PathBuf>,
    /// Links that give a pipeline's files the names that the engine looks for.
    pub links: Option<TempDir>,
    /// A pipeline's files, each with the option or link that it is given by.
    pub parts: Vec<(&'static str, PathBuf)>,
}

impl Found {
    /// The bytes of these files and of the parts.
    pub fn size(&self, options: &mut ImageLoadOptions) -> u64 {
        let linked = self.links.iter().flat_map(|links| {
            Listing::of_folder(links.path())
                .files
                .into_iter()
                .map(|file| links.path().join(file))
        });
        let files = options
            .parts()
            .into_iter()
            .filter_map(|(_, part)| part.clone())
            .chain(self.path.clone())
            .chain(linked);
        files
            .filter_map(|file| file.metadata().ok())
            .filter(fs::Metadata::is_file)
            .map(|facts| facts.len())
            .sum()
    }

    /// Puts the name that the user gave in place of the links'.
    pub fn rename(&self, error: Error, name: Option<&Path>) -> Error {
        match (error, &self.links, name) {
            (Error::InvalidModel(reason), Some(links), Some(name)) => Error::InvalidModel(
                reason.replace(&*links.path().to_string_lossy(), &name.to_string_lossy()),
            ),
            (error, ..) => error,
        }
    }
}

/// A folder or a repository.
pub(super) struct Place {
    pub name: String,
    pub repository: Option<Box<Repository>>,
}

impl Place {
    /// The folder that holds the files which `choose` picks, and its listing.
    pub fn fetch(
        &self,
        choose: &dyn Fn(&[String]) -> Result<Vec<String>>,
        on_progress: OnProgress<'_>,
    ) -> Result<(PathBuf, Listing)> {
        match &self.repository {
            Some(repository) => repository.chosen_files(choose, on_progress),
            None => Ok((
                PathBuf::from(&self.name),
                Listing::of_folder(self.name.as_ref()),
            )),
        }
    }

    fn single(&self, wanted: Option<&str>, on_progress: OnProgress<'_>) -> Result<PathBuf> {
        let (folder, listing) = self.fetch(
            &|files| Ok(vec![single(&self.name, files, wanted)?]),
            on_progress,
        )?;
        checked(folder.join(single(&self.name, &listing.files, wanted)?))
    }
}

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
    Ok(match Source::parse(name)? {
        Source::File(path) => Named::File(checked(path)?),
        Source::Folder(folder, wanted) => place(folder.display().to_string(), None, wanted),
        Source::Hub(repo, wanted) => {
            place(repo.to_string(), Some(Repository::new(repo).into()), wanted)
        }
    })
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

/// The engine reads weights only when it needs them, which is late to learn that they are not there.
pub(super) fn checked(path: PathBuf) -> Result<PathBuf> {
    let mut start = Vec::new();
    fs::File::open(&path)
        .and_then(|file| file.take(9).read_to_end(&mut start))
        .map_err(Error::at(&path))?;
    if matches!(
        start[..],
        [] | [b'v', b'e', b'r', b's', ..] | [_, _, _, _, 0, 0, 0, 0, b'{']
    ) {
        check_safetensors(&path)?;
    }
    // The worker may be started again after this process has changed its folder.
    std::path::absolute(&path).map_err(Error::at(&path))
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
