//! Text to speech, sent a sentence at a time.

use std::sync::Arc;

use axum::body::{Body, Bytes};
use axum::extract::State;
use axum::http::HeaderMap;
use axum::http::header::{ACCEPT, CONTENT_TYPE};
use axum::response::{IntoResponse, Response};
use futures_util::{Stream, StreamExt, TryStreamExt, stream};
use inferna::Result;
use inferna::models::Kind;
use inferna::speech::{Audio, AudioEncoder, AudioFormat, sentences};
use inferna_protocol::openai::speech::{Delivery, SpeechFormat, SpeechRequest, delta, done};
use inferna_protocol::{ApiError, Dialect, Frame};

use super::bodies::{EVENTS, UNBUFFERED, pinging, read, warned};
use crate::app::App;
use crate::blocking::blocking;
use crate::refusal::Refused;
use crate::voices::{NO_PIPER, Speak};

/// The rate of OpenAI's `pcm`.
const PCM_RATE: u32 = 24_000;

pub(super) async fn speak(
    State(app): State<App>,
    headers: HeaderMap,
    body: Bytes,
) -> Result<Response, Refused> {
    let request: SpeechRequest = read(body).await?;
    let delivery = request.delivery()?;
    if app.config.voices.is_none() && app.pool.find_known(Some(Kind::Voice), None, None).is_err() {
        return Err(
            ApiError::new(404, format!("no voice is served: {NO_PIPER}"))
                .code("model_not_found")
                .into(),
        );
    }
    let is_served = |voice: &&str| {
        app.pool
            .find_known(Some(Kind::Voice), Some(voice), None)
            .is_ok()
    };
    let name = request
        .voice()
        .filter(is_served)
        .or(request.model.as_deref());
    let voice = app.pool.lease::<Arc<dyn Speak>>(name).await?;
    let format = match request.response_format {
        None if headers
            .get(ACCEPT)
            .is_some_and(|kind| kind == AudioFormat::Mp3.media_type()) =>
        {
            AudioFormat::Mp3
        }
        None | Some(SpeechFormat::Wav) => AudioFormat::Wav,
        Some(SpeechFormat::Pcm) => AudioFormat::Pcm,
        Some(SpeechFormat::Mp3) => AudioFormat::Mp3,
        Some(SpeechFormat::Opus) => AudioFormat::Opus,
        Some(SpeechFormat::Flac) => AudioFormat::Flac,
    };
    let speech = Speech {
        voice: Arc::clone(&*voice),
        speed: request.speed,
        sentences: sentences(&request.input)?.into_iter(),
        format,
        is_whole: delivery == Delivery::Whole,
        encoder: None,
        unsent: Vec::new(),
    };
    let mut rest = speech.pieces(voice).boxed();
    // Most refusals come with the first sentence, while there is still a status to give.
    let first = rest.try_next().await?.unwrap_or_default();
    let kind = [(CONTENT_TYPE, format.media_type())];
    let answer = match delivery {
        Delivery::Whole => (kind, [first, rest.try_concat().await?].concat()).into_response(),
        // An error breaks the connection, so that no client takes a part for the whole.
        Delivery::Chunks => (
            kind,
            UNBUFFERED,
            Body::from_stream(stream::iter([Ok(first)]).chain(rest)),
        )
            .into_response(),
        Delivery::Events => pinging(
            &app,
            EVENTS,
            events(stream::iter([Ok(first)]).chain(rest)),
            Frame::comment(),
        ),
    };
    if let Some(warning) = request.warning() {
        tracing::warn!("{warning}");
    }
    Ok(warned(answer, request.warning()))
}

fn events(pieces: impl Stream<Item = Result<Vec<u8>>> + Unpin) -> impl Stream<Item = Vec<Frame>> {
    stream::unfold(Some(pieces), |pieces| async move {
        let mut pieces = pieces?;
        Some(match pieces.next().await {
            Some(Ok(bytes)) => (
                Vec::from_iter((!bytes.is_empty()).then(|| delta(&bytes))),
                Some(pieces),
            ),
            Some(Err(error)) => (
                vec![Frame::data(ApiError::from(error).body(Dialect::OpenAi))],
                None,
            ),
            None => (vec![done()], None),
        })
    })
}

struct Speech {
    voice: Arc<dyn Speak>,
    speed: Option<f32>,
    sentences: std::vec::IntoIter<String>,
    format: AudioFormat,
    is_whole: bool,
    /// Absent until the first sentence has told the rate.
    encoder: Option<AudioEncoder>,
    unsent: Vec<u8>,
}

impl Speech {
    /// Speaks a sentence, and returns the part of the file that can now be sent.
    fn say(&mut self, sentence: &str) -> Result<Vec<u8>> {
        let (mut samples, mut rate) = self.voice.say(sentence, self.speed)?;
        if self.format == AudioFormat::Pcm {
            (samples, rate) = (Audio::from_samples(samples, rate).read(PCM_RATE)?, PCM_RATE);
        }
        let has_header = self.is_whole || self.encoder.is_none();
        let mut encoder = self
            .encoder
            .take()
            .map_or_else(|| AudioEncoder::new(self.format, rate), Ok)?;
        self.unsent.extend(encoder.push(&samples)?);
        if self.sentences.len() > 0 {
            self.encoder = Some(encoder);
            if self.is_whole {
                return Ok(Vec::new());
            }
        } else {
            let ending = encoder.finish()?;
            self.unsent.extend(ending.tail);
            if has_header {
                self.unsent[..ending.header.len()].copy_from_slice(&ending.header);
            }
        }
        Ok(std::mem::take(&mut self.unsent))
    }

    /// Each is spoken when it is asked for, so a client that leaves stops the rest. `lease` is held
    /// until the end.
    fn pieces(self, lease: impl Send) -> impl Stream<Item = Result<Vec<u8>>> {
        stream::try_unfold((self, lease), |(mut speech, lease)| async move {
            let Some(sentence) = speech.sentences.next() else {
                return Ok(None);
            };
            let (bytes, speech) = blocking(move || Ok((speech.say(&sentence)?, speech))).await?;
            Ok(Some((bytes, (speech, lease))))
        })
    }
}
