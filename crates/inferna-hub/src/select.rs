//! Chooses among a repository's GGUF files by their names.

use std::path::Path;

/// The word that marks a projector's file.
pub const PROJECTOR: &str = "mmproj";
/// What a GGUF repository gives when no type is asked for.
pub const DEFAULT_TYPE: &str = "Q4_K_M";
/// The nearest substitutes, for a repository that lacks the default.
const SUBSTITUTES: [&str; 11] = [
    "Q4_K_S",
    "Q4_K",
    "Q4_0",
    "Q5_K_M",
    "Q6_K",
    "Q8_0",
    "F16",
    "BF16",
    "MXFP4",
    "MXFP4_MOE",
    "NVFP4",
];
/// The kinds of draft head. Before a dash, at the start of a file's name, each marks one.
const DRAFT_HEADS: [&str; 4] = ["mtp", "eagle3", "dflash", "dspark"];
/// In the same way, these mark the parts of a model that speaks.
const AUDIO_PARTS: [&str; 2] = ["vocoder", "tokenizer"];
/// What comes before the number of bits in a quantized type, and in one of floats.
const QUANTIZED: [&str; 5] = ["Q", "IQ", "TQ", "MXFP", "NVFP"];
const FLOATS: [&str; 3] = ["F", "FP", "BF"];
/// Unsloth's mark on its own mixes of types, which people write as part of the type.
const DYNAMIC: &str = "UD-";

/// A type, or a file's name, as it is compared.
pub(crate) fn canonical(text: &str) -> String {
    let upper = text.to_uppercase();
    upper.replace("FP16", "F16").replace("FP32", "F32")
}

fn is_one_of(kinds: &[&str], word: &str) -> bool {
    let upper = word.to_uppercase();
    let mut rests = kinds.iter().filter_map(|kind| upper.strip_prefix(kind));
    is_word(word) && rests.any(|rest| rest.starts_with(char::is_numeric))
}

/// Whether a word looks like a type: `Q4_K_M`, `IQ2_XS`, `F16` and so on.
pub(crate) fn is_type(word: &str) -> bool {
    is_one_of(&QUANTIZED, word) || is_one_of(&FLOATS, word)
}

/// The type in a file's name, which may also follow an underscore.
fn type_of(file: &str) -> Option<String> {
    let file = canonical(file);
    let found = file.rsplit(['-', '.', '/']).find_map(|word| {
        let tails = word.match_indices('_').map(|(at, _)| &word[at + 1..]);
        std::iter::once(word)
            .chain(tails)
            .find(|tail| is_type(tail))
    })?;
    let dynamic = format!("{DYNAMIC}{found}");
    Some(match has_type(&file, &dynamic) {
        true => dynamic,
        false => found.to_owned(),
    })
}

/// `Q4_0` is not in `Q4_0_4_4`, nor `F16` in `BF16`.
pub(crate) fn has_type(file: &str, file_type: &str) -> bool {
    let file = canonical(file);
    file.match_indices(file_type).any(|(at, _)| {
        !file[..at].ends_with(char::is_alphanumeric)
            && file[at + file_type.len()..].starts_with(['-', '.', '/'])
    })
}

pub(crate) fn is_gguf(file: &str) -> bool {
    file.to_lowercase().ends_with(".gguf")
}

fn base_name(file: &str) -> &str {
    file.rsplit('/').next().unwrap_or(file)
}

/// Whether a GGUF file goes with a model, and is not one.
fn is_companion(file: &str) -> bool {
    let name = base_name(file);
    let lower = name.to_lowercase();
    let prefix = name.split_once('-').map_or("", |(prefix, _)| prefix);
    // A model that was quantized with an importance matrix often says so in its name.
    let is_matrix = lower.contains("imatrix")
        && !lower
            .split(['-', '.', '_'])
            .any(|word| is_one_of(&QUANTIZED, word));
    file.to_lowercase().contains(PROJECTOR)
        || is_matrix
        || DRAFT_HEADS.contains(&prefix)
        || AUDIO_PARTS.contains(&prefix)
}

/// Such a file is a draft head, or a model with one built in. Its name does not tell which.
fn mentions_draft_head(name: &str) -> bool {
    let is_head = |word: &str| {
        let mut rests = DRAFT_HEADS
            .iter()
            .filter_map(|head| word.strip_prefix(head));
        word == "draft" || rests.any(|version| version.chars().all(char::is_numeric))
    };
    name.to_lowercase().split(['-', '.', '_', '/']).any(is_head)
}

/// The files that may be models. Of a split model, only the first shard.
pub(crate) fn models(files: &[String]) -> impl Iterator<Item = &str> {
    files.iter().map(String::as_str).filter(|file| {
        is_gguf(file)
            && !is_companion(file)
            && inferna_core::shards(file.as_ref())[0] == Path::new(file)
    })
}

/// The models to choose among. One that may be a draft head is left out while there are others,
/// unless the type asks for it.
fn candidates<'a>(files: &'a [String], file_type: Option<&str>) -> Vec<&'a str> {
    let mut all = Vec::from_iter(models(files));
    if !file_type.is_some_and(mentions_draft_head)
        && !all.iter().all(|file| mentions_draft_head(file))
    {
        all.retain(|file| !mentions_draft_head(file));
    }
    all
}

