//! Lists and removes the models in the cache.

use std::fs;
use std::path::{Path, PathBuf};

use inferna_core::{Error, Result, shards};

use crate::files::files_in;
use crate::select::{has_type, models, type_of};
use crate::{Conversions, RepoCache, Settings, Source};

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

/// Every whole GGUF model in the cache, downloaded or converted.
pub fn cached_models(settings: &Settings) -> Vec<CachedModel> {
    let mut found: Vec<CachedModel> = Vec::new();
    let mut add = |source: String, file_type: Option<String>, path: PathBuf| {
        if file_type.as_deref() == Some(crate::PROJECTOR) {
            return;
        }
        let name = file_type.map_or(source.clone(), |file_type| format!("{source}:{file_type}"));
        let size: Option<u64> = shards(&path)
            .iter()
            .map(|shard| Some(fs::metadata(shard).ok()?.len()))
            .sum();
        if let Some(size) = size.filter(|_| found.iter().all(|model| model.name != name)) {
            found.push(CachedModel { name, path, size });
        }
    };
    for cache in RepoCache::all(settings) {
        for (path, file_type) in cache.conversions().files() {
            add(cache.repo.to_string(), Some(file_type), path);
        }
        for listing in cache.snapshots() {
            for file in models(&listing.files) {
                let path = cache.snapshot(&listing.revision).join(file);
                add(cache.repo.to_string(), type_of(file), path);
            }
        }
    }
    for conversions in Conversions::of_all_folders(settings) {
        for (path, file_type) in conversions.files() {
            let origin = conversions
                .origin
                .iter()
                .map(|origin| origin.display().to_string());
            add(origin.collect(), Some(file_type), path);
        }
    }
    found
}

/// Removes one type of a model from the cache or, if the name has no type, all that is cached of
/// it. Returns the bytes freed. A user's own files are never removed.
pub fn remove(settings: &Settings, name: &Path) -> Result<u64> {
    // A folder that was converted may since have been deleted, and then only its listed name is left.
    let listed = cached_models(settings)
        .into_iter()
        .find(|model| Path::new(&model.name) == name);
    if let Some(model) = listed.filter(|model| model.path.starts_with(&settings.local_conversions))
    {
        return delete(&model.path);
    }
    let converted = |conversions: Conversions, wanted: &str| {
        let files = conversions
            .files()
            .into_iter()
            .filter(|(_, file_type)| file_type == wanted);
        files.map(|(path, _)| path).collect::<Vec<_>>()
    };
    let doomed = match Source::parse(name)? {
        Source::File(path) => {
            let reason = format!("{} is a file of yours, not a cached model", path.display());
            return Err(Error::argument("model", reason));
        }
        Source::Folder(folder, None) => vec![Conversions::of_folder(settings, &folder).folder],
        Source::Folder(folder, Some(wanted)) => {
            converted(Conversions::of_folder(settings, &folder), &wanted)
        }
        Source::Hub(repo, None) => vec![RepoCache::new(settings, &repo).folder],
        Source::Hub(repo, Some(wanted)) => {
            let cache = RepoCache::new(settings, &repo);
            [
                converted(cache.conversions(), &wanted),
                downloaded(&cache, &wanted),
            ]
            .concat()
        }
    };
    if !doomed.iter().any(|path| path.exists()) {
        return Err(Error::ModelNotFound(format!(
            "{} is not in the cache",
            name.display()
        )));
    }
    doomed.iter().map(|path| delete(path)).sum()
}

/// The links and blobs of a repository's GGUF files of one type.
fn downloaded(cache: &RepoCache, file_type: &str) -> Vec<PathBuf> {
    let blobs = cache.blob("").canonicalize().unwrap_or(cache.blob(""));
    let mut paths = Vec::new();
    for listing in cache.snapshots() {
        for file in models(&listing.files).filter(|file| has_type(file, file_type)) {
            for link in shards(&cache.snapshot(&listing.revision).join(file)) {
                paths.extend(
                    link.canonicalize()
                        .ok()
                        .filter(|blob| blob.starts_with(&blobs)),
                );
                paths.push(link);
            }
        }
    }
    paths
}

fn delete(path: &Path) -> Result<u64> {
    let own_size = |path: &Path| {
        let metadata = fs::symlink_metadata(path)
            .ok()
            .filter(|metadata| metadata.is_file());
        metadata.map_or(0, |metadata| metadata.len())
    };
    let inside: u64 = files_in(path, 8)
        .iter()
        .map(|file| own_size(&path.join(file)))
        .sum();
    let size = own_size(path) + inside;
    match if path.is_dir() {
        fs::remove_dir_all(path)
    } else {
        fs::remove_file(path)
    } {
        Err(error) if error.kind() != std::io::ErrorKind::NotFound => Err(Error::at(path)(error)),
        _ => Ok(size),
    }
}
