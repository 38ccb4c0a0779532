//! An encoder's tokens. A text is always text here: it cannot spell a control token.

use std::sync::{Arc, Weak};

use inferna_core::{Error, Result, Token};
use inferna_llama::{Header, Model};
use tokenizers::Tokenizer;
use tokenizers::models::wordpiece::WordPiece;
use tokenizers::normalizers::BertNormalizer;
use tokenizers::pre_tokenizers::bert::BertPreTokenizer;

const MAX_TEXT_BYTES: usize = 8 << 20;
/// Attention's work, and without a cache its memory, grow with the square of a text's length.
const MAX_TOKENS: usize = 8192;

enum Splitter {
    /// llama.cpp's WordPiece mistakes some scripts, so its vocabulary goes to the reference's code.
    WordPiece(Box<Tokenizer>),
    /// Weak, so that closing the encoder frees the weights.
    Engine(Weak<Model>),
}

pub(super) struct Words {
    splitter: Splitter,
    /// The tokens before a text, between the two of a pair, and after the last.
    pub frame: [Vec<Token>; 3],
    /// The most tokens in an input, with its frame.
    pub limit: usize,
}

impl Words {
    pub fn new(model: &Arc<Model>, header: &Header) -> Result<Self> {
        let splitter = match model.word_pieces() {
            Some((pieces, unknown)) => {
                let refuse = |error| {
                    Error::InvalidModel(format!(
                        "{} has a damaged vocabulary: {error}",
                        header.path.display()
                    ))
                };
                Splitter::WordPiece(word_piece(pieces, unknown, header).map_err(refuse)?.into())
            }
            None => Splitter::Engine(Arc::downgrade(model)),
        };
        Ok(Self {
            splitter,
            frame: model.frame(),
            limit: model.window().min(MAX_TOKENS),
        })
    }

    /// Without the frame. `name` is for a refusal.
    pub fn of(&self, name: &str, text: &str) -> Result<Vec<Token>> {
        if text.len() > MAX_TEXT_BYTES {
            return Err(Error::argument(name, "is longer than the limit of 8 MiB"));
        }
        match &self.splitter {
            Splitter::WordPiece(tokenizer) => {
                let encoding = tokenizer.encode_fast(text, false);
                encoding
                    .map(|encoding| encoding.get_ids().into())
                    .map_err(|error| Error::Engine(error.to_string()))
            }
            Splitter::Engine(model) => model.upgrade().ok_or(Error::Closed)?.tokenize_plain(text),
        }
    }

    /// The tokens of `text`, which with `others` have to be within the limit.
    pub fn fitted(
        &self,
        name: &str,
        text: &str,
        others: usize,
        truncate: bool,
    ) -> Result<Vec<Token>> {
        let (mut tokens, room) = (self.of(name, text)?, self.limit.saturating_sub(others));
        if tokens.len() > room && !(truncate && room > 0) {
            let (total, limit) = (tokens.len() + others, self.limit);
            return Err(Error::argument(
                name,
                format!(
                    "makes {total} tokens, and this model takes {limit}; divide it, or set truncate"
                ),
            ));
        }
        tokens.truncate(room);
        Ok(tokens)
    }
}

fn word_piece(
    pieces: Vec<String>,
    unknown: Token,
    header: &Header,
) -> tokenizers::Result<Tokenizer> {
    let spell = |piece: String| match piece.strip_prefix('▁') {
        Some(word) if !word.is_empty() => word.to_owned(),
        _ => format!("##{piece}"),
    };
    let spelled: Vec<_> = pieces.into_iter().map(spell).collect();
    let unknown = spelled[unknown as usize].clone();
    let vocabulary: tokenizers::models::bpe::Vocab = spelled.into_iter().zip(0..).collect();
    let mut tokenizer = Tokenizer::new(
        WordPiece::builder()
            .vocab(vocabulary)
            .unk_token(unknown)
            .build()?,
    );
    let flag = |key| {
        header
            .metadata
            .get(&format!("tokenizer.ggml.normalizer.{key}"))
            .and_then(|value| value.as_bool())
    };
    let _ = tokenizer.with_normalizer(Some(BertNormalizer::new(
        true,
        true,
        flag("strip_accents"),
        flag("lowercase").unwrap_or(true),
    )));
    tokenizer.with_pre_tokenizer(Some(BertPreTokenizer));
    Ok(tokenizer)
}
