//! What a model wants of the GPUs' memory, and how much of it is free.

use inferna::Device;
use inferna::diagnostics::{GPU_RESERVE, Placement};

/// Asks a GPU for its free bytes. Its driver also knows of image workers and of other programs.
pub(crate) type Gauge = Box<dyn Fn(&Device) -> u64 + Send + Sync>;

/// The GPUs that a model may use, and the bytes that it would like to have on them.
#[derive(Default)]
pub(crate) struct GpuDemand {
    pub gpus: Vec<Device>,
    pub bytes: u64,
}

impl GpuDemand {
    /// For a model that goes whole on the first of these.
    pub fn on_first(gpus: impl IntoIterator<Item = Device>, bytes: u64) -> Self {
        let gpus = gpus.into_iter().take(1).collect();
        Self { gpus, bytes }
    }

    pub fn competes_with(&self, other: &Self) -> bool {
        let [one, other] = [self, other].map(|demand| Placement::on(&demand.gpus, false));
        one.shares_a_gpu(&other)
    }

    pub fn is_met(&self, free: &Gauge) -> bool {
        self.gpus.is_empty() || self.bytes <= room(self.gpus.iter(), free)
    }

    /// The room on those of its GPUs whose memory is apart from the host's.
    pub fn own_room(&self, free: &Gauge) -> u64 {
        room(self.gpus.iter().filter(|gpu| gpu.has_own_memory()), free)
    }
}

fn room<'a>(gpus: impl Iterator<Item = &'a Device>, free: &Gauge) -> u64 {
    gpus.map(|gpu| free(gpu).saturating_sub(GPU_RESERVE)).sum()
}
