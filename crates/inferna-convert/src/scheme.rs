//! Which of llama.cpp's tokenizers does what a `tokenizer.json` says.

use serde_json::Value;

const CONTRACTIONS: &str = "(?i:'s|'t|'re|'ve|'m|'ll|'d)";
const SPACES: &str = r"|\s*[\r\n]+|\s+(?!\S)|\s+";

pub(crate) enum Scheme {
    /// Byte-level BPE, with llama.cpp's name for its pre-tokenizer.
    ByteLevel(&'static str),
    /// BPE over characters, with `▁` for a space, and bytes for the characters that it lacks.
    SentencePiece(Space),
    Unigram,
}

/// Where SentencePiece puts a space.
#[derive(Clone, Copy, PartialEq)]
pub(crate) enum Space {
    Never,
    /// Before the text, unless it starts with one.
    First,
    /// Before the text, and after each special token.
    Always,
}

/// The steps of a normalizer or pre-tokenizer, which may be a sequence or just one.
pub(crate) fn steps<'a>(value: &'a Value, list: &str) -> &'a [Value] {
    value[list]
        .as_array()
        .map_or(std::slice::from_ref(value), Vec::as_slice)
}

impl Scheme {
    pub fn of(json: &Value) -> Option<Self> {
        let (model, splitters) = (
            &json["model"],
            steps(&json["pre_tokenizer"], "pretokenizers"),
        );
        // The oldest files do not name their model's type.
        if model["vocab"].is_array() {
            return Some(Self::Unigram);
        }
        model["merges"].as_array()?;
        if model["byte_fallback"] == true {
            let space =
                |step: &Value| match (step["type"].as_str()?, step["prepend_scheme"].as_str()) {
                    ("Metaspace", Some("never")) => None,
                    ("Metaspace", _) if step["add_prefix_space"] == false => None,
                    ("Metaspace", Some("first")) => Some(Space::First),
                    ("Metaspace" | "Prepend", _) => Some(Space::Always),
                    _ => None,
                };
            let mut all = steps(&json["normalizer"], "normalizers")
                .iter()
                .chain(splitters);
            return Some(Self::SentencePiece(
                all.find_map(space).unwrap_or(Space::Never),
            ));
        }
        let (bytes, before) = splitters
            .split_last()
            .filter(|(last, _)| last["type"] == "ByteLevel")?;
        Some(Self::ByteLevel(
            match (before, bytes["use_regex"] != false) {
                ([], true) => "gpt-2",
                ([digits], true) if digits["individual_digits"] == true => "smollm",
                ([split], false) => splitter(
                    split["pattern"]["Regex"].as_str()?,
                    model["ignore_merges"] == true,
                )?,
                _ => return None,
            },
        ))
    }
}

/// llama.cpp's name for the pattern that splits a text into words. With `whole_words`, a word that
/// is in the vocabulary is one token, whatever the merges would make of it.
fn splitter(pattern: &str, whole_words: bool) -> Option<&'static str> {
    let lead = r"[^\r\n\p{L}\p{N}]?";
    let plain = |letters: &str, digits: &str, word: &str| {
        format!(r"{CONTRACTIONS}|{lead}{letters}+|{digits}| ?[^\s{word}\p{{N}}]+[\r\n]*{SPACES}")
    };
    let (upper, lower) = (
        r"[\p{Lu}\p{Lt}\p{Lm}\p{Lo}\p{M}]",
        r"[\p{Ll}\p{Lm}\p{Lo}\p{M}]",
    );
    let cased = |ending: &str, digits: &str| {
        let words = format!("{lead}{upper}*{lower}+{ending}|{lead}{upper}+{lower}*{ending}");
        format!(r"{words}|{digits}| ?[^\s\p{{L}}\p{{N}}]+[\r\n/]*{SPACES}")
    };
    let (one, three) = (r"\p{N}", r"\p{N}{1,3}");
    let known = [
        (
            plain(r"\p{L}", three, r"\p{L}"),
            if whole_words { "llama-bpe" } else { "dbrx" },
        ),
        (plain(r"\p{L}", one, r"\p{L}"), "qwen2"),
        (plain(r"[\p{L}\p{M}]", one, r"\p{L}\p{M}"), "qwen35"),
        (cased("", one), "tekken"),
        (cased(&format!("{CONTRACTIONS}?"), three), "gpt-4o"),
    ];
    let mut known = known.into_iter();
    known.find(|(own, _)| own == pattern).map(|(_, name)| name)
}
