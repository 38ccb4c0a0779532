//! Ollama's dialect.

mod embed;
mod generate;
mod options;
mod output;

pub use embed::{EmbedAnswer, EmbedRequest};
pub use generate::{ChatRequest, GenerateRequest};
pub use options::generation_options;
pub use output::Chunk;
use schemars::JsonSchema;
use serde::Deserialize;

use crate::ExtraFields;

/// Makes a variant of a served model, which lasts until the server stops.
#[derive(Debug, Deserialize, JsonSchema)]
pub struct CreateRequest {
    #[serde(alias = "name")]
    pub model: String,
    pub from: String,
    pub system: Option<String>,
    /// As a request's `options`.
    pub parameters: Option<ExtraFields>,
    pub stream: Option<bool>,
    #[serde(flatten)]
    pub rest: ExtraFields,
}

/// The request of `/api/show`, `/api/pull` and `/api/delete`.
#[derive(Debug, Deserialize, JsonSchema)]
pub struct ModelRequest {
    model: Option<String>,
    /// The same as `model`.
    name: Option<String>,
    /// Whether a pull reports its progress. Default true.
    pub stream: Option<bool>,
}

impl ModelRequest {
    pub fn model(&self) -> inferna_core::Result<&str> {
        let mut names = self.model.iter().chain(&self.name).map(String::as_str);
        names
            .find(|name| !name.is_empty())
            .ok_or_else(|| inferna_core::Error::argument("model", "is missing"))
    }
}

/// In RFC 3339's form.
pub fn timestamp(time: std::time::SystemTime) -> String {
    jiff::Timestamp::try_from(time)
        .unwrap_or_default()
        .to_string()
}
