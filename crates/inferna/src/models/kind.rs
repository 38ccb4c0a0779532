//! What a model is for, from its files.

use std::fmt;
use std::path::{Path, PathBuf};

use inferna_core::{Error, OnProgress, Result};
use inferna_llama::Header;
use serde::{Deserialize, Serialize};

use crate::images::is_diffusion;

/// What a model is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum Kind {
    Text,
    Embedding,
    Reranking,
    Transcription,
    Voice,
    Image,
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Text => "text",
            Self::Embedding => "embeddings",
            Self::Reranking => "reranking",
            Self::Transcription => "transcription",
            Self::Voice => "speaking",
            Self::Image => "pictures",
        })
    }
}

/// Fetches a model, and returns its kind with a name that loads it without the hub.
pub fn identify(name: &Path, on_progress: OnProgress<'_>) -> Result<(Kind, PathBuf)> {
    let found = super::resolve(name, &mut *on_progress).and_then(|path| identify_file(&path));
    match found {
        Ok((Kind::Image, _)) => Ok((Kind::Image, name.into())),
        Err(Error::InvalidModel(_) | Error::ModelNotFound(_))
            if is_diffusion(name, on_progress) =>
        {
            Ok((Kind::Image, name.into()))
        }
        found => found,
    }
}

/// A file's kind, and its absolute path.
pub fn identify_file(path: &Path) -> Result<(Kind, PathBuf)> {
    Ok((
        of_file(path)?,
        std::path::absolute(path).map_err(Error::at(path))?,
    ))
}

fn of_file(path: &Path) -> Result<Kind> {
    if super::damage::is_whisper(path) {
        return Ok(Kind::Transcription);
    }
    let header = Header::read(path)?;
    if header.text("tokenizer.ggml.model").is_none()
        && header.architecture() != "clip"
        && header.text("general.type") != Some("adapter")
    {
        return Ok(Kind::Image);
    }
    header.check_encodes()?;
    Ok(match () {
        () if header.architecture().ends_with("tts") => Kind::Voice,
        () if header.is_reranker() => Kind::Reranking,
        () if header.check_generates_text().is_ok() => Kind::Text,
        () => Kind::Embedding,
    })
}
