//! When a copy that Ollama or LM Studio has takes the place of a download.

use std::path::{Path, PathBuf};

use inferna_core::{Error, Result};
use inferna_hub::{DEFAULT_TYPE, LmStudio, Ollama, OllamaModel, Repo};
use inferna_llama::{Header, Model, TEMPLATE_KEY};

use super::damage::is_damaged;

/// The same file as the hub's or, for a short name, Ollama's model of that name.
pub(super) fn stand_in(name: &str, repo: &Repo, wanted: Option<&str>) -> Option<PathBuf> {
    let ollama = Ollama::from_env();
    let same = LmStudio::from_env()
        .copy_of(repo, Some(wanted.unwrap_or(DEFAULT_TYPE)))
        .filter(|path| !is_damaged(path))
        .or_else(|| ollama.copy_of(repo, wanted)?.file().ok());
    if let Some(path) = same {
        tracing::info!("{name} is already here, as {}", path.display());
        return Some(path);
    }
    let is_short = !name.contains('/');
    let namesake = is_short.then(|| ollama.find(name))?.filter(is_fit)?;
    tracing::warn!(
        "using Ollama's {name}; name it {}{name} to keep to that, or `inferna pull {name}` to \
         fetch {repo} instead",
        Ollama::PREFIX
    );
    namesake.file().ok()
}

/// Some files in Ollama's own library are made for its engine, which llama.cpp cannot load, and
/// some have no chat template but the one in Go beside them.
fn is_fit(model: &OllamaModel) -> bool {
    let check = |path: &Path| {
        let header = Header::read(path)?;
        Model::check_loads(&header)?;
        let has_template = header.text(TEMPLATE_KEY).is_some();
        Ok(has_template || header.check_generates_text().is_err())
    };
    model.weights().and_then(check).unwrap_or_else(|error| {
        tracing::info!("Ollama's copy is of no use: {error}");
        false
    })
}

/// What is left when the hub fails with `error`: a model of that name which only Ollama has, or
/// LM Studio's in another type than the default.
pub(super) fn last_resort(
    name: &str,
    repo: &Repo,
    wanted: Option<&str>,
    error: Error,
) -> Result<PathBuf> {
    let path = match Ollama::from_env().find(name).filter(|_| name.contains('/')) {
        Some(model) => Some(model.file()?),
        None => LmStudio::from_env().copy_of(repo, wanted),
    };
    let path = path.ok_or_else(|| error.clone())?;
    tracing::warn!("{error}; using {}", path.display());
    Ok(path)
}
