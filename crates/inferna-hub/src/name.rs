//! Works out what a model's name refers to.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use inferna_core::{Error, Result, nearest};

use crate::repo::HUB_HOSTS;
use crate::select::{canonical, is_type, is_word};
use crate::settings::expand_home;
use crate::{Kind, LmStudio, Ollama, Repo};

const MAX_NAME_BYTES: usize = 4096;

/// Every short name with its repository and its kind, in the order of `names.toml`.
pub fn short_names() -> &'static [(String, Repo, Kind)] {
    static NAMES: LazyLock<Vec<(String, Repo, Kind)>> = LazyLock::new(|| {
        let table: toml::Table = include_str!("../names.toml").parse().expect("valid TOML");
        let mut names = Vec::new();
        for (title, section) in table {
            let kind: Kind = serde_json::from_value(title.into()).expect("a kind of model");
            for (name, id) in section.as_table().expect("a table") {
                let repo = id.as_str().and_then(Repo::new).expect("a hub id");
                names.push((name.clone(), repo, kind));
            }
        }
        names
    });
    &NAMES
}

/// Where a model is. A type, such as `Q4_K_M`, is in capitals.
#[derive(Debug, Clone, PartialEq, Eq)]
pub enum Source {
    /// A file on this machine.
    File(PathBuf),
    /// A folder on this machine, and the type asked for.
    Folder(PathBuf, Option<String>),
    /// A repository on the hub, and the type asked for.
    Hub(Repo, Option<String>),
}

impl Source {
    /// Reads a path, a hub id, a short name, or the name of a model that another program keeps. A
    /// path that exists wins.
    pub fn parse(name: &Path) -> Result<Self> {
        Self::parse_as(name, None)
    }

    /// As [`Self::parse`], but the hint for a wrong name offers only models of this kind.
    pub fn parse_as(name: &Path, kind: Option<Kind>) -> Result<Self> {
        if !(1..=MAX_NAME_BYTES).contains(&name.as_os_str().len()) {
            let reason = format!("must be a path or name of 1 to {MAX_NAME_BYTES} bytes");
            return Err(Error::argument("model", reason));
        }
        let path = expand_home(name.to_owned());
        if path.is_dir() {
            return Ok(Self::Folder(path, None));
        }
        if path.exists() {
            return Ok(Self::File(path));
        }
        let missing =
            || Error::ModelNotFound(format!("no such file or folder: {}", path.display()));
        let text = name.to_str().ok_or_else(missing)?.trim();
        if let Some((folder, tag)) = text.rsplit_once(':')
            && expand_home(folder.into()).is_dir()
            && is_word(tag)
        {
            return Ok(Self::Folder(expand_home(folder.into()), file_type(tag)));
        }
        if let Some(name) = text.strip_prefix(Ollama::PREFIX) {
            return Ollama::from_env().require(name)?.file().map(Self::File);
        }
        if let Some(name) = text.strip_prefix(LmStudio::PREFIX) {
            let (id, tag) = name.split_once(':').unwrap_or((name, "latest"));
            let folder = LmStudio::from_env().require(id)?;
            return match is_word(tag) {
                true => Ok(Self::Folder(folder, file_type(tag))),
                false => Err(missing()),
            };
        }
        let lower = text.to_lowercase();
        let is_file = [".gguf", ".bin", ".safetensors"]
            .iter()
            .any(|suffix| lower.ends_with(suffix));
        let (name, revision) = split_revision(text);
        let found = match () {
            () if is_file => Err(missing()),
            () if name.contains(['/', '\\']) => from_hub_id(&name).ok_or_else(missing),
            () => from_short_name(&name.to_lowercase(), kind),
        };
        let (repo, file_type) = match found {
            Ok(found) => found,
            Err(error) => {
                let theirs = Ollama::from_env().find(text).ok_or(error)?;
                return theirs.file().map(Self::File);
            }
        };
        let Some(revision) = revision else {
            return Ok(Self::Hub(repo, file_type));
        };
        let pinned = repo.at(revision).filter(|_| repo.revision().is_none());
        let pinned = pinned.ok_or_else(|| {
            let reason = format!("{text} must have one branch, tag or commit after its @");
            Error::argument("model", reason)
        })?;
        Ok(Self::Hub(pinned, file_type))
    }
}

