//! Ollama's models, which it keeps as a container registry would.
//!
//! ```text
//! manifests/HOST/NAMESPACE/MODEL/TAG    JSON that lists the model's layers
//! blobs/sha256-DIGEST                   a layer, such as a GGUF file
//! ```

use std::fs::{self, File};
use std::io::{BufReader, Read};
use std::path::{Path, PathBuf};

use inferna_core::{Error, Result};
use serde::Deserialize;

use crate::files::{file_name, files_in};
use crate::repo::HUB_HOSTS;
use crate::settings::{expand_home, path};
use crate::{CachedModel, DEFAULT_TYPE, Repo};

/// The user's own folder, and those of the services that Linux packages install.
const FOLDERS: [&str; 5] = [
    "~/.ollama/models",
    "/usr/share/ollama/.ollama/models",
    "/var/lib/ollama/.ollama/models",
    "/var/lib/ollama/models",
    "/var/lib/ollama",
];
const MEDIA_TYPE: &str = "application/vnd.ollama.image.";
const MAX_MANIFEST_BYTES: u64 = 1 << 20;

/// Ollama's folders of models.
#[derive(Debug, Clone)]
pub struct Ollama(Vec<PathBuf>);

/// One of Ollama's models whose weights are a whole GGUF file.
#[derive(Debug, Clone)]
pub struct OllamaModel {
    /// As `ollama list` gives it.
    name: String,
    weights: PathBuf,
    /// The kind and the blob of each layer.
    layers: Vec<(String, PathBuf)>,
}

#[derive(Deserialize)]
struct Manifest {
    layers: Vec<Layer>,
}

#[derive(Deserialize)]
#[serde(rename_all = "camelCase")]
struct Layer {
    media_type: String,
    digest: String,
    size: u64,
}

impl Ollama {
    /// What the names of its models start with.
    pub const PREFIX: &str = "ollama:";

    /// `OLLAMA_MODELS`, or else the usual folders. They need not exist.
    pub fn from_env() -> Self {
        let usual = || FOLDERS.map(|folder| expand_home(folder.into())).into();
        Self(path("OLLAMA_MODELS").map_or_else(usual, |folder| vec![folder]))
    }

    /// The model that Ollama knows by this name.
    pub fn find(&self, name: &str) -> Option<OllamaModel> {
        let has_tag = name.rsplit('/').next().is_some_and(|end| end.contains(':'));
        let tagged = format!("{name}{}", if has_tag { "" } else { ":latest" });
        let mut all = self.models().into_iter();
        all.find(|model| model.name.eq_ignore_ascii_case(shortened(&tagged)))
    }

    /// What it has pulled from a repository's main branch, in this type or the default.
    pub fn copy_of(&self, repo: &Repo, file_type: Option<&str>) -> Option<OllamaModel> {
        let tags = file_type.map_or(vec![DEFAULT_TYPE, "latest"], |tag| vec![tag]);
        let in_type = |tag| {
            let mut names = HUB_HOSTS.iter().map(|host| format!("{host}/{repo}:{tag}"));
            names.find_map(|name| self.find(&name))
        };
        tags.into_iter().find_map(in_type)
    }

    pub(crate) fn require(&self, name: &str) -> Result<OllamaModel> {
        let missing = || super::not_found("Ollama", &[Self::PREFIX, name].concat(), &self.list());
        self.find(name).ok_or_else(missing)
    }

    /// The model whose weights are this blob. Of several, one that has a projector.
    pub(crate) fn owner_of(blob: &Path) -> Option<OllamaModel> {
        let folder = blob.parent().filter(|folder| folder.ends_with("blobs"));
        let folder = folder.filter(|_| file_name(blob).starts_with("sha256-"))?;
        let all = Self(vec![folder.parent()?.to_owned()]).models().into_iter();
        all.filter(|model| model.weights == blob)
            .max_by_key(|model| model.projector().is_some())
    }

    pub(super) fn list(&self) -> Vec<CachedModel> {
        let listed = |model: OllamaModel| {
            CachedModel::new(&[Self::PREFIX, &model.name].concat(), None, model.weights)
        };
        self.models().into_iter().filter_map(listed).collect()
    }

