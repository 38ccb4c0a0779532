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
use crate::gpus::Gauge;
use crate::served::{Servable, ServedModel};

/// How long a model waits for the memory of others that are in use.
const ROOM_WAIT: Duration = Duration::from_secs(120);

pub(crate) struct Entry {
    pub listed: CatalogEntry,
    state: Mutex<State>,
}

struct State {
    model: Option<ServedModel>,
    /// What loading it took from GPUs that have their own memory.
    on_gpus: u64,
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

    /// What it takes of main memory.
    fn bytes(&self) -> u64 {
        if !self.is_loaded() || self.listed.shared {
            return 0;
        }
        let status = self.llm().and_then(|llm| llm.status().ok());
        let status = status.unwrap_or_default();
        let weights = self.listed.bytes.saturating_sub(self.state.lock().on_gpus);
        // A layer's KV cache is where its weights are.
        let share = weights as f64 / self.listed.bytes.max(1) as f64;
        weights + (status.context_bytes as f64 * share) as u64 + status.prefix_cache_bytes as u64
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
    /// In bytes of main memory.
    budget: u64,
    free: Gauge,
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
    pub fn new(
        models: Vec<CatalogEntry>,
        budget: u64,
        free: Gauge,
        aborted: CancellationToken,
    ) -> Self {
        let entry = |listed| {
            Arc::new(Entry {
                listed,
                state: Mutex::new(State {
                    model: None,
                    on_gpus: 0,
                    users: 0,
                    last_used: Instant::now(),
                }),
            })
        };
        Self {
            entries: models.into_iter().map(entry).collect(),
            budget,
            free,
            loading: Default::default(),
            released: Arc::default(),
            aborted,
        }
    }

    /// Loads the models that fit in the budget and on their GPUs, in their order.
    pub fn preload(&self) -> Result<()> {
        for entry in &self.entries {
            let gpu = &entry.listed.gpu;
            let is_rival =
                |other: &Arc<Entry>| other.is_loaded() && other.listed.gpu.competes_with(gpu);
            if self.has_room(entry)
                && (gpu.is_met(&self.free) || !self.entries.iter().any(is_rival))
            {
                self.load_now(entry)?;
            }
        }
        Ok(())
    }

    fn load_now(&self, entry: &Entry) -> Result<()> {
        let room = || entry.listed.gpu.own_room(&self.free);
        let before = room();
        let model = (entry.listed.load)(self.aborted.clone())?;
        let on_gpus = before.saturating_sub(room());
        let mut state = entry.state.lock();
        (state.model, state.on_gpus) = (Some(model), on_gpus);
        Ok(())
    }

    /// Whether the budget holds what its GPUs do not. A model that is larger than the whole budget
    /// gets it to itself.
    fn has_room(&self, entry: &Entry) -> bool {
        let CatalogEntry { bytes, gpu, .. } = &entry.listed;
        let bytes = bytes.saturating_sub(gpu.own_room(&self.free).min(gpu.bytes));
        bytes == 0 || self.used() == 0 || self.used() + bytes <= self.budget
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
        tokio::time::timeout(ROOM_WAIT, self.make_room(&entry))
            .await
            .map_err(busy)?;
        let started = Instant::now();
        let (pool, loading) = (self.clone(), entry.clone());
        blocking(move || pool.load_now(&loading))
            .await
            .map_err(|error| {
                tracing::error!("cannot load {name}: {error}");
                ApiError::new(503, format!("cannot load {name}: {error}"))
            })?;
        tracing::info!("loaded {name} in {:.1} s", started.elapsed().as_secs_f64());
        Ok(self.claim(&entry).ok_or(Error::Closed)?)
    }

    fn longest_idle(&self, counts: impl Fn(&Entry) -> bool) -> Option<&Arc<Entry>> {
        self.entries
            .iter()
            .filter(|entry| entry.idle_since().is_some() && counts(entry))
            .min_by_key(|entry| entry.idle_since())
    }

    /// Models that are in use keep their GPU memory, and what does not fit beside them is left to
    /// the CPU.
    async fn make_room(&self, entry: &Entry) {
        let gpu = &entry.listed.gpu;
        loop {
            let rival = self.longest_idle(|other| other.listed.gpu.competes_with(gpu));
            if let Some(rival) = rival.filter(|_| !gpu.is_met(&self.free)) {
                rival.unload("another model needs its GPU's memory").await;
            } else if self.has_room(entry) {
                return;
            } else if let Some(idle) = self.longest_idle(|other| other.bytes() > 0) {
                idle.unload("another model needs its memory").await;
            } else {
                self.released.notified().await;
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
            while let Some(entry) = self.longest_idle(|_| true) {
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

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

    use inferna::Device;
    use inferna::diagnostics::GPU_RESERVE;

    use super::*;
    use crate::gpus::GpuDemand;
    use crate::voices::Speak;

    /// A model that holds some of a made-up GPU's room until it is dropped.
    struct Holder(Arc<AtomicU64>, u64);

    impl Speak for Holder {
        fn say(&self, _: &str, _: Option<f32>) -> Result<(Vec<f32>, u32)> {
            Err(Error::Closed)
        }
    }

    impl Drop for Holder {
        fn drop(&mut self) {
            self.0.fetch_add(self.1, SeqCst);
        }
    }

    /// Two GPUs with room for 10 bytes each, and models `a` to `d`, each with its size and GPU.
    fn pool(budget: u64, models: [(u64, usize); 4]) -> Arc<Pool> {
        let rooms = [(); 2].map(|()| Arc::new(AtomicU64::new(10)));
        let entry = |(name, (bytes, gpu)): (char, (u64, usize))| {
            let room = rooms[gpu].clone();
            let load = move |_| {
                let taken = room.load(SeqCst).min(bytes);
                room.fetch_sub(taken, SeqCst);
                Ok(ServedModel::Voice(Arc::new(Holder(room.clone(), taken))))
            };
            CatalogEntry {
                name: name.into(),
                kind: Kind::Voice,
                bytes,
                gpu: GpuDemand::on_first([Device::made_up(&format!("CUDA{gpu}"), 0)], bytes),
                shared: false,
                sees: false,
                load: Box::new(load),
            }
        };
        let entries = ('a'..).zip(models).map(entry).collect();
        let free =
            move |gpu: &Device| GPU_RESERVE + rooms[usize::from(gpu.name == "CUDA1")].load(SeqCst);
        Pool::new(entries, budget, Box::new(free), CancellationToken::new()).into()
    }

    fn lease(pool: &Arc<Pool>, name: &str) -> Lease<Arc<dyn Speak>> {
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        let runtime = runtime.enable_time().build().unwrap();
        runtime.block_on(pool.lease(Some(name))).ok().unwrap()
    }

    fn loaded(pool: &Pool) -> String {
        let loaded = pool.entries.iter().filter(|entry| entry.is_loaded());
        loaded.map(|entry| entry.listed.name.as_str()).collect()
    }

    #[test]
    fn what_is_on_a_gpu_takes_nothing_of_the_budget() {
        let pool = pool(1, [(5, 0), (5, 0), (5, 0), (9, 1)]);
        pool.preload().unwrap();
        assert_eq!((loaded(&pool), pool.used()), ("abd".into(), 0));
    }

    #[test]
    fn an_idle_model_gives_up_its_gpu_though_the_budget_has_room() {
        let pool = pool(1000, [(9, 1), (4, 0), (4, 0), (6, 0)]);
        for name in ["a", "b", "c", "d"] {
            lease(&pool, name);
        }
        assert_eq!((loaded(&pool), pool.used()), ("acd".into(), 0));
    }

    #[test]
    fn beside_a_busy_model_the_rest_counts_against_the_budget() {
        let pool = pool(8, [(7, 0), (7, 0), (6, 0), (0, 0)]);
        let _busy = lease(&pool, "a");
        lease(&pool, "b");
        assert_eq!((loaded(&pool), pool.used()), ("ab".into(), 4));
        lease(&pool, "c");
        assert_eq!((loaded(&pool), pool.used()), ("ac".into(), 3));
    }
}
