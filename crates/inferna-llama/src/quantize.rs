//! ggml's number formats, and which of them each tensor of a model gets.

use std::ffi::CString;
use std::str::FromStr;

use inferna_core::{Error, Result};
use inferna_runtime::enter;
use llama_cpp_sys_2 as sys;
use serde_json::Value;

use crate::Gguf;
use crate::ffi::inferna_choose_types;

/// Fewer values than this are not worth another thread.
const VALUES_PER_THREAD: usize = 1 << 16;

/// A format that a tensor can be written in without an importance matrix.
#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub struct TensorType(pub(crate) sys::ggml_type);

#[allow(missing_docs)]
impl TensorType {
    pub const F32: Self = Self(sys::GGML_TYPE_F32);
    pub const F16: Self = Self(sys::GGML_TYPE_F16);
    pub const BF16: Self = Self(sys::GGML_TYPE_BF16);
    pub const Q8_0: Self = Self(sys::GGML_TYPE_Q8_0);

    /// Its number in a GGUF file.
    pub fn id(self) -> u32 {
        self.0 as _
    }

    /// The bytes in a row of this width, if it divides into this format's blocks.
    pub fn row_bytes(self, width: usize) -> Option<usize> {
        // SAFETY: the type is one of ggml's.
        let (block, bytes) = unsafe {
            (
                sys::ggml_blck_size(self.0) as usize,
                sys::ggml_type_size(self.0),
            )
        };
        width.is_multiple_of(block).then(|| width / block * bytes)
    }

    /// Encodes whole rows, of a width that `row_bytes` accepts.
    pub fn encode(self, values: &[f32], width: usize) -> Result<Vec<u8>> {
        enter()?;
        let row_bytes = self.row_bytes(width).expect("the width is accepted");
        let rows = values.len() / width;
        let mut out = vec![0u8; rows * row_bytes];
        let share = rows
            .div_ceil(inferna_runtime::default_threads())
            .max(VALUES_PER_THREAD.div_ceil(width));
        let encode = move |(from, to): (&[f32], &mut [u8])| {
            let rows = (to.len() / row_bytes) as i64;
            let (from, to) = (from.as_ptr(), to.as_mut_ptr().cast());
            // SAFETY: both buffers hold `rows` rows, and the format needs no importance matrix.
            unsafe {
                sys::ggml_quantize_chunk(self.0, from, to, 0, rows, width as _, std::ptr::null())
            };
        };
        let mut parts = values
            .chunks(share * width)
            .zip(out.chunks_mut(share * row_bytes));
        let own = parts.next();
        std::thread::scope(|scope| {
            for part in parts {
                std::thread::Builder::new()
                    .spawn_scoped(scope, move || encode(part))
                    .map_err(|error| Error::Engine(format!("cannot start a thread: {error}")))?;
            }
            own.into_iter().for_each(encode);
            Ok(())
        })?;
        Ok(out)
    }
}

/// A tensor as a file's header lists it.
#[derive(Debug, Clone)]
pub struct TensorEntry {
    /// Its name in GGUF.
    pub name: String,
    /// Up to four sizes. Rows come first, as PyTorch has it.
    pub shape: Vec<usize>,
    /// One that suits its width.
    pub format: TensorType,
}

impl TensorEntry {
    /// The length of a row.
    pub fn width(&self) -> usize {
        self.shape[self.shape.len() - 1]
    }

    /// The rows of all its matrices.
    pub fn rows(&self) -> usize {
        self.shape.iter().product::<usize>() / self.width()
    }

    /// Its size in a file.
    pub fn bytes(&self) -> u64 {
        let row = self.format.row_bytes(self.width());
        (self.rows() * row.expect("the format suits the width")) as u64
    }

    /// Its layer and name. llama.cpp counts layers as it meets them in this order.
    pub fn place(&self) -> (Option<usize>, &str) {
        let layer = self.name.strip_prefix("blk.");
        let layer = layer.and_then(|rest| rest.split('.').next()?.parse().ok());
        (layer, &self.name)
    }

    /// As ggml describes it, with no data.
    pub(crate) fn raw(&self) -> sys::ggml_tensor {
        // SAFETY: it is numbers and pointers, for which zero is valid.
        let mut raw: sys::ggml_tensor = unsafe { std::mem::zeroed() };
        raw.type_ = self.format.0;
        raw.ne = [1; 4];
        for (slot, &size) in raw.ne.iter_mut().zip(self.shape.iter().rev()) {
            *slot = size as i64;
        }
        // SAFETY: the type is one of ggml's.
        raw.nb[0] = unsafe { sys::ggml_type_size(raw.type_) };
        raw.nb[1] = self.bytes() as usize / self.rows();
        raw.nb[2] = raw.nb[1] * raw.ne[1] as usize;
        raw.nb[3] = raw.nb[2] * raw.ne[2] as usize;
        let room = raw.name.len() - 1;
        for (slot, byte) in raw.name[..room].iter_mut().zip(self.name.bytes()) {
            *slot = byte as _;
        }
        raw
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
            sys::LLAMA_FTYPE_MOSTLY_BF16 => Some(TensorType::BF16),
            sys::LLAMA_FTYPE_MOSTLY_Q8_0 => Some(TensorType::Q8_0),
            _ => None,
        }
    }

    /// Gives each tensor the format that llama.cpp's quantizer would, in a model with this metadata.
    pub fn choose_formats(self, metadata: &Gguf, tensors: &mut [&mut TensorEntry]) -> Result<()> {
        let refuse =
            |reason| Error::InvalidModel(format!("cannot convert to {}: {reason}", self.name()));
        let architecture = metadata.get("general.architecture").unwrap_or_default();
        let architecture = architecture.as_str().unwrap_or_default();
        let size = |key| {
            let largest = match metadata.get(&format!("{architecture}.{key}"))? {
                Value::Array(layers) => layers.iter().filter_map(Value::as_u64).max(),
                value => value.as_u64(),
            };
            u32::try_from(largest?).ok()
        };
        let heads = size("attention.head_count").unwrap_or(0);
        let sizes = [
            size("block_count").unwrap_or(0),
            heads,
            size("attention.head_count_kv").unwrap_or(heads),
            size("expert_count").unwrap_or(0),
        ];
        let architecture = CString::new(architecture).unwrap_or_default();
        tensors.sort_by(|a, b| a.place().cmp(&b.place()));
        let mut raw: Vec<_> = tensors.iter().map(|tensor| tensor.raw()).collect();
        // SAFETY: the name is a C string, and `raw` has the stated length.
        let chosen = unsafe {
            let (name, list) = (architecture.as_ptr(), raw.as_mut_ptr());
            inferna_choose_types(name, &sizes, self.1, list, raw.len())
        };
        if !chosen {
            return Err(refuse(inferna_runtime::take_error()));
        }
        for (tensor, raw) in tensors.iter_mut().zip(raw) {
            tensor.format = TensorType(raw.type_);
        }
        Ok(())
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
