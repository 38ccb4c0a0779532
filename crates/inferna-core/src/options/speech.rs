use crate::{Error, Result};

/// whisper.cpp's tokenizer takes a stack frame for each letter of a word.
const MAX_PROMPT_BYTES: usize = 2048;
/// Of a batch. Each has a KV cache, of 40 MB for the largest model.
const MAX_SEQUENCES: usize = 16;

options! {
    /// How to transcribe audio.
    TranscribeOptions where check {
        /// The language that is spoken, as a code such as `de` or a name. By default it is detected
        /// from the first speech.
        #[option(flags(&["-l"]))]
        language: String,
        /// The languages that may be spoken. With several, `multilingual` is on by default.
        #[option(one_or_more)]
        languages: Vec<String>,
        /// Detects the language again after each pause, for a recording in which it changes.
        multilingual: bool,
        /// Writes the text in English, whatever is spoken.
        translate: bool = false,
        /// Text in the style that is wanted, with any names that are hard to spell.
        #[option(flags(&["--prompt"]))]
        initial_prompt: String,
        /// Names and terms that may be said, spelt as they should be written.
        #[option(one_or_more)]
        keywords: Vec<String>,
        /// How many hypotheses beam search keeps; 1 is greedy decoding.
        #[option(range(1.0, 8.0))]
        beam_size: usize = 1,
        /// Randomness. At 0 it is raised only as a fallback, for a window that fails to decode.
        #[option(range(0.0, 1.0), flags(&["--temp"]))]
        temperature: f32 = 0.0,
        /// Gives each segment's words, with their times and probabilities.
        word_timestamps: bool = false,
        /// Transcribes each channel apart, and labels its segments `Channel 1`, `Channel 2` and so on.
        by_channel: bool = false,
        /// For live audio, also gives a provisional segment about once a second.
        provisional: bool = false,
        /// Whether to skip audio in which voice activity detection (VAD) finds no speech.
        skip_silence: bool = true,
        /// Whether to drop the text that the model seems to have invented for music, laughter or noise.
        drop_hallucinations: bool = true,
        /// Always encodes 30 seconds, as Whisper was trained to, and not just the speech.
        full_window: bool = false,
        /// How many windows of a recording are decoded together. More are faster; fewer take less
        /// memory, and give their text sooner. By default it is up to 12, by the model's size.
        #[option(range(1.0, MAX_SEQUENCES as f32))]
        batch_size: usize,
    }
}

impl TranscribeOptions {
    fn check(&self) -> Result<()> {
        if self.beam_size > Some(1) && self.temperature > Some(0.0) {
            let reason = "cannot be used with a temperature above 0";
            return Err(Error::argument("beam_size", reason));
        }
        if self.batch_size.unwrap_or(1) * self.effective().beam_size > MAX_SEQUENCES {
            let reason = format!("times beam_size must be at most {MAX_SEQUENCES}");
            return Err(Error::argument("batch_size", reason));
        }
        if self.given_language().is_some() {
            if self.multilingual == Some(true) {
                return Err(Error::argument(
                    "multilingual",
                    "cannot be used with `language`",
                ));
            }
            if self.languages.iter().flatten().next().is_some() {
                return Err(Error::argument(
                    "languages",
                    "cannot be used with `language`",
                ));
            }
        }
        let keywords = self.keywords.iter().flatten().map(String::len).sum();
        let prompt = self.initial_prompt.as_ref().map_or(0, String::len);
        for (name, bytes) in [("initial_prompt", prompt), ("keywords", keywords)] {
            if bytes > MAX_PROMPT_BYTES {
                let reason = format!("must be at most {MAX_PROMPT_BYTES} bytes, not {bytes}");
                return Err(Error::argument(name, reason));
            }
        }
        Ok(())
    }

    /// `language`, unless it asks for detection.
    #[doc(hidden)]
    pub fn given_language(&self) -> Option<&str> {
        let language = self.language.as_deref();
        language.filter(|language| !language.eq_ignore_ascii_case("auto"))
    }
}

options! {
    /// The limits of a subtitle's cue.
    SubtitleOptions {
        /// The most characters in a line. By default 42, of which a full-width one takes two.
        #[option(range(4.0, 200.0))]
        max_line_length: usize,
        /// The most lines in a cue.
        #[option(range(1.0, 10.0))]
        max_lines: usize = 2,
        /// The most seconds that a cue is shown for.
        #[option(range(0.5, 60.0))]
        max_duration: f64 = 7.0,
    }
}

load_options! {
    /// How to load a Whisper model or a GGUF voice.
    SpeechLoadOptions {
        /// Whether to run on the GPU, where there is one.
        use_gpu: bool = true,
    }
}
