//! The devices that a model computes on, and their arbiters.

use std::collections::{BTreeMap, BTreeSet};
use std::sync::{Arc, LazyLock};

use inferna_core::{Arbiter, Resources};
use parking_lot::Mutex;

use crate::Device;

static CPU: LazyLock<Arc<Arbiter>> = LazyLock::new(Arc::default);
/// One for each GPU, through whichever back end it is reached.
static GPUS: Mutex<BTreeMap<String, Arc<Arbiter>>> = Mutex::new(BTreeMap::new());

/// The devices that a model computes on.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Placement {
    /// In one order for every model, so that none waits for a GPU that a waiting one holds.
    gpus: BTreeSet<String>,
    /// Without it, the little that is left to the CPU runs on the caller's thread.
    pub(crate) cpu: bool,
}

impl Placement {
    /// The CPU alone.
    pub const CPU: Self = Self {
        gpus: BTreeSet::new(),
        cpu: true,
    };

    /// These GPUs, and the CPU if it is wanted or there are none.
    pub fn on<'a>(gpus: impl IntoIterator<Item = &'a Device>, cpu: bool) -> Self {
        let gpus = BTreeSet::from_iter(gpus.into_iter().map(|gpu| gpu.hardware.clone()));
        Self {
            cpu: cpu || gpus.is_empty(),
            gpus,
        }
    }

    /// Whether a GPU is in both.
    pub fn shares_a_gpu(&self, other: &Self) -> bool {
        !self.gpus.is_disjoint(&other.gpus)
    }

    /// Their arbiters. The CPU's is last, so that it is not held idle during a wait for a GPU.
    pub fn resources(&self) -> Resources {
        let mut known = GPUS.lock();
        let arbiter = |gpu: &String| known.entry(gpu.clone()).or_default().clone();
        let gpus = self.gpus.iter().map(arbiter);
        Resources::new(gpus.chain(self.cpu.then(|| CPU.clone())))
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_gpu_has_one_arbiter_through_any_back_end() {
        let [cuda, other, mut vulkan] =
            ["CUDA0", "CUDA1", "Vulkan0"].map(|name| Device::made_up(name, 0));
        vulkan.hardware = cuda.hardware.clone();
        let resources = |gpu| Placement::on([gpu], false).resources();
        let lease = resources(&cuda).lease();
        assert!(lease.covers(&resources(&vulkan)));
        assert!(!lease.covers(&resources(&other)));
        assert!(!lease.covers(&Placement::on([&cuda], true).resources()));
        assert_eq!(Placement::on([], false), Placement::CPU);
    }
}
