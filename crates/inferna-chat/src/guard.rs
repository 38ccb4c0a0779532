//! Keeps users' text from being read as markup.
//!
//! A seam, one character that the input does not use, goes inside each spelling of a special
//! token. That hides it from the template, which may search messages for `</think>`. The rendered
//! text is then cut at the seams, and the tokenizer never matches across a cut.

use std::collections::HashSet;
use std::ops::RangeInclusive;

use aho_corasick::AhoCorasick;
use inferna_core::{Error, Result};
use serde_json::Value;

/// Unicode reserves these noncharacters for a program's own use.
pub(crate) const SEAMS: RangeInclusive<char> = '\u{FDD0}'..='\u{FDEF}';

/// A text in parts. A special token counts only where one part holds its whole spelling.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Parts(pub Vec<String>);

impl Parts {
    pub(crate) fn cut(text: &str, seam: char) -> Self {
        Self(text.split(seam).map(str::to_owned).collect())
    }

    /// The parts, in order.
    pub fn iter(&self) -> impl Iterator<Item = &str> {
        self.0.iter().map(String::as_str)
    }
}

/// Finds the spellings of a vocabulary's special tokens.
#[derive(Debug)]
pub struct Guard {
    spellings: AhoCorasick,
    /// For each spelling, whether it is a control token.
    control: Vec<bool>,
}

impl Guard {
    /// Takes spellings, each with whether it is a control token. The others, such as `<think>`,
    /// are allowed in the model's own earlier replies.
    pub fn new(markers: impl IntoIterator<Item = (String, bool)>) -> Result<Self> {
        let divisible = markers
            .into_iter()
            .filter(|(text, _)| text.chars().nth(1).is_some());
        let (spellings, control): (Vec<_>, _) = divisible.unzip();
        let spellings = AhoCorasick::new(spellings).map_err(|e| Error::Engine(e.to_string()))?;
        Ok(Self { spellings, control })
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

    pub(crate) fn sew_text(&self, text: &str, seam: char, only_control: bool) -> String {
        self.pieces(text, only_control).join(&seam.to_string())
    }

    /// Puts seams in every string of `value`, keys included.
    pub(crate) fn sew(&self, value: &Value, seam: char) -> Value {
        let text = |text: &str| self.sew_text(text, seam, false);
        let inner = |value| self.sew(value, seam);
        match value {
            Value::String(string) => text(string).into(),
            Value::Array(items) => items.iter().map(inner).collect(),
            Value::Object(map) => map
                .iter()
                .map(|(key, item)| (text(key), inner(item)))
                .collect(),
            other => other.clone(),
        }
    }
}

/// Two noncharacters that none of `texts` contains: a seam, and one to stand for media.
pub(crate) fn unused_seams<'a>(texts: impl IntoIterator<Item = &'a str>) -> Result<(char, char)> {
    let used: HashSet<_> = texts
        .into_iter()
        .flat_map(str::chars)
        .filter(|c| SEAMS.contains(c))
        .collect();
    let mut unused = SEAMS.filter(|seam| !used.contains(seam));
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
            let guard = Guard::new(SPELLINGS.map(|spelling| (spelling.to_owned(), true))).unwrap();
            let (seam, _) = unused_seams([text.as_str()]).unwrap();
            let sewn = guard.sew(&text.as_str().into(), seam);
            for parts in [guard.plain(&text), Parts::cut(sewn.as_str().unwrap(), seam)] {
                prop_assert_eq!(parts.0.concat(), &*text);
                prop_assert!(parts.iter().all(|part| SPELLINGS.iter().all(|s| !part.contains(s))));
            }
        }
    }
}
