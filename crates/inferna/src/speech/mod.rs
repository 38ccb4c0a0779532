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
mod piper;
mod sentences;
mod transcriber;
mod transcription;
mod voice;

pub use audio::Audio;
pub use inferna_core::{SpeechLoadOptions, TranscribeOptions};
#[doc(hidden)]
pub use inferna_media::{WavWriter, to_pcm16};
pub use inferna_whisper::{SAMPLE_RATE, Segment, Transcript, Word};
pub use live::LiveTranscription;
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
