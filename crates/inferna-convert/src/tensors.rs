//! How each tensor of a GGUF file comes from a checkpoint's.

/// Where each row, or column, comes from.
#[derive(Debug, Clone, Copy, PartialEq, Default)]
pub(crate) enum Order {
    #[default]
    Same,
    /// Alternates the halves of each head of this size. For some architectures llama.cpp rotates
    /// neighbouring rows, where transformers pairs a head's halves.
    Interleaved(usize),
    /// The first or second half of each matrix, of which a half has `rows`.
    Half { index: usize, rows: usize },
    /// All but this many at the start.
    Skip(usize),
    /// After `skip`, value heads are grouped by the key head that they share. ggml repeats the key
    /// heads in turn, so it wants the first of each group, then the second, and so on.
    Tiled {
        skip: usize,
        groups: usize,
        per_group: usize,
        head: usize,
    },
}

impl Order {
    pub fn source(self, index: usize) -> usize {
        match self {
            Self::Same => index,
            Self::Interleaved(head) => {
                let within = index % head;
                index - within + within / 2 + within % 2 * (head / 2)
            }
            Self::Half { index: half, rows } => (index / rows * 2 + half) * rows + index % rows,
            Self::Skip(count) => index + count,
            Self::Tiled { skip, .. } if index < skip => index,
            Self::Tiled {
                skip,
                groups,
                per_group,
                head,
            } => {
                let (place, within) = ((index - skip) / head, (index - skip) % head);
                skip + (place % groups * per_group + place / groups) * head + within
            }
        }
    }
}

/// What is done to each value.
#[derive(Debug, Clone, Copy, PartialEq, Default)]
pub(crate) enum Transform {
    #[default]
    None,
    Scale(f32),
    /// Adds one, and then scales. Some norms store how far their weights are from one.
    AddOne(f32),
    /// A state's decay is stored as the logarithm of its negative.
    NegativeExp,
}

impl Transform {
    pub fn apply(self, x: f32) -> f32 {
        match self {
            Self::None => x,
            Self::Scale(scale) => x * scale,
            Self::AddOne(scale) => (x + 1.0) * scale,
            Self::NegativeExp => -x.exp(),
        }
    }
}

/// One way in which a checkpoint may hold a tensor.
#[derive(Debug, Clone)]
pub(crate) struct Source {
    /// A `*` in it stands for each expert's number, and those tensors are stacked.
    pub name: String,
    pub shape: Vec<usize>,
    pub rows: Order,
    pub transposed: bool,
}

/// A tensor to write.
#[derive(Debug, Clone, Default)]
pub(crate) struct Tensor {
    pub name: String,
    /// Rows first, as PyTorch has it.
    pub shape: Vec<usize>,
    /// The first that the checkpoint has is used.
    pub sources: Vec<Source>,
    /// Its values, if it has no source.
    pub computed: Vec<f32>,
    pub columns: Order,
    pub transform: Transform,
    /// Whether ggml takes it only as 32-bit floats, or it is too sensitive for fewer.
    pub is_f32: bool,
    /// Whether what it multiplies can pass 65,504. ggml rounds that to F16 for a matrix in F16.
    pub has_large_inputs: bool,
    has_bias: bool,
}

/// The `.weight` of a layer, by its name in the checkpoint and in GGUF.
pub(crate) fn weight(theirs: &str, ours: &str, shape: &[usize]) -> Tensor {
    parameter(
        &format!("{theirs}.weight"),
        &format!("{ours}.weight"),
        shape,
    )
}

/// A tensor by its whole names.
pub(crate) fn parameter(theirs: &str, ours: &str, shape: &[usize]) -> Tensor {
    let source = Source {
        name: theirs.into(),
        shape: shape[usize::from(theirs.contains('*'))..].into(),
        rows: Order::Same,
        transposed: false,
    };
    Tensor {
        name: ours.into(),
        shape: shape.into(),
        sources: vec![source],
        ..Tensor::default()
    }
}

/// A vector that is worked out from the settings.
pub(crate) fn computed(ours: &str, values: Vec<f32>) -> Tensor {
    Tensor {
        name: format!("{ours}.weight"),
        shape: vec![values.len()],
        computed: values,
        ..Tensor::default()
    }
}

impl Tensor {
    fn source(mut self, change: impl FnOnce(&mut Source)) -> Self {
        self.sources.last_mut().map(change);
        self
    }

    /// The checkpoint has it in another shape.
    pub fn stored_as(self, shape: &[usize]) -> Self {
        self.source(|source| source.shape = shape.into())
    }

    pub fn rows(self, order: Order) -> Self {
        self.source(|source| source.rows = order)
    }

    pub fn columns(self, columns: Order) -> Self {
        Self { columns, ..self }
    }

    /// It is the first or second of two that the checkpoint fuses.
    pub fn half(self, index: usize) -> Self {
        self.source(|source| {
            let axis = source.shape.len() - 2;
            let rows = source.shape[axis];
            source.rows = Order::Half { index, rows };
            source.shape[axis] *= 2;
        })
    }

    pub fn transposed(self) -> Self {
        self.source(|source| {
            source.transposed = true;
            source.shape.reverse();
        })
    }

    pub fn transform(self, transform: Transform) -> Self {
        Self { transform, ..self }
    }

    pub fn f32(self) -> Self {
        Self {
            is_f32: true,
            ..self
        }
    }

    /// Whether the layer also has a `.bias`.
    pub fn bias(self, has_bias: bool) -> Self {
        Self { has_bias, ..self }
    }

    /// Some checkpoints hold it as `other` says.
    pub fn or(mut self, other: Self) -> Self {
        self.sources.extend(other.sources);
        self
    }

    /// Puts these before its names in the checkpoint and in GGUF.
    pub fn within(mut self, theirs: &str, ours: &str) -> Self {
        self.name.insert_str(0, ours);
        for source in &mut self.sources {
            source.name.insert_str(0, theirs);
        }
        self
    }

    /// Itself, and then its bias if it has one.
    pub fn with_bias(&self) -> impl Iterator<Item = Self> + use<> {
        let rename = |name: &str| format!("{}bias", name.trim_end_matches("weight"));
        let bias = self.has_bias.then(|| {
            let source = &self.sources[0];
            parameter(&rename(&source.name), &rename(&self.name), &self.shape[..1])
                .rows(source.rows)
        });
        std::iter::once(self.clone()).chain(bias)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn each_order_takes_the_rows_that_it_says() {
        let take = |order: Order, count| Vec::from_iter((0..count).map(|i| order.source(i)));
        assert_eq!(take(Order::Interleaved(4), 8), [0, 2, 1, 3, 4, 6, 5, 7]);
        assert_eq!(take(Order::Half { index: 1, rows: 2 }, 4), [2, 3, 6, 7]);
        let tiled = Order::Tiled {
            skip: 1,
            groups: 2,
            per_group: 3,
            head: 1,
        };
        assert_eq!(take(tiled, 7), [0, 1, 4, 2, 5, 3, 6]);
    }
}
