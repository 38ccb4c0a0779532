"""A narrow Whisper model, in whisper.cpp's format."""

import struct
from pathlib import Path

import numpy as np

from .weights import Tensor, bias, data, matrix, norm

_TOKENS, _WIDTH, _HEADS, _LAYERS, _BANDS, _FREQUENCIES = 51865, 128, 2, 2, 80, 201
# ggml's numbers for a tensor of each type, and for a file of mostly that type.
_TYPE_IDS = {"F32": (0, 0), "F16": (1, 1), "Q8_0": (8, 2007)}


def _tensors(kind: str) -> dict[str, Tensor]:
    tensors = {
        "encoder.positional_embedding": Tensor("F32", (1500, _WIDTH), 0.3),
        "decoder.positional_embedding": matrix("F32", 448, _WIDTH),
        "decoder.token_embedding.weight": matrix(kind, _TOKENS, _WIDTH),
    }

    def add(name: str, weight: Tensor) -> None:
        tensors[f"{name}.weight"] = weight
        if not name.endswith("key"):
            tensors[f"{name}.bias"] = bias(weight.shape[0], *[1] * ("conv" in name))

    for name, inputs in (("conv1", _BANDS), ("conv2", _WIDTH)):
        add(f"encoder.{name}", Tensor("F16", (_WIDTH, inputs, 3), 2 * inputs**-0.5))
    for side, attentions in (("encoder", ["attn"]), ("decoder", ["attn", "cross_attn"])):
        add("encoder.ln_post" if side == "encoder" else "decoder.ln", norm(_WIDTH))
        for block in (f"{side}.blocks.{index}" for index in range(_LAYERS)):
            for attention in attentions:
                add(f"{block}.{attention}_ln", norm(_WIDTH))
                for part in ("query", "key", "value", "out"):
                    add(f"{block}.{attention}.{part}", matrix(kind, _WIDTH, _WIDTH))
            add(f"{block}.mlp_ln", norm(_WIDTH))
            add(f"{block}.mlp.0", matrix(kind, 4 * _WIDTH, _WIDTH))
            add(f"{block}.mlp.2", matrix(kind, _WIDTH, 4 * _WIDTH))
    return tensors


def _numbers(*numbers: int) -> bytes:
    return struct.pack(f"<{len(numbers)}I", *numbers)


def whisper(path: Path, kind: str) -> Path:
    """Its tokens have no text, and each mel band is one frequency."""
    side = (_WIDTH, _HEADS, _LAYERS)
    sizes = (_TOKENS, 1500, *side, 448, *side, _BANDS, _TYPE_IDS[kind][1], _BANDS, _FREQUENCIES)
    filters = np.eye(_BANDS, _FREQUENCIES, dtype="<f4")
    with path.open("wb") as file:
        file.writelines([b"lmgg", _numbers(*sizes), filters.tobytes(), _numbers(0)])
        for name, tensor in _tensors(kind).items():
            start = (len(tensor.shape), len(name), _TYPE_IDS[tensor.kind][0], *tensor.shape[::-1])
            file.writelines([_numbers(*start), name.encode(), *data(name, tensor)])
    return path
