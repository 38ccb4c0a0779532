//! The table of routes.

mod audio;
mod bodies;
mod form;
mod generate;
mod images;
mod live;
mod models;
mod monitoring;
mod ollama;
mod page;
mod replies;
mod speech;
mod text;
mod webui;

use axum::body::Bytes;
use axum::extract::{DefaultBodyLimit, Request};
use axum::http::header::CONTENT_TYPE;
use axum::middleware::from_fn_with_state;
use axum::routing::{delete, get, post};
use axum::{Json, Router};
use inferna::GenerationOptions;
use inferna::embedding::EmbedOptions;
use inferna::images::DrawOptions;
use inferna::speech::{SubtitleOptions, TranscribeOptions};
use inferna_protocol::anthropic::{MessagesRequest, TokenCount};
use inferna_protocol::batch::BatchRequest;
use inferna_protocol::infill::InfillRequest;
use inferna_protocol::openai::audio::TranscriptionRequest;
use inferna_protocol::openai::chat::{ChatRequest, ChatTokenCount};
use inferna_protocol::openai::completions::CompletionRequest;
use inferna_protocol::openai::images::{ImageRequest, Images};
use inferna_protocol::openai::responses::ResponseRequest;
use inferna_protocol::openai::speech::SpeechRequest;
use inferna_protocol::text::{
    Content, DetokenizeRequest, EmbeddingList, EmbeddingRequest, Ranking, RerankRequest,
    TokenizeRequest, TokenizerInfo, Tokens,
};
use inferna_protocol::{ApiError, Translate, WITHHELD};
use serde_json::{Value, json};

use self::bodies::{EVENTS, LINES};
use crate::app::App;
use crate::openapi::Api;
use crate::refusal::{dialect, refusal};
use crate::{guard, intake};

fn api() -> Api {
    fn generates<R: Translate + 'static>(api: &mut Api, path: &str, summary: &str) {
        api.post::<R, R::Answer>(path, summary, post(generate::answer::<R>))
            .options::<GenerationOptions>(&[])
            .or(&[EVENTS]);
    }
    let mut api = Api::new();
    generates::<ChatRequest>(&mut api, "/v1/chat/completions", "Answers a conversation");
    generates::<CompletionRequest>(&mut api, "/v1/completions", "Continues a text");
    generates::<ResponseRequest>(&mut api, "/v1/responses", "Answers a list of items");
    generates::<MessagesRequest>(
        &mut api,
        "/v1/messages",
        "Answers a conversation, in Anthropic's dialect",
    );
    generates::<BatchRequest>(&mut api, "/v1/batch", "Answers many prompts");
    generates::<InfillRequest>(
        &mut api,
        "/infill",
        "Writes what goes between a prefix and a suffix",
    );
    api.post::<MessagesRequest, TokenCount>(
        "/v1/messages/count_tokens",
        "Counts a conversation's tokens",
        post(generate::count_messages),
    );
    api.post::<ChatRequest, ChatTokenCount>(
        "/v1/chat/completions/count_tokens",
        "Counts a conversation's tokens, and says what its model takes",
        post(generate::count_chat),
    )
    .options::<GenerationOptions>(&[]);
    api.post::<EmbeddingRequest, EmbeddingList>(
        "/v1/embeddings",
        "Turns texts into vectors",
        post(text::embed),
    )
    .options::<EmbedOptions>(&[]);
    for path in ["/v1/rerank", "/v2/rerank"] {
        api.post::<RerankRequest, Ranking>(
            path,
            "Orders documents by how well they answer a query",
            post(text::rerank),
        );
    }
    api.post::<TokenizeRequest, Tokens>(
        "/tokenize",
        "Turns text into tokens",
        post(text::tokenize),
    );
    api.post::<DetokenizeRequest, Content>(
        "/detokenize",
        "Turns tokens into text",
        post(text::detokenize),
    );
    api.get::<TokenizerInfo>(
        "/tokenizer_info",
        "Gives the special tokens of the only model for text",
        get(text::tokenizer_info),
    );
    for (path, summary, handler) in [
        (
            "/v1/audio/transcriptions",
            "Writes down a recording",
            post(audio::transcribe::<false>),
        ),
        (
            "/v1/audio/translations",
            "Writes down a recording in English",
            post(audio::transcribe::<true>),
        ),
    ] {
        api.post::<TranscriptionRequest, Value>(path, summary, handler)
            .options::<TranscribeOptions>(&["provisional"])
            .options::<SubtitleOptions>(&[])
            .form(&["file", "speakers"])
            .or(&["text/plain", EVENTS]);
    }
    api.get::<Value>(
        "/v1/audio/transcriptions/live",
        "A WebSocket that takes 16-bit samples, and sends segments",
        get(live::upgrade),
    );
    api.post::<SpeechRequest, Value>("/v1/audio/speech", "Speaks a text", post(speech::speak))
        .only(&[
            "audio/wav",
            "audio/pcm",
            "audio/mpeg",
            "audio/ogg",
            "audio/flac",
            EVENTS,
        ]);
    api.post::<ImageRequest, Images>(
        "/v1/images/generations",
        "Draws pictures",
        post(images::draw),
    )
    .options::<DrawOptions>(&WITHHELD)
    .or(&[EVENTS]);
    api.post::<ImageRequest, Images>(
        "/v1/images/edits",
        "Redraws a picture, or the part of it that a mask leaves transparent",
        post(images::edit),
    )
    .options::<DrawOptions>(&WITHHELD)
    .or_form(&["image", "mask"])
    .or(&[EVENTS]);
    api.get::<models::ModelList>("/v1/models", "Lists the models", get(models::list));
    api.get::<models::Card>(
        "/v1/models/{*model}",
        "Describes a model",
        get(models::describe),
    )
    .in_path("model");
    add_ollamas(&mut api);
    webui::add(&mut api);
    api
}

