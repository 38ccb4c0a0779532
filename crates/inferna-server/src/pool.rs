//! The models that are loaded: on first use, and until they are idle or their memory is needed.

use std::ops::Deref;
use std::sync::Arc;
use std::time::{Duration, Instant};

use inferna::models::Kind;
use inferna::{Error, Llm, Result};
use inferna_protocol::ApiError;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

use crate::blocking::blocking;
use crate::catalog::CatalogEntry;
use crate::served::{Servable, ServedModel};

/// How long a model waits for the memory of others that are in use.
const ROOM_WAIT: Duration = Duration::from_secs(120);

pub(crate) struct Entry {
    pub listed: CatalogEntry,
    state: Mutex<State>,
}

struct State {
    model: Option<ServedModel>,
    users: usize,
    last_used: Instant,
}

impl Entry {
    pub fn is_loaded(&self) -> bool {
        self.listed.shared || self.state.lock().model.is_some()
    }

    pub fn llm(&self) -> Option<Llm> {
        Llm::from_served(self.state.lock().model.clone()?)
    }

    fn bytes(&self) -> u64 {
        let caches = self
            .llm()
            .and_then(|llm| llm.status().ok())
            .map_or(0, |status| status.context_bytes + status.prefix_cache_bytes);
        if self.is_loaded() && !self.listed.shared {
            self.listed.bytes + caches as u64
        } else {
            0
        }
    }

    /// When it was last used, if it could be unloaded now.
    fn idle_since(&self) -> Option<Instant> {
        let state = self.state.lock();
        (state.model.is_some() && state.users == 0 && !self.listed.shared)
            .then_some(state.last_used)
    }

    async fn unload(&self, why: &str) {
        let model = self.state.lock().model.take();
        tracing::info!("unloading {}: {why}", self.listed.name);
        // Freeing a model waits for its thread.
        let _ = tokio::task::spawn_blocking(move || drop(model)).await;
    }
}

pub(crate) struct Pool {
    pub entries: Vec<Arc<Entry>>,
    budget: u64,
    /// Held while one model loads, so that two do not count on the same room.
    loading: tokio::sync::Mutex<()>,
    released: Arc<Notify>,
    aborted: CancellationToken,
}

/// A model that stays loaded while this lives.
pub(crate) struct Lease<M> {
    model: M,
    claim: Claim,
}

struct Claim {
    entry: Arc<Entry>,
    released: Arc<Notify>,
}

impl Drop for Claim {
    fn drop(&mut self) {
        let mut state = self.entry.state.lock();
        state.users -= 1;
        state.last_used = Instant::now();
        self.released.notify_one();
    }
}

impl<M> Lease<M> {
    pub fn name(&self) -> &str {
        &self.claim.entry.listed.name
    }
}

impl<M> Deref for Lease<M> {
    type Target = M;

    fn deref(&self) -> &M {
        &self.model
    }
}

impl Pool {
    pub fn new(models: Vec<CatalogEntry>, budget: u64, aborted: CancellationToken) -> Self {
        let entry = |listed| {
            Arc::new(Entry {
                listed,
                state: Mutex::new(State {
                    model: None,
                    users: 0,
                    last_used: Instant::now(),
                }),
            })
        };
        Self {
            entries: models.into_iter().map(entry).collect(),
            budget,
            loading: Default::default(),
            released: Arc::default(),
            aborted,
        }
    }

    /// Loads the models that fit in the budget, in their order.
    pub fn preload(&self) -> Result<()> {
        for entry in &self.entries {
            if self.used() == 0 || self.used() + entry.listed.bytes <= self.budget {
                entry.state.lock().model = Some((entry.listed.load)(self.aborted.clone())?);
            }
        }
        Ok(())
    }

    fn used(&self) -> u64 {
        self.entries.iter().map(|entry| entry.bytes()).sum()
    }

