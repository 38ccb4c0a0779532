//! Loading and scaling an `Llm`'s LoRA adapters.

use std::collections::BTreeMap;
use std::path::Path;
use std::sync::Arc;

use inferna_core::{Error, GenerationOptions, Options, Result};
use inferna_llama::Adapter;

use crate::Llm;
use crate::adapters::not_loaded;
use crate::models::AdapterSource;

fn check_scale(scale: f32) -> Result<()> {
    let options = GenerationOptions::new().adapters([(String::new(), scale)].into());
    options
        .validate()
        .map_err(|_| Error::argument("scale", "must be from -100 to 100"))
}

impl Llm {
    /// Loads a LoRA adapter from a GGUF file, a PEFT folder or a hub id, and returns its name: `name`,
    /// or the last part of `path` without a file's extension. It applies at `scale` to every later
    /// request that does not set [`adapters`](GenerationOptions::adapters).
    pub fn load_adapter(
        &self,
        path: impl AsRef<Path>,
        name: Option<&str>,
        scale: f32,
    ) -> Result<String> {
        check_scale(scale)?;
        let preprocessor = self.preprocessor()?;
        let path = path.as_ref();
        let own = if path.is_file() {
            path.file_stem()
        } else {
            path.file_name()
        };
        let name = name.map_or_else(
            || own.unwrap_or_default().to_string_lossy().into(),
            String::from,
        );
        let source = AdapterSource::find(path, &self.info().path, &mut |_| Ok(()))?;
        let adapter = Arc::new(Adapter::load(preprocessor.model.clone(), &source.file)?);
        let mut registry = preprocessor.adapters.0.lock();
        if registry.contains_key(&name) {
            return Err(Error::argument(
                "name",
                format!("an adapter named {name:?} is already loaded"),
            ));
        }
        registry.insert(name.clone(), (adapter, scale));
        Ok(name)
    }

    /// Changes the scale at which an adapter applies to later requests. At 0, only those that
    /// name it get it.
    pub fn set_adapter_scale(&self, name: &str, scale: f32) -> Result<()> {
        check_scale(scale)?;
        let preprocessor = self.preprocessor()?;
        let mut registry = preprocessor.adapters.0.lock();
        let found = registry.get_mut(name).map(|entry| entry.1 = scale);
        found.ok_or_else(|| not_loaded("name", name, &registry))
    }

    /// Frees an adapter, once the requests that use it have ended.
    pub fn unload_adapter(&self, name: &str) -> Result<()> {
        let preprocessor = self.preprocessor()?;
        let mut registry = preprocessor.adapters.0.lock();
        let removed = registry
            .remove(name)
            .ok_or_else(|| not_loaded("name", name, &registry));
        // Freeing it waits for the step in progress, and other requests should not wait with it.
        drop(registry);
        removed.map(drop)
    }

    /// The scale of each adapter that is loaded, by name.
    pub fn adapters(&self) -> Result<BTreeMap<String, f32>> {
        Ok(self
            .preprocessor()?
            .adapters
            .0
            .lock()
            .iter()
            .map(|(name, (_, scale))| (name.clone(), *scale))
            .collect())
    }
}
