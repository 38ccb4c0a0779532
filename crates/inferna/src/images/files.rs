//! Names to the files that the engine reads.

use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use inferna_convert::{Component, check_safetensors};
use inferna_core::{Error, ImageLoadOptions, OnProgress, Result};
use inferna_hub::{Conversions, Listing, Settings, Source};
use tempfile::TempDir;

use super::layout::{
    EXTENSIONS, INDEX, SCHEDULER, components, holds_diffusers, prefix, single, weights,
};
use crate::models::{self, Repository};

/// A model's main file or folder. Its other parts are in the options.
pub(super) struct Found {
    pub path: Option<PathBuf>,
    /// Links that give a pipeline's files the names that the engine looks for.
    links: Option<TempDir>,
    /// A pipeline's files, each with the option or link that it is given by.
    parts: Vec<(&'static str, PathBuf)>,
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
struct Place {
    name: String,
    repository: Option<Box<Repository>>,
}

impl Place {
    /// The folder that holds the files which `choose` picks, and its listing.
    fn fetch(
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

    fn conversions(&self) -> Conversions {
        self.repository.as_deref().map_or_else(
            || Conversions::of_folder(&Settings::from_env(), self.name.as_ref()),
            Repository::conversions,
        )
    }

    /// A folder of a pipeline as a file that the engine reads, made in the cache if need be.
    fn component(
        &self,
        name: &str,
        shards: &[PathBuf],
        listing: &Listing,
        on_progress: OnProgress<'_>,
    ) -> Result<PathBuf> {
        let component = Component::open(shards)?;
        if component.is_ready() {
            return checked(shards[0].clone());
        }
        let revision = match self.repository {
            Some(_) => listing.revision.clone(),
            None => Listing::of_folder(&Path::new(&self.name).join(name)).revision,
        };
        let conversions = self.conversions();
        let path = conversions
            .path(&revision, inferna_convert::VERSION, name)
            .with_extension("safetensors");
        conversions.make(&path, name, on_progress, |draft, on_progress| {
            component.write(draft, on_progress)
        })?;
        checked(path)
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
fn checked(path: PathBuf) -> Result<PathBuf> {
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
                true => return pipeline(&place, &folder, &listing, options, on_progress),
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

fn pipeline(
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
        let path = place.component(component, &shards, &listing, on_progress)?;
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
    #[cfg(not(unix))]
    fs::hard_link(file.canonicalize()?, name)
}
