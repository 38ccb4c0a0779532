//! Gemma 3 and 4, most of whose layers attend within a sliding window.

use inferna_core::Result;
use serde_json::{Value, json};

use super::decoder::{Decoder, expert_count, inner};
use crate::config::Config;
use crate::description::Description;
use crate::rope::Rope;
use crate::tensors::{Tensor, Transform, parameter, weight};

/// llama.cpp takes a Gemma 3 with this many layers for the 27B, whose queries have another scale.
const LAYERS_OF_27B: usize = 62;

/// Also says whether each layer slides.
fn start(
    config: &mut Config<'_>,
    architecture: &'static str,
) -> Result<(Decoder, Description, Vec<bool>)> {
    config.defaults(json!({
        "num_attention_heads": 8,
        "num_key_value_heads": 4,
        "head_dim": 256,
        "max_position_embeddings": 131_072,
        "rms_norm_eps": 1e-6,
        "rope_theta": 1e6,
        "tie_word_embeddings": true,
    }));
    config.only(json!({
        "hidden_activation": "gelu_pytorch_tanh",
        "attention_bias": false,
        "attn_logit_softcapping": null,
    }))?;
    let (decoder, mut model) = Decoder::read(config, architecture)?;
    let period = config.size_or("sliding_window_pattern", 6)?;
    let slides = config.other_layers(&["sliding_attention"], |index| (index + 1) % period != 0)?;
    if slides.contains(&true) {
        model.size("attention.sliding_window", config.size("sliding_window")?);
    }
    model.set("attention.sliding_window_pattern", slides.clone());
    let local = Rope::of_layers(config, "sliding_attention", "rope_local_base_freq", &[])?;
    config.supported("rope_parameters", local.share == 1.0)?;
    model.set("rope.freq_base_swa", local.base as f32);
    let capped = !config.json["final_logit_softcapping"].is_null();
    let cap = capped.then(|| config.number("final_logit_softcapping"));
    model.set("final_logit_softcapping", cap.unwrap_or(Ok(0.0))?);
    Ok((decoder, model, slides))
}

fn norms(decoder: &Decoder) -> [Tensor; 4] {
    [
        decoder.norm("input_layernorm", "attn_norm"),
        decoder.norm("post_attention_layernorm", "post_attention_norm"),
        decoder.norm("pre_feedforward_layernorm", "ffn_norm"),
        decoder.norm("post_feedforward_layernorm", "post_ffw_norm"),
    ]
}

pub(super) fn gemma3(config: &mut Config<'_>) -> Result<Description> {
    config.defaults(
        json!({"vocab_size": 262_208, "sliding_window": 4096, "query_pre_attn_scalar": 256}),
    );
    let encodes = config.flag("use_bidirectional_attention");
    let (decoder, mut model, _) =
        start(config, if encodes { "gemma-embedding" } else { "gemma3" })?;
    let inner = inner(config, &mut model, "intermediate_size")?;
    // llama.cpp has no setting for the queries' scale, so their norm makes up the difference.
    let assumed = match decoder.layers == LAYERS_OF_27B && !encodes {
        true => decoder.width / decoder.heads,
        false => decoder.head,
    };
    let scale = (assumed as f32 / config.number("query_pre_attn_scalar")?).sqrt();
    let add_one = |norm: Tensor| norm.transform(Transform::AddOne(1.0));
    for index in 0..decoder.layers {
        let [query, key] = decoder.head_norms();
        model.layer(index, norms(&decoder).map(add_one));
        model.layer(
            index,
            [query.transform(Transform::AddOne(scale)), add_one(key)],
        );
        model.layer(index, decoder.attention());
        model.layer(index, decoder.mlp(inner));
    }
    decoder.output(
        config,
        &mut model,
        add_one(decoder.norm("norm", "output_norm")),
    );
    let global = Rope::of_layers(config, "full_attention", "rope_theta", &["linear"])?;
    config.supported("rope_parameters", global.share == 1.0)?;
    global
        .describe(config, &mut model, decoder.head)
        .map(|_| model.with_large_activations())
}

