//! Decides which parts of a model go on which GPU.

use std::collections::BTreeSet;

use inferna_core::{LoadOptions, SplitMode};
use inferna_runtime::Device;

use crate::Header;
use crate::fit::{EXPERTS, Fit, Footprint, block_of, cpu_moe};

/// What a GPU's driver takes for itself, or should be left for the display.
pub const GPU_RESERVE: u64 = 512 << 20;

/// How a model is divided among devices.
#[derive(Debug, Clone, Default)]
pub struct Offload {
    /// The GPUs that it uses. The first also takes its projector and its draft model.
    pub gpus: Vec<Device>,
    /// Each one's share of the layers. Without any, llama.cpp goes by free memory.
    pub(crate) shares: Option<Vec<f32>>,
    /// How many of its last layers are on them, if not all.
    pub layers: Option<usize>,
    /// The blocks whose experts stay on the CPU.
    pub cpu_experts: Vec<usize>,
}

impl Offload {
    /// As the options say, whether or not it fits. `gpus` are those that the options count.
    pub fn as_given(mut gpus: Vec<Device>, header: &Header, options: &LoadOptions) -> Self {
        let mut shares = options.tensor_split.clone();
        if options.split_mode == Some(SplitMode::None) {
            gpus = Vec::from_iter(gpus.into_iter().nth(options.effective().main_gpu));
            shares = None;
        } else if let Some(given) = shares.take() {
            let used = gpus.into_iter().zip(given).filter(|pair| pair.1 > 0.0);
            (gpus, *shares.insert(Vec::new())) = used.unzip();
        }
        if gpus.is_empty() {
            return Self::default();
        }
        let names = header.tensors.iter().map(|(_, tensor)| &tensor.name);
        let mixtures = names.filter(|name| name.contains(EXPERTS));
        let blocks = BTreeSet::from_iter(mixtures.filter_map(|name| block_of(name)));
        let layers = options.n_gpu_layers.and_then(|count| count.try_into().ok());
        Self {
            gpus,
            shares,
            layers: layers.filter(|&count| count <= header.block_count()),
            cpu_experts: blocks.range(..cpu_moe(options)).copied().collect(),
        }
    }

    /// As much of the model as fits in the GPUs' free memory, beside what is to be loaded after it.
    pub fn fitted(self, model: &Footprint, mode: SplitMode, others: Companions) -> Self {
        let rooms = |gpus: &[Device]| {
            let room = |(index, gpu): (usize, &Device)| {
                let taken = others.spread + if index == 0 { others.first } else { 0 };
                (gpu.free_memory as u64).saturating_sub(GPU_RESERVE + taken)
            };
            Vec::from_iter(gpus.iter().enumerate().map(room))
        };
        let Self { gpus, shares, .. } = self;
        let (fit, gpus, shares) = if matches!(mode, SplitMode::Row | SplitMode::Tensor) {
            let free = || Vec::from_iter(gpus.iter().map(|gpu| gpu.free_memory as f32));
            let parts = shares.clone().unwrap_or_else(|| match mode {
                SplitMode::Row => free(),
                _ => vec![1.0; gpus.len()],
            });
            let room = pooled(&rooms(&gpus), &parts, model.compute());
            (model.fit(&[room], None), gpus, shares)
        } else {
            // A first GPU that is all but full is passed over, unless it was given a share.
            let skips = 0..if shares.is_some() { 1 } else { gpus.len() };
            let fits =
                skips.map(|skip| (skip, model.fit(&rooms(&gpus[skip..]), shares.as_deref())));
            let loss = |fit: &Fit| (model.n_layers() - fit.n_gpu_layers(), fit.cpu_experts.len());
            let (skip, fit) = fits.min_by_key(|(_, fit)| loss(fit)).unwrap_or_default();
            let counted = gpus.into_iter().skip(skip).zip(&fit.layers).enumerate();
            let used = counted.filter(|(index, (_, count))| *index == 0 || **count > 0);
            let (gpus, shares) = used.map(|(_, (gpu, &count))| (gpu, count as f32)).unzip();
            (fit, gpus, Some(shares))
        };
        match fit.n_gpu_layers() {
            0 => Self::default(),
            count => Self {
                gpus,
                shares,
                layers: (count < model.n_layers()).then_some(count),
                cpu_experts: fit.cpu_experts,
            },
        }
    }

    /// Whether every layer is wholly on a GPU.
    pub fn is_whole(&self) -> bool {
        !self.gpus.is_empty() && self.layers.is_none() && self.cpu_experts.is_empty()
    }

    /// The bytes of a model's weights that it leaves on the CPU.
    pub fn host_bytes(&self, header: &Header) -> u64 {
        let layers = header.block_count().saturating_add(1);
        let first = layers.saturating_sub(self.layers.unwrap_or(layers));
        let stays = |name: &str| match block_of(name) {
            _ if self.gpus.is_empty() => true,
            Some(block) if name.contains(EXPERTS) && self.cpu_experts.contains(&block) => true,
            Some(block) => block < first,
            None => !name.starts_with("output"),
        };
        let tensors = header.tensors.iter().map(|(_, tensor)| tensor);
        tensors.filter(|t| stays(&t.name)).map(|t| t.size).sum()
    }
}

