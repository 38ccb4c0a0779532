//! Reads a GGUF file's metadata without its weights, and says what a bad file really is.

use std::io::Read;
use std::path::{Path, PathBuf};

use inferna_core::{Error, Result, shards};
use llama_cpp_sys_2 as sys;
use serde_json::{Map, Value, json};

use crate::runtime::{c_path, enter, inferna_read_header, owned};

/// What a GGUF model says about itself.
#[derive(Debug, Clone)]
pub struct Header {
    /// The file, or the first of its shards.
    pub path: PathBuf,
    /// Every key. An array is given as `{"length": n}`.
    pub metadata: Map<String, Value>,
    /// The number of weights, in all shards.
    pub parameters: u64,
    /// The size of all shards.
    pub bytes: u64,
}

impl Header {
    /// Reads a model's header, and checks that all its shards are there and whole.
    pub fn read(path: &Path) -> Result<Self> {
        enter()?;
        let shards = shards(path);
        let mut header = Self::read_one(&shards[0])?;
        for shard in &shards[1..] {
            let part = Self::read_one(shard)?;
            header.parameters += part.parameters;
            header.bytes += part.bytes;
        }
        Ok(header)
    }

    fn read_one(path: &Path) -> Result<Self> {
        let bytes = check_signature(path)?;
        // SAFETY: the path is a C string.
        let file = Parsed(unsafe { inferna_read_header(c_path(path)?.as_ptr()) });
        if file.0.is_null() {
            let reason = crate::log::take_error();
            return Err(invalid(
                path,
                &format!("is truncated or damaged ({reason})"),
            ));
        }
        let (metadata, (parameters, needed)) = (file.metadata(), file.extent());
        // ggml asserts on this while it computes, where an assertion cannot be caught.
        let mut epsilons = metadata.iter().filter(|(key, _)| key.ends_with("_epsilon"));
        if let Some((key, _)) = epsilons.find(|(_, value)| value.as_f64().is_none_or(|x| x < 0.0)) {
            return Err(invalid(
                path,
                &format!("is damaged: {key} is not a positive number"),
            ));
        }
        if bytes < needed {
            let what = format!("is truncated, at {bytes} of {needed} bytes; download it again");
            return Err(invalid(path, &what));
        }
        Ok(Self {
            path: path.to_owned(),
            metadata,
            parameters,
            bytes,
        })
    }

    /// The value of `general.architecture`.
    pub fn architecture(&self) -> &str {
        self.text("general.architecture").unwrap_or_default()
    }

    /// A key's value, if it is a string.
    pub fn text(&self, key: &str) -> Option<&str> {
        self.metadata.get(key)?.as_str()
    }

    /// A key under the architecture's name, such as `context_length`.
    pub fn property(&self, key: &str) -> Option<&Value> {
        self.metadata.get(&format!("{}.{key}", self.architecture()))
    }

    /// Refuses a file that holds something other than a model that generates text.
    pub fn check_generates_text(&self) -> Result<()> {
        let architecture = self.architecture();
        let pools = self.property("pooling_type").and_then(Value::as_u64) > Some(0);
        let bidirectional = self.property("attention.causal") == Some(&json!(false));
        let kind = match architecture {
            _ if self.text("general.type") == Some("adapter") => "a LoRA adapter",
            "clip" => "the projector of a vision or audio model",
            "whisper" => "a Whisper speech model",
            _ if pools || bidirectional || architecture.contains("bert") => "an embedding model",
            "" => "a GGUF file that names no architecture",
            _ => return Ok(()),
        };
        Err(invalid(
            &self.path,
            &format!("is {kind}, which cannot generate text"),
        ))
    }
}

fn invalid(path: &Path, what: &str) -> Error {
    Error::InvalidModel(format!("{} {what}", path.display()))
}

