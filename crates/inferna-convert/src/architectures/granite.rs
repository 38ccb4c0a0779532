//! Granite: Llama with four scales, and then experts and Mamba-2 layers.

use inferna_core::Result;
use serde_json::json;

use super::decoder::{Decoder, expert_count, inner};
use super::llama::{self, SCALINGS};
use crate::config::Config;
use crate::description::Description;
use crate::tensors::{Tensor, Transform, parameter, weight};

fn with_scales(config: &Config<'_>, mut model: Description) -> Result<Description> {
    for (theirs, ours) in [
        ("attention_multiplier", "attention.scale"),
        ("embedding_multiplier", "embedding_scale"),
        ("residual_multiplier", "residual_scale"),
        ("logits_scaling", "logit_scale"),
    ] {
        let given = config.json.get(theirs).map(|_| config.number(theirs));
        model.set(ours, given.unwrap_or(Ok(1.0))?);
    }
    Ok(model.with_large_activations())
}

pub(super) fn dense(config: &mut Config<'_>) -> Result<Description> {
    with_scales(config, llama::dense(config, "granite", SCALINGS)?)
}

pub(super) fn experts(config: &mut Config<'_>) -> Result<Description> {
    let (decoder, mut model) = Decoder::read(config, "granitemoe")?;
    let mlp = mlp(config, &decoder, &mut model)?;
    llama::layers(config, &decoder, &mut model, &mlp)?;
    with_scales(config, decoder.finish(config, model, SCALINGS)?)
}

/// Granite 4's class, which also holds models with no Mamba layer or no experts.
pub(super) fn hybrid(config: &mut Config<'_>) -> Result<Description> {
    config.only(json!({"hidden_act": "silu"}))?;
    let recurrent = config.other_layers(&["mamba", "linear_attention"], |_| true)?;
    // A recurrent cache cannot roll back, so a model gets one only if it needs it.
    let architecture = if recurrent.contains(&true) {
        "granitehybrid"
    } else {
        "granite"
    };
    let (decoder, mut model) = Decoder::read(config, architecture)?;
    let mlp = mlp(config, &decoder, &mut model)?;
    for (index, &is_recurrent) in recurrent.iter().enumerate() {
        let mixer: &[Tensor] = match is_recurrent {
            true => &mamba(config, decoder.width, &mut model)?,
            false => &llama::attention(config, &decoder),
        };
        llama::layer(&decoder, &mut model, index, mixer, &mlp);
    }
    if recurrent.contains(&true) {
        model.sizes("attention.head_count_kv", decoder.kv_heads_of(&recurrent));
    }
    // llama.cpp reads this key as whether Granite has RoPE at all.
    model.set(
        "rope.scaling.finetuned",
        config.json["position_embedding_type"] == "rope",
    );
    with_scales(config, decoder.finish(config, model, SCALINGS)?)
}

/// Experts, a feed-forward layer that every token goes through, or both.
fn mlp(config: &Config<'_>, decoder: &Decoder, model: &mut Description) -> Result<Vec<Tensor>> {
    let shared = |suffix, inner| {
        let names = ["input_linear", "input_linear", "output_linear"];
        let [gate, up, down] = decoder.named_mlp(names, suffix, inner);
        [gate.half(0), up.half(1), down].map(|part| part.within("shared_mlp.", ""))
    };
    if config.count("num_local_experts")? == 0 {
        return Ok(shared("", inner(config, model, "shared_intermediate_size")?).into());
    }
    let count = expert_count(config, model, "num_local_experts", "num_experts_per_tok")?;
    let inner = inner(config, model, "intermediate_size")?;
    let (wide, narrow) = ([count, inner, decoder.width], [count, decoder.width, inner]);
    let experts = [
        decoder.router("router.layer", count),
        weight("input_linear", "ffn_gate_exps", &wide).half(0),
        weight("input_linear", "ffn_up_exps", &wide).half(1),
        weight("output_linear", "ffn_down_exps", &narrow),
    ];
    let mut mlp = Vec::from(experts.map(|part| part.within("block_sparse_moe.", "")));
    if let inner @ 1.. = config.count("shared_intermediate_size")? {
        model.size("expert_shared_feed_forward_length", inner);
        mlp.extend(shared("_shexp", inner));
    }
    Ok(mlp)
}

fn mamba(config: &Config<'_>, width: usize, model: &mut Description) -> Result<[Tensor; 7]> {
    // With more groups, llama.cpp would normalize each apart.
    config.only(json!({"mamba_expand": 2, "mamba_n_groups": 1, "mamba_proj_bias": false, "mamba_conv_bias": true}))?;
    let (heads, state) = (config.size("mamba_n_heads")?, config.size("mamba_d_state")?);
    let (inner, kernel) = (2 * width, config.size("mamba_d_conv")?);
    config.check("mamba_n_heads", inner.is_multiple_of(heads))?;
    model.size("ssm.conv_kernel", kernel);
    model.size("ssm.state_size", state);
    model.size("ssm.group_count", 1);
    model.size("ssm.time_step_rank", heads);
    model.size("ssm.inner_size", inner);
    let channels = inner + 2 * state;
    let per_head = |theirs, ours| {
        parameter(theirs, ours, &[heads, 1])
            .stored_as(&[heads])
            .f32()
    };
    Ok([
        weight("in_proj", "ssm_in", &[inner + channels + heads, width]),
        weight("conv1d", "ssm_conv1d", &[channels, kernel])
            .stored_as(&[channels, 1, kernel])
            .bias(true)
            .f32(),
        parameter("dt_bias", "ssm_dt.bias", &[heads]),
        per_head("A_log", "ssm_a").transform(Transform::NegativeExp),
        per_head("D", "ssm_d"),
        weight("norm", "ssm_norm", &[inner]),
        weight("out_proj", "ssm_out", &[width, inner]),
    ]
    .map(|part| part.within("mamba.", "")))
}
