//! Reading and editing a GGUF file's metadata.

use std::path::Path;

use inferna_core::Result;
use inferna_llama::{Gguf, TensorInfo};
use serde_json::{Map, Value};

/// The metadata of one GGUF file. Edits stay in memory until it is written.
pub struct GgufContext(Gguf);

impl GgufContext {
    /// Reads a file's header, and none of its weights.
    pub fn from_file(path: impl AsRef<Path>) -> Result<Self> {
        Gguf::open(path.as_ref()).map(Self)
    }

    /// Every key with its value, arrays included.
    pub fn metadata(&self) -> Map<String, Value> {
        self.0.metadata(true)
    }

    /// One key's value.
    pub fn get(&self, key: &str) -> Option<Value> {
        self.0.get(key)
    }

    /// Sets a key to text, a number, a truth value or a list of one of those. A key that is there
    /// keeps its type. A new number has 32 bits, unless it is whole and needs 64.
    pub fn set(&mut self, key: &str, value: impl Into<Value>) -> Result<()> {
        self.0.set(key, &value.into())
    }

    /// Removes a key, and returns whether it was there.
    pub fn remove(&mut self, key: &str) -> Result<bool> {
        self.0.remove(key)
    }

    /// The file's tensors.
    pub fn tensors(&self) -> Vec<TensorInfo> {
        self.0.tensors()
    }

    /// Writes the edited file with all its tensors. Any file at `path`, which may be the one that
    /// was read, is replaced only on success.
    pub fn write_to_file(&self, path: impl AsRef<Path>) -> Result<()> {
        inferna_hub::write_atomically(path.as_ref(), |draft| self.0.write(draft))
    }
}
