//! What an embedder or a reranker does to a passage's pooled vector.

use inferna_core::{Error, Result, Token};

use crate::table::Table;
use crate::{Gguf, Header};

/// The names of the layers, in order. Layer N has `.N.weight` and `.N.bias` under the same key.
/// They are metadata, because llama.cpp refuses a file with tensors that it does not know.
pub const HEAD_KEY: &str = "inferna.embedding.head";
const LAYER_NORM_EPSILON: f32 = 1e-5;

enum Layer {
    /// Weights and biases.
    Linear(Vec<f32>, Vec<f32>),
    Norm(Vec<f32>, Vec<f32>),
    Activation(fn(f32) -> f32),
    Normalize,
}

/// sentence-transformers' modules that follow the pooling, or a classifier.
pub struct Head {
    layers: Vec<Layer>,
    width: usize,
}

impl Head {
    /// The one in the file's metadata, which may have no layers, for vectors of this `width`.
    pub fn read(header: &Header, mut width: usize) -> Result<Self> {
        let mut layers = Vec::new();
        if header.metadata.contains_key(HEAD_KEY) {
            let file = Gguf::open(&header.path)?;
            let names = file.get(HEAD_KEY).unwrap_or_default();
            for (index, name) in names.as_array().into_iter().flatten().enumerate() {
                let floats = |part| {
                    let floats = file.floats(&format!("{HEAD_KEY}.{index}.{part}"));
                    floats.unwrap_or_default().to_vec()
                };
                let (weight, bias) = (floats("weight"), floats("bias"));
                layers.push(match name.as_str().unwrap_or_default() {
                    "linear" if !bias.is_empty() && weight.len() == bias.len() * width => {
                        width = bias.len();
                        Layer::Linear(weight, bias)
                    }
                    "layer_norm" if [weight.len(), bias.len()] == [width; 2] => {
                        Layer::Norm(weight, bias)
                    }
                    "normalize" => Layer::Normalize,
                    "tanh" => Layer::Activation(f32::tanh),
                    "relu" => Layer::Activation(|x| x.max(0.0)),
                    "sigmoid" => Layer::Activation(|x| (1.0 + (-x).exp()).recip()),
                    "gelu" => Layer::Activation(|x| {
                        x / 2.0 * (1.0 + libm::erff(x / std::f32::consts::SQRT_2))
                    }),
                    _ => return Err(unreadable(header, &format!("layer {index}, {name},"))),
                });
            }
        }
        Ok(Self { layers, width })
    }

    /// Gives a language model's log-odds of answering `yes` and not `no`, or without `no` the logit
    /// of `yes`. Only those rows of its output layer are needed.
    pub fn verdict(header: &Header, yes: Token, no: Option<Token>) -> Result<Self> {
        let name = match header.has_tensor("output.weight") {
            true => "output.weight",
            false => "token_embd.weight",
        };
        Self::difference(header, name, yes as usize, no.map(|no| no as usize))
    }

    /// The classifier that llama.cpp's converter makes of those two rows, or a one-row classifier.
    pub fn classifier(header: &Header) -> Result<Self> {
        const NAME: &str = "cls.output.weight";
        let has_two = Table::read(header, NAME, 1..2)?.is_some();
        Self::difference(header, NAME, 0, has_two.then_some(1))
    }

    fn difference(
        header: &Header,
        name: &str,
        first: usize,
        second: Option<usize>,
    ) -> Result<Self> {
        let row = |index: usize| match Table::read(header, name, index..index + 1)? {
            Some(table) => Ok(table.row(0)),
            None => Err(unreadable(header, &format!("row {index} of {name}"))),
        };
        let mut weight = row(first)?;
        for (x, y) in weight.iter_mut().zip(second.map_or(Ok(vec![]), row)?) {
            *x -= y;
        }
        Ok(Self {
            layers: vec![Layer::Linear(weight, vec![0.0])],
            width: 1,
        })
    }

    /// The length of what it gives.
    pub fn width(&self) -> usize {
        self.width
    }

    pub(crate) fn apply(&self, vector: Vec<f32>) -> Vec<f32> {
        self.layers.iter().fold(vector, |x, layer| match layer {
            Layer::Linear(weight, bias) => {
                let rows = weight.chunks(weight.len() / bias.len()).zip(bias);
                rows.map(|(row, bias)| dot(row, &x) + bias).collect()
            }
            Layer::Norm(weight, bias) => {
                let mean = x.iter().sum::<f32>() / x.len() as f32;
                let x: Vec<_> = x.iter().map(|x| x - mean).collect();
                let deviation = (dot(&x, &x) / x.len() as f32 + LAYER_NORM_EPSILON).sqrt();
                let terms = x.iter().zip(weight).zip(bias);
                terms.map(|((x, w), b)| x / deviation * w + b).collect()
            }
            Layer::Activation(function) => x.into_iter().map(function).collect(),
            Layer::Normalize => normalized(x),
        })
    }
}

/// Scales a vector to length 1.
pub fn normalized(mut vector: Vec<f32>) -> Vec<f32> {
    let length = dot(&vector, &vector).sqrt().max(f32::MIN_POSITIVE);
    vector.iter_mut().for_each(|x| *x /= length);
    vector
}

fn dot(a: &[f32], b: &[f32]) -> f32 {
    a.iter().zip(b).map(|(x, y)| x * y).sum()
}

fn unreadable(header: &Header, what: &str) -> Error {
    Error::InvalidModel(format!(
        "{} is damaged, or from a newer inferna: {what} of its head cannot be read",
        header.path.display()
    ))
}
