//! Reads a matrix of a GGUF file as floats, apart from llama.cpp's copy of it.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;

use inferna_core::{Error, Result, shards};
use inferna_runtime::owned;
use llama_cpp_sys_2 as sys;

use crate::{Header, TensorType};

/// One of ggml's number formats.
#[derive(Clone, Copy)]
pub(crate) struct Format {
    pub id: TensorType,
    /// `None` for 32-bit floats and for integers.
    to_float: sys::ggml_to_float_t,
}

impl Format {
    pub fn named(name: &str) -> Option<Self> {
        (0..sys::GGML_TYPE_COUNT).find_map(|id| {
            // SAFETY: each id is one of ggml's, whose traits are static. A name is null or static.
            let (traits, own) = unsafe {
                let traits = &*sys::ggml_get_type_traits(id);
                (traits, owned(traits.type_name))
            };
            (own == name).then_some(Self {
                id: TensorType(id),
                to_float: traits.to_float,
            })
        })
    }

    /// The `count` values of whole rows. It must not be a format of integers.
    pub fn decode(self, bytes: &[u8], count: usize) -> Vec<f32> {
        assert_eq!(self.id.row_bytes(count), Some(bytes.len()));
        // In words, so that the blocks are aligned.
        let mut words = vec![0f32; bytes.len().div_ceil(4)];
        // SAFETY: `words` has room for the bytes, and any bits are a float.
        unsafe { std::ptr::copy(bytes.as_ptr(), words.as_mut_ptr().cast(), bytes.len()) };
        let Some(to_float) = self.to_float else {
            return words;
        };
        let mut values = vec![0.0; count];
        // SAFETY: the words hold `count` values of this format.
        unsafe { to_float(words.as_ptr().cast(), values.as_mut_ptr(), count as i64) };
        values
    }
}

/// Some rows of a matrix, as its file holds them.
pub(crate) struct Table {
    data: Vec<u8>,
    format: Format,
    pub rows: usize,
    pub width: usize,
}

impl Table {
    /// Those of `rows` that the matrix has. `None` if there is no such matrix of floats, or no such row.
    pub fn read(header: &Header, name: &str, rows: Range<usize>) -> Result<Option<Self>> {
        let Some((shard, info)) = header.tensors.iter().find(|(_, info)| info.name == name) else {
            return Ok(None);
        };
        let format = Format::named(&info.format);
        let format = format.filter(|format| format.to_float.is_some() || info.format == "f32");
        let all = info.shape.get(1).map_or(1, |&rows| rows as usize);
        let rows = rows.start..rows.end.min(all);
        let Some(format) = format.filter(|_| info.shape.len() <= 2 && !rows.is_empty()) else {
            return Ok(None);
        };
        let row_bytes = info.size as usize / all;
        let path = &shards(&header.path)[*shard];
        let mut data = vec![0; rows.len() * row_bytes];
        let mut file = File::open(path).map_err(Error::at(path))?;
        file.seek(SeekFrom::Start(
            info.offset + (rows.start * row_bytes) as u64,
        ))
        .and_then(|_| file.read_exact(&mut data))
        .map_err(Error::at(path))?;
        Ok(Some(Self {
            data,
            format,
            rows: rows.len(),
            width: info.shape[0] as usize,
        }))
    }

    pub fn row(&self, index: usize) -> Vec<f32> {
        let bytes = self.data.len() / self.rows;
        self.format
            .decode(&self.data[index * bytes..][..bytes], self.width)
    }
}
