//! Finding, fetching and converting models.
//!
//! Wherever a model is asked for, it may be
//! - a GGUF file, or any shard of a split one;
//! - a local Hugging Face folder;
//! - a hub id, such as `HuggingFaceTB/SmolLM2-360M-Instruct`;
//! - a short name, such as `qwen3:4b`;
//! - a model that another program keeps, such as `ollama:llama3:8b` or `lmstudio:owner/name`.
//!
//! All but a file may end in a type, such as `:Q4_K_M`, and a hub id or short name may have a
//! revision, such as `@v1.0`. Safetensors are converted once, by default to Q8_0.
//! The functions that may take long report to `on_progress`, and stop at its first error.

mod adapter;
mod damage;
mod external;
#[cfg(feature = "diffusion")]
mod kind;
mod plan;
mod repository;

use std::path::{Path, PathBuf};

use inferna_convert::Converter;
use inferna_core::{Error, OnProgress, Progress, Result};
pub use inferna_hub::CachedModel;
#[doc(hidden)]
pub use inferna_hub::Kind;
use inferna_hub::{
    Conversions, Listing, PROJECTOR, Repo, Settings, Source, pick_gguf, pick_projector,
    write_atomically,
};
use inferna_llama::{FileType, Header, quantize_file};

pub(crate) use self::adapter::AdapterSource;
#[doc(hidden)]
pub use self::adapter::adapter_weights;
#[cfg(feature = "diffusion")]
#[doc(hidden)]
pub use self::kind::{identify, identify_file};
use self::plan::{Plan, convert_once, converted_type, discard_damaged};
pub(crate) use self::repository::Repository;

/// The model that is used when none is named.
pub const DEFAULT: &str = "HuggingFaceTB/SmolLM2-360M-Instruct";

/// The GGUF file for a name. What is cached, or what Ollama or LM Studio has, is used without
/// asking the hub.
pub fn resolve(
    model: impl AsRef<Path>,
    mut on_progress: impl FnMut(Progress) -> Result<()>,
) -> Result<PathBuf> {
    match Source::parse(model.as_ref())? {
        Source::File(path) => Ok(path),
        Source::Folder(folder, wanted) => {
            resolve_folder(&folder, wanted.as_deref(), false, &mut on_progress)
        }
        Source::Hub(repo, wanted) => {
            let (repository, wanted) = (Repository::new(repo.clone()), wanted.as_deref());
            let name = model.as_ref().to_string_lossy();
            let here = repository.ready(wanted);
            if let Some(path) = here.or_else(|| external::stand_in(name.trim(), &repo, wanted)) {
                return Ok(path);
            }
            match repository.resolve(wanted, &mut on_progress) {
                Err(error @ (Error::ModelNotFound(_) | Error::Download(_))) => {
                    external::last_resort(name.trim(), &repo, wanted, error)
                }
                outcome => outcome,
            }
        }
    }
}

/// Refuses a name that leads nowhere, with a hint that offers only models of this kind.
#[doc(hidden)]
pub fn check_name(model: &Path, kind: Kind) -> Result<()> {
    Source::parse_as(model, Some(kind)).map(drop)
}

/// As [`resolve`], but asks the hub for the newest revision, and replaces a damaged copy. If the
/// hub cannot be reached, a whole copy in the cache is returned with a warning.
pub fn pull(
    model: impl AsRef<Path>,
    mut on_progress: impl FnMut(Progress) -> Result<()>,
) -> Result<PathBuf> {
    match Source::parse(model.as_ref())? {
        Source::Hub(repo, wanted) => {
            match Repository::new(repo).pull(wanted.as_deref(), &mut on_progress) {
                #[cfg(feature = "diffusion")]
                Err(Error::InvalidModel(_) | Error::ModelNotFound(_))
                    if crate::images::is_diffusion(model.as_ref(), &mut on_progress) =>
                {
                    crate::images::fetch(model.as_ref(), &mut on_progress)
                }
                outcome => outcome,
            }
        }
        Source::Folder(folder, wanted) => {
            resolve_folder(&folder, wanted.as_deref(), true, &mut on_progress)
        }
        Source::File(path) => Ok(path),
    }
}

