//! Tensors described as ranges of bytes in a checkpoint's shards.

use std::collections::BTreeMap;
use std::ops::Range;

use safetensors::Dtype;

/// Where some of a tensor's bytes come from.
#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Piece {
    /// `None` for zeros.
    pub shard: Option<usize>,
    pub bytes: Range<u64>,
}

#[derive(Debug, Clone, PartialEq)]
pub(crate) struct Tensor {
    pub dtype: Dtype,
    pub shape: Vec<usize>,
    pub pieces: Vec<Piece>,
}

pub(crate) type Tensors = BTreeMap<String, Tensor>;