    pub fn find(&self, kind: Kind, name: Option<&str>) -> Result<&Arc<Entry>, ApiError> {
        let of_kind = Vec::from_iter(
            self.entries
                .iter()
                .filter(|entry| entry.listed.kind == kind),
        );
        let found = match (&of_kind[..], name) {
            ([only], _) | ([only, ..], None) => Some(*only),
            _ => of_kind
                .iter()
                .copied()
                .find(|entry| Some(entry.listed.name.as_str()) == name),
        };
        found.ok_or_else(|| {
            let names =
                Vec::from_iter(of_kind.iter().map(|entry| entry.listed.name.as_str())).join(", ");
            let message = match name.filter(|_| !names.is_empty()) {
                Some(name) => {
                    format!("the models for {kind} are {names}, and none is named {name}")
                }
                None => format!("no model for {kind} is served; start the server with one more -m"),
            };
            ApiError {
                param: Some("model".into()),
                ..ApiError::new(404, message).code("model_not_found")
            }
        })
    }

    /// The model of this name, among those of `M`'s kind.
    pub async fn lease<M: Servable>(
        self: &Arc<Self>,
        name: Option<&str>,
    ) -> Result<Lease<M>, ApiError> {
        let entry = self.find(M::KIND, name)?.clone();
        let (model, claim) = match self.claim(&entry) {
            Some(claimed) => claimed,
            // As a task, so that a load is not lost when the client that began it leaves.
            None => tokio::spawn(self.clone().load(entry))
                .await
                .map_err(|error| Error::Engine(error.to_string()))??,
        };
        let model = M::from_served(model)
            .ok_or_else(|| Error::Engine("a model is not of its listed kind".into()))?;
        Ok(Lease { model, claim })
    }

    fn claim(&self, entry: &Arc<Entry>) -> Option<(ServedModel, Claim)> {
        let mut state = entry.state.lock();
        // An engine that has failed is loaded again.
        let works = |model: &ServedModel| match model {
            ServedModel::Text(llm) => entry.listed.shared || llm.status().is_ok(),
            _ => true,
        };
        let model = state.model.clone().filter(works)?;
        state.users += 1;
        Some((
            model,
            Claim {
                entry: entry.clone(),
                released: self.released.clone(),
            },
        ))
    }

    async fn load(self: Arc<Self>, entry: Arc<Entry>) -> Result<(ServedModel, Claim), ApiError> {
        let _alone = self.loading.lock().await;
        if let Some(claimed) = self.claim(&entry) {
            return Ok(claimed);
        }
        let name = &entry.listed.name;
        let busy = |_| {
            ApiError::new(
                503,
                format!(
                    "{name} does not fit in the memory budget beside the models that are in use"
                ),
            )
        };
        tokio::time::timeout(ROOM_WAIT, self.make_room(entry.listed.bytes))
            .await
            .map_err(busy)?;
        let started = Instant::now();
        let loader = entry.clone();
        let token = self.aborted.clone();
        let model = blocking(move || (loader.listed.load)(token))
            .await
            .map_err(|error| {
                tracing::error!("cannot load {name}: {error}");
                ApiError::new(503, format!("cannot load {name}: {error}"))
            })?;
        tracing::info!("loaded {name} in {:.1} s", started.elapsed().as_secs_f64());
        entry.state.lock().model = Some(model);
        Ok(self.claim(&entry).ok_or(Error::Closed)?)
    }

    fn longest_idle(&self) -> Option<&Arc<Entry>> {
        self.entries
            .iter()
            .filter(|entry| entry.idle_since().is_some())
            .min_by_key(|entry| entry.idle_since())
    }

    /// A model that is larger than the whole budget gets it to itself.
    async fn make_room(&self, bytes: u64) {
        while bytes > 0 && self.used() > 0 && self.used() + bytes > self.budget {
            match self.longest_idle() {
                Some(entry) => entry.unload("another model needs its memory").await,
                None => self.released.notified().await,
            }
        }
    }

    /// Unloads what has been idle for `limit`, and what no longer fits now that contexts have grown.
    pub async fn sweep(&self, limit: Duration) {
        loop {
            tokio::time::sleep(
                if limit.is_zero() {
                    Duration::MAX
                } else {
                    limit / 4
                }
                .min(Duration::from_secs(5)),
            )
            .await;
            while let Some(entry) = self.longest_idle() {
                match entry.idle_since().map(|since| since.elapsed()) {
                    Some(idle) if !limit.is_zero() && idle >= limit => {
                        entry.unload("it is idle").await
                    }
                    _ if self.used() > self.budget.max(entry.bytes()) => {
                        entry.unload("the memory budget is passed").await
                    }
                    _ => break,
                }
            }
        }
    }
}
