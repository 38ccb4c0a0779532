//! Finds each tensor in a checkpoint, and reads it piece by piece.

use std::collections::HashSet;
use std::ops::Range;

use inferna_core::Result;
use inferna_llama::{TensorEntry, TensorType};

use crate::folder::Folder;
use crate::tensors::{Order, Source, Tensor};
use crate::weights::Weights;

/// About this many values are in memory at once.
const PIECE: usize = 1 << 20;

/// A tensor whose source has been found.
pub(crate) struct Planned<'a> {
    pub entry: TensorEntry,
    weights: &'a Weights,
    folder: &'a Folder,
    tensor: Tensor,
    /// With the checkpoint's whole names for its parts, of which there is one unless it is stacked.
    source: Option<(Source, Vec<String>)>,
}

/// Lists the tensors to write, after checking that the checkpoint has those and no others but the
/// ones that go `elsewhere`. The checkpoint's names may have `root` before them.
pub(crate) fn plan<'a>(
    tensors: &[Tensor],
    root: &str,
    elsewhere: &dyn Fn(&str) -> bool,
    weights: &'a Weights,
    matrices: TensorType,
    folder: &'a Folder,
) -> Result<Vec<Planned<'a>>> {
    let mut planned = Vec::new();
    for tensor in tensors.iter().flat_map(Tensor::with_bias) {
        let format = match tensor.shape[..] {
            _ if tensor.is_f32 => TensorType::F32,
            [_, width] | [_, _, width] if matrices.row_bytes(width).is_some() => matrices,
            [_, _] | [_, _, _] => TensorType::F16,
            _ => TensorType::F32,
        };
        let overflows = format == TensorType::F16 && tensor.has_large_inputs;
        let format = if overflows { TensorType::BF16 } else { format };
        planned.push(Planned {
            entry: TensorEntry {
                name: tensor.name.clone(),
                shape: tensor.shape.clone(),
                format,
            },
            source: locate(&tensor, root, weights, folder)?,
            tensor,
            weights,
            folder,
        });
    }
    let sources = planned.iter().filter_map(|tensor| tensor.source.as_ref());
    let used: HashSet<_> = sources
        .flat_map(|(_, parts)| parts)
        .map(String::as_str)
        .collect();
    match weights
        .names()
        .find(|name| !used.contains(name) && !elsewhere(name))
    {
        Some(name) => Err(folder.unsupported(format!("it has an unknown tensor, {name}"))),
        None => Ok(planned),
    }
}

fn locate(
    tensor: &Tensor,
    root: &str,
    weights: &Weights,
    folder: &Folder,
) -> Result<Option<(Source, Vec<String>)>> {
    // A head is beside the root, and BERT's oldest checkpoints name a norm's parts as TensorFlow did.
    let find = |name: &str| {
        let greek = name.replace("Norm.weight", "Norm.gamma");
        let greek = greek.replace("Norm.bias", "Norm.beta");
        let beside = root.strip_suffix("model.").unwrap_or_default();
        let mut spellings = [[root, name], [root, &greek], [beside, name], ["", name]]
            .map(|parts| parts.concat())
            .into_iter();
        spellings.find(|name| weights.shape(name).is_some())
    };
    let mut present = tensor.sources.iter();
    let present = present.find(|source| find(&source.name.replace('*', "0")).is_some());
    let Some(source) = present.or(tensor.sources.first()) else {
        return Ok(None);
    };
    let part = |index: usize| {
        let name = source.name.replace('*', &index.to_string());
        let missing = || folder.damaged(format!("the tensor {root}{name} is missing"));
        let name = find(&name).ok_or_else(missing)?;
        match weights.shape(&name).filter(|found| *found != source.shape) {
            Some(found) => Err(folder.damaged(format!(
                "{name} has shape {found:?}, and its settings imply {:?}",
                source.shape
            ))),
            None => Ok(name),
        }
    };
    let count = if source.name.contains('*') {
        tensor.shape[0]
    } else {
        1
    };
    let parts = (0..count).map(part).collect::<Result<_>>()?;
    Ok(Some((source.clone(), parts)))
}

impl Planned<'_> {
    /// Whether a file type may choose its format.
    pub fn is_matrix(&self) -> bool {
        !self.tensor.is_f32 && self.entry.shape.len() > 1
    }

    /// Gives `sink` the tensor's bytes, piece by piece.
    pub fn encode(&self, sink: &mut dyn FnMut(&[u8]) -> Result<()>) -> Result<()> {
        let (width, rows) = self.layout();
        let step = PIECE.div_ceil(width);
        for start in (0..rows).step_by(step) {
            let values = self.read(start..rows.min(start + step))?;
            if !values.iter().all(|value| value.is_finite()) {
                let name = &self.entry.name;
                return Err(self
                    .folder
                    .damaged(format!("{name} would hold NaN or infinity")));
            }
            sink(&self.entry.format.encode(&values, width)?)?;
        }
        Ok(())
    }

    /// All its values.
    pub fn values(&self) -> Result<Vec<f32>> {
        self.read(0..self.layout().1)
    }

    /// The width and number of its rows. A vector's elements take the place of rows.
    fn layout(&self) -> (usize, usize) {
        match self.entry.shape[..] {
            [length] => (1, length),
            _ => (self.entry.width(), self.entry.rows()),
        }
    }

    fn read(&self, rows: Range<usize>) -> Result<Vec<f32>> {
        let Some((source, parts)) = &self.source else {
            return Ok(self.tensor.computed[rows].into());
        };
        let (width, all) = self.layout();
        let mut values = Vec::with_capacity(rows.len() * width);
        if source.transposed {
            values.resize(rows.len() * width, 0.0);
            for column in 0..width {
                let strip = column * all + rows.start..column * all + rows.end;
                for (row, value) in self.weights.read(&parts[0], strip)?.into_iter().enumerate() {
                    values[row * width + column] = value;
                }
            }
        } else {
            let per_part = all / parts.len();
            let place = |row| (row / per_part, source.rows.source(row % per_part));
            let places: Vec<_> = rows.map(place).collect();
            for run in places.chunk_by(|a, b| (a.0, a.1 + 1) == *b) {
                let (part, first) = run[0];
                let elements = first * width..(first + run.len()) * width;
                values.extend(self.weights.read(&parts[part], elements)?);
            }
        }
        let Tensor {
            columns, transform, ..
        } = self.tensor;
        if columns != Order::Same {
            let rows = values.chunks(width);
            let rows = rows.flat_map(|row| (0..width).map(move |i| row[columns.source(i)]));
            values = rows.collect();
        }
        values.iter_mut().for_each(|x| *x = transform.apply(*x));
        Ok(values)
    }
}
