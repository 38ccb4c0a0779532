//! Recordings to text, and text to speech.

use std::io::Cursor;
use std::sync::Arc;

use axum::Json;
use axum::body::Bytes;
use axum::extract::multipart::MultipartRejection;
use axum::extract::{Multipart, State};
use axum::http::header::CONTENT_TYPE;
use axum::response::{IntoResponse, Response};
use futures_util::stream;
use inferna::models::Kind;
use inferna::speech::{Audio, WavWriter, sentences, to_pcm16};
use inferna::{Error, Result};
use inferna_protocol::openai::audio::{
    SpeechFormat, SpeechRequest, TranscriptFormat, TranscriptionRequest, verbose,
};
use inferna_protocol::{ApiError, Dialect, Frame};
use serde_json::json;

use super::bodies::{EVENTS, pinging, read};
use super::form;
use crate::app::App;
use crate::blocking::blocking;
use crate::refusal::Refused;
use crate::served::SpeechModel;
use crate::voices::{NO_PIPER, Speak};

/// The rate of OpenAI's `pcm`.
const PCM_RATE: u32 = 24_000;

pub(super) async fn transcribe<const TRANSLATE: bool>(
    State(app): State<App>,
    upload: Result<Multipart, MultipartRejection>,
) -> Result<Response, Refused> {
    let (request, [files]): (TranscriptionRequest, _) = form::read(upload, ["file"]).await?;
    let [file] = &files[..] else {
        return Err(Error::argument("file", "must be one recording").into());
    };
    let mut options = request.options()?;
    options.translate = TRANSLATE.then_some(true).or(options.translate);
    let lease = app
        .pool
        .lease::<SpeechModel>(request.model.as_deref())
        .await?;
    let mut work = lease
        .model
        .submit(Audio::from_bytes(&file[..]), &options.or(&lease.defaults))?;
    if request.stream {
        // The first step is reported once the file has opened, so a bad one is refused before any event.
        std::future::poll_fn(|cx| work.poll_step(cx))
            .await
            .transpose()?;
        let frames = stream::unfold(Some((work, lease, "")), |state| async move {
            let (mut work, lease, gap) = state?;
            let last = match work.next_segment().await {
                Some(Ok(segment)) => {
                    let delta = json!({"type": "transcript.text.delta", "delta": format!("{gap}{}", segment.text)});
                    return Some((vec![Frame::data(delta)], Some((work, lease, " "))));
                }
                _ => work
                    .await
                    .map(|whole| json!({"type": "transcript.text.done", "text": whole.text})),
            };
            Some((
                vec![Frame::data(last.unwrap_or_else(|error| {
                    ApiError::from(error).body(Dialect::OpenAi)
                }))],
                None,
            ))
        });
        return Ok(pinging(&app, EVENTS, frames, Frame::comment()));
    }
    let transcript = work.await?;
    Ok(match request.response_format {
        TranscriptFormat::Json => Json(json!({"text": transcript.text})).into_response(),
        TranscriptFormat::VerboseJson => {
            Json(verbose(json!(transcript), TRANSLATE)).into_response()
        }
        TranscriptFormat::Text => (transcript.text + "\n").into_response(),
        TranscriptFormat::Srt => transcript.to_srt().into_response(),
        TranscriptFormat::Vtt => transcript.to_vtt().into_response(),
    })
}

pub(super) async fn speak(State(app): State<App>, body: Bytes) -> Result<Response, Refused> {
    let request: SpeechRequest = read(body).await?;
    request.check()?;
    if app.config.voices.is_none() && app.pool.find_known(Some(Kind::Voice), None, None).is_err() {
        return Err(
            ApiError::new(404, format!("no voice is served: {NO_PIPER}"))
                .code("model_not_found")
                .into(),
        );
    }
    let name = request
        .voice
        .as_deref()
        .filter(|voice| {
            app.pool
                .find_known(Some(Kind::Voice), Some(voice), None)
                .is_ok()
        })
        .or(request.model.as_deref());
    let voice = app.pool.lease::<Arc<dyn Speak>>(name).await?;
    let mut samples = Vec::new();
    let mut rate = PCM_RATE;
    // One at a time, so that a client which leaves stops the rest.
    for sentence in sentences(&request.input)? {
        let voice = Arc::clone(&*voice);
        let (more, own_rate) = blocking(move || voice.say(&sentence, request.speed)).await?;
        samples.extend(more);
        rate = own_rate;
    }
    Ok(blocking(move || sound(samples, rate, request.response_format)).await?)
}

fn sound(samples: Vec<f32>, rate: u32, format: SpeechFormat) -> Result<Response> {
    if format == SpeechFormat::Pcm {
        let samples = Audio::from_samples(samples, rate).read(PCM_RATE)?;
        return Ok(([(CONTENT_TYPE, "audio/pcm")], to_pcm16(&samples)).into_response());
    }
    let mut file = Cursor::new(Vec::new());
    let mut writer = WavWriter::new(&mut file, rate)?;
    writer.write(&samples)?;
    writer.finish()?;
    Ok(([(CONTENT_TYPE, "audio/wav")], file.into_inner()).into_response())
}
