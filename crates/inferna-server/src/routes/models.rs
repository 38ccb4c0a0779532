//! The list of models, with the fields of both dialects.

use std::sync::Arc;

use axum::Json;
use axum::extract::rejection::PathRejection;
use axum::extract::{Path, Request, State};
use axum::response::{IntoResponse, Response};
use inferna_protocol::ApiError;
use schemars::JsonSchema;
use serde::Serialize;

use crate::app::App;
use crate::blocking::blocking;
use crate::pool::Entry;
use crate::refusal::{Refused, dialect, refusal};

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
    /// Of `completion`, `tools`, `thinking`, `vision` and `embedding`.
    capabilities: Vec<&'static str>,
    /// The most tokens of prompt and reply.
    context_length: Option<u64>,
    /// The same, under vLLM's name.
    max_model_len: Option<u64>,
    loaded: bool,
}

impl Card {
    fn of(name: &str, entry: &Entry) -> Self {
        Self {
            id: name.into(),
            object: "model",
            created: 0,
            owned_by: "inferna",
            r#type: "model",
            display_name: name.into(),
            created_at: "1970-01-01T00:00:00Z",
            kind: entry.listed.kind,
            vision: entry.listed.sees,
            capabilities: entry.capabilities(),
            context_length: entry.context_length(),
            max_model_len: entry.context_length(),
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

pub(super) async fn list(State(app): State<App>) -> Result<Json<ModelList>, Refused> {
    let entries = app.pool.list().await?;
    let data = blocking(move || {
        Ok(entries
            .iter()
            .map(|(name, entry)| Card::of(name, entry))
            .collect())
    })
    .await?;
    Ok(Json(ModelList {
        object: "list",
        data,
        has_more: false,
    }))
}

pub(super) async fn describe(
    State(app): State<App>,
    name: Result<Path<String>, PathRejection>,
    request: Request,
) -> Response {
    let (name, dialect) = (
        name.map(|name| name.0).unwrap_or_default(),
        dialect(&request),
    );
    // The only model answers requests by any name, and is described by its own alone.
    let is_named = |entry: &Arc<Entry>| {
        app.config.discovers()
            || app.pool.variants.get(&name).is_some()
            || entry.listed.name == name
    };
    let card = match app.pool.find(None, Some(&name)).await.ok().filter(is_named) {
        Some(entry) => blocking(move || Ok(Card::of(&name, &entry)))
            .await
            .map_err(ApiError::from),
        None => Err(
            ApiError::new(404, "no model has that name; /v1/models lists them")
                .code("model_not_found"),
        ),
    };
    card.map_or_else(
        |error| refusal(&error, dialect),
        |card| Json(card).into_response(),
    )
}
