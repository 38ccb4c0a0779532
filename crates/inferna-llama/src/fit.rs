//! Fits a model's layers to the memory of GPUs. Nothing here asks a device or the engine.

use inferna_core::LoadOptions;

use crate::{Buffers, Header};

/// What the tensors of a mixture's routed experts have in their names.
pub(crate) const EXPERTS: &str = "exps";

/// What one layer takes, in bytes.
#[derive(Debug, Clone, Copy, Default, PartialEq, Eq)]
struct Layer {
    /// Attention, a dense feed-forward network, and its part of the KV cache.
    dense: u64,
    /// The routed experts, of which a token reads only a few.
    experts: u64,
}

/// What a model would take on GPUs.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Footprint {
    /// The blocks in order, and then the output layer. The input layer stays on the CPU.
    layers: Vec<Layer>,
    /// Work space, which each GPU needs for itself.
    compute: u64,
    /// The experts of this many blocks, from the first, are to stay on the CPU in any case.
    cpu_moe: usize,
}

/// The last layers of a model, divided among GPUs in order.
#[derive(Debug, Clone, Default, PartialEq, Eq)]
pub struct Fit {
    /// The number of layers on each GPU.
    pub layers: Vec<usize>,
    /// The blocks among them whose experts are on the CPU.
    pub cpu_experts: Vec<usize>,
    /// What it takes on each GPU.
    pub bytes: Vec<u64>,
}

impl Fit {
    /// As the option of that name.
    pub fn n_gpu_layers(&self) -> usize {
        self.layers.iter().sum()
    }
}

/// The number of blocks, from the first, whose experts the options keep on the CPU.
pub(crate) fn cpu_moe(options: &LoadOptions) -> usize {
    match options.effective().cpu_moe {
        true => usize::MAX,
        false => options.effective().n_cpu_moe,
    }
}

/// The block that a tensor belongs to.
pub(crate) fn block_of(tensor: &str) -> Option<usize> {
    tensor.strip_prefix("blk.")?.split('.').next()?.parse().ok()
}

impl Footprint {
    /// For a model that llama.cpp has laid out these buffers for, and so has accepted.
    pub fn new(header: &Header, buffers: Buffers, options: &LoadOptions) -> Self {
        let blocks = header.block_count();
        let block = Layer {
            dense: buffers.cache.div_ceil(blocks.max(1) as u64),
            experts: 0,
        };
        let mut layers = vec![block; blocks];
        layers.push(Layer::default());
        // An output layer that shares the input's weights takes a copy of them.
        let is_tied = !header.has_tensor("output.weight");
        for (_, tensor) in &header.tensors {
            let name = tensor.name.as_str();
            match block_of(name).filter(|&index| index < blocks) {
                Some(index) if name.contains(EXPERTS) => layers[index].experts += tensor.size,
                Some(index) => layers[index].dense += tensor.size,
                None if name.starts_with("output") || (is_tied && name == "token_embd.weight") => {
                    layers[blocks].dense += tensor.size;
                }
                None => {}
            }
        }
        Self {
            layers,
            compute: buffers.compute,
            cpu_moe: cpu_moe(options),
        }
    }

    /// The blocks and the output layer.
    pub fn n_layers(&self) -> usize {
        self.layers.len()
    }

    /// The work space.
    pub fn compute(&self) -> u64 {
        self.compute
    }

    /// The most layers that fit in `rooms`, and then the most experts. A token reads all of a
    /// layer's dense weights but few of its experts, so experts are the first to go to the CPU.
    /// With `shares`, the layers are divided in that proportion.
    pub fn fit(&self, rooms: &[u64], shares: Option<&[f32]>) -> Fit {
        let spilled = |fit: &Fit| -> u64 {
            let blocks = fit.cpu_experts.iter();
            blocks.map(|&block| self.layers[block].experts).sum()
        };
        let best = |count| {
            let by_room = Vec::from_iter(rooms.iter().map(|&room| room as f32));
            let mut divisions = vec![divide(count, shares.unwrap_or(&by_room))];
            if shares.is_none() && rooms.len() > 1 {
                let spills = (0..=self.n_layers()).filter(|&n| n == 0 || self.experts(n - 1) > 0);
                let mut packed = spills.filter_map(|spill| self.pack(count, spill, rooms));
                divisions.extend(packed.next());
            }
            let fits = divisions.into_iter();
            fits.filter_map(|layers| self.place(layers, rooms, true))
                .min_by_key(spilled)
        };
        let most = (1..=self.n_layers()).rev().find_map(best);
        most.unwrap_or_default()
    }

