//! Chooses among a repository's GGUF files by their names.

/// What a GGUF repository gives when no type is asked for.
pub const DEFAULT_TYPE: &str = "Q4_K_M";
/// The nearest substitutes, for a repository that lacks the default.
const SUBSTITUTES: [&str; 8] = [
    "Q4_K_S", "Q4_K", "Q4_0", "Q5_K_M", "Q6_K", "Q8_0", "F16", "BF16",
];
/// Words in the names of GGUF files that go with a model and are not one.
const COMPANIONS: [&str; 3] = ["mmproj", "imatrix.gguf", "mtp-"];

/// Whether a word looks like a type: `Q4_K_M`, `IQ2_XS`, `F16` and so on.
pub(crate) fn is_type(word: &str) -> bool {
    let upper = word.to_uppercase();
    let bits = |prefix| {
        upper
            .strip_prefix(prefix)
            .is_some_and(|s| s.starts_with(char::is_numeric))
    };
    crate::name::is_word(word)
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
        let later_shard = inferna_core::shards(file.as_ref())[0].as_os_str() != *file;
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
        .filter(|f| is_gguf(f) && f.to_lowercase().contains("mmproj"));
    projectors
        .min_by_key(|file| !has_type(file, "F16"))
        .map(String::as_str)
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
    fn the_default_has_substitutes() {
        assert_eq!(
            pick_gguf(&files("m-F16.gguf m-Q8_0.gguf"), None),
            Some("m-Q8_0.gguf")
        );
        assert_eq!(pick_gguf(&files("model.gguf"), None), Some("model.gguf"));
        assert_eq!(pick_gguf(&files("a.gguf b.gguf"), None), None);
    }
}
