//! Cuts a text that holds many special tokens, since llama.cpp takes time in the square of their
//! number. It tokenizes what lies between them apart anyway, so the tokens are the same.

use aho_corasick::{AhoCorasick, MatchKind};
use llama_cpp_sys_2 as sys;

/// How many special tokens a part may hold.
const MOST: usize = 64;

pub(crate) struct Specials {
    spellings: AhoCorasick,
    attributes: Vec<sys::llama_token_attr>,
}

impl Specials {
    /// Takes each special token's spelling and attributes.
    pub fn new(tokens: impl Iterator<Item = (String, sys::llama_token_attr)>) -> Option<Self> {
        let (spellings, attributes): (Vec<_>, _) = tokens.filter(|t| !t.0.is_empty()).unzip();
        let mut builder = AhoCorasick::builder();
        let spellings = builder
            .match_kind(MatchKind::LeftmostLongest)
            .build(spellings);
        Some(Self {
            spellings: spellings.ok()?,
            attributes,
        })
    }

    /// Without `control`, only the tokens that were added to the vocabulary are special.
    pub fn cut<'a>(&self, text: &'a str, control: bool) -> Vec<&'a str> {
        let found = self.spellings.find_iter(text);
        let found = found.map(|found| (found.start(), self.attributes[found.pattern()]));
        let found =
            found.filter(|(_, has)| control || has & sys::LLAMA_TOKEN_ATTR_USER_DEFINED != 0);
        let mut parts = Vec::new();
        let mut start = 0;
        for (at, has) in found.step_by(MOST).skip(1) {
            let part = match has & sys::LLAMA_TOKEN_ATTR_LSTRIP {
                0 => &text[start..at],
                // The token swallows this white space, so they must stay together.
                _ => text[start..at].trim_end_matches([' ', '\t', '\n', '\x0b', '\x0c', '\r']),
            };
            parts.push(part);
            start += part.len();
        }
        parts.push(&text[start..]);
        parts
    }
}
