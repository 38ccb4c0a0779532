//! The LoRA adapters that are loaded for a model, and the choice among them for a request.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use inferna_core::{Adapters, Error, GenerationOptions, Handle, Options, Result};
use inferna_llama::Adapter;
use parking_lot::Mutex;
use sha2::{Digest, Sha256};

use crate::Llm;

/// Each adapter by name, with the scale at which it applies unless a request chooses.
#[derive(Default)]
pub(crate) struct Shelf(Mutex<BTreeMap<String, (Arc<Adapter>, f32)>>);

/// Adapters as a saved state names them: by fingerprint, with their scales.
pub(crate) type Recipe = Vec<(String, f32)>;

fn not_loaded<T>(argument: &str, name: &str, shelf: &BTreeMap<String, T>) -> Error {
    Error::argument(
        argument,
        format!(
            "no adapter is named {name:?}; those loaded are {:?}",
            shelf.keys().collect::<Vec<_>>()
        ),
    )
}

fn check_scale(scale: f32) -> Result<()> {
    let options = GenerationOptions::new().adapters([(String::new(), scale)].into());
    options
        .validate()
        .map_err(|_| Error::argument("scale", "must be from -100 to 100"))
}

fn combine(mut chosen: Vec<(Arc<Adapter>, f32)>) -> Adapters {
    chosen.retain(|(_, scale)| *scale != 0.0);
    chosen.sort_by(|a, b| a.0.fingerprint.cmp(&b.0.fingerprint));
    let scaled = chosen
        .into_iter()
        .map(|(adapter, scale)| (adapter as Handle, scale))
        .collect();
    let mut adapters = Adapters { key: 0, scaled };
    if !adapters.scaled.is_empty() {
        let digest = Sha256::digest(format!("{:?}", recipe(&adapters)));
        adapters.key = u64::from_le_bytes(digest.as_chunks().0[0]) | 1;
    }
    adapters
}

pub(crate) fn recipe(adapters: &Adapters) -> Recipe {
    let entry = |(adapter, scale): &(Handle, f32)| {
        Some((
            adapter.downcast_ref::<Adapter>()?.fingerprint.clone(),
            *scale,
        ))
    };
    adapters.scaled.iter().filter_map(entry).collect()
}

impl Shelf {
    pub fn choose(&self, options: &GenerationOptions) -> Result<Adapters> {
        let shelf = self.0.lock();
        let find = |(name, &scale): (&String, &f32)| match shelf.get(name) {
            Some((adapter, _)) => Ok((adapter.clone(), scale)),
            None => Err(not_loaded("adapters", name, &shelf)),
        };
        Ok(combine(match &options.adapters {
            Some(named) => named.iter().map(find).collect::<Result<_>>()?,
            None => shelf.values().cloned().collect(),
        }))
    }

    /// `None` if one of them is not loaded.
    pub fn follow(&self, recipe: &Recipe) -> Option<Adapters> {
        let shelf = self.0.lock();
        let find = |(fingerprint, scale): &(String, f32)| {
            let (adapter, _) = shelf
                .values()
                .find(|(adapter, _)| adapter.fingerprint == *fingerprint)?;
            Some((adapter.clone(), *scale))
        };
        recipe.iter().map(find).collect::<Option<_>>().map(combine)
    }
}

impl Llm {
    /// Loads a LoRA adapter from a GGUF file, and returns its name: `name`, or the file's without
    /// the extension. It applies at `scale` to every later request that does not set
    /// [`adapters`](GenerationOptions::adapters).
    pub fn load_adapter(
        &self,
        path: impl AsRef<Path>,
        name: Option<&str>,
        scale: f32,
    ) -> Result<String> {
        check_scale(scale)?;
        let (prompter, path) = (self.prompter()?, path.as_ref());
        let name = name.map_or_else(
            || {
                path.file_stem()
                    .unwrap_or_default()
                    .to_string_lossy()
                    .into()
            },
            String::from,
        );
        let adapter = Arc::new(Adapter::load(prompter.model.clone(), path)?);
        let mut shelf = prompter.adapters.0.lock();
        if shelf.contains_key(&name) {
            return Err(Error::argument(
                "name",
                format!("an adapter named {name:?} is already loaded"),
            ));
        }
        shelf.insert(name.clone(), (adapter, scale));
        Ok(name)
    }

    /// Changes the scale at which an adapter applies to later requests. At 0, only those that
    /// name it get it.
    pub fn set_adapter_scale(&self, name: &str, scale: f32) -> Result<()> {
        check_scale(scale)?;
        let prompter = self.prompter()?;
        let mut shelf = prompter.adapters.0.lock();
        let found = shelf.get_mut(name).map(|entry| entry.1 = scale);
        found.ok_or_else(|| not_loaded("name", name, &shelf))
    }

    /// Frees an adapter, once the requests that use it have ended.
    pub fn unload_adapter(&self, name: &str) -> Result<()> {
        let prompter = self.prompter()?;
        let mut shelf = prompter.adapters.0.lock();
        let removed = shelf
            .remove(name)
            .ok_or_else(|| not_loaded("name", name, &shelf));
        // Freeing it waits for the step in progress, and other requests should not wait with it.
        drop(shelf);
        removed.map(drop)
    }

    /// The scale of each adapter that is loaded, by name.
    pub fn adapters(&self) -> Result<BTreeMap<String, f32>> {
        Ok(self
            .prompter()?
            .adapters
            .0
            .lock()
            .iter()
            .map(|(name, (_, scale))| (name.clone(), *scale))
            .collect())
    }
}
