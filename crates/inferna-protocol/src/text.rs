//! The routes that read text and generate none: embeddings, reranking and tokens.

use base64::prelude::{BASE64_STANDARD, Engine};
use inferna_core::{EmbedOptions, Error, Result, Token};
use schemars::JsonSchema;
use serde::{Deserialize, Serialize};
use serde_json::Value;

use crate::fields::{TextOr, within};
use crate::{ExtraFields, ResponseMeta};

pub(crate) const MAX_TEXTS: usize = 2048;

/// `truncate`, `normalize`, `pooling` and `kind` may be added.
#[derive(Debug, Deserialize, JsonSchema)]
pub struct EmbeddingRequest {
    pub model: Option<String>,
    /// Up to 2,048 texts.
    #[schemars(with = "TextOr<String>")]
    input: TextOr<Value>,
    pub encoding_format: Option<Encoding>,
    /// Keeps the start of each vector. That suits models with Matryoshka training.
    pub dimensions: Option<usize>,
    #[serde(flatten)]
    rest: ExtraFields,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "lowercase")]
pub enum Encoding {
    Float,
    /// Little-endian float32.
    Base64,
}

impl EmbeddingRequest {
    pub fn parts(&self) -> Result<(Vec<String>, EmbedOptions)> {
        let text = |item: Value| match item {
            Value::String(text) => Ok(text),
            Value::Number(_) | Value::Array(_) => Err(Error::argument(
                "input",
                "must be text, since OpenAI's token ids mean other words to this model; in LangChain, pass check_embedding_ctx_length=False",
            )),
            _ => Err(Error::argument("input", "must be text or a list of texts")),
        };
        let texts = self
            .input
            .clone()
            .into_list(Value::String)
            .into_iter()
            .map(text)
            .collect::<Result<Vec<_>>>()?;
        within("input", Some(texts.len()), MAX_TEXTS)?;
        Ok((texts, self.rest.clone().into_options()?))
    }
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct EmbeddingList {
    object: &'static str,
    model: String,
    data: Vec<Embedding>,
    usage: InputUsage,
}

#[derive(Debug, Serialize, JsonSchema)]
struct Embedding {
    object: &'static str,
    index: usize,
    embedding: Vector,
}

#[derive(Debug, Serialize, JsonSchema)]
#[serde(untagged)]
enum Vector {
    Float(Vec<f32>),
    Base64(String),
}

#[derive(Debug, Serialize, JsonSchema)]
struct InputUsage {
    prompt_tokens: usize,
    total_tokens: usize,
}

impl EmbeddingList {
    pub fn new(
        model: &str,
        vectors: Vec<Vec<f32>>,
        encoding: Option<Encoding>,
        tokens: usize,
    ) -> Self {
        let encode = |vector: Vec<f32>| match encoding {
            Some(Encoding::Base64) => Vector::Base64(
                BASE64_STANDARD.encode(Vec::from_iter(vector.iter().flat_map(|x| x.to_le_bytes()))),
            ),
            _ => Vector::Float(vector),
        };
        let data = vectors
            .into_iter()
            .enumerate()
            .map(|(index, vector)| Embedding {
                object: "embedding",
                index,
                embedding: encode(vector),
            });
        Self {
            object: "list",
            model: model.into(),
            data: data.collect(),
            usage: InputUsage {
                prompt_tokens: tokens,
                total_tokens: tokens,
            },
        }
    }
}

#[derive(Debug, Deserialize, JsonSchema)]
pub struct RerankRequest {
    pub model: Option<String>,
    pub query: String,
    /// Up to 2,048.
    #[serde(alias = "texts")]
    documents: Vec<Document>,
    top_n: Option<std::num::NonZeroUsize>,
    return_documents: Option<bool>,
    /// Cuts a document that is too long, instead of refusing it.
    pub truncate: Option<bool>,
    #[serde(flatten)]
    rest: ExtraFields,
}

#[derive(Debug, Clone, Serialize, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "must be text, or an object with text")]
enum Document {
    Plain(String),
    Wrapped { text: String },
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Ranking {
    id: String,
    model: String,
    /// Best first.
    results: Vec<Ranked>,
}

#[derive(Debug, Serialize, JsonSchema)]
struct Ranked {
    index: usize,
    /// The sigmoid of the model's logit.
    relevance_score: f64,
    #[serde(skip_serializing_if = "Option::is_none")]
    document: Option<Document>,
}

impl RerankRequest {
    pub fn texts(&self) -> Result<Vec<String>> {
        self.rest.clone().refuse()?;
        within("documents", Some(self.documents.len()), MAX_TEXTS)?;
        Ok(self
            .documents
            .iter()
            .map(|(Document::Plain(text) | Document::Wrapped { text })| text.clone())
            .collect())
    }

    pub fn answer(self, meta: ResponseMeta, logits: &[f32]) -> Ranking {
        let ranked = self.documents.into_iter().zip(logits).enumerate().map(
            |(index, (Document::Plain(text) | Document::Wrapped { text }, &logit))| Ranked {
                index,
                relevance_score: 1.0 / (1.0 + f64::from(-logit).exp()),
                document: (self.return_documents == Some(true))
                    .then_some(Document::Wrapped { text }),
            },
        );
        let mut results = Vec::from_iter(ranked);
        results.sort_by(|a, b| b.relevance_score.total_cmp(&a.relevance_score));
        results.truncate(self.top_n.map_or(usize::MAX, usize::from));
        Ranking {
            id: meta.id,
            model: meta.model,
            results,
        }
    }
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct TokenizeRequest {
    pub model: Option<String>,
    #[serde(alias = "prompt")]
    pub content: String,
    /// Starts with the BOS token, if the model adds one.
    #[serde(alias = "add_special_tokens")]
    pub add_special: Option<bool>,
    /// Whether the text may spell out control tokens. Default true.
    pub parse_special: Option<bool>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Tokens {
    pub tokens: Vec<Token>,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(deny_unknown_fields)]
pub struct DetokenizeRequest {
    pub model: Option<String>,
    pub tokens: Vec<Token>,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct Content {
    pub content: String,
    /// The same, under vLLM's name.
    pub prompt: String,
}

#[derive(Debug, Serialize, JsonSchema)]
pub struct TokenizerInfo {
    pub bos_token: Option<String>,
    pub eos_token: Option<String>,
    pub chat_template: Option<String>,
}
