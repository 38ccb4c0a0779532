//! `/v1/audio/transcriptions` and `/translations`. A form's fields arrive here as a JSON object.

use inferna_core::{Error, Options, Result, SubtitleOptions, TranscribeOptions};
use inferna_transcript::{Segment, SubtitleFormat, Transcript};
use miniz_oxide::deflate::compress_to_vec_zlib;
use schemars::JsonSchema;
use serde::Deserialize;
use serde_json::{Value, json};

use crate::ExtraFields;

/// Any of inferna's options for transcription and for subtitles may be added.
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
    /// It needs `by_channel` or `speakers`.
    DiarizedJson,
    Text,
    Srt,
    Vtt,
}

impl TranscriptFormat {
    pub fn subtitles(self) -> Option<SubtitleFormat> {
        match self {
            Self::Srt => Some(SubtitleFormat::Srt),
            Self::Vtt => Some(SubtitleFormat::Vtt),
            _ => None,
        }
    }
}

#[derive(Debug, PartialEq, Deserialize, JsonSchema)]
#[serde(rename_all = "snake_case")]
enum Granularity {
    Word,
    Segment,
}

impl TranscriptionRequest {
    pub fn options(&self) -> Result<(TranscribeOptions, SubtitleOptions)> {
        let mut rest = self.rest.clone();
        rest.only("chunking_strategy", &[json!("auto")], "can only be auto")?;
        let limits = SubtitleOptions::specs()
            .iter()
            .filter_map(|spec| rest.0.shift_remove_entry(spec.name));
        let limits = Vec::from_iter(limits);
        if let (Some((name, _)), None) = (limits.first(), self.response_format.subtitles()) {
            return Err(Error::argument(
                name,
                "needs the response_format srt or vtt",
            ));
        }
        let subtitles = SubtitleOptions::from_named(limits)?;
        subtitles.validate()?;
        let mut options: TranscribeOptions = rest.into_options()?;
        options.language = self
            .language
            .clone()
            .filter(|language| !["", "auto"].contains(&language.as_str()));
        // Either of these takes the place of a language that the server has as its default.
        if options.languages.is_some() || options.multilingual == Some(true) {
            options.language.get_or_insert("auto".into());
        }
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
                    "needs the response_format json, text or diarized_json",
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
            _ => Ok((options, subtitles)),
        }
    }

    /// Refuses labels that the format cannot show, and a format whose labels nothing supplies.
    pub fn check_labels(&self, by_channel: bool, has_turns: bool) -> Result<()> {
        match self.response_format {
            _ if by_channel && has_turns => Err(Error::argument(
                "speakers",
                "cannot be used with by_channel",
            )),
            TranscriptFormat::DiarizedJson if !by_channel && !has_turns => Err(Error::argument(
                "response_format",
                "Whisper cannot tell voices apart, so diarized_json needs by_channel, or RTTM as speakers",
            )),
            TranscriptFormat::Json | TranscriptFormat::Text if has_turns => Err(Error::argument(
                "speakers",
                "needs the response_format diarized_json, verbose_json, srt or vtt",
            )),
            _ => Ok(()),
        }
    }
}

fn with_gaps(mut answer: Value, transcript: &Transcript) -> Value {
    if !transcript.gaps.is_empty() {
        answer["gaps"] = json!(transcript.gaps);
    }
    answer
}

/// `json`.
pub fn plain(transcript: &Transcript) -> Value {
    let languages = Vec::from_iter(
        transcript
            .languages()
            .into_iter()
            .map(|code| json!({"code": code})),
    );
    with_gaps(
        json!({"text": transcript.text, "languages": languages}),
        transcript,
    )
}

/// `verbose_json`.
pub fn verbose(transcript: &Transcript, translated: bool) -> Value {
    let with_speaker = |mut fields: Value, speaker: &Option<String>| {
        if let Some(speaker) = speaker {
            fields["speaker"] = json!(speaker);
        }
        fields
    };
    let segment = |(id, segment): (usize, &Segment)| {
        let text = segment.text.as_bytes();
        let fields = json!({
            "id": id,
            "seek": (segment.details.window_start * 100.0) as u64,
            "start": segment.start,
            "end": segment.end,
            "text": segment.text,
            "language": segment.language,
            "tokens": segment.details.tokens,
            "temperature": (f64::from(segment.details.temperature) * 1e4).round() / 1e4,
            "avg_logprob": segment.avg_logprob,
            "compression_ratio": text.len() as f64 / compress_to_vec_zlib(text, 6).len() as f64,
            "no_speech_prob": segment.no_speech_prob,
        });
        with_speaker(fields, &segment.speaker)
    };
    let mut answer = json!({
        "task": if translated { "translate" } else { "transcribe" },
        "text": transcript.text,
        "language": transcript.language,
        "duration": transcript.duration,
        "segments": Vec::from_iter(transcript.segments.iter().enumerate().map(segment)),
    });
    let words = transcript
        .segments
        .iter()
        .flat_map(|segment| segment.words.iter().flatten());
    let words = Vec::from_iter(words.map(|word| {
        let fields = json!({"word": word.text, "start": word.start, "end": word.end, "probability": word.probability});
        with_speaker(fields, &word.speaker)
    }));
    if !words.is_empty() {
        answer["words"] = words.into();
    }
    with_gaps(answer, transcript)
}

/// One segment of `diarized_json`, which is also an event of its stream.
pub fn diarized_segment(id: usize, segment: &Segment) -> Value {
    json!({
        "type": "transcript.text.segment",
        "id": format!("seg_{id}"),
        "start": segment.start,
        "end": segment.end,
        "text": segment.text,
        "speaker": segment.speaker.as_deref().unwrap_or("unknown"),
    })
}

/// `diarized_json`.
pub fn diarized(transcript: &Transcript) -> Value {
    let segments = transcript
        .segments
        .iter()
        .enumerate()
        .map(|(id, segment)| diarized_segment(id, segment));
    let answer = json!({
        "task": "transcribe",
        "duration": transcript.duration,
        "text": transcript.text,
        "segments": Vec::from_iter(segments),
    });
    with_gaps(answer, transcript)
}
