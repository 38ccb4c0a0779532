//! Who may call: by the name they used, the page they came from, and their key.

use std::net::IpAddr;

use axum::extract::{Query, Request, State};
use axum::http::header::{AUTHORIZATION, HOST, ORIGIN, RETRY_AFTER, UPGRADE};
use axum::http::uri::Authority;
use axum::middleware::Next;
use axum::response::Response;
use base64::prelude::{BASE64_STANDARD, Engine};
use inferna_protocol::ApiError;
use subtle::ConstantTimeEq;
use tower_http::cors::{AllowHeaders, AllowMethods, AllowOrigin, CorsLayer};

use crate::app::App;
use crate::refusal::{dialect, refusal};

/// The header that says what an answer lacks.
pub(crate) const WARNING: axum::http::HeaderName =
    axum::http::HeaderName::from_static("x-inferna-warning");

fn header(request: &Request, name: impl axum::http::header::AsHeaderName) -> Option<&str> {
    request
        .headers()
        .get(name)
        .map(|value| value.to_str().unwrap_or("?"))
}

fn lists(allowed: &[String], value: &str) -> bool {
    allowed
        .iter()
        .any(|entry| entry == "*" || entry.trim_end_matches('/').eq_ignore_ascii_case(value))
}

/// A web page can reach a local server through a name that its author points at it.
fn is_own_host(app: &App, authority: &str) -> bool {
    let Ok(parsed) = authority.parse::<Authority>() else {
        return false;
    };
    let name = parsed
        .host()
        .trim_matches(['[', ']'])
        .trim_end_matches('.')
        .to_lowercase();
    let local = match name.parse::<IpAddr>() {
        Ok(address) => address.is_loopback() || address.is_unspecified() || !app.is_loopback,
        Err(_) => {
            [
                "localhost",
                "host.docker.internal",
                "host.containers.internal",
                &app.config.host.to_lowercase(),
            ]
            .contains(&name.as_str())
                || name.ends_with(".localhost")
        }
    };
    local || lists(&app.config.allow_host, &name) || lists(&app.config.allow_host, authority)
}

/// Whether a page is served from this machine, or is the web view of an editor or a desktop app.
fn is_local(origin: &str) -> bool {
    let is_loopback = |host: &str| match host.trim_matches(['[', ']']).parse::<IpAddr>() {
        Ok(address) => address.is_loopback(),
        Err(_) => host == "localhost" || host.ends_with(".localhost"),
    };
    match origin.split_once("://") {
        Some(("http" | "https", authority)) => authority
            .parse::<Authority>()
            .is_ok_and(|it| is_loopback(it.host())),
        Some((scheme, _)) => ["app", "tauri", "vscode-file", "vscode-webview"].contains(&scheme),
        None => false,
    }
}

pub(crate) async fn check_source(State(app): State<App>, request: Request, next: Next) -> Response {
    let (host, origin) = (header(&request, HOST), header(&request, ORIGIN));
    let is_same = |origin: &str| {
        origin
            .split_once("://")
            .zip(host)
            .is_some_and(|((_, authority), host)| authority.eq_ignore_ascii_case(host))
    };
    let is_allowed = |origin| {
        is_same(origin)
            || app.is_loopback && is_local(origin)
            || lists(&app.config.allow_origin, origin)
    };
    let message = match (host, origin) {
        (Some(host), _) if !is_own_host(&app, host) => format!(
            "this server does not answer to the name {host}; start it with --allow-host to add that"
        ),
        (_, Some(origin)) if !is_allowed(origin) => {
            format!(
                "pages from {origin} may not call this server; start it with --allow-origin to let them"
            )
        }
        _ => return next.run(request).await,
    };
    refusal(&ApiError::new(403, message), dialect(&request))
}

/// For the origins that `check_source` has let by.
pub(crate) fn cors() -> CorsLayer {
    CorsLayer::new()
        .allow_origin(AllowOrigin::mirror_request())
        .allow_methods(AllowMethods::mirror_request())
        .allow_headers(AllowHeaders::mirror_request())
        .expose_headers([RETRY_AFTER, WARNING])
}

#[derive(serde::Deserialize)]
struct InQuery {
    api_key: String,
}

fn credentials<'a>(request: &'a Request, wanted: &str) -> Option<&'a str> {
    let (scheme, token) = header(request, AUTHORIZATION)?.split_once(' ')?;
    scheme.eq_ignore_ascii_case(wanted).then(|| token.trim())
}

pub(crate) async fn check_key(State(app): State<App>, request: Request, next: Next) -> Response {
    let Some(key) = &app.config.api_key else {
        return next.run(request).await;
    };
    // AUTOMATIC1111's clients send a name and a password.
    let basic = credentials(&request, "basic")
        .and_then(|token| String::from_utf8(BASE64_STANDARD.decode(token).ok()?).ok());
    // A browser cannot put a header on a WebSocket.
    let query = Query::<InQuery>::try_from_uri(request.uri())
        .ok()
        .filter(|_| request.headers().contains_key(UPGRADE));
    let offered = [
        credentials(&request, "bearer"),
        basic
            .as_deref()
            .and_then(|both| Some(both.split_once(':')?.1)),
        header(&request, "x-api-key"),
        query.as_ref().map(|query| query.api_key.as_str()),
    ];
    if offered
        .into_iter()
        .flatten()
        .any(|offered| offered.as_bytes().ct_eq(key.as_bytes()).into())
    {
        return next.run(request).await;
    }
    let error = ApiError::new(
        401,
        "the API key is missing or wrong; send it as `Authorization: Bearer KEY`",
    )
    .code("invalid_api_key");
    refusal(&error, dialect(&request))
}
