//! Finds the multimodal projector that goes with a model.

use std::path::{Path, PathBuf};

use crate::files::{children, file_name};
use crate::select::{has_type, is_gguf, is_type};
use crate::{LmStudio, Ollama, PROJECTOR};

/// The projector of a model that sees or hears, in F16 if there is a choice.
pub fn pick_projector(files: &[String]) -> Option<&str> {
    let projectors = files
        .iter()
        .filter(|f| is_gguf(f) && f.to_lowercase().contains(PROJECTOR));
    projectors
        .min_by_key(|file| !has_type(file, "F16"))
        .map(String::as_str)
}

/// The projector that goes with a model's file: one in its folder whose name has nothing that the
/// model's lacks. The folder of a split model may be one below its projector's.
pub fn projector_beside(model: &Path) -> Option<PathBuf> {
    let levels = inferna_core::shards(model).len().min(2);
    let model = std::path::absolute(model).ok()?;
    if let Some(owner) = Ollama::owner_of(&model) {
        return owner.projector();
    }
    model.ancestors().skip(1).take(levels).find_map(|folder| {
        let files: Vec<_> = children(folder)
            .iter()
            .map(|path| file_name(path).to_owned())
            .collect();
        // The files of one repository may be named in any way.
        let is_repository = |_: &&str| {
            let above = folder.parent();
            above.is_some_and(|above| above.ends_with("snapshots"))
                || LmStudio::from_env().is_repository(folder)
        };
        let named = projector_for(file_name(&model), &files);
        Some(folder.join(named.or(pick_projector(&files).filter(is_repository))?))
    })
}

fn projector_for<'a>(model: &str, files: &'a [String]) -> Option<&'a str> {
    let words = |file: &str| {
        let telling = |word: &&str| !is_type(word) && ![PROJECTOR, "model", "gguf"].contains(word);
        let lower = file.to_lowercase();
        let words = lower
            .split(['-', '.'])
            .filter(telling)
            .flat_map(|word| word.split('_'))
            .filter(telling);
        words.map(String::from).collect::<Vec<_>>()
    };
    let own = words(model);
    let suits = |file: &&String| {
        is_gguf(file)
            && file.to_lowercase().contains(PROJECTOR)
            && words(file).iter().all(|word| own.contains(word))
    };
    files
        .iter()
        .filter(suits)
        .max_by_key(|file| (words(file).len(), has_type(file, "F16")))
        .map(String::as_str)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn files(names: &str) -> Vec<String> {
        names.split_whitespace().map(Into::into).collect()
    }

    #[test]
    fn a_projector_goes_with_the_model_that_it_names() {
        let files = files(
            "mmproj-gemma-3-4b-Q8_0.gguf mmproj-gemma-3-4b-f16.gguf Qwen2.5-VL.mmproj-f16.gguf",
        );
        assert_eq!(
            projector_for("gemma-3-4b-it-Q4_K_M.gguf", &files),
            Some("mmproj-gemma-3-4b-f16.gguf")
        );
        assert_eq!(
            projector_for("qwen2.5-vl-7b.gguf", &files),
            Some("Qwen2.5-VL.mmproj-f16.gguf")
        );
        assert_eq!(projector_for("gemma-3-12b-it-Q4_K_M.gguf", &files), None);
        assert!(projector_for("any.gguf", &["mmproj-model-f16.gguf".into()]).is_some());
    }
}
