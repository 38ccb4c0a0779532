//! Starts what any dialect asks, and answers with that dialect's writer.

use std::cell::LazyCell;
use std::sync::Arc;
use std::time::{Duration, Instant};

use axum::body::Bytes;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use axum::{Extension, Json};
use futures_util::stream::{self, StreamExt};
use inferna::{Error, Generation, GenerationOptions, Llm, Message, Prompt, Result};
use inferna_core::Caller;
use inferna_protocol::anthropic::{MessagesRequest, TokenCount};
use inferna_protocol::openai::chat::{ChatRequest, ChatTokenCount};
use inferna_protocol::{
    ApiError, Dialect, ResponseMeta, TextRequest, Translate, keep_alive, note_unreadable,
};
use serde::Serialize;
use serde_json::Value;

use super::bodies::{EVENTS, LINES, pinging};
use super::replies::Replies;
use crate::app::App;
use crate::blocking::blocking;
use crate::refusal::refusal;
use crate::variants::Variant;

/// Prompts that are alike share their work, so a small request could ask for gigabytes.
const MAX_SCORES: usize = 1_000_000;

/// A request with the conversation that it follows, and how long it asks that its model be kept.
async fn read<R: Translate + 'static>(
    app: &App,
    body: Bytes,
) -> Result<(TextRequest, Option<Duration>), ApiError> {
    let app = app.clone();
    let read = move || {
        let mut request = inferna_protocol::read::<R>(&body)?.translate()?;
        if let Some(id) = &request.continuation.previous
            && let [inferna_protocol::Prompt::Messages(messages)] = &mut request.prompts[..]
        {
            let at = request.continuation.instructions;
            messages.splice(at..at, app.conversations.get(id)?);
        }
        Ok((request, keep_alive(&body)))
    };
    blocking(move || Ok(read())).await?
}

fn variant(app: &App, request: &TextRequest) -> Option<Arc<Variant>> {
    app.pool.variants.get(request.model.as_ref()?)
}

/// Takes the request's prompts, in the form that this model takes them. The handle has the defaults
/// of any variant that the request names.
fn prepare(app: &App, llm: &Llm, request: &mut TextRequest) -> Result<(Llm, Vec<Prompt>)> {
    let mut llm = llm.clone();
    if let Some(variant) = variant(app, request) {
        variant.instruct(request);
        llm = llm.with_defaults(&variant.defaults)?;
    }
    let options = &mut request.options;
    if request.reasons_if_able && llm.reasons() && options.continue_final_message != Some(true) {
        options.reasoning.get_or_insert(true);
    }
    // Each reads the projector's header.
    let (sees, hears) = (LazyCell::new(|| llm.sees()), LazyCell::new(|| llm.hears()));
    let reads = |part: &Value| match part["type"].as_str() {
        Some("image_url") => app.media.may_open(part) && *sees,
        Some("input_audio") => *hears,
        _ => false,
    };
    let prompt = |prompt| match prompt {
        inferna_protocol::Prompt::Text(text) => Ok(Prompt::Text(text)),
        inferna_protocol::Prompt::Tokens(tokens) => Ok(Prompt::Tokens(tokens)),
        inferna_protocol::Prompt::Messages(mut messages) => {
            note_unreadable(&mut messages, reads);
            app.media.inline(&mut messages)?;
            Message::list_from_json(messages.into()).map(Prompt::Chat)
        }
    };
    let prompts = request
        .prompts
        .drain(..)
        .map(prompt)
        .collect::<Result<_>>()?;
    Ok((llm, prompts))
}

/// Counts the tokens of a request for one conversation. `describe` makes the answer of that number.
async fn count<R: Translate + 'static, T: Serialize + Send + 'static>(
    app: App,
    body: Bytes,
    describe: fn(&Llm, usize) -> Result<T>,
) -> Response {
    let counted = async {
        let (mut request, _) = read::<R>(&app, body).await?;
        let llm = app.pool.lease::<Llm>(request.model.as_deref()).await?;
        let count = move || {
            let (handle, mut prompts) = prepare(&app, &llm, &mut request)?;
            let tokens = handle.count_tokens(prompts.remove(0), &request.options)?;
            describe(&handle, tokens)
        };
        Ok(blocking(count).await?)
    };
    counted.await.map_or_else(
        |error| refusal(&error, R::DIALECT),
        |answer| Json(answer).into_response(),
    )
}

