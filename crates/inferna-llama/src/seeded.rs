//! What is needed to write a GGUF file of made-up weights, in any of ggml's number formats.

use std::ffi::CString;

use inferna_core::{Error, Result};
use inferna_runtime::{enter, owned};
use llama_cpp_sys_2 as sys;
use serde_json::{Map, Value};

use crate::Gguf;

/// The room for a tensor's name and its NUL.
const NAME_BYTES: usize = 64;

/// A number format that a model's matrices can have.
#[derive(Debug, Clone, Copy)]
pub struct WeightType {
    id: sys::ggml_type,
    /// The values in a block.
    pub values: usize,
    /// The bytes of a block.
    pub bytes: usize,
}

impl WeightType {
    /// Each of them: those that ggml can decode, and multiply on the CPU.
    pub fn all() -> Result<Vec<Self>> {
        enter()?;
        // SAFETY: the ids are below the count, and the tables are static.
        let usable = |id| unsafe {
            let traits = &*sys::ggml_get_type_traits(id);
            let decodes = traits.to_float.is_some() || id == sys::GGML_TYPE_F32;
            (decodes && traits.blck_size > 0).then_some(Self {
                id,
                values: traits.blck_size as usize,
                bytes: traits.type_size,
            })
        };
        Ok((0..sys::GGML_TYPE_COUNT).filter_map(usable).collect())
    }

    /// By its name, in any letter case.
    pub fn named(name: &str) -> Result<Self> {
        let mut all = Self::all()?.into_iter();
        all.find(|kind| kind.name().eq_ignore_ascii_case(name))
            .ok_or_else(|| Error::argument("type", format!("ggml has none named {name}")))
    }

    /// Such as `Q4_K`.
    pub fn name(self) -> String {
        // SAFETY: the id is in range, and the name is static.
        unsafe { owned(sys::ggml_type_name(self.id)) }.to_uppercase()
    }

    /// The values of whole blocks, by ggml's plain C and not by a kernel.
    pub fn decode(self, blocks: &[u8]) -> Vec<f32> {
        let count = blocks.len() / self.bytes * self.values;
        let mut aligned = vec![0f32; blocks.len().div_ceil(4)];
        let mut values = vec![0f32; count];
        // SAFETY: each buffer holds what is read from it or written to it, and any bytes are floats.
        unsafe {
            std::ptr::copy(blocks.as_ptr(), aligned.as_mut_ptr().cast(), blocks.len());
            match (*sys::ggml_get_type_traits(self.id)).to_float {
                Some(decode) => decode(aligned.as_ptr().cast(), values.as_mut_ptr(), count as i64),
                None => values.copy_from_slice(&aligned[..count]),
            }
        }
        values
    }
}

/// The start of a GGUF file, which each tensor's data follows, padded to 32 bytes. A tensor is a
/// name, a type, and sizes with the length of a row last.
pub fn gguf_header(
    metadata: &Map<String, Value>,
    tensors: &[(String, WeightType, Vec<u32>)],
) -> Result<Vec<u8>> {
    let mut file = Gguf::empty()?;
    for (key, value) in metadata {
        if value[0].is_i64() {
            // llama.cpp wants lists of whole numbers signed, and a key keeps its first type.
            file.set(key, &serde_json::json!([-1]))?;
        }
        file.set(key, value)?;
    }
    for (index, (name, kind, shape)) in tensors.iter().enumerate() {
        let sizes = Vec::from_iter(shape.iter().rev().map(|&size| i64::from(size)));
        let is_valid = (1..=4).contains(&sizes.len())
            && (sizes[0] as usize).is_multiple_of(kind.values)
            && name.len() < NAME_BYTES
            && tensors[..index].iter().all(|earlier| earlier.0 != *name);
        let text = CString::new(name.as_str()).ok().filter(|_| is_valid);
        let text = text.ok_or_else(|| Error::argument(name, "is not a valid tensor"))?;
        // SAFETY: the context has room for one tensor, which is valid, and which the file copies.
        unsafe {
            let context = sys::ggml_init(sys::ggml_init_params {
                mem_size: sys::ggml_tensor_overhead(),
                mem_buffer: std::ptr::null_mut(),
                no_alloc: true,
            });
            let tensor = sys::ggml_new_tensor(context, kind.id, sizes.len() as _, sizes.as_ptr());
            sys::gguf_add_tensor(file.raw.as_ptr(), sys::ggml_set_name(tensor, text.as_ptr()));
            sys::ggml_free(context);
        }
    }
    Ok(file.header())
}
