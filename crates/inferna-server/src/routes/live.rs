//! Live transcription over a WebSocket.

use axum::Extension;
use axum::extract::ws::rejection::WebSocketUpgradeRejection;
use axum::extract::ws::{Message, WebSocket, WebSocketUpgrade};
use axum::extract::{Query, State};
use axum::http::Uri;
use axum::response::Response;
use inferna::speech::{LiveTranscription, SAMPLE_RATE, Segment, TranscribeOptions};
use inferna::{Error, Result};
use inferna_protocol::{ApiError, Dialect, ExtraFields};
use serde_json::{Value, json};

use super::form;
use crate::app::App;
use crate::intake::Admission;
use crate::refusal::Refused;
use crate::served::SpeechModel;

const MAX_MESSAGE_BYTES: usize = 4 << 20;

pub(super) async fn upgrade(
    State(app): State<App>,
    Extension(admission): Extension<Admission>,
    uri: Uri,
    socket: Result<WebSocketUpgrade, WebSocketUpgradeRejection>,
) -> Result<Response, Refused> {
    let socket = socket
        .map_err(|_| ApiError::new(400, "this route is a WebSocket"))?
        .max_message_size(MAX_MESSAGE_BYTES);
    let Query(pairs) = Query::<Vec<(String, String)>>::try_from_uri(&uri)
        .map_err(|error| Error::argument("query", error))?;
    let mut rest = ExtraFields::default();
    for (name, text) in &pairs {
        form::add(&mut rest.0, name, text);
    }
    let [model, rate, _] =
        ["model", "sample_rate", "api_key"].map(|name| rest.0.shift_remove(name));
    let rate = rate.map_or(Ok(SAMPLE_RATE), |rate| {
        inferna_core::parse("sample_rate", rate)
    })?;
    let options: TranscribeOptions = rest.into_options()?;
    let lease = app
        .pool
        .lease::<SpeechModel>(model.as_ref().and_then(Value::as_str))
        .await?;
    let live = lease.model.live(rate, &options.or(&lease.defaults))?;
    let draining = app.tasks.token();
    Ok(socket.on_upgrade(move |mut socket| async move {
        let _held = (lease, admission, draining);
        let last = converse(&app, &mut socket, live)
            .await
            .unwrap_or_else(|error| {
                let mut body = ApiError::from(error).body(Dialect::OpenAi);
                body["type"] = "error".into();
                body
            });
        // A client that has gone needs neither.
        let _ = socket.send(Message::text(last.to_string())).await;
        let _ = socket.send(Message::Close(None)).await;
    }))
}

async fn send(socket: &mut WebSocket, segment: &Segment) -> Result<()> {
    let mut event = json!(segment);
    event["type"] = if segment.provisional {
        "provisional"
    } else {
        "segment"
    }
    .into();
    socket
        .send(Message::text(event.to_string()))
        .await
        .map_err(|_| Error::Cancelled)
}

/// Returns the last event. A server that is stopping ends the audio where it is.
async fn converse(app: &App, socket: &mut WebSocket, mut live: LiveTranscription) -> Result<Value> {
    // A sample may be split between two messages.
    let mut bytes = Vec::new();
    while let Some(next) = app
        .stopping
        .run_until_cancelled(tokio::time::timeout(app.config.patience(), socket.recv()))
        .await
    {
        match next.map_err(|_| Error::argument("message", "none came within --client-timeout"))? {
            Some(Ok(Message::Binary(more))) => bytes.extend_from_slice(&more),
            Some(Ok(Message::Text(text)))
                if serde_json::from_str::<Value>(&text)
                    .is_ok_and(|event| event["type"] == "end") =>
            {
                break;
            }
            Some(Ok(Message::Text(_))) => {
                return Err(Error::argument(
                    "message",
                    r#"must be binary samples, or {"type": "end"}"#,
                ));
            }
            Some(Ok(Message::Ping(_) | Message::Pong(_))) => continue,
            Some(Err(error)) => return Err(Error::argument("message", error)),
            _ => return Err(Error::Cancelled),
        }
        let samples = Vec::from_iter(
            bytes
                .as_chunks()
                .0
                .iter()
                .map(|&pair| f32::from(i16::from_le_bytes(pair)) / 32768.0),
        );
        bytes.drain(..samples.len() * 2);
        for segment in live.push_async(&samples).await? {
            send(socket, &segment).await?;
        }
    }
    let mut rest = live.finish();
    while let Some(segment) = rest.next_segment().await {
        send(socket, &segment?).await?;
    }
    let whole = rest.await?;
    Ok(
        json!({"type": "done", "text": whole.text, "language": whole.language, "duration": whole.duration}),
    )
}
