//! A PEFT folder's LoRA weights, as a GGUF adapter for a model that is already in GGUF.

use std::path::{Path, PathBuf};

use fancy_regex::Regex;
use inferna_core::{OnProgress, Result};
use inferna_llama::{Header, TensorType};
use serde_json::{Value, json};

use crate::config::Config;
use crate::folder::Folder;
use crate::gguf::{Metadata, write_gguf};
use crate::plan::plan;
use crate::tensors::{Order, Tensor, Transform, parameter};
use crate::weights::Weights;

/// An adapter's settings and its weights.
pub const ADAPTER_FILES: [&str; 2] = ["adapter_config.json", "adapter_model.safetensors"];

/// Each layer's name in a checkpoint, and in GGUF. One with two names is split there. The base model
/// has no `config.json` at hand, so these cannot come from its architecture's description.
const LAYERS: &[(&str, &[&str])] = &[
    ("self_attn.q_proj", &["attn_q"]),
    ("self_attn.k_proj", &["attn_k"]),
    ("self_attn.v_proj", &["attn_v"]),
    ("self_attn.qkv_proj", &["attn_qkv"]),
    ("self_attn.o_proj", &["attn_output"]),
    ("self_attn.out_proj", &["attn_output"]),
    ("mlp.gate_proj", &["ffn_gate"]),
    ("mlp.up_proj", &["ffn_up"]),
    ("mlp.gate_up_proj", &["ffn_up"]),
    ("mlp.down_proj", &["ffn_down"]),
    ("mlp.shared_expert.gate_proj", &["ffn_gate_shexp"]),
    ("mlp.shared_expert.up_proj", &["ffn_up_shexp"]),
    ("mlp.shared_expert.down_proj", &["ffn_down_shexp"]),
    ("attn.c_attn", &["attn_qkv"]),
    ("attn.c_proj", &["attn_output"]),
    ("mlp.c_fc", &["ffn_up"]),
    ("mlp.c_proj", &["ffn_down"]),
    (
        "shared_mlp.input_linear",
        &["ffn_gate_shexp", "ffn_up_shexp"],
    ),
    ("shared_mlp.input_linear", &["ffn_gate", "ffn_up"]),
    ("shared_mlp.output_linear", &["ffn_down_shexp"]),
    ("shared_mlp.output_linear", &["ffn_down"]),
    ("mamba.in_proj", &["ssm_in"]),
    ("mamba.out_proj", &["ssm_out"]),
    ("linear_attn.in_proj_qkv", &["attn_qkv"]),
    ("linear_attn.in_proj_z", &["attn_gate"]),
    ("linear_attn.in_proj_a", &["ssm_alpha"]),
    ("linear_attn.in_proj_b", &["ssm_beta"]),
    ("linear_attn.out_proj", &["ssm_out"]),
    ("conv.in_proj", &["shortconv.in_proj"]),
    ("conv.out_proj", &["shortconv.out_proj"]),
    ("feed_forward.w1", &["ffn_gate"]),
    ("feed_forward.w3", &["ffn_up"]),
    ("feed_forward.w2", &["ffn_down"]),
    ("per_layer_input_gate", &["inp_gate"]),
    ("per_layer_projection", &["proj"]),
];

/// The architectures whose tensors those are, with whether their queries and keys are interleaved.
const BASES: &[(&str, bool)] = &[
    ("gemma3", false),
    ("gemma4", false),
    ("gpt2", false),
    ("granite", true),
    ("granitehybrid", true),
    ("granitemoe", true),
    ("lfm2", false),
    ("lfm2moe", false),
    ("llama", true),
    ("phi3", false),
    ("qwen2", false),
    ("qwen3", false),
    ("qwen35", false),
    ("qwen35moe", false),
    ("qwen3moe", false),
    ("smollm3", true),
];

/// An adapter whose settings have been read, and are ones that we can convert.
pub struct Lora {
    folder: Folder,
    settings: Value,
}

