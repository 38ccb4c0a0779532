//! Admits a request and reads its body, within the limits of number, size and time.

use std::hash::{DefaultHasher, Hash, Hasher};
use std::net::IpAddr;
use std::sync::Arc;
use std::time::Duration;

use axum::body::Body;
use axum::extract::{Request, State};
use axum::http::header::{CONTENT_TYPE, USER_AGENT};
use axum::http::request::Parts;
use axum::middleware::Next;
use axum::response::Response;
use http_body_util::BodyExt;
use hyper::body::Body as _;
use inferna_core::Caller;
use inferna_protocol::ApiError;
use tokio::sync::OwnedSemaphorePermit;
use tokio::time::{Instant, timeout_at};

use crate::app::App;
use crate::openapi::unversioned;
use crate::refusal::{dialect, refusal};

/// Each byte of a body buys this much more time, so 16 kB a second is fast enough.
const TIME_PER_BYTE: Duration = Duration::from_micros(62);

/// A request's place, which is free again once its answer has been sent.
#[derive(Clone)]
pub(crate) struct Admission(
    #[expect(dead_code, reason = "it is held")] Arc<[OwnedSemaphorePermit; 2]>,
);

pub(crate) async fn admit(State(app): State<App>, request: Request, next: Next) -> Response {
    let dialect = dialect(&request);
    let (mut head, mut body) = request.into_parts();
    let is_form = head
        .headers
        .get(CONTENT_TYPE)
        .is_some_and(|kind| kind.as_bytes().starts_with(b"multipart/"));
    let (limit, flag) = match is_form
        && ["/audio/", "/images/"]
            .iter()
            .any(|start| unversioned(head.uri.path()).starts_with(start))
    {
        true => (app.config.max_upload_mb, "--max-upload-mb"),
        false => (app.config.max_body_mb, "--max-body-mb"),
    };
    match read(&app, &mut body, limit, flag).await {
        Ok((bytes, admission)) => {
            let caller = caller(&head);
            head.extensions.insert(caller);
            head.extensions.insert(admission.clone());
            let response = next.run(Request::from_parts(head, bytes.into())).await;
            response.map(|body| Body::new(body.map_err(move |error| (&admission, error).1)))
        }
        Err(error) => {
            // A client that is still sending would otherwise see a reset, and never the reason.
            let rest = async move { while let Some(Ok(_)) = body.frame().await {} };
            if error.status != 408 {
                tokio::spawn(tokio::time::timeout(
                    app.config.patience().min(Duration::from_secs(5)),
                    rest,
                ));
            }
            refusal(&error, dialect)
        }
    }
}

/// Programs on one machine have the same address, and mostly differ in their user agents.
fn caller(head: &Parts) -> Caller {
    let mut client = DefaultHasher::new();
    (
        head.extensions.get::<IpAddr>(),
        head.headers.get(USER_AGENT),
    )
        .hash(&mut client);
    Caller::new(client.finish())
}

async fn read(
    app: &App,
    body: &mut Body,
    limit: usize,
    flag: &str,
) -> Result<(Vec<u8>, Admission), ApiError> {
    let busy = |what: &str| {
        ApiError::new(429, format!("{what}; try again shortly")).code("rate_limit_exceeded")
    };
    let take = |bytes: usize| {
        app.limits
            .bytes
            .clone()
            .try_acquire_many_owned(bytes as u32)
            .map_err(|_| busy("too many large requests are in progress"))
    };
    let place = app.limits.requests.clone().try_acquire_owned();
    let place = place.map_err(|_| {
        busy(&format!(
            "{} requests are in progress, which is the limit of --max-requests",
            app.config.max_requests
        ))
    })?;
    let started = Instant::now();
    let mut heard = Instant::now();
    let mut bytes = Vec::new();
    let mut room = take(0)?;
    loop {
        if (bytes.len() as u64).saturating_add(body.size_hint().lower()) > (limit as u64) << 20 {
            return Err(ApiError::new(
                413,
                format!("the body is larger than the limit of {limit} MiB, which {flag} sets"),
            ));
        }
        let deadline =
            heard.min(started + TIME_PER_BYTE * bytes.len() as u32) + app.config.patience();
        let frame = timeout_at(deadline, body.frame())
            .await
            .map_err(|_| ApiError::new(408, "the body came too slowly"))?;
        let Some(frame) = frame
            .transpose()
            .map_err(|error| ApiError::new(400, format!("the body cannot be read: {error}")))?
        else {
            return Ok((bytes, Admission(Arc::new([place, room]))));
        };
        let data = frame.into_data().unwrap_or_default();
        room.merge(take(data.len())?);
        bytes.extend_from_slice(&data);
        heard = Instant::now();
    }
}
