//! Prometheus metrics, and one line in the log for each request. Neither holds what was asked.

use std::time::Instant;

use axum::extract::{MatchedPath, Request, State};
use axum::http::header::CONTENT_TYPE;
use axum::middleware::Next;
use axum::response::{IntoResponse, Response};
use inferna::Stats;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

use crate::routes::App;

type By<M> = Family<Vec<(&'static str, String)>, M, fn() -> M>;

pub(crate) struct Metrics {
    registry: Registry,
    requests: By<Counter>,
    tokens: By<Counter>,
    first_token: By<Histogram>,
    reply: By<Histogram>,
    loaded: By<Gauge>,
    engine: By<Gauge>,
    context: By<Gauge>,
}

/// The library writes a label as it is given.
fn model(name: &str) -> (&'static str, String) {
    (
        "model",
        name.replace('\\', "\\\\")
            .replace('"', "\\\"")
            .replace('\n', "\\n"),
    )
}

impl Metrics {
    pub fn new() -> Self {
        let seconds =
            || By::new_with_constructor(|| Histogram::new(exponential_buckets(0.01, 2.0, 16)));
        let (requests, tokens, first_token, reply) =
            (By::default(), By::default(), seconds(), seconds());
        let (loaded, engine, context) = (By::default(), By::default(), By::default());
        let mut registry = Registry::with_prefix("inferna");
        registry.register(
            "http_requests",
            "Requests, by route and status",
            requests.clone(),
        );
        registry.register(
            "tokens",
            "Tokens of finished replies, by kind: prompt, cached or generated",
            tokens.clone(),
        );
        registry.register(
            "first_token_seconds",
            "Time to a reply's first token",
            first_token.clone(),
        );
        registry.register("reply_seconds", "Time to a reply's end", reply.clone());
        registry.register(
            "model_loaded",
            "1 if the model is in memory",
            loaded.clone(),
        );
        registry.register(
            "replies",
            "Replies in progress, by state: running or waiting",
            engine.clone(),
        );
        registry.register(
            "context_tokens",
            "Tokens in the model's context",
            context.clone(),
        );
        Self {
            registry,
            requests,
            tokens,
            first_token,
            reply,
            loaded,
            engine,
            context,
        }
    }

    pub fn count(&self, name: &str, stats: &Stats) {
        for (kind, count) in [
            ("prompt", stats.prompt_tokens),
            ("cached", stats.cached_tokens),
            ("generated", stats.generated_tokens),
        ] {
            self.tokens
                .get_or_create(&vec![model(name), ("kind", kind.into())])
                .inc_by(count as u64);
        }
        self.first_token
            .get_or_create(&vec![model(name)])
            .observe(stats.time_to_first_token);
        self.reply
            .get_or_create(&vec![model(name)])
            .observe(stats.total_time);
    }
}

pub(crate) async fn record(State(app): State<App>, request: Request, next: Next) -> Response {
    let route = request
        .extensions()
        .get::<MatchedPath>()
        .map_or("other", MatchedPath::as_str)
        .to_owned();
    let (method, started) = (request.method().clone(), Instant::now());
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
    let (metrics, mut text) = (&app.metrics, String::new());
    for entry in &app.pool.entries {
        let (name, status) = (
            model(&entry.listed.name),
            entry
                .llm()
                .and_then(|llm| llm.status().ok())
                .unwrap_or_default(),
        );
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
