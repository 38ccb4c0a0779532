//! A model's tokens, as llguidance sees them.

use std::sync::Arc;

use inferna_core::{Error, Result, Token, Tokenizer};
use llguidance::toktrie::{TokRxInfo, TokTrie, TokenizerEnv};

/// Tokens past the model's own, which stand for those that a GBNF grammar refers to.
pub(crate) const STAND_INS: Token = 4096;

pub(crate) type Encode = Box<dyn Fn(&str) -> Vec<Token> + Send + Sync>;

pub(crate) struct Vocabulary {
    trie: TokTrie,
    encode: Encode,
    /// Whether each of the model's tokens is one that controls or ends a reply.
    pub silent: Vec<bool>,
}

impl Vocabulary {
    pub fn new(
        tokenizer: &dyn Tokenizer,
        size: usize,
        markup: &[Token],
        encode: Encode,
    ) -> Result<Arc<Self>> {
        let ends = tokenizer.end_tokens();
        let &end = ends.first().ok_or_else(|| {
            Error::InvalidModel("a constrained reply needs a model with an end token".into())
        })?;
        let is_silent = |token| tokenizer.is_control(token) || ends.contains(&token);
        let word = |token| match is_silent(token) || markup.contains(&token) {
            true => special(&tokenizer.piece(token)),
            false => tokenizer.piece(token),
        };
        let tokens = 0..size as Token;
        let stand_ins =
            (0..STAND_INS).map(|index| special(format!("<stand in {index}>").as_bytes()));
        let words: Vec<_> = tokens.clone().map(word).chain(stand_ins).collect();
        let info = TokRxInfo::new(words.len() as Token, end);
        Ok(Arc::new(Self {
            trie: TokTrie::from(&info, &words).with_eos_tokens(ends),
            encode,
            silent: tokens.map(is_silent).collect(),
        }))
    }

    /// The number of the model's own tokens.
    pub fn size(&self) -> Token {
        self.silent.len() as Token
    }

    pub fn token(&self, spelling: &str) -> Option<Token> {
        let spellings = [special(spelling.as_bytes()), spelling.into()];
        let found = spellings.iter().find_map(|word| self.trie.token_id(word));
        found.filter(|&token| token < self.size())
    }
}

fn special(spelling: &[u8]) -> Vec<u8> {
    [&[TokTrie::SPECIAL_TOKEN_MARKER], spelling].concat()
}

impl TokenizerEnv for Vocabulary {
    fn tok_trie(&self) -> &TokTrie {
        &self.trie
    }

    /// Forced text gets the tokens that the model was trained on, unless those would not spell it.
    fn tokenize_bytes(&self, bytes: &[u8]) -> Vec<Token> {
        self.trie
            .tokenize_with_greedy_fallback(bytes, |text| match (self.encode)(text) {
                tokens if self.trie.decode_raw(&tokens) == text.as_bytes() => tokens,
                _ => self.trie.greedy_tokenize(text.as_bytes()),
            })
    }
}