    /// As `fit` for one GPU, where no more experts may go to the CPU than the options say.
    pub fn fit_whole_layers(&self, room: u64) -> Fit {
        let mut counts = (1..=self.n_layers()).rev();
        let most = counts.find_map(|count| self.place(vec![count], &[room], false));
        most.unwrap_or_default()
    }

    /// The bytes of a block's experts that a GPU may be given.
    fn experts(&self, block: usize) -> u64 {
        match block < self.cpu_moe {
            true => 0,
            false => self.layers[block].experts,
        }
    }

    /// For a large batch, the first GPU borrows one block's experts at a time from the CPU.
    fn staging(&self) -> u64 {
        let experts = self.layers.iter().map(|layer| layer.experts);
        experts.max().unwrap_or(0)
    }

    /// Fills each GPU in turn from the last, with no experts for the first `spill` blocks.
    fn pack(&self, count: usize, spill: usize, rooms: &[u64]) -> Option<Vec<usize>> {
        let size = |i: usize| self.layers[i].dense + if i < spill { 0 } else { self.experts(i) };
        let mut waiting = (self.n_layers() - count..self.n_layers()).rev().peekable();
        let mut layers = vec![0; rooms.len()];
        for (gpu, room) in rooms.iter().enumerate().rev() {
            let stages = gpu == 0 && spill.max(self.cpu_moe) > 0;
            let mut used = self.compute + if stages { self.staging() } else { 0 };
            while let Some(index) = waiting.next_if(|&index| used + size(index) <= *room) {
                used += size(index);
                layers[gpu] += 1;
            }
        }
        waiting.next().is_none().then_some(layers)
    }

    /// Gives each GPU its number of layers. If it `spills`, a GPU that they do not fit gives up the
    /// experts of its first blocks.
    fn place(&self, layers: Vec<usize>, rooms: &[u64], spills: bool) -> Option<Fit> {
        let mut fit = Fit {
            bytes: vec![0; rooms.len()],
            layers,
            ..Fit::default()
        };
        let mut end = self.n_layers();
        // The first GPU comes last, when it is known whether any experts are on the CPU.
        for gpu in (0..rooms.len()).rev() {
            let own = end - fit.layers[gpu]..end;
            end = own.start;
            if own.is_empty() && gpu > 0 {
                continue;
            }
            let sizes = own.clone().map(|i| self.layers[i].dense + self.experts(i));
            let mut used = self.compute + sizes.sum::<u64>();
            let mut mixtures = own.filter(|&i| self.layers[i].experts > 0).peekable();
            while let Some(block) = mixtures.next_if(|&block| block < self.cpu_moe) {
                fit.cpu_experts.push(block);
            }
            loop {
                let stages = gpu == 0 && !fit.cpu_experts.is_empty();
                fit.bytes[gpu] = used + if stages { self.staging() } else { 0 };
                if fit.bytes[gpu] <= rooms[gpu] {
                    break;
                }
                let block = mixtures.next().filter(|_| spills)?;
                used -= self.experts(block);
                fit.cpu_experts.push(block);
            }
        }
        fit.cpu_experts.sort_unstable();
        (fit.n_gpu_layers() > 0).then_some(fit)
    }
}

/// Divides layers by shares as llama.cpp does: each goes to the GPU in whose share it starts.
fn divide(count: usize, shares: &[f32]) -> Vec<usize> {
    let all: f32 = shares.iter().sum();
    let (mut so_far, mut given) = (0.0, 0);
    let take = |share| {
        so_far += share;
        let below = |&layer: &usize| (layer as f32 / count as f32) < so_far / all;
        let own = (given..count).take_while(below).count();
        given += own;
        own
    };
    shares.iter().map(take).collect()
}

