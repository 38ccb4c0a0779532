//! A model's tokenizer and chat template, in GGUF's terms.

use std::collections::{BTreeMap, HashMap};
use std::path::Path;

use base64::prelude::{BASE64_STANDARD, Engine};
use inferna_core::Result;
use inferna_llama::{Header, Model, SpacingRules, TEMPLATE_KEY, TOKENIZER_KEY};
use serde_json::{Value, json};
use tokenizers::{AddedToken, Tokenizer};

use crate::description::Description;
use crate::folder::{Folder, MORE_TEMPLATES};
use crate::gguf::Metadata;
use crate::scheme::{Scheme, Space, steps};
use crate::task::Task;

/// Covers what pre-tokenizers treat differently: digits, contractions, white space and scripts.
const PROBE: &str = "Hello, WORLD! I'd say it's 1234567 or 3.14%, WON'T you?\n\n  def f(x):\n\t\
                     return x**2  # camelCase_name \r\nCrème brûlée 明天北京下雨 Привет 한국어 🦀...";

/// Gemma 4's markup within a turn, which its published GGUF files do not count as control tokens.
const GEMMA4_MARKUP: [&str; 7] = [
    "<|channel>",
    "<channel|>",
    "<|tool_call>",
    "<tool_call|>",
    "<|tool_response>",
    "<tool_response|>",
    "<|\"|>",
];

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

pub(crate) struct Vocabulary {
    scheme: Scheme,
    tokens: Vec<(String, Kind)>,
    merges: Vec<String>,
    /// Unigram's score for each token, and SentencePiece's table of normalizations.
    unigram: (Vec<f32>, Option<Vec<u8>>),
    /// llama.cpp has a tokenizer for Gemma 4 that follows the merges, and assumes a BOS token.
    is_gemma4: bool,
    spacing: SpacingRules,
    /// For a model that embeds or reranks, which we tokenize for.
    plain: Option<String>,
    adds_eos: bool,
    bos: Option<u32>,
    adds_bos: bool,
    /// The first is the tokenizer's own.
    ends: Vec<u32>,
    templates: Vec<(String, String)>,
    probe_ids: Vec<u32>,
}

