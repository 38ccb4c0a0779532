//! Works out what a model's name refers to.

use std::fmt;
use std::path::{Path, PathBuf};
use std::sync::LazyLock;

use inferna_core::{Error, Result, nearest};

use crate::select::is_word;
use crate::settings::expand_home;

const MAX_NAME_BYTES: usize = 4096;
const HUB_PREFIXES: [&str; 4] = [
    "https://huggingface.co/",
    "https://hf.co/",
    "huggingface.co/",
    "hf.co/",
];

/// Every short name with its repository, in the order of `names.toml`.
pub fn short_names() -> &'static [(String, Repo)] {
    static NAMES: LazyLock<Vec<(String, Repo)>> = LazyLock::new(|| {
        let table: toml::Table = include_str!("../names.toml").parse().expect("valid TOML");
        let repo = |id: toml::Value| id.as_str().and_then(Repo::new).expect("a hub id");
        table
            .into_iter()
            .map(|(name, id)| (name, repo(id)))
            .collect()
    });
    &NAMES
}

/// A valid hub id, `owner/name`, which is safe in a URL and as part of a file name.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Repo(String);

impl Repo {
    pub(crate) fn new(id: &str) -> Option<Self> {
        let (owner, name) = id.split_once('/')?;
        let valid = |part: &str| {
            is_word(part) && !part.starts_with('.') && !part.contains("--") && !part.contains("..")
        };
        let is_host = HUB_PREFIXES.iter().any(|prefix| id.starts_with(prefix));
        (valid(owner) && valid(name) && !is_host).then(|| Self(id.to_owned()))
    }
}

impl fmt::Display for Repo {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        self.0.fmt(f)
    }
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
    /// Reads a path, a hub id or a short name. A path that exists wins.
    pub fn parse(name: &Path) -> Result<Self> {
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
        let lower = text.to_lowercase();
        if [".gguf", ".bin", ".safetensors"]
            .iter()
            .any(|suffix| lower.ends_with(suffix))
        {
            return Err(missing());
        }
        if !text.contains(['/', '\\']) {
            return Self::from_short_name(&lower);
        }
        let text = HUB_PREFIXES
            .iter()
            .find_map(|prefix| text.strip_prefix(prefix))
            .unwrap_or(text);
        let (id, tag) = text.split_once(':').unwrap_or((text, "latest"));
        let repo = Repo::new(id.trim_end_matches('/')).filter(|_| is_word(tag));
        Ok(Self::Hub(repo.ok_or_else(missing)?, file_type(tag)))
    }

    fn from_short_name(name: &str) -> Result<Self> {
        let found = |wanted: &str| {
            let family = wanted.strip_suffix(":latest").unwrap_or(wanted);
            let matches = |known: &str| known == wanted || known.split(':').next() == Some(family);
            short_names()
                .iter()
                .find(|(known, _)| matches(known))
                .map(|(_, repo)| repo.clone())
        };
        if let Some(repo) = found(name) {
            return Ok(Self::Hub(repo, None));
        }
        if let Some((base, tag)) = name.rsplit_once(':')
            && crate::select::is_type(tag)
            && let Some(repo) = found(base)
        {
            return Ok(Self::Hub(repo, file_type(tag)));
        }
        let near = nearest(name, short_names().iter().map(|(known, _)| known.as_str()));
        let advice = match near.is_empty() {
            true => "give a path, a Hugging Face id such as owner/name, or a short name such as \
                     smollm2:360m"
                .to_owned(),
            false => format!("did you mean {}?", near.join(" or ")),
        };
        Err(Error::ModelNotFound(format!(
            "no file or model is named {name}; {advice}"
        )))
    }
}

fn file_type(tag: &str) -> Option<String> {
    Some(tag.to_uppercase().replace("FP", "F").replace("MXF", "MXFP")).filter(|tag| tag != "LATEST")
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
        Ok(Source::Hub(Repo(id.into()), file_type.map(Into::into)))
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
    fn a_wrong_name_says_what_was_looked_for() {
        let error = |name| parse(name).unwrap_err().to_string();
        assert!(error("lama3.2:1b").contains("did you mean llama3.2:1b"));
        assert!(error("qwen3:5b").contains("qwen3:4b"));
        assert!(error("zzz").contains("owner/name"));
        for path in ["models/llama.gguf", "./model", "/no/such", "a/b/c"] {
            assert_eq!(error(path), format!("no such file or folder: {path}"));
        }
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_hub_name_is_always_safe_in_a_path(name in r"(hf\.co/|qwen3|q8_0|\.\.|[ab/:?%é -]){0,8}") {
            if let Ok(Source::Hub(repo, file_type)) = parse(&name) {
                prop_assert_eq!(repo.0.split('/').filter(|part| is_word(part)).count(), 2);
                prop_assert!(!repo.0.contains("..") && file_type.is_none_or(|tag| is_word(&tag)));
                prop_assert_eq!(parse(&repo.0), Ok(Source::Hub(repo.clone(), None)));
            }
        }
    }
}
