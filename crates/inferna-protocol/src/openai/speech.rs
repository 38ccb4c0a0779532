//! `/v1/audio/speech`.

use base64::Engine;
use base64::prelude::BASE64_STANDARD;
use inferna_core::{Error, Result};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::json;

use crate::{ExtraFields, Frame};

const MAX_SPEECH_CHARACTERS: usize = 4096;

#[derive(Debug, Deserialize, JsonSchema)]
pub struct SpeechRequest {
    pub model: Option<String>,
    /// Up to 4,096 characters.
    pub input: String,
    /// Chooses among the voices that are served, if it is the name of one.
    voice: Option<VoiceName>,
    pub response_format: Option<SpeechFormat>,
    pub speed: Option<f32>,
    /// No voice here can follow them, and a header of the answer says so.
    instructions: Option<String>,
    stream_format: Option<StreamFormat>,
    /// Whether each sentence is sent as it is spoken, so that the header cannot have the length. By
    /// default it is, if the request names a format.
    stream: Option<bool>,
    #[serde(flatten)]
    rest: ExtraFields,
}

#[derive(Debug, Deserialize, JsonSchema)]
#[serde(untagged, expecting = "must be a name, or an object with an id")]
enum VoiceName {
    Name(String),
    Custom { id: String },
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum SpeechFormat {
    Wav,
    /// 16-bit samples at 24 kHz.
    Pcm,
    Mp3,
    /// In Ogg.
    Opus,
    Flac,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum StreamFormat {
    Audio,
    Sse,
}

/// How the sound is sent.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub enum Delivery {
    Whole,
    Chunks,
    Events,
}

impl SpeechRequest {
    /// Refuses what cannot be done, and says how to send the sound.
    pub fn delivery(&self) -> Result<Delivery> {
        if self.input.chars().count() > MAX_SPEECH_CHARACTERS {
            return Err(Error::argument(
                "input",
                format!("is longer than the limit of {MAX_SPEECH_CHARACTERS} characters"),
            ));
        }
        self.rest.clone().refuse()?;
        match (self.stream, self.stream_format) {
            (Some(false), Some(StreamFormat::Sse)) => Err(Error::argument(
                "stream_format",
                "cannot be sse when stream is false",
            )),
            (_, Some(StreamFormat::Sse)) => Ok(Delivery::Events),
            (Some(false), _) => Ok(Delivery::Whole),
            (None, None) if self.response_format.is_none() => Ok(Delivery::Whole),
            _ => Ok(Delivery::Chunks),
        }
    }

    pub fn voice(&self) -> Option<&str> {
        let (VoiceName::Name(name) | VoiceName::Custom { id: name }) = self.voice.as_ref()?;
        Some(name)
    }

    /// What the answer will not do. Voice agents always send instructions, so they cannot be refused.
    pub fn warning(&self) -> Option<&'static str> {
        let has_instructions = self
            .instructions
            .as_ref()
            .is_some_and(|text| !text.trim().is_empty());
        has_instructions.then_some("instructions: not followed, since no voice here takes them")
    }
}

/// The event for a piece of the file.
pub fn delta(bytes: &[u8]) -> Frame {
    Frame::data(json!({"type": "speech.audio.delta", "audio": BASE64_STANDARD.encode(bytes)}))
}

/// The last event.
pub fn done() -> Frame {
    Frame::data(json!({"type": "speech.audio.done"}))
}
