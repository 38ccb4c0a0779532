//! Removes models from the cache, and then the blobs that nothing else uses.
//!
//! A snapshot's file is a link to its repository's `blobs/ETAG`. `huggingface_hub` may make that a
//! link in turn, to `blobs/XX/HASH` in a store that all repositories share. Beside each blob there,
//! `HASH.refs` lists the links that were made to it, and `HASH.lock` guards both.

use std::fs;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use inferna_core::{Error, Result, shards};

use crate::files::{children, file_name, lock};
use crate::{Conversions, LmStudio, Ollama, RepoCache, Settings, Source, cached_models, pick_gguf};

/// The file that marks the shared store, and what it holds for the layout that we know.
const STORE_MARK: (&str, &str) = (".huggingface-shared-blobs", "1");

/// Removes one type or revision of a model from the cache or, if the name has neither, all that is
/// cached of it. Returns the bytes freed. Files of the user's and of other programs are never removed.
pub fn remove(settings: &Settings, name: &Path) -> Result<u64> {
    // A folder that was converted may since have been deleted, and then only its listed name is left.
    let listed = cached_models(settings)
        .into_iter()
        .find(|model| Path::new(&model.name) == name);
    if let Some(model) = listed.filter(|model| model.path.starts_with(&settings.local_conversions))
    {
        return delete(&model.path);
    }
    let text = name.to_string_lossy();
    let theirs = |program: &str| {
        let reason = format!("{text} belongs to {program}, not to the cache; remove it there");
        Err(Error::argument("model", reason))
    };
    let (doomed, cache) = match Source::parse(name)? {
        Source::File(_) if !name.exists() && is_ollamas(&text) => return theirs("Ollama"),
        Source::File(path) => {
            let reason = format!("{} is a file of yours, not a cached model", path.display());
            return Err(Error::argument("model", reason));
        }
        Source::Folder(folder, wanted) => {
            let conversions = Conversions::of_folder(settings, &folder);
            let whole = || vec![conversions.folder.clone()];
            (
                wanted.map_or_else(whole, |wanted| converted(&conversions, &wanted)),
                None,
            )
        }
        Source::Hub(repo, wanted) => {
            let cache = RepoCache::new(settings, &repo);
            let doomed = match (wanted, repo.revision()) {
                (Some(wanted), _) => of_type(&cache, &wanted),
                (None, Some(_)) => of_revision(&cache),
                (None, None) => vec![cache.folder.clone()],
            };
            (doomed, Some(cache))
        }
    };
    if !doomed.iter().any(|path| path.exists()) {
        return match () {
            () if text.starts_with(LmStudio::PREFIX) => theirs("LM Studio"),
            () if is_ollamas(&text) => theirs("Ollama"),
            () => Err(Error::ModelNotFound(format!("{text} is not in the cache"))),
        };
    }
    match cache {
        Some(cache) => delete_with_blobs(settings, &cache, &doomed),
        None => doomed.iter().map(|path| delete(path)).sum(),
    }
}

fn is_ollamas(name: &str) -> bool {
    name.starts_with(Ollama::PREFIX) || Ollama::from_env().find(name).is_some()
}

fn converted(conversions: &Conversions, wanted: &str) -> Vec<PathBuf> {
    let files = conversions.files().into_iter();
    let files = files.filter(|(_, file_type)| file_type == wanted);
    files.map(|(path, _)| path).collect()
}

/// The conversions to one type, and the files that it picks.
fn of_type(cache: &RepoCache, wanted: &str) -> Vec<PathBuf> {
    let mut paths = converted(&cache.conversions(), wanted);
    for listing in cache.snapshots() {
        if let Some(file) = pick_gguf(&listing.files, Some(wanted)) {
            paths.extend(shards(&cache.snapshot(&listing.revision).join(file)));
        }
    }
    paths
}

