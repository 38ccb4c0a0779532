"""Language models of several architectures, at any size."""

import string
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeAlias

from .weights import Tensor, bias, matrix, norm, write_gguf

Tensors: TypeAlias = dict[str, Tensor]

_CONTROL = ["<unk>", "<s>", "</s>", "<|im_start|>", "<|im_end|>"]
# Only ASCII, so that whatever a model writes is valid text.
_BYTES = [f"<0x{byte:02X}>" for byte in range(128)]
TOKENS = [*_CONTROL, *_BYTES, "\N{LOWER ONE EIGHTH BLOCK}", *string.ascii_lowercase]
_TEMPLATE = (
    "{% for m in messages %}<|im_start|>{{ m.role }}\n{{ m.content }}<|im_end|>\n{% endfor %}"
    "{% if add_generation_prompt %}<|im_start|>assistant\n{% endif %}"
)
ROPE_BASE = 10_000.0
EPSILON = 1e-6


@dataclass(frozen=True, kw_only=True)
class Sizes:
    layers: int = 2
    width: int = 256
    inner: int = 256
    """The width of a feed-forward network, or of one expert."""
    heads: int = 4
    kv_heads: int = 2
    head: int = 64
    vocabulary: int = 256
    tied: bool = False
    experts: int = 8
    experts_used: int = 6
    window: int = 32
    state_heads: int = 2
    sharpness: float = 1.0
    """The spread of the scores of attention, and of experts."""
    kind: str = "F16"
    kinds: dict[str, str] = field(default_factory=dict)
    """Other types for the matrices of these names."""
    finer: dict[str, str] = field(default_factory=dict)
    """The same, in every second layer."""

    def matrices(self, layer: int, **shapes: tuple[int, ...]) -> Tensors:
        kinds = self.kinds | (self.finer if layer % 2 else {})
        return {
            f"{name}.weight": matrix(kinds.get(name, self.kind), *shape)
            for name, shape in shapes.items()
        }


@dataclass(frozen=True)
class Model:
    metadata: dict[str, object]
    tensors: Tensors

    def write(self, path: Path, decoded: bool = False) -> Path:
        return write_gguf(path, self.metadata, self.tensors, decoded)


def _norms(size: int, *names: str) -> Tensors:
    return {f"{name}_norm.weight": norm(size) for name in names}


def _attention(s: Sizes, layer: int, queries: int = 1) -> Tensors:
    return _norms(s.width, "attn") | s.matrices(
        layer,
        attn_q=(queries * s.heads * s.head, s.width),
        attn_k=(s.kv_heads * s.head, s.width),
        attn_v=(s.kv_heads * s.head, s.width),
        attn_output=(s.width, s.heads * s.head),
    )


def _head_norms(s: Sizes) -> Tensors:
    return {"attn_q_norm.weight": norm(s.head, s.sharpness)} | _norms(s.head, "attn_k")


def _feed_forward(s: Sizes, layer: int) -> Tensors:
    up, down = (s.inner, s.width), (s.width, s.inner)
    return s.matrices(layer, ffn_gate=up, ffn_up=up, ffn_down=down)


def _experts(s: Sizes, layer: int) -> Tensors:
    up, down = (s.experts, s.inner, s.width), (s.experts, s.width, s.inner)
    router = {"ffn_gate_inp.weight": matrix("F32", s.experts, s.width, gain=s.sharpness)}
    return router | s.matrices(layer, ffn_gate_exps=up, ffn_up_exps=up, ffn_down_exps=down)


def _mixture(s: Sizes) -> dict[str, object]:
    return {
        "expert_count": s.experts,
        "expert_used_count": s.experts_used,
        "expert_feed_forward_length": s.inner,
    }


def _vocabulary(size: int) -> dict[str, object]:
    kinds = [2] + [3] * (len(_CONTROL) - 1) + [6] * len(_BYTES)
    keys = {
        "model": "llama",
        "tokens": TOKENS + [f"w{index}" for index in range(len(TOKENS), size)],
        "scores": [0.0] * size,
        "token_type": kinds + [1] * (size - len(kinds)),
        "add_bos_token": False,
        "add_space_prefix": False,
    }
    named = {f"tokenizer.ggml.{key}": value for key, value in keys.items()}
    return named | {"tokenizer.chat_template": _TEMPLATE}


