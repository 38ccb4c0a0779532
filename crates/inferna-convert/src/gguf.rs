//! Writes GGUF version 3: metadata, the list of tensors, then their aligned data.

use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use inferna_core::{Error, Result};
use inferna_llama::TensorType;

const ALIGNMENT: u64 = 32;

/// A value with GGUF's number for its type.
pub(crate) trait Encode {
    const TYPE: u32;
    fn encode(&self, out: &mut Vec<u8>);
}

macro_rules! numbers {
    ($($type:ty = $id:literal),*) => {$(
        impl Encode for $type {
            const TYPE: u32 = $id;
            fn encode(&self, out: &mut Vec<u8>) {
                out.extend(self.to_le_bytes());
            }
        }
    )*};
}
numbers!(u32 = 4, i32 = 5, f32 = 6, u64 = 10);

impl Encode for bool {
    const TYPE: u32 = 7;
    fn encode(&self, out: &mut Vec<u8>) {
        out.push(u8::from(*self));
    }
}

impl Encode for &str {
    const TYPE: u32 = 8;
    fn encode(&self, out: &mut Vec<u8>) {
        (self.len() as u64).encode(out);
        out.extend(self.as_bytes());
    }
}

impl<T: Encode> Encode for Vec<T> {
    const TYPE: u32 = 9;
    fn encode(&self, out: &mut Vec<u8>) {
        T::TYPE.encode(out);
        (self.len() as u64).encode(out);
        self.iter().for_each(|item| item.encode(out));
    }
}

#[derive(Default)]
pub(crate) struct Metadata {
    count: u64,
    bytes: Vec<u8>,
}

impl Metadata {
    pub fn set<T: Encode>(&mut self, key: &str, value: T) {
        self.count += 1;
        key.encode(&mut self.bytes);
        T::TYPE.encode(&mut self.bytes);
        value.encode(&mut self.bytes);
    }

    pub fn set_some<T: Encode>(&mut self, key: &str, value: Option<T>) {
        if let Some(value) = value {
            self.set(key, value);
        }
    }
}

#[derive(Debug, Clone)]
pub(crate) struct Entry {
    pub name: String,
    /// Rows first, as PyTorch has it.
    pub shape: Vec<usize>,
    pub format: TensorType,
}

impl Entry {
    pub fn width(&self) -> usize {
        self.shape[self.shape.len() - 1]
    }

    pub fn rows(&self) -> usize {
        self.shape.iter().product::<usize>() / self.width()
    }

    pub fn bytes(&self) -> u64 {
        (self.rows()
            * self
                .format
                .row_bytes(self.width())
                .expect("the format suits the width")) as u64
    }
}

pub(crate) struct Writer {
    out: BufWriter<File>,
    path: PathBuf,
    written: u64,
}

impl Writer {
    /// Writes the header. The tensors' data must follow in the same order.
    pub fn create(path: &Path, metadata: &Metadata, tensors: &[Entry]) -> Result<Self> {
        let mut header = b"GGUF".to_vec();
        3u32.encode(&mut header);
        (tensors.len() as u64).encode(&mut header);
        metadata.count.encode(&mut header);
        header.extend(&metadata.bytes);
        let mut offset = 0u64;
        for tensor in tensors {
            tensor.name.as_str().encode(&mut header);
            (tensor.shape.len() as u32).encode(&mut header);
            tensor
                .shape
                .iter()
                .rev()
                .for_each(|&size| (size as u64).encode(&mut header));
            (tensor.format as u32).encode(&mut header);
            offset.encode(&mut header);
            offset += tensor.bytes().next_multiple_of(ALIGNMENT);
        }
        let mut writer = Self {
            out: BufWriter::new(File::create(path).map_err(Error::at(path))?),
            path: path.to_owned(),
            written: 0,
        };
        writer.write(&header)?;
        writer.end_tensor()?;
        Ok(writer)
    }

    pub fn write(&mut self, bytes: &[u8]) -> Result<()> {
        self.written += bytes.len() as u64;
        self.out.write_all(bytes).map_err(Error::at(&self.path))
    }

    pub fn end_tensor(&mut self) -> Result<()> {
        let padding = self.written.next_multiple_of(ALIGNMENT) - self.written;
        self.write(&vec![0; padding as usize])
    }

    pub fn finish(mut self) -> Result<()> {
        self.out.flush().map_err(Error::at(&self.path))
    }
}
