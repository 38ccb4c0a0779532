//! Finds the model that a request names.

use std::path::Path;
use std::sync::Arc;

use inferna::models::{self, Kind};
use inferna::{Error, Result};
use inferna_protocol::ApiError;

use super::{Entry, Pool};
use crate::blocking::blocking;
use crate::variants::Variant;

/// Ollama's clients add this to a name that has no tag.
pub(crate) const LATEST: &str = ":latest";
const PULL: &str = "`inferna pull` fetches one";

impl Pool {
    /// The models that are known, without looking for new ones.
    pub fn entries(&self) -> Vec<Arc<Entry>> {
        self.entries.lock().clone()
    }

    /// Each name that is served now, with its model.
    pub async fn list(self: &Arc<Self>) -> Result<Vec<(String, Arc<Entry>)>> {
        if self.discovery.is_some() {
            let pool = self.clone();
            blocking(move || {
                pool.refresh();
                Ok(())
            })
            .await?;
        }
        let entries = self.entries();
        let variants = self.variants.all().into_iter().filter_map(|variant| {
            let entry = entries
                .iter()
                .find(|entry| entry.listed.name == variant.from)?;
            Some((variant.name.clone(), entry.clone()))
        });
        let models = entries
            .iter()
            .map(|entry| (entry.listed.name.clone(), entry.clone()));
        Ok(models.chain(variants).collect())
    }

    /// Checks a variant, and serves it. It blocks.
    pub fn add_variant(&self, mut variant: Variant) -> Result<()> {
        self.refresh();
        if self
            .entries()
            .iter()
            .any(|entry| entry.listed.name == variant.name)
        {
            return Err(Error::argument(
                "model",
                format!("a model is already named {}", variant.name),
            ));
        }
        if let Some(parent) = self.variants.get(&variant.from) {
            variant.from = parent.from.clone();
            variant.system = variant.system.or(parent.system.clone());
            variant.defaults = variant.defaults.or(&parent.defaults);
        }
        let file = models::cached_file(&variant.from);
        let entry = self
            .find_known(Some(Kind::Text), Some(&variant.from), file.as_deref())
            .ok();
        // The only model would answer to any name.
        let is_named = |entry: &Arc<Entry>| {
            let listed = &entry.listed;
            self.discovery.is_some()
                || listed.name == variant.from.trim_end_matches(LATEST)
                || file.as_ref().is_some_and(|file| listed.is_at(file))
        };
        let missing = || {
            Error::argument(
                "from",
                format!("no model for text is served as {}", variant.from),
            )
        };
        variant.from = entry
            .filter(is_named)
            .ok_or_else(missing)?
            .listed
            .name
            .clone();
        self.variants.add(variant)
    }

    /// Lists the files that have come since the last look, and drops those that have gone.
    fn refresh(&self) {
        let Some(mut discovery) = self.discovery.as_ref().map(|discovery| discovery.lock()) else {
            return;
        };
        let (found, mut entries) = self
            .entries()
            .into_iter()
            .partition::<Vec<_>, _>(|entry| entry.listed.found.is_some());
        for file in discovery.files() {
            let is_taken = |entry: &Arc<Entry>| {
                entry.listed.name == file.name || entry.listed.is_at(&file.path)
            };
            if !entries.iter().any(is_taken) {
                let known = found
                    .iter()
                    .find(|entry| entry.listed.found.as_ref() == Some(&file));
                entries.extend(
                    known
                        .cloned()
                        .or_else(|| discovery.list(file).map(Entry::new)),
                );
            }
        }
        // Freeing a model takes time, so it is left to `found`, outside the lock.
        *self.entries.lock() = entries;
    }

    /// The model of this name, among those of `kind` if that is given.
    pub async fn find(
        self: &Arc<Self>,
        kind: Option<Kind>,
        name: Option<&str>,
    ) -> Result<Arc<Entry>, ApiError> {
        let variant = name.and_then(|name| self.variants.get(name));
        let name = variant
            .as_ref()
            .map(|variant| variant.from.as_str())
            .or(name);
        // One that was found, and is not loaded, may since have been removed or pulled again.
        let is_current =
            |found: &Result<Arc<Entry>, _>| found.as_ref().is_ok_and(|it| it.is_loaded());
        let known = self.find_known(kind, name, None);
        if self.discovery.is_none() || is_current(&known) {
            return known;
        }
        let owned = name.map(String::from);
        let file = blocking(move || Ok(owned.and_then(|name| models::cached_file(&name)))).await?;
        if !is_current(&self.find_known(kind, name, file.as_deref())) {
            self.list().await?;
        }
        self.find_known(kind, name, file.as_deref())
    }

    /// The model of this name, of any kind, or else the one that would answer a request for text.
    pub async fn find_any(self: &Arc<Self>, name: Option<&str>) -> Result<Arc<Entry>, ApiError> {
        let found = self.find(None, name).await;
        found.or_else(|missing| {
            self.find_known(Some(Kind::Text), name, None)
                .map_err(|_| missing)
        })
    }

    /// `file` is what the name leads to in the cache.
    pub fn find_known(
        &self,
        kind: Option<Kind>,
        name: Option<&str>,
        file: Option<&Path>,
    ) -> Result<Arc<Entry>, ApiError> {
        let mut all = self.entries();
        all.retain(|entry| kind.is_none_or(|kind| entry.listed.kind == kind));
        let named = |name: &str| all.iter().find(|entry| entry.listed.name == name);
        let found = match (&all[..], name) {
            ([only], _) if self.discovery.is_none() => Some(only),
            (_, None) => all
                .iter()
                .min_by_key(|entry| entry.listed.found.is_some() && !entry.is_loaded()),
            (_, Some(name)) => named(name)
                .or_else(|| named(name.strip_suffix(LATEST)?))
                .or_else(|| named(name.strip_suffix(".gguf")?))
                .or_else(|| {
                    all.iter()
                        .find(|entry| file.is_some_and(|file| entry.listed.is_at(file)))
                }),
        };
        found.cloned().ok_or_else(|| {
            let names =
                Vec::from_iter(all.iter().map(|entry| entry.listed.name.as_str())).join(", ");
            let purpose = kind.map(|kind| format!(" for {kind}")).unwrap_or_default();
            let message = match (name, &self.discovery) {
                (Some(name), Some(_)) => format!("model {name:?} not found{purpose}; {PULL}"),
                (Some(name), None) if !names.is_empty() => {
                    format!("the models{purpose} are {names}, and none is named {name}")
                }
                (_, Some(_)) => format!("no model{purpose} is on this machine; {PULL}"),
                _ => format!("no model{purpose} is served; start the server with one more -m"),
            };
            ApiError {
                param: Some("model".into()),
                ..ApiError::new(404, message).code("model_not_found")
            }
        })
    }
}
