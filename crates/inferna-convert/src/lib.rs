//! Converts a Hugging Face folder of safetensors to GGUF, or for Whisper to whisper.cpp's format,
//! one piece of a tensor at a time.
//!
//! This crate is a building block. Programs should depend on `inferna`, whose API is stable.

#![forbid(unsafe_code)]

mod architectures;
mod component;
mod config;
mod description;
mod diffusers;
mod folder;
mod gguf;
mod inversion;
mod lora;
mod pieces;
mod plan;
mod rope;
mod scheme;
mod task;
mod tensors;
mod text;
mod vision;
mod vocab;
mod weights;
mod whisper;
mod wordpiece;

use std::path::Path;

use inferna_core::{OnProgress, Result};
use inferna_llama::{FileType, TensorType};

pub use crate::component::{Component, check_safetensors};
use crate::folder::{Folder, weight_files};
pub use crate::folder::{has_weights, is_description};
use crate::gguf::{Metadata, write_gguf};
pub use crate::inversion::Inversion;
pub use crate::lora::{ADAPTER_FILES, Lora};
use crate::text::TextModel;
use crate::weights::Weights;
use crate::whisper::Whisper;

/// The converter's version for a model with these files. It is part of the cache key, and is written
/// to each file as `inferna.converter.version`. Raise it for the models whose files would be wrong if
/// they were kept, and for no others: converting again is slow, and may orphan saved states.
pub fn version(files: &[String]) -> u32 {
    // Version 2 reads sentence-transformers' modules whatever the architecture.
    1 + u32::from(files.iter().any(|file| file == folder::MODULES))
}

/// A model whose description has been read, and is one that we can convert.
pub struct Converter {
    folder: Folder,
    family: Family,
}

enum Family {
    Text(Box<TextModel>),
    Whisper(Whisper),
}

impl Converter {
    /// Reads only the files that [`is_description`] accepts, so the weights need not be there yet.
    /// `name` is for messages.
    pub fn open(folder: &Path, name: &str) -> Result<Self> {
        let folder = Folder::new(folder, name);
        let config = folder.json("config.json")?;
        let family = match config["model_type"].as_str() {
            Some("whisper") => Family::Whisper(Whisper::read(&folder)?),
            _ => Family::Text(TextModel::read(&folder, &config)?.into()),
        };
        Ok(Self { folder, family })
    }

    /// The files that `write` reads.
    pub fn weight_files(&self) -> Result<Vec<String>> {
        let mut files = weight_files(&self.folder)?;
        if let Family::Text(model) = &self.family {
            files.extend(model.task.weight_files());
        }
        Ok(files)
    }

    /// Writes the model to `path`.
    pub fn write(
        &self,
        path: &Path,
        file_type: FileType,
        on_progress: OnProgress<'_>,
    ) -> Result<()> {
        match &self.family {
            Family::Whisper(whisper) => whisper.write(&self.folder, path, file_type, on_progress),
            Family::Text(model) => {
                let mut metadata = self.metadata();
                metadata.set("general.file_type", file_type.id());
                metadata.set("general.quantization_version", 2u32);
                model.write(&self.folder, metadata, path, file_type, on_progress)
            }
        }
    }

    fn metadata(&self) -> Metadata {
        let modules = self.folder.path.join(folder::MODULES).exists();
        let files = Vec::from_iter(modules.then(|| folder::MODULES.into()));
        let mut metadata = Metadata::default();
        metadata.set("general.name", self.folder.title());
        metadata.set("inferna.converter.version", version(&files));
        metadata
    }

    /// Whether the model takes images, and so has a second file.
    pub fn has_projector(&self) -> bool {
        self.vision().is_some()
    }

    fn vision(&self) -> Option<&vision::Vision> {
        match &self.family {
            Family::Text(model) => model.vision.as_ref(),
            Family::Whisper(_) => None,
        }
    }

    /// Writes that file, in F16.
    pub fn write_projector(&self, path: &Path, on_progress: OnProgress<'_>) -> Result<()> {
        let folder = &self.folder;
        let vision = self.vision();
        let vision = vision.ok_or_else(|| folder.damaged("it has no vision encoder"))?;
        let mut metadata = self.metadata();
        vision.describe(&mut metadata);
        let weights = Weights::open(folder)?;
        let elsewhere = |name: &str| !vision::is_its(name);
        let tensors = vision.tensors();
        let tensors = plan::plan(
            &tensors,
            "model.",
            &elsewhere,
            &weights,
            TensorType::F16,
            folder,
        )?;
        write_gguf(path, &metadata, &tensors, "mmproj", on_progress)
    }
}