#[cfg(test)]
pub(crate) mod tests {
    use proptest::prelude::*;
    use proptest::test_runner::RngSeed;

    use super::*;

    pub fn model(blocks: usize, dense: u64, experts: u64, compute: u64) -> Footprint {
        let mut layers = vec![Layer { dense, experts }; blocks];
        layers.push(Layer { dense, experts: 0 });
        Footprint {
            layers,
            compute,
            cpu_moe: 0,
        }
    }

    #[test]
    fn a_dense_model_loses_its_first_layers() {
        let fit = |room| model(9, 100, 0, 50).fit(&[room], None);
        assert_eq!(fit(1050).layers, [10]);
        assert_eq!(fit(1049).layers, [9]);
        assert_eq!(fit(1049).bytes, [950]);
        assert_eq!(fit(149), Fit::default());
    }

    /// Qwen3-30B-A3B at four bits, in MiB, on a card of 8 GB.
    #[test]
    fn a_mixture_keeps_attention_and_loses_experts() {
        let mixture = model(48, 20, 350, 300);
        let fit = mixture.fit(&[7000], None);
        assert_eq!(fit.layers, [49]);
        assert_eq!(fit.cpu_experts, Vec::from_iter(0..33));
        assert_eq!(fit.bytes, [49 * 20 + 15 * 350 + 300 + 350]);
        assert_eq!(mixture.fit_whole_layers(7000).layers, [19]);

        let small = mixture.fit(&[1000], None);
        assert_eq!(small.layers, [17]);
        assert_eq!(small.cpu_experts, Vec::from_iter(32..48));
    }

    #[test]
    fn experts_that_the_options_keep_on_the_cpu_take_no_room() {
        let mixture = |cpu_moe| Footprint {
            cpu_moe,
            ..model(4, 10, 100, 0)
        };
        assert_eq!(mixture(2).fit(&[9999], None).cpu_experts, [0, 1]);
        assert_eq!(mixture(usize::MAX).fit_whole_layers(150).layers, [5]);
    }

    #[test]
    fn each_gpu_is_fitted_for_itself() {
        let dense = model(9, 100, 0, 50);
        assert_eq!(dense.fit(&[6000, 4000], None).layers, [6, 4]);
        // Together they have room for ten layers, but each has a remainder and a work space.
        assert_eq!(dense.fit(&[540, 540], None).layers, [4, 4]);
        assert_eq!(dense.fit(&[160, 950], None).layers, [1, 9]);
        let halves = dense.fit(&[250, 9000], Some(&[1.0, 1.0]));
        assert_eq!(halves.layers, [2, 2]);

        let mixture = model(7, 10, 100, 0);
        let fit = mixture.fit(&[9000, 240], Some(&[1.0, 1.0]));
        assert_eq!((fit.layers, fit.cpu_experts), (vec![4, 4], vec![4]));
    }

    proptest! {
        #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

        #[test]
        fn a_fit_is_within_each_room_and_llama_cpp_divides_it_alike(
            sizes in prop::collection::vec((1..60u64, prop_oneof![Just(0), 0..300u64]), 1..40),
            rooms in prop::collection::vec(0..3000u64, 1..5),
            compute in 0..200u64,
            cpu_moe in 0..3usize,
        ) {
            let layers = Vec::from_iter(sizes.iter().map(|&(dense, experts)| Layer { dense, experts }));
            let footprint = Footprint { layers: layers.clone(), compute, cpu_moe };
            let fit = footprint.fit(&rooms, None);
            let mut next = layers.len() - fit.n_gpu_layers();
            for (&count, &room) in fit.layers.iter().zip(&rooms).filter(|(count, _)| **count > 0) {
                let size = |i: usize| layers[i].dense + layers[i].experts * u64::from(!fit.cpu_experts.contains(&i));
                prop_assert!(compute + (next..next + count).map(size).sum::<u64>() <= room);
                next += count;
            }
            let shares = Vec::from_iter(fit.layers.iter().map(|&count| count as f32));
            prop_assert_eq!(divide(fit.n_gpu_layers(), &shares), fit.layers.clone());
            prop_assert!(fit.n_gpu_layers() >= footprint.fit(&rooms[..1], None).n_gpu_layers());
        }
    }
}
