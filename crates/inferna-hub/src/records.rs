//! Small facts about image models, kept in the cache: their hashes, and the names that they were
//! loaded by. A record that is lost, or cannot be written, only costs time or a flag.

use std::fs;
use std::path::{Path, PathBuf};

use inferna_core::{Error, Result};
use sha2::{Digest, Sha256};

use crate::cache::hex;
use crate::files::sha256;
use crate::{Settings, write_bytes};

/// A short text that changes when the file does.
pub fn stamp(file: &Path) -> Result<String> {
    let facts = file.metadata().map_err(Error::at(file))?;
    let changed = facts
        .modified()
        .ok()
        .and_then(|time| time.duration_since(std::time::UNIX_EPOCH).ok());
    Ok(format!(
        "{:x}{:x}",
        facts.len(),
        changed.unwrap_or_default().as_nanos()
    ))
}

/// A folder of texts, each under a key.
pub struct Records(PathBuf);

impl Records {
    /// Those of the cache that `settings` names.
    pub fn new(settings: &Settings) -> Self {
        Self(settings.local_conversions.with_file_name("images-v1"))
    }

    fn path(&self, key: &str) -> PathBuf {
        self.0.join(hex(&Sha256::digest(key)[..16]))
    }

    /// What was last kept under this key.
    pub fn get(&self, key: &str) -> Option<String> {
        fs::read_to_string(self.path(key)).ok()
    }

    /// Keeps a text, if the cache can be written.
    pub fn set(&self, key: &str, text: &str) {
        if self.get(key).as_deref() != Some(text) {
            drop(write_bytes(&self.path(key), text));
        }
    }

    /// A file's SHA-256. It is read once, or not at all if it came from the hub.
    pub fn sha256(&self, file: &Path) -> Result<String> {
        let is_digest =
            |text: &String| text.len() == 64 && text.bytes().all(|byte| byte.is_ascii_hexdigit());
        let real = file.canonicalize().map_err(Error::at(file))?;
        let blob = real.file_name().filter(|_| {
            real.parent()
                .is_some_and(|folder| folder.ends_with("blobs"))
        });
        let key = format!("{} {}", stamp(&real)?, real.display());
        let blob = blob.map(|name| name.to_string_lossy().into_owned());
        if let Some(known) = blob
            .filter(is_digest)
            .or_else(|| self.get(&key).filter(is_digest))
        {
            return Ok(known);
        }
        let digest = sha256(file, || Ok(()))?;
        self.set(&key, &digest);
        Ok(digest)
    }
}
