//! A model's shape and sampling defaults, from `config.json` and `generation_config.json`.

use std::f64::consts::TAU;

use inferna_core::Result;
use serde::Deserialize;
use serde_json::Value;

use crate::folder::Folder;
use crate::gguf::Metadata;
use crate::vision::Vision;

/// No real model comes near this in any one dimension.
const MAX_DIMENSION: usize = 1 << 24;
const MAX_LAYERS: usize = 512;

#[derive(Debug, Clone, Copy, PartialEq, Eq)]
pub(crate) enum Family {
    Llama,
    Qwen2,
    Qwen3,
}

#[derive(Debug, Deserialize)]
pub(crate) struct Shape {
    pub vocab_size: usize,
    pub hidden_size: usize,
    pub intermediate_size: usize,
    pub num_hidden_layers: usize,
    pub num_attention_heads: usize,
    num_key_value_heads: Option<usize>,
    head_dim: Option<usize>,
    max_position_embeddings: usize,
    rms_norm_eps: f32,
    #[serde(default)]
    pub tie_word_embeddings: bool,
    #[serde(default)]
    pub attention_bias: bool,
    #[serde(default)]
    pub mlp_bias: bool,
}

impl Shape {
    pub fn kv_heads(&self) -> usize {
        self.num_key_value_heads.unwrap_or(self.num_attention_heads)
    }

    pub fn head_size(&self) -> usize {
        self.head_dim
            .unwrap_or(self.hidden_size / self.num_attention_heads.max(1))
    }

    fn is_plausible(&self) -> bool {
        let sizes = [
            self.vocab_size,
            self.hidden_size,
            self.intermediate_size,
            self.num_attention_heads,
            self.kv_heads(),
            self.head_size(),
            self.max_position_embeddings,
        ];
        sizes.iter().all(|size| (1..=MAX_DIMENSION).contains(size))
            && (1..=MAX_LAYERS).contains(&self.num_hidden_layers)
            && self.head_size().is_multiple_of(2)
            && self.num_attention_heads.is_multiple_of(self.kv_heads())
    }
}

#[derive(Debug, Deserialize)]
#[serde(tag = "rope_type", rename_all = "lowercase")]
enum Scaling {
    Default,
    Linear {
        factor: f32,
    },
    Yarn {
        factor: f32,
        original_max_position_embeddings: Option<u32>,
        beta_fast: Option<f32>,
        beta_slow: Option<f32>,
        attention_factor: Option<f32>,
        mscale: Option<f32>,
    },
    Llama3 {
        factor: f64,
        low_freq_factor: f64,
        high_freq_factor: f64,
        original_max_position_embeddings: f64,
    },
}

pub(crate) struct Config {
    pub family: Family,
    pub shape: Shape,
    pub vision: Option<Vision>,
    /// The part of config.json that describes the language model.
    pub json: Value,
    pub generation: Value,
    rope_base: f64,
    scaling: Scaling,
}

impl Config {
    pub fn read(folder: &Folder) -> Result<Self> {
        let whole = folder.json("config.json")?;
        let architecture = whole["architectures"][0].as_str();
        let sees = matches!(
            architecture,
            Some("Idefics3ForConditionalGeneration" | "SmolVLMForConditionalGeneration")
        );
        let mut json = whole.clone();
        if sees {
            let outer = ["tie_word_embeddings", "quantization_config"].into_iter();
            let outer = outer.filter_map(|key| Some((key.to_owned(), whole.get(key)?.clone())));
            json = whole["text_config"]
                .as_object()
                .cloned()
                .into_iter()
                .flatten()
                .chain(outer)
                .collect();
        }
        let family = match architecture {
            _ if sees && json["model_type"] == "llama" => Family::Llama,
            Some("LlamaForCausalLM") => Family::Llama,
            Some("Qwen2ForCausalLM") => Family::Qwen2,
            Some("Qwen3ForCausalLM") => Family::Qwen3,
            Some(other) => {
                let what = format!(
                    "it is a {other}, and inferna converts Llama, Qwen2, Qwen3 and Idefics3"
                );
                return Err(folder.unsupported(what));
            }
            None => return Err(folder.damaged("it has no config.json that names an architecture")),
        };
        for (present, what) in [
            (
                !json["quantization_config"].is_null(),
                "weights that are already quantised",
            ),
            (
                !json["quantization"].is_null(),
                "weights that are already quantised",
            ),
            (json["use_sliding_window"] == true, "a sliding window"),
            (
                json["hidden_act"].as_str().is_some_and(|a| a != "silu"),
                "an activation other than SiLU",
            ),
            (
                family == Family::Qwen3 && json["attention_bias"] == true,
                "attention biases",
            ),
        ] {
            if present {
                return Err(folder.unsupported(format!("it has {what}")));
            }
        }
        let shape =
            Shape::deserialize(&json).map_err(|e| folder.damaged(format!("config.json: {e}")))?;
        if !shape.is_plausible() {
            return Err(folder.damaged("the sizes in config.json are impossible"));
        }
        // transformers 5 moved `rope_theta` and `rope_scaling` into `rope_parameters`.
        let rope = ["rope_scaling", "rope_parameters"]
            .iter()
            .find_map(|key| json[key].as_object());
        let mut rope = rope.cloned().unwrap_or_default();
        let kind = rope.get("type").cloned().unwrap_or("default".into());
        rope.entry("rope_type").or_insert(kind);
        let bases = [&json["rope_parameters"]["rope_theta"], &json["rope_theta"]];
        let rope_base = bases
            .into_iter()
            .find_map(Value::as_f64)
            .unwrap_or(10_000.0);
        let scaling = match Scaling::deserialize(Value::Object(rope)) {
            Ok(Scaling::Yarn {
                beta_fast,
                beta_slow,
                attention_factor,
                mscale,
                ..
            }) if beta_fast.is_some_and(|beta| beta != 32.0)
                || beta_slow.is_some_and(|beta| beta != 1.0)
                || attention_factor.or(mscale).is_some() =>
            {
                return Err(folder.unsupported("it tunes YaRN beyond its factor"));
            }
            result => {
                result.map_err(|e| folder.unsupported(format!("its rope scaling has {e}")))?
            }
        };
        Ok(Self {
            family,
            vision: sees
                .then(|| Vision::read(folder, &whole, shape.hidden_size))
                .transpose()?,
            shape,
            rope_base,
            scaling,
            generation: folder.json("generation_config.json")?,
            json,
        })
    }

