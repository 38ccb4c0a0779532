//! A caller's own Lark: its size is bounded, and its schemas are compiled as all others are.

use std::collections::HashMap;

use inferna_core::Token;
use serde_json::Value;

use super::Lark;
use crate::Budget;
use crate::limits::{MAX_DEFINITIONS, MAX_SYMBOLS, RegexBudget};

const MAX_NESTING: usize = 64;
/// Of all terminals together, with those that they name written out.
const MAX_EXPANDED_BYTES: usize = 8 << 20;
/// llguidance's parser takes 500 bytes for each.
const MAX_WORDS: usize = 200_000;

enum Word<'a> {
    Name(&'a str),
    Regex {
        pattern: &'a str,
        flags: &'a str,
    },
    /// A directive and its JSON.
    Json(&'a str, Value),
    /// A string or a token.
    Literal,
    Blank,
    Sign(char),
}

/// The first word of `text`, and its length. What is not valid is left for llguidance to refuse.
fn word(text: &str) -> Option<(Word<'_>, usize)> {
    let first = text.chars().next()?;
    let span = |from: usize, takes: fn(char) -> bool| {
        from + text[from..]
            .find(|c| !takes(c))
            .unwrap_or(text.len() - from)
    };
    let closed = || {
        let mut escaped = false;
        let closes = |c| {
            let literal = std::mem::replace(&mut escaped, false);
            escaped = !literal && c == '\\';
            !literal && c == first
        };
        text[1..].find(closes).map_or(text.len(), |at| at + 1)
    };
    let directive = ["%json", "%regex", "%llguidance"]
        .into_iter()
        .find(|name| text.starts_with(name));
    Some(match (first, directive) {
        (_, Some(name)) => {
            let mut values = serde_json::Deserializer::from_str(&text[name.len()..]).into_iter();
            match values.next() {
                Some(Ok(value)) => (Word::Json(name, value), name.len() + values.byte_offset()),
                _ => (Word::Literal, text.len()),
            }
        }
        (' ' | '\t' | '\r' | '\n', _) => (Word::Blank, 1),
        _ if first == '#' || text.starts_with("//") => (Word::Blank, span(1, |c| c != '\n')),
        ('"', _) => (Word::Literal, text.len().min(closed() + 1)),
        ('/', _) => {
            let (end, after) = (closed(), text.len().min(closed() + 1));
            let len = span(after, |c| "imslux".contains(c));
            (
                Word::Regex {
                    pattern: &text[1..end],
                    flags: &text[after..len],
                },
                len,
            )
        }
        ('<', _) => (
            Word::Literal,
            span(1, |c| !"<>".contains(c) && !c.is_whitespace()),
        ),
        _ => match span(0, |c| c.is_ascii_alphanumeric() || "_-".contains(c)) {
            0 => (Word::Sign(first), first.len_utf8()),
            len => (Word::Name(&text[..len]), len),
        },
    })
}

/// What the grammar has, so far.
#[derive(Default)]
struct Tally<'a> {
    words: usize,
    symbols: usize,
    definitions: usize,
    nesting: usize,
    regexes: RegexBudget,
    /// Each terminal's own bytes, and the terminals that it names.
    terminals: HashMap<&'a str, (usize, Vec<&'a str>)>,
    /// The terminal that is being defined, if it is not a rule.
    terminal: Option<&'a str>,
}

fn is_terminal(name: &str) -> bool {
    name.trim_start_matches('_')
        .starts_with(|c: char| c.is_ascii_uppercase())
}

