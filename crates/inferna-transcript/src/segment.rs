//! About a sentence of a transcript, and its words.

use std::ops::Range;

use inferna_core::Token;
use serde::{Deserialize, Serialize};

/// About a sentence.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Segment {
    /// When it starts.
    pub start: f64,
    /// When it ends.
    pub end: f64,
    /// What is said.
    pub text: String,
    /// Its words, if `word_timestamps` was set.
    pub words: Option<Vec<Word>>,
    /// Who says it, if that is known from its channel or from [`Turns`](crate::Turns).
    pub speaker: Option<String>,
    /// The code of the language that it is spoken in.
    pub language: Option<String>,
    /// The mean log-probability of its tokens. Below -1 it is probably wrong.
    pub avg_logprob: Option<f64>,
    /// The model's chance that the window which it comes from has no speech.
    pub no_speech_prob: Option<f64>,
    /// Whether it is a guess at live speech, which the next segment replaces.
    #[serde(default)]
    pub provisional: bool,
    #[doc(hidden)]
    #[serde(default, skip_serializing)]
    pub details: Details,
}

/// What subtitles and OpenAI's `verbose_json` need to know of a segment.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct Details {
    /// Its words, where they were not asked for.
    pub words: Vec<Word>,
    /// The tokens of its text.
    #[serde(skip)]
    pub tokens: Vec<Token>,
    /// What it was decoded at.
    #[serde(skip)]
    pub temperature: f32,
    /// When its window starts.
    #[serde(skip)]
    pub window_start: f64,
}

/// A word with its punctuation, or a character or two of a script that has no spaces.
#[derive(Debug, Clone, Default, PartialEq, Serialize, Deserialize)]
#[non_exhaustive]
pub struct Word {
    /// When it starts.
    pub start: f64,
    /// When it ends.
    pub end: f64,
    /// The word.
    pub text: String,
    /// The mean probability of its tokens.
    pub probability: Option<f64>,
    /// Who says it, if that is known.
    pub speaker: Option<String>,
}

impl Word {
    #[doc(hidden)]
    pub fn new(start: f64, end: f64, text: impl Into<String>) -> Self {
        Self {
            start,
            end,
            text: text.into(),
            ..Self::default()
        }
    }
}

impl Segment {
    /// A segment of which only the times and the text are known.
    pub fn new(start: f64, end: f64, text: impl Into<String>) -> Self {
        Self {
            start,
            end,
            text: text.into(),
            ..Self::default()
        }
    }

    /// Each word with its bytes in the text. `None` if there are none, or the text or the times
    /// have been edited since.
    pub(crate) fn located_words(&self) -> Option<Vec<(Range<usize>, &Word)>> {
        let mut end = 0;
        let words = self.words.as_ref().unwrap_or(&self.details.words);
        let mut located = Vec::new();
        for word in words {
            let text = word.text.trim();
            end = self.text.len() - self.text[end..].trim_start().strip_prefix(text)?.len();
            located.push((end - text.len()..end, word));
        }
        let is_inside = self.start <= words.first()?.start && words.last()?.end <= self.end;
        (is_inside && self.text[end..].trim().is_empty()).then_some(located)
    }

    /// Divides it between any two words for which `together` is false.
    #[doc(hidden)]
    pub fn split(&self, together: impl Fn(&Word, &Word) -> bool) -> Vec<Self> {
        let located = self.located_words().unwrap_or_default();
        let runs = Vec::from_iter(located.chunk_by(|(_, a), (_, b)| together(a, b)));
        if runs.len() < 2 {
            return vec![self.clone()];
        }
        let part = |run: &[(Range<usize>, &Word)]| {
            let ((from, first), (to, last)) = (&run[0], &run[run.len() - 1]);
            let mut part = Self {
                start: first.start,
                end: last.end,
                text: self.text[from.start..to.end].into(),
                ..self.clone()
            };
            *part.words_mut() = run.iter().map(|&(_, word)| word.clone()).collect();
            part.details.tokens.clear();
            part
        };
        runs.into_iter().map(part).collect()
    }

    /// Its words, whether or not they were asked for.
    #[doc(hidden)]
    pub fn words_mut(&mut self) -> &mut Vec<Word> {
        self.words.as_mut().unwrap_or(&mut self.details.words)
    }

    /// Labels it and all its words.
    #[doc(hidden)]
    pub fn set_speaker(&mut self, speaker: Option<&str>) {
        self.speaker = speaker.map(Into::into);
        for word in self.words_mut() {
            word.speaker = speaker.map(Into::into);
        }
    }
}

/// A segment whose words are each `(start, end, text)`.
#[cfg(test)]
pub(crate) fn spoken(words: &[(f64, f64, &str)]) -> Segment {
    let text = words.iter().fold(String::new(), |text, (.., word)| {
        format!("{text}{}{word}", crate::separator(&text))
    });
    let mut segment = Segment::new(words[0].0, words[words.len() - 1].1, text);
    let word = |&(start, end, text): &(f64, f64, &str)| Word::new(start, end, text);
    segment.details.words = words.iter().map(word).collect();
    segment
}
