//! Llama, and the families that differ from it by a setting or two.

use inferna_core::Result;
use serde_json::json;

use super::decoder::{Decoder, expert_count, inner, stop_at_window};
use crate::config::Config;
use crate::description::Description;
use crate::tensors::Tensor;

pub(super) const SCALINGS: &[&str] = &["linear", "yarn", "llama3"];

/// Adds each layer, with these as its feed-forward part.
pub(super) fn layers(
    config: &Config<'_>,
    decoder: &Decoder,
    model: &mut Description,
    mlp: &[Tensor],
) -> Result<()> {
    config.only(json!({"hidden_act": "silu"}))?;
    for index in 0..decoder.layers {
        layer(decoder, model, index, &attention(config, decoder), mlp);
    }
    Ok(())
}

pub(super) fn attention(config: &Config<'_>, decoder: &Decoder) -> [Tensor; 4] {
    let bias = config.flag("attention_bias");
    decoder.interleaved_attention().map(|part| part.bias(bias))
}

/// Adds one layer. `mixer` is its attention, or what takes the place of that.
pub(super) fn layer(
    decoder: &Decoder,
    model: &mut Description,
    index: usize,
    mixer: &[Tensor],
    mlp: &[Tensor],
) {
    let first = [decoder.norm("input_layernorm", "attn_norm")];
    let second = [decoder.norm("post_attention_layernorm", "ffn_norm")];
    model.layer(index, [&first, mixer, &second, mlp].concat());
}

pub(super) fn dense(
    config: &Config<'_>,
    architecture: &'static str,
    scalings: &[&str],
) -> Result<Description> {
    let (decoder, mut model) = Decoder::read(config, architecture)?;
    let mlp = decoder.mlp(inner(config, &mut model, "intermediate_size")?);
    let mlp = mlp.map(|part| part.bias(config.flag("mlp_bias")));
    layers(config, &decoder, &mut model, &mlp)?;
    decoder.finish(config, model, scalings)
}

pub(super) fn llama(config: &mut Config<'_>) -> Result<Description> {
    dense(config, "llama", SCALINGS)
}

pub(super) fn in_idefics3(config: &mut Config<'_>) -> Result<Description> {
    config.only(json!({"model_type": "llama"}))?;
    llama(config)
}

pub(super) fn mistral(config: &mut Config<'_>) -> Result<Description> {
    config.only(json!({"layer_types": null}))?;
    config.defaults(json!({"sliding_window": 4096}));
    let mut model = llama(config)?;
    stop_at_window(config, &mut model).map(|()| model)
}

pub(super) fn in_mistral3(config: &mut Config<'_>) -> Result<Description> {
    config.only(json!({"model_type": "mistral"}))?;
    mistral(config)
}

pub(super) fn mixtral(config: &mut Config<'_>) -> Result<Description> {
    config.defaults(json!({"rope_theta": 1e6}));
    let (decoder, mut model) = Decoder::read(config, "llama")?;
    let inner = inner(config, &mut model, "intermediate_size")?;
    let count = expert_count(
        config,
        &mut model,
        "num_local_experts",
        "num_experts_per_tok",
    )?;
    let mut mlp = vec![decoder.router("block_sparse_moe.gate", count)];
    mlp.extend(decoder.experts("block_sparse_moe.experts", ["w1", "w3", "w2"], count, inner));
    layers(config, &decoder, &mut model, &mlp)?;
    let mut model = decoder.finish(config, model, SCALINGS)?;
    stop_at_window(config, &mut model).map(|()| model)
}

/// Every fourth layer has no RoPE.
pub(super) fn smollm3(config: &mut Config<'_>) -> Result<Description> {
    config.defaults(json!({"rope_theta": 2e6, "tie_word_embeddings": true}));
    let layers = 1..=config.layers("num_hidden_layers")?;
    config.only(json!({
        "no_rope_layer_interval": 4,
        "no_rope_layers": Vec::from_iter(layers.map(|number| u8::from(number % 4 != 0))),
        "use_sliding_window": false,
        "attention_bias": false,
        "mlp_bias": false,
    }))?;
    dense(config, "smollm3", &["linear", "yarn"])
}
