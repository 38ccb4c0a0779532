//! Whisper's tokens: text, then marks, languages and times.

use std::ops::Range;

use inferna_core::{Error, Result, Token};

use crate::time::POSITION;

/// Symbols that only annotations such as `[Music]` and speakers' labels use.
const SYMBOLS: &str = r#"" # ( ) * + / : ; < = > @ [ \ ] ^ _ ` { | } ~ 「 」 『 』 << >> <<< >>> -- --- -( -[ (' (" (( )) ((( ))) [[ ]] {{ }} ♪♪ ♪♪♪ ♩ ♪ ♫ ♬ ♭ ♮ ♯"#;

/// What a model's tokens mean.
#[derive(Debug)]
pub struct Vocabulary {
    /// The bytes of each token of text. The next token ends the text, and the one after starts it.
    pub(crate) pieces: Vec<Vec<u8>>,
    /// The code and the name of each language that has a token. One that knows only English has none.
    pub(crate) languages: Vec<(String, String)>,
    pub(crate) size: usize,
    /// Tokens of text that a transcript never has.
    pub(crate) banned: Vec<Token>,
    /// Those of them that open a description of a sound. `♪` does not, since it opens lyrics too.
    pub(crate) annotations: Vec<Token>,
}

/// The times are 0 to 30 seconds, in steps of 20 ms.
const TIMES: usize = 1501;

impl Vocabulary {
    pub(crate) fn new(pieces: Vec<Vec<u8>>, languages: Vec<(String, String)>, size: usize) -> Self {
        let symbols: Vec<_> = SYMBOLS.split(' ').map(str::as_bytes).collect();
        // The first two bytes of ♪ are a token too.
        let banned = |piece: &[u8]| {
            let bare = piece.strip_prefix(b" ").unwrap_or(piece);
            symbols.contains(&bare) || bare == b"\xE2\x99" || piece == b" -" || piece == b" '"
        };
        let banned: Vec<Token> = (0..)
            .zip(&pieces)
            .filter(|(_, piece)| banned(piece))
            .map(|(token, _)| token)
            .collect();
        let opens = |&&token: &&Token| {
            let piece = pieces[token as usize].trim_ascii_start();
            piece.first().is_some_and(|first| b"[(*".contains(first))
        };
        Self {
            annotations: banned.iter().filter(opens).copied().collect(),
            pieces,
            languages,
            size,
            banned,
        }
    }

    pub(crate) fn end(&self) -> Token {
        self.pieces.len() as Token
    }

    pub(crate) fn start(&self) -> Token {
        self.end() + 1
    }

    pub(crate) fn language_tokens(&self) -> Range<usize> {
        self.pieces.len() + 2..self.pieces.len() + 2 + self.languages.len()
    }

    pub(crate) fn first_time(&self) -> Token {
        (self.size - TIMES) as Token
    }

    pub(crate) fn task(&self, translate: bool) -> Token {
        self.first_time() - 5 - Token::from(translate)
    }

    /// Goes before the text that came earlier.
    pub(crate) fn earlier(&self) -> Token {
        self.first_time() - 3
    }

    pub(crate) fn no_speech(&self) -> Token {
        self.first_time() - 2
    }

    pub(crate) fn no_timestamps(&self) -> Token {
        self.first_time() - 1
    }

    /// The samples into its window that a token stands for, if it is a time.
    pub(crate) fn time(&self, token: Token) -> Option<usize> {
        token
            .checked_sub(self.first_time())
            .map(|steps| POSITION * steps as usize)
    }

    /// Bytes that make no character are left out.
    pub(crate) fn text(&self, tokens: &[Token]) -> String {
        self.bytes(tokens)
            .utf8_chunks()
            .map(|chunk| chunk.valid())
            .collect::<String>()
            .trim()
            .into()
    }

    pub(crate) fn bytes(&self, tokens: &[Token]) -> Vec<u8> {
        tokens
            .iter()
            .filter_map(|&token| self.pieces.get(token as usize))
            .flatten()
            .copied()
            .collect()
    }

    pub(crate) fn code(&self, language: usize) -> &str {
        self.languages.get(language).map_or("en", |(code, _)| code)
    }

    /// Takes a code such as `de` or `pt-BR`, or a name in English. A refusal names `option`.
    pub(crate) fn find_language(&self, option: &str, given: &str) -> Result<usize> {
        let lower = given.trim().to_lowercase();
        let wanted = lower.split(['-', '_']).next().unwrap_or_default();
        match self
            .languages
            .iter()
            .position(|(code, name)| code == wanted || name == wanted)
        {
            Some(index) => Ok(index),
            None if self.languages.is_empty() && ["en", "english"].contains(&wanted) => Ok(0),
            None if self.languages.is_empty() => {
                Err(Error::argument(option, "this model knows only English"))
            }
            None => Err(Error::argument(
                option,
                format!(
                    "this model knows no {given:?}; give a code such as de, or a name such as German"
                ),
            )),
        }
    }
}
