//! Runs what any dialect asks, and hands the replies to that dialect's writer.

use axum::Json;
use axum::body::Bytes;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use futures_util::stream::{self, BoxStream, SelectAll, StreamExt};
use inferna::{Delta, Error, Generation, GenerationOptions, Llm, Message, Prompt, Result};
use inferna_protocol::anthropic::{MessagesRequest, TokenCount};
use inferna_protocol::{
    ApiError, Dialect, Frame, Reply, ResponseMeta, TextRequest, Translate, Writer,
};

use super::bodies::events;
use crate::app::App;
use crate::blocking::blocking;
use crate::pool::Lease;
use crate::refusal::refusal;

/// A request with its model, and with its prompts as the engine takes them.
async fn prepare<R: Translate + 'static>(
    app: &App,
    body: Bytes,
) -> Result<(TextRequest, Vec<Prompt>, Lease<Llm>), ApiError> {
    let shared = app.clone();
    let read = blocking(move || {
        let mut request = inferna_protocol::read::<R>(&body)?.translate()?;
        let prompt = |prompt| match prompt {
            inferna_protocol::Prompt::Text(text) => Ok(Prompt::Text(text)),
            inferna_protocol::Prompt::Messages(mut messages) => {
                shared.media.inline(&mut messages)?;
                Message::list_from_json(messages.into()).map(Prompt::Chat)
            }
        };
        let prompts = std::mem::take(&mut request.prompts)
            .into_iter()
            .map(prompt)
            .collect::<Result<Vec<_>>>()?;
        Ok((request, prompts))
    });
    let (mut request, prompts) = read.await?;
    let llm = app.pool.lease::<Llm>(request.model.as_deref()).await?;
    if request.reasons_if_able && llm.reasons() {
        request.options.reasoning.get_or_insert(true);
    }
    Ok((request, prompts, llm))
}

pub(super) async fn count(State(app): State<App>, body: Bytes) -> Response {
    let counted = async {
        let (request, mut prompts, llm) = prepare::<MessagesRequest>(&app, body).await?;
        Ok(blocking(move || llm.count_tokens(prompts.remove(0), &request.options)).await?)
    };
    counted.await.map_or_else(
        |error| refusal(&error, Dialect::Anthropic),
        |input_tokens| Json(TokenCount { input_tokens }).into_response(),
    )
}

pub(super) async fn answer<R: Translate + 'static>(
    State(app): State<App>,
    body: Bytes,
) -> Response {
    run::<R>(app, body)
        .await
        .unwrap_or_else(|error| refusal(&error, R::DIALECT))
}

async fn run<R: Translate + 'static>(app: App, body: Bytes) -> Result<Response, ApiError> {
    let (
        TextRequest {
            n,
            options,
            stream,
            mut writer,
            ..
        },
        prompts,
        llm,
    ) = prepare::<R>(&app, body).await?;
    let meta = ResponseMeta::new(llm.name())?;
    let engine = Llm::clone(&llm);
    let waits = app.in_process;
    let generations = blocking(move || start(&engine, prompts, n, &options, stream, waits)).await?;
    let first = stream.then(|| writer.start(&meta, generations[0].prompt_tokens()));
    let ping = writer.ping();
    let replies = vec![None; generations.len()];
    let steps = stream::select_all(generations.into_iter().enumerate().map(steps));
    let mut run = Run {
        app: app.clone(),
        llm,
        meta,
        writer,
        steps,
        replies,
    };
    let Some(first) = first else {
        while let Some(step) = run.steps.next().await {
            run.note(&step?)?;
        }
        return Ok(Json(run.writer.whole(
            &run.meta,
            &Vec::from_iter(run.replies.into_iter().flatten()),
        ))
        .into_response());
    };
    let rest = stream::unfold(
        Some(run),
        |run| async move { Some(run?.next_frames().await) },
    );
    Ok(events(&app, stream::iter([first]).chain(rest), ping))
}

/// If one is refused, those before it are dropped, which cancels them.
fn start(
    llm: &Llm,
    prompts: Vec<Prompt>,
    n: usize,
    options: &GenerationOptions,
    stream: bool,
    waits: bool,
) -> Result<Vec<Generation>> {
    let mut generations = Vec::new();
    let several = prompts.len() > 1;
    for (index, prompt) in prompts.into_iter().enumerate() {
        for (offset, prompt) in (0..).zip(std::iter::repeat_n(prompt, n)) {
            let mut options = options.clone();
            options.seed = options.seed.or(llm.default_seed());
            if let Some(seed) = options.fixed_seed() {
                options.seed = Some(seed.wrapping_add(offset) % GenerationOptions::RANDOM_SEED);
            }
            if !waits {
                llm.check_room()?;
            }
            let started = if stream {
                llm.stream(prompt, &options)
            } else {
                llm.submit(prompt, &options)
            };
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

enum Step {
    More(usize, Delta),
    Finished(usize, Box<inferna::Response>),
}

fn steps((index, generation): (usize, Generation)) -> BoxStream<'static, Result<Step>> {
    let next = move |generation: Option<Generation>| async move {
        let mut generation = generation?;
        Some(match generation.next_delta().await {
            Some(delta) => (
                delta.map(|delta| Step::More(index, delta)),
                Some(generation),
            ),
            None => (
                generation
                    .await
                    .map(|response| Step::Finished(index, response.into())),
                None,
            ),
        })
    };
    stream::unfold(Some(generation), next).boxed()
}

/// Dropping it, as a client that leaves does, cancels its replies.
struct Run {
    app: App,
    steps: SelectAll<BoxStream<'static, Result<Step>>>,
    llm: Lease<Llm>,
    meta: ResponseMeta,
    writer: Box<dyn Writer>,
    replies: Vec<Option<Reply>>,
}

impl Run {
    fn note(&mut self, step: &Step) -> Result<()> {
        if let Step::Finished(index, response) = step {
            self.app.metrics.count(self.llm.name(), &response.stats);
            let thought = response
                .reasoning
                .as_ref()
                .map_or(Ok(Vec::new()), |text| self.llm.tokenize(text, false, false))?;
            self.replies[*index] = Some(Reply {
                reasoning_tokens: thought.len().min(response.stats.generated_tokens),
                response: *response.clone(),
            });
        }
        Ok(())
    }

    /// With itself, unless those frames are the last.
    async fn next_frames(mut self) -> (Vec<Frame>, Option<Self>) {
        let frames = match self
            .steps
            .next()
            .await
            .map(|step| step.and_then(|step| self.note(&step).map(|()| step)))
        {
            Some(Ok(Step::More(index, delta))) => self.writer.delta(&self.meta, index, delta),
            Some(Ok(Step::Finished(index, _))) => self.replies[index]
                .iter()
                .flat_map(|reply| self.writer.finished(&self.meta, index, reply))
                .collect(),
            Some(Err(error)) => {
                return (vec![self.writer.failure(&self.meta, &error.into())], None);
            }
            None => {
                return (
                    self.writer.end(
                        &self.meta,
                        &Vec::from_iter(self.replies.into_iter().flatten()),
                    ),
                    None,
                );
            }
        };
        (frames, Some(self))
    }
}
