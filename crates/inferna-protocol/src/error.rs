//! Our errors as statuses, and as each dialect's body.

use inferna_core::Error;
use schemars::JsonSchema;
use serde::Serialize;
use serde_json::{Value, json};

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Dialect {
    OpenAi,
    Anthropic,
    Ollama,
}

/// Why a request was not answered.
#[derive(Debug, Clone, PartialEq, Eq, Serialize, JsonSchema)]
pub struct ApiError {
    #[serde(skip)]
    pub status: u16,
    pub message: String,
    /// The field that was refused.
    pub param: Option<String>,
    pub code: Option<&'static str>,
    #[serde(flatten)]
    pub overflow: Option<Overflow>,
}

/// The counts of a prompt that is too long, under llama-server's names for them.
#[derive(Debug, Clone, Copy, PartialEq, Eq, Serialize, JsonSchema)]
pub struct Overflow {
    n_prompt_tokens: usize,
    n_ctx: usize,
}

impl ApiError {
    pub fn new(status: u16, message: impl Into<String>) -> Self {
        let mut message = message.into();
        // It may quote a value of any size.
        message.truncate(message.floor_char_boundary(2000));
        Self {
            status,
            message,
            param: None,
            code: None,
            overflow: None,
        }
    }

    #[must_use]
    pub fn code(self, code: &'static str) -> Self {
        Self {
            code: Some(code),
            ..self
        }
    }

    pub fn body(&self, dialect: Dialect) -> Value {
        let kind = match (self.status, dialect) {
            (401, _) => "authentication_error",
            (403, _) => "permission_error",
            (429, _) => "rate_limit_error",
            (404, Dialect::Anthropic) => "not_found_error",
            (413, Dialect::Anthropic) => "request_too_large",
            (503, Dialect::Anthropic) => "overloaded_error",
            (500.., Dialect::Anthropic) => "api_error",
            (500.., _) => "server_error",
            _ => "invalid_request_error",
        };
        match dialect {
            Dialect::OpenAi => {
                let mut error = json!(self);
                error["type"] = kind.into();
                json!({"error": error})
            }
            Dialect::Ollama => json!({"error": self.message}),
            Dialect::Anthropic => {
                json!({"type": "error", "error": {"type": kind, "message": self.message}})
            }
        }
    }
}

impl From<Error> for ApiError {
    fn from(error: Error) -> Self {
        let message = error.to_string();
        match error {
            Error::InBatch { index, cause } => {
                let cause = Self::from(*cause);
                Self {
                    message: format!("prompts[{index}]: {}", cause.message),
                    ..cause
                }
            }
            Error::InvalidArgument { name, .. } => Self {
                param: Some(name),
                ..Self::new(400, message)
            },
            Error::TooLarge { name, .. } => Self {
                param: Some(name),
                ..Self::new(413, message)
            },
            // Agents look for this code or these words, and read the two numbers.
            Error::ContextOverflow { prompt, limit } => {
                let message = format!(
                    "prompt is too long: {prompt} tokens > {} maximum; the model's maximum context length is {limit} tokens, reply included",
                    limit.saturating_sub(1)
                );
                Self {
                    overflow: Some(Overflow {
                        n_prompt_tokens: prompt,
                        n_ctx: limit,
                    }),
                    ..Self::new(400, message).code("context_length_exceeded")
                }
            }
            Error::Template(_) | Error::InvalidModel(_) => Self::new(400, message),
            Error::QueueFull { .. } => Self::new(429, message).code("rate_limit_exceeded"),
            Error::OutOfMemory(_) | Error::Closed => Self::new(503, message),
            Error::Unparsable(_) => Self::new(500, message).code("invalid_output"),
            _ => Self::new(500, message),
        }
    }
}
