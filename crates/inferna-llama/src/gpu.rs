//! Settings for a model that is wholly on GPUs with memory of their own, as measured on an H100.

use std::time::Duration;

use inferna_core::GpuCosts;

use crate::{GPU_RESERVE, Model};

/// A long prompt is read faster in steps of this size, which need four times the work space.
const LARGE_BATCH: usize = 2048;
const ROOM_FOR_LARGE_BATCH: usize = 8 << 30;
/// Bytes a second into new pages of RAM, and back.
const COPY_RATE: f64 = 1.5e9;

impl Model {
    /// The free bytes of each GPU with its own memory that it uses, less `spare`.
    pub(crate) fn gpu_rooms(&self, spare: usize) -> Vec<usize> {
        let gpus = self.offload.gpus.iter().filter(|gpu| gpu.has_own_memory());
        Vec::from_iter(gpus.map(|gpu| (gpu.free_now() as usize).saturating_sub(spare)))
    }

    /// The least of those, unless a part of it is elsewhere.
    fn least_gpu_room(&self) -> Option<usize> {
        let rooms = self.gpu_rooms(GPU_RESERVE as usize);
        let is_whole = self.offload.is_whole() && rooms.len() == self.offload.gpus.len();
        rooms.into_iter().min().filter(|_| is_whole)
    }

    /// The default of `n_batch`, where there is room for a larger one.
    pub(crate) fn gpu_batch(&self) -> Option<usize> {
        (self.least_gpu_room()? >= ROOM_FOR_LARGE_BATCH).then_some(LARGE_BATCH)
    }

    pub(crate) fn gpu_costs(&self, bytes_per_cell: usize) -> Option<GpuCosts> {
        let room = self.least_gpu_room()?;
        let weights = self.bytes_per_token().values().sum::<u64>() as usize;
        Some(GpuCosts {
            // Attention reads them at each step, and the KV cache may double to hold them.
            resident_cells: (weights / 3).min(room / 4) / bytes_per_cell,
            copy_per_cell: Duration::from_secs_f64(bytes_per_cell as f64 / COPY_RATE),
            reshape: Duration::from_millis(5),
        })
    }
}
