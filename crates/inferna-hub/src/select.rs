//! Chooses among a repository's GGUF files by their names.

use std::path::{Path, PathBuf};

use crate::files::{children, file_name};

/// The word that marks a projector's file.
pub const PROJECTOR: &str = "mmproj";
/// What a GGUF repository gives when no type is asked for.
pub const DEFAULT_TYPE: &str = "Q4_K_M";
/// The nearest substitutes, for a repository that lacks the default.
const SUBSTITUTES: [&str; 8] = [
    "Q4_K_S", "Q4_K", "Q4_0", "Q5_K_M", "Q6_K", "Q8_0", "F16", "BF16",
];
/// Words in the names of GGUF files that go with a model and are not one.
const COMPANIONS: [&str; 3] = [PROJECTOR, "imatrix.gguf", "mtp-"];

/// Whether a word looks like a type: `Q4_K_M`, `IQ2_XS`, `F16` and so on.
pub(crate) fn is_type(word: &str) -> bool {
    let upper = word.to_uppercase();
    let bits = |prefix| {
        upper
            .strip_prefix(prefix)
            .is_some_and(|s| s.starts_with(char::is_numeric))
    };
    is_word(word)
        && ["Q", "IQ", "TQ", "F", "FP", "BF", "MXFP"]
            .into_iter()
            .any(bits)
}

/// The type in a file's name.
pub(crate) fn type_of(file: &str) -> Option<String> {
    let word = file.rsplit(['-', '.', '/']).find(|word| is_type(word))?;
    Some(word.to_uppercase().replace("FP16", "F16"))
}

/// `Q4_0` is not in `Q4_0_4_4`, nor `F16` in `BF16`.
pub(crate) fn has_type(file: &str, file_type: &str) -> bool {
    let file = file.to_uppercase().replace("FP16", "F16");
    file.match_indices(file_type).any(|(at, _)| {
        !file[..at].ends_with(char::is_alphanumeric)
            && file[at + file_type.len()..].starts_with(['-', '.', '/'])
    })
}

fn is_gguf(file: &str) -> bool {
    file.to_lowercase().ends_with(".gguf")
}

/// The files that are models. Of a split model, only the first shard.
pub(crate) fn models(files: &[String]) -> impl Iterator<Item = &str> {
    files.iter().map(String::as_str).filter(|file| {
        let lower = file.to_lowercase();
        let later_shard = inferna_core::shards(file.as_ref())[0] != Path::new(file);
        is_gguf(file) && !later_shard && !COMPANIONS.iter().any(|word| lower.contains(word))
    })
}

/// The model of this type or, for `None`, the default or its nearest substitute.
pub fn pick_gguf<'a>(files: &'a [String], file_type: Option<&str>) -> Option<&'a str> {
    let of_type = |wanted| {
        models(files)
            .filter(|f| has_type(f, wanted))
            .min_by_key(|f| f.len())
    };
    match file_type {
        Some(file_type) => of_type(file_type),
        None => {
            let preferred = std::iter::once(DEFAULT_TYPE)
                .chain(SUBSTITUTES)
                .find_map(of_type);
            preferred.or_else(|| models(files).next().filter(|_| models(files).count() == 1))
        }
    }
}

/// The types on offer, or the file's name where it shows none.
pub fn gguf_types(files: &[String]) -> Vec<String> {
    let label = |file| type_of(file).unwrap_or_else(|| file.to_owned());
    let types: std::collections::BTreeSet<_> = models(files).map(label).collect();
    types.into_iter().collect()
}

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
    model.ancestors().skip(1).take(levels).find_map(|folder| {
        let files: Vec<_> = children(folder)
            .iter()
            .map(|path| file_name(path).to_owned())
            .collect();
        // A snapshot of the hub's cache is one repository, whose files may be named in any way.
        let snapshot = folder
            .parent()
            .is_some_and(|parent| parent.ends_with("snapshots"));
        let named = projector_for(file_name(&model), &files);
        Some(folder.join(named.or(pick_projector(&files).filter(|_| snapshot))?))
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

pub(crate) fn is_word(text: &str) -> bool {
    let allowed = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    (1..=96).contains(&text.len()) && text.chars().all(allowed)
}

#[cfg(test)]
mod tests {
    use super::*;

    fn files(names: &str) -> Vec<String> {
        names.split_whitespace().map(Into::into).collect()
    }

    #[test]
    fn a_type_matches_only_as_a_whole_word() {
        let files = files(
            "mmproj-BF16.gguf mmproj-F16.gguf m-BF16.gguf m-fp16.gguf m-Q4_0_4_4.gguf m.q4_0.gguf \
             Q4_K_M/m-Q4_K_M-00002-of-00002.gguf Q4_K_M/m-Q4_K_M-00001-of-00002.gguf README.md",
        );
        assert_eq!(pick_gguf(&files, Some("F16")), Some("m-fp16.gguf"));
        assert_eq!(pick_gguf(&files, Some("Q4_0")), Some("m.q4_0.gguf"));
        assert_eq!(pick_gguf(&files, Some("Q4_K")), None);
        assert_eq!(
            pick_gguf(&files, None),
            Some("Q4_K_M/m-Q4_K_M-00001-of-00002.gguf")
        );
        assert_eq!(pick_projector(&files), Some("mmproj-F16.gguf"));
        assert_eq!(
            gguf_types(&files),
            ["BF16", "F16", "Q4_0", "Q4_0_4_4", "Q4_K_M"]
        );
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

    #[test]
    fn the_default_has_substitutes() {
        assert_eq!(
            pick_gguf(&files("m-F16.gguf m-Q8_0.gguf"), None),
            Some("m-Q8_0.gguf")
        );
        assert_eq!(pick_gguf(&files("model.gguf"), None), Some("model.gguf"));
        assert_eq!(pick_gguf(&files("a.gguf b.gguf"), None), None);
    }
}
