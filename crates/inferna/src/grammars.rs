//! Compiles the options that constrain a reply, and keeps the latest results.

use std::sync::{Arc, OnceLock};

use inferna_chat::Escaper;
use inferna_core::{Error, GenerationOptions, Grammar, Result, Token};
use inferna_grammar::{Compiler, Rule, Schema};
use inferna_llama::{Gbnf, Model};
use lru::LruCache;
use parking_lot::Mutex;

const MAX_SOURCE_BYTES: usize = 1 << 20;
const KEPT: std::num::NonZeroUsize = std::num::NonZeroUsize::new(16).unwrap();

#[derive(Clone)]
pub(crate) struct Compiled {
    pub grammar: Arc<dyn Grammar>,
    /// What the model should be told about it.
    pub instructions: Option<String>,
}

pub(crate) struct Grammars {
    model: Arc<Model>,
    escaper: Arc<Escaper>,
    /// The tokens that mark reasoning and calls.
    markup: Vec<Token>,
    /// It indexes the whole vocabulary, so it is made when first needed.
    compiler: OnceLock<Result<Compiler>>,
    kept: Mutex<LruCache<(&'static str, String), Compiled>>,
}

impl Grammars {
    pub fn new(model: Arc<Model>, escaper: Arc<Escaper>, markup: Vec<Token>) -> Self {
        Self {
            model,
            escaper,
            markup,
            compiler: OnceLock::new(),
            kept: Mutex::new(LruCache::new(KEPT)),
        }
    }

    pub fn get(&self, options: &GenerationOptions) -> Result<Option<Compiled>> {
        let key = match (&options.response_format, &options.regex, &options.grammar) {
            (Some(format), ..) => ("response_format", format.to_string()),
            (_, Some(pattern), _) => ("regex", pattern.clone()),
            (.., Some(source)) => ("grammar", source.clone()),
            _ => return Ok(None),
        };
        match key.1.len() {
            0 => return Err(Error::argument(key.0, "is empty")),
            1..=MAX_SOURCE_BYTES => {}
            _ => return Err(Error::too_large(key.0, "is larger than the limit of 1 MiB")),
        }
        if let Some(compiled) = self.kept.lock().get(&key) {
            return Ok(Some(compiled.clone()));
        }
        let (grammar, instructions) = match (&options.response_format, key.1.clone()) {
            (Some(format), _) => match Schema::from_response_format(format)? {
                Some(schema) => (
                    self.compile(&Rule::Json(schema.clone()))?,
                    schema.instructions(),
                ),
                None => return Ok(None),
            },
            (None, pattern) if options.regex.is_some() => {
                (self.compile(&Rule::Regex(pattern))?, None)
            }
            (None, source) if Gbnf::is_used_by(&source) => {
                (Arc::new(Gbnf::new(self.model.clone(), &source)?) as _, None)
            }
            (None, source) => (self.compile(&Rule::Lark(source))?, None),
        };
        let compiled = Compiled {
            grammar,
            instructions,
        };
        self.kept.lock().put(key, compiled.clone());
        Ok(Some(compiled))
    }

    pub fn for_tools(&self, source: String) -> Result<Arc<dyn Grammar>> {
        let key = ("tools", source);
        if let Some(compiled) = self.kept.lock().get(&key) {
            return Ok(compiled.grammar.clone());
        }
        let grammar = self.compile(&Rule::Tools(key.1.clone()))?;
        self.kept.lock().put(
            key,
            Compiled {
                grammar: grammar.clone(),
                instructions: None,
            },
        );
        Ok(grammar)
    }

    fn compile(&self, rule: &Rule) -> Result<Arc<dyn Grammar>> {
        let compiler = self.compiler.get_or_init(|| {
            let (model, escaper) = (self.model.clone(), self.escaper.clone());
            let encode = move |text: &str| {
                model
                    .tokenize_rest(escaper.plain(text).iter())
                    .unwrap_or_default()
            };
            Compiler::new(
                &*self.model,
                self.model.vocab_size(),
                &self.markup,
                Box::new(encode),
            )
        });
        compiler.as_ref().map_err(Clone::clone)?.compile(rule)
    }
}

/// A schema as `response_format` would enforce it, for use inside a Lark grammar.
#[doc(hidden)]
pub fn schema_for_generation(format: &serde_json::Value) -> Result<String> {
    let schema = Schema::from_response_format(format)?;
    Ok(schema
        .ok_or_else(|| Error::argument("schema", "is not of JSON"))?
        .for_generation()
        .to_string())
}
