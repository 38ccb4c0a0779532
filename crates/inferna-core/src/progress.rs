//! Reports from the slow parts of getting a model ready.

use crate::Result;

/// What is being done to get a model ready.
#[derive(Debug, Clone, Copy, PartialEq, Eq, serde::Serialize)]
#[serde(rename_all = "snake_case")]
#[non_exhaustive]
pub enum Stage {
    /// Another process is fetching or converting the same file.
    Waiting,
    /// A file is being downloaded.
    Downloading,
    /// Weights are being converted to GGUF.
    Converting,
    /// Weights are being read into memory.
    Loading,
    /// The hub is busy, and will be asked again.
    Retrying,
}

/// How far one stage has come.
#[derive(Debug, Clone, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct Progress {
    /// What is being done.
    pub stage: Stage,
    /// The file or format that it is done to.
    pub name: String,
    /// Bytes done.
    pub done: u64,
    /// Bytes in all, or 0 if that is not known.
    pub total: u64,
}

/// Receives progress. An error that it returns ends the work.
pub type OnProgress<'a> = &'a mut dyn FnMut(Progress) -> Result<()>;

impl Stage {
    #[doc(hidden)]
    pub fn at(self, name: &str, done: u64, total: u64) -> Progress {
        Progress {
            stage: self,
            name: name.to_owned(),
            done,
            total,
        }
    }
}