/// The bytes to leave on GPUs for what is loaded after a model.
#[derive(Debug, Clone, Copy, Default)]
pub struct Companions {
    /// On the first: a projector and a draft model.
    pub first: u64,
    /// On any: adapters, which follow their layers.
    pub spread: u64,
}

/// The room of GPUs that each hold a part of every layer, as if they were one.
fn pooled(rooms: &[u64], parts: &[f32], compute: u64) -> u64 {
    let all: f64 = parts.iter().copied().map(f64::from).sum();
    let whole = |(room, &part): (&u64, &f32)| {
        (room.saturating_sub(compute) as f64 * all / f64::from(part)) as u64
    };
    let least = rooms.iter().zip(parts).map(whole).min();
    least.unwrap_or(0).saturating_add(compute)
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::fit::tests::model;
    use crate::{Buffers, TensorInfo};

    fn gpus(rooms: &[u64]) -> Vec<Device> {
        let gpu =
            |(index, room)| Device::made_up(&format!("CUDA{index}"), (room + GPU_RESERVE) as usize);
        rooms.iter().enumerate().map(gpu).collect()
    }

    /// Three blocks, of which the last two have experts, and tied embeddings.
    fn header() -> Header {
        let sizes = [
            ("token_embd.weight", 500),
            ("output_norm.weight", 1),
            ("blk.0.ffn_up.weight", 20),
            ("blk.1.ffn_up_shexp.weight", 20),
            ("blk.1.ffn_up_exps.weight", 100),
            ("blk.2.ffn_gate_inp.weight", 20),
            ("blk.2.ffn_down_exps.weight", 100),
        ];
        let tensor = |(name, size): (&str, u64)| TensorInfo {
            name: name.into(),
            shape: Vec::new(),
            format: String::new(),
            size,
            offset: 0,
        };
        let metadata = json!({"general.architecture": "x", "x.block_count": 3});
        Header {
            path: Default::default(),
            metadata: serde_json::from_value(metadata).unwrap(),
            tensors: sizes.map(|named| (0, tensor(named))).into(),
            parameters: 0,
            bytes: 0,
        }
    }

    fn shown(offload: &Offload) -> String {
        let names = Vec::from_iter(offload.gpus.iter().map(|gpu| gpu.name.as_str()));
        let shares = offload.shares.clone().unwrap_or_default();
        format!("{} {shares:?} {:?}", names.join(","), offload.layers)
    }

    #[test]
    fn options_choose_among_the_gpus() {
        let given = |options| Offload::as_given(gpus(&[0; 3]), &header(), &options);
        let options = LoadOptions::new;
        let alone = options().split_mode(SplitMode::None).main_gpu(1);
        assert_eq!(shown(&given(alone.n_gpu_layers(3))), "CUDA1 [] Some(3)");
        let split = options().tensor_split(vec![1.0, 0.0, 2.0]).n_gpu_layers(4);
        assert_eq!(shown(&given(split)), "CUDA0,CUDA2 [1.0, 2.0] None");
        assert_eq!(given(options().cpu_moe(true)).cpu_experts, [1, 2]);
        assert_eq!(given(options().n_cpu_moe(2)).cpu_experts, [1]);
        assert_eq!(given(options().n_cpu_moe(2)).host_bytes(&header()), 600);
        assert_eq!(given(options().n_gpu_layers(2)).host_bytes(&header()), 640);
    }

    #[test]
    fn a_footprint_counts_tensors_by_their_names() {
        let buffers = Buffers {
            cache: 30,
            compute: 7,
        };
        let fit = Footprint::new(&header(), buffers, &LoadOptions::new()).fit(&[999], None);
        assert_eq!(fit.bytes, [501 + 3 * 30 + 200 + 7]);
    }

    fn fitted(rooms: &[u64], options: LoadOptions, others: Companions) -> String {
        let mode = options.effective().split_mode;
        let given = Offload::as_given(gpus(rooms), &header(), &options);
        shown(&given.fitted(&model(9, 100, 0, 50), mode, others))
    }

    #[test]
    fn room_is_left_for_what_is_loaded_later() {
        let beside = |rooms: &[u64], first, spread| {
            fitted(rooms, LoadOptions::new(), Companions { first, spread })
        };
        assert_eq!(beside(&[1050], 0, 0), "CUDA0 [10.0] None");
        assert_eq!(beside(&[1050], 200, 100), "CUDA0 [7.0] Some(7)");
        assert_eq!(beside(&[1050], 1000, 0), " [] None");
        assert_eq!(beside(&[650, 650], 200, 0), "CUDA0,CUDA1 [4.0, 6.0] None");
        assert_eq!(beside(&[100, 2000], 200, 0), "CUDA1 [10.0] None");
        assert_eq!(beside(&[2000, 0], 0, 0), "CUDA0 [10.0] None");
    }

    #[test]
    fn a_split_by_tensors_is_bound_by_the_fullest_gpu() {
        let options = LoadOptions::new().split_mode(SplitMode::Tensor);
        let fit = |options| fitted(&[350, 9000], options, Companions::default());
        assert_eq!(fit(options.clone()), "CUDA0,CUDA1 [] Some(6)");
        let uneven = options.tensor_split(vec![1.0, 3.0]);
        assert_eq!(fit(uneven), "CUDA0,CUDA1 [1.0, 3.0] None");
    }
}
