//! Ollama's routes that list, describe, pull, create and delete models.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::time::{Duration, SystemTime};

use axum::Json;
use axum::body::Bytes;
use axum::extract::State;
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use futures_util::stream::{self, StreamExt};
use inferna::models::{self, Kind};
use inferna::{Error, Progress, Stage};
use inferna_protocol::ollama::{CreateRequest, ModelRequest, timestamp};
use inferna_protocol::{ApiError, Dialect, Frame};
use serde_json::{Value, json};

use super::bodies::{LINES, pinging, read};
use crate::app::App;
use crate::blocking::blocking;
use crate::pool::Entry;
use crate::refusal::PlainRefused;
use crate::variants::Variant;

/// The release of Ollama whose API this is. Clients decide by it what they may send.
const VERSION: &str = "0.12.11";
/// As Ollama reports a model that never expires.
const FOR_EVER: Duration = Duration::from_secs(290 * 365 * 24 * 3600);

type Answer<T = Json<Value>> = Result<T, PlainRefused>;

fn card(name: &str, entry: &Entry) -> Value {
    let info = entry.listed.info.as_ref();
    let modified = info.and_then(|info| info.path.metadata().ok()?.modified().ok());
    let modified = modified.unwrap_or(SystemTime::UNIX_EPOCH);
    let size = info.map_or(entry.listed.bytes, |info| info.size);
    // It changes when the file does. Hashing the weights would take minutes.
    let mut digest = DefaultHasher::new();
    (name, size, modified).hash(&mut digest);
    let family = info.map_or("", |info| &info.architecture);
    let parameters = match info.map_or(0, |info| info.parameters) as f64 {
        count @ 1e9.. => format!("{:.1}B", count / 1e9),
        count => format!("{:.0}M", count / 1e6),
    };
    json!({
        "name": name,
        "model": name,
        "modified_at": timestamp(modified),
        "size": size,
        "digest": format!("{:016x}", digest.finish()).repeat(4),
        "details": {
            "parent_model": "",
            "format": "gguf",
            "family": family,
            "families": [family],
            "parameter_size": parameters,
            "quantization_level": info.and_then(|info| info.file_type).unwrap_or("unknown"),
        },
    })
}

pub(super) async fn version() -> Json<Value> {
    Json(json!({"version": VERSION, "inferna": env!("CARGO_PKG_VERSION")}))
}

/// Ollama's clients would offer any other kind for chat.
pub(super) async fn tags(State(app): State<App>) -> Answer {
    let mut entries = app.pool.list().await?;
    entries.retain(|(_, entry)| matches!(entry.listed.kind, Kind::Text | Kind::Embedding));
    Ok(Json(
        json!({"models": Vec::from_iter(entries.iter().map(|(name, entry)| card(name, entry)))}),
    ))
}

pub(super) async fn ps(State(app): State<App>) -> Json<Value> {
    let loaded = app
        .pool
        .entries()
        .into_iter()
        .filter(|entry| entry.is_loaded());
    let cards = loaded.map(|entry| {
        let mut card = card(&entry.listed.name, &entry);
        let left = entry
            .time_left(app.config.idle())
            .map_or(FOR_EVER, |left| left.min(FOR_EVER));
        card["expires_at"] = timestamp(SystemTime::now() + left).into();
        if !entry.listed.shared {
            card["size"] = (entry.bytes() + entry.on_gpus()).into();
        }
        (card["size_vram"], card["context_length"]) =
            (entry.on_gpus().into(), entry.context_length().into());
        card
    });
    Json(json!({"models": Vec::from_iter(cards)}))
}

pub(super) async fn show(State(app): State<App>, body: Bytes) -> Answer {
    let request: ModelRequest = read(body).await?;
    let entry = app.pool.find_any(Some(request.model()?)).await?;
    let variant = app.pool.variants.get(request.model()?);
    let describe = move || {
        let (mut card, info) = (card(&entry.listed.name, &entry), entry.listed.info.as_ref());
        let mut metadata = info.map(|info| info.metadata.clone()).unwrap_or_default();
        metadata
            .retain(|key, value| !value.is_object() && !key.starts_with("tokenizer.chat_template"));
        metadata
            .extend(info.map(|info| ("general.parameter_count".into(), info.parameters.into())));
        Ok(Json(json!({
            "modelfile": format!("FROM {}\n", entry.listed.name),
            "parameters": entry.context_length().map(|tokens| format!("num_ctx {tokens}")).unwrap_or_default(),
            "template": info.and_then(|info| info.chat_template.as_deref()).unwrap_or_default(),
            "system": variant.and_then(|variant| variant.system.clone()).unwrap_or_default(),
            "details": card["details"].take(),
            "model_info": metadata,
            "capabilities": entry.capabilities(),
            "modified_at": card["modified_at"].take(),
        })))
    };
    Ok(blocking(describe).await?)
}

