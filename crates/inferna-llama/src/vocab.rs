//! Text to tokens and back.

use inferna_core::{Error, Result, Token, Tokenizer};
use llama_cpp_sys_2 as sys;

use crate::ffi::inferna_tokenize;
use crate::spacing::Spacing;
use crate::specials::Specials;
use crate::{Header, Model};

/// llama.cpp splits words with `std::regex`, which takes a stack frame for each character of a
/// match. Longer runs of one kind of character are tokenized in parts.
const LONGEST_RUN: usize = 1024;

/// Merges with nothing, so it can take the space that SentencePiece puts before any text.
const LEAD_IN: &str = "\u{1}";

/// A token that the tokenizer matches by its spelling, wherever that occurs.
#[derive(Debug, Clone)]
pub struct Marker {
    /// Its id.
    pub token: Token,
    /// Its text.
    pub spelling: String,
    /// Whether it frames turns. The others, such as `<think>`, occur inside replies.
    pub control: bool,
}

impl Model {
    pub(crate) fn vocab(&self) -> *const sys::llama_vocab {
        // SAFETY: the model is live, and owns the vocabulary.
        unsafe { sys::llama_model_get_vocab(self.raw()) }
    }

    pub(crate) fn has_tokenizer(&self) -> bool {
        // SAFETY: the vocabulary is live.
        unsafe { sys::llama_vocab_type(self.vocab()) != sys::LLAMA_VOCAB_TYPE_NONE }
    }

    /// The number of tokens.
    pub fn vocab_size(&self) -> usize {
        // SAFETY: the vocabulary is live.
        unsafe { sys::llama_vocab_n_tokens(self.vocab()) as usize }
    }

    /// llama.cpp throws on an id that is out of range.
    fn checked(&self, token: Token) -> sys::llama_token {
        assert!((token as usize) < self.vocab_size());
        token as sys::llama_token
    }

    fn known(&self, token: sys::llama_token) -> Option<Token> {
        Token::try_from(token)
            .ok()
            .filter(|&token| (token as usize) < self.vocab_size())
    }

    fn attributes(&self, token: Token) -> sys::llama_token_attr {
        // SAFETY: the vocabulary is live and the id is in range.
        unsafe { sys::llama_vocab_get_attr(self.vocab(), self.checked(token)) }
    }

    pub(crate) fn find_end_tokens(&self) -> Vec<Token> {
        // SAFETY: the vocabulary is live.
        let ends = |&token: &Token| unsafe { sys::llama_vocab_is_eog(self.vocab(), token as _) };
        (0..self.vocab_size() as Token).filter(ends).collect()
    }

    /// Tokens that the model's makers say must never be sampled.
    pub(crate) fn suppressed_tokens(&self) -> Vec<Token> {
        let mut count = 0;
        // SAFETY: the vocabulary is live.
        let tokens = unsafe { sys::llama_vocab_get_suppress_tokens(self.vocab(), &mut count) };
        // SAFETY: the array has `count` entries.
        (0..count as usize)
            .filter_map(|i| self.known(unsafe { *tokens.add(i) }))
            .collect()
    }

    /// The token that begins a sequence.
    pub fn bos(&self) -> Option<Token> {
        // SAFETY: the vocabulary is live.
        self.known(unsafe { sys::llama_vocab_bos(self.vocab()) })
    }

    /// The tokens that go before the prefix, the suffix and the middle of a text with a gap.
    pub fn fim_tokens(&self) -> Option<[Token; 3]> {
        let getters = [
            sys::llama_vocab_fim_pre,
            sys::llama_vocab_fim_suf,
            sys::llama_vocab_fim_mid,
        ];
        // SAFETY: the vocabulary is live.
        let [prefix, suffix, middle] = getters.map(|get| self.known(unsafe { get(self.vocab()) }));
        Some([prefix?, suffix?, middle?])
    }

    /// The token that ends a sequence.
    pub fn eos(&self) -> Option<Token> {
        // SAFETY: the vocabulary is live.
        self.known(unsafe { sys::llama_vocab_eos(self.vocab()) })
    }

    /// Whether the model expects every sequence to start with `bos`.
    pub fn adds_bos(&self) -> bool {
        // SAFETY: the vocabulary is live.
        unsafe { sys::llama_vocab_get_add_bos(self.vocab()) }
    }

    /// Whether the tokenizer puts a space before any text, as SentencePiece does.
    pub fn adds_space(&self) -> bool {
        self.adds_space
    }

    pub(crate) fn puts_space_first(&self) -> bool {
        let first = self
            .tokenize_part("a", true)
            .ok()
            .and_then(|tokens| tokens.first().copied());
        first.is_some_and(|token| self.piece(token).starts_with(b" "))
    }

    pub(crate) fn read_spacing(&self, header: &Header) -> Option<Spacing> {
        let specials = self.special_tokens().map(|(spelling, _)| spelling);
        Spacing::read(header, specials)
    }