pub(super) async fn count_messages(State(app): State<App>, body: Bytes) -> Response {
    count::<MessagesRequest, _>(app, body, |_, input_tokens| Ok(TokenCount { input_tokens })).await
}

pub(super) async fn count_chat(State(app): State<App>, body: Bytes) -> Response {
    let describe = |llm: &Llm, input_tokens| {
        Ok(ChatTokenCount {
            input_tokens,
            n_ctx: llm.n_ctx(),
            tool_format: llm.formats()?.tool_format,
            vision: llm.sees(),
        })
    };
    count::<ChatRequest, _>(app, body, describe).await
}

pub(super) async fn answer<R: Translate + 'static>(
    State(app): State<App>,
    Extension(caller): Extension<Caller>,
    body: Bytes,
) -> Response {
    run::<R>(app, caller, body)
        .await
        .unwrap_or_else(|error| refusal(&error, R::DIALECT))
}

async fn run<R: Translate + 'static>(
    app: App,
    caller: Caller,
    body: Bytes,
) -> Result<Response, ApiError> {
    let (mut request, keep_alive) = read::<R>(&app, body).await?;
    let (asked, name) = (Instant::now(), request.model.as_deref());
    let meta = |name: &str| {
        Ok::<_, Error>(ResponseMeta {
            loading: asked.elapsed(),
            keep_alive,
            ..ResponseMeta::new(name)?
        })
    };
    if request.prompts.is_empty() {
        let entry = app.pool.find_any(name).await?;
        app.pool.keep(&entry, keep_alive).await?;
        return Ok(Json(request.writer.whole(&meta(&entry.listed.name)?, &[])).into_response());
    }
    let llm = app.pool.lease::<Llm>(name).await?;
    llm.keep_alive(keep_alive);
    let (meta, stream, shared) = (
        meta(
            variant(&app, &request)
                .as_ref()
                .map_or(llm.name(), |variant| &variant.name),
        )?,
        request.stream,
        app.clone(),
    );
    let mut replies = blocking(move || {
        let history = match &request.prompts[..] {
            [inferna_protocol::Prompt::Messages(messages)] if request.continuation.store => {
                Some(messages[request.continuation.instructions..].to_vec())
            }
            _ => None,
        };
        let (handle, prompts) = prepare(&shared, &llm, &mut request)?;
        if !shared.in_process {
            llm.check_room()?;
        }
        let generations = start(&handle.for_caller(caller), prompts, &request)?;
        Ok(Replies::new(
            shared,
            llm,
            meta,
            request.writer,
            generations,
            history,
        ))
    })
    .await?;
    if !stream {
        return Ok(replies.whole().await?);
    }
    let (first, ping) = replies.start();
    let rest = stream::unfold(Some(replies), |replies| async move {
        Some(replies?.next_frames().await)
    });
    let kind = if R::DIALECT == Dialect::Ollama {
        LINES
    } else {
        EVENTS
    };
    Ok(pinging(&app, kind, stream::iter([first]).chain(rest), ping))
}

/// If one is refused, those before it are dropped, which cancels them.
fn start(llm: &Llm, prompts: Vec<Prompt>, request: &TextRequest) -> Result<Vec<Generation>> {
    let mut generations = Vec::new();
    let (several, mut scores) = (prompts.len() > 1, 0);
    let per_token = usize::from(request.scores) * (1 + request.options.top_logprobs.unwrap_or(0));
    for (index, prompt) in prompts.into_iter().enumerate() {
        for (offset, prompt) in (0..).zip(std::iter::repeat_n(prompt, request.n)) {
            let mut options = request.options.clone();
            options.seed = options.seed.or(llm.default_seed());
            if let Some(seed) = options.fixed_seed() {
                options.seed = Some(seed.wrapping_add(offset) % GenerationOptions::RANDOM_SEED);
            }
            let started = if request.scores {
                llm.submit_scored(prompt, &options, request.generates)
            } else if request.stream {
                llm.stream(prompt, &options)
            } else {
                llm.submit(prompt, &options)
            };
            scores += per_token * started.as_ref().map_or(0, Generation::prompt_tokens);
            if scores > MAX_SCORES {
                let reason = format!(
                    "with echo, a request may ask for at most {MAX_SCORES} log-probabilities"
                );
                return Err(Error::too_large("logprobs", reason));
            }
            generations.push(started.map_err(|cause| {
                if several {
                    Error::InBatch {
                        index,
                        cause: cause.into(),
                    }
                } else {
                    cause
                }
            })?);
        }
    }
    Ok(generations)
}
