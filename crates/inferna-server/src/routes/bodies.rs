//! A JSON request body, and a response body that is streamed.

use std::convert::Infallible;
use std::future::ready;
use std::time::Duration;

use axum::body::{Body, Bytes};
use axum::http::header::{CACHE_CONTROL, CONTENT_TYPE};
use axum::http::{HeaderName, HeaderValue};
use axum::response::{IntoResponse, Response};
use futures_util::{Stream, StreamExt};
use inferna::Result;
use inferna_protocol::Frame;

use crate::app::App;
use crate::blocking::blocking;
use crate::guard::WARNING;

pub(super) const EVENTS: &str = "text/event-stream";
pub(super) const LINES: &str = "application/x-ndjson";
/// Keeps proxies from holding back a stream.
pub(super) const UNBUFFERED: [(HeaderName, &str); 2] = [
    (CACHE_CONTROL, "no-cache"),
    (HeaderName::from_static("x-accel-buffering"), "no"),
];

/// Says what an answer lacks, where its body has no place for that.
pub(super) fn warned(mut answer: Response, warning: Option<&str>) -> Response {
    let printable = warning.map(|text| text.replace(|c| !matches!(c, ' '..='~'), "?"));
    let value = printable.and_then(|text| HeaderValue::try_from(text).ok());
    answer
        .headers_mut()
        .extend(value.map(|value| (WARNING, value)));
    answer
}

pub(super) async fn read<T: serde::de::DeserializeOwned + Send + 'static>(
    body: Bytes,
) -> Result<T> {
    blocking(move || inferna_protocol::read(&body)).await
}

/// Streams frames of this kind, with `ping` whenever there has been none for a while.
pub(super) fn pinging(
    app: &App,
    kind: &'static str,
    frames: impl Stream<Item = Vec<Frame>> + Send + 'static,
    ping: Frame,
) -> Response {
    let interval = Duration::from_secs_f64(app.config.ping_interval);
    let pieces = futures_util::stream::unfold(
        (
            frames.filter(|frames| ready(!frames.is_empty())).boxed(),
            ping,
        ),
        move |(mut frames, ping)| async move {
            let next = tokio::time::timeout(interval, frames.next())
                .await
                .unwrap_or_else(|_| Some(vec![ping.clone()]))?;
            Some((
                Ok::<_, Infallible>(String::from_iter(next.into_iter().map(|frame| frame.0))),
                (frames, ping),
            ))
        },
    );
    (
        [(CONTENT_TYPE, kind)],
        UNBUFFERED,
        Body::from_stream(pieces),
    )
        .into_response()
}