def _model(
    architecture: str, s: Sizes, layer: Callable[[int], Tensors], keys: dict[str, object]
) -> Model:
    keys = {
        "context_length": 32768,
        "block_count": s.layers,
        "embedding_length": s.width,
        "feed_forward_length": s.inner,
        "attention.head_count": s.heads,
        "attention.head_count_kv": s.kv_heads,
        "attention.key_length": s.head,
        "attention.value_length": s.head,
        "attention.layer_norm_rms_epsilon": EPSILON,
        "rope.freq_base": ROPE_BASE,
        **keys,
    }
    ends: Iterable[str] = ["token_embd"] if s.tied else ["token_embd", "output"]
    tensors = s.matrices(0, **dict.fromkeys(ends, (s.vocabulary, s.width)))
    tensors |= _norms(s.width, "output")
    for index in range(s.layers):
        tensors |= {f"blk.{index}.{name}": tensor for name, tensor in layer(index).items()}
    metadata = {f"{architecture}.{key}": value for key, value in keys.items()}
    return Model(
        {"general.architecture": architecture} | metadata | _vocabulary(s.vocabulary), tensors
    )


def qwen3(s: Sizes) -> Model:
    def layer(i: int) -> Tensors:
        return _attention(s, i) | _head_norms(s) | _norms(s.width, "ffn") | _feed_forward(s, i)

    return _model("qwen3", s, layer, {})


def qwen3_moe(s: Sizes) -> Model:
    def layer(i: int) -> Tensors:
        return _attention(s, i) | _head_norms(s) | _norms(s.width, "ffn") | _experts(s, i)

    return _model("qwen3moe", s, layer, _mixture(s))


def gemma3(s: Sizes) -> Model:
    """Five layers with a sliding window to each without."""

    def layer(i: int) -> Tensors:
        norms = _norms(s.width, "ffn", "post_attention", "post_ffw")
        return _attention(s, i) | _head_norms(s) | norms | _feed_forward(s, i)

    return _model("gemma3", s, layer, {"attention.sliding_window": s.window})


def gpt_oss(s: Sizes) -> Model:
    """Experts, attention sinks, and a sliding window in every second layer."""

    def layer(i: int) -> Tensors:
        weights = _attention(s, i) | _experts(s, i)
        biases = {
            name.replace(".weight", ".bias"): bias(*tensor.shape[:-1])
            for name, tensor in weights.items()
            if "norm" not in name
        }
        sinks = {"attn_sinks.weight": norm(s.heads)}
        return weights | biases | sinks | _norms(s.width, "post_attention")

    return _model("gpt-oss", s, layer, _mixture(s) | {"attention.sliding_window": s.window})


def _decay(*shape: int) -> Tensor:
    """Slow, so that a state remembers far back."""
    return Tensor("F32", shape, 0.001, -0.01)


def mamba(s: Sizes) -> Model:
    inner, state, rank = 2 * s.width, 16, 32

    def layer(i: int) -> Tensors:
        matrices = s.matrices(
            i,
            ssm_in=(2 * inner, s.width),
            ssm_x=(rank + 2 * state, inner),
            ssm_dt=(inner, rank),
            ssm_out=(s.width, inner),
        )
        small = {"ssm_conv1d.weight": matrix("F32", inner, 4), "ssm_conv1d.bias": bias(inner)}
        small |= {"ssm_dt.bias": bias(inner), "ssm_a": _decay(inner, state), "ssm_d": norm(inner)}
        return _norms(s.width, "attn") | matrices | small

    keys: dict[str, object] = {"attention.head_count": 0, "attention.head_count_kv": 0}
    keys |= {"ssm.conv_kernel": 4, "ssm.inner_size": inner, "ssm.state_size": state}
    return _model("mamba", s, layer, keys | {"ssm.time_step_rank": rank})


def qwen35(s: Sizes) -> Model:
    """Three recurrent layers, of the gated delta rule, to each of attention."""
    state = 128
    inner = s.state_heads * state

    def recurrent(i: int) -> Tensors:
        matrices = s.matrices(
            i,
            attn_qkv=(3 * inner, s.width),
            attn_gate=(inner, s.width),
            ssm_alpha=(s.state_heads, s.width),
            ssm_beta=(s.state_heads, s.width),
            ssm_out=(s.width, inner),
        )
        small = {"ssm_conv1d.weight": matrix("F32", 3 * inner, 4), "ssm_a": _decay(s.state_heads)}
        small |= {"ssm_dt.bias": bias(s.state_heads)} | _norms(state, "ssm")
        return _norms(s.width, "attn") | matrices | small

    def layer(i: int) -> Tensors:
        mixer = _attention(s, i, queries=2) | _head_norms(s) if i % 4 == 3 else recurrent(i)
        return mixer | _norms(s.width, "post_attention") | _feed_forward(s, i)

    keys: dict[str, object] = {"ssm.conv_kernel": 4, "ssm.inner_size": inner}
    keys |= {"ssm.state_size": state, "rope.dimension_count": 64}
    keys |= dict.fromkeys(["ssm.time_step_rank", "ssm.group_count"], s.state_heads)
    return _model("qwen35", s, layer, keys | {"rope.dimension_sections": [11, 11, 10, 0]})
