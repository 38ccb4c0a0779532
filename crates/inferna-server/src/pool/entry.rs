//! One model of the pool, and the leases that keep it loaded.

use std::ops::Deref;
use std::sync::Arc;
use std::time::{Duration, Instant};

use inferna::Llm;
use parking_lot::Mutex;
use tokio::sync::Notify;

use crate::catalog::CatalogEntry;
use crate::served::{Servable, ServedModel};

/// A model that others wait for is kept for this many times as long as it took to load.
const TURN: u32 = 5;
const SHORTEST_TURN: Duration = Duration::from_secs(2);
/// Within its turn, how long an idle model is kept for a client's next request.
const GRACE: Duration = Duration::from_millis(200);

pub(crate) struct Entry {
    pub listed: CatalogEntry,
    state: Mutex<State>,
    /// Tells the requests that wait for it that it can be claimed.
    pub(super) opened: Notify,
}

struct State {
    model: Option<ServedModel>,
    /// What loading it took from GPUs that have their own memory.
    on_gpus: u64,
    users: usize,
    last_used: Instant,
    turn_ends: Instant,
    /// Whether it takes no more requests, since another model waits for its memory.
    draining: bool,
    /// The idle timeout that a request last asked for.
    keep_alive: Option<Duration>,
}

impl Entry {
    pub(super) fn new(listed: CatalogEntry) -> Arc<Self> {
        let state = State {
            model: None,
            on_gpus: 0,
            users: 0,
            last_used: Instant::now(),
            turn_ends: Instant::now(),
            draining: false,
            keep_alive: None,
        };
        Arc::new(Self {
            listed,
            state: state.into(),
            opened: Notify::new(),
        })
    }

    pub fn is_loaded(&self) -> bool {
        self.listed.shared || self.state.lock().model.is_some()
    }

    pub fn llm(&self) -> Option<Llm> {
        Llm::from_served(self.state.lock().model.clone()?)
    }

    pub fn on_gpus(&self) -> u64 {
        self.state.lock().on_gpus
    }

    /// What it takes of main memory.
    pub fn bytes(&self) -> u64 {
        if !self.is_loaded() || self.listed.shared {
            return 0;
        }
        let status = self.llm().and_then(|llm| llm.status().ok());
        let status = status.unwrap_or_default();
        let weights = self.listed.bytes.saturating_sub(self.on_gpus());
        // A layer's KV cache is where its weights are.
        let share = weights as f64 / self.listed.bytes.max(1) as f64;
        weights + (status.context_bytes as f64 * share) as u64 + status.prefix_cache_bytes as u64
    }

    /// When it was last used, if it could be unloaded now.
    pub(super) fn idle_since(&self) -> Option<Instant> {
        let state = self.state.lock();
        (state.model.is_some() && state.users == 0 && !self.listed.shared)
            .then_some(state.last_used)
    }

    /// How long it stays loaded if no request comes. `None` is for ever.
    pub fn time_left(&self, idle_timeout: Duration) -> Option<Duration> {
        let idle = self
            .idle_since()
            .map_or(Duration::ZERO, |since| since.elapsed());
        let default = Some(idle_timeout).filter(|timeout| !timeout.is_zero());
        let timeout = self.state.lock().keep_alive.or(default);
        let timeout = timeout.filter(|&timeout| timeout < Duration::MAX && !self.listed.shared)?;
        Some(timeout.saturating_sub(idle))
    }

    pub(super) fn keep_alive(&self, time: Duration) {
        self.state.lock().keep_alive = Some(time);
    }

    /// From when another model may have its memory. Without turns, clients of two models would
    /// have one loaded for nearly every request.
    pub(super) fn kept_until(&self) -> Instant {
        let turn_ends = self.state.lock().turn_ends;
        self.idle_since()
            .map_or(turn_ends, |since| turn_ends.min(since + GRACE))
    }

    pub(super) fn set_draining(&self, draining: bool) {
        if std::mem::replace(&mut self.state.lock().draining, draining) && !draining {
            self.opened.notify_waiters();
        }
    }

    pub(super) fn set_loaded(&self, model: ServedModel, on_gpus: u64, took: Duration) {
        let mut state = self.state.lock();
        (state.model, state.on_gpus, state.last_used) = (Some(model), on_gpus, Instant::now());
        (state.turn_ends, state.keep_alive) =
            (Instant::now() + SHORTEST_TURN.max(TURN * took), None);
    }

    pub(super) async fn unload(&self, why: &str) {
        let model = self.state.lock().model.take();
        tracing::info!("unloading {}: {why}", self.listed.name);
        // Freeing a model waits for its thread.
        let _ = tokio::task::spawn_blocking(move || drop(model)).await;
    }

    /// `released` is told when the claim ends.
    pub(super) fn claim(self: &Arc<Self>, released: &Arc<Notify>) -> Option<Lease<ServedModel>> {
        let mut state = self.state.lock();
        // An engine that has failed is loaded again.
        let works = |model: &ServedModel| match model {
            ServedModel::Text(llm) => self.listed.shared || llm.status().is_ok(),
            _ => true,
        };
        let model = state
            .model
            .clone()
            .filter(|model| !state.draining && works(model))?;
        state.users += 1;
        let claim = Claim {
            entry: self.clone(),
            released: released.clone(),
        };
        Some(Lease { model, claim })
    }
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
        self.released.notify_waiters();
    }
}

impl Lease<ServedModel> {
    pub(super) fn of_kind<M: Servable>(self) -> Option<Lease<M>> {
        Some(Lease {
            model: M::from_served(self.model)?,
            claim: self.claim,
        })
    }
}

impl<M> Lease<M> {
    pub fn name(&self) -> &str {
        &self.claim.entry.listed.name
    }

    /// Sets the model's idle timeout until it is unloaded.
    pub fn keep_alive(&self, time: Option<Duration>) {
        time.inspect(|&time| self.claim.entry.keep_alive(time));
    }
}

impl<M> Deref for Lease<M> {
    type Target = M;

    fn deref(&self) -> &M {
        &self.model
    }
}
