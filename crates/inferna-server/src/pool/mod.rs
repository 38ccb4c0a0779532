//! The models that are loaded: on first use, and until they are idle or their memory is needed.

mod entry;
mod lookup;

use std::pin::pin;
use std::sync::Arc;
use std::time::{Duration, Instant};

use inferna::{Error, Result};
use inferna_protocol::ApiError;
use parking_lot::Mutex;
use tokio::sync::Notify;
use tokio_util::sync::CancellationToken;

pub(crate) use self::entry::{Entry, Lease};
pub(crate) use self::lookup::LATEST;
use crate::blocking::blocking;
use crate::catalog::CatalogEntry;
use crate::discovery::Discovery;
use crate::gpus::Gauge;
use crate::served::{Servable, ServedModel};
use crate::variants::Variants;

/// How long a model waits for the memory of others that are in use.
const ROOM_WAIT: Duration = Duration::from_secs(120);
const TRIM_INTERVAL: Duration = Duration::from_secs(5);

pub(crate) struct Pool {
    entries: Mutex<Vec<Arc<Entry>>>,
    discovery: Option<Mutex<Discovery>>,
    pub variants: Variants,
    /// In bytes of main memory.
    budget: u64,
    free: Gauge,
    /// Held while one model loads, so that two do not count on the same room.
    loading: tokio::sync::Mutex<()>,
    released: Arc<Notify>,
    aborted: CancellationToken,
}

impl Pool {
    pub fn new(
        models: Vec<CatalogEntry>,
        discovery: Option<Discovery>,
        budget: u64,
        free: Gauge,
        aborted: CancellationToken,
    ) -> Self {
        Self {
            entries: Mutex::new(models.into_iter().map(Entry::new).collect()),
            discovery: discovery.map(Mutex::new),
            variants: Variants::default(),
            budget,
            free,
            loading: Default::default(),
            released: Arc::default(),
            aborted,
        }
    }

    /// Loads the models that fit in the budget and on their GPUs, in their order.
    pub fn preload(&self) -> Result<()> {
        for entry in &self.entries() {
            let gpu = &entry.listed.gpu;
            let is_rival =
                |other: &Arc<Entry>| other.is_loaded() && other.listed.gpu.competes_with(gpu);
            if self.has_room(entry)
                && (gpu.is_met(&self.free) || !self.entries().iter().any(is_rival))
            {
                self.load_now(entry)?;
            }
        }
        Ok(())
    }

    fn load_now(&self, entry: &Arc<Entry>) -> Result<Lease<ServedModel>> {
        let room = || entry.listed.gpu.own_room(&self.free);
        let (before, started) = (room(), Instant::now());
        let model = (entry.listed.load)(self.aborted.clone())?;
        entry.set_loaded(model, before.saturating_sub(room()), started.elapsed());
        entry.claim(&self.released).ok_or(Error::Closed)
    }

    /// Whether the budget holds what its GPUs do not. A model that is larger than the whole budget
    /// gets it to itself.
    fn has_room(&self, entry: &Entry) -> bool {
        let CatalogEntry { bytes, gpu, .. } = &entry.listed;
        let bytes = bytes.saturating_sub(gpu.own_room(&self.free).min(gpu.bytes));
        bytes == 0 || self.used() == 0 || self.used() + bytes <= self.budget
    }

    fn used(&self) -> u64 {
        self.entries().iter().map(|entry| entry.bytes()).sum()
    }

    /// The model of this name, among those of `M`'s kind.
    pub async fn lease<M: Servable>(
        self: &Arc<Self>,
        name: Option<&str>,
    ) -> Result<Lease<M>, ApiError> {
        let entry = self.find(Some(M::KIND), name).await?;
        let lease = self.claim(entry).await?.of_kind();
        Ok(lease.ok_or_else(|| Error::Engine("a model is not of its listed kind".into()))?)
    }

    /// Loads a model, and keeps it for `time`. With a time of zero, unloads it once it is idle.
    pub async fn keep(
        self: &Arc<Self>,
        entry: &Arc<Entry>,
        time: Option<Duration>,
    ) -> Result<(), ApiError> {
        if time != Some(Duration::ZERO) {
            self.claim(entry.clone()).await?.keep_alive(time);
        } else if entry.listed.shared {
            return Err(Error::argument(
                "keep_alive",
                "this model belongs to the program around the server, and cannot be unloaded",
            )
            .into());
        } else if entry.idle_since().is_some() {
            entry.unload("a request asked for that").await;
        } else {
            entry.keep_alive(Duration::ZERO);
        }
        Ok(())
    }

    async fn claim(self: &Arc<Self>, entry: Arc<Entry>) -> Result<Lease<ServedModel>, ApiError> {
        match entry.claim(&self.released) {
            Some(lease) => Ok(lease),
            // As a task, so that a load is not lost when the client that began it leaves.
            None => tokio::spawn(self.clone().load(entry))
                .await
                .map_err(|error| Error::Engine(error.to_string()))?,
        }
    }

