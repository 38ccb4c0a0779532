//! Writes an unquantized GGUF model in another format, a few rows at a time.

use std::fs::File;
use std::io::{BufWriter, Read, Seek, SeekFrom, Write};
use std::path::Path;

use inferna_core::{Error, OnProgress, Result, Stage, shards};
use llama_cpp_sys_2 as sys;

use crate::table::Format;
use crate::{FileType, Gguf, Header, TensorEntry, TensorType};

/// About this many values are in memory at once.
const PIECE: usize = 1 << 20;
const ALIGNMENT: u64 = 32;
const QUANTIZATION_VERSION: u32 = 2;

/// Writes the model as one file, whether or not it is split.
pub fn quantize_file(
    header: &Header,
    to: &Path,
    file_type: FileType,
    on_progress: OnProgress<'_>,
) -> Result<()> {
    let refuse = |what: String| {
        Error::InvalidModel(format!("cannot convert to {}: {what}", file_type.name()))
    };
    let mut tensors = Vec::new();
    for (shard, info) in &header.tensors {
        let format = Format::named(&info.format).filter(|_| info.size > 0);
        let format = format.ok_or_else(|| refuse(format!("{} cannot be read", info.name)))?;
        let entry = TensorEntry {
            name: info.name.clone(),
            shape: info.shape.iter().rev().map(|&size| size as usize).collect(),
            format: format.id,
        };
        tensors.push((entry, format, *shard, info));
    }
    tensors.sort_by(|a, b| a.0.place().cmp(&b.0.place()));
    if let Some(pair) = tensors
        .windows(2)
        .find(|pair| pair[0].0.name == pair[1].0.name)
    {
        return Err(refuse(format!("two shards hold {}", pair[0].0.name)));
    }
    let source = Gguf::open(&header.path)?;
    let mut entries: Vec<_> = tensors.iter_mut().map(|(entry, ..)| entry).collect();
    file_type.choose_formats(&source, &mut entries)?;
    let floats = [TensorType::F32, TensorType::F16, TensorType::BF16];
    let mut changed = tensors
        .iter()
        .filter(|(entry, from, ..)| entry.format != from.id);
    if let Some((.., info)) = changed.find(|(_, from, ..)| !floats.contains(&from.id)) {
        return Err(refuse(format!(
            "it is already {}, and requantizing loses much; convert its F16 file or its safetensors",
            info.format.to_uppercase()
        )));
    }

    let entries: Vec<_> = tensors.iter().map(|(entry, ..)| entry).collect();
    let total = entries.iter().map(|entry| entry.bytes()).sum();
    let mut out = BufWriter::new(File::create(to).map_err(Error::at(to))?);
    let start = with_tensors(&source, file_type, &entries)?.header();
    out.write_all(&start).map_err(Error::at(to))?;
    let (paths, mut done) = (shards(&header.path), 0);
    for (entry, from, shard, info) in &tensors {
        let path = &paths[*shard];
        let mut file = File::open(path).map_err(Error::at(path))?;
        file.seek(SeekFrom::Start(info.offset))
            .map_err(Error::at(path))?;
        let (width, rows) = (entry.width(), entry.rows());
        let step = PIECE.div_ceil(width);
        for first in (0..rows).step_by(step) {
            let count = step.min(rows - first);
            let mut bytes = vec![0; info.size as usize / rows * count];
            file.read_exact(&mut bytes).map_err(Error::at(path))?;
            if entry.format != from.id {
                let values = from.decode(&bytes, count * width);
                if !values.iter().all(|value| value.is_finite()) {
                    return Err(refuse(format!("{} holds NaN or infinity", info.name)));
                }
                bytes = entry.format.encode(&values, width)?;
            }
            out.write_all(&bytes).map_err(Error::at(to))?;
            done += bytes.len() as u64;
            on_progress(Stage::Converting.at(file_type.name(), done, total))?;
        }
        let padding = entry.bytes().next_multiple_of(ALIGNMENT) - entry.bytes();
        out.write_all(&vec![0; padding as usize])
            .map_err(Error::at(to))?;
    }
    out.flush().map_err(Error::at(to))
}

/// The source's metadata, as that of one file with these tensors.
fn with_tensors(source: &Gguf, file_type: FileType, entries: &[&TensorEntry]) -> Result<Gguf> {
    let file = Gguf::empty()?;
    let raw = file.raw.as_ptr();
    // SAFETY: both contexts are live, the keys are C strings, and no two tensors have one name.
    unsafe {
        sys::gguf_set_kv(raw, source.raw.as_ptr());
        for key in [
            c"general.alignment",
            c"split.no",
            c"split.count",
            c"split.tensors.count",
        ] {
            sys::gguf_remove_key(raw, key.as_ptr());
        }
        sys::gguf_set_val_u32(raw, c"general.file_type".as_ptr(), file_type.id());
        sys::gguf_set_val_u32(
            raw,
            c"general.quantization_version".as_ptr(),
            QUANTIZATION_VERSION,
        );
        for entry in entries {
            sys::gguf_add_tensor(raw, &entry.raw());
        }
    }
    Ok(file)
}
