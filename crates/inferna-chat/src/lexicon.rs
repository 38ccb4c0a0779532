//! Markup as a model writes it: by a token where it has one, and otherwise letter by letter.

use inferna_core::Token;

/// In a pattern, this stands for any letter or digit.
const WILDCARD: u8 = b'#';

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
    /// Only in patterns: a letter or digit.
    Any,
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

/// Whether they are the same for as far as both go.
pub(crate) fn agree(pattern: &[Symbol], text: &[Symbol]) -> bool {
    pattern.iter().zip(text).all(|pair| match pair {
        (Symbol::Any, Symbol::Byte(byte)) => byte.is_ascii_alphanumeric(),
        (wanted, found) => wanted == found,
    })
}

/// What follows `pattern`, if `text` starts with it.
pub(crate) fn after<'a>(pattern: &[Symbol], text: &'a [Symbol]) -> Option<&'a [Symbol]> {
    text.get(pattern.len()..).filter(|_| agree(pattern, text))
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
    pub fn new(marks: impl IntoIterator<Item = Mark>, markup: &[&str]) -> Self {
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
                None if byte == WILDCARD => (Symbol::Any, 1),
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
