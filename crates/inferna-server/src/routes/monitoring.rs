//! Records each request, and serves `/metrics`.

use std::time::Instant;

use axum::body::Body;
use axum::extract::{MatchedPath, Request, State};
use axum::http::header::CONTENT_TYPE;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use http_body_util::BodyExt;

use crate::app::App;
use crate::metrics::model;

/// Is logged when its answer has been sent, or its client has left.
struct LogLine(String, Instant);

impl Drop for LogLine {
    fn drop(&mut self) {
        tracing::info!("{} {} ms", self.0, self.1.elapsed().as_millis());
    }
}

pub(crate) async fn record(State(app): State<App>, request: Request, next: Next) -> Response {
    let route = request
        .extensions()
        .get::<MatchedPath>()
        .map_or("other", MatchedPath::as_str)
        .to_owned();
    // A path is the client's text, so it is cut and escaped.
    let path = request.uri().path();
    let shown = match route.as_str() {
        "other" => format!("{:?}", &path[..path.floor_char_boundary(200)]),
        route => route.into(),
    };
    let (method, started) = (request.method().clone(), Instant::now());
    let mut response = next.run(request).await;
    let status = response.status().as_u16();
    if status >= 400 || method != "GET" {
        let line = LogLine(format!("{method} {shown} {status}"), started);
        response = response.map(|body| Body::new(body.map_err(move |error| (&line, error).1)));
    }
    app.metrics
        .requests
        .get_or_create(&vec![("route", route), ("status", status.to_string())])
        .inc();
    response
}

pub(crate) async fn expose(State(app): State<App>) -> impl IntoResponse {
    let metrics = &app.metrics;
    let mut text = String::new();
    for entry in app.pool.entries() {
        let name = model(&entry.listed.name);
        let status = entry
            .llm()
            .and_then(|llm| llm.status().ok())
            .unwrap_or_default();
        metrics
            .loaded
            .get_or_create(&vec![name.clone()])
            .set(entry.is_loaded().into());
        if entry.listed.kind == inferna::models::Kind::Text {
            metrics
                .context
                .get_or_create(&vec![name.clone()])
                .set(status.context_used as i64);
            for (state, count) in [("running", status.running), ("waiting", status.waiting)] {
                metrics
                    .engine
                    .get_or_create(&vec![name.clone(), ("state", state.into())])
                    .set(count as i64);
            }
        }
    }
    prometheus_client::encoding::text::encode(&mut text, &metrics.registry)
        .expect("a string takes any text");
    (
        [(
            CONTENT_TYPE,
            "application/openmetrics-text; version=1.0.0; charset=utf-8",
        )],
        text,
    )
}
