//! BERT, as an embedder or a cross-encoder.

use std::collections::BTreeMap;

use inferna_core::Result;
use inferna_llama::TensorType;
use serde::Deserialize;
use serde_json::Value;

use crate::folder::Folder;
use crate::gguf::Metadata;
use crate::module::Module;
use crate::tensors::{self, Tensor};
use crate::weights::Weights;

/// llama.cpp's numbers for the ways to pool, by their keys in sentence-transformers' settings.
const POOLINGS: [(&str, u32); 3] = [
    ("pooling_mode_mean_tokens", 1),
    ("pooling_mode_cls_token", 2),
    ("pooling_mode_lasttoken", 3),
];
const RANK: u32 = 4;

#[derive(Debug, Deserialize)]
struct Shape {
    vocab_size: usize,
    hidden_size: usize,
    intermediate_size: usize,
    num_hidden_layers: usize,
    num_attention_heads: usize,
    max_position_embeddings: usize,
    type_vocab_size: usize,
    layer_norm_eps: f32,
}

pub(crate) struct Bert {
    shape: Shape,
    pooling: u32,
    /// As tokenizer.json spells them.
    tokens: Vec<String>,
    normalizer: Value,
    prompts: Value,
}

impl Bert {
    pub fn read(folder: &Folder) -> Result<Self> {
        let config = folder.json("config.json")?;
        let shape =
            Shape::deserialize(&config).map_err(|e| folder.damaged(format!("config.json: {e}")))?;
        let sizes = [
            shape.vocab_size,
            shape.hidden_size,
            shape.intermediate_size,
            shape.max_position_embeddings,
            shape.type_vocab_size,
        ];
        let plausible = sizes.iter().all(|size| (1..=1 << 20).contains(size))
            && (1..=256).contains(&shape.num_hidden_layers);
        if !(plausible && shape.hidden_size.is_multiple_of(shape.num_attention_heads)) {
            return Err(folder.damaged("the sizes in config.json are impossible"));
        }
        if config["hidden_act"] != "gelu"
            || config["position_embedding_type"]
                .as_str()
                .is_some_and(|kind| kind != "absolute")
        {
            return Err(folder
                .unsupported("its activation or its positions are not the usual ones of BERT"));
        }
        let mut tokenizer = folder.json("tokenizer.json")?;
        let steps = [
            &tokenizer["model"]["continuing_subword_prefix"],
            &tokenizer["normalizer"]["type"],
            &tokenizer["pre_tokenizer"]["type"],
        ];
        let usual = steps == ["##", "BertNormalizer", "BertPreTokenizer"]
            && tokenizer["normalizer"]["handle_chinese_chars"] != false;
        let ids = BTreeMap::<String, usize>::deserialize(tokenizer["model"]["vocab"].take()).ok();
        let ids = ids.filter(|ids| {
            usual
                && ["[UNK]", "[CLS]", "[SEP]"]
                    .iter()
                    .all(|mark| ids.get(*mark).is_some_and(|id| *id < shape.vocab_size))
        });
        let mut tokens: Vec<_> = (0..shape.vocab_size)
            .map(|id| format!("[PAD{id}]"))
            .collect();
        for (token, id) in
            ids.ok_or_else(|| folder.unsupported("it has no tokenizer.json with BERT's WordPiece"))?
        {
            if let Some(place) = tokens.get_mut(id) {
                *place = token;
            }
        }
        let prompts = folder.json("config_sentence_transformers.json")?["prompts"].take();
        Ok(Self {
            pooling: pooling(folder, &config)?,
            shape,
            tokens,
            normalizer: tokenizer["normalizer"].take(),
            prompts,
        })
    }