/// Returns the size of a file that starts as GGUF does.
fn check_signature(path: &Path) -> Result<u64> {
    if !path.is_file() {
        return Err(Error::ModelNotFound(format!(
            "no such file: {}",
            path.display()
        )));
    }
    let file = std::fs::File::open(path).map_err(Error::at(path))?;
    let mut start = Vec::new();
    (&file)
        .take(64)
        .read_to_end(&mut start)
        .map_err(Error::at(path))?;
    let what = match &start[..] {
        [b'G', b'G', b'U', b'F', ..] => return Ok(file.metadata().map_err(Error::at(path))?.len()),
        [] => "is empty; download it again",
        [b'l', b'm', b'g', b'g', ..] => "is a whisper.cpp speech model, which cannot generate text",
        [b't', b'j', b'g', b'g', ..] => "is in the old GGML format; get a GGUF file",
        [b'<', ..] => "is a web page, not a model; download the file itself",
        [_, _, _, _, 0, 0, 0, 0, b'{', ..] => "is a safetensors file; give its folder",
        _ if start.starts_with(b"version https://git-lfs") => {
            "is a Git LFS pointer, not the model; run `git lfs pull`"
        }
        _ => "is not a GGUF file",
    };
    Err(invalid(path, what))
}

struct Parsed(*mut sys::gguf_context);

impl Parsed {
    /// The number of weights, and the offset at which the last of them ends.
    fn extent(&self) -> (u64, u64) {
        let (mut parameters, mut end) = (0u64, 0);
        // SAFETY: the context is live, ids are below its count, and a shape has four entries.
        unsafe {
            for id in 0..sys::gguf_get_n_tensors(self.0) {
                let shape = std::slice::from_raw_parts(sys::gguf_get_tensor_ne(self.0, id), 4);
                parameters = parameters.saturating_add(shape.iter().product::<i64>() as u64);
                end = sys::gguf_get_data_offset(self.0)
                    .saturating_add(sys::gguf_get_tensor_offset(self.0, id))
                    .saturating_add(sys::gguf_get_tensor_size(self.0, id))
                    .max(end);
            }
        }
        (parameters, end as u64)
    }

    fn metadata(&self) -> Map<String, Value> {
        let file = self.0;
        // SAFETY: the context is live, ids are below its count, and each getter matches the type.
        let entry = |id| unsafe {
            let value = match sys::gguf_get_kv_type(file, id) {
                sys::GGUF_TYPE_UINT8 => json!(sys::gguf_get_val_u8(file, id)),
                sys::GGUF_TYPE_INT8 => json!(sys::gguf_get_val_i8(file, id)),
                sys::GGUF_TYPE_UINT16 => json!(sys::gguf_get_val_u16(file, id)),
                sys::GGUF_TYPE_INT16 => json!(sys::gguf_get_val_i16(file, id)),
                sys::GGUF_TYPE_UINT32 => json!(sys::gguf_get_val_u32(file, id)),
                sys::GGUF_TYPE_INT32 => json!(sys::gguf_get_val_i32(file, id)),
                sys::GGUF_TYPE_UINT64 => json!(sys::gguf_get_val_u64(file, id)),
                sys::GGUF_TYPE_INT64 => json!(sys::gguf_get_val_i64(file, id)),
                // Through its shortest decimal, so that 0.7 does not become 0.699999988.
                sys::GGUF_TYPE_FLOAT32 => {
                    json!(
                        sys::gguf_get_val_f32(file, id)
                            .to_string()
                            .parse::<f64>()
                            .ok()
                    )
                }
                sys::GGUF_TYPE_FLOAT64 => json!(sys::gguf_get_val_f64(file, id)),
                sys::GGUF_TYPE_BOOL => json!(sys::gguf_get_val_bool(file, id)),
                sys::GGUF_TYPE_STRING => json!(owned(sys::gguf_get_val_str(file, id))),
                sys::GGUF_TYPE_ARRAY => json!({"length": sys::gguf_get_arr_n(file, id)}),
                _ => Value::Null,
            };
            (owned(sys::gguf_get_key(file, id)), value)
        };
        // SAFETY: the context is live.
        (0..unsafe { sys::gguf_get_n_kv(file) })
            .map(entry)
            .collect()
    }
}

impl Drop for Parsed {
    fn drop(&mut self) {
        // SAFETY: the context is ours, and null is allowed.
        unsafe { sys::gguf_free(self.0) }
    }
}
