//! A model's tokenizer and chat template, in GGUF's terms.

use std::collections::HashMap;
use std::path::Path;

use inferna_core::Result;
use inferna_llama::{Header, Model};
use serde_json::Value;
use tokenizers::Tokenizer;

use crate::config::Config;
use crate::folder::Folder;
use crate::gguf::Metadata;

/// Covers what pre-tokenizers treat differently: digits, contractions, white space and scripts.
const PROBE: &str = "Hello, WORLD! I'd say it's 1234567 or 3.14%, WON'T you?\n\n  def f(x):\n\t\
                     return x**2  # camelCase_name \r\nCrème brûlée 明天北京下雨 Привет 한국어 🦀...";

const WORDS: &str = r"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{L}\p{N}]?\p{L}+|";
const SYMBOLS: &str = r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+";

/// GGUF's kinds of token.
#[derive(Debug, Clone, Copy, PartialEq)]
enum Kind {
    Normal = 1,
    Unknown = 2,
    Control = 3,
    Added = 4,
    Unused = 5,
    Byte = 6,
}

enum Scheme {
    /// Byte-level BPE, with llama.cpp's name for its pre-tokenizer.
    ByteLevel(&'static str),
    SentencePiece {
        adds_space: bool,
    },
}

pub(crate) struct Vocabulary {
    scheme: Scheme,
    tokens: Vec<(String, Kind)>,
    merges: Vec<String>,
    bos: Option<u32>,
    adds_bos: bool,
    /// The first is the tokenizer's own.
    ends: Vec<u32>,
    templates: Vec<(String, String)>,
    probe_ids: Vec<u32>,
}

impl Vocabulary {
    pub fn read(folder: &Folder, config: &Config) -> Result<Self> {
        let text = folder.text("tokenizer.json")?;
        let text = text.ok_or_else(|| folder.unsupported("it has no tokenizer.json"))?;
        let damaged = |error: tokenizers::Error| folder.damaged(format!("tokenizer.json: {error}"));
        let json: Value = serde_json::from_str(&text).map_err(|error| damaged(error.into()))?;
        let mut tokenizer = Tokenizer::from_bytes(&text).map_err(damaged)?;
        tokenizer
            .with_padding(None)
            .with_truncation(None)
            .map_err(damaged)?;
        let encode = |text, specials| {
            tokenizer
                .encode(text, specials)
                .map(|encoding| encoding.get_ids().to_vec())
                .map_err(damaged)
        };
        let scheme = scheme(&json);
        let scheme = scheme
            .ok_or_else(|| folder.unsupported("its tokenizer splits text in an unknown way"))?;
        let size = config.shape.vocab_size;

        let settings = [
            folder.json("tokenizer_config.json")?,
            folder.json("special_tokens_map.json")?,
        ];
        let named = |key: &str| {
            let mut values = settings.iter().map(|file| &file[key]);
            tokenizer.token_to_id(values.find_map(|v| v.as_str().or(v["content"].as_str()))?)
        };
        let numbered = |key: &str| {
            let values = [&config.generation[key], &config.json[key]].into_iter();
            let values =
                values.flat_map(|v| v.as_array().map_or(std::slice::from_ref(v), Vec::as_slice));
            values
                .filter_map(|id| u32::try_from(id.as_u64()?).ok())
                .collect::<Vec<_>>()
        };
        let all = |name: &str| {
            let mut ids = Vec::new();
            for id in named(&format!("{name}_token"))
                .into_iter()
                .chain(numbered(&format!("{name}_token_id")))
            {
                if (id as usize) < size && !ids.contains(&id) {
                    ids.push(id);
                }
            }
            ids
        };
        let bos = all("bos").first().copied();
        let merge = |merge: &Value| match merge.as_str() {
            Some(joined) => Some(joined.to_owned()),
            None => Some(format!("{} {}", merge[0].as_str()?, merge[1].as_str()?)),
        };
        Ok(Self {
            tokens: tokens(&tokenizer, &json, &scheme, size),
            scheme,
            merges: json["model"]["merges"]
                .as_array()
                .into_iter()
                .flatten()
                .filter_map(merge)
                .collect(),
            bos,
            adds_bos: bos.is_some()
                && (encode("a", true)?.first() == bos.as_ref()
                    || settings[0]["add_bos_token"] == true),
            ends: all("eos"),
            templates: templates(
                folder.text("chat_template.jinja")?.or(
                    folder.json("chat_template.json")?["chat_template"]
                        .as_str()
                        .map(Into::into),
                ),
                &settings[0]["chat_template"],
            ),
            probe_ids: encode(PROBE, false)?,
        })
    }

