//! Errors as HTTP responses, in the dialect of the request.

use axum::Json;
use axum::extract::Request;
use axum::http::StatusCode;
use axum::http::header::RETRY_AFTER;
use axum::response::{IntoResponse, Response};
use inferna_protocol::{ApiError, Dialect};

use crate::openapi::unversioned;

/// Whether a route's errors are plain text, as Ollama's and AUTOMATIC1111's are.
pub(crate) fn is_plain(path: &str) -> bool {
    path.starts_with("/api/") || path.starts_with("/sdapi/")
}

pub(crate) fn dialect(request: &Request) -> Dialect {
    let path = unversioned(request.uri().path());
    match () {
        () if is_plain(path) => Dialect::Ollama,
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

/// An error in OpenAI's dialect, or in Ollama's.
pub(crate) struct Refused<const OLLAMA: bool = false>(ApiError);
pub(crate) type PlainRefused = Refused<true>;

impl<E: Into<ApiError>, const OLLAMA: bool> From<E> for Refused<OLLAMA> {
    fn from(error: E) -> Self {
        Self(error.into())
    }
}

impl<const OLLAMA: bool> IntoResponse for Refused<OLLAMA> {
    fn into_response(self) -> Response {
        refusal(
            &self.0,
            if OLLAMA {
                Dialect::Ollama
            } else {
                Dialect::OpenAi
            },
        )
    }
}
