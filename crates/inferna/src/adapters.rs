//! The LoRA adapters that are loaded for a model, and the choice among them for a request.

use std::collections::BTreeMap;
use std::sync::Arc;

use inferna_core::{Adapters, Error, GenerationOptions, Handle, Result};
use inferna_llama::Adapter;
use parking_lot::Mutex;
use sha2::{Digest, Sha256};

/// Each adapter by name, with the scale at which it applies unless a request chooses.
#[derive(Default)]
pub(crate) struct AdapterRegistry(pub Mutex<BTreeMap<String, (Arc<Adapter>, f32)>>);

/// Adapters as a saved state names them: by fingerprint, with their scales.
pub(crate) type Recipe = Vec<(String, f32)>;

pub(crate) fn not_loaded<T>(argument: &str, name: &str, registry: &BTreeMap<String, T>) -> Error {
    Error::argument(
        argument,
        format!(
            "no adapter is named {name:?}; those loaded are {:?}",
            registry.keys().collect::<Vec<_>>()
        ),
    )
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

impl AdapterRegistry {
    pub fn choose(&self, options: &GenerationOptions) -> Result<Adapters> {
        let registry = self.0.lock();
        let find = |(name, &scale): (&String, &f32)| match registry.get(name) {
            Some((adapter, _)) => Ok((adapter.clone(), scale)),
            None => Err(not_loaded("adapters", name, &registry)),
        };
        Ok(combine(match &options.adapters {
            Some(named) => named.iter().map(find).collect::<Result<_>>()?,
            None => registry.values().cloned().collect(),
        }))
    }

    /// `None` if one of them is not loaded.
    pub fn follow(&self, recipe: &Recipe) -> Option<Adapters> {
        let registry = self.0.lock();
        let find = |(fingerprint, scale): &(String, f32)| {
            let (adapter, _) = registry
                .values()
                .find(|(adapter, _)| adapter.fingerprint == *fingerprint)?;
            Some((adapter.clone(), *scale))
        };
        recipe.iter().map(find).collect::<Option<_>>().map(combine)
    }
}
