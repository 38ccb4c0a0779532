//! What a model's own tokenizer does to white space around special tokens, where llama.cpp does not.

use std::borrow::Cow;

use aho_corasick::{AhoCorasick, MatchKind};
use serde::{Deserialize, Serialize};

use crate::Header;

/// The converter writes these as JSON, under [`Self::KEY`].
#[derive(Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(default)]
pub struct SpacingRules {
    /// Whether SentencePiece's space goes only before the text, and not after each special token.
    pub only_first: bool,
    /// The special tokens that swallow the white space before them.
    pub lstrip: Vec<String>,
    /// Those that swallow the white space after them.
    pub rstrip: Vec<String>,
}

impl SpacingRules {
    /// Their key in a GGUF file.
    pub const KEY: &str = "inferna.tokenizer.spacing";
}

pub(crate) struct Spacing {
    pub only_first: bool,
    specials: AhoCorasick,
    /// For each special token, whether it strips to the left and to the right.
    strips: Vec<[bool; 2]>,
}

impl Spacing {
    pub fn read(header: &Header, specials: impl Iterator<Item = String>) -> Option<Self> {
        let rules = serde_json::from_str(header.text(SpacingRules::KEY)?).ok()?;
        Self::new(&rules, &specials.collect::<Vec<_>>())
    }

    fn new(rules: &SpacingRules, specials: &[String]) -> Option<Self> {
        let lists = [&rules.lstrip, &rules.rstrip].map(std::collections::BTreeSet::from_iter);
        let strips = |token| lists.each_ref().map(|list| list.contains(token));
        let mut builder = AhoCorasick::builder();
        Some(Self {
            only_first: rules.only_first,
            specials: builder
                .match_kind(MatchKind::LeftmostLongest)
                .build(specials)
                .ok()?,
            strips: specials.iter().map(strips).collect(),
        })
    }

    /// Whether a text that starts so goes without SentencePiece's space.
    pub fn has_its_space(&self, text: &str) -> bool {
        self.only_first && text.starts_with(' ')
    }

    /// The text without what is swallowed, in parts of which only the first may get a space.
    pub fn apply<'a>(&self, text: &'a str) -> Vec<Cow<'a, str>> {
        let (mut parts, mut part) = (Vec::new(), String::new());
        let (mut start, mut swallows) = (0, false);
        let trimmed = |text: &'a str, swallows| if swallows { text.trim_start() } else { text };
        for found in self.specials.find_iter(text) {
            let [left, right] = self.strips[found.pattern()];
            let between = trimmed(&text[start..found.start()], swallows);
            part += if left { between.trim_end() } else { between };
            part += &text[found.range()];
            (start, swallows) = (found.end(), right);
            if self.only_first {
                parts.push(std::mem::take(&mut part).into());
            }
        }
        let rest = trimmed(&text[start..], swallows);
        parts.push(match part.is_empty() {
            true => rest.into(),
            false => (part + rest).into(),
        });
        parts
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn white_space_is_swallowed_only_beside_the_tokens_that_ask() {
        let specials = ["<l>", "<r>", "<s>"].map(String::from);
        let mut rules = SpacingRules {
            only_first: false,
            lstrip: vec!["<l>".into()],
            rstrip: vec!["<r>".into()],
        };
        let text = " a <l> b <r>\n c <s> d<r> ";
        let apply = |rules: &SpacingRules| Spacing::new(rules, &specials).unwrap().apply(text);
        assert_eq!(apply(&rules), [" a<l> b <r>c <s> d<r>"]);
        rules.only_first = true;
        assert_eq!(apply(&rules), [" a<l>", " b <r>", "c <s>", " d<r>", ""]);
    }
}
