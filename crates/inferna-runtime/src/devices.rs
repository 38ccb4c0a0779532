//! The devices that ggml can compute on.

use inferna_core::Result;
use llama_cpp_sys_2 as sys;

use crate::{enter, owned};

/// A CPU or GPU that this build can use.
#[derive(Debug, Clone, serde::Serialize)]
#[non_exhaustive]
pub struct Device {
    /// ggml's name for it, such as `CPU` or `CUDA0`, which the option `devices` takes.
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
    /// Its place among ggml's devices.
    #[serde(skip)]
    pub(crate) index: usize,
    /// Its bus address, which is the same through every back end, or else its name.
    #[serde(skip)]
    pub(crate) hardware: String,
    #[serde(skip)]
    pub(crate) integrated: bool,
    #[serde(skip)]
    pub(crate) splits_rows: bool,
}

impl Device {
    /// A GPU that is not there, for tests of what is decided from devices.
    #[doc(hidden)]
    pub fn made_up(name: &str, free_memory: usize) -> Self {
        Self {
            name: name.into(),
            description: String::new(),
            backend: name.trim_end_matches(char::is_numeric).to_lowercase(),
            gpu: true,
            memory: free_memory,
            free_memory,
            index: usize::MAX,
            hardware: name.into(),
            integrated: false,
            splits_rows: false,
        }
    }

    /// Whether its memory is apart from the host's.
    #[doc(hidden)]
    pub fn has_own_memory(&self) -> bool {
        self.gpu && !self.integrated && self.backend != "metal"
    }

    /// Asks it again for its free bytes.
    #[doc(hidden)]
    pub fn free_now(&self) -> u64 {
        Self::describe(self.index).free_memory as u64
    }

    #[doc(hidden)]
    pub fn raw(&self) -> sys::ggml_backend_dev_t {
        // SAFETY: ggml checks the index.
        unsafe { sys::ggml_backend_dev_get(self.index) }
    }

    /// How many of ggml's GPUs come before it, which is how whisper.cpp names one.
    #[doc(hidden)]
    pub fn ordinal(&self) -> usize {
        // SAFETY: the indices are below its own.
        let earlier = (0..self.index).map(|index| unsafe { sys::ggml_backend_dev_get(index) });
        // SAFETY: devices live for ever.
        let kinds = earlier.map(|device| unsafe { sys::ggml_backend_dev_type(device) });
        kinds.filter(|&kind| is_gpu(kind)).count()
    }

    /// Asking a CUDA device for its memory takes some of it, so only those in use are described.
    pub(crate) fn describe(index: usize) -> Self {
        // SAFETY: ggml checks the index, and devices and their strings live for ever.
        unsafe {
            let device = sys::ggml_backend_dev_get(index);
            let mut facts = std::mem::zeroed();
            sys::ggml_backend_dev_get_props(device, &mut facts);
            let registry = sys::ggml_backend_dev_backend_reg(device);
            let row_split = sys::ggml_backend_reg_get_proc_address(
                registry,
                c"ggml_backend_split_buffer_type".as_ptr(),
            );
            let name = owned(facts.name);
            let address = Some(owned(facts.device_id).to_lowercase()).filter(|id| !id.is_empty());
            Self {
                description: owned(facts.description).trim().to_owned(),
                backend: inferna_backends::of_registry(&owned(sys::ggml_backend_reg_name(
                    registry,
                ))),
                gpu: is_gpu(facts.type_),
                memory: facts.memory_total,
                free_memory: facts.memory_free,
                index,
                hardware: address.unwrap_or_else(|| name.clone()),
                integrated: facts.type_ == sys::GGML_BACKEND_DEVICE_TYPE_IGPU,
                splits_rows: !row_split.is_null(),
                name,
            }
        }
    }
}

fn is_gpu(kind: sys::ggml_backend_dev_type) -> bool {
    matches!(
        kind,
        sys::GGML_BACKEND_DEVICE_TYPE_GPU | sys::GGML_BACKEND_DEVICE_TYPE_IGPU
    )
}

/// The name of each device, in ggml's order.
pub(crate) fn names() -> Result<Vec<String>> {
    enter()?;
    // SAFETY: ggml has started, and the indices are below the count.
    Ok(unsafe {
        (0..sys::ggml_backend_dev_count())
            .map(|index| owned(sys::ggml_backend_dev_name(sys::ggml_backend_dev_get(index))))
            .collect()
    })
}

/// Every device. A GPU that two back ends reach is there twice.
pub fn devices() -> Result<Vec<Device>> {
    Ok((0..names()?.len()).map(Device::describe).collect())
}