/// What is kept for a revision, with its snapshot unless another revision has the same commit.
fn of_revision(cache: &RepoCache) -> Vec<PathBuf> {
    let mut paths = vec![cache.conversions().folder];
    // A reference's name may also be the start of others, and then it is their folder.
    paths.extend(Some(cache.reference()).filter(|file| file.is_file()));
    let Some(snapshot) = cache.snapshots().pop() else {
        return paths;
    };
    let shares_it = |other: &RepoCache| {
        let is_kept = other.reference().is_file() || other.conversions().folder.is_dir();
        other.repo != cache.repo && is_kept && other.commit().as_ref() == Some(&snapshot.revision)
    };
    if !cache.revisions().iter().any(shares_it) {
        paths.push(cache.snapshot(&snapshot.revision));
        paths.push(cache.pins().join(&snapshot.revision));
    }
    paths
}

fn delete_with_blobs(settings: &Settings, cache: &RepoCache, doomed: &[PathBuf]) -> Result<u64> {
    let blobs = children(&cache.blob(""));
    let shared = Vec::from_iter(blobs.iter().filter_map(|blob| target(blob)));
    // The repository's folder may be a link to one elsewhere, which is then left as it is.
    let used = match doomed.contains(&cache.folder) {
        true => Vec::new(),
        false => linked_blobs(cache),
    };
    let mut freed = doomed
        .iter()
        .map(|path| delete(path))
        .sum::<Result<u64>>()?;
    let still_used = linked_blobs(cache);
    for blob in used.iter().filter(|blob| !still_used.contains(blob)) {
        freed += delete(blob)?;
    }
    for blob in shared {
        freed += collect_shared(&settings.cache, &blob)?;
    }
    Ok(freed)
}

/// The repository's blobs that its snapshots link to.
fn linked_blobs(cache: &RepoCache) -> Vec<PathBuf> {
    let blobs = cache.blob("").canonicalize().ok();
    let mut found = Vec::new();
    for listing in cache.all_snapshots() {
        let folder = cache.snapshot(&listing.revision);
        let targets = listing
            .files
            .iter()
            .filter_map(|file| target(&folder.join(file)));
        found.extend(targets.filter(|blob| blob.parent() == blobs.as_deref()));
    }
    found
}

/// What a link points to, which may be another link.
fn target(link: &Path) -> Option<PathBuf> {
    let path = link.parent()?.join(fs::read_link(link).ok()?);
    Some(path.parent()?.canonicalize().ok()?.join(path.file_name()?))
}

/// Deletes a blob of the shared store if no link to it is left. In any doubt, it stays.
fn collect_shared(cache: &Path, blob: &Path) -> Result<u64> {
    let store = cache.join("blobs");
    let mark = fs::read_to_string(store.join(STORE_MARK.0));
    let place = store.canonicalize().ok().zip(file_name(blob).get(..2));
    let is_in_store =
        place.is_some_and(|(store, prefix)| blob.parent() == Some(&store.join(prefix)));
    let list = blob.with_added_extension("refs");
    let is_unused = || {
        let is_gone = |line: &str| match fs::symlink_metadata(cache.join(line)) {
            Ok(link) => {
                !link.is_symlink() || target(&cache.join(line)).is_some_and(|to| to != blob)
            }
            Err(error) => error.kind() == ErrorKind::NotFound,
        };
        fs::read_to_string(&list).is_ok_and(|lines| lines.lines().all(is_gone))
    };
    if !(is_in_store && mark.is_ok_and(|text| text.trim() == STORE_MARK.1) && is_unused()) {
        return Ok(0);
    }
    // Another process may be linking to it, and holds the lock only for that.
    let _lock = lock(&blob.with_added_extension("lock"), "", &mut |_| Ok(()))?;
    if !is_unused() {
        return Ok(0);
    }
    let freed = delete(blob)?;
    delete(&list).map(|_| freed)
}

/// The bytes of the files in a path, without following links.
fn size(path: &Path) -> u64 {
    match fs::symlink_metadata(path) {
        Ok(found) if found.is_dir() => children(path).iter().map(|child| size(child)).sum(),
        Ok(found) if found.is_file() => found.len(),
        _ => 0,
    }
}

fn delete(path: &Path) -> Result<u64> {
    let size = size(path);
    let deleted = match path.is_dir() {
        true => fs::remove_dir_all(path),
        false => fs::remove_file(path),
    };
    match deleted {
        Err(error) if error.kind() != ErrorKind::NotFound => Err(Error::at(path)(error)),
        _ => Ok(size),
    }
}
