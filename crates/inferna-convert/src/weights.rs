//! Reads rows out of safetensors files, without holding or mapping the rest.

use std::collections::BTreeMap;
use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::PathBuf;

use half::{bf16, f16};
use inferna_core::{Error, Result};
use safetensors::Dtype;
use safetensors::tensor::Metadata;

use crate::folder::{Folder, weight_files};

const MAX_HEADER_BYTES: u64 = 100 << 20;

struct Stored {
    file: usize,
    start: u64,
    dtype: Dtype,
    shape: Vec<usize>,
}

pub(crate) struct Weights {
    files: Vec<(PathBuf, File)>,
    tensors: BTreeMap<String, Stored>,
}

impl Weights {
    pub fn open(folder: &Folder) -> Result<Self> {
        Self::of_files(folder, &weight_files(folder)?)
    }

    pub fn of_files(folder: &Folder, names: &[String]) -> Result<Self> {
        let (mut files, mut tensors) = (Vec::new(), BTreeMap::new());
        for name in names {
            let path = folder.path.join(name);
            let refuse = |what| folder.damaged(format!("{name} {what}"));
            if !path.is_file() {
                return Err(refuse("is missing".into()));
            }
            let file = File::open(&path).map_err(Error::at(&path))?;
            let (data_start, metadata) = read_header(&file).map_err(refuse)?;
            // Some BERT checkpoints hold the list of positions, which is not a weight.
            for (tensor, info) in metadata
                .tensors()
                .into_iter()
                .filter(|(name, _)| !name.ends_with("position_ids"))
            {
                if !matches!(info.dtype, Dtype::F32 | Dtype::F16 | Dtype::BF16) {
                    return Err(folder.unsupported(format!("{tensor} is stored as {}", info.dtype)));
                }
                let stored = Stored {
                    file: files.len(),
                    start: data_start + info.data_offsets.0 as u64,
                    dtype: info.dtype,
                    shape: info.shape.clone(),
                };
                tensors.insert(tensor, stored);
            }
            files.push((path, file));
        }
        Ok(Self { files, tensors })
    }

    pub fn names(&self) -> impl Iterator<Item = &str> {
        self.tensors.keys().map(String::as_str)
    }

    pub fn shape(&self, name: &str) -> Option<&[usize]> {
        Some(&self.tensors.get(name)?.shape)
    }

    /// A range of a tensor's elements.
    pub fn read(&self, name: &str, range: Range<usize>) -> Result<Vec<f32>> {
        let tensor = &self.tensors[name];
        let (path, file) = &self.files[tensor.file];
        let mut file = file;
        let size = tensor.dtype.bitsize() / 8;
        let mut bytes = vec![0; range.len() * size];
        file.seek(SeekFrom::Start(tensor.start + (range.start * size) as u64))
            .and_then(|_| file.read_exact(&mut bytes))
            .map_err(Error::at(path))?;
        Ok(widen(tensor.dtype, &bytes))
    }
}

/// Floats of 16 or 32 bits.
pub(crate) fn widen(dtype: Dtype, bytes: &[u8]) -> Vec<f32> {
    let halves = bytes.as_chunks().0.iter();
    match dtype {
        Dtype::F16 => halves.map(|&b| f16::from_le_bytes(b).to_f32()).collect(),
        Dtype::BF16 => halves.map(|&b| bf16::from_le_bytes(b).to_f32()).collect(),
        _ => bytes
            .as_chunks()
            .0
            .iter()
            .map(|&b| f32::from_le_bytes(b))
            .collect(),
    }
}

/// Returns where the data starts, and the table of tensors.
pub(crate) fn read_header(mut file: &File) -> Result<(u64, Metadata), String> {
    let mut length = [0; 8];
    file.read_exact(&mut length).map_err(|_| "is empty")?;
    if &length == b"version " {
        return Err("is a Git LFS pointer, not the weights; run `git lfs pull`".into());
    }
    let length = u64::from_le_bytes(length).min(MAX_HEADER_BYTES);
    let metadata: Metadata = serde_json::from_reader(std::io::BufReader::new(file.take(length)))
        .map_err(|error| format!("is truncated or damaged ({error})"))?;
    let size = file.metadata().map_err(|error| error.to_string())?.len();
    match (8 + length).saturating_add(metadata.data_len() as u64) {
        needed if size < needed => Err(format!("is truncated, at {size} of {needed} bytes")),
        _ => Ok((8 + length, metadata)),
    }
}
