//! LFM2, most of whose layers are short convolutions.

use inferna_core::Result;
use serde_json::json;

use super::decoder::{Decoder, expert_count};
use crate::config::Config;
use crate::description::Description;
use crate::tensors::{Tensor, parameter, weight};

const MLP: [&str; 3] = ["w1", "w3", "w2"];
/// llama.cpp's number for a router that ends in a sigmoid.
const SIGMOID: usize = 2;

pub(super) fn dense(config: &mut Config<'_>) -> Result<Description> {
    config.defaults(json!({"block_auto_adjust_ff_dim": true, "block_ffn_dim_multiplier": 1.0}));
    let key =
        ["block_ff_dim", "intermediate_size"][usize::from(config.json["block_ff_dim"].is_null())];
    let mut inner = config.size(key)?;
    if config.flag("block_auto_adjust_ff_dim") {
        inner = 2 * inner / 3;
        if let Some(multiplier) = config.json["block_ffn_dim_multiplier"].as_f64() {
            let scaled = (multiplier * inner as f64) as u32 as usize;
            inner = scaled.next_multiple_of(config.size_or("block_multiple_of", 256)?);
        }
    }
    config.check(key, inner > 0)?;
    let (decoder, mut model) = start(config, "lfm2", inner)?;
    let mlp = decoder.named_mlp(MLP, "", inner);
    (0..decoder.layers).for_each(|index| model.layer(index, feed_forward(&mlp)));
    finish(config, &decoder, model)
}

pub(super) fn experts(config: &mut Config<'_>) -> Result<Description> {
    config.only(
        json!({"norm_topk_prob": true, "use_expert_bias": true, "routed_scaling_factor": 1}),
    )?;
    let (inner, narrow) = (
        config.size("intermediate_size")?,
        config.size("moe_intermediate_size")?,
    );
    let (decoder, mut model) = start(config, "lfm2moe", inner)?;
    let count = expert_count(config, &mut model, "num_experts", "num_experts_per_tok")?;
    let leading = config.count("num_dense_layers")?;
    model.size("leading_dense_block_count", leading);
    model.size("expert_feed_forward_length", narrow);
    model.size("expert_gating_func", SIGMOID);
    let dense = decoder.named_mlp(MLP, "", inner);
    let mut experts = Vec::from(decoder.experts("experts", MLP, count, narrow));
    experts.push(decoder.router("gate", count));
    experts.push(parameter("expert_bias", "exp_probs_b.bias", &[count]));
    for index in 0..decoder.layers {
        model.layer(
            index,
            feed_forward(if index < leading { &dense } else { &experts }),
        );
    }
    finish(config, &decoder, model)
}

fn feed_forward(parts: &[Tensor]) -> Vec<Tensor> {
    let parts = parts.iter().cloned();
    parts.map(|part| part.within("feed_forward.", "")).collect()
}

/// All but the feed-forward layers and the output.
fn start(
    config: &mut Config<'_>,
    architecture: &'static str,
    inner: usize,
) -> Result<(Decoder, Description)> {
    config.defaults(json!({"norm_eps": 1e-5, "rope_theta": 1e6, "tie_word_embeddings": true}));
    config.json["rms_norm_eps"] = config.json["norm_eps"].clone();
    if let Some(tied) = config.json["tie_embedding"].as_bool() {
        config.json["tie_word_embeddings"] = tied.into();
    }
    config.only(json!({"conv_bias": false}))?;
    let (decoder, mut model) = Decoder::read(config, architecture)?;
    let Decoder { width, head, .. } = decoder;
    config.supported("head_dim", head * decoder.heads == width)?;
    let kernel = config.size("conv_L_cache")?;
    config.supported("conv_L_cache", kernel > 1)?;
    let attending = config.json["full_attn_idxs"].as_array();
    let is_conv = |index: usize| attending.is_some_and(|layers| !layers.contains(&index.into()));
    let recurrent = config.other_layers(&["conv"], is_conv)?;
    model.size("feed_forward_length", inner);
    model.size("shortconv.l_cache", kernel);
    model.sizes("attention.head_count_kv", decoder.kv_heads_of(&recurrent));
    for (index, is_recurrent) in recurrent.into_iter().enumerate() {
        model.layer(
            index,
            [
                decoder.norm("operator_norm", "attn_norm"),
                decoder.norm("ffn_norm", "ffn_norm"),
            ],
        );
        if is_recurrent {
            model.layer(
                index,
                [
                    weight("conv.in_proj", "shortconv.in_proj", &[3 * width, width]),
                    weight("conv.conv", "shortconv.conv", &[width, kernel])
                        .stored_as(&[width, 1, kernel])
                        .f32(),
                    weight("conv.out_proj", "shortconv.out_proj", &[width, width]),
                ],
            );
        } else {
            let [query, key, value, _] = decoder.attention();
            model.layer(
                index,
                [
                    query,
                    key,
                    value,
                    weight("self_attn.out_proj", "attn_output", &[width, width]),
                    weight("self_attn.q_layernorm", "attn_q_norm", &[head]),
                    weight("self_attn.k_layernorm", "attn_k_norm", &[head]),
                ],
            );
        }
    }
    Ok((decoder, model))
}

fn finish(config: &Config<'_>, decoder: &Decoder, mut model: Description) -> Result<Description> {
    // It is the last norm, whatever both its names say.
    decoder.output(
        config,
        &mut model,
        decoder.norm("embedding_norm", "token_embd_norm"),
    );
    decoder.rope(config, model, &["linear", "yarn"])
}