fn resolve_folder(
    folder: &Path,
    wanted: Option<&str>,
    repair: bool,
    on_progress: OnProgress<'_>,
) -> Result<PathBuf> {
    let listing = Listing::of_folder(folder);
    let name = folder.display().to_string();
    match Plan::choose(&name, &listing.files, wanted)? {
        Plan::Use(file) => Ok(folder.join(file)),
        Plan::Convert(file_type) => {
            let conversions = Conversions::of_folder(&Settings::from_env(), folder);
            if repair {
                discard_damaged(&conversions, &listing, file_type)?;
            }
            convert_once(&conversions, &listing, file_type, on_progress, |_| {
                Converter::open(folder, &name)
            })
        }
    }
}

/// Writes a model as one GGUF file at `output`, replacing any file there only on success.
///
/// The type is `file_type`, or the one in the name, or Q8_0. The model must be safetensors, or a
/// GGUF file that is not yet quantized. A projector goes beside it, with `mmproj-` before its name.
/// A PEFT adapter becomes a GGUF adapter in F32, for the base model that it names.
pub fn convert(
    model: impl AsRef<Path>,
    output: impl AsRef<Path>,
    file_type: Option<&str>,
    mut on_progress: impl FnMut(Progress) -> Result<()>,
) -> Result<()> {
    let source = Source::parse(model.as_ref())?;
    let output = output.as_ref();
    let named = match &source {
        Source::Folder(_, named) | Source::Hub(_, named) => named.as_deref(),
        Source::File(_) => None,
    };
    if let Some((given, named)) = file_type
        .zip(named)
        .filter(|(a, b)| !a.eq_ignore_ascii_case(b))
    {
        return Err(Error::argument(
            "type",
            format!("is {given}, but the model's name says {named}"),
        ));
    }
    if output.is_dir() {
        return Err(Error::argument(
            "output",
            format!("{} is a folder", output.display()),
        ));
    }
    let asked = file_type.or(named).map(String::from);
    let file_type = converted_type(asked.as_deref())?;
    let converter = match source {
        Source::File(path) => return requantize(&path, output, file_type, &mut on_progress),
        Source::Folder(folder, _) => Converter::open(&folder, &folder.display().to_string()),
        Source::Hub(repo, _) => Repository::new(repo).checkpoint(&mut on_progress),
    };
    if let Err(Error::InvalidModel(_)) = converter
        && let Some(lora) = adapter::peft(model.as_ref(), &mut on_progress)?
    {
        return adapter::convert(&lora, output, asked.as_deref(), &mut on_progress);
    }
    let converter = converter?;
    write_atomically(output, |draft| {
        converter.write(draft, file_type, &mut on_progress)?;
        if !converter.has_projector() {
            return Ok(());
        }
        // Last, so that a failure does not leave the earlier model with this one's projector.
        let name = output.file_name().unwrap_or_default().to_string_lossy();
        let projector = output.with_file_name(format!("{PROJECTOR}-{name}"));
        write_atomically(&projector, |draft| {
            converter.write_projector(draft, &mut on_progress)
        })
    })
}

fn requantize(
    path: &Path,
    output: &Path,
    file_type: FileType,
    on_progress: OnProgress<'_>,
) -> Result<()> {
    let header = Header::read(path)?;
    if output.canonicalize().ok() == path.canonicalize().ok() {
        return Err(Error::argument("output", "is the model itself"));
    }
    write_atomically(output, |draft| {
        quantize_file(&header, draft, file_type, on_progress)
    })
}

/// The files that a hub name leads to.
#[derive(Debug, Clone, PartialEq, Eq, serde::Serialize)]
#[non_exhaustive]
pub struct HubFiles {
    /// The repository's id, with any `@revision`.
    pub repo: String,
    /// The model's file or first shard. `None` for safetensors, which would be converted.
    pub gguf_file: Option<String>,
    /// The projector of a model that sees or hears.
    pub mmproj_file: Option<String>,
}

/// Asks the hub which files a name leads to, and downloads nothing.
pub fn hub_files(model: &str) -> Result<HubFiles> {
    hub_files_reporting(model, |_| Ok(()))
}