fn check_allowed(app: &App) -> Result<(), ApiError> {
    let reason =
        "pulling, creating and deleting models is off; start the server with --allow-manage";
    app.config
        .allow_manage
        .then_some(())
        .ok_or_else(|| ApiError::new(403, reason))
}

/// A request cannot name a file or a folder.
async fn hub_name(request: &ModelRequest) -> Result<String, ApiError> {
    let name = request.model()?.to_owned();
    let checked = blocking(move || Ok(models::is_on_hub(&name).then_some(name))).await?;
    checked.ok_or_else(|| {
        ApiError::new(
            404,
            "model: must be a hub id, or a short name that `inferna list --names` shows",
        )
    })
}

fn failure(error: Error) -> ApiError {
    match error {
        Error::ModelNotFound(message) => ApiError::new(404, message),
        Error::Download(message) => ApiError::new(502, message),
        other => other.into(),
    }
}

pub(super) async fn create(State(app): State<App>, body: Bytes) -> Answer<Response> {
    check_allowed(&app)?;
    let request: CreateRequest = read(body).await?;
    let kind = if request.stream == Some(false) {
        "application/json"
    } else {
        LINES
    };
    blocking(move || app.pool.add_variant(Variant::new(request)?)).await?;
    Ok((
        [(CONTENT_TYPE, kind)],
        Frame::line(json!({"status": "success"})).0,
    )
        .into_response())
}

pub(super) async fn delete(State(app): State<App>, body: Bytes) -> Answer {
    let request: ModelRequest = read(body).await?;
    check_allowed(&app)?;
    if app.pool.variants.remove(request.model()?) {
        return Ok(Json(json!({"status": "success"})));
    }
    let name = hub_name(&request).await?;
    blocking(move || models::remove(name))
        .await
        .map_err(failure)?;
    app.pool.list().await?;
    Ok(Json(json!({"status": "success"})))
}

fn status(
    Progress {
        stage,
        name,
        done,
        total,
        ..
    }: Progress,
) -> Frame {
    let doing = match stage {
        Stage::Downloading => "pulling",
        Stage::Converting => "converting",
        _ => "waiting for",
    };
    Frame::line(
        json!({"status": format!("{doing} {name}"), "digest": name, "total": total, "completed": done}),
    )
}

/// A client that leaves ends the pull.
pub(super) async fn pull(State(app): State<App>, body: Bytes) -> Answer<Response> {
    let request: ModelRequest = read(body).await?;
    check_allowed(&app)?;
    let name = hub_name(&request).await?;
    let (sender, mut updates) = tokio::sync::mpsc::channel(1);
    let pulling = tokio::task::spawn_blocking(move || {
        // Progress that finds the last still unread is not worth sending.
        let report = |progress| match sender.try_send(status(progress)) {
            Err(_) if sender.is_closed() => Err(Error::Cancelled),
            _ => Ok(()),
        };
        models::pull(name, report)
    });
    let outcome = async move {
        let pulled = pulling
            .await
            .unwrap_or_else(|error| Err(Error::Engine(error.to_string())));
        pulled
            .map(|_| json!({"status": "success"}))
            .map_err(failure)
    };
    if request.stream == Some(false) {
        return Ok(Json(outcome.await?).into_response());
    }
    let last = async {
        Frame::line(
            outcome
                .await
                .unwrap_or_else(|error| error.body(Dialect::Ollama)),
        )
    };
    let frames = stream::poll_fn(move |cx| updates.poll_recv(cx)).chain(stream::once(last));
    let ping = Frame::line(json!({"status": "pulling"}));
    Ok(pinging(&app, LINES, frames.map(|frame| vec![frame]), ping))
}
