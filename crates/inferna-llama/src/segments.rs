//! BERT tells the two texts of a pair apart by a vector that it adds to each token. llama.cpp's
//! graph always adds the first text's, so a pair goes in as vectors that hold the difference.

use std::io::{Read, Seek, SeekFrom};

use inferna_core::{Error, Passage, Result, shards};
use inferna_runtime::owned;
use llama_cpp_sys_2 as sys;

use crate::Header;

/// A matrix as its file holds it.
struct Table {
    /// In words, so that its rows are aligned.
    data: Vec<u32>,
    row_bytes: usize,
    rows: usize,
    width: usize,
    /// `None` for floats.
    to_float: sys::ggml_to_float_t,
}

impl Table {
    fn read(header: &Header, name: &str) -> Result<Option<Self>> {
        let Some((shard, info)) = header.tensors.iter().find(|(_, info)| info.name == name) else {
            return Ok(None);
        };
        // SAFETY: each id is one of ggml's, whose traits are static.
        let mut formats =
            (0..sys::GGML_TYPE_COUNT).map(|id| unsafe { &*sys::ggml_get_type_traits(id) });
        // SAFETY: a name is null or a static string.
        let format = formats.find(|format| unsafe { owned(format.type_name) } == info.format);
        let (Some(format), &[width, rows]) = (
            format.filter(|format| format.to_float.is_some() || info.format == "f32"),
            &info.shape[..],
        ) else {
            return Ok(None);
        };
        let path = &shards(&header.path)[*shard];
        let mut bytes = vec![0; (info.size as usize).next_multiple_of(4)];
        let mut file = std::fs::File::open(path).map_err(Error::at(path))?;
        file.seek(SeekFrom::Start(info.offset))
            .and_then(|_| file.read_exact(&mut bytes[..info.size as usize]))
            .map_err(Error::at(path))?;
        let data = bytes
            .as_chunks()
            .0
            .iter()
            .copied()
            .map(u32::from_ne_bytes)
            .collect();
        Ok(Some(Self {
            data,
            row_bytes: (info.size / rows) as usize,
            rows: rows as usize,
            width: width as usize,
            to_float: format.to_float,
        }))
    }

    fn row(&self, index: usize) -> Vec<f32> {
        assert!(index < self.rows);
        let Some(to_float) = self.to_float else {
            return self.data[index * self.width..][..self.width]
                .iter()
                .copied()
                .map(f32::from_bits)
                .collect();
        };
        let mut row = vec![0.0; self.width];
        // SAFETY: the row exists, and holds `width` values of this format.
        unsafe {
            to_float(
                self.data.as_ptr().byte_add(index * self.row_bytes).cast(),
                row.as_mut_ptr(),
                self.width as i64,
            )
        };
        row
    }
}

pub(crate) struct Segments {
    tokens: Table,
    difference: Vec<f32>,
}

impl Segments {
    /// `None` for a model that has only one segment. llama.cpp has checked the shapes.
    pub fn read(header: &Header) -> Result<Option<Self>> {
        let Some(types) = Table::read(header, "token_types.weight")?
            .filter(|types| types.rows > 1 && header.architecture() == "bert")
        else {
            return Ok(None);
        };
        let difference = types
            .row(1)
            .iter()
            .zip(types.row(0))
            .map(|(second, first)| second - first)
            .collect();
        let tokens = Table::read(header, "token_embd.weight")?;
        let tokens = tokens.ok_or_else(|| {
            Error::InvalidModel(format!(
                "cannot read the token vectors of {}",
                header.path.display()
            ))
        })?;
        Ok(Some(Self { tokens, difference }))
    }

    /// The input for each token of a batch, and then for its padding.
    pub fn vectors(&self, batch: &[&Passage], padding: usize) -> Vec<f32> {
        let mut vectors = Vec::new();
        for passage in batch {
            for (position, &token) in passage.tokens.iter().enumerate() {
                let share = f32::from(position >= passage.second);
                vectors.extend(
                    self.tokens
                        .row(token as usize)
                        .iter()
                        .zip(&self.difference)
                        .map(|(x, more)| x + share * more),
                );
            }
        }
        vectors.resize(vectors.len() + padding * self.tokens.width, 0.0);
        vectors
    }
}