    async fn load(self: Arc<Self>, entry: Arc<Entry>) -> Result<Lease<ServedModel>, ApiError> {
        // Once a model is loaded, all who wait for it leave the line, wherever they stand in it.
        let (mut line, mut alone) = (pin!(self.loading.lock()), None);
        loop {
            let opened = entry.opened.notified();
            if let Some(lease) = entry.claim(&self.released) {
                return Ok(lease);
            } else if alone.is_some() {
                break;
            }
            tokio::select!(guard = &mut line => alone = Some(guard), () = opened => {});
        }
        let name = &entry.listed.name;
        let room = tokio::time::timeout(ROOM_WAIT, self.make_room(&entry)).await;
        self.entries()
            .iter()
            .for_each(|entry| entry.set_draining(false));
        room.map_err(|_| {
            ApiError::new(
                503,
                format!(
                    "{name} does not fit in the memory budget beside the models that are in use"
                ),
            )
        })?;
        let started = Instant::now();
        let (pool, loading) = (self.clone(), entry.clone());
        let lease = blocking(move || pool.load_now(&loading))
            .await
            .map_err(|error| {
                tracing::error!("cannot load {name}: {error}");
                ApiError::new(503, format!("cannot load {name}: {error}"))
            })?;
        tracing::info!("loaded {name} in {:.1} s", started.elapsed().as_secs_f64());
        entry.opened.notify_waiters();
        Ok(lease)
    }

    fn longest_idle(&self, counts: impl Fn(&Entry) -> bool) -> Option<Arc<Entry>> {
        let entries = self.entries().into_iter();
        entries
            .filter(|entry| entry.idle_since().is_some() && counts(entry))
            .min_by_key(|entry| entry.idle_since())
    }

    /// Models that are in use keep their GPU memory, and what does not fit beside them is left to
    /// the CPU. In main memory, one that is in use finishes its turn and its requests first.
    async fn make_room(&self, entry: &Entry) {
        let gpu = &entry.listed.gpu;
        loop {
            let released = self.released.notified();
            let rival = self.longest_idle(|other| other.listed.gpu.competes_with(gpu));
            if let Some(rival) = rival.filter(|_| !gpu.is_met(&self.free)) {
                rival.unload("another model needs its GPU's memory").await;
                continue;
            }
            let holders = self.entries().into_iter().filter(|other| other.bytes() > 0);
            let next = self.longest_idle(|other| other.bytes() > 0);
            let next = next.or_else(|| holders.min_by_key(|other| other.kept_until()));
            let Some(next) = next.filter(|_| !self.has_room(entry)) else {
                return;
            };
            if Instant::now() < next.kept_until() {
                let _ = tokio::time::timeout_at(next.kept_until().into(), released).await;
            } else if next.idle_since().is_some() {
                next.unload("another model needs its memory").await;
            } else {
                next.set_draining(true);
                released.await;
            }
        }
    }

    /// Unloads what has been idle for its time, and what no longer fits now that contexts have grown.
    pub async fn sweep(&self, idle_timeout: Duration) {
        let expire = async {
            loop {
                let released = self.released.notified();
                let idle = self
                    .entries()
                    .into_iter()
                    .filter(|entry| entry.idle_since().is_some());
                let left = idle.filter_map(|entry| Some((entry.time_left(idle_timeout)?, entry)));
                match left.min_by_key(|(left, _)| *left) {
                    Some((Duration::ZERO, entry)) => entry.unload("it is idle").await,
                    next => drop(
                        tokio::time::timeout(
                            next.map_or(Duration::MAX, |(left, _)| left),
                            released,
                        )
                        .await,
                    ),
                }
            }
        };
        let trim = async {
            loop {
                tokio::time::sleep(TRIM_INTERVAL).await;
                while let Some(entry) = self.longest_idle(|_| true)
                    && self.used() > self.budget.max(entry.bytes())
                {
                    entry.unload("the memory budget is passed").await;
                }
            }
        };
        tokio::join!(expire, trim);
    }
}

#[cfg(test)]
mod tests {
    use std::sync::atomic::{AtomicU64, Ordering::SeqCst};

    use inferna::Device;
    use inferna::diagnostics::GPU_RESERVE;
    use inferna::models::Kind;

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
            let gpu = GpuDemand::on_first([Device::made_up(&format!("CUDA{gpu}"), 0)], bytes);
            CatalogEntry::new(name.into(), Kind::Voice, bytes, gpu, Box::new(load))
        };
        let entries = ('a'..).zip(models).map(entry).collect();
        let free =
            move |gpu: &Device| GPU_RESERVE + rooms[usize::from(gpu.name == "CUDA1")].load(SeqCst);
        Pool::new(
            entries,
            None,
            budget,
            Box::new(free),
            CancellationToken::new(),
        )
        .into()
    }

    fn lease(pool: &Arc<Pool>, name: &str) -> Lease<Arc<dyn Speak>> {
        let mut runtime = tokio::runtime::Builder::new_current_thread();
        let runtime = runtime.enable_time().build().unwrap();
        runtime.block_on(pool.lease(Some(name))).ok().unwrap()
    }

    fn loaded(pool: &Pool) -> String {
        let loaded = pool.entries().into_iter().filter(|entry| entry.is_loaded());
        loaded.map(|entry| entry.listed.name.clone()).collect()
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
