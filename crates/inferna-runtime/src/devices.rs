//! The devices that ggml can compute on, their arbiters, and the options that name them.

use std::sync::{Arc, LazyLock};

use inferna_core::{Arbiter, Error, LoadOptions, Resources, Result, SplitMode};
use llama_cpp_sys_2 as sys;

use crate::{enter, owned};

static CPU: LazyLock<Arc<Arbiter>> = LazyLock::new(Arc::default);
/// One for each of ggml's devices, by its index.
static GPUS: LazyLock<Vec<Arc<Arbiter>>> = LazyLock::new(|| {
    // SAFETY: a placement has a GPU only once ggml has started.
    let count = unsafe { sys::ggml_backend_dev_count() };
    (0..count).map(|_| Arc::default()).collect()
});

/// The devices that a model computes on.
#[derive(Debug, Clone, PartialEq, Eq)]
pub struct Placement {
    /// Indices among ggml's devices, in rising order.
    gpus: Vec<usize>,
    /// Without it, the little that is left to the CPU runs on the caller's thread.
    pub(crate) cpu: bool,
}

impl Placement {
    /// The CPU alone.
    pub const CPU: Self = Self {
        gpus: Vec::new(),
        cpu: true,
    };

    /// The CPU, and the GPU that whisper.cpp and stable-diffusion.cpp choose, if there is one.
    pub fn with_first_gpu() -> Result<Self> {
        let first = devices()?.iter().position(|device| device.gpu);
        Ok(Self {
            gpus: first.into_iter().collect(),
            cpu: true,
        })
    }

    /// Takes the names of the GPUs. One that ggml does not list stands for all of them, as the
    /// device of a tensor split does.
    pub fn on(gpu_names: &[String], cpu: bool) -> Result<Self> {
        Ok(Self::among(&devices()?, gpu_names, cpu))
    }

    fn among(devices: &[Device], gpu_names: &[String], cpu: bool) -> Self {
        let listed = |name: &String| devices.iter().any(|device| device.name == *name);
        let all = !gpu_names.iter().all(listed);
        let used = |device: &Device| device.gpu && (all || gpu_names.contains(&device.name));
        let gpus: Vec<_> = (0..devices.len()).filter(|&i| used(&devices[i])).collect();
        Self {
            cpu: cpu || gpus.is_empty(),
            gpus,
        }
    }

    /// Their arbiters. The CPU's is last, so that it is not held idle during a wait for a GPU.
    pub fn resources(&self) -> Resources {
        let gpus = self.gpus.iter().map(|&index| GPUS[index].clone());
        Resources::new(gpus.chain(self.cpu.then(|| CPU.clone())))
    }
}

/// A CPU or GPU that this build can use.
#[derive(Debug, Clone, serde::Serialize)]
#[non_exhaustive]
pub struct Device {
    /// ggml's name for it, such as `CPU` or `CUDA0`.
    pub name: String,
    /// The maker's name for it.
    pub description: String,
    /// `cpu`, or the Cargo feature that reaches it.
    pub backend: String,
    /// Whether it is a GPU.
    pub gpu: bool,
    /// Its memory in bytes.
    pub memory: usize,
    /// The bytes of that which are free.
    pub free_memory: usize,
    #[serde(skip)]
    integrated: bool,
    #[serde(skip)]
    splits_rows: bool,
}

/// Every device, in the order that `main_gpu` and `tensor_split` count GPUs.
pub fn devices() -> Result<Vec<Device>> {
    enter()?;
    // SAFETY: indices are below the count, and devices and their strings live for ever.
    let describe = |index| unsafe {
        let device = sys::ggml_backend_dev_get(index);
        let (mut free, mut memory) = (0, 0);
        sys::ggml_backend_dev_memory(device, &mut free, &mut memory);
        let registry = sys::ggml_backend_dev_backend_reg(device);
        let kind = sys::ggml_backend_dev_type(device);
        let row_split = sys::ggml_backend_reg_get_proc_address(
            registry,
            c"ggml_backend_split_buffer_type".as_ptr(),
        );
        Device {
            name: owned(sys::ggml_backend_dev_name(device)),
            description: owned(sys::ggml_backend_dev_description(device))
                .trim()
                .to_owned(),
            backend: inferna_backends::of_registry(&owned(sys::ggml_backend_reg_name(registry))),
            gpu: matches!(
                kind,
                sys::GGML_BACKEND_DEVICE_TYPE_GPU | sys::GGML_BACKEND_DEVICE_TYPE_IGPU
            ),
            memory,
            free_memory: free,
            integrated: kind == sys::GGML_BACKEND_DEVICE_TYPE_IGPU,
            splits_rows: !row_split.is_null(),
        }
    };
    // SAFETY: llama.cpp has started.
    Ok((0..unsafe { sys::ggml_backend_dev_count() })
        .map(describe)
        .collect())
}

fn gpus() -> Result<Vec<Device>> {
    Ok(devices()?.into_iter().filter(|device| device.gpu).collect())
}

/// Refuses options that name a GPU, or a way to split, that is not there. Returns the number of GPUs.
pub fn check_devices(options: &LoadOptions) -> Result<usize> {
    let gpus = gpus()?;
    check(options, &gpus).map(|()| gpus.len())
}