impl Lora {
    /// `name` is for messages.
    pub fn open(folder: &Path, name: &str) -> Result<Self> {
        let folder =
            Folder::new(folder, name).with_advice("merge it into its base model, and use that");
        let config = Config {
            json: folder.json(ADAPTER_FILES[0])?,
            folder: &folder,
        };
        if !config.json.is_object() {
            return Err(folder.damaged(format!("it has no {}", ADAPTER_FILES[0])));
        }
        config.only(json!({
            "peft_type": "LORA",
            "use_dora": false,
            "use_qalora": false,
            "alora_invocation_tokens": null,
            "layer_replication": null,
            "target_parameters": [],
        }))?;
        // These take the adapter's first weights out of the base model's, and so need another base.
        let start = config.json["init_lora_weights"]
            .as_str()
            .unwrap_or_default();
        let changes_base = ["pissa", "olora", "corda", "loftq", "lora_ga"];
        config.supported(
            "init_lora_weights",
            !changes_base.iter().any(|way| start.starts_with(way)),
        )?;
        Ok(Self {
            settings: config.json,
            folder,
        })
    }

    /// The model that it says it was trained on.
    pub fn base(&self) -> Option<&str> {
        self.settings["base_model_name_or_path"].as_str()
    }

    /// Where its weights are.
    pub fn weights_file(&self) -> PathBuf {
        self.folder.path.join(ADAPTER_FILES[1])
    }

    /// Writes it for the model with this header, in 32-bit floats.
    pub fn write(&self, base: &Header, path: &Path, on_progress: OnProgress<'_>) -> Result<()> {
        let folder = &self.folder;
        let architecture = base.architecture();
        let known = BASES.iter().find(|(known, _)| *known == architecture);
        let &(_, interleaves) = known.ok_or_else(|| {
            folder.unsupported(format!(
                "inferna does not convert adapters for {architecture} models"
            ))
        })?;
        let weights = Weights::of_files(folder, &[ADAPTER_FILES[1].into()])?;
        let mut tensors = Vec::new();
        for name in weights.names() {
            let module = [".lora_A.weight", ".lora_embedding_A"].map(|end| name.strip_suffix(end));
            if let Some(module) = module[0].or(module[1]) {
                let rank = weights.shape(name).and_then(|shape| shape.first().copied());
                let rank = rank.filter(|rank| *rank > 0);
                let rank = rank.ok_or_else(|| folder.damaged(format!("{name} is empty")))?;
                tensors.extend(self.pairs(base, module, rank, interleaves)?);
            }
        }
        // PEFT saves the frozen embeddings beside their adapter.
        let is_frozen = |name: &str| name.contains(".base_layer.weight");
        let other = weights
            .names()
            .find(|name| !name.contains(".lora_") && !is_frozen(name));
        if let Some(name) = other {
            return Err(folder.unsupported(format!(
                "it trains all of {name}, which an adapter cannot hold"
            )));
        }
        let tensors = plan(&tensors, "", &is_frozen, &weights, TensorType::F32, folder)?;
        let mut metadata = Metadata::default();
        metadata.set("general.architecture", architecture);
        metadata.set("general.type", "adapter");
        metadata.set("general.name", folder.title());
        metadata.set("inferna.converter.version", crate::version(&[]));
        metadata.set("adapter.type", "lora");
        // At 0, llama.cpp scales by nothing. Each layer's own scale is in its weights.
        metadata.set("adapter.lora.alpha", 0f32);
        write_gguf(path, &metadata, &tensors, "LoRA", on_progress)
    }

    /// The A and B matrices for each of the base model's tensors that this module is.
    fn pairs(
        &self,
        base: &Header,
        module: &str,
        rank: usize,
        interleaves: bool,
    ) -> Result<Vec<Tensor>> {
        let targets = targets(base, module).ok_or_else(|| {
            let model = base.text("general.name").unwrap_or("the model");
            self.folder.unsupported(format!(
                "it adapts {module}, which cannot be adapted in {model}"
            ))
        })?;
        let scale = Transform::Scale(self.scale(module, rank)?);
        let mut tensors = Vec::new();
        for (index, (target, [rows, width])) in targets.iter().enumerate() {
            let (a, b) = (format!("{target}.lora_a"), format!("{target}.lora_b"));
            if target == "token_embd.weight" {
                tensors.push(
                    parameter(&format!("{module}.lora_embedding_A"), &a, &[*rows, rank])
                        .transposed(),
                );
                tensors.push(
                    parameter(&format!("{module}.lora_embedding_B"), &b, &[*width, rank])
                        .transform(scale),
                );
                continue;
            }
            let [row_order, columns] = orders(base, module, *rows, interleaves);
            let b =
                parameter(&format!("{module}.lora_B.weight"), &b, &[*rows, rank]).transform(scale);
            tensors.push(
                parameter(&format!("{module}.lora_A.weight"), &a, &[rank, *width]).columns(columns),
            );
            tensors.push(if targets.len() == 2 {
                b.half(index)
            } else {
                b.rows(row_order)
            });
        }
        Ok(tensors)
    }

