//! Errors as HTTP responses, in the dialect of the request.

use axum::Json;
use axum::extract::Request;
use axum::http::StatusCode;
use axum::http::header::RETRY_AFTER;
use axum::response::{IntoResponse, Response};
use inferna_protocol::{ApiError, Dialect};

use crate::openapi::unversioned;

pub(crate) fn dialect(request: &Request) -> Dialect {
    let path = unversioned(request.uri().path());
    match () {
        () if path.starts_with("/api/") => Dialect::Ollama,
        () if path.starts_with("/messages") => Dialect::Anthropic,
        () if request.headers().contains_key("anthropic-version") => Dialect::Anthropic,
        () => Dialect::OpenAi,
    }
}

pub(crate) fn refusal(error: &ApiError, dialect: Dialect) -> Response {
    let status = StatusCode::from_u16(error.status).unwrap_or(StatusCode::INTERNAL_SERVER_ERROR);
    if error.status == 500 {
        tracing::error!("{}", error.message);
    }
    let retry = matches!(error.status, 429 | 503).then_some([(RETRY_AFTER, "1")]);
    (status, retry, Json(error.body(dialect))).into_response()
}

/// An error in OpenAI's dialect.
pub(crate) struct Refused(ApiError);

impl<E: Into<ApiError>> From<E> for Refused {
    fn from(error: E) -> Self {
        Self(error.into())
    }
}

impl IntoResponse for Refused {
    fn into_response(self) -> Response {
        refusal(&self.0, Dialect::OpenAi)
    }
}

/// An error in Ollama's dialect.
pub(crate) struct OllamaRefused(ApiError);

impl<E: Into<ApiError>> From<E> for OllamaRefused {
    fn from(error: E) -> Self {
        Self(error.into())
    }
}

impl IntoResponse for OllamaRefused {
    fn into_response(self) -> Response {
        refusal(&self.0, Dialect::Ollama)
    }
}
