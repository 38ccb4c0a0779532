//! Writes GGUF version 3: metadata, the list of tensors, then their aligned data.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{BufWriter, Write};
use std::path::{Path, PathBuf};

use inferna_core::{Error, OnProgress, Result, Stage};
use inferna_llama::TensorEntry;

use crate::plan::Planned;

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
numbers!(u8 = 0, u32 = 4, i32 = 5, f32 = 6, u64 = 10);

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

/// Each key with its encoded type and value.
#[derive(Default)]
pub(crate) struct Metadata(BTreeMap<String, Vec<u8>>);

impl Metadata {
    /// Replaces any value that the key has.
    pub fn set<T: Encode>(&mut self, key: &str, value: T) {
        let mut bytes = Vec::new();
        T::TYPE.encode(&mut bytes);
        value.encode(&mut bytes);
        self.0.insert(key.into(), bytes);
    }

    pub fn extend(&mut self, other: &Self) {
        self.0.extend(other.0.clone());
    }

    pub fn set_some<T: Encode>(&mut self, key: &str, value: Option<T>) {
        if let Some(value) = value {
            self.set(key, value);
        }
    }
}

pub(crate) struct Writer {
    out: BufWriter<File>,
    path: PathBuf,
    written: u64,
}

impl Writer {
    /// Writes the header. The tensors' data must follow in the same order.
    pub fn create(path: &Path, metadata: &Metadata, tensors: &[&TensorEntry]) -> Result<Self> {
        let mut header = b"GGUF".to_vec();
        3u32.encode(&mut header);
        (tensors.len() as u64).encode(&mut header);
        (metadata.0.len() as u64).encode(&mut header);
        for (key, value) in &metadata.0 {
            key.as_str().encode(&mut header);
            header.extend(value);
        }
        let mut offset = 0u64;
        for tensor in tensors {
            tensor.name.as_str().encode(&mut header);
            (tensor.shape.len() as u32).encode(&mut header);
            tensor
                .shape
                .iter()
                .rev()
                .for_each(|&size| (size as u64).encode(&mut header));
            tensor.format.id().encode(&mut header);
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

/// Writes a whole file, and reports its progress under `label`.
pub(crate) fn write_gguf(
    path: &Path,
    metadata: &Metadata,
    tensors: &[Planned<'_>],
    label: &str,
    on_progress: OnProgress<'_>,
) -> Result<()> {
    let entries: Vec<_> = tensors.iter().map(|tensor| &tensor.entry).collect();
    let total = entries.iter().map(|entry| entry.bytes()).sum();
    let mut writer = Writer::create(path, metadata, &entries)?;
    let mut done = 0;
    for tensor in tensors {
        tensor.encode(&mut |bytes| {
            writer.write(bytes)?;
            done += bytes.len() as u64;
            on_progress(Stage::Converting.at(label, done, total))
        })?;
        writer.end_tensor()?;
    }
    writer.finish()
}
