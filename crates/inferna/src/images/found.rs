//! Where a model's files are, and the checks on each.

use std::fs;
use std::io::Read;
use std::path::{Path, PathBuf};

use inferna_convert::check_safetensors;
use inferna_core::{Error, ImageLoadOptions, OnProgress, Result};
use inferna_hub::Listing;
use tempfile::TempDir;

use super::layout::single;
use crate::models::Repository;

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

    /// The file that holds the diffusion model.
    pub fn main_file(&self, options: &ImageLoadOptions) -> Option<PathBuf> {
        let unet = self
            .parts
            .iter()
            .find(|(target, _)| target.starts_with("unet/"));
        let own = unet.map(|(_, file)| file).or(self.path.as_ref());
        options.diffusion_model_path.as_ref().or(own).cloned()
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

    pub fn single(&self, wanted: Option<&str>, on_progress: OnProgress<'_>) -> Result<PathBuf> {
        let (folder, listing) = self.fetch(
            &|files| Ok(vec![single(&self.name, files, wanted)?]),
            on_progress,
        )?;
        checked(folder.join(single(&self.name, &listing.files, wanted)?))
    }
}

/// Whether a file starts with a header's length. A PyTorch archive may have zeros there too.
pub(super) fn is_safetensors(path: &Path) -> Result<bool> {
    let mut start = Vec::new();
    fs::File::open(path)
        .and_then(|file| file.take(8).read_to_end(&mut start))
        .map_err(Error::at(path))?;
    // An empty file and a Git LFS pointer are refused as such.
    Ok(!start.starts_with(b"PK\x03\x04")
        && matches!(
            start[..],
            [] | [b'v', b'e', b'r', b's', ..] | [_, _, _, _, 0, 0, 0, 0]
        ))
}

/// The engine reads weights only when it needs them, and trusts the offsets in a header.
pub(super) fn checked(path: PathBuf) -> Result<PathBuf> {
    if is_safetensors(&path)? {
        check_safetensors(&path)?;
    }
    // The worker may be started again after this process has changed its folder.
    std::path::absolute(&path).map_err(Error::at(&path))
}
