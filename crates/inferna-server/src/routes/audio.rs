//! Recordings to text.

use axum::Json;
use axum::extract::multipart::MultipartRejection;
use axum::extract::{Multipart, State};
use axum::response::{IntoResponse, Response};
use futures_util::{Stream, stream};
use inferna::Error;
use inferna::speech::{Audio, Segment, Transcription, Turns};
use inferna_protocol::openai::audio::{
    TranscriptFormat, TranscriptionRequest, diarized, diarized_segment, plain, verbose,
};
use inferna_protocol::{ApiError, Dialect, Frame};
use inferna_transcript::separator;
use serde_json::json;

use super::bodies::{EVENTS, pinging, warned};
use super::form;
use crate::app::App;
use crate::blocking::blocking;
use crate::refusal::Refused;
use crate::served::SpeechModel;

pub(super) async fn transcribe<const TRANSLATE: bool>(
    State(app): State<App>,
    upload: Result<Multipart, MultipartRejection>,
) -> Result<Response, Refused> {
    let (request, [files, mut turns]): (TranscriptionRequest, _) =
        form::read(upload, ["file", "speakers"]).await?;
    let [file] = &files[..] else {
        return Err(Error::argument("file", "must be one recording").into());
    };
    if turns.len() > 1 {
        return Err(
            Error::argument("speakers", "must be one RTTM file, or one list as JSON").into(),
        );
    }
    let turns = match turns.pop() {
        Some(file) => {
            Some(blocking(move || Turns::parse(&String::from_utf8_lossy(&file), None)).await?)
        }
        None => None,
    };
    let (mut options, limits) = request.options()?;
    options.translate = TRANSLATE.then_some(true).or(options.translate);
    let lease = app
        .pool
        .lease::<SpeechModel>(request.model.as_deref())
        .await?;
    let options = options.or(&lease.defaults);
    request.check_labels(options.effective().by_channel, turns.is_some())?;
    let mut work = lease.model.submit(Audio::from_bytes(&file[..]), &options)?;
    let format = request.response_format;
    if request.stream {
        // The first step is reported once the file has opened, so a bad one is refused before any event.
        std::future::poll_fn(|cx| work.poll_step(cx))
            .await
            .transpose()?;
        let writer = EventWriter {
            is_diarized: format == TranscriptFormat::DiarizedJson,
            turns,
            segments: 0,
            separator: "",
        };
        return Ok(pinging(
            &app,
            EVENTS,
            writer.frames(work, lease),
            Frame::comment(),
        ));
    }
    let transcript = work.await?;
    let answer = blocking(move || {
        let transcript = turns.iter().fold(transcript, |transcript, turns| {
            transcript.with_speakers(turns)
        });
        let answer = match (format, format.subtitles()) {
            (_, Some(format)) => transcript.to_subtitles(format, &limits)?.into_response(),
            (TranscriptFormat::Json, _) => Json(plain(&transcript)).into_response(),
            (TranscriptFormat::VerboseJson, _) => {
                Json(verbose(&transcript, TRANSLATE)).into_response()
            }
            (TranscriptFormat::DiarizedJson, _) => Json(diarized(&transcript)).into_response(),
            _ => format!("{transcript}\n").into_response(),
        };
        let count = transcript.gaps.len();
        let warning = transcript
            .gaps
            .first()
            .map(|first| format!("file: gap 1 of {count}: {first}"));
        Ok(warned(answer, warning.as_deref()))
    });
    Ok(answer.await?)
}

struct EventWriter {
    is_diarized: bool,
    turns: Option<Turns>,
    segments: usize,
    separator: &'static str,
}

impl EventWriter {
    fn events(&mut self, segment: Segment) -> Vec<Frame> {
        if !self.is_diarized {
            let before = std::mem::replace(&mut self.separator, separator(&segment.text));
            let delta = format!("{before}{}", segment.text);
            return vec![Frame::data(
                json!({"type": "transcript.text.delta", "delta": delta}),
            )];
        }
        let parts = self.turns.as_ref().map(|turns| turns.label(&segment));
        let event = |part| {
            self.segments += 1;
            Frame::data(diarized_segment(self.segments - 1, &part))
        };
        parts
            .unwrap_or(vec![segment])
            .into_iter()
            .map(event)
            .collect()
    }

    /// `lease` is held until the end.
    fn frames(self, work: Transcription, lease: impl Send) -> impl Stream<Item = Vec<Frame>> {
        stream::unfold(Some((self, work, lease)), |state| async move {
            let (mut writer, mut work, lease) = state?;
            if let Some(Ok(segment)) = work.next_segment().await {
                return Some((writer.events(segment), Some((writer, work, lease))));
            }
            let last = match work.await {
                Ok(whole) => {
                    let mut done = plain(&whole);
                    done["type"] = "transcript.text.done".into();
                    done
                }
                Err(error) => ApiError::from(error).body(Dialect::OpenAi),
            };
            Some((vec![Frame::data(last)], None))
        })
    }
}
