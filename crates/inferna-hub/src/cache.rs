//! The layout of Hugging Face's cache, and of what we keep in it.
//!
//! ```text
//! models--owner--name/
//!   blobs/ETAG  refs/NAME  snapshots/COMMIT/FILE       as huggingface_hub has them
//!   inferna/listing-v1.json                            the files of the commit last fetched
//!   inferna/REVISION-vCONVERTER-TYPE.gguf              a converted model
//!   inferna/REVISION-vCONVERTER-PART.safetensors       a rewritten part of a diffusers pipeline
//!   inferna/revisions/NAME/                            those three, for a name with @NAME
//!   inferna/pinned/COMMIT                              marks a commit that such a name fetched
//! ```

use std::fs;
use std::path::{Path, PathBuf};
use std::time::UNIX_EPOCH;

use inferna_core::{OnProgress, Result};
use serde::{Deserialize, Serialize};
use sha2::{Digest, Sha256};

use crate::files::{children, file_name, files_in, lock};
use crate::repo::{MAIN, is_commit};
use crate::{Repo, Settings, write_atomically, write_bytes};

const LISTING: &str = "listing-v1.json";
/// In the conversions of a local folder, holds that folder's path.
const ORIGIN: &str = "origin.txt";

pub(crate) fn hex(bytes: &[u8]) -> String {
    bytes.iter().map(|byte| format!("{byte:02x}")).collect()
}

/// The files of one revision of a model.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, Deserialize)]
pub struct Listing {
    /// A commit or, for a local folder, a digest of its files' names, sizes and times.
    pub revision: String,
    /// Paths inside the repository, with `/` between folders.
    pub files: Vec<String>,
}

impl Listing {
    /// Lists a local folder.
    pub fn of_folder(folder: &Path) -> Self {
        let files = files_in(folder, 1);
        let mut digest = Sha256::new();
        let is_model = |file: &&String| {
            // sentence-transformers keeps its modules in numbered folders.
            (!file.contains('/') || file.starts_with(|c: char| c.is_ascii_digit()))
                && [".json", ".jinja", ".safetensors"]
                    .iter()
                    .any(|s| file.ends_with(s))
        };
        for file in files.iter().filter(is_model) {
            let Ok(metadata) = fs::metadata(folder.join(file)) else {
                continue;
            };
            let age = metadata
                .modified()
                .ok()
                .and_then(|time| time.duration_since(UNIX_EPOCH).ok());
            let changed = age.unwrap_or_default().as_nanos();
            digest.update(format!("{file} {} {changed}\n", metadata.len()));
        }
        let revision = hex(&digest.finalize()[..20]);
        Self { revision, files }
    }
}

/// One repository's folder in the cache, as one of its revisions sees it.
#[derive(Debug, Clone)]
pub struct RepoCache {
    pub(crate) repo: Repo,
    pub(crate) folder: PathBuf,
    locks: PathBuf,
}

impl RepoCache {
    /// The folder need not exist.
    pub fn new(settings: &Settings, repo: &Repo) -> Self {
        let name = format!("models--{}", repo.id()).replace('/', "--");
        Self {
            repo: repo.clone(),
            folder: settings.cache.join(&name),
            locks: settings.cache.join(".locks").join(name),
        }
    }

    pub(crate) fn all(settings: &Settings) -> Vec<Self> {
        let repo = |folder: &PathBuf| {
            Repo::new(
                &file_name(folder)
                    .strip_prefix("models--")?
                    .replace("--", "/"),
            )
        };
        let folders = children(&settings.cache);
        folders
            .iter()
            .filter_map(repo)
            .map(|repo| Self::new(settings, &repo))
            .collect()
    }

    /// The same folder as each revision sees it: main, the other names, and then the commits.
    pub(crate) fn revisions(&self) -> Vec<Self> {
        let names = files_in(&self.folder.join("refs"), 4).into_iter();
        let others = names.chain(files_in(&self.pins(), 0));
        std::iter::once(MAIN.into())
            .chain(others.filter(|name| name != MAIN))
            .filter_map(|revision| self.repo.at(&revision))
            .map(|repo| Self {
                repo,
                ..self.clone()
            })
            .collect()
    }

    pub(crate) fn reference(&self) -> PathBuf {
        let name = self.repo.revision().unwrap_or(MAIN);
        self.folder.join("refs").join(name)
    }

    pub(crate) fn pins(&self) -> PathBuf {
        self.folder.join("inferna").join("pinned")
    }

    /// The commit that the revision stood for when it was last fetched.
    pub(crate) fn commit(&self) -> Option<String> {
        match self.repo.revision() {
            Some(commit) if is_commit(commit) => Some(commit.to_owned()),
            _ => Some(fs::read_to_string(self.reference()).ok()?.trim().to_owned()),
        }
    }

    /// Keeps a commit that another revision fetches from passing for an older state of main.
    pub(crate) fn note_commit(&self, commit: &str) -> Result<()> {
        let mark = self.pins().join(commit);
        match self.repo.revision().is_some() && !mark.exists() {
            true => write_bytes(&mark, ""),
            false => Ok(()),
        }
    }

    /// Where a revision's files are, once downloaded.
    pub fn snapshot(&self, revision: &str) -> PathBuf {
        self.folder.join("snapshots").join(revision)
    }