fn add_ollamas(api: &mut Api) {
    use inferna_protocol::ollama::{
        ChatRequest, Chunk, CreateRequest, EmbedAnswer, EmbedRequest, GenerateRequest, ModelRequest,
    };

    api.post::<ChatRequest, Chunk>(
        "/api/chat",
        "Answers a conversation, in Ollama's dialect",
        post(generate::answer::<ChatRequest>),
    )
    .or(&[LINES]);
    api.post::<GenerateRequest, Chunk>(
        "/api/generate",
        "Answers a prompt",
        post(generate::answer::<GenerateRequest>),
    )
    .or(&[LINES]);
    api.post::<EmbedRequest, EmbedAnswer>(
        "/api/embed",
        "Turns texts into vectors",
        post(text::embed_for_ollama::<false>),
    );
    api.post::<EmbedRequest, EmbedAnswer>(
        "/api/embeddings",
        "Turns a text into a vector",
        post(text::embed_for_ollama::<true>),
    );
    api.get::<Value>("/api/tags", "Lists the models", get(ollama::tags));
    api.get::<Value>("/api/ps", "Lists the loaded models", get(ollama::ps));
    api.get::<Value>(
        "/api/version",
        "Gives the API's version",
        get(ollama::version),
    );
    api.post::<ModelRequest, Value>("/api/show", "Describes a model", post(ollama::show));
    api.post::<ModelRequest, Value>("/api/pull", "Downloads a model", post(ollama::pull))
        .or(&[LINES]);
    api.post::<CreateRequest, Value>(
        "/api/create",
        "Makes a variant of a model",
        post(ollama::create),
    )
    .or(&[LINES]);
    api.with_body::<ModelRequest, Value>(
        "delete",
        "/api/delete",
        "Deletes a model from the cache",
        delete(ollama::delete),
    );
}

pub(crate) fn router(app: &App) -> Router {
    let (api, document) = api().finish();
    let document = Bytes::from(document.to_string());
    let private = api
        .route_layer(from_fn_with_state(app.clone(), intake::admit))
        .route("/metrics", get(monitoring::expose));
    let refuse = |status, message: &'static str| {
        move |request: Request| async move {
            refusal(&ApiError::new(status, message), dialect(&request))
        }
    };
    private
        .route_layer(from_fn_with_state(app.clone(), guard::check_key))
        .route("/health", get(Json(json!({"status": "ok"}))))
        .route(
            "/openapi.json",
            get(([(CONTENT_TYPE, "application/json")], document)),
        )
        .merge(if app.config.serve_webui {
            page::routes()
        } else {
            Router::new().route(
                "/",
                get(refuse(
                    404,
                    "the chat page is off; start the server with -w",
                ))
                // Ollama's command line asks so whether a server is up.
                .head(()),
            )
        })
        .fallback(refuse(
            404,
            "there is no such route; /openapi.json lists them",
        ))
        .method_not_allowed_fallback(refuse(405, "this route does not take that method"))
        .layer(DefaultBodyLimit::disable())
        .layer(guard::cors())
        .layer(from_fn_with_state(app.clone(), guard::check_source))
        .layer(from_fn_with_state(app.clone(), monitoring::record))
        .with_state(app.clone())
}
