//! Safetensors files for an engine that reads them itself, and takes no shards.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom, Write};
use std::path::{Path, PathBuf};

use inferna_core::{Error, OnProgress, Result, Stage};
use safetensors::tensor::Metadata;

use crate::weights::read_header;

const PIECE: u64 = 64 << 20;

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

/// Writes the tensors of every shard to one file.
pub fn join_safetensors(
    shards: &[PathBuf],
    output: &Path,
    on_progress: OnProgress<'_>,
) -> Result<()> {
    let shards = shards
        .iter()
        .map(|path| open(path))
        .collect::<Result<Vec<_>>>()?;
    let (mut header, mut total) = (serde_json::Map::new(), 0);
    for (_, _, table) in &shards {
        for (name, info) in table.tensors() {
            let mut info = info.clone();
            info.data_offsets = (info.data_offsets.0 + total, info.data_offsets.1 + total);
            header.insert(name, serde_json::json!(info));
        }
        total += table.data_len();
    }
    let mut header = serde_json::Value::from(header).to_string().into_bytes();
    header.resize(header.len().next_multiple_of(64) + 56, b' ');
    let mut file = File::create(output).map_err(Error::at(output))?;
    file.write_all(&[&(header.len() as u64).to_le_bytes()[..], &header].concat())
        .map_err(Error::at(output))?;
    let mut done = 0;
    for (mut shard, start, table) in shards {
        shard
            .seek(SeekFrom::Start(start))
            .map_err(Error::at(output))?;
        let mut data = shard.take(table.data_len() as u64);
        while let copied @ 1.. =
            std::io::copy(&mut data.by_ref().take(PIECE), &mut file).map_err(Error::at(output))?
        {
            done += copied;
            on_progress(Stage::Converting.at("one file", done, total as u64))?;
        }
    }
    Ok(())
}