    fn scale(&self, module: &str, rank: usize) -> Result<f32> {
        let module = module.trim_start_matches("base_model.model.");
        let mut alpha = &self.settings["lora_alpha"];
        for (pattern, own) in self.settings["alpha_pattern"]
            .as_object()
            .into_iter()
            .flatten()
        {
            let matches = Regex::new(&format!(r"^(.*\.)?({pattern})$"))
                .and_then(|regex| regex.is_match(module));
            if matches.map_err(|error| self.folder.damaged(format!("alpha_pattern: {error}")))? {
                alpha = own;
                break;
            }
        }
        let alpha = alpha
            .as_f64()
            .ok_or_else(|| self.folder.damaged("it has no lora_alpha"))?;
        let divisor = match self.settings["use_rslora"] == true {
            true => (rank as f64).sqrt(),
            false => rank as f64,
        };
        Ok((alpha / divisor) as f32)
    }
}

/// The names, rows and widths of the base model's tensors that a module is.
fn targets(base: &Header, module: &str) -> Option<Vec<(String, [usize; 2])>> {
    let find = |name: String| {
        let (_, tensor) = base
            .tensors
            .iter()
            .find(|(_, tensor)| tensor.name == name)?;
        let [width, rows] = tensor.shape[..].try_into().ok()?;
        Some((name, [rows as usize, width as usize]))
    };
    let parts: Vec<_> = module.split('.').collect();
    let Some(at) = parts.iter().position(|part| part.parse::<usize>().is_ok()) else {
        // Where the two are one tensor, llama.cpp would adapt both uses of it.
        let output = find("output.weight".into())?;
        return match *parts.last()? {
            "lm_head" => Some(vec![output]),
            "embed_tokens" | "wte" => Some(vec![find("token_embd.weight".into())?]),
            _ => None,
        };
    };
    // A vision encoder's layers have the same names as the text model's.
    let is_text = |part: &&str| {
        [
            "base_model",
            "model",
            "language_model",
            "text_model",
            "transformer",
            "layers",
            "h",
        ]
        .contains(part)
    };
    let (layer, within) = (parts[at], parts[at + 1..].join("."));
    let mut known = LAYERS
        .iter()
        .filter(|(theirs, _)| *theirs == within && parts[..at].iter().all(is_text));
    known.find_map(|(_, ours)| {
        ours.iter()
            .map(|name| find(format!("blk.{layer}.{name}.weight")))
            .collect()
    })
}

/// How the base model's rows and columns of this module were reordered.
fn orders(base: &Header, module: &str, rows: usize, interleaves: bool) -> [Order; 2] {
    let size = |key| {
        base.property(key)
            .and_then(Value::as_u64)
            .map(|size| size as usize)
    };
    let size = |key| size(key).filter(|size| *size > 0);
    let name = module.rsplit('.').next().unwrap_or_default();
    if interleaves && ["q_proj", "k_proj"].contains(&name) {
        let implied = size("embedding_length").zip(size("attention.head_count"));
        let head = size("attention.key_length").or(implied.map(|(width, heads)| width / heads));
        let head = head.filter(|head| *head > 1 && rows.is_multiple_of(*head));
        return [head.map_or(Order::Same, Order::Interleaved), Order::Same];
    }
    let sizes = ["ssm.group_count", "ssm.time_step_rank", "ssm.state_size"].map(size);
    let ([Some(groups), Some(heads), Some(head)], true) = (sizes, module.contains("linear_attn."))
    else {
        return [Order::Same; 2];
    };
    let tiled = |skip, head| Order::Tiled {
        skip,
        groups,
        per_group: heads / groups,
        head,
    };
    match name {
        "in_proj_qkv" => [tiled(2 * groups * head, head), Order::Same],
        "in_proj_z" => [tiled(0, head), Order::Same],
        "out_proj" => [Order::Same, tiled(0, head)],
        _ => [tiled(0, 1), Order::Same],
    }
}
