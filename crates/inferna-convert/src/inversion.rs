//! Textual inversions, whose bytes the image engine takes for 32-bit floats whatever they are.

use std::path::Path;

use inferna_core::{Error, Result};
use safetensors::tensor::TensorView;
use safetensors::{Dtype, SafeTensors};

use crate::weights::widen;

/// What CLIP-L, SD 2's encoder and CLIP-G take.
const WIDTHS: [usize; 3] = [768, 1024, 1280];
/// As many as fit in one chunk of a prompt.
const MAX_VECTORS: usize = 75;

/// The vectors that stand for one word.
pub struct Inversion {
    /// The name of their tensor, which in diffusers' files is the word.
    pub name: String,
    /// The length of each. SDXL's files also have vectors for a narrower encoder.
    pub width: usize,
    values: Vec<f32>,
}

impl Inversion {
    /// Reads the bytes of a safetensors file. The error completes a sentence about the file.
    pub fn read(file: &[u8]) -> Result<Self, String> {
        let tensors =
            SafeTensors::deserialize(file).map_err(|error| format!("is damaged ({error})"))?;
        let width = |tensor: &TensorView<'_>| tensor.shape().last().copied().unwrap_or_default();
        let mut found = Vec::from_iter(tensors.iter().filter(|(_, tensor)| {
            matches!(tensor.dtype(), Dtype::F32 | Dtype::F16 | Dtype::BF16)
                && WIDTHS.contains(&width(tensor))
        }));
        found.sort_by_key(|(_, tensor)| width(tensor));
        let (name, tensor) = match &found[..] {
            [only] => only,
            [_, wide] if width(&wide.1) == WIDTHS[2] => wide,
            _ => return Err("does not hold one textual inversion".into()),
        };
        let (width, values) = (width(tensor), widen(tensor.dtype(), tensor.data()));
        if !(1..=MAX_VECTORS).contains(&(values.len() / width)) {
            return Err(format!("must have from 1 to {MAX_VECTORS} vectors"));
        }
        Ok(Self {
            name: name.to_string(),
            width,
            values,
        })
    }

    /// Writes the file that the engine needs.
    pub fn write(&self, path: &Path) -> Result<()> {
        let bytes = Vec::from_iter(self.values.iter().flat_map(|value| value.to_le_bytes()));
        let shape = vec![self.values.len() / self.width, self.width];
        let file = TensorView::new(Dtype::F32, shape, &bytes)
            .and_then(|tensor| safetensors::serialize([("emb_params", tensor)], None))
            .map_err(|error| Error::Engine(error.to_string()))?;
        std::fs::write(path, file).map_err(Error::at(path))
    }
}