/// Warns if this build is for a GPU and finds none.
pub fn expect_gpu() -> Result<()> {
    if let Some(warning) = inferna_backends::no_gpu(&inferna_backends::built())
        && gpus()?.is_empty()
    {
        tracing::warn!(target: inferna_backends::LOG_TARGET, "{warning}");
    }
    Ok(())
}

/// The bytes that a model may take on the GPUs, leaving `reserve` on each. `None` without a GPU.
pub fn gpu_room(options: &LoadOptions, reserve: u64) -> Result<Option<u64>> {
    Ok(room(options, reserve, gpus()?))
}

fn room(options: &LoadOptions, reserve: u64, mut gpus: Vec<Device>) -> Option<u64> {
    // llama.cpp passes over integrated GPUs where there is another.
    if gpus.iter().any(|gpu| !gpu.integrated) {
        gpus.retain(|gpu| !gpu.integrated);
    }
    let mut free = gpus
        .iter()
        .map(|gpu| (gpu.free_memory as u64).saturating_sub(reserve));
    match (options.split_mode, &options.tensor_split) {
        (Some(SplitMode::None), _) => free.nth(options.effective().main_gpu),
        (_, Some(shares)) => {
            let all: f64 = shares.iter().copied().map(f64::from).sum();
            let used = free.zip(shares).filter(|(_, share)| **share > 0.0);
            used.map(|(free, &share)| (free as f64 * all / f64::from(share)) as u64)
                .min()
        }
        _ => free.reduce(|a, b| a + b),
    }
}

fn check(options: &LoadOptions, gpus: &[Device]) -> Result<()> {
    let found = format!("this build sees {} GPUs", gpus.len());
    if let Some(index) = options.main_gpu.filter(|&i| i >= gpus.len().max(1)) {
        return Err(Error::argument(
            "main_gpu",
            format!("names GPU {index}, but {found}"),
        ));
    }
    let shares = options.tensor_split.as_deref().unwrap_or_default();
    if let Some(last) = shares
        .iter()
        .rposition(|&s| s > 0.0)
        .filter(|&i| i >= gpus.len())
    {
        return Err(Error::argument(
            "tensor_split",
            format!("names GPU {last}, but {found}"),
        ));
    }
    let reason = match options.split_mode {
        Some(mode @ (SplitMode::Row | SplitMode::Tensor)) if gpus.is_empty() => {
            format!(
                "{} divides a model among GPUs, but {found}",
                usize::from(mode)
            )
        }
        Some(SplitMode::Row) if !gpus.iter().all(|gpu| gpu.splits_rows) => {
            "this back end has no row split (2); use 3 for tensor parallelism".to_owned()
        }
        _ => return Ok(()),
    };
    Err(Error::argument("split_mode", reason))
}

#[cfg(test)]
mod tests {
    use super::*;

    fn gpu(free_memory: usize, integrated: bool) -> Device {
        Device {
            name: "GPU".into(),
            description: String::new(),
            backend: "vulkan".into(),
            gpu: true,
            memory: free_memory,
            free_memory,
            integrated,
            splits_rows: false,
        }
    }

    #[test]
    fn a_model_takes_only_the_devices_that_it_computes_on() {
        let devices = ["GPU0", "GPU1"].map(|name| Device {
            name: name.into(),
            ..gpu(0, false)
        });
        let place = |names: &[&str], cpu| {
            let names: Vec<_> = names.iter().map(|&name| name.into()).collect();
            let placement = Placement::among(&devices, &names, cpu);
            (placement.gpus, placement.cpu)
        };
        assert_eq!(place(&["GPU1"], false), (vec![1], false));
        assert_eq!(place(&["GPU1", "GPU0"], true), (vec![0, 1], true));
        assert_eq!(place(&["Meta(GPU0,GPU1)"], false), (vec![0, 1], false));
        assert_eq!(place(&[], false), (vec![], true));
    }

    #[test]
    fn room_follows_the_split() {
        let gpus = vec![gpu(110, false), gpu(310, false), gpu(900, true)];
        let room_for = |options| room(&options, 10, gpus.clone());
        let options = LoadOptions::new;
        assert_eq!(room_for(options()), Some(400));
        assert_eq!(
            room_for(options().split_mode(SplitMode::None).main_gpu(1)),
            Some(300)
        );
        assert_eq!(room_for(options().tensor_split(vec![1.0, 1.0])), Some(200));
        assert_eq!(room_for(options().tensor_split(vec![0.0, 1.0])), Some(300));
        assert_eq!(room(&options(), 10, vec![gpu(900, true)]), Some(890));
        assert_eq!(room(&options(), 10, Vec::new()), None);
    }

    #[test]
    fn options_are_checked_against_the_gpus_present() {
        let two = [gpu(0, false), gpu(0, false)];
        let refusal = |options| check(&options, &two).err().map(|e| e.to_string());
        let options = LoadOptions::new;
        assert_eq!(
            refusal(options().main_gpu(1).tensor_split(vec![1.0, 2.0, 0.0])),
            None
        );
        assert_eq!(refusal(options().split_mode(SplitMode::Tensor)), None);
        assert!(
            refusal(options().main_gpu(2))
                .unwrap()
                .starts_with("main_gpu")
        );
        assert!(
            refusal(options().tensor_split(vec![1.0; 3]))
                .unwrap()
                .contains("GPU 2")
        );
        assert!(
            refusal(options().split_mode(SplitMode::Row))
                .unwrap()
                .contains("use 3")
        );
    }
}
