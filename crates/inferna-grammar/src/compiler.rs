//! Compiles rules against one vocabulary.

use std::fmt;
use std::panic::AssertUnwindSafe;
use std::sync::{Arc, Mutex};

use inferna_core::{Constraint, Error, Grammar, Result, Token, Tokenizer};
use llguidance::api::TopLevelGrammar;
use llguidance::toktrie::{TokEnv, TokRxInfo, TokTrie, TokenizerEnv};
use llguidance::{Matcher, ParserFactory};

use crate::Schema;

/// What a reply must be.
#[derive(Debug, Clone, PartialEq)]
pub enum Rule {
    /// JSON that fits a schema.
    Json(Schema),
    /// A whole match of a regular expression.
    Regex(String),
    /// A sentence of a Lark grammar.
    Lark(String),
    /// A sentence of the Lark grammar that was written for some tools.
    Tools(String),
}

impl Rule {
    fn option(&self) -> &'static str {
        match self {
            Self::Json(_) => "response_format",
            Self::Regex(_) => "regex",
            Self::Lark(_) => "grammar",
            Self::Tools(_) => "tools",
        }
    }
}

type Encode = Box<dyn Fn(&str) -> Vec<Token> + Send + Sync>;

struct Vocabulary {
    trie: TokTrie,
    encode: Encode,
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

/// Compiles rules for one model.
pub struct Compiler(ParserFactory);

impl Compiler {
    /// `encode` tokenizes plain text in the middle of a reply. `markup` tokens, like control
    /// tokens, match only where a grammar names them.
    pub fn new(
        tokenizer: &dyn Tokenizer,
        size: usize,
        markup: &[Token],
        encode: Encode,
    ) -> Result<Self> {
        let ends = tokenizer.end_tokens();
        let &end = ends.first().ok_or_else(|| {
            Error::InvalidModel("a constrained reply needs a model with an end token".into())
        })?;
        let word = |token| {
            let special =
                tokenizer.is_control(token) || ends.contains(&token) || markup.contains(&token);
            special
                .then_some(TokTrie::SPECIAL_TOKEN_MARKER)
                .into_iter()
                .chain(tokenizer.piece(token))
                .collect()
        };
        let words: Vec<Vec<u8>> = (0..size as Token).map(word).collect();
        let trie = TokTrie::from(&TokRxInfo::new(size as Token, end), &words).with_eos_tokens(ends);
        let vocabulary: TokEnv = Arc::new(Vocabulary { trie, encode });
        let mut factory =
            ParserFactory::new_simple(&vocabulary).map_err(|e| Error::Engine(e.to_string()))?;
        factory.quiet().limits_mut().verbose_errors = false;
        Ok(Self(factory))
    }

    /// Refuses a rule that cannot be enforced, or that nothing can satisfy.
    pub fn compile(&self, rule: &Rule) -> Result<Arc<dyn Grammar>> {
        let grammar = match rule {
            Rule::Json(schema) => TopLevelGrammar::from_json_schema(schema.for_generation()),
            Rule::Regex(pattern) => TopLevelGrammar::from_regex(pattern),
            Rule::Lark(source) | Rule::Tools(source) => TopLevelGrammar::from_lark(source.clone()),
        };
        let parser = llguidance::panic_utils::catch_unwind(AssertUnwindSafe(|| {
            self.0.create_parser(grammar)
        }));
        let mut cursor = Cursor {
            matcher: Matcher::new(parser),
            option: rule.option(),
        };
        cursor.mask(&mut [])?;
        Ok(Arc::new(Compiled(Mutex::new(cursor))))
    }
}

struct Compiled(Mutex<Cursor>);

impl fmt::Debug for Compiled {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.debug_struct("Compiled").finish_non_exhaustive()
    }
}

impl Grammar for Compiled {
    /// A deep copy, so that one reply cannot use up the work limits of another.
    fn start(&self) -> Result<Box<dyn Constraint>> {
        let Cursor { matcher, option } = &*self.0.lock().expect("copying does not panic");
        Ok(Box::new(Cursor {
            matcher: matcher.deep_clone(),
            option,
        }))
    }
}

struct Cursor {
    matcher: Matcher,
    option: &'static str,
}

impl Cursor {
    fn refusal(&self, error: impl fmt::Display) -> Error {
        // The advice that follows a refused keyword is about llguidance's own options.
        let text = error.to_string();
        let reason = text.split(". Enable '").next().unwrap_or_default();
        let words: Vec<_> = reason.split_whitespace().collect();
        Error::argument(
            self.option,
            words.join(" ").chars().take(400).collect::<String>(),
        )
    }
}

impl Constraint for Cursor {
    fn mask(&mut self, logits: &mut [f32]) -> Result<()> {
        let allowed = self
            .matcher
            .compute_mask_or_eos()
            .map_err(|error| self.refusal(error))?;
        for (logits, &bits) in logits.chunks_mut(32).zip(allowed.as_slice()) {
            match bits {
                0 => logits.fill(f32::NEG_INFINITY),
                u32::MAX => {}
                _ => (0..logits.len())
                    .filter(|i| bits >> i & 1 == 0)
                    .for_each(|i| logits[i] = f32::NEG_INFINITY),
            }
        }
        Ok(())
    }

    fn accept(&mut self, token: Token) -> Result<()> {
        self.matcher
            .consume_token(token)
            .map_err(|error| self.refusal(error))
    }

    fn is_complete(&mut self) -> bool {
        self.matcher.is_stopped() && self.matcher.stop_reason().is_ok()
    }

    fn forced(&mut self) -> Vec<Token> {
        self.matcher.compute_ff_tokens()
    }
}
