//! Which tensors llama.cpp needs, and how each comes from the checkpoint's.

use std::collections::HashSet;

use inferna_core::Result;
use inferna_llama::TensorType;

use crate::config::{Config, Family};
use crate::folder::Folder;
use crate::gguf::Entry;
use crate::module::Module;
use crate::weights::Weights;

/// About this many values are in memory at once.
const PIECE: usize = 1 << 20;

pub(crate) struct Tensor {
    pub entry: Entry,
    source: Source,
}

enum Source {
    /// A stored tensor, and the size of its heads if their rows must be interleaved.
    Stored(String, Option<usize>),
    Computed(Vec<f32>),
}

fn modules(config: &Config) -> Vec<Module> {
    let root = if config.vision.is_some() {
        "model.text_model"
    } else {
        "model"
    };
    let shape = &config.shape;
    let width = shape.hidden_size;
    let inner = shape.intermediate_size;
    let head = shape.head_size();
    let queries = shape.num_attention_heads * head;
    let keys = shape.kv_heads() * head;
    let llama = config.family == Family::Llama;
    let (out_bias, mlp_bias) = (llama && shape.attention_bias, llama && shape.mlp_bias);
    let qkv_bias = out_bias || config.family == Family::Qwen2;

    let mut layer = vec![
        ("input_layernorm", "attn_norm", vec![width], false),
        ("self_attn.q_proj", "attn_q", vec![queries, width], qkv_bias),
        ("self_attn.k_proj", "attn_k", vec![keys, width], qkv_bias),
        ("self_attn.v_proj", "attn_v", vec![keys, width], qkv_bias),
        (
            "self_attn.o_proj",
            "attn_output",
            vec![width, queries],
            out_bias,
        ),
        ("post_attention_layernorm", "ffn_norm", vec![width], false),
        ("mlp.gate_proj", "ffn_gate", vec![inner, width], mlp_bias),
        ("mlp.up_proj", "ffn_up", vec![inner, width], mlp_bias),
        ("mlp.down_proj", "ffn_down", vec![width, inner], mlp_bias),
    ];
    if config.family == Family::Qwen3 {
        layer.push(("self_attn.q_norm", "attn_q_norm", vec![head], false));
        layer.push(("self_attn.k_norm", "attn_k_norm", vec![head], false));
    }
    let outer = |theirs: &str, ours: &str, shape| Module {
        theirs: theirs.into(),
        ours: ours.into(),
        shape,
        bias: false,
        rotary_head: None,
    };
    let mut modules = vec![outer(
        &format!("{root}.embed_tokens"),
        "token_embd",
        vec![shape.vocab_size, width],
    )];
    for index in 0..shape.num_hidden_layers {
        modules.extend(
            layer
                .iter()
                .cloned()
                .map(|(theirs, ours, shape, bias)| Module {
                    // llama.cpp rotates Llama's neighbouring rows, where transformers pairs a head's halves.
                    rotary_head: (llama && ["attn_q", "attn_k"].contains(&ours)).then_some(head),
                    theirs: format!("{root}.layers.{index}.{theirs}"),
                    ours: format!("blk.{index}.{ours}"),
                    shape,
                    bias,
                }),
        );
    }
    modules.push(outer(&format!("{root}.norm"), "output_norm", vec![width]));
    if !shape.tie_word_embeddings {
        modules.push(outer("lm_head", "output", vec![shape.vocab_size, width]));
    }
    modules
}

/// A language model's tensors.
pub(crate) fn of_model(
    config: &Config,
    weights: &Weights,
    matrices: TensorType,
    folder: &Folder,
) -> Result<Vec<Tensor>> {
    let elsewhere = |name: &str| {
        let seen = config.vision.is_some()
            && crate::vision::PREFIXES
                .iter()
                .any(|prefix| name.starts_with(prefix));
        seen || name == "lm_head.weight" || name.ends_with("rotary_emb.inv_freq")
    };
    let mut tensors = plan(modules(config), &elsewhere, weights, matrices, folder)?;
    tensors.extend(config.rope_divisors().map(|divisors| Tensor {
        entry: entry("rope_freqs.weight".into(), vec![divisors.len()], matrices),
        source: Source::Computed(divisors),
    }));
    Ok(tensors)
}

fn entry(name: String, shape: Vec<usize>, matrices: TensorType) -> Entry {
    let format = match shape[..] {
        // It is added, not multiplied, and ggml adds only 32-bit floats.
        _ if name.contains("position_embd") => TensorType::F32,
        [_, width] if matrices.row_bytes(width).is_some() => matrices,
        [_, _] => TensorType::F16,
        _ => TensorType::F32,
    };
    Entry {
        name,
        shape,
        format,
    }
}

/// Lists the tensors to write, after checking that the checkpoint has those and no others but the
/// ones that go `elsewhere`.
pub(crate) fn plan(
    modules: Vec<Module>,
    elsewhere: &dyn Fn(&str) -> bool,
    weights: &Weights,
    matrices: TensorType,
    folder: &Folder,
) -> Result<Vec<Tensor>> {
    let (mut tensors, mut used) = (Vec::new(), HashSet::new());
    for module in modules {
        let bias = module.bias.then(|| ("bias", vec![module.shape[0]]));
        for (part, shape) in std::iter::once(("weight", module.shape)).chain(bias) {
            let name = format!("{}.{part}", module.theirs);
            match weights.shape(&name) {
                Some(found) if found == shape => {}
                Some(found) => {
                    let what =
                        format!("{name} has shape {found:?}, and config.json implies {shape:?}");
                    return Err(folder.damaged(what));
                }
                None => return Err(folder.damaged(format!("the tensor {name} is missing"))),
            }
            used.insert(name.clone());
            tensors.push(Tensor {
                entry: entry(format!("{}.{part}", module.ours), shape, matrices),
                source: Source::Stored(name, module.rotary_head),
            });
        }
    }
    if let Some(name) = weights
        .names()
        .find(|name| !used.contains(*name) && !elsewhere(name))
    {
        return Err(folder.unsupported(format!("it has an unknown tensor, {name}")));
    }
    Ok(tensors)
}

impl Tensor {
    /// Gives `sink` the tensor's bytes, piece by piece.
    pub fn encode(
        &self,
        weights: &Weights,
        sink: &mut dyn FnMut(&[u8]) -> Result<()>,
    ) -> Result<()> {
        let (name, head) = match &self.source {
            Source::Stored(name, head) => (name, head),
            Source::Computed(values) => {
                return sink(&self.entry.format.encode(values, values.len())?);
            }
        };
        // A vector's elements take the place of rows.
        let width = self.entry.shape[1..].iter().product();
        let group = head.unwrap_or(1) * width;
        let total = self.entry.shape[0] * width;
        let piece = PIECE.next_multiple_of(group);
        for start in (0..total).step_by(piece) {
            let mut values = weights.read(name, start..total.min(start + piece))?;
            if head.is_some() {
                values = values
                    .chunks(group)
                    .flat_map(|head| interleave(head, width))
                    .collect();
            }
            sink(&self.entry.format.encode(&values, width)?)?;
        }
        Ok(())
    }
}

/// Alternates the rows of the first and second half.
fn interleave(head: &[f32], width: usize) -> impl Iterator<Item = f32> {
    let (first, second) = head.split_at(head.len() / 2);
    let pairs = first.chunks(width).zip(second.chunks(width));
    pairs.flat_map(|(a, b)| a.iter().chain(b)).copied()
}
