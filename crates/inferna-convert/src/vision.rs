//! The vision encoder of an Idefics3 model, as the projector file that llama.cpp reads.

use inferna_core::Result;
use serde::Deserialize;
use serde_json::Value;

use crate::folder::Folder;
use crate::gguf::Metadata;
use crate::tensors::{Tensor, weight};

/// Whether a tensor of the checkpoint belongs to the projector.
pub(crate) fn is_its(name: &str) -> bool {
    name.starts_with("model.vision_model.") || name.starts_with("model.connector.")
}

/// A config leaves out the values that are transformers' defaults.
#[derive(Debug, Deserialize)]
#[serde(default)]
struct Encoder {
    hidden_size: usize,
    intermediate_size: usize,
    num_hidden_layers: usize,
    num_attention_heads: usize,
    image_size: usize,
    patch_size: usize,
    layer_norm_eps: f32,
    hidden_act: String,
}

impl Default for Encoder {
    fn default() -> Self {
        Self {
            hidden_size: 1152,
            intermediate_size: 3072,
            num_hidden_layers: 12,
            num_attention_heads: 16,
            image_size: 224,
            patch_size: 32,
            layer_norm_eps: 1e-6,
            hidden_act: "gelu_pytorch_tanh".into(),
        }
    }
}

pub(crate) struct Vision {
    encoder: Encoder,
    /// A square of patches with this side becomes one token.
    merge: usize,
    text_width: usize,
    mean: Vec<f32>,
    deviation: Vec<f32>,
}

impl Vision {
    pub fn read(folder: &Folder, config: &Value, text_width: usize) -> Result<Self> {
        let encoder = Encoder::deserialize(&config["vision_config"])
            .map_err(|e| folder.damaged(format!("config.json: {e}")))?;
        if encoder.hidden_act != "gelu_pytorch_tanh" {
            return Err(folder.unsupported("its vision encoder has an activation other than GELU"));
        }
        let settings = folder.json("preprocessor_config.json")?;
        let channels = |key| {
            <[f32; 3]>::deserialize(&settings[key])
                .unwrap_or([0.5; 3])
                .into()
        };
        let vision = Self {
            merge: config["scale_factor"].as_u64().unwrap_or(2) as usize,
            mean: channels("image_mean"),
            deviation: channels("image_std"),
            text_width,
            encoder,
        };
        let sizes = vision.sizes();
        let encoder = &vision.encoder;
        let plausible = sizes.iter().all(|(_, size)| (1..=1 << 15).contains(size))
            && encoder
                .image_size
                .is_multiple_of(encoder.patch_size * vision.merge)
            && encoder
                .hidden_size
                .is_multiple_of(encoder.num_attention_heads);
        plausible
            .then_some(vision)
            .ok_or_else(|| folder.damaged("the sizes of its vision encoder are impossible"))
    }

    /// `preproc_image_size` is left out: it would enlarge even a thumbnail to 17 tiles, and each
    /// takes seconds on a CPU.
    fn sizes(&self) -> [(&'static str, usize); 8] {
        let encoder = &self.encoder;
        [
            ("embedding_length", encoder.hidden_size),
            ("feed_forward_length", encoder.intermediate_size),
            ("block_count", encoder.num_hidden_layers),
            ("attention.head_count", encoder.num_attention_heads),
            ("image_size", encoder.image_size),
            ("patch_size", encoder.patch_size),
            ("projector.scale_factor", self.merge),
            ("projection_dim", self.text_width),
        ]
    }

    pub fn describe(&self, metadata: &mut Metadata) {
        metadata.set("general.architecture", "clip");
        metadata.set("general.type", "mmproj");
        metadata.set("clip.projector_type", "idefics3");
        metadata.set("clip.has_vision_encoder", true);
        metadata.set("clip.use_gelu", true);
        for (name, size) in self.sizes() {
            metadata.set(&format!("clip.vision.{name}"), size as u32);
        }
        metadata.set(
            "clip.vision.attention.layer_norm_epsilon",
            self.encoder.layer_norm_eps,
        );
        metadata.set("clip.vision.image_mean", self.mean.clone());
        metadata.set("clip.vision.image_std", self.deviation.clone());
    }

    pub fn tensors(&self) -> Vec<Tensor> {
        let Encoder {
            hidden_size: width,
            intermediate_size: inner,
            patch_size: patch,
            ..
        } = self.encoder;
        let patches = (self.encoder.image_size / patch).pow(2);
        let merged = [self.text_width, width * self.merge.pow(2)];
        let outer = [
            weight(
                "embeddings.patch_embedding",
                "patch_embd",
                &[width, 3, patch, patch],
            )
            .bias(true),
            weight(
                "embeddings.position_embedding",
                "position_embd",
                &[patches, width],
            )
            .f32(),
            weight("post_layernorm", "post_ln", &[width]).bias(true),
        ];
        let mut tensors = Vec::from(outer.map(|part| part.within("vision_model.", "v.")));
        tensors.push(weight(
            "connector.modality_projection.proj",
            "mm.model.fc",
            &merged,
        ));
        for index in 0..self.encoder.num_hidden_layers {
            let layer = [
                weight("layer_norm1", "ln1", &[width]),
                weight("self_attn.q_proj", "attn_q", &[width, width]),
                weight("self_attn.k_proj", "attn_k", &[width, width]),
                weight("self_attn.v_proj", "attn_v", &[width, width]),
                weight("self_attn.out_proj", "attn_out", &[width, width]),
                weight("layer_norm2", "ln2", &[width]),
                weight("mlp.fc1", "ffn_up", &[inner, width]),
                weight("mlp.fc2", "ffn_down", &[width, inner]),
            ];
            let (theirs, ours) = (
                format!("vision_model.encoder.layers.{index}."),
                format!("v.blk.{index}."),
            );
            tensors.extend(layer.map(|part| part.bias(true).within(&theirs, &ours)));
        }
        tensors
    }
}