    pub(crate) fn blob(&self, etag: &str) -> PathBuf {
        self.folder.join("blobs").join(etag)
    }

    pub(crate) fn lock_file(&self, name: &str) -> PathBuf {
        self.locks.join(format!("{name}.lock"))
    }

    /// The models converted from this revision. Each has its own, so that none replaces another's.
    pub fn conversions(&self) -> Conversions {
        let ours = self.folder.join("inferna");
        Conversions {
            folder: match self.repo.escaped_revision() {
                Some(name) => ours.join("revisions").join(name),
                None => ours,
            },
            origin: None,
        }
    }

    /// The hub's full listing, as it was when a model was last fetched.
    pub fn saved_listing(&self) -> Option<Listing> {
        serde_json::from_slice(&fs::read(self.conversions().folder.join(LISTING)).ok()?).ok()
    }

    /// Records a listing as what the revision now stands for.
    pub fn save_listing(&self, listing: &Listing) -> Result<()> {
        let _lock = lock(&self.lock_file("inferna-listing"), "", &mut |_| Ok(()))?;
        if !self.repo.revision().is_some_and(is_commit) {
            write_bytes(&self.reference(), &listing.revision)?;
        }
        write_bytes(
            &self.conversions().folder.join(LISTING),
            serde_json::json!(listing).to_string(),
        )
    }

    /// What is on disk of the revision, whoever downloaded it. For the main branch, that is its
    /// newest commit and then its older ones.
    pub fn snapshots(&self) -> Vec<Listing> {
        let own = self.commit();
        let named = Vec::from_iter(self.revisions().iter().filter_map(Self::commit));
        let is_own = |listing: &Listing| Some(&listing.revision) == own.as_ref();
        let was_main = |listing: &Listing| {
            self.repo.revision().is_none() && !named.contains(&listing.revision)
        };
        let mut all = self.all_snapshots();
        all.retain(|listing| is_own(listing) || was_main(listing));
        all.sort_by_key(|listing| !is_own(listing));
        all
    }

    pub(crate) fn all_snapshots(&self) -> Vec<Listing> {
        let listing = |folder: &PathBuf| Listing {
            revision: file_name(folder).to_owned(),
            files: files_in(folder, 4),
        };
        let folders = children(&self.folder.join("snapshots"));
        folders.iter().map(listing).collect()
    }
}

/// A folder of GGUF files converted from one source.
#[derive(Debug, Clone)]
pub struct Conversions {
    pub(crate) folder: PathBuf,
    /// The source, if that is a local folder.
    pub(crate) origin: Option<PathBuf>,
}

impl Conversions {
    /// The conversions of a local folder, which is never written to.
    pub fn of_folder(settings: &Settings, source: &Path) -> Self {
        let origin = source.canonicalize().unwrap_or_else(|_| source.to_owned());
        let digest = Sha256::digest(origin.as_os_str().as_encoded_bytes());
        Self {
            folder: settings.local_conversions.join(hex(&digest[..8])),
            origin: Some(origin),
        }
    }

    pub(crate) fn of_all_folders(settings: &Settings) -> Vec<Self> {
        let open = |folder: PathBuf| {
            let origin = Some(fs::read_to_string(folder.join(ORIGIN)).ok()?.into());
            Some(Self { folder, origin })
        };
        children(&settings.local_conversions)
            .into_iter()
            .filter_map(open)
            .collect()
    }

    /// Where this conversion is, or will be.
    pub fn path(&self, revision: &str, converter: u32, file_type: &str) -> PathBuf {
        self.folder
            .join(format!("{revision}-v{converter}-{file_type}.gguf"))
    }

    /// Each finished file with its type.
    pub(crate) fn files(&self) -> Vec<(PathBuf, String)> {
        let typed = |path: PathBuf| {
            let file_type = file_name(&path)
                .strip_suffix(".gguf")?
                .rsplit('-')
                .next()?
                .to_owned();
            Some((path, file_type))
        };
        children(&self.folder)
            .into_iter()
            .filter_map(typed)
            .collect()
    }

    /// Has `write` make the file at `path`, unless another process does it first. Older
    /// conversions to the same type are removed.
    pub fn make(
        &self,
        path: &Path,
        file_type: &str,
        on_progress: OnProgress<'_>,
        write: impl FnOnce(&Path, OnProgress<'_>) -> Result<()>,
    ) -> Result<()> {
        let _lock = lock(&self.folder.join(".lock"), file_type, on_progress)?;
        if path.is_file() {
            return Ok(());
        }
        if let Some(origin) = &self.origin {
            let record = self.folder.join(ORIGIN);
            write_bytes(&record, origin.as_os_str().as_encoded_bytes())?;
        }
        let (drafts, mut older): (Vec<_>, _) = children(&self.folder)
            .into_iter()
            .partition(|file| file_name(file).contains(".incomplete"));
        // What cannot be removed only takes up room.
        drafts.iter().for_each(|file| drop(fs::remove_file(file)));
        let ending = format!(
            "-{file_type}.{}",
            path.extension().unwrap_or_default().display()
        );
        older.retain(|file| file_name(file).ends_with(&ending));
        write_atomically(path, |draft| write(draft, on_progress))?;
        older.iter().for_each(|file| drop(fs::remove_file(file)));
        Ok(())
    }
}
