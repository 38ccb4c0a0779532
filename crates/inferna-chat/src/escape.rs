//! Escapes special tokens in users' text, so that it cannot inject turns or other markup.
//!
//! An escape character, one that the input does not use, goes inside each spelling of a special
//! token. That hides it from the chat template, which may search messages for `</think>`. The
//! rendered text is then split at the escapes, and the tokenizer never matches across a split.
//!
//! A template can also put a spelling together, by deleting, joining or changing the case of
//! text. So it is run again on the same input with the brackets that spellings need masked. A
//! token that then disappears was not the template's own.

use std::collections::{BTreeSet, HashSet};
use std::ops::RangeInclusive;

use aho_corasick::{AhoCorasick, Match};
use inferna_core::{Error, Result};
use serde_json::Value;

/// Unicode reserves these noncharacters for a program's own use.
pub(crate) const ESCAPE_CHARS: RangeInclusive<char> = '\u{FDD0}'..='\u{FDEF}';

/// Takes the place of a character that could become part of a spelling.
const MASK: char = '\u{FFFC}';

/// A text in parts. A special token counts only where one part holds its whole spelling.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Parts(pub Vec<String>);

impl Parts {
    pub(crate) fn cut(text: &str, escape_char: char) -> Self {
        Self(text.split(escape_char).map(str::to_owned).collect())
    }

    /// The parts, in order.
    pub fn iter(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(String::as_str)
    }
}

/// Finds the spellings of a vocabulary's special tokens.
#[derive(Debug)]
pub struct Escaper {
    spellings: AhoCorasick,
    /// For each spelling, whether it is a control token.
    control: Vec<bool>,
    /// What spellings start and end with, such as `<` and `|`, and what could be unescaped to it.
    brackets: BTreeSet<char>,
    /// What they have between those, in lower case.
    names: HashSet<String>,
}

impl Escaper {
    /// Takes spellings, each with whether it is a control token. The others, such as `<think>`,
    /// are allowed in the model's own earlier replies.
    pub fn new(markers: impl IntoIterator<Item = (String, bool)>) -> Result<Self> {
        let divisible = markers
            .into_iter()
            .filter(|(text, _)| text.chars().nth(1).is_some());
        let (spellings, control): (Vec<_>, _) = divisible.unzip();
        let mut brackets = BTreeSet::from(['&']);
        let mut names = HashSet::new();
        for spelling in &spellings {
            let is_bracket = |c: &char| !c.is_alphanumeric();
            brackets.extend(spelling.chars().take_while(is_bracket));
            brackets.extend(spelling.chars().rev().take_while(is_bracket));
            names.insert(spelling.trim_matches(|c| is_bracket(&c)).to_lowercase());
        }
        // Templates look for switches such as `/no_think`, and no spelling is made of these alone.
        brackets.retain(|&c| !(c.is_whitespace() || "/_-:".contains(c)));
        let spellings = AhoCorasick::new(spellings).map_err(|e| Error::Engine(e.to_string()))?;
        Ok(Self {
            spellings,
            control,
            brackets,
            names,
        })
    }

    /// Cuts text so that all of it stays text.
    pub fn plain(&self, text: &str) -> Parts {
        Parts(
            self.pieces(text, false)
                .into_iter()
                .map(str::to_owned)
                .collect(),
        )
    }

