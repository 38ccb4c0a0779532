//! Errors as HTTP responses, in the dialect of the request.

use axum::Json;
use axum::extract::Request;
use axum::http::StatusCode;
use axum::http::header::RETRY_AFTER;
use axum::response::{IntoResponse, Response};
use inferna_protocol::{ApiError, Dialect};

pub(crate) fn dialect(request: &Request) -> Dialect {
    match request.uri().path().starts_with("/v1/messages")
        || request.headers().contains_key("anthropic-version")
    {
        true => Dialect::Anthropic,
        false => Dialect::OpenAi,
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
