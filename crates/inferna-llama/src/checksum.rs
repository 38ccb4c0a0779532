//! A checksum of every weight of a loaded model.

use std::fs::File;
use std::io::{Read, Seek, SeekFrom};
use std::ops::Range;
use std::path::PathBuf;

use inferna_core::{Error, Result, shards};
use parking_lot::Mutex;

use crate::Header;

/// Tells apart models that a fingerprint's samples cannot, such as one with a few edited rows.
///
/// It reads the whole model, so it is computed when first asked for. The files are held open until
/// then, since their names may by then lead to others.
#[derive(Debug)]
pub(crate) struct Checksum {
    path: PathBuf,
    state: Mutex<State>,
}

#[derive(Debug)]
enum State {
    /// Each shard, with where its tensors are.
    Unread(Vec<(File, Vec<Range<u64>>)>),
    Known(u32),
}

impl Checksum {
    pub(crate) fn of(header: &Header) -> Result<Self> {
        let open = |(index, path): (usize, &PathBuf)| {
            let tensors = header.tensors.iter().filter(|(shard, _)| *shard == index);
            let places = tensors.map(|(_, tensor)| tensor.offset..tensor.offset + tensor.size);
            Ok((File::open(path).map_err(Error::at(path))?, places.collect()))
        };
        let files = shards(&header.path);
        let files: Result<_> = files.iter().enumerate().map(open).collect();
        Ok(Self {
            path: header.path.clone(),
            state: State::Unread(files?).into(),
        })
    }

    /// The CRC-32 of all tensors, in order. Saved states hold this, so it must never change.
    pub fn get(&self) -> Result<u32> {
        let mut state = self.state.lock();
        let sum = match &mut *state {
            State::Known(sum) => *sum,
            State::Unread(files) => read(files).map_err(Error::at(&self.path))?,
        };
        *state = State::Known(sum);
        Ok(sum)
    }
}

fn read(files: &mut [(File, Vec<Range<u64>>)]) -> std::io::Result<u32> {
    const PIECE: usize = 1 << 20;
    let mut sum = crc32fast::Hasher::new();
    let mut buffer = vec![0; PIECE];
    for (file, places) in files {
        for place in places {
            file.seek(SeekFrom::Start(place.start))?;
            for at in place.clone().step_by(PIECE) {
                let piece = &mut buffer[..(place.end - at).min(PIECE as u64) as usize];
                file.read_exact(piece)?;
                sum.update(piece);
            }
        }
    }
    Ok(sum.finalize())
}