    fn pieces<'a>(&self, text: &'a str, only_control: bool) -> Vec<&'a str> {
        let found = self.spellings.find_overlapping_iter(text);
        let found = found.filter(|found| !only_control || self.control[found.pattern()]);
        cut_inside(text, found)
    }

    pub(crate) fn escape_text(&self, text: &str, escape_char: char, only_control: bool) -> String {
        self.pieces(text, only_control)
            .join(&escape_char.to_string())
    }

    /// Escapes the special tokens in every string of `value`, keys included.
    pub(crate) fn escape(&self, value: &Value, escape_char: char) -> Value {
        map_strings(value, &|text| self.escape_text(text, escape_char, false))
    }

    /// Masks the brackets in escaped text. A spelling that is still whole is allowed, and stays.
    pub(crate) fn mask_text(&self, text: &str) -> String {
        let mask = |c| if self.brackets.contains(&c) { MASK } else { c };
        let mut masked = String::with_capacity(text.len());
        let mut end = 0;
        for found in self.spellings.find_iter(text) {
            masked.extend(text[end..found.start()].chars().map(mask));
            masked.push_str(&text[found.range()]);
            end = found.end();
        }
        masked.extend(text[end..].chars().map(mask));
        masked
    }

    /// As `mask_text`, for a field that a template may put between brackets of its own.
    pub(crate) fn mask_field(&self, text: &str) -> String {
        let is_name = text.len() < 100 && self.names.contains(&text.trim().to_lowercase());
        match is_name {
            true => text.replace(|c: char| !c.is_whitespace(), &MASK.to_string()),
            false => self.mask_text(text),
        }
    }

    pub(crate) fn mask(&self, value: &Value) -> Value {
        map_strings(value, &|text| self.mask_text(text))
    }

    /// Escapes the spellings in `text` that rendering masked input does not give.
    pub(crate) fn escape_forged(
        &self,
        text: String,
        masked: &str,
        escape_char: char,
    ) -> Result<String> {
        let found = |text| self.spellings.find_overlapping_iter(text);
        let pairs = || text.char_indices().zip(masked.chars());
        if text.chars().count() == masked.chars().count()
            && pairs().all(|((_, real), other)| other == real || other == MASK)
        {
            let given = pairs().filter(|((_, real), other)| real != other);
            let mut is_given = vec![false; text.len()];
            given.for_each(|((at, _), _)| is_given[at] = true);
            let forged = found(text.as_str()).filter(|it| is_given[it.range()].contains(&true));
            return Ok(cut_inside(&text, forged).join(&escape_char.to_string()));
        }
        let tokens = |text| found(text).map(|it| it.pattern());
        match tokens(text.as_str()).eq(tokens(masked)) {
            true => Ok(text),
            false => Err(Error::argument(
                "messages",
                "has text that this chat template would turn into the model's own markup",
            )),
        }
    }
}

/// Cuts `text` after the first character of each spelling that was found.
fn cut_inside(text: &str, found: impl Iterator<Item = Match>) -> Vec<&str> {
    let mut cuts: Vec<_> = found
        .map(|found| text.ceil_char_boundary(found.start() + 1))
        .collect();
    cuts.extend([0, text.len()]);
    cuts.sort_unstable();
    cuts.dedup();
    cuts.windows(2)
        .map(|pair| &text[pair[0]..pair[1]])
        .collect()
}

/// Changes every string of `value`, keys included.
fn map_strings(value: &Value, change: &dyn Fn(&str) -> String) -> Value {
    let inner = |value| map_strings(value, change);
    match value {
        Value::String(string) => change(string).into(),
        Value::Array(items) => items.iter().map(inner).collect(),
        Value::Object(map) => map
            .iter()
            .map(|(key, item)| (change(key), inner(item)))
            .collect(),
        other => other.clone(),
    }
}

/// Two noncharacters that none of `texts` contains: one to escape with, and one to stand for media.
pub(crate) fn unused_escape_chars<'a>(
    texts: impl IntoIterator<Item = &'a str>,
) -> Result<(char, char)> {
    let used: HashSet<_> = texts
        .into_iter()
        .flat_map(str::chars)
        .filter(|c| ESCAPE_CHARS.contains(c))
        .collect();
    let mut unused = ESCAPE_CHARS.filter(|escape_char| !used.contains(escape_char));
    let refusal = || {
        Error::argument(
            "messages",
            "may use at most 30 of the noncharacters U+FDD0 to U+FDEF",
        )
    };
    unused.next().zip(unused.next()).ok_or_else(refusal)
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    const SPELLINGS: [&str; 4] = ["<|e|>", "<<", "｜e｜", "e|><|"];

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn no_part_holds_a_spelling_and_nothing_is_lost(text in r"(<\|e\|>|[<|e>｜\x{FDD0}]){0,20}") {
            let escaper = Escaper::new(SPELLINGS.map(|spelling| (spelling.to_owned(), true))).unwrap();
            let (escape_char, _) = unused_escape_chars([text.as_str()]).unwrap();
            let escaped = escaper.escape(&text.as_str().into(), escape_char);
            for parts in [escaper.plain(&text), Parts::cut(escaped.as_str().unwrap(), escape_char)] {
                prop_assert_eq!(parts.0.concat(), &*text);
                prop_assert!(parts.iter().all(|part| SPELLINGS.iter().all(|s| !part.contains(s))));
            }
        }
    }
}
