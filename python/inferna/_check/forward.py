"""A dense model's forward pass in numpy, so that the CPU itself has something to answer to."""

from collections.abc import Sequence

import numpy as np

from .._seeded.text import EPSILON, ROPE_BASE, Sizes, qwen3
from .._seeded.weights import values
from .case import Rows


def _normalize(rows: Rows, scale: Rows) -> Rows:
    result: Rows = rows / np.sqrt(np.mean(rows**2, axis=-1, keepdims=True) + EPSILON) * scale
    return result


def _rotate(heads: Rows) -> Rows:
    """Each value in the first half of a head is paired with one in the second."""
    _, count, size = heads.shape
    angles = np.outer(np.arange(count), ROPE_BASE ** (-np.arange(0, size, 2) / size))
    turned = (heads[..., : size // 2] + 1j * heads[..., size // 2 :]) * np.exp(1j * angles)
    return np.concatenate([turned.real, turned.imag], axis=-1, dtype=np.float32)


def qwen3_logits(s: Sizes, tokens: Sequence[int]) -> Rows:
    """The logits after each token."""
    weights = {name: values(name, tensor) for name, tensor in qwen3(s).tensors.items()}
    state = weights["token_embd.weight"][list(tokens)]
    future = np.triu(np.full((len(tokens),) * 2, -np.inf, np.float32), 1)
    for prefix in (f"blk.{index}." for index in range(s.layers)):
        w = {n.split(".")[2]: weights[n] for n in weights if n.startswith(prefix)}
        inputs = _normalize(state, w["attn_norm"])
        q, k, v = (
            (inputs @ w[f"attn_{name}"].T).reshape(len(tokens), -1, s.head).swapaxes(0, 1)
            for name in "qkv"
        )
        q, k = _rotate(_normalize(q, w["attn_q_norm"])), _rotate(_normalize(k, w["attn_k_norm"]))
        k, v = (np.repeat(heads, s.heads // s.kv_heads, axis=0) for heads in (k, v))
        scores = np.exp(q @ k.swapaxes(1, 2) / s.head**0.5 + future)
        attended = (scores / scores.sum(axis=-1, keepdims=True)) @ v
        state = state + attended.swapaxes(0, 1).reshape(len(tokens), -1) @ w["attn_output"].T
        inputs = _normalize(state, w["ffn_norm"])
        gate = inputs @ w["ffn_gate"].T
        state = state + (gate / (1 + np.exp(-gate)) * (inputs @ w["ffn_up"].T)) @ w["ffn_down"].T
    logits: Rows = _normalize(state, weights["output_norm.weight"]) @ weights["output.weight"].T
    return logits
