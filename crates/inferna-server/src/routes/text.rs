//! Embeddings, reranking and tokens.

use std::time::Instant;

use axum::Json;
use axum::body::Bytes;
use axum::extract::State;
use axum::response::{IntoResponse, Response};
use inferna::embedding::{EmbedOptions, Reranker, normalized};
use inferna::models::Kind;
use inferna::{Error, Llm};
use inferna_protocol::ollama::{EmbedAnswer, EmbedRequest};
use inferna_protocol::text::{
    Content, DetokenizeRequest, EmbeddingList, EmbeddingRequest, Ranking, RerankRequest,
    TokenizeRequest, TokenizerInfo, Tokens,
};
use inferna_protocol::{ApiError, ResponseMeta, keep_alive};

use super::bodies::read;
use crate::app::App;
use crate::blocking::blocking;
use crate::refusal::{PlainRefused, Refused};
use crate::served::EmbeddingModel;

/// What either dialect asks of an embedding model.
struct Asked {
    model: Option<String>,
    texts: Vec<String>,
    options: EmbedOptions,
    dimensions: Option<usize>,
}

/// The model's name, the vectors, and the count of tokens.
async fn vectors(
    app: &App,
    asked: Asked,
    body: Bytes,
) -> Result<(String, Vec<Vec<f32>>, usize), ApiError> {
    let lease = app
        .pool
        .lease::<EmbeddingModel>(asked.model.as_deref())
        .await?;
    let (embedder, options) = (lease.model.clone(), asked.options.or(&lease.defaults));
    let (most, normalizes) = (embedder.dimension(), options.normalize != Some(false));
    let dimensions = asked.dimensions.unwrap_or(most);
    if !(1..=most).contains(&dimensions) {
        let reason = format!("must be from 1 to {most}, which this model's vectors have");
        return Err(Error::argument("dimensions", reason).into());
    }
    let submit = move || {
        Ok((
            embedder.submit_counted(&asked.texts, &options)?,
            keep_alive(&body),
        ))
    };
    let ((tokens, vectors), time) = blocking(submit).await?;
    lease.keep_alive(time);
    let mut vectors = vectors.await?;
    for vector in vectors.iter_mut().filter(|_| dimensions < most) {
        vector.truncate(dimensions);
        if normalizes {
            *vector = normalized(std::mem::take(vector));
        }
    }
    Ok((lease.name().into(), vectors, tokens))
}

pub(super) async fn embed(State(app): State<App>, body: Bytes) -> Result<Response, Refused> {
    let request: EmbeddingRequest = read(body.clone()).await?;
    let (texts, options) = request.parts()?;
    let asked = Asked {
        model: request.model,
        texts,
        options,
        dimensions: request.dimensions,
    };
    let (name, vectors, tokens) = vectors(&app, asked, body).await?;
    let list = move || EmbeddingList::new(&name, vectors, request.encoding_format, tokens);
    Ok(blocking(move || Ok(Json(list()).into_response())).await?)
}

/// `OLD` is for `/api/embeddings`.
pub(super) async fn embed_for_ollama<const OLD: bool>(
    State(app): State<App>,
    body: Bytes,
) -> Result<Response, PlainRefused> {
    let started = Instant::now();
    let mut request: EmbedRequest = read(body.clone()).await?;
    let (texts, options) = request.parts(OLD)?;
    let asked = Asked {
        model: request.model,
        texts,
        options,
        dimensions: request.dimensions,
    };
    let (name, vectors, tokens) = vectors(&app, asked, body).await?;
    let answer = EmbedAnswer::new(OLD, name, vectors, tokens, started.elapsed());
    Ok(blocking(move || Ok(Json(answer).into_response())).await?)
}

pub(super) async fn rerank(State(app): State<App>, body: Bytes) -> Result<Json<Ranking>, Refused> {
    let request: RerankRequest = read(body).await?;
    let query = request.query.clone();
    let texts = request.texts()?;
    let truncate = request.truncate == Some(true);
    let lease = app.pool.lease::<Reranker>(request.model.as_deref()).await?;
    let reranker = Reranker::clone(&lease);
    let logits = blocking(move || reranker.submit(&query, &texts, truncate))
        .await?
        .await?;
    Ok(Json(
        request.answer(ResponseMeta::new(lease.name())?, &logits),
    ))
}

pub(super) async fn tokenize(State(app): State<App>, body: Bytes) -> Result<Json<Tokens>, Refused> {
    let TokenizeRequest {
        model,
        content,
        add_special,
        parse_special,
    } = read(body).await?;
    let llm = app.pool.lease::<Llm>(model.as_deref()).await?;
    let tokens = blocking(move || {
        llm.tokenize(
            &content,
            add_special == Some(true) && llm.adds_bos(),
            parse_special != Some(false),
        )
    })
    .await?;
    Ok(Json(Tokens { tokens }))
}

pub(super) async fn detokenize(
    State(app): State<App>,
    body: Bytes,
) -> Result<Json<Content>, Refused> {
    let DetokenizeRequest { model, tokens } = read(body).await?;
    let llm = app.pool.lease::<Llm>(model.as_deref()).await?;
    let content = blocking(move || llm.detokenize(&tokens)).await?;
    Ok(Json(Content {
        prompt: content.clone(),
        content,
    }))
}

/// lm-eval tokenizes through a server that answers this, and then names no model.
pub(super) async fn tokenizer_info(State(app): State<App>) -> Result<Json<TokenizerInfo>, Refused> {
    app.pool.list().await?;
    let entries = app.pool.entries();
    if entries
        .iter()
        .filter(|entry| entry.listed.kind == Kind::Text)
        .count()
        > 1
    {
        return Err(ApiError::new(400, "this route needs a server with one model for text").into());
    }
    let llm = app.pool.lease::<Llm>(None).await?;
    let spelling = |name: &str| {
        let id = llm
            .info()
            .metadata
            .get(&format!("tokenizer.ggml.{name}_token_id"))?;
        llm.detokenize(&[id.as_u64()?.try_into().ok()?]).ok()
    };
    Ok(Json(TokenizerInfo {
        bos_token: spelling("bos"),
        eos_token: spelling("eos"),
        chat_template: llm.chat_template()?,
    }))
}
