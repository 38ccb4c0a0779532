//! Qwen2, Qwen3 and Qwen3.5, dense and with experts.

use inferna_core::Result;
use serde_json::json;

use super::decoder::{Decoder, expert_count, inner};
use crate::config::Config;
use crate::description::Description;
use crate::rope::Rope;
use crate::tensors::{Order, Tensor, Transform, parameter, weight};

const SCALINGS: &[&str] = &["linear", "yarn"];
const MLP: [&str; 3] = ["gate_proj", "up_proj", "down_proj"];

/// Sets what a layer's feed-forward part needs, and returns its tensors.
type Mlp = fn(&Config<'_>, &Decoder, &mut Description) -> Result<Vec<Tensor>>;

fn dense(config: &Config<'_>, decoder: &Decoder, model: &mut Description) -> Result<Vec<Tensor>> {
    Ok(decoder
        .mlp(inner(config, model, "intermediate_size")?)
        .into())
}

fn experts(config: &Config<'_>, decoder: &Decoder, model: &mut Description) -> Result<Vec<Tensor>> {
    let all = ["num_local_experts", "num_experts"]
        [usize::from(config.json["num_local_experts"].is_null())];
    let count = expert_count(config, model, all, "num_experts_per_tok")?;
    let inner = inner(config, model, "moe_intermediate_size")?;
    model.size("expert_feed_forward_length", inner);
    let mut mlp = vec![decoder.router("mlp.gate", count)];
    mlp.extend(decoder.experts("mlp.experts", MLP, count, inner));
    Ok(mlp)
}

/// Qwen2 has biases where Qwen3 has a norm for each head.
fn transformer(config: &Config<'_>, architecture: &'static str, mlp: Mlp) -> Result<Description> {
    config.only(json!({"hidden_act": "silu", "use_sliding_window": false}))?;
    let (decoder, mut model) = Decoder::read(config, architecture)?;
    let mlp = mlp(config, &decoder, &mut model)?;
    let is_qwen2 = architecture == "qwen2";
    for index in 0..decoder.layers {
        let [query, key, value, output] = decoder.attention();
        model.layer(index, [decoder.norm("input_layernorm", "attn_norm")]);
        model.layer(index, [query, key, value].map(|part| part.bias(is_qwen2)));
        model.layer(
            index,
            [output, decoder.norm("post_attention_layernorm", "ffn_norm")],
        );
        model.layer(index, mlp.clone());
        if !is_qwen2 {
            model.layer(index, decoder.head_norms());
        }
    }
    decoder.finish(config, model, SCALINGS)
}

pub(super) fn qwen2(config: &mut Config<'_>) -> Result<Description> {
    transformer(config, "qwen2", dense)
}

pub(super) fn qwen3(config: &mut Config<'_>) -> Result<Description> {
    config.only(json!({"attention_bias": false}))?;
    transformer(config, "qwen3", dense)
}

pub(super) fn qwen3_moe(config: &mut Config<'_>) -> Result<Description> {
    config.defaults(json!({"norm_topk_prob": false}));
    config.only(json!({
        "attention_bias": false,
        "norm_topk_prob": true,
        "decoder_sparse_step": 1,
        "mlp_only_layers": [],
    }))?;
    transformer(config, "qwen3moe", experts)
}

pub(super) fn qwen35(config: &mut Config<'_>) -> Result<Description> {
    hybrid(config, "qwen35", dense)
}

pub(super) fn qwen35_moe(config: &mut Config<'_>) -> Result<Description> {
    hybrid(config, "qwen35moe", |config, decoder, model| {
        let inner = config.size("shared_expert_intermediate_size")?;
        model.size("expert_shared_feed_forward_length", inner);
        let shared = decoder.named_mlp(MLP, "_shexp", inner);
        let gate = weight(
            "mlp.shared_expert_gate",
            "ffn_gate_inp_shexp",
            &[decoder.width],
        );
        let mut mlp = experts(config, decoder, model)?;
        mlp.extend(shared.map(|part| part.within("mlp.shared_expert.", "")));
        mlp.push(gate.stored_as(&[1, decoder.width]));
        Ok(mlp)
    })
}

/// Gated delta layers, with gated attention in every few.
fn hybrid(config: &mut Config<'_>, architecture: &'static str, mlp: Mlp) -> Result<Description> {
    config.defaults(json!({"partial_rotary_factor": 0.25, "head_dim": 256}));
    config.only(json!({"hidden_act": "silu", "attention_bias": false}))?;
    let (decoder, mut model) = Decoder::read(config, architecture)?;
    let mlp = mlp(config, &decoder, &mut model)?;
    let delta = gated_delta(config, decoder.width, &mut model)?;
    let interval = config.size_or("full_attention_interval", 4)?;
    let recurrent =
        config.other_layers(&["linear_attention"], |index| (index + 1) % interval != 0)?;
    let add_one = |norm: Tensor| norm.transform(Transform::AddOne(1.0));
    for (index, &is_recurrent) in recurrent.iter().enumerate() {
        model.layer(
            index,
            [
                add_one(decoder.norm("input_layernorm", "attn_norm")),
                add_one(decoder.norm("post_attention_layernorm", "post_attention_norm")),
            ],
        );
        if is_recurrent {
            model.layer(index, delta.clone());
        } else {
            let [_, key, value, output] = decoder.attention();
            let with_gate = [2 * decoder.heads * decoder.head, decoder.width];
            let query = weight("self_attn.q_proj", "attn_q", &with_gate);
            model.layer(index, [query, key, value, output]);
            model.layer(index, decoder.head_norms().map(add_one));
        }
        model.layer(index, mlp.clone());
    }
    model.set("attention.recurrent_layers", recurrent);
    // It drafts tokens, and we do not use it.
    model.skip(&["mtp."]);
    decoder.output(
        config,
        &mut model,
        add_one(decoder.norm("norm", "output_norm")),
    );
    let pairs = Rope::read(config, SCALINGS)?.describe(config, &mut model, decoder.head)? / 2;
    // Time, height and width take the frequencies in turn. In text all three are the position.
    let sections = [pairs.div_ceil(3), (pairs + 1) / 3, pairs / 3, 0];
    model.set(
        "rope.dimension_sections",
        Vec::from(sections.map(|count| count as i32)),
    );
    Ok(model)
}

fn gated_delta(config: &Config<'_>, width: usize, model: &mut Description) -> Result<[Tensor; 9]> {
    let (groups, heads) = (
        config.size("linear_num_key_heads")?,
        config.size("linear_num_value_heads")?,
    );
    let (head, kernel) = (
        config.size("linear_key_head_dim")?,
        config.size("linear_conv_kernel_dim")?,
    );
    config.check("linear_num_value_heads", heads.is_multiple_of(groups))?;
    config.only(json!({"linear_value_head_dim": head}))?;
    let (skip, values) = (2 * groups * head, heads * head);
    model.size("ssm.conv_kernel", kernel);
    model.size("ssm.state_size", head);
    model.size("ssm.group_count", groups);
    model.size("ssm.time_step_rank", heads);
    model.size("ssm.inner_size", values);
    let tiled = |skip, head| Order::Tiled {
        skip,
        groups,
        per_group: heads / groups,
        head,
    };
    Ok([
        weight("in_proj_qkv", "attn_qkv", &[skip + values, width]).rows(tiled(skip, head)),
        weight("in_proj_z", "attn_gate", &[values, width]).rows(tiled(0, head)),
        weight("in_proj_a", "ssm_alpha", &[heads, width]).rows(tiled(0, 1)),
        weight("in_proj_b", "ssm_beta", &[heads, width]).rows(tiled(0, 1)),
        weight("conv1d", "ssm_conv1d", &[skip + values, kernel])
            .stored_as(&[skip + values, 1, kernel])
            .rows(tiled(skip, head))
            .f32(),
        parameter("dt_bias", "ssm_dt.bias", &[heads]).rows(tiled(0, 1)),
        parameter("A_log", "ssm_a", &[heads])
            .rows(tiled(0, 1))
            .transform(Transform::NegativeExp),
        weight("norm", "ssm_norm", &[head]),
        weight("out_proj", "ssm_out", &[width, values]).columns(tiled(0, head)),
    ]
    .map(|part| part.within("linear_attn.", "")))
}
