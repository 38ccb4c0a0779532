//! BERT, RoBERTa and ModernBERT, as embedders or cross-encoders.

use inferna_core::Result;
use serde_json::json;

use crate::config::Config;
use crate::description::Description;
use crate::rope::Rope;
use crate::task::pooling_id;
use crate::tensors::{Order, weight};

struct Encoder {
    vocabulary: usize,
    width: usize,
    inner: usize,
    layers: usize,
    head: usize,
    classifies: bool,
}

fn start(
    config: &Config<'_>,
    architecture: &'static str,
    epsilon: &str,
) -> Result<(Encoder, Description)> {
    let (width, heads) = (
        config.size("hidden_size")?,
        config.size("num_attention_heads")?,
    );
    config.check("num_attention_heads", width.is_multiple_of(heads))?;
    config.only(json!({"is_decoder": false}))?;
    let class = config.json["architectures"][0].as_str().unwrap_or_default();
    let encoder = Encoder {
        vocabulary: config.size("vocab_size")?,
        width,
        inner: config.size("intermediate_size")?,
        layers: config.layers("num_hidden_layers")?,
        head: width / heads,
        classifies: class.ends_with("ForSequenceClassification"),
    };
    let mut model = Description::new(architecture);
    model.size("context_length", config.size("max_position_embeddings")?);
    model.size("embedding_length", width);
    model.size("feed_forward_length", encoder.inner);
    model.size("block_count", encoder.layers);
    model.size("attention.head_count", heads);
    model.set("attention.layer_norm_epsilon", config.number(epsilon)?);
    model.set("attention.causal", false);
    Ok((encoder, model))
}

pub(super) fn bert(config: &mut Config<'_>) -> Result<Description> {
    classic(config, 0, ["pooler.dense", "classifier"])
}

/// Its positions start after the id of its padding token.
pub(super) fn roberta(config: &mut Config<'_>) -> Result<Description> {
    config.defaults(json!({"pad_token_id": 1}));
    let first = config.count("pad_token_id")? + 1;
    classic(config, first, ["classifier.dense", "classifier.out_proj"])
}

fn classic(
    config: &Config<'_>,
    first_position: usize,
    [pooler, classifier]: [&str; 2],
) -> Result<Description> {
    config.only(json!({"hidden_act": "gelu", "position_embedding_type": "absolute"}))?;
    let (encoder, mut model) = start(config, "bert", "layer_norm_eps")?;
    let Encoder { width, inner, .. } = encoder;
    let (stored, segments) = (
        config.size("max_position_embeddings")?,
        config.size("type_vocab_size")?,
    );
    config.check("max_position_embeddings", stored > first_position)?;
    model.size("context_length", stored - first_position);
    model
        .metadata
        .set("tokenizer.ggml.token_type_count", segments as u32);
    let embeddings = [
        weight(
            "word_embeddings",
            "token_embd",
            &[encoder.vocabulary, width],
        ),
        weight(
            "position_embeddings",
            "position_embd",
            &[stored - first_position, width],
        )
        .stored_as(&[stored, width])
        .rows(Order::Skip(first_position))
        .f32(),
        weight("token_type_embeddings", "token_types", &[segments, width]).f32(),
        weight("LayerNorm", "token_embd_norm", &[width]).bias(true),
    ];
    model.add(embeddings.map(|part| part.within("embeddings.", "")));
    model.layer_prefix = "encoder.layer";
    for index in 0..encoder.layers {
        let layer = [
            weight("attention.self.query", "attn_q", &[width, width]),
            weight("attention.self.key", "attn_k", &[width, width]),
            weight("attention.self.value", "attn_v", &[width, width]),
            weight("attention.output.dense", "attn_output", &[width, width]),
            weight("attention.output.LayerNorm", "attn_output_norm", &[width]),
            weight("intermediate.dense", "ffn_up", &[inner, width]),
            weight("output.dense", "ffn_down", &[width, inner]),
            weight("output.LayerNorm", "layer_output_norm", &[width]),
        ];
        model.layer(index, layer.map(|part| part.bias(true)));
    }
    if encoder.classifies {
        let head = [
            weight(pooler, "cls", &[width, width]),
            weight(classifier, "cls.output", &[1, width]),
        ];
        model.add(head.map(|part| part.bias(true).f32()));
    }
    model.skip(&["pooler.", "cls.", "lm_head."]);
    Ok(model)
}

pub(super) fn modern(config: &mut Config<'_>) -> Result<Description> {
    config.defaults(
        json!({"norm_eps": 1e-5, "global_rope_theta": 160_000, "classifier_pooling": "cls"}),
    );
    // Without one of their own, the sliding layers have the others' base.
    if config
        .json
        .get("local_rope_theta")
        .is_some_and(|base| base.is_null())
    {
        config.json["local_rope_theta"] = config.json["global_rope_theta"].clone();
    }
    config.only(json!({"norm_bias": false, "attention_bias": false, "mlp_bias": false}))?;
    let (encoder, mut model) = start(config, "modern-bert", "norm_eps")?;
    let Encoder { width, inner, .. } = encoder;
    let activation = config.json["hidden_activation"].as_str().unwrap_or("gelu");
    config.supported(
        "hidden_activation",
        ["gelu", "gelu_pytorch_tanh", "silu"].contains(&activation),
    )?;
    if activation == "silu" {
        model.set("hidden_activation", activation);
    }
    let period = config.size_or("global_attn_every_n_layers", 3)?;
    let slides = config.other_layers(&["sliding_attention"], |index| index % period != 0)?;
    if slides.contains(&true) {
        model.size(
            "attention.sliding_window",
            config.size_or("local_attention", 128)?,
        );
        model.set("attention.sliding_window_pattern", slides);
    }
    let local = Rope::of_layers(config, "sliding_attention", "local_rope_theta", &[])?;
    model.set("rope.freq_base_swa", local.base as f32);
    model.add([
        weight(
            "embeddings.tok_embeddings",
            "token_embd",
            &[encoder.vocabulary, width],
        ),
        weight("embeddings.norm", "token_embd_norm", &[width]),
        weight("final_norm", "output_norm", &[width]),
    ]);
    for index in 0..encoder.layers {
        model.layer(
            index,
            (index > 0).then(|| weight("attn_norm", "attn_norm", &[width])),
        );
        model.layer(
            index,
            [
                weight("attn.Wqkv", "attn_qkv", &[3 * width, width]),
                weight("attn.Wo", "attn_output", &[width, width]),
                weight("mlp_norm", "ffn_norm", &[width]),
                weight("mlp.Wi", "ffn_up", &[2 * inner, width]),
                weight("mlp.Wo", "ffn_down", &[width, inner]),
            ],
        );
    }
    if encoder.classifies {
        config.only(json!({"classifier_bias": false, "classifier_activation": "gelu"}))?;
        let pooling = config.json["classifier_pooling"]
            .as_str()
            .and_then(pooling_id);
        model.set(
            "classifier.pooling_type",
            pooling.ok_or_else(|| config.impossible("classifier_pooling"))?,
        );
        model.add([
            weight("head.dense", "cls", &[width, width]).f32(),
            weight("head.norm", "cls.norm", &[width]),
            weight("classifier", "cls.output", &[1, width])
                .bias(true)
                .f32(),
        ]);
    }
    model.skip(&["head.", "decoder."]);
    let global = Rope::of_layers(config, "full_attention", "global_rope_theta", &[])?;
    global
        .describe(config, &mut model, encoder.head)
        .map(|_| model)
}