impl<'a> Tally<'a> {
    fn count(&mut self, word: &Word<'a>, len: usize, starts_line: bool) -> Result<(), String> {
        match *word {
            Word::Blank => return Ok(()),
            Word::Name(name) if starts_line => {
                self.definitions += 1;
                self.terminal = is_terminal(name).then_some(name);
                return Ok(());
            }
            Word::Sign('(' | '[' | '{') => self.nesting += 1,
            Word::Sign(')' | ']' | '}') => self.nesting = self.nesting.saturating_sub(1),
            Word::Regex { pattern, flags } => self
                .regexes
                .spend(&format!("(?s{}){pattern}", flags.replace('s', "")), false)?,
            _ => {}
        }
        self.words += 1;
        // A rule with `stop` or `lazy` is matched as a terminal too, so rules share one entry.
        let (bytes, named) = self
            .terminals
            .entry(self.terminal.unwrap_or_default())
            .or_default();
        *bytes += len;
        match *word {
            Word::Name(name) if is_terminal(name) && self.terminal.is_some() => named.push(name),
            Word::Sign(_) => {}
            _ => self.symbols += usize::from(self.terminal.is_none()),
        }
        let limits = [
            (self.nesting, MAX_NESTING, "levels of nesting"),
            (self.definitions, MAX_DEFINITIONS, "rules and terminals"),
            (self.symbols, MAX_SYMBOLS, "symbols in its rules"),
            (self.words, MAX_WORDS, "words and signs"),
        ];
        match limits.into_iter().find(|(count, limit, _)| count > limit) {
            Some((_, limit, what)) => Err(format!("has more than {limit} {what}")),
            None => Ok(()),
        }
    }

    fn expanded(&self, name: &'a str, known: &mut HashMap<&'a str, usize>) -> usize {
        if let Some(&bytes) = known.get(name) {
            return bytes;
        }
        known.insert(name, 0);
        let Some((own, named)) = self.terminals.get(name) else {
            return 0;
        };
        let bytes = named.iter().fold(*own, |sum, name| {
            sum.saturating_add(self.expanded(name, known))
        });
        known.insert(name, bytes);
        bytes
    }
}

/// The grammar, with rules in place of each `%json`. `size` is that of the model's vocabulary.
pub(crate) fn prepare(source: &str, size: Token) -> Result<String, String> {
    let (mut out, mut tally, mut rest) = (String::new(), Tally::default(), source);
    let (mut starts_line, mut budget) = (true, Budget::default());
    while let Some((word, len)) = word(rest) {
        let (text, after) = rest.split_at(len);
        tally.count(&word, len, starts_line)?;
        starts_line =
            text == "\n" || (starts_line && matches!(word, Word::Blank | Word::Sign('?' | '!')));
        match word {
            Word::Json("%json", schema) => {
                out += &Lark::of_embedded(&schema, &mut budget)
                    .map_err(|reason| format!("%json {reason}"))?
            }
            Word::Json("%regex", _) => tally
                .regexes
                .spend(&"a".repeat(10 * len), false)
                .map(|()| out += text)?,
            Word::Literal
                if text.starts_with("<[")
                    && text
                        .split(|c: char| !c.is_ascii_digit())
                        .any(|id| id.parse().is_ok_and(|id: Token| id >= size)) =>
            {
                return Err(format!("this model has no token {text:.100}>"));
            }
            _ => out += text,
        }
        rest = after;
    }
    let mut known = HashMap::new();
    let sizes = tally
        .terminals
        .keys()
        .map(|name| tally.expanded(name, &mut known));
    match sizes.fold(0, usize::saturating_add) > MAX_EXPANDED_BYTES {
        true => Err(
            "has terminals of more than 8 MiB, when those that they name are written out".into(),
        ),
        false => Ok(out),
    }
}

#[cfg(test)]
mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn what_is_quoted_is_neither_counted_nor_rewritten(
            noise in prop::collection::vec(r#""(\(|é|%json \{\}|\\"|\\\\|/){0,5}"|/(\\\(|é|%json|\\/|"){1,5}/i?|(#|//)["/(]*\n"#, 0..200),
        ) {
            let source = format!("start: {}", noise.join(" "));
            prop_assert_eq!(prepare(&source, 0), Ok(source));
        }
    }
}
