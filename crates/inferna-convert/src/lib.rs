//! Converts a Hugging Face folder of safetensors to GGUF, or for Whisper to whisper.cpp's format,
//! one piece of a tensor at a time.
//!
//! This crate is a building block. Programs should depend on `inferna`, whose API is stable.

#![forbid(unsafe_code)]

mod bert;
mod component;
mod config;
mod diffusers;
mod folder;
mod gguf;
mod module;
mod pieces;
mod tensors;
mod vision;
mod vocab;
mod weights;
mod whisper;

use std::path::Path;

use inferna_core::{OnProgress, Result, Stage};
use inferna_llama::{FileType, TensorType, quantize_file};

use crate::bert::Bert;
pub use crate::component::{Component, check_safetensors};
use crate::config::Config;
pub use crate::folder::{DESCRIPTION_FILES, has_weights};
use crate::folder::{Folder, weight_files};
use crate::gguf::{Metadata, Writer};
use crate::vocab::Vocabulary;
use crate::weights::Weights;
use crate::whisper::Whisper;

/// Part of the cache key, and written to each file as `inferna.converter.version`. Raise it when
/// the same input would give a different file.
pub const VERSION: u32 = 1;

/// A model whose description has been read, and is one that we can convert.
pub struct Converter {
    folder: Folder,
    family: Family,
}

enum Family {
    Text(Box<Config>, Box<Vocabulary>),
    Bert(Box<Bert>),
    Whisper(Whisper),
}

impl Converter {
    /// Reads `DESCRIPTION_FILES`, so the weights need not be there yet. `name` is for messages.
    pub fn open(folder: &Path, name: &str) -> Result<Self> {
        let folder = Folder::new(folder, name);
        let family = match folder.json("config.json")?["model_type"].as_str() {
            Some("bert") => Family::Bert(Bert::read(&folder)?.into()),
            Some("whisper") => Family::Whisper(Whisper::read(&folder)?),
            _ => {
                let config = Config::read(&folder)?;
                let vocabulary = Vocabulary::read(&folder, &config)?;
                Family::Text(config.into(), vocabulary.into())
            }
        };
        Ok(Self { folder, family })
    }

    /// The files that `write` reads.
    pub fn weight_files(&self) -> Result<Vec<String>> {
        weight_files(&self.folder)
    }

    /// Writes the model to `path`. A type that mixes formats goes through an F16 file beside it.
    pub fn write(
        &self,
        path: &Path,
        file_type: FileType,
        on_progress: OnProgress<'_>,
    ) -> Result<()> {
        if let Family::Whisper(whisper) = &self.family {
            return whisper.write(&self.folder, path, file_type, on_progress);
        }
        if let Some(matrices) = file_type.uniform() {
            return self.write_uniform(path, file_type, matrices, on_progress);
        }
        let wide = path.with_added_extension("f16");
        let result = self
            .write_uniform(&wide, FileType::F16, TensorType::F16, on_progress)
            .and_then(|()| on_progress(Stage::Converting.at(file_type.name(), 0, 0)))
            .and_then(|()| quantize_file(&wide, path, file_type));
        let _ = std::fs::remove_file(wide);
        result
    }

    fn write_uniform(
        &self,
        path: &Path,
        file_type: FileType,
        matrices: TensorType,
        on_progress: OnProgress<'_>,
    ) -> Result<()> {
        let mut metadata = Metadata::default();
        metadata.set("general.name", self.folder.title());
        metadata.set("general.file_type", file_type.id());
        metadata.set("general.quantization_version", 2u32);
        metadata.set("inferna.converter.version", VERSION);
        let weights = Weights::open(&self.folder)?;
        let tensors = match &self.family {
            Family::Text(config, vocabulary) => {
                config.describe(&mut metadata);
                vocabulary.describe(&mut metadata);
                let tensors = tensors::of_model(config, &weights, matrices, &self.folder)?;
                Writer::create(path, &metadata, &[])?.finish()?;
                vocabulary.verify(path, &self.folder)?;
                tensors
            }
            Family::Bert(bert) => {
                bert.describe(&mut metadata);
                bert.tensors(&weights, matrices, &self.folder)?
            }
            Family::Whisper(_) => unreachable!("it has a format of its own"),
        };
        write_gguf(
            path,
            &metadata,
            &tensors,
            &weights,
            file_type.name(),
            on_progress,
        )
    }

    /// Whether the model takes images, and so has a second file.
    pub fn has_projector(&self) -> bool {
        self.vision().is_some()
    }

    fn vision(&self) -> Option<&vision::Vision> {
        match &self.family {
            Family::Text(config, _) => config.vision.as_ref(),
            _ => None,
        }
    }

    /// Writes that file, in F16.
    pub fn write_projector(&self, path: &Path, on_progress: OnProgress<'_>) -> Result<()> {
        let vision = self
            .vision()
            .ok_or_else(|| self.folder.damaged("it has no vision encoder"))?;
        let mut metadata = Metadata::default();
        vision.describe(&mut metadata);
        metadata.set("general.name", self.folder.title());
        metadata.set("inferna.converter.version", VERSION);
        let weights = Weights::open(&self.folder)?;
        let elsewhere = |name: &str| {
            !vision::PREFIXES
                .iter()
                .any(|prefix| name.starts_with(prefix))
        };
        let tensors = tensors::plan(
            vision.modules(),
            &elsewhere,
            &weights,
            TensorType::F16,
            &self.folder,
        )?;
        write_gguf(path, &metadata, &tensors, &weights, "mmproj", on_progress)
    }
}

fn write_gguf(
    path: &Path,
    metadata: &Metadata,
    tensors: &[tensors::Tensor],
    weights: &Weights,
    label: &str,
    on_progress: OnProgress<'_>,
) -> Result<()> {
    let entries: Vec<_> = tensors.iter().map(|tensor| tensor.entry.clone()).collect();
    let total = entries.iter().map(gguf::Entry::bytes).sum();
    let mut writer = Writer::create(path, metadata, &entries)?;
    let mut done = 0;
    for tensor in tensors {
        tensor.encode(weights, &mut |bytes| {
            writer.write(bytes)?;
            done += bytes.len() as u64;
            on_progress(Stage::Converting.at(label, done, total))
        })?;
        writer.end_tensor()?;
    }
    writer.finish()
}