/// The model of this type or, for `None`, the default or its nearest substitute.
pub fn pick_gguf<'a>(files: &'a [String], file_type: Option<&str>) -> Option<&'a str> {
    let all = candidates(files, file_type);
    let of_type = |wanted| {
        let matching = all.iter().copied().filter(|file| has_type(file, wanted));
        matching.min_by_key(|file| file.len())
    };
    match file_type {
        Some(file_type) => of_type(file_type),
        None => {
            let preferred = std::iter::once(DEFAULT_TYPE)
                .chain(SUBSTITUTES)
                .find_map(of_type);
            preferred.or(all.first().copied().filter(|_| all.len() == 1))
        }
    }
}

/// What to put after a name's colon to pick this file: its type, or else enough of its name's end.
/// `None` for a lone model that shows no type.
pub(crate) fn tag_of(files: &[String], file: &str) -> Option<String> {
    let file_type = type_of(file);
    if file_type.is_none() && pick_gguf(files, None) == Some(file) {
        return None;
    }
    let name = canonical(base_name(file));
    let stem = name.strip_suffix(".GGUF").unwrap_or(&name);
    let stem = stem.split("-00001-OF-").next().unwrap_or(stem);
    let tails = stem.rmatch_indices('-').map(|(at, _)| &stem[at + 1..]);
    let mut tags = file_type.as_deref().into_iter().chain(tails).chain([stem]);
    let unique = tags.find(|tag| is_word(tag) && pick_gguf(files, Some(tag)) == Some(file));
    unique.map(Into::into).or(file_type.clone())
}

/// The types on offer, or the file's name where it shows none.
pub fn gguf_types(files: &[String]) -> Vec<String> {
    let label = |file| type_of(file).unwrap_or_else(|| file.to_owned());
    let types: std::collections::BTreeSet<_> =
        candidates(files, None).into_iter().map(label).collect();
    types.into_iter().collect()
}

pub(crate) fn is_word(text: &str) -> bool {
    let allowed = |c: char| c.is_ascii_alphanumeric() || "-_.".contains(c);
    (1..=96).contains(&text.len()) && text.chars().all(allowed)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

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
        assert_eq!(crate::pick_projector(&files), Some("mmproj-F16.gguf"));
        assert_eq!(
            gguf_types(&files),
            ["BF16", "F16", "Q4_0", "Q4_0_4_4", "Q4_K_M"]
        );
    }

    #[test]
    fn a_companion_is_never_the_model() {
        for companion in [
            "eagle3-m-Q8_0.gguf",
            "dflash-m-Q4_K_M.gguf",
            "dspark/dspark-m-BF16.gguf",
            "MTP/mtp-m-Q4_K_M.gguf",
            "vocoder-m-Q4_0.gguf",
            "imatrix_unsloth.gguf",
            "m-f16.imatrix.gguf",
        ] {
            assert_eq!(pick_gguf(&files(companion), None), None, "{companion}");
            let both = files(&format!("{companion} model-MXFP4.gguf"));
            assert_eq!(pick_gguf(&both, None), Some("model-MXFP4.gguf"));
            assert_eq!(gguf_types(&both), ["MXFP4"]);
        }
        for model in [
            "m-Q4_K_M-imatrix.gguf",
            "m-MTP-Q4_K_M.gguf",
            "MTP-m-Q8_0.gguf",
        ] {
            assert_eq!(pick_gguf(&files(model), None), Some(model));
        }
    }

    #[test]
    fn what_may_be_a_draft_head_gives_way_to_a_model() {
        for head in [
            "MTP/m-Q4_K_M.gguf",
            "m-DFlash2-Q4_K_M.gguf",
            "m-draft-Q4_K_M.gguf",
        ] {
            let both = files(&format!("{head} model-Q8_0.gguf"));
            assert_eq!(pick_gguf(&both, None), Some("model-Q8_0.gguf"));
            assert_eq!(pick_gguf(&both, Some("Q4_K_M")), None);
        }
        let both = files("m-MTP-Q8_0.gguf m-Q8_0.gguf");
        assert_eq!(pick_gguf(&both, Some("MTP-Q8_0")), Some("m-MTP-Q8_0.gguf"));
    }

    #[test]
    fn types_are_named_as_their_makers_do() {
        let files = files("m-UD-Q4_K_XL.gguf m-nvfp4.gguf m_q4_0-it.gguf m.fp32.gguf");
        assert_eq!(gguf_types(&files), ["F32", "NVFP4", "Q4_0", "UD-Q4_K_XL"]);
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn each_model_has_a_tag_that_picks_it(
            names in prop::collection::btree_set(r"m(-MTP|)(-UD|)(-Q4_K_M|-BF16|-F16|-NVFP4)(-hip|)", 1..6),
        ) {
            let files = Vec::from_iter(names.iter().map(|name| format!("{name}.gguf")));
            for file in &files {
                let tag = tag_of(&files, file);
                prop_assert_eq!(pick_gguf(&files, tag.as_deref()), Some(file.as_str()));
            }
        }

        #[test]
        fn any_listing_gives_a_model_of_its_own_or_none(
            files in prop::collection::vec(r"(mtp|q4_0|ß|İ|UD|[-_./a]){0,6}\.gguf", 0..4),
        ) {
            for file in models(&files) {
                let picked = pick_gguf(&files, tag_of(&files, file).as_deref());
                prop_assert!(picked.is_none_or(|picked| !is_companion(picked)));
            }
            prop_assert_eq!(gguf_types(&files).is_empty(), models(&files).count() == 0);
        }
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
