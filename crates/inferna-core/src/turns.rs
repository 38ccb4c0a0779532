//! One CPU budget for every model in the process.
//!
//! ggml's threads spin at their barriers, so two models that compute at once both crawl.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use parking_lot::{FairMutex, FairMutexGuard};

/// Holds how long the last step took, whoever ran it.
static CPU: FairMutex<Duration> = FairMutex::new(Duration::ZERO);

static WAITING: AtomicUsize = AtomicUsize::new(0);

/// The right to compute.
pub(crate) struct Turn {
    last_step: FairMutexGuard<'static, Duration>,
    ends: Instant,
}

impl Turn {
    /// Waits for the CPU. The turn lasts as long as the step before it did, so a model with
    /// quick steps gets as much time as one with slow steps.
    pub fn take() -> Self {
        WAITING.fetch_add(1, Ordering::Relaxed);
        let last_step = CPU.lock();
        WAITING.fetch_sub(1, Ordering::Relaxed);
        let ends = Instant::now() + *last_step;
        Self { last_step, ends }
    }

    /// Runs a step, and gives the turn back if its time is up.
    pub fn run<T>(mut self, step: impl FnOnce() -> T) -> (T, Option<Self>) {
        let started = Instant::now();
        let result = step();
        *self.last_step = started.elapsed();
        (result, (Instant::now() < self.ends).then_some(self))
    }
}

/// Computes while no other model in the process does. An engine's step must not call this.
pub fn in_turn<T>(step: impl FnOnce() -> T) -> T {
    Turn::take().run(step).0
}

/// Whether another model is waiting for its turn.
pub fn cpu_is_wanted() -> bool {
    WAITING.load(Ordering::Relaxed) > 0
}