    pub fn describe(&self, metadata: &mut Metadata) {
        let architecture = format!("{:?}", self.family).to_lowercase();
        let key = |name| format!("{architecture}.{name}");
        let shape = &self.shape;
        let mut window = shape.max_position_embeddings;
        metadata.set("general.architecture", architecture.as_str());
        match self.scaling {
            Scaling::Default | Scaling::Llama3 { .. } => {}
            Scaling::Linear { factor } => {
                metadata.set(&key("rope.scaling.type"), "linear");
                metadata.set(&key("rope.scaling.factor"), factor);
            }
            Scaling::Yarn {
                factor,
                original_max_position_embeddings,
                ..
            } => {
                let original = original_max_position_embeddings.unwrap_or(window as u32);
                window = window
                    .max((original as f32 * factor) as usize)
                    .min(MAX_DIMENSION);
                metadata.set(&key("rope.scaling.type"), "yarn");
                metadata.set(&key("rope.scaling.factor"), factor);
                metadata.set(&key("rope.scaling.original_context_length"), original);
            }
        }
        for (name, value) in [
            ("vocab_size", shape.vocab_size),
            ("context_length", window),
            ("block_count", shape.num_hidden_layers),
            ("embedding_length", shape.hidden_size),
            ("feed_forward_length", shape.intermediate_size),
            ("attention.head_count", shape.num_attention_heads),
            ("attention.head_count_kv", shape.kv_heads()),
            ("attention.key_length", shape.head_size()),
            ("attention.value_length", shape.head_size()),
            ("rope.dimension_count", shape.head_size()),
        ] {
            metadata.set(&key(name), value as u32);
        }
        metadata.set(&key("attention.layer_norm_rms_epsilon"), shape.rms_norm_eps);
        metadata.set(&key("rope.freq_base"), self.rope_base as f32);
        self.describe_sampling(metadata);
    }

    fn describe_sampling(&self, metadata: &mut Metadata) {
        let number = |name| self.generation[name].as_f64().map(|value| value as f32);
        let greedy = (self.generation["do_sample"] == false).then_some(0.0);
        metadata.set_some("general.sampling.temp", greedy.or(number("temperature")));
        metadata.set_some("general.sampling.top_k", number("top_k").map(|k| k as i32));
        metadata.set_some("general.sampling.top_p", number("top_p"));
        metadata.set_some("general.sampling.min_p", number("min_p"));
        metadata.set_some(
            "general.sampling.penalty_repeat",
            number("repetition_penalty"),
        );
    }

    /// Llama 3 slows each rotary frequency by its own divisor: not at all for short wavelengths,
    /// by `factor` for long ones, and by a blend between them.
    pub fn rope_divisors(&self) -> Option<Vec<f32>> {
        let Scaling::Llama3 {
            factor,
            low_freq_factor: low,
            high_freq_factor: high,
            original_max_position_embeddings: window,
        } = self.scaling
        else {
            return None;
        };
        let pairs = self.shape.head_size() / 2;
        let divisor = |pair| {
            let turns = window / (TAU * self.rope_base.powf(pair as f64 / pairs as f64));
            let kept = ((turns - low) / (high - low)).clamp(0.0, 1.0);
            ((1.0 - kept) / factor + kept).recip() as f32
        };
        Some((0..pairs).map(divisor).collect())
    }
}