    fn models(&self) -> Vec<OllamaModel> {
        let in_folder = |folder: &PathBuf| {
            let manifests = files_in(&folder.join("manifests"), 3);
            Vec::from_iter(
                manifests
                    .iter()
                    .filter_map(|file| OllamaModel::read(folder, file)),
            )
        };
        self.0.iter().flat_map(in_folder).collect()
    }
}

/// Ollama leaves its own registry and namespace out of a name.
fn shortened(name: &str) -> &str {
    let name = name.strip_prefix("registry.ollama.ai/").unwrap_or(name);
    name.strip_prefix("library/").unwrap_or(name)
}

impl OllamaModel {
    fn read(folder: &Path, manifest: &str) -> Option<Self> {
        let (model, tag) = manifest.rsplit_once('/')?;
        let file = File::open(folder.join("manifests").join(manifest)).ok()?;
        let text = BufReader::new(file).take(MAX_MANIFEST_BYTES);
        let manifest: Manifest = serde_json::from_reader(text).ok()?;
        let mut layers = Vec::new();
        for layer in manifest.layers {
            let digest = layer.digest.strip_prefix("sha256:")?;
            let blob = folder.join("blobs").join(format!("sha256-{digest}"));
            let kind = layer.media_type.trim_start_matches(MEDIA_TYPE);
            let is_whole = || fs::metadata(&blob).is_ok_and(|found| found.len() == layer.size);
            let is_needed = ["model", "projector"].contains(&kind);
            if !digest.bytes().all(|byte| byte.is_ascii_hexdigit()) || (is_needed && !is_whole()) {
                return None;
            }
            layers.push((kind.to_owned(), blob));
        }
        Some(Self {
            name: shortened(&format!("{model}:{tag}")).to_owned(),
            weights: layers.iter().find(|(kind, _)| kind == "model")?.1.clone(),
            layers,
        })
    }

    fn layer(&self, wanted: &str) -> Option<&PathBuf> {
        let mut layers = self.layers.iter();
        layers.find_map(|(kind, blob)| (kind == wanted).then_some(blob))
    }

    pub(crate) fn projector(&self) -> Option<PathBuf> {
        self.layer("projector").cloned()
    }

    /// Its GGUF file, unless that alone would be another model.
    pub fn weights(&self) -> Result<&Path> {
        match self.layer("adapter") {
            None => Ok(&self.weights),
            Some(adapter) => Err(Error::InvalidModel(format!(
                "Ollama's {} is a model with an adapter; load {} with lora={}",
                self.name,
                self.weights.display(),
                adapter.display()
            ))),
        }
    }

    /// As `weights`, with a warning if its Modelfile puts words in the prompt.
    pub fn file(&self) -> Result<PathBuf> {
        let weights = self.weights()?;
        if let Some(text) = self.layer("system").or(self.layer("messages")) {
            let (name, text) = (&self.name, text.display());
            tracing::warn!("Ollama starts {name}'s prompts with {text}, and inferna does not");
        }
        Ok(weights.to_owned())
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), cases: 64, ..Default::default() })]

        #[test]
        fn a_manifest_leads_only_to_a_whole_blob(
            digest in r"(sha256:){0,1}(ab|ab/\.\./\.\./secret|/|\.\.)",
            size in 3..5u64,
            cut in 0..2usize,
        ) {
            let folder = tempfile::tempdir().unwrap();
            let write = |file: &str, text: &str| {
                let path = folder.path().join(file);
                fs::create_dir_all(path.parent().unwrap()).unwrap();
                fs::write(path, text).unwrap();
            };
            let layer = serde_json::json!({"mediaType": format!("{MEDIA_TYPE}model"), "digest": digest, "size": size});
            let manifest = serde_json::json!({"layers": [layer]}).to_string();
            write("manifests/registry.ollama.ai/library/m/latest", &manifest[..manifest.len() - cut]);
            write("blobs/sha256-ab", "GGUF");
            write("secret", "GGUF");
            let found = Ollama(vec![folder.path().into()]).find("M");
            let is_sound = (digest.as_str(), size, cut) == ("sha256:ab", 4, 0);
            let expected = is_sound.then(|| folder.path().join("blobs/sha256-ab"));
            prop_assert_eq!(found.map(|model| model.weights), expected);
        }
    }
}
