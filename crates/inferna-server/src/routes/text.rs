//! Embeddings, reranking and tokens.

use axum::Json;
use axum::body::Bytes;
use axum::extract::State;
use inferna::embedding::Reranker;
use inferna::{Error, Llm};
use inferna_protocol::text::{
    Content, DetokenizeRequest, EmbeddingList, EmbeddingRequest, Ranking, RerankRequest,
    TokenizeRequest, Tokens,
};

use super::bodies::read;
use crate::app::App;
use crate::blocking::blocking;
use crate::refusal::Refused;
use crate::served::EmbeddingModel;

pub(super) async fn embed(
    State(app): State<App>,
    body: Bytes,
) -> Result<Json<EmbeddingList>, Refused> {
    let request: EmbeddingRequest = read(body).await?;
    let (texts, options) = request.parts()?;
    let lease = app
        .pool
        .lease::<EmbeddingModel>(request.model.as_deref())
        .await?;
    let embedder = lease.model.clone();
    let options = options.or(&lease.defaults);
    if request
        .dimensions
        .is_some_and(|wanted| wanted != embedder.dimension())
    {
        return Err(Error::argument(
            "dimensions",
            format!("this model's vectors have {}", embedder.dimension()),
        )
        .into());
    }
    let (tokens, vectors) = blocking(move || embedder.submit_counted(&texts, &options)).await?;
    Ok(Json(EmbeddingList::new(
        lease.name(),
        vectors.await?,
        request.encoding_format,
        tokens,
    )))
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
    Ok(Json(request.answer(lease.name(), &logits)))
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
    Ok(Json(Content {
        content: blocking(move || llm.detokenize(&tokens)).await?,
    }))
}
