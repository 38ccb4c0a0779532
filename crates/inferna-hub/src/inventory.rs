//! Lists the models in the cache.

use std::fs;
use std::path::{Path, PathBuf};

use inferna_core::shards;

use crate::select::{models, tag_of};
use crate::{Conversions, Listing, PROJECTOR, RepoCache, Settings};

/// A model that is ready to load without the network.
#[derive(Debug, Clone, PartialEq, Eq)]
#[non_exhaustive]
pub struct CachedModel {
    /// A name that loads it, such as `owner/name:Q8_0`.
    pub name: String,
    /// Its GGUF file, or the first of its shards.
    pub path: PathBuf,
    /// Its size in bytes.
    pub size: u64,
}

impl CachedModel {
    /// `None` unless every shard is there.
    pub(crate) fn new(source: &str, tag: Option<String>, path: PathBuf) -> Option<Self> {
        let size = |shard: &PathBuf| Some(fs::metadata(shard).ok()?.len());
        Some(Self {
            name: tag.map_or(source.to_owned(), |tag| format!("{source}:{tag}")),
            size: shards(&path).iter().map(size).sum::<Option<u64>>()?,
            path,
        })
    }

    /// The models among a folder's `files`.
    pub(crate) fn all_in(source: &str, folder: &Path, files: &[String]) -> Vec<Self> {
        let model = |file| Self::new(source, tag_of(files, file), folder.join(file));
        models(files).filter_map(model).collect()
    }

    fn converted(source: &str, conversions: &Conversions) -> Vec<Self> {
        let files = conversions.files().into_iter();
        files
            .filter(|(_, file_type)| file_type != PROJECTOR)
            .filter_map(|(path, file_type)| Self::new(source, Some(file_type), path))
            .collect()
    }
}

/// Every whole GGUF model in a folder or just below it, named by its path from there, without `.gguf`.
pub fn models_in(folder: &Path) -> Vec<CachedModel> {
    let files = Listing::of_folder(folder).files;
    let model = |file: &str| {
        let name = Path::new(file).with_extension("");
        CachedModel::new(&name.to_string_lossy(), None, folder.join(file))
    };
    models(&files).filter_map(model).collect()
}

/// Every whole GGUF model in the cache, downloaded or converted.
pub fn cached_models(settings: &Settings) -> Vec<CachedModel> {
    let mut all = Vec::new();
    for repository in RepoCache::all(settings) {
        for cache in repository.revisions() {
            let source = cache.repo.to_string();
            all.extend(CachedModel::converted(&source, &cache.conversions()));
            for listing in cache.snapshots() {
                let folder = cache.snapshot(&listing.revision);
                all.extend(CachedModel::all_in(&source, &folder, &listing.files));
            }
        }
    }
    for conversions in Conversions::of_all_folders(settings) {
        let origin = conversions.origin.as_deref().unwrap_or(Path::new(""));
        all.extend(CachedModel::converted(
            &origin.display().to_string(),
            &conversions,
        ));
    }
    let mut found: Vec<CachedModel> = Vec::new();
    for model in all {
        let differs = |other: &CachedModel| other.name != model.name && other.path != model.path;
        if found.iter().all(differs) {
            found.push(model);
        }
    }
    found
}
