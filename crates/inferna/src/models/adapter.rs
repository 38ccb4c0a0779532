//! Finds a LoRA adapter by any name that a model may have, and converts one that PEFT saved.

use std::path::{Path, PathBuf};

use inferna_convert::{ADAPTER_FILES, Lora};
use inferna_core::{Error, OnProgress, Result};
use inferna_hub::{Source, write_atomically};
use inferna_llama::Header;
use tempfile::TempDir;

use super::Repository;

/// An adapter's GGUF file. One that was converted lasts as long as this does.
pub(crate) struct AdapterSource {
    pub file: PathBuf,
    _folder: Option<TempDir>,
}

impl AdapterSource {
    /// It takes about as long to convert as to read, so no conversion is kept.
    pub fn find(name: &Path, base: &Path, on_progress: OnProgress<'_>) -> Result<Self> {
        let Some(lora) = peft(name, on_progress)? else {
            let file = super::resolve(name, on_progress)?;
            return Ok(Self {
                file,
                _folder: None,
            });
        };
        let folder = tempfile::tempdir().map_err(Error::at(&std::env::temp_dir()))?;
        let file = folder
            .path()
            .join(name.file_name().unwrap_or("adapter".as_ref()));
        lora.write(&Header::read(base)?, &file, on_progress)?;
        Ok(Self {
            file,
            _folder: Some(folder),
        })
    }
}

/// The file that holds an adapter's weights, downloaded.
#[doc(hidden)]
pub fn adapter_weights(name: &Path, on_progress: OnProgress<'_>) -> Result<PathBuf> {
    match peft(name, on_progress)? {
        Some(lora) => Ok(lora.weights_file()),
        None => super::resolve(name, on_progress),
    }
}

/// The PEFT adapter that a name leads to, downloaded. `None` if it leads to something else.
pub(super) fn peft(name: &Path, on_progress: OnProgress<'_>) -> Result<Option<Lora>> {
    let [settings, weights] = ADAPTER_FILES;
    let title = name.to_string_lossy();
    let folder = match Source::parse(name)? {
        Source::Folder(folder, _) if folder.join(settings).is_file() => folder,
        Source::Hub(repo, wanted)
            if Repository::new(repo.clone())
                .ready(wanted.as_deref())
                .is_some() =>
        {
            return Ok(None);
        }
        Source::Hub(..) => match super::resolve_file(&title, settings, &mut *on_progress) {
            Ok(_) => super::resolve_file(&title, weights, on_progress)?.with_file_name(""),
            Err(Error::ModelNotFound(_) | Error::Download(_)) => return Ok(None),
            Err(error) => return Err(error),
        },
        _ => return Ok(None),
    };
    Lora::open(&folder, &title).map(Some)
}

pub(super) fn convert(
    lora: &Lora,
    output: &Path,
    file_type: Option<&str>,
    on_progress: OnProgress<'_>,
) -> Result<()> {
    if file_type.is_some_and(|name| !name.eq_ignore_ascii_case("F32")) {
        return Err(Error::argument("type", "an adapter is converted to F32"));
    }
    let base = lora.base().unwrap_or_default();
    let base = super::resolve(base, &mut *on_progress).map_err(|error| match error {
        Error::Cancelled => error,
        _ => Error::InvalidModel(format!(
            "cannot get the adapter's base model, {base:?}: {error}; the folder can also be given as `lora`, unconverted"
        )),
    })?;
    let base = Header::read(&base)?;
    write_atomically(output, |draft| lora.write(&base, draft, on_progress))
}
