//! Compares stretches of a template's markup, without cutting a tag, a token or a word in two.

use std::ops::Range;

use crate::lexicon::{ID, INDEX, NAME};

const MAX_TAG_BYTES: usize = 64;

/// The length of the tag that `text` starts with, such as `<think>`, `<|end|>` or `[ARGS]`.
pub(crate) fn tag_len(text: &str) -> Option<usize> {
    let (close, fits): (_, fn(char) -> bool) = match text.chars().next()? {
        '<' => ('>', |c| !c.is_whitespace() && !"<{}".contains(c)),
        '[' => (']', |c| c.is_ascii_uppercase() || "_/ ".contains(c)),
        _ => return None,
    };
    let mut inside = text.char_indices().skip(1).take(MAX_TAG_BYTES);
    let (end, last) = inside.find(|&(_, c)| c == close || !fits(c))?;
    (last == close && end > 1).then_some(end + 1)
}

/// Each tag in `text`, in order.
pub(crate) fn tags(text: &str) -> impl Iterator<Item = &str> {
    let starts = text.match_indices(['<', '[']);
    starts.filter_map(|(at, _)| Some(&text[at..at + tag_len(&text[at..])?]))
}

/// The tag that `text` ends with, but for white space.
pub(crate) fn last_tag(text: &str) -> Option<&str> {
    tags(text)
        .last()
        .filter(|tag| text.trim_end().ends_with(tag))
}

/// The spellings of a vocabulary's special tokens, which may have any form.
pub(crate) struct Atoms<'a>(pub &'a [String]);

impl Atoms<'_> {
    /// The length of the token or tag that `text` starts with.
    pub fn leading(&self, text: &str) -> Option<usize> {
        let tokens = self
            .0
            .iter()
            .filter(|token| token.len() > 2 && text.starts_with(*token));
        tokens.map(String::len).max().or_else(|| tag_len(text))
    }

    /// For each offset, whether `text` can be cut there.
    fn boundaries(&self, text: &str) -> Vec<bool> {
        let mut free = vec![false; text.len() + 1];
        let is_word = |c: char| c.is_alphanumeric() || c == '_';
        for ((_, before), (at, after)) in text.char_indices().zip(text.char_indices().skip(1)) {
            // A word after a tag qualifies it, as in `<|channel|>final`.
            let joins = (is_word(before) || before == '>') && is_word(after);
            free[at] = !(joins || after == '>' || before == '<' || text[..at].ends_with("</"));
        }
        let mut hold = |span: Range<usize>| free[span.start + 1..span.end].fill(false);
        let spellings = self.0.iter().map(String::as_str).chain([NAME, ID, INDEX]);
        for spelling in spellings.filter(|spelling| spelling.len() > 2) {
            text.match_indices(spelling)
                .for_each(|(at, _)| hold(at..at + spelling.len()));
        }
        for (at, _) in text.match_indices(['<', '[']) {
            tag_len(&text[at..])
                .into_iter()
                .for_each(|len| hold(at..at + len));
        }
        (free[0], free[text.len()]) = (true, true);
        free
    }

    pub fn common_prefix<'t>(&self, a: &'t str, b: &str) -> &'t str {
        let same = a.bytes().zip(b.bytes()).take_while(|(a, b)| a == b).count();
        if same == a.len().min(b.len()) && a[..same].ends_with('>') {
            return &a[..same];
        }
        let (in_a, in_b) = (self.boundaries(a), self.boundaries(b));
        &a[..(0..=same).rfind(|&len| in_a[len] && in_b[len]).unwrap_or(0)]
    }

    pub fn common_suffix<'t>(&self, a: &'t str, b: &str) -> &'t str {
        let pairs = a.bytes().rev().zip(b.bytes().rev());
        let same = pairs.take_while(|(a, b)| a == b).count();
        let (in_a, in_b) = (self.boundaries(a), self.boundaries(b));
        let len = (0..=same).rfind(|&len| in_a[a.len() - len] && in_b[b.len() - len]);
        &a[a.len() - len.unwrap_or(0)..]
    }

    /// `text` without what it has in common with `other` at the start.
    pub fn beyond<'t>(&self, text: &'t str, other: &str) -> &'t str {
        &text[self.common_prefix(text, other).len()..]
    }
}

/// `text` without an end that it is known to have.
pub(crate) fn without<'t>(text: &'t str, end: &str) -> &'t str {
    &text[..text.len() - end.len()]
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    #[test]
    fn tags_tokens_and_words_stay_whole() {
        let tokens = ["]~x[".to_owned()];
        let atoms = Atoms(&tokens);
        assert_eq!(atoms.common_prefix("\n<think>", "\n<tool>"), "\n");
        assert_eq!(atoms.common_prefix("<|o|>think", "<|o|>reply"), "");
        assert_eq!(atoms.common_prefix("a ]~x[", "a ]~y["), "a ");
        assert_eq!(atoms.common_suffix("\">\n<p=", "</p>\n<p="), "\n<p=");
        assert_eq!(atoms.common_suffix("{name}, ", "{}, "), ", ");
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn what_is_common_is_in_both(a in "[<>/aé鬱\\[\\]A ]{0,9}", b in "[<>/aè鬱\\[\\]A ]{0,9}") {
            let atoms = Atoms(&[]);
            prop_assert!(b.starts_with(atoms.common_prefix(&a, &b)));
            prop_assert!(b.ends_with(atoms.common_suffix(&a, &b)));
            prop_assert_eq!(atoms.common_prefix(&a, &a), &a);
        }
    }
}
