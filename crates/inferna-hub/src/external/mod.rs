//! Models that other programs have downloaded. Their folders are only ever read.

mod lm_studio;
mod ollama;

use inferna_core::{Error, nearest};

pub use self::lm_studio::LmStudio;
pub use self::ollama::{Ollama, OllamaModel};
use crate::CachedModel;

/// Every whole GGUF model that Ollama or LM Studio keeps.
pub fn external_models() -> Vec<CachedModel> {
    [Ollama::from_env().list(), LmStudio::from_env().list()].concat()
}

fn not_found(program: &str, name: &str, known: &[CachedModel]) -> Error {
    let near = nearest(name, known.iter().map(|model| model.name.as_str()));
    let advice = match near.is_empty() {
        true => "`inferna list` shows what it has".to_owned(),
        false => format!("did you mean {}?", near.join(" or ")),
    };
    Error::ModelNotFound(format!(
        "{name} is not among {program}'s models here; {advice}"
    ))
}
