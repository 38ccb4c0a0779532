use super::require;
use crate::{Error, Result};

options! {
    /// How to transcribe one recording.
    TranscribeOptions {
        /// The language that is spoken, as a code such as `de` or a name. By default it is found
        /// from the first speech.
        language: String,
        /// Writes the text in English, whatever is spoken.
        translate: bool,
        /// Text in the style that is wanted, with any names that are hard to spell.
        initial_prompt: String,
        /// How many readings to follow at once, up to 8. Default 1.
        beam_size: usize,
        /// Randomness, up to 1. At 0, the default, it is used only to get out of a failure.
        temperature: f32,
        /// Gives each word its own times.
        word_timestamps: bool,
        /// Whether to pass over sound in which no voice is detected. Default true.
        skip_silence: bool,
        /// Always encodes 30 seconds, as Whisper was trained to, and not just the speech.
        full_window: bool,
    }
}

impl TranscribeOptions {
    fn check(&self) -> Result<()> {
        require(
            "beam_size",
            self.beam_size,
            |n| (1..=8).contains(&n),
            "from 1 to 8",
        )?;
        require(
            "temperature",
            self.temperature,
            |x| (0.0..=1.0).contains(&x),
            "from 0 to 1",
        )?;
        if self.beam_size > Some(1) && self.temperature > Some(0.0) {
            return Err(Error::argument(
                "beam_size",
                "cannot be used with a temperature above 0",
            ));
        }
        // whisper.cpp's tokenizer takes a stack frame for each letter of a word.
        require(
            "initial_prompt",
            self.initial_prompt.as_ref().map(String::len),
            |n| n <= 2048,
            "at most 2048 bytes",
        )
    }
}

options! {
    /// How to load a speech model.
    SpeechLoadOptions {
        /// The most CPU threads. The default is the least of physical cores, affinity mask and quota.
        n_threads: usize,
        /// Whether to use fewer threads while other programs keep the CPU busy. Default true.
        adaptive_threads: bool,
        /// Whether to use inferna's CPU kernels in place of ggml's. By default they are used on
        /// every x86-64 CPU with AVX2.
        kernels: bool,
        /// Whether to run on the GPU, where there is one. Default true.
        use_gpu: bool,
    }
}

impl SpeechLoadOptions {
    fn check(&self) -> Result<()> {
        super::check_threads(self.n_threads)
    }
}
