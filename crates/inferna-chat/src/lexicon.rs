//! Markup as a model writes it: by a token where it has one, and otherwise letter by letter.

use inferna_core::Token;

/// In markup, these stand for a tool's name, a call's id and its number.
pub(crate) const NAME: &str = "{name}";
pub(crate) const ID: &str = "{id}";
pub(crate) const INDEX: &str = "{index}";

/// A token that a tokenizer matches by its spelling.
#[derive(Debug, Clone)]
#[allow(missing_docs)]
pub struct Mark {
    pub spelling: String,
    pub token: Token,
    /// Whether a reply's text leaves it out.
    pub control: bool,
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Symbol {
    Byte(u8),
    Token(Token),
    /// Only in patterns: letters, digits, `_` and `-`.
    Id,
    /// Only in patterns: digits.
    Index,
}

impl Symbol {
    pub fn byte(self) -> Option<u8> {
        match self {
            Self::Byte(byte) => Some(byte),
            _ => None,
        }
    }

    pub fn is_space(self) -> bool {
        self.byte().is_some_and(|byte| byte.is_ascii_whitespace())
    }
}

pub(crate) fn plain(text: impl AsRef<[u8]>) -> Vec<Symbol> {
    text.as_ref().iter().copied().map(Symbol::Byte).collect()
}

/// The bytes before the first token.
pub(crate) fn leading_bytes(symbols: &[Symbol]) -> Vec<u8> {
    symbols.iter().map_while(|symbol| symbol.byte()).collect()
}

pub(crate) fn leading_text(symbols: &[Symbol]) -> String {
    String::from_utf8_lossy(&leading_bytes(symbols)).into_owned()
}

/// How many of the first are white space.
pub(crate) fn spaces<'a>(symbols: impl Iterator<Item = &'a Symbol>) -> usize {
    symbols.take_while(|symbol| symbol.is_space()).count()
}

pub(crate) fn trim_start(symbols: &[Symbol]) -> &[Symbol] {
    &symbols[spaces(symbols.iter())..]
}

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Match {
    /// With this many symbols.
    Whole(usize),
    /// The text ends before that is known.
    Partial,
    No,
}

/// Whether `text` starts with `pattern`.
pub(crate) fn compare(pattern: &[Symbol], text: &[Symbol]) -> Match {
    let mut at = 0;
    for wanted in pattern {
        let run = |fits: fn(u8) -> bool| {
            let rest = text[at..].iter();
            rest.take_while(|symbol| symbol.byte().is_some_and(fits))
                .count()
        };
        let (len, may_grow) = match wanted {
            _ if at == text.len() => return Match::Partial,
            Symbol::Id => (
                run(|byte| byte.is_ascii_alphanumeric() || b"_-".contains(&byte)),
                true,
            ),
            Symbol::Index => (run(|byte| byte.is_ascii_digit()), true),
            _ => (usize::from(*wanted == text[at]), false),
        };
        at += len;
        if len == 0 {
            return Match::No;
        } else if may_grow && at == text.len() {
            return Match::Partial;
        }
    }
    Match::Whole(at)
}

/// What follows `pattern`, if `text` starts with it.
pub(crate) fn after<'a>(pattern: &[Symbol], text: &'a [Symbol]) -> Option<&'a [Symbol]> {
    match compare(pattern, text) {
        Match::Whole(len) => Some(&text[len..]),
        _ => None,
    }
}

/// What comes before the first `pattern` in `text`, and what follows it.
pub(crate) fn split<'a>(
    pattern: &[Symbol],
    text: &'a [Symbol],
) -> Option<(&'a [Symbol], &'a [Symbol])> {
    (0..text.len()).find_map(|at| Some((&text[..at], after(pattern, &text[at..])?)))
}

/// The tokens that one model's markup uses. Their spellings in other tokens are only text.
#[derive(Debug, Default)]
pub(crate) struct Lexicon(pub Vec<Mark>);

impl Lexicon {
    pub fn new(marks: impl IntoIterator<Item = Mark>, markup: &[String]) -> Self {
        let used = |mark: &Mark| {
            mark.spelling.len() > 2 && markup.iter().any(|text| text.contains(&mark.spelling))
        };
        let mut marks: Vec<_> = marks.into_iter().filter(used).collect();
        marks.sort_by_key(|mark| std::cmp::Reverse(mark.spelling.len()));
        Self(marks)
    }

    pub fn mark(&self, token: Token) -> Option<&Mark> {
        self.0.iter().find(|mark| mark.token == token)
    }

    /// What a token adds to a reply, given its text.
    pub fn symbols(&self, token: Token, text: &[u8]) -> Vec<Symbol> {
        match self.mark(token) {
            Some(_) => vec![Symbol::Token(token)],
            None => plain(text),
        }
    }

    pub fn pattern(&self, markup: &str) -> Vec<Symbol> {
        let mut rest = markup.as_bytes();
        let mut symbols = Vec::new();
        while let Some(&byte) = rest.first() {
            let (symbol, len) = match self
                .0
                .iter()
                .find(|mark| rest.starts_with(mark.spelling.as_bytes()))
            {
                Some(mark) => (Symbol::Token(mark.token), mark.spelling.len()),
                None if rest.starts_with(ID.as_bytes()) => (Symbol::Id, ID.len()),
                None if rest.starts_with(INDEX.as_bytes()) => (Symbol::Index, INDEX.len()),
                None => (Symbol::Byte(byte), 1),
            };
            symbols.push(symbol);
            rest = &rest[len..];
        }
        symbols
    }

    /// Symbols that turned out not to be markup, as a reply shows them.
    pub fn text(&self, symbols: &[Symbol]) -> Vec<u8> {
        let mut bytes = Vec::new();
        for &symbol in symbols {
            match symbol {
                Symbol::Token(token) => {
                    let shown = self.mark(token).filter(|mark| !mark.control);
                    bytes.extend(shown.map_or("", |mark| &mark.spelling).bytes());
                }
                other => bytes.extend(other.byte()),
            }
        }
        bytes
    }
}
