//! Safetensors files for stable-diffusion.cpp, which reads them itself and takes no shards.

use std::fs::File;
use std::io::{self, Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use inferna_core::{Error, OnProgress, Result, Stage};
use safetensors::Dtype;
use safetensors::tensor::{Metadata, TensorInfo};

use crate::diffusers;
use crate::pieces::{Piece, Tensor, Tensors};
use crate::weights::read_header;

impl Tensor {
    pub fn zeros(dtype: Dtype, shape: Vec<usize>) -> Self {
        let bytes = 0..(shape.iter().product::<usize>() * dtype.bitsize() / 8) as u64;
        let pieces = vec![Piece { shard: None, bytes }];
        Self {
            dtype,
            shape,
            pieces,
        }
    }
}

fn open(path: &Path) -> Result<(File, u64, Metadata)> {
    let file = File::open(path).map_err(Error::at(path))?;
    let (start, table) = read_header(&file)
        .map_err(|what| Error::InvalidModel(format!("{} {what}", path.display())))?;
    Ok((file, start, table))
}

/// Refuses a safetensors file that is not whole.
pub fn check_safetensors(path: &Path) -> Result<()> {
    open(path).map(drop)
}

/// A part of a diffusion model, as a list of the bytes that make the file which the engine needs.
#[derive(Default)]
pub struct Component {
    shards: Vec<File>,
    tensors: Tensors,
    is_ready: bool,
}

impl Component {
    /// Reads the headers of one folder of a diffusers pipeline.
    pub fn open(shards: &[PathBuf]) -> Result<Self> {
        let mut component = Self::default();
        for shard in shards {
            component.add("", shard)?;
        }
        let stored = component.tensors.clone();
        diffusers::adapt(&mut component.tensors)
            .map_err(|what| Error::InvalidModel(format!("{} {what}", shards[0].display())))?;
        component.is_ready = shards.len() == 1 && component.tensors == stored;
        Ok(component)
    }

    /// Adds the tensors of a file, with `prefix` before each name.
    pub fn add(&mut self, prefix: &str, path: &Path) -> Result<()> {
        let (file, start, table) = open(path)?;
        for (name, info) in table.tensors() {
            let (from, to) = info.data_offsets;
            let tensor = Tensor {
                dtype: info.dtype,
                shape: info.shape.clone(),
                pieces: vec![Piece {
                    shard: Some(self.shards.len()),
                    bytes: start + from as u64..start + to as u64,
                }],
            };
            self.tensors.insert(format!("{prefix}{name}"), tensor);
        }
        self.shards.push(file);
        self.is_ready = false;
        Ok(())
    }

    /// Adds a tensor that says something by being there.
    pub fn mark(&mut self, name: &str) {
        self.tensors
            .insert(name.into(), Tensor::zeros(Dtype::F32, vec![1]));
    }

    /// Whether a tensor's name has this between its dots.
    pub fn has_word(&self, word: &str) -> bool {
        self.tensors
            .keys()
            .any(|name| name.split('.').any(|part| part == word))
    }

    /// Whether the engine can read its one file as it is.
    pub fn is_ready(&self) -> bool {
        self.is_ready
    }

    /// Writes it as one file.
    pub fn write(&self, output: &Path, on_progress: OnProgress<'_>) -> Result<()> {
        // The widest types come first, so that every tensor is aligned.
        let mut tensors = Vec::from_iter(&self.tensors);
        tensors.sort_by_key(|(_, tensor)| std::cmp::Reverse(tensor.dtype.bitsize()));
        let mut header = serde_json::Map::new();
        let mut total = 0;
        for (name, tensor) in &tensors {
            let start = total;
            for Piece { bytes, .. } in &tensor.pieces {
                total += bytes.end - bytes.start;
            }
            let info = TensorInfo {
                dtype: tensor.dtype,
                shape: tensor.shape.clone(),
                data_offsets: (start as usize, total as usize),
            };
            header.insert(name.to_string(), serde_json::json!(info));
        }
        let mut header = serde_json::Value::from(header).to_string().into_bytes();
        header.resize(header.len().next_multiple_of(64) + 56, b' ');
        let mut file = File::create(output).map_err(Error::at(output))?;
        file.write_all(&[&(header.len() as u64).to_le_bytes()[..], &header].concat())
            .map_err(Error::at(output))?;
        let mut done = 0;
        for piece in tensors.iter().flat_map(|(_, tensor)| &tensor.pieces) {
            done += self.copy(piece, &mut file).map_err(Error::at(output))?;
            on_progress(Stage::Converting.at("one file", done, total))?;
        }
        Ok(())
    }

    fn copy(&self, piece: &Piece, output: &mut File) -> io::Result<u64> {
        let length = piece.bytes.end - piece.bytes.start;
        let Some(mut shard) = piece.shard.map(|index| &self.shards[index]) else {
            return io::copy(&mut io::repeat(0).take(length), output);
        };
        shard.seek(SeekFrom::Start(piece.bytes.start))?;
        match io::copy(&mut shard.take(length), output)? {
            copied if copied < length => Err(io::ErrorKind::UnexpectedEof.into()),
            copied => Ok(copied),
        }
    }
}
