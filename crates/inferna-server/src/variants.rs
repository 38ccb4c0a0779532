//! Other names for a served model, each with a system prompt and defaults of its own.

use std::collections::BTreeMap;
use std::sync::Arc;

use inferna::{Error, GenerationOptions, Result};
use inferna_protocol::ollama::{self, CreateRequest};
use inferna_protocol::{Prompt, TextRequest};
use parking_lot::Mutex;
use serde_json::{Map, Value, json};

use crate::modelfile;
use crate::pool::LATEST;

const MAX_VARIANTS: usize = 256;
const MAX_NAME_BYTES: usize = 256;

/// It shares its model's weights, batch and KV cache.
#[derive(Debug, Clone)]
pub(crate) struct Variant {
    pub name: String,
    /// A name of the model.
    pub from: String,
    pub system: Option<String>,
    pub defaults: GenerationOptions,
}

impl Variant {
    pub fn new(request: CreateRequest) -> Result<Self> {
        request.rest.refuse()?;
        if !(1..=MAX_NAME_BYTES).contains(&request.model.len()) {
            return Err(Error::argument(
                "model",
                format!("must be a name of 1 to {MAX_NAME_BYTES} bytes"),
            ));
        }
        Ok(Self {
            name: request.model.trim_end_matches(LATEST).into(),
            from: request.from,
            system: request.system,
            defaults: ollama::generation_options(request.parameters.unwrap_or_default())?,
        })
    }

    /// From a table with `name`, and either `modelfile` or `from`, `system` and options.
    pub fn from_table(mut table: Map<String, Value>) -> Result<Self> {
        let mut fields = match table.shift_remove("modelfile") {
            Some(path) => {
                let path: String = inferna_core::parse("modelfile", path)?;
                let source = std::fs::read_to_string(&path).map_err(Error::at(path.as_ref()))?;
                modelfile::parse(&source).map_err(|fault| Error::argument(path, fault))?
            }
            None => Map::from_iter([("parameters".into(), json!({}))]),
        };
        for (key, value) in table {
            match key.as_str() {
                "name" | "from" | "system" => drop(fields.insert(key, value)),
                _ => fields["parameters"][key] = value,
            }
        }
        Self::new(inferna_core::parse("variants", fields.into())?)
    }

    /// Adds its system prompt to each conversation that starts without one.
    pub fn instruct(&self, request: &mut TextRequest) {
        let Some(system) = &self.system else { return };
        let is_raw = request.options.asks_for_raw();
        for prompt in &mut request.prompts {
            if let (Prompt::Text(text), false) = (&*prompt, is_raw) {
                *prompt = Prompt::Messages(vec![json!({"role": "user", "content": text})]);
            }
            if let Prompt::Messages(messages) = prompt
                && messages
                    .first()
                    .is_some_and(|first| first["role"] != "system" && first["role"] != "developer")
            {
                messages.insert(0, json!({"role": "system", "content": system}));
            }
        }
    }
}

#[derive(Default)]
pub(crate) struct Variants(Mutex<BTreeMap<String, Arc<Variant>>>);

impl Variants {
    pub fn get(&self, name: &str) -> Option<Arc<Variant>> {
        self.0.lock().get(name.trim_end_matches(LATEST)).cloned()
    }

    pub fn all(&self) -> Vec<Arc<Variant>> {
        self.0.lock().values().cloned().collect()
    }

    /// Replaces any of the same name.
    pub fn add(&self, variant: Variant) -> Result<()> {
        let mut all = self.0.lock();
        if all.len() >= MAX_VARIANTS && !all.contains_key(&variant.name) {
            return Err(Error::argument(
                "variants",
                format!("there may be at most {MAX_VARIANTS}"),
            ));
        }
        all.insert(variant.name.clone(), variant.into());
        Ok(())
    }

    /// Returns whether there was one.
    pub fn remove(&self, name: &str) -> bool {
        self.0
            .lock()
            .remove(name.trim_end_matches(LATEST))
            .is_some()
    }
}
