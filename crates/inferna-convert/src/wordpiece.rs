//! BERT's WordPiece vocabulary, in GGUF's terms.

use std::collections::BTreeMap;

use inferna_core::Result;
use serde::Deserialize;
use serde_json::Value;

use crate::folder::Folder;
use crate::gguf::Metadata;

pub(crate) struct WordPieces {
    /// As tokenizer.json spells them.
    tokens: Vec<String>,
    normalizer: Value,
}

impl WordPieces {
    /// `None` if the model has another kind of tokenizer. `size` is the rows of its embeddings.
    pub fn read(folder: &Folder, size: usize) -> Result<Option<Self>> {
        let mut tokenizer = folder.json("tokenizer.json")?;
        if tokenizer["model"]["continuing_subword_prefix"] != "##" {
            return Ok(None);
        }
        let steps = [
            &tokenizer["normalizer"]["type"],
            &tokenizer["pre_tokenizer"]["type"],
        ];
        let usual = steps == ["BertNormalizer", "BertPreTokenizer"]
            && tokenizer["normalizer"]["handle_chinese_chars"] != false;
        let ids = BTreeMap::<String, usize>::deserialize(tokenizer["model"]["vocab"].take()).ok();
        let ids = ids.filter(|ids| {
            usual
                && ["[UNK]", "[CLS]", "[SEP]"]
                    .iter()
                    .all(|mark| ids.get(*mark).is_some_and(|id| *id < size))
        });
        let mut tokens: Vec<_> = (0..size).map(|id| format!("[PAD{id}]")).collect();
        for (token, id) in ids.ok_or_else(|| {
            folder.unsupported("its WordPiece tokenizer is not set up as BERT's is")
        })? {
            if let Some(place) = tokens.get_mut(id) {
                *place = token;
            }
        }
        let mut normalizer = tokenizer["normalizer"].take();
        if folder.json("sentence_bert_config.json")?["do_lower_case"] == true
            && normalizer["lowercase"] == false
        {
            // Accents would otherwise follow the case, and be stripped.
            normalizer["strip_accents"] = (normalizer["strip_accents"] == true).into();
            normalizer["lowercase"] = true.into();
        }
        Ok(Some(Self { tokens, normalizer }))
    }

    pub fn describe(&self, metadata: &mut Metadata) {
        // llama.cpp marks the start of a word, where WordPiece marks the rest.
        let is_mark =
            |token: &str| token.len() > 2 && token.starts_with('[') && token.ends_with(']');
        let spell = |token: &String| match token.strip_prefix("##") {
            Some(rest) if !rest.is_empty() => rest.to_owned(),
            _ if is_mark(token) => token.clone(),
            _ => format!("▁{token}"),
        };
        let spelled: Vec<_> = self.tokens.iter().map(spell).collect();
        metadata.set("tokenizer.ggml.model", "bert");
        metadata.set(
            "tokenizer.ggml.tokens",
            Vec::from_iter(spelled.iter().map(String::as_str)),
        );
        let kind = |token: &String| {
            if is_mark(token) && !token.starts_with("[unused") {
                3i32
            } else {
                1
            }
        };
        metadata.set(
            "tokenizer.ggml.token_type",
            Vec::from_iter(self.tokens.iter().map(kind)),
        );
        for (role, mark) in [
            ("unknown", "[UNK]"),
            ("bos", "[CLS]"),
            ("seperator", "[SEP]"),
            ("padding", "[PAD]"),
            ("mask", "[MASK]"),
        ] {
            let id = self.tokens.iter().position(|token| token == mark);
            metadata.set_some(
                &format!("tokenizer.ggml.{role}_token_id"),
                id.map(|id| id as u32),
            );
        }
        for key in ["lowercase", "strip_accents"] {
            metadata.set_some(
                &format!("tokenizer.ggml.normalizer.{key}"),
                self.normalizer[key].as_bool(),
            );
        }
    }
}
