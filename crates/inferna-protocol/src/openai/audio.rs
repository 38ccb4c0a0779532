//! `/v1/audio`. A form's fields arrive here as a JSON object.

use inferna_core::{Error, Result, TranscribeOptions};
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::ExtraFields;

const MAX_SPEECH_CHARACTERS: usize = 4096;

/// Any of inferna's transcription options may be added.
#[derive(Debug, Deserialize, JsonSchema)]
pub struct TranscriptionRequest {
    pub model: Option<String>,
    language: Option<String>,
    /// Text in the style that is wanted.
    prompt: Option<String>,
    #[serde(default)]
    pub response_format: TranscriptFormat,
    #[serde(
        default,
        rename = "timestamp_granularities[]",
        alias = "timestamp_granularities"
    )]
    timestamp_granularities: Vec<Granularity>,
    #[serde(default)]
    pub stream: bool,
    #[serde(flatten)]
    rest: ExtraFields,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum TranscriptFormat {
    #[default]
    Json,
    VerboseJson,
    Text,
    Srt,
    Vtt,
}

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Granularity {
    Word,
    Segment,
}

impl TranscriptionRequest {
    pub fn options(&self) -> Result<TranscribeOptions> {
        let mut rest = self.rest.clone();
        rest.only("chunking_strategy", &[json!("auto")], "can only be auto")?;
        let mut options: TranscribeOptions = rest.into_options()?;
        options.language = self
            .language
            .clone()
            .filter(|language| !["", "auto"].contains(&language.as_str()));
        options.initial_prompt = self
            .prompt
            .clone()
            .filter(|prompt| !prompt.is_empty())
            .or(options.initial_prompt);
        if self.timestamp_granularities.contains(&Granularity::Word) {
            options.word_timestamps = Some(true);
        }
        match self.response_format {
            TranscriptFormat::Srt | TranscriptFormat::Vtt | TranscriptFormat::VerboseJson
                if self.stream =>
            {
                Err(Error::argument(
                    "stream",
                    "needs the response_format json or text",
                ))
            }
            format
                if format != TranscriptFormat::VerboseJson
                    && options.word_timestamps == Some(true) =>
            {
                Err(Error::argument(
                    "timestamp_granularities",
                    "needs the response_format verbose_json",
                ))
            }
            _ => Ok(options),
        }
    }
}

/// `verbose_json`, from a serialised transcript. Scores that were not computed are left out.
pub fn verbose(mut transcript: Value, translated: bool) -> Value {
    let mut words = Vec::new();
    for (id, segment) in transcript["segments"]
        .as_array_mut()
        .into_iter()
        .flatten()
        .enumerate()
    {
        let own = segment
            .as_object_mut()
            .and_then(|fields| fields.shift_remove("words"))
            .unwrap_or_default();
        words.extend(
            own.as_array().into_iter().flatten().map(
                |word| json!({"word": word["text"], "start": word["start"], "end": word["end"]}),
            ),
        );
        segment["id"] = id.into();
    }
    transcript["task"] = if translated {
        "translate"
    } else {
        "transcribe"
    }
    .into();
    if !words.is_empty() {
        transcript["words"] = words.into();
    }
    transcript
}

#[derive(Debug, Deserialize, JsonSchema)]
pub struct SpeechRequest {
    pub model: Option<String>,
    /// Up to 4,096 characters.
    pub input: String,
    /// Chooses among the voices that are served, if it is the name of one.
    pub voice: Option<String>,
    #[serde(default)]
    pub response_format: SpeechFormat,
    pub speed: Option<f32>,
    #[serde(flatten)]
    rest: ExtraFields,
}

#[derive(Debug, Clone, Copy, Default, PartialEq, Eq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
pub enum SpeechFormat {
    #[default]
    Wav,
    /// 16-bit samples at 24 kHz.
    Pcm,
}

impl SpeechRequest {
    pub fn check(&self) -> Result<()> {
        let mut rest = self.rest.clone();
        rest.only("stream_format", &[json!("audio")], "can only be audio")?;
        rest.only("instructions", &[json!("")], "no voice here takes them")?;
        if self.input.chars().count() > MAX_SPEECH_CHARACTERS {
            return Err(Error::argument(
                "input",
                format!("is longer than the limit of {MAX_SPEECH_CHARACTERS} characters"),
            ));
        }
        rest.refuse()
    }
}
