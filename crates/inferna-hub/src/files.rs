//! File operations that survive a kill, and other processes doing the same.

use std::fs::{self, File, TryLockError};
use std::io::Read;
use std::path::{Path, PathBuf};
use std::time::Duration;

use inferna_core::{Error, OnProgress, Result, Stage};
use sha2::{Digest, Sha256};

use crate::cache::hex;

pub(crate) fn make_parent(path: &Path) -> Result<()> {
    let parent = path.parent().unwrap_or(Path::new(""));
    fs::create_dir_all(parent).map_err(Error::at(parent))
}

/// Waits for the lock file at `path`, reporting that it waits for `name`. The lock ends when the
/// file is dropped or its process dies.
pub fn lock(path: &Path, name: &str, on_progress: OnProgress<'_>) -> Result<File> {
    make_parent(path)?;
    // Windows locks no file that is open only for appending.
    let file = File::options()
        .create(true)
        .write(true)
        .truncate(false)
        .open(path)
        .map_err(Error::at(path))?;
    loop {
        match file.try_lock() {
            Ok(()) => return Ok(file),
            Err(TryLockError::WouldBlock) => on_progress(Stage::Waiting.at(name, 0, 0))?,
            Err(TryLockError::Error(error)) => return Err(Error::at(path)(error)),
        }
        std::thread::sleep(Duration::from_millis(100));
    }
}

/// A file's SHA-256. An error from `between_reads` stops it.
pub(crate) fn sha256(path: &Path, mut between_reads: impl FnMut() -> Result<()>) -> Result<String> {
    let mut file = File::open(path).map_err(Error::at(path))?;
    let mut digest = Sha256::new();
    let mut buffer = vec![0; 1 << 22];
    loop {
        between_reads()?;
        match file.read(&mut buffer).map_err(Error::at(path))? {
            0 => return Ok(hex(&digest.finalize())),
            count => digest.update(&buffer[..count]),
        }
    }
}

/// Puts a finished download in its place.
pub(crate) fn publish(draft: &Path, path: &Path) -> Result<()> {
    let file = File::options().write(true).open(draft);
    file.and_then(|file| file.sync_all())
        .map_err(Error::at(draft))?;
    fs::rename(draft, path).map_err(Error::at(path))
}

/// The entries of a folder, in order. A folder that cannot be read has none.
pub(crate) fn children(folder: &Path) -> Vec<PathBuf> {
    let entries = fs::read_dir(folder).into_iter().flatten().flatten();
    let mut paths: Vec<_> = entries.map(|entry| entry.path()).collect();
    paths.sort();
    paths
}

pub(crate) fn file_name(path: &Path) -> &str {
    path.file_name()
        .and_then(|name| name.to_str())
        .unwrap_or_default()
}

/// The files up to `depth` folders below `folder`, named as the hub names them. Hidden ones are
/// left out.
pub fn files_in(folder: &Path, depth: usize) -> Vec<String> {
    let mut files = Vec::new();
    for path in children(folder) {
        match file_name(&path) {
            name if name.is_empty() || name.starts_with('.') => {}
            name if path.is_file() => files.push(name.to_owned()),
            name if depth > 0 => {
                files.extend(
                    files_in(&path, depth - 1)
                        .iter()
                        .map(|file| format!("{name}/{file}")),
                );
            }
            _ => {}
        }
    }
    files
}
