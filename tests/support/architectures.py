"""The settings of a tiny model of each architecture, spelled as its makers' files spell them."""

from typing import NamedTuple


class Case(NamedTuple):
    architecture: str
    model_type: str
    vocabulary: str
    settings: dict
    modules: tuple = ()
    """sentence-transformers' modules after the model, each a name with its settings."""
    files: dict | None = None

    def config(self):
        text = _SMALL | self.settings
        if "rope_parameters" in text:
            del text["rope_theta"]
        outer = {"architectures": [self.architecture], "model_type": self.model_type}
        if "vision_config" not in text:
            return text | outer
        outer |= {key: text[key] for key in ("vision_config", "tie_word_embeddings")}
        del text["vision_config"]
        return outer | {"text_config": text}


_SMALL = {
    "vocab_size": 320,
    "hidden_size": 64,
    "intermediate_size": 80,
    "num_hidden_layers": 2,
    "num_attention_heads": 4,
    "num_key_value_heads": 2,
    "max_position_embeddings": 512,
    "rms_norm_eps": 1e-6,
    "rope_theta": 1000.0,
    "tie_word_embeddings": False,
    "pad_token_id": 0,
    "bos_token_id": None,
    "eos_token_id": None,
}
_TIED = {"tie_word_embeddings": True}
_FOUR = {"num_hidden_layers": 4}
_LLAMA3_ROPE = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}
_YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 128}
_QWEN3 = {"head_dim": 32, "rope_parameters": {"rope_type": "default", "rope_theta": 500.0}}
_EXPERTS = {"num_experts": 4, "num_experts_per_tok": 2, "moe_intermediate_size": 32}
_GRANITE = {
    "attention_multiplier": 0.1,
    "embedding_multiplier": 3,
    "residual_multiplier": 0.6,
    "logits_scaling": 0.8,
}
_GRANITE_EXPERTS = _GRANITE | {"num_local_experts": 4, "num_experts_per_tok": 2}
_GRANITE4 = _GRANITE | {
    "num_local_experts": 0,
    "num_experts_per_tok": 0,
    "shared_intermediate_size": 96,
    "mamba_n_heads": 8,
    "mamba_d_state": 16,
    "mamba_d_conv": 4,
    "mamba_chunk_size": 16,
}
_MAMBA = {
    "num_hidden_layers": 3,
    "layer_types": ["mamba", "attention", "mamba"],
    "position_embedding_type": "nope",
}
_GEMMA = _TIED | _FOUR | {"head_dim": 32, "sliding_window": 16}
_GEMMA3 = _GEMMA | {
    "sliding_window_pattern": 2,
    "query_pre_attn_scalar": 24,
    "rope_local_base_freq": 100.0,
    "rope_scaling": {"rope_type": "linear", "factor": 8.0},
}
_GEMMA4 = _GEMMA | {
    "layer_types": ["sliding_attention", "full_attention"] * 2,
    "global_head_dim": 64,
    "final_logit_softcapping": 30.0,
    "rope_parameters": {
        "sliding_attention": {"rope_type": "default", "rope_theta": 100.0},
        "full_attention": {
            "rope_type": "proportional",
            "partial_rotary_factor": 0.25,
            "rope_theta": 1000.0,
        },
    },
}
_GEMMA4_EDGE = _GEMMA4 | {
    "hidden_size_per_layer_input": 32,
    "vocab_size_per_layer_input": 320,
    "num_kv_shared_layers": 2,
    "use_double_wide_mlp": True,
}
_GEMMA4_LARGE = _GEMMA4 | {
    "hidden_size_per_layer_input": 0,
    "attention_k_eq_v": True,
    "num_global_key_value_heads": 1,
}
_GEMMA4_EXPERTS = {
    "enable_moe_block": True,
    "num_experts": 4,
    "top_k_experts": 2,
    "moe_intermediate_size": 32,
}
_QWEN35 = {
    "num_hidden_layers": 3,
    "layer_types": ["linear_attention", "full_attention", "linear_attention"],
    "head_dim": 32,
    "linear_conv_kernel_dim": 4,
    "linear_key_head_dim": 16,
    "linear_value_head_dim": 16,
    "linear_num_key_heads": 2,
    "linear_num_value_heads": 6,
    "rope_parameters": {
        "rope_type": "default",
        "rope_theta": 1000.0,
        "partial_rotary_factor": 0.25,
        "mrope_section": [2, 1, 1],
        "mrope_interleaved": True,
    },
}
_LFM2 = _TIED | {"num_hidden_layers": 3, "conv_L_cache": 3, "norm_eps": 1e-5}
_EYES = {"hidden_size": 16, "intermediate_size": 16, "num_hidden_layers": 1}
_SIGLIP = _EYES | {"num_attention_heads": 2, "image_size": 32, "patch_size": 2}
_QWEN_EYES = _EYES | {"depth": 1, "num_heads": 2, "out_hidden_size": 64, "patch_size": 2}


