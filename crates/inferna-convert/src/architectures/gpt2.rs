//! GPT-2, whose positions are learned and whose matrices are stored transposed.

use inferna_core::Result;
use serde_json::json;

use crate::config::Config;
use crate::description::Description;
use crate::tensors::weight;

pub(super) fn gpt2(config: &mut Config<'_>) -> Result<Description> {
    config.defaults(json!({"layer_norm_epsilon": 1e-5, "tie_word_embeddings": true}));
    if config.json["activation_function"] != "gelu_pytorch_tanh" {
        config.only(json!({"activation_function": "gelu_new"}))?;
    }
    config.only(json!({"scale_attn_weights": true, "scale_attn_by_inverse_layer_idx": false}))?;
    let (vocabulary, positions) = (config.size("vocab_size")?, config.size("n_positions")?);
    let (width, heads, layers) = (
        config.size("n_embd")?,
        config.size("n_head")?,
        config.layers("n_layer")?,
    );
    config.check("n_head", width.is_multiple_of(heads))?;
    let inner = config.size_or("n_inner", 4 * width)?;
    let mut model = Description::new("gpt2");
    model.size("context_length", positions);
    model.size("block_count", layers);
    model.size("embedding_length", width);
    model.size("feed_forward_length", inner);
    model.size("attention.head_count", heads);
    model.set(
        "attention.layer_norm_epsilon",
        config.number("layer_norm_epsilon")?,
    );
    model.add([
        weight("wte", "token_embd", &[vocabulary, width]),
        weight("wpe", "position_embd", &[positions, width]).f32(),
        weight("ln_f", "output_norm", &[width]).bias(true),
    ]);
    model.layer_prefix = "h";
    for index in 0..layers {
        let layer = [
            weight("ln_1", "attn_norm", &[width]),
            weight("attn.c_attn", "attn_qkv", &[3 * width, width]).transposed(),
            weight("attn.c_proj", "attn_output", &[width, width]).transposed(),
            weight("ln_2", "ffn_norm", &[width]),
            weight("mlp.c_fc", "ffn_up", &[inner, width]).transposed(),
            weight("mlp.c_proj", "ffn_down", &[width, inner]).transposed(),
        ];
        model.layer(index, layer.map(|part| part.bias(true)));
    }
    if !config.flag("tie_word_embeddings") {
        model.add([weight("lm_head", "output", &[vocabulary, width])]);
    }
    // Its causal mask is saved with it.
    model.skip(&[".attn.bias", ".attn.masked_bias", "lm_head.weight"]);
    Ok(model)
}
