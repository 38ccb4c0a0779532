//! Phi-3 and Phi-4, which fuse their projections.

use inferna_core::Result;
use serde_json::json;

use super::decoder::{Decoder, inner, stop_at_window};
use crate::config::Config;
use crate::description::Description;
use crate::rope::Rope;
use crate::tensors::weight;

pub(super) fn phi3(config: &mut Config<'_>) -> Result<Description> {
    config.only(json!({"hidden_act": "silu", "attention_bias": false}))?;
    let (decoder, mut model) = Decoder::read(config, "phi3")?;
    let Decoder { width, head, .. } = decoder;
    config.supported("head_dim", head * decoder.heads == width)?;
    let inner = inner(config, &mut model, "intermediate_size")?;
    let fused = width + 2 * decoder.kv_heads * head;
    for index in 0..decoder.layers {
        model.layer(
            index,
            [
                decoder.norm("input_layernorm", "attn_norm"),
                weight("self_attn.qkv_proj", "attn_qkv", &[fused, width]),
                weight("self_attn.o_proj", "attn_output", &[width, width]),
                decoder.norm("post_attention_layernorm", "ffn_norm"),
                weight("mlp.gate_up_proj", "ffn_up", &[2 * inner, width]),
                weight("mlp.down_proj", "ffn_down", &[width, inner]),
            ],
        );
    }
    decoder.output(config, &mut model, decoder.norm("norm", "output_norm"));
    Rope::read(config, &["longrope", "su"])?.describe(config, &mut model, head)?;
    stop_at_window(config, &mut model).map(|()| model)
}