def _longrope(pairs, original):
    factors = {
        "short_factor": [1 + pair / 10 for pair in range(pairs)],
        "long_factor": [1.0 + pair for pair in range(pairs)],
    }
    return {
        "rope_scaling": {"type": "longrope", **factors},
        "original_max_position_embeddings": original,
    }


def _writer(family, model_type, vocabulary, settings):
    ending = "ConditionalGeneration" if "vision_config" in settings else "CausalLM"
    return Case(f"{family}For{ending}", model_type, vocabulary, settings)


TEXT = {
    "llama3": _writer("Llama", "llama", "llama3", _TIED | {"rope_scaling": _LLAMA3_ROPE}),
    "llama2": _writer(
        "Llama", "llama", "llama2", {"rope_scaling": {"type": "linear", "factor": 2.0}}
    ),
    "llama-bias": _writer("Llama", "llama", "llama3", {"attention_bias": True, "mlp_bias": True}),
    "mistral": _writer("Mistral", "mistral", "mistral", {"sliding_window": None}),
    "mistral-nemo": _writer(
        "Mistral", "mistral", "tekken", {"sliding_window": None, "head_dim": 32}
    ),
    "mixtral": _writer(
        "Mixtral", "mixtral", "llama2", {"num_local_experts": 4, "num_experts_per_tok": 2}
    ),
    "smollm3": _writer("SmolLM3", "smollm3", "llama3", _TIED | _FOUR),
    "qwen2": _writer("Qwen2", "qwen2", "qwen2", {}),
    "qwen2-yarn": _writer("Qwen2", "qwen2", "qwen2", {"rope_scaling": _YARN}),
    "qwen3": _writer("Qwen3", "qwen3", "qwen2", _QWEN3),
    "qwen3-moe": _writer(
        "Qwen3Moe", "qwen3_moe", "qwen2", _QWEN3 | _EXPERTS | {"norm_topk_prob": True}
    ),
    "qwen35": _writer("Qwen3_5", "qwen3_5", "qwen35", _QWEN35 | {"vision_config": _QWEN_EYES}),
    "qwen35-moe": _writer(
        "Qwen3_5Moe",
        "qwen3_5_moe_text",
        "qwen35",
        _QWEN35 | _EXPERTS | {"shared_expert_intermediate_size": 48},
    ),
    "granite": _writer("Granite", "granite", "gpt2", _GRANITE),
    "granite-moe": _writer("GraniteMoe", "granitemoe", "gpt2", _GRANITE_EXPERTS),
    "granite4": _writer(
        "GraniteMoeHybrid",
        "granitemoehybrid",
        "llama3",
        _GRANITE4 | {"layer_types": ["attention"] * 2, "position_embedding_type": "rope"},
    ),
    "granite-hybrid": _writer("GraniteMoeHybrid", "granitemoehybrid", "gpt2", _GRANITE4 | _MAMBA),
    "granite-hybrid-moe": _writer(
        "GraniteMoeHybrid", "granitemoehybrid", "gpt2", _GRANITE4 | _MAMBA | _GRANITE_EXPERTS
    ),
    "gpt2": Case(
        "GPT2LMHeadModel",
        "gpt2",
        "gpt2",
        _TIED | {"n_embd": 64, "n_head": 4, "n_layer": 2, "n_positions": 512},
    ),
    "phi3": _writer("Phi3", "phi3", "phi3", _longrope(8, 256)),
    "phi4-mini": _writer(
        "Phi3", "phi3", "gpt-4o", _TIED | _longrope(6, 64) | {"partial_rotary_factor": 0.75}
    ),
    "gemma3": _writer("Gemma3", "gemma3_text", "gemma", _GEMMA3),
    "gemma3-vision": _writer("Gemma3", "gemma3", "gemma", _GEMMA3 | {"vision_config": _SIGLIP}),
    "gemma4": _writer("Gemma4", "gemma4", "gemma", _GEMMA4_EDGE | {"vision_config": None}),
    "gemma4-moe": _writer("Gemma4", "gemma4_text", "gemma", _GEMMA4_LARGE | _GEMMA4_EXPERTS),
    "gemma4-unified": _writer("Gemma4Unified", "gemma4_unified_text", "gemma", _GEMMA4_LARGE),
    "lfm2": _writer(
        "Lfm2",
        "lfm2",
        "llama3",
        _LFM2 | {"full_attn_idxs": [1], "block_ff_dim": 100, "block_multiple_of": 32},
    ),
    "lfm2-moe": _writer(
        "Lfm2Moe",
        "lfm2_moe",
        "llama3",
        _LFM2
        | _EXPERTS
        | {"layer_types": ["conv", "full_attention", "conv"], "num_dense_layers": 1},
    ),
}

_BERT = {"type_vocab_size": 2, "layer_norm_eps": 1e-12, "hidden_act": "gelu"}
_ROBERTA = _BERT | {"type_vocab_size": 1, "pad_token_id": 1}
_MODERN = _FOUR | {"local_attention": 16, "global_rope_theta": 1000.0, "local_rope_theta": 100.0}
_ONE_LABEL = {"id2label": {"0": "score"}}
_NORMALIZE = ("Normalize", {})