/// As [`hub_files`], but a wait for a busy hub is reported, and so can be ended.
#[doc(hidden)]
pub fn hub_files_reporting(
    model: &str,
    mut on_progress: impl FnMut(Progress) -> Result<()>,
) -> Result<HubFiles> {
    let (repo, wanted) = hub_name(model)?;
    let name = repo.to_string();
    let files = Repository::new(repo).connect(&mut on_progress)?.1.files;
    Plan::choose(&name, &files, wanted.as_deref())?;
    Ok(HubFiles {
        repo: name,
        gguf_file: pick_gguf(&files, wanted.as_deref()).map(Into::into),
        mmproj_file: pick_projector(&files).map(Into::into),
    })
}

/// Downloads one file of a repository into the cache, with its other shards if it is split.
pub fn download_file(
    model: &str,
    file: &str,
    mut on_progress: impl FnMut(Progress) -> Result<()>,
) -> Result<PathBuf> {
    Repository::new(hub_name(model)?.0).file(file, &mut on_progress)
}

/// As [`download_file`], but a copy in the cache is used without asking the hub.
#[doc(hidden)]
pub fn resolve_file(
    model: &str,
    file: &str,
    mut on_progress: impl FnMut(Progress) -> Result<()>,
) -> Result<PathBuf> {
    let repository = Repository::new(hub_name(model)?.0);
    repository
        .cached_file(file)
        .map_or_else(|| repository.file(file, &mut on_progress), Ok)
}

fn hub_name(model: &str) -> Result<(Repo, Option<String>)> {
    match Source::parse(model.as_ref())? {
        Source::Hub(repo, wanted) => Ok((repo, wanted)),
        _ => Err(Error::argument(
            "hf_repo",
            format!("{model} is a local path, not a hub id"),
        )),
    }
}

/// A model's projector, which is `named` or the one beside it, and whether that takes images.
#[doc(hidden)]
pub fn projector(model: &Path, named: Option<PathBuf>) -> (Option<PathBuf>, bool) {
    let file = named.or_else(|| inferna_hub::projector_beside(model));
    let sees = file.as_deref().is_some_and(crate::multimodal::sees);
    (file, sees)
}

/// Every GGUF model in the cache, downloaded or converted.
pub fn cached() -> Vec<CachedModel> {
    inferna_hub::cached_models(&Settings::from_env())
}

/// Every GGUF model in a folder or just below it, named by its path from there, without `.gguf`.
#[doc(hidden)]
pub fn in_folder(folder: &Path) -> Vec<CachedModel> {
    inferna_hub::models_in(folder)
}

/// The file that a hub id or short name has in the cache. It asks no hub, and converts nothing.
#[doc(hidden)]
pub fn cached_file(model: &str) -> Option<PathBuf> {
    let (repo, wanted) = hub_name(model).ok()?;
    Repository::new(repo).ready(wanted.as_deref())
}

/// Whether a name is a hub id or a short name, and so nothing of the user's own.
#[doc(hidden)]
pub fn is_on_hub(model: &str) -> bool {
    hub_name(model).is_ok()
}

/// Every GGUF model that Ollama or LM Studio has downloaded.
pub fn external() -> Vec<CachedModel> {
    inferna_hub::external_models()
}

/// Removes one type or revision of a model from the cache or, if the name has neither, all of
/// it. Returns the bytes freed. Files outside the cache are never removed.
pub fn remove(model: impl AsRef<Path>) -> Result<u64> {
    inferna_hub::remove(&Settings::from_env(), model.as_ref())
}

/// Every short name, with the hub id that it stands for.
pub fn short_names() -> Vec<(String, String)> {
    let names = inferna_hub::short_names().iter();
    names
        .map(|(name, repo, _)| (name.clone(), repo.to_string()))
        .collect()
}

/// Every short name, with what its model is for.
#[doc(hidden)]
pub fn short_name_kinds() -> Vec<(String, Kind)> {
    let names = inferna_hub::short_names().iter();
    names.map(|(name, _, kind)| (name.clone(), *kind)).collect()
}