    /// The tokens that llama.cpp matches by their spellings.
    fn special_tokens(&self) -> impl Iterator<Item = (String, sys::llama_token_attr)> {
        const SPECIAL: sys::llama_token_attr = sys::LLAMA_TOKEN_ATTR_CONTROL
            | sys::LLAMA_TOKEN_ATTR_USER_DEFINED
            | sys::LLAMA_TOKEN_ATTR_UNKNOWN;
        let tokens = (0..self.vocab_size() as Token).map(|id| (id, self.attributes(id)));
        let tokens = tokens.filter(|(_, has)| has & SPECIAL != 0);
        tokens.map(|(token, has)| (self.spelling(token), has))
    }

    /// The special tokens that are markup. Vocabularies also add plain words and white space.
    pub fn markers(&self) -> Vec<Marker> {
        let marker = |token| {
            let control = self.is_control(token);
            let added = self.attributes(token) & sys::LLAMA_TOKEN_ATTR_USER_DEFINED != 0;
            let spelling =
                String::from_utf8((control || added).then(|| self.piece(token))?).ok()?;
            (control || spelling.starts_with(['<', '[', ']', '｜'])).then_some(Marker {
                token,
                spelling,
                control,
            })
        };
        (0..self.vocab_size() as Token).filter_map(marker).collect()
    }

    /// Tokenizes one text that is given in parts. No token spans two parts, so a special token
    /// is recognised only where a part holds its whole spelling. No BOS is added.
    pub fn tokenize<'a>(&self, parts: impl IntoIterator<Item = &'a str>) -> Result<Vec<Token>> {
        self.tokenize_from(parts, true, true)
    }

    /// As `tokenize`, for text that goes on from other text, and so gets no space before it.
    pub fn tokenize_rest<'a>(
        &self,
        parts: impl IntoIterator<Item = &'a str>,
    ) -> Result<Vec<Token>> {
        self.tokenize_from(parts, false, true)
    }

    /// As `tokenize`, for text in which the spelling of a control token is only text.
    pub fn tokenize_plain(&self, text: &str) -> Result<Vec<Token>> {
        self.tokenize_from([text], true, false)
    }

    fn is_word_piece(&self) -> bool {
        // SAFETY: the vocabulary is live.
        unsafe { sys::llama_vocab_type(self.vocab()) == sys::LLAMA_VOCAB_TYPE_WPM }
    }

    /// A WordPiece vocabulary as its file spells it, and its token for an unknown word.
    pub fn word_pieces(&self) -> Option<(Vec<String>, Token)> {
        let spelling = |token| self.spelling(token);
        let pieces: Vec<_> = self
            .is_word_piece()
            .then(|| (0..self.vocab_size() as Token).map(spelling).collect())?;
        let unknown = pieces.iter().position(|piece| piece == "[UNK]")?;
        Some((pieces, unknown as Token))
    }

    /// The tokens that an encoder expects before a text, between two, and after the last.
    pub fn frame(&self) -> [Vec<Token>; 3] {
        let vocab = self.vocab();
        // SAFETY: the vocabulary is live.
        let (separator, adds_separator, adds_eos) = unsafe {
            (
                self.known(sys::llama_vocab_sep(vocab)),
                sys::llama_vocab_get_add_sep(vocab),
                sys::llama_vocab_get_add_eos(vocab),
            )
        };
        if self.is_word_piece() {
            return [self.bos(), separator, separator].map(Vec::from_iter);
        }
        let end = self.eos().filter(|_| adds_eos);
        let between = end.into_iter().chain(separator.filter(|_| adds_separator));
        [
            Vec::from_iter(self.bos().filter(|_| self.adds_bos())),
            between.collect(),
            Vec::from_iter(end),
        ]
    }

    fn tokenize_from<'a>(
        &self,
        parts: impl IntoIterator<Item = &'a str>,
        start: bool,
        special: bool,
    ) -> Result<Vec<Token>> {
        let lead_in = self
            .adds_space()
            .then(|| self.tokenize_part(LEAD_IN, special))
            .transpose()?;
        let mut tokens = Vec::new();
        let spacing = self.spacing.as_ref().filter(|_| special);
        let spaced = |part: &'a str| spacing.map_or_else(|| vec![part.into()], |s| s.apply(part));
        let parts: Vec<_> = parts.into_iter().flat_map(spaced).collect();
        let first = parts.first().zip(spacing);
        let start = start && !first.is_some_and(|(text, spacing)| spacing.has_its_space(text));
        let parts = parts
            .iter()
            .flat_map(|part| self.with_few_specials(part, special));
        for part in parts.flat_map(short_runs) {
            match &lead_in {
                Some(lead_in) if !(start && tokens.is_empty()) => {
                    let led = self.tokenize_part(&[LEAD_IN, part].concat(), special)?;
                    tokens.extend(led.strip_prefix(&lead_in[..]).unwrap_or(&led));
                }
                _ => tokens.extend(self.tokenize_part(part, special)?),
            }
        }
        Ok(tokens)
    }

    fn with_few_specials<'a>(&self, text: &'a str, control: bool) -> Vec<&'a str> {
        let find = || Specials::new(self.special_tokens());
        let specials = (text.len() > 4096).then(|| self.specials.get_or_init(find).as_ref());
        specials
            .flatten()
            .map_or_else(|| vec![text], |specials| specials.cut(text, control))
    }

    /// A token as the model's file spells it.
    fn spelling(&self, token: Token) -> String {
        // SAFETY: the vocabulary is live, and the id is in range.
        unsafe {
            inferna_runtime::owned(sys::llama_vocab_get_text(self.vocab(), self.checked(token)))
        }
    }

    fn tokenize_part(&self, text: &str, special: bool) -> Result<Vec<Token>> {
        let len = i32::try_from(text.len()).map_err(|_| Error::argument("text", "is too long"))?;
        let mut tokens: Vec<Token> = vec![0; text.len() / 2 + 8];
        loop {
            let out = tokens.as_mut_ptr().cast();
            let room = tokens.len() as i32;
            // SAFETY: both buffers have the stated lengths, and ids are never negative.
            let count = unsafe {
                inferna_tokenize(self.vocab(), text.as_ptr().cast(), len, out, room, special)
            };
            if count == i32::MIN {
                let reason = inferna_runtime::take_error();
                return Err(Error::Engine(format!(
                    "cannot tokenise this text: {reason}"
                )));
            }
            tokens.resize(count.unsigned_abs() as usize, 0);
            if count >= 0 {
                return Ok(tokens);
            }
        }
    }

    /// The text of `tokens`, with control tokens spelled out.
    pub fn detokenize(&self, tokens: &[Token]) -> Result<String> {
        self.check_tokens("tokens", tokens.iter().copied())?;
        let mut bytes = Vec::new();
        // SentencePiece starts the text, and each stretch after a special token, with a space.
        let adds_space = self.adds_space();
        let mut at_start = true;
        for &token in tokens {
            let piece = self.piece(token);
            bytes.extend(&piece[usize::from(adds_space && at_start && piece.starts_with(b" "))..]);
            let added = self.attributes(token) & sys::LLAMA_TOKEN_ATTR_USER_DEFINED != 0;
            let only_first = self
                .spacing
                .as_ref()
                .is_some_and(|spacing| spacing.only_first);
            at_start = !only_first && (added || self.is_control(token));
        }
        Ok(String::from_utf8_lossy(&bytes).into_owned())
    }

    /// Refuses ids that are outside the vocabulary, naming the argument that they came in.
    pub fn check_tokens(&self, name: &str, tokens: impl IntoIterator<Item = Token>) -> Result<()> {
        let size = self.vocab_size();
        match tokens.into_iter().find(|&token| token as usize >= size) {
            Some(token) => Err(Error::argument(
                name,
                format!("token {token} is outside the model's vocabulary of {size}"),
            )),
            None => Ok(()),
        }
    }
}

