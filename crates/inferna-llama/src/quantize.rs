//! ggml's number formats.

use std::path::Path;
use std::str::FromStr;

use inferna_core::{Error, Result};
use inferna_runtime::{c_path, enter};
use llama_cpp_sys_2 as sys;

use crate::ffi::inferna_quantize;

/// The formats that a tensor can be written in without seeing the rest of the model.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
#[repr(u32)]
#[allow(missing_docs)]
pub enum TensorType {
    F32 = sys::GGML_TYPE_F32 as _,
    F16 = sys::GGML_TYPE_F16 as _,
    Bf16 = sys::GGML_TYPE_BF16 as _,
    Q8_0 = sys::GGML_TYPE_Q8_0 as _,
}

impl TensorType {
    /// The bytes in a row of this width, if it divides into this format's blocks.
    pub fn row_bytes(self, width: usize) -> Option<usize> {
        match self {
            Self::F32 => Some(4 * width),
            Self::F16 | Self::Bf16 => Some(2 * width),
            Self::Q8_0 => width.is_multiple_of(32).then_some(width / 32 * 34),
        }
    }

    /// Encodes whole rows, of a width that `row_bytes` accepts.
    pub fn encode(self, values: &[f32], width: usize) -> Result<Vec<u8>> {
        enter()?;
        let rows = values.len() / width;
        let mut out = vec![0u8; rows * self.row_bytes(width).expect("the width is accepted")];
        let from = values.as_ptr();
        let to = out.as_mut_ptr().cast();
        // SAFETY: both buffers hold `rows` rows, and none of these formats needs an importance matrix.
        unsafe {
            sys::ggml_quantize_chunk(
                self as _,
                from,
                to,
                0,
                rows as _,
                width as _,
                std::ptr::null(),
            )
        };
        Ok(out)
    }
}

/// A whole model's format, such as `Q4_K_M`, which may mix tensor formats.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct FileType(&'static str, sys::llama_ftype);

/// Those that need no importance matrix.
const FILE_TYPES: &[FileType] = &[
    FileType::F16,
    FileType::Q8_0,
    FileType("F32", sys::LLAMA_FTYPE_ALL_F32),
    FileType("BF16", sys::LLAMA_FTYPE_MOSTLY_BF16),
    FileType("Q6_K", sys::LLAMA_FTYPE_MOSTLY_Q6_K),
    FileType("Q5_K_M", sys::LLAMA_FTYPE_MOSTLY_Q5_K_M),
    FileType("Q5_K_S", sys::LLAMA_FTYPE_MOSTLY_Q5_K_S),
    FileType("Q5_1", sys::LLAMA_FTYPE_MOSTLY_Q5_1),
    FileType("Q5_0", sys::LLAMA_FTYPE_MOSTLY_Q5_0),
    FileType("Q4_K_M", sys::LLAMA_FTYPE_MOSTLY_Q4_K_M),
    FileType("Q4_K_S", sys::LLAMA_FTYPE_MOSTLY_Q4_K_S),
    FileType("Q4_1", sys::LLAMA_FTYPE_MOSTLY_Q4_1),
    FileType("Q4_0", sys::LLAMA_FTYPE_MOSTLY_Q4_0),
    FileType("IQ4_NL", sys::LLAMA_FTYPE_MOSTLY_IQ4_NL),
    FileType("IQ4_XS", sys::LLAMA_FTYPE_MOSTLY_IQ4_XS),
    FileType("Q3_K_L", sys::LLAMA_FTYPE_MOSTLY_Q3_K_L),
    FileType("Q3_K_M", sys::LLAMA_FTYPE_MOSTLY_Q3_K_M),
    FileType("Q3_K_S", sys::LLAMA_FTYPE_MOSTLY_Q3_K_S),
    FileType("Q2_K", sys::LLAMA_FTYPE_MOSTLY_Q2_K),
];

impl FileType {
    /// 16-bit floats.
    pub const F16: Self = Self("F16", sys::LLAMA_FTYPE_MOSTLY_F16);
    /// 8-bit blocks, which lose next to nothing.
    pub const Q8_0: Self = Self("Q8_0", sys::LLAMA_FTYPE_MOSTLY_Q8_0);

    /// Its usual name, in capitals.
    pub fn name(self) -> &'static str {
        self.0
    }

    /// Its value of `general.file_type`.
    pub fn id(self) -> u32 {
        self.1 as _
    }

    /// The inverse of `id`.
    pub fn from_id(id: u64) -> Option<Self> {
        FILE_TYPES
            .iter()
            .copied()
            .find(|known| u64::from(known.id()) == id)
    }

    /// The format of all its matrices, if they have the same one and we can write it directly.
    pub fn uniform(self) -> Option<TensorType> {
        match self.1 {
            sys::LLAMA_FTYPE_ALL_F32 => Some(TensorType::F32),
            sys::LLAMA_FTYPE_MOSTLY_F16 => Some(TensorType::F16),
            sys::LLAMA_FTYPE_MOSTLY_BF16 => Some(TensorType::Bf16),
            sys::LLAMA_FTYPE_MOSTLY_Q8_0 => Some(TensorType::Q8_0),
            _ => None,
        }
    }
}

impl FromStr for FileType {
    type Err = Error;

    fn from_str(name: &str) -> Result<Self> {
        let found = FILE_TYPES
            .iter()
            .find(|known| known.0.eq_ignore_ascii_case(name));
        found.copied().ok_or_else(|| {
            let known: Vec<_> = FILE_TYPES.iter().map(|known| known.0).collect();
            let reason = format!(
                "cannot convert to {name}; the types are {}",
                known.join(", ")
            );
            Error::argument("type", reason)
        })
    }
}

/// Writes an unquantized GGUF model in another format.
pub fn quantize_file(from: &Path, to: &Path, file_type: FileType) -> Result<()> {
    enter()?;
    let params = sys::llama_model_quantize_params {
        ftype: file_type.1,
        nthread: inferna_runtime::default_threads() as i32,
        max_buf_size: 128 << 20,
        // SAFETY: it only returns constants.
        ..unsafe { sys::llama_model_quantize_default_params() }
    };
    // SAFETY: both paths are C strings.
    let status = unsafe { inferna_quantize(c_path(from)?.as_ptr(), c_path(to)?.as_ptr(), &params) };
    let reason = inferna_runtime::take_error();
    let unwritten = Error::Io(format!("cannot write {}; is the disk full?", to.display()));
    match status {
        // llama.cpp does not notice when its last write, that of the header, fails.
        0 if to.is_file() && crate::Gguf::open(to).is_err() => Err(unwritten),
        0 => Ok(()),
        _ if reason.contains("iostream") => Err(unwritten),
        _ => Err(Error::InvalidModel(format!(
            "cannot convert to {}: {reason}",
            file_type.name()
        ))),
    }
}
