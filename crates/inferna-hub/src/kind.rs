//! What a model is for.

use std::fmt;

use serde::{Deserialize, Serialize};

/// What a model is for.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, Deserialize)]
#[serde(rename_all = "snake_case")]
#[allow(missing_docs)]
pub enum Kind {
    Text,
    Embedding,
    Reranking,
    Transcription,
    Voice,
    Image,
}

impl fmt::Display for Kind {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(match self {
            Self::Text => "text",
            Self::Embedding => "embeddings",
            Self::Reranking => "reranking",
            Self::Transcription => "transcription",
            Self::Voice => "speaking",
            Self::Image => "pictures",
        })
    }
}
