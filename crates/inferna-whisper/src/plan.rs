//! The options of one transcription, and the decoder's prompt that they give.

use inferna_core::{Error, Options, Result, Token, TranscribeOptions};

use crate::model::MAX_TOKENS;
use crate::segmenter::Limits;
use crate::{Model, Vocabulary};

const MAX_PROMPT: usize = MAX_TOKENS / 2 - 5;
/// Added to the logit of the language that was heard last, since a few words tell little.
const SAME_LANGUAGE_BONUS: f32 = 2.0;

/// Options that have been checked against a model.
#[derive(Debug, Clone)]
pub(crate) struct Plan {
    /// The languages that may be spoken. Empty for all.
    pub languages: Vec<usize>,
    pub multilingual: bool,
    pub translate: bool,
    /// Text for the prompt, by its option, until `complete` has tokenized it.
    context: Vec<(&'static str, String)>,
    earlier: Vec<Token>,
    pub is_live: bool,
    pub limits: Limits,
    pub batch_size: usize,
    pub skips_silence: bool,
    pub drops_hallucinations: bool,
    pub beams: usize,
    pub temperature: f32,
    pub words: bool,
    pub full_window: bool,
    pub by_channel: bool,
    pub provisional: bool,
}

impl Plan {
    /// `live` audio has shorter windows, so that its text comes sooner. `batch_size` suits the model.
    pub fn new(
        vocabulary: &Vocabulary,
        batch_size: usize,
        options: &TranscribeOptions,
        live: bool,
    ) -> Result<Self> {
        options.validate()?;
        let effective = options.effective();
        let given = options
            .given_language()
            .map(|language| ("language", language));
        let listed = options
            .languages
            .iter()
            .flatten()
            .flat_map(|list| list.split(','));
        let languages = given
            .into_iter()
            .chain(listed.map(|language| ("languages", language)));
        let mut languages = languages
            .map(|(option, language)| vocabulary.find_language(option, language))
            .collect::<Result<Vec<_>>>()?;
        languages.sort_unstable();
        languages.dedup();
        let multilingual = options.multilingual.unwrap_or(languages.len() > 1);
        let is_english = vocabulary.languages.is_empty();
        let faults = [
            (
                effective.translate && is_english,
                "translate",
                "this model knows only English",
            ),
            (
                multilingual && is_english,
                "multilingual",
                "this model knows only English",
            ),
            (
                multilingual && !effective.skip_silence,
                "multilingual",
                "needs `skip_silence`, to find the pauses",
            ),
            (
                effective.provisional && !live,
                "provisional",
                "is only for live audio",
            ),
            (
                effective.provisional && effective.by_channel,
                "provisional",
                "cannot be used with `by_channel`",
            ),
        ];
        if let Some((_, option, reason)) = faults.into_iter().find(|fault| fault.0) {
            return Err(Error::argument(option, reason));
        }
        let keywords = options.keywords.iter().flatten().map(|word| word.trim());
        let keywords = Vec::from_iter(keywords.filter(|word| !word.is_empty())).join(", ");
        let prompt = options.initial_prompt.as_deref().unwrap_or_default().trim();
        let context = [
            (!keywords.is_empty()).then(|| ("keywords", format!(" {keywords}."))),
            (!prompt.is_empty()).then(|| ("initial_prompt", format!(" {prompt}"))),
        ];
        let limits = if live { Limits::LIVE } else { Limits::RECORDED };
        Ok(Self {
            languages,
            multilingual,
            translate: effective.translate,
            context: context.into_iter().flatten().collect(),
            earlier: Vec::new(),
            is_live: live,
            batch_size: options
                .batch_size
                .unwrap_or(batch_size.div_ceil(effective.beam_size)),
            limits: if multilingual {
                limits.multilingual()
            } else {
                limits
            },
            skips_silence: effective.skip_silence,
            drops_hallucinations: effective.drop_hallucinations,
            beams: effective.beam_size,
            temperature: effective.temperature,
            words: effective.word_timestamps,
            full_window: effective.full_window,
            by_channel: effective.by_channel,
            provisional: effective.provisional,
        })
    }

    /// The language, if there is nothing to detect.
    pub fn only_language(&self, vocabulary: &Vocabulary) -> Option<usize> {
        match self.languages[..] {
            [language] => Some(language),
            _ => vocabulary.languages.is_empty().then_some(0),
        }
    }

    /// The most tokens that a sequence can come to.
    pub fn longest_sequence(&self) -> usize {
        self.earlier.len() + 5 + MAX_TOKENS / 2
    }

    /// A window's language, from the logit of each and the one that was heard last.
    pub fn language(&self, logits: &[f32], last: Option<usize>) -> usize {
        let score = |&language: &usize| {
            logits[language]
                + if Some(language) == last {
                    SAME_LANGUAGE_BONUS
                } else {
                    0.0
                }
        };
        let allowed = (0..logits.len())
            .filter(|language| self.languages.is_empty() || self.languages.contains(language));
        let detected = || {
            allowed
                .max_by(|a, b| score(a).total_cmp(&score(b)))
                .unwrap_or(0)
        };
        last.filter(|_| !self.multilingual).unwrap_or_else(detected)
    }

    /// The decoder's prompt. It never has the transcript so far, which is what spreads a loop from
    /// one window to the next.
    pub fn prompt(&self, vocabulary: &Vocabulary, language: usize) -> Vec<Token> {
        let mark = self.earlier.first().map(|_| vocabulary.earlier());
        let earlier = mark.into_iter().chain(self.earlier.iter().copied());
        earlier.chain(self.task(vocabulary, language)).collect()
    }

    /// The end of the prompt, which says what to write.
    pub fn task(&self, vocabulary: &Vocabulary, language: usize) -> Vec<Token> {
        let mut task = vec![vocabulary.start()];
        if let Some(token) = vocabulary.language_tokens().nth(language) {
            task.extend([token as Token, vocabulary.task(self.translate)]);
        }
        task
    }

    /// What needs the model itself.
    pub fn complete(&mut self, model: &Model) -> Result<()> {
        if self.translate && model.is_distilled {
            return Err(Error::argument(
                "translate",
                "turbo and distilled models were not trained to; use another",
            ));
        }
        for (option, text) in std::mem::take(&mut self.context) {
            let beside = if self.earlier.is_empty() {
                ""
            } else {
                " with the keywords"
            };
            let tokens = model.tokenize(&text, MAX_PROMPT - self.earlier.len());
            let too_long =
                || Error::argument(option, format!("has more than {MAX_PROMPT} tokens{beside}"));
            self.earlier.extend(tokens.ok_or_else(too_long)?);
        }
        Ok(())
    }
}
