//! A LoRA adapter, loaded for one model.

use std::ffi::c_char;
use std::path::Path;
use std::ptr::NonNull;
use std::sync::Arc;

use inferna_core::{Error, Result};
use inferna_runtime::c_path;
use llama_cpp_sys_2 as sys;

use crate::{Header, Model};

unsafe extern "C" {
    fn inferna_load_adapter(
        model: *mut sys::llama_model,
        path: *const c_char,
    ) -> *mut sys::llama_adapter_lora;
}

/// Low-rank changes to a model's weights.
pub struct Adapter {
    pub(crate) raw: NonNull<sys::llama_adapter_lora>,
    model: Arc<Model>,
    /// Tells its weights from any others.
    pub fingerprint: String,
}

// SAFETY: llama.cpp does not change an adapter once it is loaded.
unsafe impl Send for Adapter {}
// SAFETY: as above.
unsafe impl Sync for Adapter {}

impl Adapter {
    /// Loads a GGUF adapter. The model may be in use.
    pub fn load(model: Arc<Model>, path: &Path) -> Result<Self> {
        let header = Header::read(path)?;
        let refuse = |why: &str| {
            Error::InvalidModel(format!(
                "cannot use {} as an adapter: {why}",
                path.display()
            ))
        };
        if header.text("general.type") != Some("adapter") || header.tensors.is_empty() {
            return Err(refuse("it holds no LoRA weights"));
        }
        if header
            .metadata
            .contains_key("adapter.alora.invocation_tokens")
        {
            return Err(refuse(
                "it is an activated LoRA, which applies to only part of a prompt",
            ));
        }
        let fingerprint = header.fingerprint()?;
        let name = c_path(path)?;
        let raw = {
            let _alone = model.adapter_list.write();
            // SAFETY: the model is live, and no context is reading its list of adapters.
            NonNull::new(unsafe { inferna_load_adapter(model.raw(), name.as_ptr()) })
        };
        Ok(Self {
            raw: raw.ok_or_else(|| refuse(&inferna_runtime::take_error()))?,
            model,
            fingerprint,
        })
    }
}

impl Drop for Adapter {
    fn drop(&mut self) {
        // In a fork the lock may be held by a thread that is gone.
        if inferna_core::check_process().is_ok() {
            let _alone = self.model.adapter_list.write();
            // SAFETY: the adapter is ours. A context is given its adapters anew before each step.
            unsafe { sys::llama_adapter_lora_free(self.raw.as_ptr()) }
        }
    }
}
