//! Compiles rules against one vocabulary.

use std::io;
use std::panic::AssertUnwindSafe;
use std::sync::Arc;

use inferna_core::{Error, Grammar, Result, Token, Tokenizer};
use llguidance::api::{GrammarInit, TopLevelGrammar};
use llguidance::toktrie::TokEnv;
use llguidance::{Logger, Matcher, ParserFactory, regex_to_lark};

use crate::cursor::{Compiled, Cursor};
use crate::gbnf::{self, Gbnf};
use crate::lark::{self, Lark};
use crate::limits::{self, Derivatives};
use crate::vocabulary::{Encode, Vocabulary};
use crate::{Schema, on_deep_stack};

/// What a reply must be.
#[derive(Debug, Clone, Copy)]
pub enum Rule<'a> {
    /// JSON that fits a schema.
    Json(&'a Schema),
    /// A whole match of a regular expression.
    Regex(&'a str),
    /// A sentence of a grammar in GBNF or Lark.
    Grammar(&'a str),
    /// A sentence of the Lark grammar that was written for some tools.
    Tools(&'a str),
}

impl Rule<'_> {
    fn option(self) -> &'static str {
        match self {
            Self::Json(_) => "response_format",
            Self::Regex(_) => "regex",
            Self::Grammar(_) => "grammar",
            Self::Tools(_) => "tools",
        }
    }
}

/// Compiles rules for one model.
pub struct Compiler {
    factory: ParserFactory,
    vocabulary: Arc<Vocabulary>,
}

impl Compiler {
    /// `encode` tokenizes plain text in the middle of a reply. `markup` tokens, like control
    /// tokens, match only where a grammar names them.
    pub fn new(
        tokenizer: &dyn Tokenizer,
        size: usize,
        markup: &[Token],
        encode: Encode,
    ) -> Result<Self> {
        let vocabulary = Vocabulary::new(tokenizer, size, markup, encode)?;
        let factory = ParserFactory::new_simple(&(vocabulary.clone() as TokEnv))
            .map_err(|error| Error::Engine(error.to_string()))?;
        Ok(Self {
            factory,
            vocabulary,
        })
    }

    /// Refuses a rule that is past the limits, or that nothing can satisfy.
    pub fn compile(&self, rule: Rule<'_>) -> Result<Arc<dyn Grammar>> {
        let option = rule.option();
        let lark = |source| self.start(source, option).map(Compiled::new);
        // What llguidance says of a grammar that we wrote would quote that.
        let ours = |source| lark(source).map_err(|_| limits::TOO_COMPLEX.to_owned());
        let compile = || match rule {
            Rule::Json(schema) => ours(Lark::of_json(schema)?),
            Rule::Tools(source) => ours(source.into()),
            Rule::Regex(pattern) => {
                limits::RegexBudget::default().spend(pattern, false)?;
                lark(format!("start: /{}/", regex_to_lark(pattern, "")))
            }
            Rule::Grammar(source) if gbnf::is_used_by(source) => {
                Gbnf::parse(source, &self.vocabulary)?.compile(|lark| self.start(lark, option))
            }
            Rule::Grammar(source) => lark(lark::prepare(source, self.vocabulary.size())?),
        };
        on_deep_stack(compile)?.map_err(|reason| match rule {
            Rule::Tools(_) => Error::too_large(option, reason),
            _ => Error::argument(option, reason),
        })
    }

    fn start(&self, lark: String, option: &'static str) -> Result<Cursor, String> {
        let (bytes, has_parameters) = (lark.len(), lark.contains("::"));
        let grammar = GrammarInit::Serialized(TopLevelGrammar::from_lark(lark));
        let parser = llguidance::panic_utils::catch_unwind(AssertUnwindSafe(|| {
            let (tokens, limits) = (self.factory.tok_env().clone(), limits::of_parser(bytes));
            let (rules, lexemes) = grammar.to_internal(Some(tokens), limits::of_builder(bytes))?;
            Derivatives::check_all(lexemes.regex_builder.exprset()).map_err(io::Error::other)?;
            if has_parameters {
                let compiled = rules.compile(lexemes.clone(), &limits)?;
                limits::check_parameters(&compiled).map_err(io::Error::other)?;
            }
            let grammar = GrammarInit::Internal(rules, lexemes);
            self.factory.create_parser_from_init_ext(
                grammar,
                Logger::new(0, 0),
                Default::default(),
                limits,
            )
        }));
        Cursor::new(Matcher::new(parser), option, self.vocabulary.size())
    }
}
