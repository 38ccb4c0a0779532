"""Tiny Hugging Face folders of seeded weights.

With PyTorch and transformers installed, run this file to rewrite `data/checkpoints.json`, which
holds what transformers computes from them.
"""

import json
import tempfile
from pathlib import Path

import numpy as np
from safetensors.numpy import save_file
from tokenizers import AddedToken, Regex, Tokenizer, models, normalizers, pre_tokenizers, processors

PROMPT = "the 12345 kittens won't sit in the tin, Crème 🦀 " * 3 + "then"
STEPS = 6
CHATML = "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>{% endfor %}"

_LLAMA3_ROPE = {
    "rope_type": "llama3",
    "factor": 8.0,
    "low_freq_factor": 1.0,
    "high_freq_factor": 4.0,
    "original_max_position_embeddings": 64,
}
_YARN = {"rope_type": "yarn", "factor": 4.0, "original_max_position_embeddings": 128}
CASES = {
    "llama3": ("Llama", {"rope_scaling": _LLAMA3_ROPE, "tie_word_embeddings": True}),
    "llama2": ("Llama", {"rope_scaling": {"type": "linear", "factor": 2.0}}),
    "llama-bias": ("Llama", {"attention_bias": True, "mlp_bias": True}),
    "qwen2": ("Qwen2", {}),
    "qwen2-yarn": ("Qwen2", {"rope_scaling": _YARN}),
    "qwen3": (
        "Qwen3",
        {"head_dim": 32, "rope_parameters": {"rope_type": "default", "rope_theta": 500.0}},
    ),
}


def _tokenizer(case):
    merges = [("t", "h"), ("th", "e"), ("i", "n"), ("1", "2"), ("3", "4"), ("4", "5"), ("i", "t")]
    if case == "llama2":
        merges += [("▁", "the"), ("▁", "t")]
        tokens = ["<unk>", *(f"<0x{byte:02X}>" for byte in range(256)), *"▁thein12345"]
        settings = {"unk_token": "<unk>", "byte_fallback": True}
    else:
        merges += [("Ġ", "the"), ("Ġ", "t")]
        tokens, settings = sorted(pre_tokenizers.ByteLevel.alphabet()), {}
    vocab = {token: index for index, token in enumerate(tokens + [a + b for a, b in merges])}
    tokenizer = Tokenizer(models.BPE(vocab, merges, **settings))
    if case == "llama2":
        steps = [normalizers.Prepend("▁"), normalizers.Replace(" ", "▁")]
        tokenizer.normalizer = normalizers.Sequence(steps)
    else:
        digits = r"\p{N}" if case.startswith("qwen") else r"\p{N}{1,3}"
        pattern = (
            rf"(?i:'s|'t|'re|'ve|'m|'ll|'d)|[^\r\n\p{{L}}\p{{N}}]?\p{{L}}+|{digits}"
            r"| ?[^\s\p{L}\p{N}]+[\r\n]*|\s*[\r\n]+|\s+(?!\S)|\s+"
        )
        tokenizer.pre_tokenizer = pre_tokenizers.Sequence(
            [
                pre_tokenizers.Split(Regex(pattern), "isolated"),
                pre_tokenizers.ByteLevel(add_prefix_space=False, use_regex=False),
            ]
        )
    tokenizer.add_special_tokens(["<s>", "<|im_start|>", "<|im_end|>"])
    tokenizer.add_tokens([AddedToken("<tool_call>", normalized=False)])
    if case.startswith("llama"):
        bos = [("<s>", tokenizer.token_to_id("<s>"))]
        tokenizer.post_processor = processors.TemplateProcessing("<s> $A", special_tokens=bos)
    return tokenizer


def _shapes(family, config):
    head = config.get("head_dim", 16)
    shapes = {"model.embed_tokens.weight": (288, 64), "model.norm.weight": (64,)}
    if not config["tie_word_embeddings"]:
        shapes["lm_head.weight"] = (288, 64)
    linear = {
        "self_attn.q_proj": (4 * head, 64),
        "self_attn.k_proj": (2 * head, 64),
        "self_attn.v_proj": (2 * head, 64),
        "self_attn.o_proj": (64, 4 * head),
        "mlp.gate_proj": (80, 64),
        "mlp.up_proj": (80, 64),
        "mlp.down_proj": (64, 80),
    }
    layer = {f"{name}.weight": shape for name, shape in linear.items()}
    biased = list(linear) if config.get("mlp_bias") else list(linear)[:3] * (family == "Qwen2")
    layer |= {f"{name}.bias": linear[name][:1] for name in biased}
    layer |= {"input_layernorm.weight": (64,), "post_attention_layernorm.weight": (64,)}
    if family == "Qwen3":
        layer |= {"self_attn.q_norm.weight": (head,), "self_attn.k_norm.weight": (head,)}
    return shapes | {f"model.layers.{i}.{k}": s for i in range(2) for k, s in layer.items()}


def write_checkpoint(folder, case="qwen2", seed=0, **changes):
    """`llama3` is in two shards."""
    family, extra = CASES[case]
    config = {
        "architectures": [f"{family}ForCausalLM"],
        "model_type": family.lower(),
        "vocab_size": 288,
        "hidden_size": 64,
        "intermediate_size": 80,
        "num_hidden_layers": 2,
        "num_attention_heads": 4,
        "num_key_value_heads": 2,
        "max_position_embeddings": 512,
        "rms_norm_eps": 1e-6,
        "tie_word_embeddings": False,
        **({} if "rope_parameters" in extra else {"rope_theta": 1000.0}),
        **extra,
    }
    random = np.random.RandomState(seed)
    weights = {
        name: random.normal("norm" in name, 0.2, shape).astype(np.float16)
        for name, shape in _shapes(family, config).items()
    }
    folder.mkdir(parents=True, exist_ok=True)
    files = {
        "config.json": config | changes,
        "tokenizer_config.json": {"bos_token": "<s>", "eos_token": {"content": "<|im_end|>"}},
    }
    if case == "llama3":
        places = {
            name: f"model-0000{1 + i % 2}-of-00002.safetensors" for i, name in enumerate(weights)
        }
        files["model.safetensors.index.json"] = {"metadata": {}, "weight_map": places}
    else:
        places = dict.fromkeys(weights, "model.safetensors")
    for file in set(places.values()):
        save_file({k: v for k, v in weights.items() if places[k] == file}, folder / file)
    for file, contents in files.items():
        (folder / file).write_text(json.dumps(contents))
    (folder / "chat_template.jinja").write_text(CHATML)
    _tokenizer(case).save(str(folder / "tokenizer.json"))
    return folder


def _ask_transformers():
    import torch
    import transformers

    results = {}
    for case in CASES:
        with tempfile.TemporaryDirectory() as folder:
            write_checkpoint(Path(folder), case)
            model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype=torch.float32)
        ids, steps = _tokenizer(case).encode(PROMPT).ids, []
        for _ in range(STEPS):
            top = model(torch.tensor([ids + [step[0][0] for step in steps]])).logits[0, -1]
            top = top.log_softmax(-1).topk(3)
            pairs = zip(top.indices.tolist(), top.values.tolist(), strict=True)
            steps.append([[token, round(logprob, 4)] for token, logprob in pairs])
        results[case] = {"prompt_ids": ids, "top3": steps}
    return {"transformers": transformers.__version__, "cases": results}


if __name__ == "__main__":
    target = Path(__file__).parents[1] / "data" / "checkpoints.json"
    target.write_text(json.dumps(_ask_transformers()) + "\n")
