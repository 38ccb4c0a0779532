use crate::{Error, Result};

/// whisper.cpp's tokenizer takes a stack frame for each letter of a word.
const MAX_PROMPT_BYTES: usize = 2048;

options! {
    /// How to transcribe audio.
    TranscribeOptions where check {
        /// The language that is spoken, as a code such as `de` or a name. By default it is detected
        /// from the first speech.
        #[option(flags(&["-l"]))]
        language: String,
        /// Writes the text in English, whatever is spoken.
        translate: bool = false,
        /// Text in the style that is wanted, with any names that are hard to spell.
        #[option(flags(&["--prompt"]))]
        initial_prompt: String,
        /// How many hypotheses beam search keeps; 1 is greedy decoding.
        #[option(range(1.0, 8.0))]
        beam_size: usize = 1,
        /// Randomness. At 0 it is raised only as a fallback, for a window that fails to decode.
        #[option(range(0.0, 1.0), flags(&["--temp"]))]
        temperature: f32 = 0.0,
        /// Gives each word its own times.
        word_timestamps: bool = false,
        /// Whether to skip audio in which voice activity detection (VAD) finds no speech.
        skip_silence: bool = true,
        /// Always encodes 30 seconds, as Whisper was trained to, and not just the speech.
        full_window: bool = false,
    }
}

impl TranscribeOptions {
    fn check(&self) -> Result<()> {
        if self.beam_size > Some(1) && self.temperature > Some(0.0) {
            let reason = "cannot be used with a temperature above 0";
            return Err(Error::argument("beam_size", reason));
        }
        let bytes = self.initial_prompt.as_ref().map_or(0, String::len);
        if bytes > MAX_PROMPT_BYTES {
            let reason = format!("must be at most {MAX_PROMPT_BYTES} bytes, not {bytes}");
            return Err(Error::argument("initial_prompt", reason));
        }
        Ok(())
    }
}

load_options! {
    /// How to load a Whisper model or a GGUF voice.
    SpeechLoadOptions {
        /// Whether to run on the GPU, where there is one.
        use_gpu: bool = true,
    }
}
