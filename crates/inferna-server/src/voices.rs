//! Voices: GGUF ones, and Piper's, which only the Python package can supply.

use std::sync::Arc;

use inferna::speech::{SpeakOptions, Voice};
use inferna::{Error, Result};
use parking_lot::Mutex;

/// A loaded voice.
pub trait Speak: Send + Sync {
    /// One sentence's samples, and their rate.
    fn say(&self, sentence: &str, speed: Option<f32>) -> Result<(Vec<f32>, u32)>;
}

/// Loads a Piper voice, with one of its speakers.
pub type VoiceLoader = Arc<dyn Fn(&str, Option<&str>) -> Result<Arc<dyn Speak>> + Send + Sync>;

pub(crate) const NO_PIPER: &str = "Piper voices run on a Python package, so only `inferna serve` has them; this program speaks only with a GGUF voice";

impl Speak for Mutex<Voice> {
    fn say(&self, sentence: &str, speed: Option<f32>) -> Result<(Vec<f32>, u32)> {
        if speed.is_some_and(|speed| speed != 1.0) {
            return Err(Error::argument("speed", "only Piper voices have it"));
        }
        let mut voice = self.lock();
        Ok((
            voice.say(sentence, &SpeakOptions::default(), &|| false)?,
            voice.sample_rate(),
        ))
    }
}