    pub fn describe(&self, metadata: &mut Metadata) {
        let shape = &self.shape;
        metadata.set("general.architecture", "bert");
        for (key, size) in [
            ("bert.context_length", shape.max_position_embeddings),
            ("bert.embedding_length", shape.hidden_size),
            ("bert.feed_forward_length", shape.intermediate_size),
            ("bert.block_count", shape.num_hidden_layers),
            ("bert.attention.head_count", shape.num_attention_heads),
            ("tokenizer.ggml.token_type_count", shape.type_vocab_size),
        ] {
            metadata.set(key, size as u32);
        }
        metadata.set("bert.attention.layer_norm_epsilon", shape.layer_norm_eps);
        metadata.set("bert.attention.causal", false);
        metadata.set("bert.pooling_type", self.pooling);
        let prompt = |names: &[&str]| {
            names.iter().find_map(|name| {
                self.prompts[*name]
                    .as_str()
                    .filter(|prompt| !prompt.is_empty())
            })
        };
        metadata.set_some("inferna.embedding.query_prefix", prompt(&["query"]));
        metadata.set_some(
            "inferna.embedding.document_prefix",
            prompt(&["document", "passage", "corpus"]),
        );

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

    pub fn tensors(
        &self,
        weights: &Weights,
        matrices: TensorType,
        folder: &Folder,
    ) -> Result<Vec<Tensor>> {
        let Shape {
            hidden_size: width,
            intermediate_size: inner,
            ..
        } = self.shape;
        let root = if weights
            .shape("bert.embeddings.word_embeddings.weight")
            .is_some()
        {
            "bert."
        } else {
            ""
        };
        let module = |theirs: String, ours: String, shape: &[usize]| Module {
            bias: !theirs.ends_with("_embeddings"),
            theirs,
            ours,
            shape: shape.into(),
            rotary_head: None,
        };
        let mut modules = Vec::from(
            [
                (
                    "word_embeddings",
                    "token_embd",
                    &[self.shape.vocab_size, width][..],
                ),
                (
                    "position_embeddings",
                    "position_embd",
                    &[self.shape.max_position_embeddings, width],
                ),
                (
                    "token_type_embeddings",
                    "token_types",
                    &[self.shape.type_vocab_size, width],
                ),
                ("LayerNorm", "token_embd_norm", &[width]),
            ]
            .map(|(theirs, ours, shape)| {
                module(format!("{root}embeddings.{theirs}"), ours.into(), shape)
            }),
        );
        for index in 0..self.shape.num_hidden_layers {
            modules.extend(
                [
                    ("attention.self.query", "attn_q", &[width, width][..]),
                    ("attention.self.key", "attn_k", &[width, width]),
                    ("attention.self.value", "attn_v", &[width, width]),
                    ("attention.output.dense", "attn_output", &[width, width]),
                    ("attention.output.LayerNorm", "attn_output_norm", &[width]),
                    ("intermediate.dense", "ffn_up", &[inner, width]),
                    ("output.dense", "ffn_down", &[width, inner]),
                    ("output.LayerNorm", "layer_output_norm", &[width]),
                ]
                .map(|(theirs, ours, shape)| {
                    module(
                        format!("{root}encoder.layer.{index}.{theirs}"),
                        format!("blk.{index}.{ours}"),
                        shape,
                    )
                }),
            );
        }
        if self.pooling == RANK {
            modules.push(module(
                format!("{root}pooler.dense"),
                "cls".into(),
                &[width, width],
            ));
            modules.push(module(
                "classifier".into(),
                "cls.output".into(),
                &[1, width],
            ));
        }
        let unused = |name: &str| name.contains("pooler.") || name.starts_with("cls.");
        let mut tensors = tensors::plan(modules, &unused, weights, matrices, folder)?;
        for entry in tensors.iter_mut().map(|tensor| &mut tensor.entry) {
            if entry.name.starts_with("cls") || entry.name.starts_with("token_types") {
                entry.format = TensorType::F32;
            }
        }
        Ok(tensors)
    }
}

fn pooling(folder: &Folder, config: &Value) -> Result<u32> {
    if config["architectures"][0] == "BertForSequenceClassification" {
        let labels = config["id2label"]
            .as_object()
            .map_or(2, |labels| labels.len());
        return (labels == 1).then_some(RANK).ok_or_else(|| {
            folder.damaged(format!(
                "it is a classifier with {labels} labels, and a reranker has one"
            ))
        });
    }
    let modules = folder.json("modules.json")?;
    let mut kinds = modules
        .as_array()
        .into_iter()
        .flatten()
        .filter_map(|module| module["type"].as_str()?.rsplit('.').next());
    if let Some(kind) = kinds.find(|kind| !["Transformer", "Pooling", "Normalize"].contains(kind)) {
        return Err(folder.unsupported(format!("it has a {kind} module")));
    }
    let settings = folder.json("1_Pooling/config.json")?;
    let named = settings["pooling_mode"]
        .as_str()
        .map(|mode| format!("pooling_mode_{mode}"));
    let flagged = settings
        .as_object()
        .into_iter()
        .flatten()
        .filter(|(key, on)| key.starts_with("pooling_mode_") && **on == true);
    let modes: Vec<_> = flagged.map(|(key, _)| key.clone()).chain(named).collect();
    let known = match &modes[..] {
        [] => Some(&POOLINGS[0]),
        [mode] if settings["include_prompt"] != false => POOLINGS
            .iter()
            .find(|(key, _)| key == mode || key.starts_with(&format!("{mode}_token"))),
        _ => None,
    };
    known
        .map(|(_, id)| *id)
        .ok_or_else(|| folder.unsupported("it pools its tokens in an unknown way"))
}