impl Vocabulary {
    /// `configs` are the files that may number its special tokens, the most trusted first.
    pub fn read(
        folder: &Folder,
        configs: [&Value; 2],
        model: &Description,
        task: &Task,
    ) -> Result<Self> {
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
        let scheme = Scheme::of(&json);
        let scheme =
            scheme.filter(|scheme| !(task.generates() && matches!(scheme, Scheme::Unigram)));
        let scheme = scheme
            .ok_or_else(|| folder.unsupported("its tokenizer splits text in an unknown way"))?;
        let size = model.embeddings()[0];

        let settings = [
            folder.json("tokenizer_config.json")?,
            folder.json("special_tokens_map.json")?,
        ];
        let named = |key: &str| {
            let mut values = settings.iter().map(|file| &file[key]);
            tokenizer.token_to_id(values.find_map(|v| v.as_str().or(v["content"].as_str()))?)
        };
        let numbered = |key: &str| {
            let values = configs.into_iter().map(|config| &config[key]);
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
        let [bare, framed] = [encode("a", false)?, encode("a", true)?];
        let (mut bos, mut ends) = (all("bos").first().copied(), all("eos"));
        let mut adds_eos = false;
        if !task.generates() {
            // Whatever the configs say, these are the tokens around its texts.
            bos = framed
                .first()
                .copied()
                .filter(|id| bare.first() != Some(id))
                .or(bos);
            let last = framed.last().copied().filter(|id| bare.last() != Some(id));
            (adds_eos, ends) = (last.is_some(), last.map_or(ends, |id| vec![id]));
        }
        let is_gemma4 = model.architecture == "gemma4";
        let tokens = tokens(&tokenizer, &json, &scheme, size, is_gemma4);
        let added = tokenizer.get_added_tokens_decoder();
        let added: BTreeMap<_, _> = added
            .iter()
            .filter(|(id, _)| (**id as usize) < size)
            .collect();
        let stripping = |strips: fn(&AddedToken) -> bool| {
            let tokens = added.values().filter(|token| strips(token));
            tokens.map(|token| token.content.clone()).collect()
        };
        let scores = json["model"]["vocab"].as_array().into_iter().flatten();
        let scores = scores.map(|piece| piece[1].as_f64().unwrap_or(0.0) as f32);
        let mut tables = steps(&json["normalizer"], "normalizers").iter();
        let table = tables.find_map(|step| {
            BASE64_STANDARD
                .decode(step["precompiled_charsmap"].as_str()?)
                .ok()
        });
        let merge = |merge: &Value| match merge.as_str() {
            Some(joined) => Some(joined.to_owned()),
            None => Some(format!("{} {}", merge[0].as_str()?, merge[1].as_str()?)),
        };
        Ok(Self {
            spacing: SpacingRules {
                only_first: matches!(scheme, Scheme::SentencePiece(Space::First)),
                lstrip: stripping(|token| token.lstrip),
                rstrip: stripping(|token| token.rstrip),
            },
            scheme,
            unigram: (
                scores.chain(std::iter::repeat(0.0)).take(size).collect(),
                table,
            ),
            is_gemma4,
            adds_eos,
            merges: json["model"]["merges"]
                .as_array()
                .into_iter()
                .flatten()
                .filter_map(merge)
                .collect(),
            bos,
            adds_bos: bos.is_some()
                && (framed.first() == bos.as_ref() || settings[0]["add_bos_token"] == true),
            ends,
            templates: templates(folder, &settings[0]["chat_template"])?,
            probe_ids: encode(PROBE, false)?,
            plain: (!task.generates())
                .then(|| for_plain_text(json, &tokens, task.input["do_lower_case"] == true)),
            tokens,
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
        let merges = Vec::from_iter(self.merges.iter().map(String::as_str));
        match self.scheme {
            Scheme::ByteLevel(pre) => {
                metadata.set("tokenizer.ggml.model", "gpt2");
                metadata.set("tokenizer.ggml.pre", pre);
                metadata.set("tokenizer.ggml.merges", merges);
            }
            Scheme::SentencePiece(Space::Never) if self.is_gemma4 && self.adds_bos => {
                metadata.set("tokenizer.ggml.model", "gemma4");
                metadata.set("tokenizer.ggml.merges", merges);
            }
            Scheme::Unigram => {
                let (scores, table) = self.unigram.clone();
                metadata.set("tokenizer.ggml.model", "t5");
                metadata.set("tokenizer.ggml.scores", scores);
                metadata.set_some("tokenizer.ggml.precompiled_charsmap", table);
                metadata.set("tokenizer.ggml.add_space_prefix", true);
                metadata.set("tokenizer.ggml.remove_extra_whitespaces", true);
            }
            Scheme::SentencePiece(space) => {
                metadata.set("tokenizer.ggml.model", "llama");
                metadata.set("tokenizer.ggml.scores", self.scores());
                metadata.set("tokenizer.ggml.add_space_prefix", space != Space::Never);
            }
        }
        if self.spacing != SpacingRules::default() {
            metadata.set(SpacingRules::KEY, json!(self.spacing).to_string().as_str());
        }
        metadata.set_some(TOKENIZER_KEY, self.plain.as_deref());
        let unknown = self
            .tokens
            .iter()
            .position(|(_, kind)| *kind == Kind::Unknown);
        metadata.set_some(
            "tokenizer.ggml.unknown_token_id",
            unknown.map(|id| id as u32),
        );
        metadata.set("tokenizer.ggml.add_eos_token", self.adds_eos);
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

    /// llama.cpp gives a model whose name has "phi3" in it the habits of Phi-3's tokenizer, and fails
    /// without its tokens. Any other model gets a name that it does not take for that.
    pub fn safe_name(&self, name: &str) -> String {
        let has = |mark: &&str| self.tokens.iter().any(|(text, _)| text == mark);
        let is_phi3 = !self.spacing.rstrip.is_empty()
            && ["<unk>", "<s>", "</s>", "<|endoftext|>"].iter().all(has);
        let pattern = fancy_regex::Regex::new("(?i)(phi)-?3").expect("it is valid");
        match is_phi3 {
            true => name.into(),
            false => pattern.replace_all(name, "$1 3").into(),
        }
    }

    pub fn chat_template(&self) -> Option<&str> {
        let found = self.templates.iter().find(|(key, _)| key == TEMPLATE_KEY);
        found.map(|(_, source)| source.as_str())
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

/// One entry for each row of the embeddings, which may be padded past the tokenizer's size.
fn tokens(
    tokenizer: &Tokenizer,
    json: &Value,
    scheme: &Scheme,
    size: usize,
    is_gemma4: bool,
) -> Vec<(String, Kind)> {
    let added = tokenizer.get_added_tokens_decoder();
    let pieces = matches!(scheme, Scheme::SentencePiece(_));
    let token = |id| {
        let Some(text) = added
            .get(&id)
            .map(|t| t.content.clone())
            .or_else(|| tokenizer.id_to_token(id))
        else {
            return (format!("[PAD{id}]"), Kind::Unused);
        };
        let kind = match added.get(&id) {
            _ if json["model"]["unk_token"] == text || json["model"]["unk_id"] == id => {
                Kind::Unknown
            }
            Some(_) if is_gemma4 && GEMMA4_MARKUP.contains(&text.as_str()) => Kind::Added,
            // Some tokenizers forget to flag their turn markers as special.
            Some(token) if token.special || (text.starts_with("<|") && text.ends_with("|>")) => {
                Kind::Control
            }
            // llama.cpp would print an added token's marks, and not the spaces that they stand for.
            Some(_) if pieces && text.chars().all(|c| c == '▁') => Kind::Normal,
            Some(_) => Kind::Added,
            None if pieces && text.len() == 6 && text.starts_with("<0x") => Kind::Byte,
            None => Kind::Normal,
        };
        (text, kind)
    };
    (0..size as u32).map(token).collect()
}

/// GGUF keys with their templates. A tokenizer may have several, by name.
fn templates(folder: &Folder, configured: &Value) -> Result<Vec<(String, String)>> {
    let mut named = BTreeMap::new();
    for entry in configured.as_array().into_iter().flatten() {
        let pair = entry["name"].as_str().zip(entry["template"].as_str());
        named.extend(pair.map(|(name, source)| (name.to_owned(), source.to_owned())));
    }
    let more = std::fs::read_dir(folder.path.join(MORE_TEMPLATES));
    for file in more.into_iter().flatten().flatten() {
        let file = file.file_name().to_string_lossy().into_owned();
        if let Some(name) = file.strip_suffix(".jinja") {
            let source = folder.text(&format!("{MORE_TEMPLATES}{file}"))?;
            named.extend(source.map(|source| (name.into(), source)));
        }
    }
    let of_processor = folder.json("chat_template.json")?;
    let older = of_processor["chat_template"]
        .as_str()
        .or(configured.as_str());
    let default = folder
        .text("chat_template.jinja")?
        .or(older.map(Into::into));
    named.extend(default.map(|source| ("default".into(), source)));
    let key = |name: String| match name.as_str() {
        "default" => TEMPLATE_KEY.to_owned(),
        name => format!("{TEMPLATE_KEY}.{name}"),
    };
    Ok(named
        .into_iter()
        .map(|(name, source)| (key(name), source))
        .collect())
}

/// The tokenizer for an encoder's texts, in which nothing spells a control token.
fn for_plain_text(mut json: Value, tokens: &[(String, Kind)], lowercases: bool) -> String {
    let is_control = |id: &Value| {
        let token = id.as_u64().and_then(|id| tokens.get(id as usize));
        token.is_none_or(|(_, kind)| matches!(kind, Kind::Control | Kind::Unknown))
    };
    let mut added = json["added_tokens"].as_array().cloned().unwrap_or_default();
    added.retain_mut(|token| {
        token["special"] = is_control(&token["id"]).into();
        let id = token["id"].as_u64().unwrap_or(u64::MAX) as usize;
        // Unigram would find it among its own pieces. No word has a space in it by then.
        match json["model"]["vocab"]
            .get_mut(id)
            .and_then(|piece| piece.get_mut(0))
        {
            Some(piece) if token["special"] == true => {
                *piece = format!("control {id}").into();
                false
            }
            _ => true,
        }
    });
    json["added_tokens"] = added.into();
    (json["padding"], json["truncation"]) = (Value::Null, Value::Null);
    if lowercases {
        let own = steps(&json["normalizer"], "normalizers")
            .iter()
            .filter(|step| !step.is_null());
        let all = Vec::from_iter(
            [&json!({"type": "Lowercase"})]
                .into_iter()
                .chain(own)
                .cloned(),
        );
        json["normalizer"] = json!({"type": "Sequence", "normalizers": all});
    }
    json.to_string()
}
