//! The parts that most decoders share.

use inferna_core::Result;

use crate::config::Config;
use crate::description::Description;
use crate::rope::Rope;
use crate::tensors::{Order, Tensor, parameter, weight};

#[derive(Clone, Copy)]
pub(super) struct Decoder {
    pub vocabulary: usize,
    pub width: usize,
    pub layers: usize,
    pub heads: usize,
    pub kv_heads: usize,
    pub head: usize,
}

impl Decoder {
    /// Starts a description, with the usual settings and the token embeddings.
    pub fn read(config: &Config<'_>, architecture: &'static str) -> Result<(Self, Description)> {
        let (width, heads) = (
            config.size("hidden_size")?,
            config.size("num_attention_heads")?,
        );
        let decoder = Self {
            vocabulary: config.size("vocab_size")?,
            width,
            layers: config.layers("num_hidden_layers")?,
            heads,
            kv_heads: config.size_or("num_key_value_heads", heads)?,
            head: config.size_or("head_dim", width / heads)?,
        };
        config.check(
            "num_key_value_heads",
            heads.is_multiple_of(decoder.kv_heads),
        )?;
        config.check("head_dim", decoder.head.is_multiple_of(2))?;
        let mut model = Description::new(architecture);
        model.size("vocab_size", decoder.vocabulary);
        model.size("context_length", config.size("max_position_embeddings")?);
        model.size("block_count", decoder.layers);
        model.size("embedding_length", width);
        model.size("attention.head_count", heads);
        model.size("attention.head_count_kv", decoder.kv_heads);
        model.size("attention.key_length", decoder.head);
        model.size("attention.value_length", decoder.head);
        model.set(
            "attention.layer_norm_rms_epsilon",
            config.number("rms_norm_eps")?,
        );
        if config.json["is_causal"] == false {
            model.set("attention.causal", false);
        }
        model.add([weight(
            "embed_tokens",
            "token_embd",
            &[decoder.vocabulary, width],
        )]);
        model.skip(&["rotary_emb.inv_freq"]);
        Ok((decoder, model))
    }

    /// llama.cpp knows a recurrent layer by its having none.
    pub fn kv_heads_of(&self, recurrent: &[bool]) -> Vec<usize> {
        let heads = |&is_recurrent: &bool| if is_recurrent { 0 } else { self.kv_heads };
        recurrent.iter().map(heads).collect()
    }

    pub fn norm(&self, theirs: &str, ours: &str) -> Tensor {
        weight(theirs, ours, &[self.width])
    }

    /// The query, key, value and output.
    pub fn attention(&self) -> [Tensor; 4] {
        let (queries, keys) = (self.heads * self.head, self.kv_heads * self.head);
        [
            weight("self_attn.q_proj", "attn_q", &[queries, self.width]),
            weight("self_attn.k_proj", "attn_k", &[keys, self.width]),
            weight("self_attn.v_proj", "attn_v", &[keys, self.width]),
            weight("self_attn.o_proj", "attn_output", &[self.width, queries]),
        ]
    }

    /// As `attention`, for an architecture whose RoPE in llama.cpp turns neighbouring rows.
    pub fn interleaved_attention(&self) -> [Tensor; 4] {
        let [query, key, value, output] = self.attention();
        let order = Order::Interleaved(self.head);
        [query.rows(order), key.rows(order), value, output]
    }

    /// The norms of each query head and key head.
    pub fn head_norms(&self) -> [Tensor; 2] {
        [
            weight("self_attn.q_norm", "attn_q_norm", &[self.head]),
            weight("self_attn.k_norm", "attn_k_norm", &[self.head]),
        ]
    }

    pub fn mlp(&self, inner: usize) -> [Tensor; 3] {
        self.named_mlp(["mlp.gate_proj", "mlp.up_proj", "mlp.down_proj"], "", inner)
    }

    /// The gate, up and down matrices. `suffix` follows their names in GGUF.
    pub fn named_mlp(
        &self,
        [gate, up, down]: [&str; 3],
        suffix: &str,
        inner: usize,
    ) -> [Tensor; 3] {
        [
            weight(gate, &format!("ffn_gate{suffix}"), &[inner, self.width]),
            weight(up, &format!("ffn_up{suffix}"), &[inner, self.width]),
            weight(down, &format!("ffn_down{suffix}"), &[self.width, inner]),
        ]
    }

    /// Experts, which a checkpoint holds one by one under these names, or stacked with the gate
    /// and up matrices fused.
    pub fn experts(
        &self,
        module: &str,
        [gate, up, down]: [&str; 3],
        count: usize,
        inner: usize,
    ) -> [Tensor; 3] {
        let (wide, narrow) = ([count, inner, self.width], [count, self.width, inner]);
        let each = |name, ours, shape| weight(&format!("{module}.*.{name}"), ours, shape);
        let all = |name, shape| parameter(&format!("{module}.{name}"), "", shape);
        [
            each(gate, "ffn_gate_exps", &wide).or(all("gate_up_proj", &wide).half(0)),
            each(up, "ffn_up_exps", &wide).or(all("gate_up_proj", &wide).half(1)),
            each(down, "ffn_down_exps", &narrow).or(all("down_proj", &narrow)),
        ]
    }

    pub fn router(&self, theirs: &str, experts: usize) -> Tensor {
        weight(theirs, "ffn_gate_inp", &[experts, self.width]).f32()
    }

    /// Adds the last norm and the output layer.
    pub fn output(&self, config: &Config<'_>, model: &mut Description, norm: Tensor) {
        model.add([norm]);
        model.skip(&["lm_head.weight"]);
        if !config.flag("tie_word_embeddings") {
            model.add([weight("lm_head", "output", &[self.vocabulary, self.width])]);
        }
    }

    /// Ends a description as Llama's does, with RoPE over whole heads.
    pub fn finish(
        &self,
        config: &Config<'_>,
        mut model: Description,
        scalings: &[&str],
    ) -> Result<Description> {
        self.output(config, &mut model, self.norm("norm", "output_norm"));
        self.rope(config, model, scalings)
    }

    pub fn rope(
        &self,
        config: &Config<'_>,
        mut model: Description,
        scalings: &[&str],
    ) -> Result<Description> {
        let turned = Rope::read(config, scalings)?.describe(config, &mut model, self.head)?;
        config.supported("partial_rotary_factor", turned == self.head)?;
        Ok(model)
    }
}

/// Sets the size of the feed-forward layers, which is under `key`, and returns it.
pub(super) fn inner(config: &Config<'_>, model: &mut Description, key: &str) -> Result<usize> {
    let inner = config.size(key)?;
    model.size("feed_forward_length", inner);
    Ok(inner)
}

/// Sets the counts of experts, which are under these keys, and returns how many there are.
pub(super) fn expert_count(
    config: &Config<'_>,
    model: &mut Description,
    all: &str,
    used: &str,
) -> Result<usize> {
    let [all, used] = config.experts(all, used)?;
    model.size("expert_count", all);
    model.size("expert_used_count", used);
    Ok(all)
}

/// llama.cpp has no sliding window for some architectures. Up to its length, none is needed.
pub(super) fn stop_at_window(config: &Config<'_>, model: &mut Description) -> Result<()> {
    let (window, trained) = (
        config.count("sliding_window")?,
        config.size("max_position_embeddings")?,
    );
    if (1..trained).contains(&window) {
        model.size("context_length", window);
        model.notes.push(format!(
            "its context is {window} tokens, not {trained}, since llama.cpp cannot slide its window"
        ));
    }
    Ok(())
}
