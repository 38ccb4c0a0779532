//! Facts about a model, and about this build on this machine.

use std::path::{Path, PathBuf};

use inferna_chat::ChatFormat;
use inferna_core::Result;
use inferna_llama::{FileType, Header, TEMPLATE_KEY};
use inferna_runtime::Device;
use serde::Serialize;
use serde_json::{Map, Value};

use crate::template::{TOOL_USE_KEY, format_of};

/// What a GGUF file says about its model.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct ModelInfo {
    /// The file, or the first of its shards.
    #[serde(skip)]
    pub path: PathBuf,
    /// llama.cpp's name for the architecture.
    pub architecture: String,
    /// The number of weights.
    pub parameters: u64,
    /// The size of its files in bytes.
    pub size: u64,
    /// Its format, such as `Q8_0`, if that is one that inferna can also write.
    pub file_type: Option<&'static str>,
    /// The longest sequence that it was trained on.
    pub context_length: Option<u64>,
    /// The source of its own chat template.
    pub chat_template: Option<String>,
    /// Every key in the file. An array is given as `{"length": n}`.
    pub metadata: Map<String, Value>,
}

/// How a model writes calls and reasoning.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct ChatFormats {
    /// An example of a call, or `generic` if the model is taught a format. `None` without a template.
    pub tool_format: Option<String>,
    /// The markup around reasoning, such as `<think>...</think>`, if the template knows any.
    pub reasoning_format: Option<String>,
}

impl ChatFormats {
    pub(crate) fn new(usual: Option<&ChatFormat>, tool_use: Option<&ChatFormat>) -> Self {
        let mut both = usual.into_iter().chain(tool_use);
        let reasoning = both.find_map(ChatFormat::reasoning_format);
        let calls = tool_use.or(usual).map(ChatFormat::call_format);
        Self {
            tool_format: calls.map(|example| example.unwrap_or("generic".into())),
            reasoning_format: reasoning.map(|(open, close)| format!("{open}...{close}")),
        }
    }
}

impl ModelInfo {
    /// Reads the header of a GGUF file. [`models::resolve`](crate::models::resolve) finds one by name.
    pub fn read(path: impl AsRef<Path>) -> Result<Self> {
        Header::read(path.as_ref()).map(Self::new)
    }

    /// Has its chat template write calls and reasoning, to find their formats.
    pub fn formats(&self) -> ChatFormats {
        let read = |key| format_of(self.metadata.get(key)?.as_str()?).ok();
        ChatFormats::new(read(TEMPLATE_KEY).as_ref(), read(TOOL_USE_KEY).as_ref())
    }

    #[doc(hidden)]
    pub fn fingerprint(path: &Path) -> Result<String> {
        Header::read(path)?.fingerprint()
    }

    pub(crate) fn new(header: Header) -> Self {
        let file_type = header
            .metadata
            .get("general.file_type")
            .and_then(Value::as_u64);
        Self {
            architecture: header.architecture().to_owned(),
            file_type: file_type.and_then(FileType::from_id).map(FileType::name),
            context_length: header.property("context_length").and_then(Value::as_u64),
            chat_template: header.text(TEMPLATE_KEY).map(Into::into),
            parameters: header.parameters,
            size: header.bytes,
            path: header.path,
            metadata: header.metadata,
        }
    }
}

/// What was built, and what it finds on this machine.
#[derive(Debug, Clone, Serialize)]
#[non_exhaustive]
pub struct SystemInfo {
    /// inferna's version.
    pub version: &'static str,
    /// llama.cpp's version.
    pub llama_cpp: String,
    /// whisper.cpp's version, if this build has it.
    pub whisper_cpp: Option<&'static str>,
    /// ggml's version.
    pub ggml: String,
    /// The extensions of the instruction set that this build needs.
    pub cpu_features: Vec<&'static str>,
    /// Whether inferna's CPU kernels are the default on this machine.
    pub kernels: bool,
    /// The default number of threads.
    pub threads: usize,
    /// The GPU back ends that were built, by the names of their Cargo features.
    pub backends: Vec<&'static str>,
    /// The devices that it can compute on.
    pub devices: Vec<Device>,
    /// The folder that models are downloaded to.
    pub cache: String,
    /// The names of the built-in chat templates.
    pub templates: Vec<String>,
}

/// Describes this build. Fails if this CPU cannot run it.
pub fn system_info() -> Result<SystemInfo> {
    let devices = inferna_runtime::devices()?;
    let (llama_cpp, ggml) = inferna_runtime::version();
    Ok(SystemInfo {
        version: env!("CARGO_PKG_VERSION"),
        llama_cpp,
        #[cfg(feature = "whisper")]
        whisper_cpp: Some(inferna_whisper::VERSION),
        #[cfg(not(feature = "whisper"))]
        whisper_cpp: None,
        ggml,
        cpu_features: inferna_runtime::cpu_features(),
        kernels: inferna_runtime::uses_kernels(None)?.is_some(),
        threads: inferna_runtime::default_threads(),
        backends: inferna_backends::built(),
        devices,
        cache: inferna_hub::Settings::from_env()
            .cache
            .display()
            .to_string(),
        templates: inferna_llama::builtin_templates(),
    })
}
