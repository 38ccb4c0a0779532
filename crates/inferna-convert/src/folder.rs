//! The files of a Hugging Face model folder.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use inferna_core::{Error, Result};
use serde_json::Value;

const SINGLE: &str = "model.safetensors";
const INDEX: &str = "model.safetensors.index.json";

/// The small files that describe a model. Not every model has them all.
pub const DESCRIPTION_FILES: [&str; 13] = [
    "config.json",
    "generation_config.json",
    "tokenizer.json",
    "vocab.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "chat_template.jinja",
    "chat_template.json",
    "preprocessor_config.json",
    "modules.json",
    "config_sentence_transformers.json",
    "1_Pooling/config.json",
    INDEX,
];

/// Whether these files include safetensors weights.
pub fn has_weights(files: &[String]) -> bool {
    files.iter().any(|file| file == SINGLE || file == INDEX)
}

pub(crate) struct Folder {
    pub path: PathBuf,
    name: String,
}

impl Folder {
    pub fn new(path: &Path, name: &str) -> Self {
        Self {
            path: path.to_owned(),
            name: name.to_owned(),
        }
    }

    pub fn title(&self) -> &str {
        self.name
            .rsplit(['/', '\\'])
            .find(|part| !part.is_empty())
            .unwrap_or_default()
    }

    pub fn damaged(&self, what: impl Display) -> Error {
        Error::InvalidModel(format!("cannot convert {}: {what}", self.name))
    }

    pub fn unsupported(&self, what: impl Display) -> Error {
        self.damaged(format!(
            "{what}; use a GGUF repository of this model instead"
        ))
    }

    /// Editors on Windows put a byte order mark first, which JSON does not allow.
    pub fn text(&self, file: &str) -> Result<Option<String>> {
        let path = self.path.join(file);
        match std::fs::read_to_string(&path) {
            Ok(text) => Ok(Some(text.trim_start_matches('\u{FEFF}').to_owned())),
            Err(error) if error.kind() == ErrorKind::NotFound => Ok(None),
            Err(error) => Err(Error::at(&path)(error)),
        }
    }

    /// A missing file reads as null.
    pub fn json(&self, file: &str) -> Result<Value> {
        let parsed = self
            .text(file)?
            .map_or(Ok(Value::Null), |text| serde_json::from_str(&text));
        parsed.map_err(|error| self.damaged(format!("{file} is not valid JSON: {error}")))
    }
}

pub(crate) fn weight_files(folder: &Folder) -> Result<Vec<String>> {
    let index = folder.json(INDEX)?;
    let Some(map) = index["weight_map"]
        .as_object()
        .filter(|_| !folder.path.join(SINGLE).exists())
    else {
        return Ok(vec![SINGLE.into()]);
    };
    let files: BTreeSet<_> = map.values().filter_map(Value::as_str).collect();
    match files
        .iter()
        .find(|file| Path::new(file).file_name() != Some(file.as_ref()))
    {
        Some(file) => Err(folder.damaged(format!("{INDEX} names {file}, outside the folder"))),
        None => Ok(files.into_iter().map(Into::into).collect()),
    }
}
