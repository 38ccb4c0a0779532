//! The devices that ggml can compute on, and the options that name them.

use inferna_core::{Error, LoadOptions, Result, SplitMode};
use llama_cpp_sys_2 as sys;

use crate::runtime::{enter, owned};

/// A CPU or GPU that this build can use.
#[derive(Debug, Clone, serde::Serialize)]
#[non_exhaustive]
pub struct Device {
    /// ggml's name for it, such as `CPU` or `CUDA0`.
    pub name: String,
    /// The maker's name for it.
    pub description: String,
    /// Whether it is a GPU.
    pub gpu: bool,
    /// Its memory in bytes.
    pub memory: usize,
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
        let row_split = sys::ggml_backend_reg_get_proc_address(
            sys::ggml_backend_dev_backend_reg(device),
            c"ggml_backend_split_buffer_type".as_ptr(),
        );
        Device {
            name: owned(sys::ggml_backend_dev_name(device)),
            description: owned(sys::ggml_backend_dev_description(device))
                .trim()
                .to_owned(),
            gpu: matches!(
                sys::ggml_backend_dev_type(device),
                sys::GGML_BACKEND_DEVICE_TYPE_GPU | sys::GGML_BACKEND_DEVICE_TYPE_IGPU
            ),
            memory,
            splits_rows: !row_split.is_null(),
        }
    };
    // SAFETY: llama.cpp has started.
    Ok((0..unsafe { sys::ggml_backend_dev_count() })
        .map(describe)
        .collect())
}

/// Refuses options that name a GPU, or a way to split, that is not there. Returns the number of GPUs.
pub fn check_devices(options: &LoadOptions) -> Result<usize> {
    let mut gpus = devices()?;
    gpus.retain(|device| device.gpu);
    check(options, &gpus).map(|()| gpus.len())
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

    #[test]
    fn options_are_checked_against_the_gpus_present() {
        let gpu = Device {
            name: "GPU".into(),
            description: String::new(),
            gpu: true,
            memory: 0,
            splits_rows: false,
        };
        let two = [gpu.clone(), gpu];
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
