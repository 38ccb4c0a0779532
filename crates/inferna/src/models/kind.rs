//! What a model is for, from its files.

use std::path::{Path, PathBuf};

use inferna_core::{Error, OnProgress, Result};
use inferna_llama::Header;

use super::Kind;
use crate::images::is_diffusion;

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
