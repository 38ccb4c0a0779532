//! Speech to text, and text to speech.
//!
//! ```
//! use inferna::speech::{TranscribeOptions, Transcriber};
//!
//! # let recording = "../../tests/data/jfk.mp3";
//! let transcriber = Transcriber::load("whisper:tiny")?;
//! let transcript = transcriber.transcribe(recording, &TranscribeOptions::new())?;
//! assert!(transcript.to_srt().contains("my fellow Americans"));
//!
//! for segment in transcriber.submit(recording, &TranscribeOptions::new().beam_size(2))? {
//!     println!("{}", segment?.text);
//! }
//! # Ok::<(), inferna::Error>(())
//! ```

mod audio;
mod live;
#[cfg(feature = "streaming-audio")]
mod microphone;
mod piper;
mod sentences;
mod transcriber;
mod transcription;
mod voice;

pub use audio::Audio;
pub use inferna_core::{Gap, SpeechLoadOptions, SubtitleOptions, TranscribeOptions};
pub use inferna_media::{AudioEncoder, AudioFormat, Ending};
pub use inferna_transcript::{
    Segment, SubtitleFormat, SubtitleWriter, Transcript, Turn, Turns, Word,
};
pub use inferna_whisper::SAMPLE_RATE;
pub use live::LiveTranscription;
#[cfg(feature = "streaming-audio")]
pub use microphone::Microphone;
#[doc(hidden)]
pub use piper::PiperName;
#[doc(hidden)]
pub use sentences::sentences;
pub use transcriber::Transcriber;
#[doc(hidden)]
pub use transcription::Step;
pub use transcription::Transcription;
pub use voice::{SpeakOptions, Voice};

/// The model that transcribes when none is named.
pub const DEFAULT_MODEL: &str = "openai/whisper-base";