    pub fn describe(&self, metadata: &mut Metadata) {
        let (texts, kinds): (Vec<_>, Vec<_>) = self
            .tokens
            .iter()
            .map(|(text, kind)| (text.as_str(), *kind as i32))
            .unzip();
        metadata.set("tokenizer.ggml.tokens", texts);
        metadata.set("tokenizer.ggml.token_type", kinds);
        match self.scheme {
            Scheme::ByteLevel(pre) => {
                metadata.set("tokenizer.ggml.model", "gpt2");
                metadata.set("tokenizer.ggml.pre", pre);
                metadata.set(
                    "tokenizer.ggml.merges",
                    Vec::from_iter(self.merges.iter().map(String::as_str)),
                );
            }
            Scheme::SentencePiece { adds_space } => {
                metadata.set("tokenizer.ggml.model", "llama");
                metadata.set("tokenizer.ggml.scores", self.scores());
                metadata.set("tokenizer.ggml.add_space_prefix", adds_space);
            }
        }
        metadata.set_some("tokenizer.ggml.bos_token_id", self.bos);
        metadata.set("tokenizer.ggml.add_bos_token", self.adds_bos);
        // GGUF has room for three end tokens, and llama.cpp knows the usual others by name.
        for (role, &id) in ["eos", "eot", "eom"].iter().zip(&self.ends) {
            metadata.set(&format!("tokenizer.ggml.{role}_token_id"), id);
        }
        for (key, source) in &self.templates {
            metadata.set(key, source.as_str());
        }
    }

    /// llama.cpp merges the pair whose result scores highest, so an earlier merge scores higher.
    fn scores(&self) -> Vec<f32> {
        let by_rank = self.merges.iter().enumerate().rev();
        let ranks: HashMap<_, _> = by_rank
            .map(|(rank, merge)| (merge.replacen(' ', "", 1), rank))
            .collect();
        let score = |text| -(*ranks.get(text).unwrap_or(&self.merges.len()) as f32);
        self.tokens.iter().map(|(text, _)| score(text)).collect()
    }

    /// Refuses a file in which llama.cpp tokenizes otherwise than the model's own tokenizer.
    pub fn verify(&self, gguf: &Path, folder: &Folder) -> Result<()> {
        let ids = Model::load_vocabulary(&Header::read(gguf)?)?.tokenize([PROBE]);
        match ids.is_ok_and(|ids| ids == self.probe_ids) {
            true => Ok(()),
            false => {
                Err(folder.unsupported("llama.cpp would not tokenise text as its tokenizer does"))
            }
        }
    }
}

/// The steps of a normalizer or pre-tokenizer, which may be a sequence or just one.
fn steps<'a>(value: &'a Value, list: &str) -> &'a [Value] {
    value[list]
        .as_array()
        .map_or(std::slice::from_ref(value), Vec::as_slice)
}

fn scheme(json: &Value) -> Option<Scheme> {
    let splitters = steps(&json["pre_tokenizer"], "pretokenizers");
    if json["model"]["type"] != "BPE" {
        return None;
    }
    if json["model"]["byte_fallback"] == true {
        let prepends = |step: &Value| {
            let declines = step["prepend_scheme"] == "never" || step["add_prefix_space"] == false;
            step["type"] == "Prepend" || (step["type"] == "Metaspace" && !declines)
        };
        let adds_space = steps(&json["normalizer"], "normalizers")
            .iter()
            .chain(splitters)
            .any(prepends);
        return Some(Scheme::SentencePiece { adds_space });
    }
    let (bytes, before) = splitters
        .split_last()
        .filter(|(last, _)| last["type"] == "ByteLevel")?;
    let pre = match (before, bytes["use_regex"] != false) {
        ([], true) => "gpt-2",
        ([digits], true) if digits["individual_digits"] == true => "smollm",
        ([split], false) => {
            let pattern = split["pattern"]["Regex"].as_str()?;
            match pattern.strip_prefix(WORDS)?.strip_suffix(SYMBOLS)? {
                r"\p{N}{1,3}" => "llama-bpe",
                r"\p{N}" => "qwen2",
                _ => return None,
            }
        }
        _ => return None,
    };
    Some(Scheme::ByteLevel(pre))
}

/// One entry for each row of the embeddings, which may be padded past the tokenizer's size.
fn tokens(
    tokenizer: &Tokenizer,
    json: &Value,
    scheme: &Scheme,
    size: usize,
) -> Vec<(String, Kind)> {
    let added = tokenizer.get_added_tokens_decoder();
    let pieces = matches!(scheme, Scheme::SentencePiece { .. });
    let token = |id| {
        let Some(text) = added
            .get(&id)
            .map(|t| t.content.clone())
            .or_else(|| tokenizer.id_to_token(id))
        else {
            return (format!("[PAD{id}]"), Kind::Unused);
        };
        let kind = match added.get(&id) {
            _ if json["model"]["unk_token"] == text => Kind::Unknown,
            // Some tokenizers forget to flag their turn markers as special.
            Some(token) if token.special || (text.starts_with("<|") && text.ends_with("|>")) => {
                Kind::Control
            }
            Some(_) => Kind::Added,
            None if pieces && text.len() == 6 && text.starts_with("<0x") => Kind::Byte,
            None => Kind::Normal,
        };
        (text, kind)
    };
    (0..size as u32).map(token).collect()
}

/// GGUF keys with their templates. A tokenizer may have several, by name.
fn templates(file: Option<String>, configured: &Value) -> Vec<(String, String)> {
    const KEY: &str = "tokenizer.chat_template";
    if let Some(source) = file.or(configured.as_str().map(Into::into)) {
        return vec![(KEY.into(), source)];
    }
    let named = |entry: &Value| {
        let key = match entry["name"].as_str()? {
            "default" => KEY.to_owned(),
            name => format!("{KEY}.{name}"),
        };
        Some((key, entry["template"].as_str()?.to_owned()))
    };
    configured
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(named)
        .collect()
}
