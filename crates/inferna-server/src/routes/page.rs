//! The chat page's files, which are part of the program.

use axum::Router;
use axum::http::header::{
    CACHE_CONTROL, CONTENT_SECURITY_POLICY, CONTENT_TYPE, REFERRER_POLICY, X_CONTENT_TYPE_OPTIONS,
};
use axum::routing::get;

use crate::app::App;

/// Whatever a model writes, the page can run no other script and reach no other host.
const POLICY: &str = "default-src 'self'; img-src 'self' data: blob:; base-uri 'none'; form-action 'none'; frame-ancestors 'none'";
const SCRIPT: &str = "text/javascript; charset=utf-8";

macro_rules! files {
    ($($name:literal $kind:expr),*) => { [$((concat!("/ui/", $name), $kind, include_str!(concat!("../../ui/", $name)))),*] };
}

pub(super) fn routes() -> Router<App> {
    let files = files!(
        "style.css" "text/css; charset=utf-8",
        "icon.svg" "image/svg+xml",
        "api.js" SCRIPT,
        "app.js" SCRIPT,
        "attachments.js" SCRIPT,
        "capture.js" SCRIPT,
        "dictation.js" SCRIPT,
        "dom.js" SCRIPT,
        "highlight.js" SCRIPT,
        "markdown.js" SCRIPT,
        "microphone.js" SCRIPT,
        "notices.js" SCRIPT,
        "prose.js" SCRIPT,
        "reading.js" SCRIPT,
        "settings.js" SCRIPT,
        "store.js" SCRIPT,
        "turns.js" SCRIPT
    );
    let index = (
        "/",
        "text/html; charset=utf-8",
        include_str!("../../ui/index.html"),
    );
    files
        .into_iter()
        .chain([index])
        .fold(Router::new(), |router, (path, kind, text)| {
            let headers = [
                (CONTENT_TYPE, kind),
                (CONTENT_SECURITY_POLICY, POLICY),
                (X_CONTENT_TYPE_OPTIONS, "nosniff"),
                (REFERRER_POLICY, "no-referrer"),
                (CACHE_CONTROL, "no-cache"),
            ];
            router.route(path, get((headers, text)))
        })
}
