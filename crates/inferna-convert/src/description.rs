//! What an architecture says of a model: its settings and its tensors, in GGUF's terms.

use crate::gguf::{Encode, Metadata};
use crate::tensors::Tensor;

pub(crate) struct Description {
    /// llama.cpp's name for it.
    pub architecture: &'static str,
    pub metadata: Metadata,
    /// The first is the token embeddings.
    pub tensors: Vec<Tensor>,
    /// A checkpoint's tensor that has one of these in its name is not needed.
    pub unneeded: Vec<String>,
    /// What the user must be told that the converted model lacks.
    pub notes: Vec<String>,
    /// What goes before a layer's number in the checkpoint.
    pub layer_prefix: &'static str,
}

impl Description {
    pub fn new(architecture: &'static str) -> Self {
        let mut metadata = Metadata::default();
        metadata.set("general.architecture", architecture);
        Self {
            architecture,
            metadata,
            tensors: Vec::new(),
            unneeded: Vec::new(),
            notes: Vec::new(),
            layer_prefix: "layers",
        }
    }

    /// Sets a key under the architecture's name.
    pub fn set(&mut self, key: &str, value: impl Encode) {
        self.metadata
            .set(&format!("{}.{key}", self.architecture), value);
    }

    pub fn size(&mut self, key: &str, size: usize) {
        self.set(key, size as u32);
    }

    /// Sets a size for each layer.
    pub fn sizes(&mut self, key: &str, sizes: impl IntoIterator<Item = usize>) {
        self.set(
            key,
            Vec::from_iter(sizes.into_iter().map(|size| size as u32)),
        );
    }

    pub fn add(&mut self, tensors: impl IntoIterator<Item = Tensor>) {
        self.tensors.extend(tensors);
    }

    /// Adds tensors whose names are within a layer.
    pub fn layer(&mut self, index: usize, tensors: impl IntoIterator<Item = Tensor>) {
        let (theirs, ours) = (
            format!("{}.{index}.", self.layer_prefix),
            format!("blk.{index}."),
        );
        self.add(
            tensors
                .into_iter()
                .map(|tensor| tensor.within(&theirs, &ours)),
        );
    }

    /// For a family whose feed-forward layers have activations past the range of F16.
    pub fn with_large_activations(mut self) -> Self {
        for tensor in &mut self.tensors {
            tensor.has_large_inputs = tensor.name.contains(".ffn_down");
        }
        self
    }

    pub fn skip(&mut self, names: &[&str]) {
        self.unneeded.extend(names.iter().map(|&name| name.into()));
    }

    /// The rows and width of its token embeddings.
    pub fn embeddings(&self) -> [usize; 2] {
        [0, 1].map(|axis| self.tensors[0].shape[axis])
    }
}