impl Tokenizer for Model {
    fn piece(&self, token: Token) -> Vec<u8> {
        let mut bytes = vec![0u8; 32];
        loop {
            let out = bytes.as_mut_ptr().cast();
            let room = bytes.len() as i32;
            // SAFETY: the id is in range and the buffer has the stated length.
            let count = unsafe {
                sys::llama_token_to_piece(self.vocab(), self.checked(token), out, room, 0, true)
            };
            bytes.resize(count.unsigned_abs() as usize, 0);
            if count >= 0 {
                return bytes;
            }
        }
    }

    fn is_control(&self, token: Token) -> bool {
        self.attributes(token) & (sys::LLAMA_TOKEN_ATTR_CONTROL | sys::LLAMA_TOKEN_ATTR_UNKNOWN)
            != 0
    }

    fn end_tokens(&self) -> &[Token] {
        &self.end_tokens
    }
}

/// Cuts runs longer than `LONGEST_RUN` in the middle, far from any special token at their ends.
/// Letters and digits are one kind of character, and anything else is the other.
fn short_runs(mut text: &str) -> impl Iterator<Item = &str> {
    std::iter::from_fn(move || {
        let (mut kind, mut run, mut middle) = (false, 0, 0);
        let end = text.char_indices().find_map(|(at, c)| {
            run = if c.is_alphanumeric() == kind {
                run + 1
            } else {
                1
            };
            kind = c.is_alphanumeric();
            if run == LONGEST_RUN / 2 + 1 {
                middle = at;
            }
            (run > LONGEST_RUN).then_some(middle)
        });
        let part;
        (part, text) = text.split_at(end.unwrap_or(text.len()));
        (!part.is_empty()).then_some(part)
    })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn only_long_runs_are_cut() {
        let prose = "a few words, ".repeat(1000);
        assert_eq!(short_runs(&prose).collect::<Vec<_>>(), [&prose]);
        let run = "é".repeat(2 * LONGEST_RUN);
        let lengths: Vec<_> = short_runs(&run).map(|part| part.chars().count()).collect();
        assert_eq!(lengths, [LONGEST_RUN / 2, LONGEST_RUN / 2, LONGEST_RUN]);
        let turn = " ".repeat(LONGEST_RUN - 1) + "<|im_end|>";
        assert!(short_runs(&turn).last().unwrap().ends_with(" <|im_end|>"));
    }
}
