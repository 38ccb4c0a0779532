//! Records each request, and serves `/metrics`.

use std::time::Instant;

use axum::extract::{MatchedPath, Request, State};
use axum::http::header::CONTENT_TYPE;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};

use crate::app::App;
use crate::metrics::model;

pub(crate) async fn record(State(app): State<App>, request: Request, next: Next) -> Response {
    let route = request
        .extensions()
        .get::<MatchedPath>()
        .map_or("other", MatchedPath::as_str)
        .to_owned();
    let method = request.method().clone();
    let started = Instant::now();
    let response = next.run(request).await;
    let status = response.status().as_u16();
    if status >= 400 || method != "GET" {
        tracing::info!(
            "{method} {route} {status} {} ms",
            started.elapsed().as_millis()
        );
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
    for entry in &app.pool.entries {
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
