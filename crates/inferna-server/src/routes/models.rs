//! The list of models, with the fields of both dialects.

use axum::Json;
use axum::extract::rejection::PathRejection;
use axum::extract::{Path, Request, State};
use axum::response::{IntoResponse, Response};
use inferna_protocol::ApiError;
use schemars::JsonSchema;
use serde::Serialize;

use crate::app::App;
use crate::pool::Entry;
use crate::refusal::{dialect, refusal};

#[derive(Serialize, JsonSchema)]
pub(super) struct Card {
    id: String,
    object: &'static str,
    created: u64,
    owned_by: &'static str,
    r#type: &'static str,
    display_name: String,
    created_at: &'static str,
    /// `text`, `embedding`, `reranking`, `transcription`, `voice` or `image`.
    #[schemars(with = "String")]
    kind: inferna::models::Kind,
    /// Whether it takes images in messages.
    vision: bool,
    loaded: bool,
}

impl Card {
    fn of(entry: &Entry) -> Self {
        let name = &entry.listed.name;
        Self {
            id: name.clone(),
            object: "model",
            created: 0,
            owned_by: "inferna",
            r#type: "model",
            display_name: name.clone(),
            created_at: "1970-01-01T00:00:00Z",
            kind: entry.listed.kind,
            vision: entry.listed.sees,
            loaded: entry.is_loaded(),
        }
    }
}

#[derive(Serialize, JsonSchema)]
pub(super) struct ModelList {
    object: &'static str,
    data: Vec<Card>,
    has_more: bool,
}

pub(super) async fn list(State(app): State<App>) -> Json<ModelList> {
    Json(ModelList {
        object: "list",
        data: app
            .pool
            .entries
            .iter()
            .map(|entry| Card::of(entry))
            .collect(),
        has_more: false,
    })
}

pub(super) async fn describe(
    State(app): State<App>,
    name: Result<Path<String>, PathRejection>,
    request: Request,
) -> Response {
    match app
        .pool
        .entries
        .iter()
        .find(|entry| name.as_ref().is_ok_and(|name| name.0 == entry.listed.name))
    {
        Some(entry) => Json(Card::of(entry)).into_response(),
        None => refusal(
            &ApiError::new(404, "no model has that name; /v1/models lists them")
                .code("model_not_found"),
            dialect(&request),
        ),
    }
}