/// Takes `@revision` out of a name, before or after its type.
fn split_revision(text: &str) -> (String, Option<&str>) {
    let Some((name, rest)) = text.split_once('@') else {
        return (text.to_owned(), None);
    };
    let (revision, tag) = rest.split_at(rest.find(':').unwrap_or(rest.len()));
    (format!("{name}{tag}"), Some(revision))
}

fn from_hub_id(text: &str) -> Option<(Repo, Option<String>)> {
    let address = text.strip_prefix("https://").unwrap_or(text);
    let page = HUB_HOSTS
        .iter()
        .find_map(|host| address.strip_prefix(host)?.strip_prefix('/'));
    let text = page.unwrap_or(text);
    let (id, tag) = text.split_once(':').unwrap_or((text, "latest"));
    let id = id.trim_end_matches('/');
    let repo = match page.and(id.rsplit_once("/tree/")) {
        Some((id, revision)) if id.contains('/') => {
            Repo::new(id)?.at(&revision.replace("%2F", "/"))?
        }
        _ => Repo::new(id)?,
    };
    is_word(tag).then(|| (repo, file_type(tag)))
}

fn from_short_name(name: &str, kind: Option<Kind>) -> Result<(Repo, Option<String>)> {
    let found = |wanted: &str| {
        let family = wanted.strip_suffix(":latest").unwrap_or(wanted);
        let matches = |known: &str| known == wanted || known.split(':').next() == Some(family);
        short_names()
            .iter()
            .find(|(known, ..)| matches(known))
            .map(|(_, repo, _)| repo.clone())
    };
    if let Some(repo) = found(name) {
        return Ok((repo, None));
    }
    // Ollama's tags put the type after a dash, as in `qwen3:4b-q8_0`.
    if let Some((base, tag)) = name.rsplit_once('-')
        && base.matches(':').count() == 1
        && is_type(tag)
        && let Some(repo) = found(base)
    {
        return Ok((repo, file_type(tag)));
    }
    // Straight after a family's name, a tag may also be a size that is not in the table.
    let is_a_type = |tag: &str| tag.starts_with(char::is_alphabetic) && tag.split('-').any(is_type);
    if let Some((base, tag)) = name.rsplit_once(':')
        && is_word(tag)
        && (base.contains(':') || is_a_type(tag))
        && let Some(repo) = found(base)
    {
        return Ok((repo, file_type(tag)));
    }
    Err(Error::ModelNotFound(format!(
        "no file or model is named {name}; {}",
        advice(name, kind)
    )))
}

/// What to try in place of a name that is not known.
fn advice(name: &str, kind: Option<Kind>) -> String {
    let known: Vec<&str> = short_names()
        .iter()
        .filter(|entry| kind.is_none_or(|kind| kind == entry.2))
        .map(|entry| entry.0.as_str())
        .collect();
    // Other programs say `tiny` for `whisper:tiny`.
    let holds_it = |known: &&str| name.len() > 3 && known.contains(name);
    let mut near: Vec<&str> = known.iter().copied().filter(holds_it).take(3).collect();
    if near.is_empty() {
        near = nearest(name, known.iter().copied());
    }
    if !near.is_empty() {
        return format!("did you mean {}?", near.join(" or "));
    }
    match known.first() {
        Some(first) => {
            format!(
                "give a path, a Hugging Face id such as owner/name, or a short name such as {first}"
            )
        }
        None => {
            "give a path, a Hugging Face id, or a Piper voice such as en_US-ljspeech-medium".into()
        }
    }
}