pub(super) fn gemma4(config: &mut Config<'_>) -> Result<Description> {
    let has_inputs = config.json["model_type"] != "gemma4_unified_text";
    config.defaults(json!({
        "vocab_size": 262_144,
        "sliding_window": 512,
        "hidden_size_per_layer_input": if has_inputs { 256 } else { 0 },
        "rope_parameters": {"full_attention": {"rope_type": "proportional", "partial_rotary_factor": 0.25}},
    }));
    config.only(json!({"use_bidirectional_attention": "vision"}))?;
    let (local, mut model, slides) = start(config, "gemma4")?;
    let global = global_layers(config, local, &slides)?;
    let of_layer = |index: usize| if slides[index] { local } else { global };
    let Decoder { width, layers, .. } = local;
    model.sizes(
        "attention.head_count_kv",
        (0..layers).map(|index| of_layer(index).kv_heads),
    );
    for key in [
        "attention.key_length",
        "attention.value_length",
        "rope.dimension_count",
    ] {
        model.size(key, global.head);
        model.size(&format!("{key}_swa"), local.head);
    }

    // The last layers read the KV cache of the two before them, which llama.cpp takes to be in this order.
    let shared = config.count("num_kv_shared_layers")?;
    let own = layers.saturating_sub(shared);
    let is_usual = shared == 0 || slides[..own].ends_with(&[true, false]);
    config.supported("num_kv_shared_layers", is_usual)?;
    config.supported(
        "layer_types",
        slides.contains(&true) && slides.ends_with(&[false]),
    )?;
    model.size("attention.shared_kv_layers", shared);
    let inner = config.size("intermediate_size")?;
    let inner = |index| inner << usize::from(index >= own && config.flag("use_double_wide_mlp"));
    model.sizes("feed_forward_length", (0..layers).map(inner));

    let mut extra = gemma4_experts(config, &local, &mut model)?;
    extra.extend(per_layer_inputs(config, &local, &mut model)?);
    for (index, &is_local) in slides.iter().enumerate() {
        let [query, key, value, output] = of_layer(index).attention();
        let [query_norm, key_norm] = of_layer(index).head_norms();
        model.layer(index, norms(&local));
        model.layer(index, [query, query_norm, output]);
        if index >= own {
            let unused = ["k_", "v_"].map(|start| format!("layers.{index}.self_attn.{start}"));
            model.unneeded.extend(unused);
        } else if config.flag("attention_k_eq_v") && !is_local {
            model.layer(index, [key, key_norm]);
        } else {
            model.layer(index, [key, key_norm, value]);
        }
        model.layer(index, local.mlp(inner(index)));
        model.layer(index, extra.clone());
        model.layer(
            index,
            [parameter("layer_scalar", "layer_output_scale.weight", &[1])],
        );
    }
    local.output(config, &mut model, weight("norm", "output_norm", &[width]));
    let rope = Rope::of_layers(config, "full_attention", "rope_theta", &["proportional"])?;
    config.supported(
        "rope_parameters",
        matches!(rope.scaling, crate::rope::Scaling::Proportional),
    )?;
    rope.describe(config, &mut model, global.head)
        .map(|_| model.with_large_activations())
}

/// The layers with full attention have heads of their own. Newer files list them layer by layer.
fn global_layers(config: &Config<'_>, local: Decoder, slides: &[bool]) -> Result<Decoder> {
    let fewer = config
        .flag("attention_k_eq_v")
        .then(|| &config.json["num_global_key_value_heads"]);
    let mut json =
        json!({"head_dim": config.size_or("global_head_dim", 512)?, "num_key_value_heads": fewer});
    if let Some(listed) = config.json["per_layer_config"].as_object() {
        json = listed.values().next().cloned().unwrap_or(Value::Null);
        let is_global = |key: &String| {
            key.parse()
                .is_ok_and(|index: usize| slides.get(index) == Some(&false))
        };
        let alike = listed
            .iter()
            .all(|(key, own)| is_global(key) && *own == json);
        let count = slides.iter().filter(|slides| !**slides).count();
        config.supported(
            "per_layer_config",
            alike && [0, count].contains(&listed.len()),
        )?;
    }
    let own = Config { json, ..*config };
    let global = Decoder {
        head: own.size_or("head_dim", local.head)?,
        kv_heads: own.size_or("num_key_value_heads", local.kv_heads)?,
        ..local
    };
    own.check("head_dim", global.head.is_multiple_of(2))?;
    own.check(
        "num_key_value_heads",
        global.heads.is_multiple_of(global.kv_heads),
    )?;
    Ok(global)
}

/// The experts that run beside each layer's dense part, if there are any.
fn gemma4_experts(
    config: &Config<'_>,
    decoder: &Decoder,
    model: &mut Description,
) -> Result<Vec<Tensor>> {
    if !config.flag("enable_moe_block") {
        return Ok(Vec::new());
    }
    let count = expert_count(config, model, "num_experts", "top_k_experts")?;
    let inner = config.size_or(
        "moe_intermediate_size",
        config.count("expert_intermediate_size")?,
    )?;
    model.size("expert_feed_forward_length", inner);
    let mut parts = vec![
        decoder.router("router.proj", count),
        parameter("router.scale", "ffn_gate_inp.scale", &[decoder.width]),
        parameter("router.per_expert_scale", "ffn_down_exps.scale", &[count]),
        decoder.norm("pre_feedforward_layernorm_2", "pre_ffw_norm_2"),
        decoder.norm("post_feedforward_layernorm_1", "post_ffw_norm_1"),
        decoder.norm("post_feedforward_layernorm_2", "post_ffw_norm_2"),
    ];
    parts.extend(decoder.experts(
        "experts",
        ["gate_proj", "up_proj", "down_proj"],
        count,
        inner,
    ));
    Ok(parts)
}

/// The smaller models look each token up again for each layer. Returns what a layer has for that.
fn per_layer_inputs(
    config: &Config<'_>,
    decoder: &Decoder,
    model: &mut Description,
) -> Result<Vec<Tensor>> {
    let size = config.count("hidden_size_per_layer_input")?;
    model.size("embedding_length_per_layer_input", size);
    if size == 0 {
        return Ok(Vec::new());
    }
    let (all, width) = (size * decoder.layers, decoder.width);
    model.add([
        weight(
            "embed_tokens_per_layer",
            "per_layer_token_embd",
            &[decoder.vocabulary, all],
        ),
        weight(
            "per_layer_model_projection",
            "per_layer_model_proj",
            &[all, width],
        ),
        weight("per_layer_projection_norm", "per_layer_proj_norm", &[size]),
    ]);
    Ok(vec![
        weight("per_layer_input_gate", "inp_gate", &[size, width]),
        weight("per_layer_projection", "proj", &[width, size]),
        decoder.norm("post_per_layer_input_norm", "post_norm"),
    ])
}
