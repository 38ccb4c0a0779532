//! Compiles the options that constrain a reply, and keeps the latest results.

use std::hash::Hash;
use std::sync::{Arc, OnceLock};

use inferna_chat::{Escaper, Tools};
use inferna_core::{Check, Error, GenerationOptions, Grammar, Result, Token};
use inferna_grammar::{
    Compiler, Rule, Schema, check_size, for_each_schema, on_deep_stack, response_schema,
};
use inferna_llama::Model;
use lru::LruCache;
use parking_lot::Mutex;
use serde_json::Value;

const KEPT: std::num::NonZeroUsize = std::num::NonZeroUsize::new(16).unwrap();

#[derive(Clone)]
pub(crate) struct Compiled {
    pub grammar: Arc<dyn Grammar>,
    /// What the model should be told about it.
    pub instructions: Option<String>,
    pub check: Option<Arc<dyn Check>>,
}

impl From<Arc<dyn Grammar>> for Compiled {
    fn from(grammar: Arc<dyn Grammar>) -> Self {
        Self {
            grammar,
            instructions: None,
            check: None,
        }
    }
}

pub(crate) struct Grammars {
    model: Arc<Model>,
    escaper: Arc<Escaper>,
    /// The tokens that mark reasoning and calls.
    markup: Vec<Token>,
    /// It indexes the whole vocabulary, so it is made when first needed.
    compiler: OnceLock<Result<Compiler>>,
    kept: Mutex<LruCache<(&'static str, String), Compiled>>,
    tools: Mutex<LruCache<String, Option<Arc<Tools>>>>,
}

impl Grammars {
    pub fn new(model: Arc<Model>, escaper: Arc<Escaper>, markup: Vec<Token>) -> Self {
        Self {
            model,
            escaper,
            markup,
            compiler: OnceLock::new(),
            kept: Mutex::new(LruCache::new(KEPT)),
            tools: Mutex::new(LruCache::new(KEPT)),
        }
    }

    pub fn get(&self, options: &GenerationOptions) -> Result<Option<Compiled>> {
        let key = match (&options.response_format, &options.regex, &options.grammar) {
            (Some(format), ..) => ("response_format", format.to_string()),
            (_, Some(pattern), _) => ("regex", pattern.clone()),
            (.., Some(source)) => ("grammar", source.clone()),
            _ => return Ok(None),
        };
        if key.1.is_empty() {
            return Err(Error::argument(key.0, "is empty"));
        }
        check_size(key.0, &key.1, options.response_format.is_some())?;
        let schema = match options
            .response_format
            .as_ref()
            .map(response_schema)
            .transpose()?
        {
            Some(None) => return Ok(None),
            schema => schema.flatten(),
        };
        let compile = |(option, source): &(_, String)| match (&schema, *option) {
            (Some(given), _) => {
                let schema = Schema::new(given)?;
                Ok(Compiled {
                    grammar: self.compile(Rule::Json(&schema))?,
                    check: Some(Arc::new(schema)),
                    instructions: instructions(given),
                })
            }
            (_, "regex") => self.compile(Rule::Regex(source)).map(Compiled::from),
            _ => self.compile(Rule::Grammar(source)).map(Compiled::from),
        };
        remember(&self.kept, key, compile).map(Some)
    }

    pub fn tools(&self, options: &GenerationOptions) -> Result<Option<Arc<Tools>>> {
        remember(&self.tools, Tools::key(options), |_| {
            Ok(Tools::of(options)?.map(Arc::new))
        })
    }

    pub fn for_tools(
        &self,
        key: String,
        write: &(dyn Fn() -> Result<String> + Sync),
    ) -> Result<Arc<dyn Grammar>> {
        let compile = |_: &_| {
            self.compile(Rule::Tools(&on_deep_stack(write)??))
                .map(Compiled::from)
        };
        Ok(remember(&self.kept, ("tools", key), compile)?.grammar)
    }

    fn compile(&self, rule: Rule<'_>) -> Result<Arc<dyn Grammar>> {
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

/// The lock is not held while the value is made.
fn remember<K: Eq + Hash, V: Clone>(
    kept: &Mutex<LruCache<K, V>>,
    key: K,
    make: impl FnOnce(&K) -> Result<V>,
) -> Result<V> {
    if let Some(value) = kept.lock().get(&key) {
        return Ok(value.clone());
    }
    let value = make(&key)?;
    kept.lock().put(key, value.clone());
    Ok(value)
}

/// What to tell the model, if the schema has descriptions. The rest it cannot help following.
fn instructions(schema: &Value) -> Option<String> {
    let mut described = false;
    for_each_schema(schema, |schema| {
        described |= schema.contains_key("description")
    });
    described.then(|| format!("Reply with JSON that follows this schema:\n{schema}"))
}