fn file_type(tag: &str) -> Option<String> {
    Some(canonical(tag)).filter(|tag| tag != "LATEST")
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    fn parse(name: &str) -> Result<Source> {
        Source::parse(Path::new(name))
    }

    fn hub(id: &str, file_type: Option<&str>) -> Result<Source> {
        let (id, revision) = id.split_once('@').unwrap_or((id, "main"));
        let repo = Repo::new(id).unwrap().at(revision).unwrap();
        Ok(Source::Hub(repo, file_type.map(Into::into)))
    }

    #[test]
    fn names_are_read_as_people_type_them() {
        let small = "HuggingFaceTB/SmolLM2-135M-Instruct";
        assert_eq!(parse("smollm2:135m"), hub(small, None));
        assert_eq!(parse(" SmolLM2:135M:fp16\n"), hub(small, Some("F16")));
        assert_eq!(parse("qwen3:latest"), parse("qwen3:4b"));
        assert_eq!(parse("qwen3:q8_0"), hub("Qwen/Qwen3-4B-GGUF", Some("Q8_0")));
        assert_eq!(parse("a/b-GGUF:latest"), hub("a/b-GGUF", None));
        assert_eq!(parse("hf.co/a/b:q4_k_m"), hub("a/b", Some("Q4_K_M")));
        assert_eq!(parse("https://huggingface.co/a/b/"), hub("a/b", None));
        assert_eq!(
            parse("src:F16"),
            Ok(Source::Folder("src".into(), Some("F16".into())))
        );
    }

    #[test]
    fn a_type_is_kept_as_files_spell_it() {
        let small = "unsloth/Qwen3-0.6B-GGUF";
        for tag in ["NVFP4", "MXFP4_MOE", "UD-Q4_K_XL", "FP8", "I1-IQ3_M"] {
            assert_eq!(parse(&format!("a/b:{tag}")), hub("a/b", Some(tag)));
            assert_eq!(parse(&format!("qwen3:0.6b:{tag}")), hub(small, Some(tag)));
            assert_eq!(
                parse(&format!("qwen3:{tag}")),
                hub("Qwen/Qwen3-4B-GGUF", Some(tag))
            );
        }
        assert_eq!(parse("qwen3:0.6b-q8_0"), hub(small, Some("Q8_0")));
        assert!(parse("qwen3:5b-q8_0").is_err());
    }

    #[test]
    fn a_revision_goes_before_or_after_the_type() {
        for name in [
            "a/b@refs/pr/1:q8_0",
            "a/b:q8_0@refs/pr/1",
            "https://huggingface.co/a/b/tree/refs%2Fpr%2F1:q8_0",
        ] {
            assert_eq!(parse(name), hub("a/b@refs/pr/1", Some("Q8_0")));
        }
        assert_eq!(parse("Qwen3:4B@V1"), hub("Qwen/Qwen3-4B-GGUF@V1", None));
        assert_eq!(parse("a/b@main"), parse("a/b"));
        for name in ["a/b@", "a/b@../x", "a/b@x@y", "hf.co/a/b/tree/x@y"] {
            assert!(parse(name).unwrap_err().to_string().contains("after its @"));
        }
    }

    #[test]
    fn every_short_name_can_be_typed() {
        for (name, repo, _) in short_names() {
            assert_eq!(parse(name), Ok(Source::Hub(repo.clone(), None)), "{name}");
        }
    }

    #[test]
    fn a_wrong_name_says_what_was_looked_for() {
        let error = |name| parse(name).unwrap_err().to_string();
        assert!(error("lama3.2:1b").contains("did you mean llama3.2:1b"));
        assert!(error("qwen3:5b").contains("qwen3:4b"));
        assert!(error("zzz").contains("owner/name"));
        for path in ["models/llama.gguf", "./model", "/no/such", "a/b/c"] {
            assert_eq!(error(path), format!("no such file or folder: {path}"));
        }
    }

    #[test]
    fn a_hint_offers_only_models_of_the_right_kind() {
        let error = |name: &str, kind| {
            let found = Source::parse_as(Path::new(name), Some(kind));
            found.unwrap_err().to_string()
        };
        assert!(error("turbo", Kind::Image).contains("mean sd-turbo or sdxl-turbo"));
        assert!(error("amy", Kind::Voice).contains("Piper"));
        assert!(error("minilm", Kind::Reranking).ends_with("mean ms-marco-minilm:22m?"));
        assert!(error("tiny", Kind::Transcription).ends_with("mean whisper:tiny?"));
        assert!(!error("wisper", Kind::Text).contains("whisper"));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_hub_name_is_always_safe_in_a_path(name in r"(hf\.co/|a/b|qwen3|)(/tree/|%2F|q8_0|\.\.|[ab/:@?%é .-]){0,6}") {
            if let Ok(Source::Hub(repo, file_type)) = parse(&name) {
                prop_assert_eq!(repo.id().split('/').count(), 2);
                let text = repo.to_string();
                prop_assert!(text.split(['/', '@']).all(|part| is_word(part) && !part.starts_with('.')));
                prop_assert!(file_type.is_none_or(|tag| is_word(&tag)));
                prop_assert_eq!(parse(&text), Ok(Source::Hub(repo, None)));
            }
        }
    }
}
