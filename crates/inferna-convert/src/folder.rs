//! The files of a Hugging Face model folder.

use std::collections::BTreeSet;
use std::fmt::Display;
use std::io::ErrorKind;
use std::path::{Path, PathBuf};

use inferna_core::{Error, Result};
use serde_json::Value;

pub(crate) const MODULES: &str = "modules.json";
pub(crate) const SINGLE: &str = "model.safetensors";
/// Where the chat templates are that have names, such as `tool_use`.
pub(crate) const MORE_TEMPLATES: &str = "additional_chat_templates/";
const INDEX: &str = "model.safetensors.index.json";

const DESCRIPTION_FILES: [&str; 13] = [
    "config.json",
    "generation_config.json",
    "tokenizer.json",
    "vocab.json",
    "tokenizer_config.json",
    "special_tokens_map.json",
    "chat_template.jinja",
    "chat_template.json",
    "preprocessor_config.json",
    MODULES,
    "config_sentence_transformers.json",
    "sentence_bert_config.json",
    INDEX,
];

/// Whether this is one of the small files that describe a model.
pub fn is_description(file: &str) -> bool {
    let in_module = file
        .strip_suffix("/config.json")
        .is_some_and(is_module_folder);
    let is_template = file.starts_with(MORE_TEMPLATES) && file.ends_with(".jinja");
    DESCRIPTION_FILES.contains(&file) || in_module || is_template
}

/// sentence-transformers keeps each module in a folder such as `1_Pooling`.
pub(crate) fn is_module_folder(path: &str) -> bool {
    path.starts_with(|c: char| c.is_ascii_digit())
        && path.chars().all(|c| c.is_ascii_alphanumeric() || c == '_')
}

/// Whether these files include safetensors weights.
pub fn has_weights(files: &[String]) -> bool {
    files.iter().any(|file| file == SINGLE || file == INDEX)
}

pub(crate) struct Folder {
    pub path: PathBuf,
    name: String,
    /// What to do about a model that cannot be converted.
    advice: &'static str,
}

impl Folder {
    pub fn new(path: &Path, name: &str) -> Self {
        Self {
            path: path.to_owned(),
            name: name.to_owned(),
            advice: "use a GGUF repository of this model instead",
        }
    }

    pub fn with_advice(self, advice: &'static str) -> Self {
        Self { advice, ..self }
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
        self.damaged(format!("{what}; {}", self.advice))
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