def _pooling(mode, **more):
    flags = {"pooling_mode_mean_tokens": False, f"pooling_mode_{mode}": True}
    return "Pooling", {"word_embedding_dimension": 64, **flags, **more}


def _dense(inputs, outputs, activation, **more):
    sizes = {"in_features": inputs, "out_features": outputs, "bias": True}
    return "Dense", sizes | {"activation_function": f"torch.nn.modules.{activation}", **more}


def _prompts(**more):
    prompts = {"query": "find the ", "document": "in it: ", "other": "then "}
    return {"config_sentence_transformers.json": {"prompts": prompts, **more}}


EMBEDDERS = {
    "bert-unigram": Case(
        "BertModel",
        "bert",
        "unigram",
        _BERT,
        (_pooling("cls_token"), _dense(64, 48, "activation.Tanh"), _NORMALIZE),
        {"sentence_bert_config.json": {"do_lower_case": True}},
    ),
    "xlm-roberta": Case(
        "XLMRobertaModel",
        "xlm-roberta",
        "unigram",
        _ROBERTA,
        (_pooling("mean_tokens", include_prompt=False),),
        _prompts(default_prompt_name="other"),
    ),
    "modernbert": Case(
        "ModernBertModel", "modernbert", "modernbert", _MODERN, (_pooling("mean_tokens"),)
    ),
    "qwen3-embedding": Case(
        "Qwen3ForCausalLM",
        "qwen3",
        "qwen2+eos",
        _QWEN3,
        (_pooling("lasttoken"), _NORMALIZE),
        _prompts(),
    ),
    "mistral-embedding": Case(
        "MistralModel", "mistral", "llama2+eos", {"sliding_window": None}, (_pooling("lasttoken"),)
    ),
    "embeddinggemma": Case(
        "Gemma3TextModel",
        "gemma3_text",
        "gemma+eos",
        _GEMMA3 | {"use_bidirectional_attention": True},
        (
            _pooling("mean_tokens"),
            _dense(64, 96, "linear.Identity", bias=False),
            _dense(96, 64, "linear.Identity", bias=False),
            _NORMALIZE,
        ),
        _prompts(),
    ),
}

PAIR_TEMPLATE = (
    "<|im_start|>{{ messages[0].content }}\nQ: {{ messages[1].content }}\n"
    "D: {{ (messages | selectattr('role', 'eq', 'document') | first).content }}"
    "<|im_end|>\nyes or no"
)
_LOGITS = {"method": "forward", "method_output_name": "logits"}
_CROSS = {"model_type": "CrossEncoder"}
RERANKERS = {
    "bert-reranker": Case("BertForSequenceClassification", "bert", "unigram", _BERT | _ONE_LABEL),
    "xlm-roberta-reranker": Case(
        "XLMRobertaForSequenceClassification", "xlm-roberta", "unigram", _ROBERTA | _ONE_LABEL
    ),
    "modernbert-reranker": Case(
        "ModernBertForSequenceClassification", "modernbert", "modernbert", _MODERN | _ONE_LABEL
    ),
    "modernbert-modules": Case(
        "ModernBertModel",
        "modernbert",
        "modernbert",
        _MODERN,
        (
            _pooling("cls_token"),
            _dense(64, 32, "activation.GELU"),
            ("LayerNorm", {"dimension": 32}),
            _dense(32, 1, "linear.Identity", module_output_name="scores"),
        ),
        {"config_sentence_transformers.json": _CROSS},
    ),
    "llama-classifier": Case("LlamaForSequenceClassification", "llama", "llama3", _ONE_LABEL),
    "yes-or-no": Case(
        "Qwen3ForCausalLM",
        "qwen3",
        "qwen2",
        _QWEN3,
        (("LogitScore", {"true_token_id": 264, "false_token_id": 265}),),
        _prompts(default_prompt_name="other", **_CROSS)
        | {
            "chat_template.jinja": PAIR_TEMPLATE,
            "sentence_bert_config.json": {
                "transformer_task": "text-generation",
                "modality_config": {"text": _LOGITS, "message": _LOGITS | {"format": "flat"}},
                "module_output_name": "causal_logits",
            },
        },
    ),
}

_ALL_LINEAR = {"target_modules": "all-linear"}
ADAPTERS = {
    "llama2": {"target_modules": ["q_proj", "k_proj", "down_proj", "embed_tokens", "lm_head"]},
    "qwen3": _ALL_LINEAR
    | {"use_rslora": True, "rank_pattern": {"v_proj": 2}, "alpha_pattern": {r"1\.mlp\..*": 3}},
    "granite4": _ALL_LINEAR,
    "granite-hybrid-moe": {"target_modules": ["q_proj", "in_proj", "input_linear"]},
    "gpt2": _ALL_LINEAR | {"fan_in_fan_out": True},
    "phi3": _ALL_LINEAR,
    "gemma4": _ALL_LINEAR | {"exclude_modules": ["per_layer_model_projection"]},
    "qwen35": {"target_modules": r".*language_model.*proj(_\w+)?"},
    "lfm2": _ALL_LINEAR,
}
"""PEFT's settings, by the case that they adapt."""
