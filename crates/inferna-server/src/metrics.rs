//! Prometheus metrics, and one line in the log for each request. Neither holds what was asked.

use inferna::Stats;
use prometheus_client::metrics::counter::Counter;
use prometheus_client::metrics::family::Family;
use prometheus_client::metrics::gauge::Gauge;
use prometheus_client::metrics::histogram::{Histogram, exponential_buckets};
use prometheus_client::registry::Registry;

type By<M> = Family<Vec<(&'static str, String)>, M, fn() -> M>;

pub(crate) struct Metrics {
    pub registry: Registry,
    pub requests: By<Counter>,
    tokens: By<Counter>,
    first_token: By<Histogram>,
    reply: By<Histogram>,
    pub loaded: By<Gauge>,
    pub engine: By<Gauge>,
    pub context: By<Gauge>,
}

/// The library writes a label as it is given.
pub(crate) fn model(name: &str) -> (&'static str, String) {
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
        let requests = By::default();
        let tokens = By::default();
        let first_token = seconds();
        let reply = seconds();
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
