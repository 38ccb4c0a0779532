//! Reads a GGUF file's metadata without its weights.

use std::io::{Read, Seek, SeekFrom};
use std::path::{Path, PathBuf};

use inferna_core::{Error, Result, shards};
use serde_json::{Map, Value, json};
use sha2::{Digest, Sha256};

use crate::signature::invalid;
use crate::{Gguf, TensorInfo};

/// The `pooling_type` of a reranker.
const RANK: u64 = 4;
/// How much of each tensor goes into a fingerprint. Training changes a tensor throughout.
const SAMPLE_BYTES: u64 = 4096;

/// The key of the usual chat template. Any other has its name after this and a dot.
pub const TEMPLATE_KEY: &str = "tokenizer.chat_template";
/// The key of a reranker's prompt.
pub const RERANK_TEMPLATE_KEY: &str = "tokenizer.chat_template.rerank";
/// The key of an encoder's `tokenizer.json`, which has megabytes.
pub const TOKENIZER_KEY: &str = "inferna.embedding.tokenizer";

/// What a GGUF model says about itself.
#[derive(Debug, Clone)]
pub struct Header {
    /// The file, or the first of its shards.
    pub path: PathBuf,
    /// Every key. An array, and the text of [`TOKENIZER_KEY`], is given as `{"length": n}`.
    pub metadata: Map<String, Value>,
    /// The tensors, each with the index of its shard.
    pub tensors: Vec<(usize, TensorInfo)>,
    /// The number of weights, in all shards.
    pub parameters: u64,
    /// The size of all shards.
    pub bytes: u64,
}

impl Header {
    /// Reads a model's header, and checks that all its shards are there and whole.
    pub fn read(path: &Path) -> Result<Self> {
        let shards = shards(path);
        let mut header = Self::read_one(&shards[0])?;
        for (index, shard) in shards.iter().enumerate().skip(1) {
            let part = Self::read_one(shard)?;
            header
                .tensors
                .extend(part.tensors.into_iter().map(|(_, tensor)| (index, tensor)));
            header.parameters += part.parameters;
            header.bytes += part.bytes;
        }
        Ok(header)
    }

    fn read_one(path: &Path) -> Result<Self> {
        let file = Gguf::open(path)?;
        let mut metadata = file.metadata(false);
        if let Some(tokenizer) = metadata.get_mut(TOKENIZER_KEY) {
            *tokenizer = json!({"length": tokenizer.as_str().map(str::len)});
        }
        let tensors = file.tensors();
        // ggml asserts on this while it computes, where an assertion cannot be caught.
        let mut epsilons = metadata.iter().filter(|(key, _)| key.ends_with("_epsilon"));
        if let Some((key, _)) = epsilons.find(|(_, value)| value.as_f64().is_none_or(|x| x < 0.0)) {
            return Err(invalid(
                path,
                &format!("is damaged: {key} is not a positive number"),
            ));
        }
        Ok(Self {
            path: path.to_owned(),
            metadata,
            parameters: tensors
                .iter()
                .map(|tensor| tensor.shape.iter().product::<u64>())
                .sum(),
            tensors: tensors.into_iter().map(|tensor| (0, tensor)).collect(),
            bytes: path.metadata().map_err(Error::at(path))?.len(),
        })
    }

    /// The size of all tensors.
    pub fn weight_bytes(&self) -> u64 {
        self.tensors.iter().map(|(_, tensor)| tensor.size).sum()
    }

    /// A hash of what decides the numbers that it computes: its architecture's settings, and a
    /// sample of each tensor. Saved states hold this, so it must never change.
    pub fn fingerprint(&self) -> Result<String> {
        let mut hash = Sha256::new();
        let mut settings: Vec<_> = self.metadata.iter().collect();
        settings.retain(|(key, _)| {
            key.split('.')
                .next()
                .is_some_and(|group| [self.architecture(), "adapter"].contains(&group))
        });
        settings.sort_by_key(|(key, _)| *key);
        hash.update(json!(settings).to_string());
        for (index, path) in shards(&self.path).iter().enumerate() {
            let mut file = std::fs::File::open(path).map_err(Error::at(path))?;
            for (
                _,
                TensorInfo {
                    name,
                    shape,
                    format,
                    size,
                    offset,
                },
            ) in self.tensors.iter().filter(|(shard, _)| *shard == index)
            {
                let mut sample = vec![0; SAMPLE_BYTES.min(*size) as usize];
                file.seek(SeekFrom::Start(offset + (size - sample.len() as u64) / 2))
                    .and_then(|_| file.read_exact(&mut sample))
                    .map_err(Error::at(path))?;
                hash.update(json!([name, shape, format]).to_string());
                hash.update(sample);
            }
        }
        Ok(hash
            .finalize()
            .iter()
            .map(|byte| format!("{byte:02x}"))
            .collect())
    }

    /// The value of `general.architecture`.
    pub fn architecture(&self) -> &str {
        self.text("general.architecture").unwrap_or_default()
    }

    /// A key's value, if it is a string.
    pub fn text(&self, key: &str) -> Option<&str> {
        self.metadata.get(key)?.as_str()
    }

    /// A key under the architecture's name, such as `context_length`.
    pub fn property(&self, key: &str) -> Option<&Value> {
        self.metadata.get(&format!("{}.{key}", self.architecture()))
    }

    /// Its layers, without those of input and output.
    pub fn block_count(&self) -> usize {
        let count = self.property("block_count").and_then(Value::as_u64);
        count.unwrap_or(0) as usize
    }

    /// Whether it has a tensor of this name.
    pub fn has_tensor(&self, name: &str) -> bool {
        self.tensors.iter().any(|(_, tensor)| tensor.name == name)
    }

    /// Whether each token sees only those before it (causal attention).
    pub fn is_causal(&self) -> bool {
        let architecture = self.architecture();
        let encodes = ["bert", "embed", "encoder"]
            .iter()
            .any(|part| architecture.contains(part));
        !encodes && self.property("attention.causal") != Some(&json!(false))
    }

    /// Whether it scores a pair of texts.
    pub fn is_reranker(&self) -> bool {
        self.has_tensor("cls.weight")
            || self.has_tensor("cls.output.weight")
            || self.property("pooling_type") == Some(&json!(RANK))
            || self.is_qwen3_reranker()
    }

    /// Qwen3's rerankers differ from its language models only by name.
    pub fn is_qwen3_reranker(&self) -> bool {
        let name = self.text("general.name").unwrap_or_default().to_lowercase();
        self.architecture() == "qwen3" && name.contains("rerank")
    }

    /// Refuses a file that holds something other than a model that reads text.
    pub fn check_encodes(&self) -> Result<()> {
        let kind = match self.architecture() {
            _ if self.text("general.type") == Some("adapter") => "a LoRA adapter",
            "clip" => "the projector of a vision or audio model",
            "whisper" => "a Whisper speech model",
            "" => "a GGUF file that names no architecture",
            _ => return Ok(()),
        };
        Err(invalid(
            &self.path,
            &format!("is {kind}, not a language model"),
        ))
    }

    /// Refuses a file that holds something other than a model that generates text.
    pub fn check_generates_text(&self) -> Result<()> {
        self.check_encodes()?;
        let pools = self.property("pooling_type").and_then(Value::as_u64) > Some(0);
        match pools || !self.is_causal() {
            true => Err(invalid(
                &self.path,
                "is an embedding model, which cannot generate text",
            )),
            false => Ok(()),
        }
    }
}
