//! An encoder's tokens. A text is always text here: it cannot spell a control token.

use std::sync::{Arc, Weak};

use inferna_core::{Error, Result, Token};
use inferna_llama::{Gguf, Header, Model, TOKENIZER_KEY};
use tokenizers::models::wordpiece::WordPiece;
use tokenizers::normalizers::BertNormalizer;
use tokenizers::pre_tokenizers::bert::BertPreTokenizer;
use tokenizers::{Encoding, Tokenizer};

const MAX_TEXT_BYTES: usize = 8 << 20;
/// Attention's work, and without a KV cache its memory, grow with the square of a text's length.
const MAX_TOKENS: usize = 8192;
/// How much text is tokenized at a time. The reference's code takes 250 bytes for each byte.
const PIECE_BYTES: usize = 32 << 10;
/// More than the tokens that cutting a text can change before the cut.
const MARGIN: usize = 128;

enum Splitter {
    /// llama.cpp's WordPiece mistakes some scripts, so its vocabulary goes to the reference's code.
    WordPiece(Box<Tokenizer>),
    /// The model's own, which the converter kept. llama.cpp's Unigram and BPE only come close to it.
    Own(Box<Tokenizer>),
    /// Weak, so that closing the encoder frees the weights.
    Engine(Weak<Model>),
}

pub(super) struct EncoderTokenizer {
    splitter: Splitter,
    /// The tokens before and after a text.
    pub frame: [Vec<Token>; 2],
    /// Those before a pair, between its texts, and after it.
    pub pair_frame: [Vec<Token>; 3],
    /// Whether the model is told which text of a pair each token is in.
    pub has_segments: bool,
    /// The most tokens in an input, with its frame.
    pub limit: usize,
    vocab_size: usize,
}

impl EncoderTokenizer {
    pub fn new(model: &Arc<Model>, header: &Header) -> Result<Self> {
        let refuse = |error| {
            let path = header.path.display();
            Error::InvalidModel(format!("{path} has a damaged vocabulary: {error}"))
        };
        let [before, between, after] = model.frame();
        let mut words = Self {
            splitter: Splitter::Engine(Arc::downgrade(model)),
            frame: [before.clone(), after.clone()],
            pair_frame: [before, between, after],
            has_segments: true,
            limit: model.n_ctx_train().min(MAX_TOKENS),
            vocab_size: model.vocab_size(),
        };
        if header.metadata.contains_key(TOKENIZER_KEY) {
            let json = Gguf::open(&header.path)?
                .get(TOKENIZER_KEY)
                .unwrap_or_default();
            words
                .adopt(json.as_str().unwrap_or_default())
                .map_err(refuse)?;
            let marks = words.frame.iter().chain(&words.pair_frame).flatten();
            model.check_tokens("model", marks.copied())?;
        } else if let Some((pieces, unknown)) = model.word_pieces() {
            words.splitter =
                Splitter::WordPiece(word_piece(pieces, unknown, header).map_err(refuse)?.into());
        }
        Ok(words)
    }

    /// Takes the splitting and the frames from a `tokenizer.json`.
    fn adopt(&mut self, json: &str) -> tokenizers::Result<()> {
        let mut tokenizer: Tokenizer = json.parse()?;
        tokenizer.set_encode_special_tokens(true);
        let frame = |encoding: &Encoding| {
            let (mut frame, mut texts) = (<[Vec<Token>; 3]>::default(), 0);
            for (&token, text) in encoding.get_ids().iter().zip(encoding.get_sequence_ids()) {
                match text {
                    Some(text) => texts = text.min(1) + 1,
                    None => frame[texts].push(token),
                }
            }
            frame
        };
        let [before, after, _] = frame(&tokenizer.encode("a", true)?);
        let pair = tokenizer.encode(("a", "a"), true)?;
        (self.frame, self.pair_frame) = ([before, after], frame(&pair));
        self.has_segments = pair.get_type_ids().contains(&1);
        self.splitter = Splitter::Own(tokenizer.into());
        Ok(())
    }

    /// Without the frame. `name` is for a refusal.
    pub fn of(&self, name: &str, text: &str) -> Result<Vec<Token>> {
        Ok(self.first(name, text, usize::MAX)?.0)
    }

    /// At least the first `count` tokens, and whether they are all that there are.
    fn first(&self, name: &str, text: &str, count: usize) -> Result<(Vec<Token>, bool)> {
        if text.len() > MAX_TEXT_BYTES {
            return Err(Error::argument(name, "is longer than the limit of 8 MiB"));
        }
        match &self.splitter {
            Splitter::WordPiece(tokenizer) | Splitter::Own(tokenizer) => {
                let mut tokens = Vec::new();
                let mut rest = text;
                while !rest.is_empty() && tokens.len() < count {
                    let piece;
                    (piece, rest) = rest.split_at(match self.splitter {
                        Splitter::Own(_) => before_a_word(rest, PIECE_BYTES.max(16 * self.limit)),
                        _ => end_of_piece(rest),
                    });
                    let encoding = tokenizer.encode_fast(piece, false);
                    let encoding = encoding.map_err(|error| Error::Engine(error.to_string()))?;
                    tokens.extend(encoding.get_ids());
                }
                // A tokenizer may have more tokens than its model has embeddings.
                match tokens
                    .iter()
                    .find(|&&token| token as usize >= self.vocab_size)
                {
                    Some(token) => Err(Error::argument(
                        name,
                        format!("has the token {token}, which the model lacks"),
                    )),
                    None => Ok((tokens, rest.is_empty())),
                }
            }
            Splitter::Engine(model) => {
                let model = model.upgrade().ok_or(Error::Closed)?;
                let mut bytes = PIECE_BYTES.max(count.saturating_mul(8));
                loop {
                    let tokens = model.tokenize_plain(&text[..text.floor_char_boundary(bytes)])?;
                    if bytes >= text.len() || tokens.len() > count + MARGIN {
                        return Ok((tokens, bytes >= text.len()));
                    }
                    bytes *= 4;
                }
            }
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
        let room = self.limit.saturating_sub(others);
        let (mut tokens, all) = self.first(name, text, room + 1)?;
        if tokens.len() > room && !(truncate && room > 0) {
            let limit = self.limit;
            let total = match all {
                true => (tokens.len() + others).to_string(),
                false => format!("over {limit}"),
            };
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

/// The end of a first piece of about `bytes`, which is before a space if there is one.
fn before_a_word(text: &str, bytes: usize) -> usize {
    let piece = &text[..text.floor_char_boundary(bytes)];
    let space = piece
        .trim_end()
        .rfind(' ')
        .filter(|&at| at > 0 && piece.len() < text.len());
    space.unwrap_or(piece.len())
}

/// Where WordPiece ends a word anyway: at white space, punctuation or a Chinese character.
fn end_of_piece(text: &str) -> usize {
    if text.len() <= PIECE_BYTES {
        return text.len();
    }
    let from = text.floor_char_boundary(PIECE_BYTES);
    let ends_word = |c: char| {
        matches!(c, ' ' | '\t' | '\n' | '\u{4E00}'..='\u{9FFF}' | '、' | '。')
            || c.is_ascii_punctuation()
    };
    // A word of over 100 letters is unknown, so one that has to be cut costs a token more.
    text[..from]
        .rfind(ends_word)
        .filter(|&at| at > 0)
        .unwrap_or(from)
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
