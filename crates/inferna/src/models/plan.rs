//! Whether a model's files are used as they are, or converted.

use std::path::PathBuf;

use inferna_convert::{ADAPTER_FILES, Converter, has_weights, version};
use inferna_core::{Error, OnProgress, Result};
use inferna_hub::{Conversions, Listing, PROJECTOR, gguf_types, pick_gguf};
use inferna_llama::FileType;

use super::damage::is_damaged;

pub(super) enum Plan<'a> {
    Use(&'a str),
    Convert(FileType),
}

impl<'a> Plan<'a> {
    pub fn choose(name: &str, files: &'a [String], wanted: Option<&str>) -> Result<Self> {
        if let Some(file) = pick_gguf(files, wanted) {
            return Ok(Self::Use(file));
        }
        if has_weights(files) {
            return converted_type(wanted).map(Self::Convert);
        }
        if files.iter().any(|file| file == ADAPTER_FILES[0]) {
            return Err(Error::InvalidModel(format!(
                "{name} is a LoRA adapter; load the model that it was trained on, and give this as `lora`"
            )));
        }
        let offered = gguf_types(files).join(", ");
        Err(match wanted {
            _ if offered.is_empty() => Error::InvalidModel(format!(
                "{name} has neither GGUF files nor model.safetensors; use a GGUF repository"
            )),
            Some(wanted) => {
                Error::ModelNotFound(format!("{name} has no {wanted} file; it has {offered}"))
            }
            None => Error::ModelNotFound(format!("add one of these types to {name}: {offered}")),
        })
    }
}

pub(super) fn converted_type(wanted: Option<&str>) -> Result<FileType> {
    wanted.map_or(Ok(FileType::Q8_0), str::parse)
}

pub(super) fn converted_path(
    conversions: &Conversions,
    listing: &Listing,
    file_type: FileType,
) -> PathBuf {
    conversions.path(&listing.revision, version(&listing.files), file_type.name())
}

fn projector_path(conversions: &Conversions, listing: &Listing) -> PathBuf {
    conversions.path(&listing.revision, version(&listing.files), PROJECTOR)
}

/// Removes a conversion if it or its projector is damaged, so that both are made again.
pub(super) fn discard_damaged(
    conversions: &Conversions,
    listing: &Listing,
    file_type: FileType,
) -> Result<()> {
    let path = converted_path(conversions, listing, file_type);
    let projector = projector_path(conversions, listing);
    let doomed = match is_damaged(&projector) {
        true => vec![path, projector],
        false => Vec::from_iter(is_damaged(&path).then_some(path)),
    };
    let mut doomed = doomed.iter().filter(|file| file.is_file());
    doomed.try_for_each(|file| std::fs::remove_file(file).map_err(Error::at(file)))
}

/// Returns the cached conversion, making it from `open`'s checkpoint if there is none.
pub(super) fn convert_once(
    conversions: &Conversions,
    listing: &Listing,
    file_type: FileType,
    on_progress: OnProgress<'_>,
    open: impl FnOnce(OnProgress<'_>) -> Result<Converter>,
) -> Result<PathBuf> {
    let path = converted_path(conversions, listing, file_type);
    if !path.is_file() {
        let converter = open(on_progress)?;
        // First, so that a model in the cache always has its projector.
        if converter.has_projector() {
            let projector = projector_path(conversions, listing);
            conversions.make(&projector, PROJECTOR, on_progress, |draft, on_progress| {
                converter.write_projector(draft, on_progress)
            })?;
        }
        conversions.make(
            &path,
            file_type.name(),
            on_progress,
            |draft, on_progress| converter.write(draft, file_type, on_progress),
        )?;
    }
    Ok(path)
}
