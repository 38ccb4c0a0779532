"""Writes models with the shapes and types that people run, and seeded weights, for timing.

Such weights repeat themselves, which flatters speculative decoding.
"""

import argparse
from collections.abc import Callable
from dataclasses import replace
from pathlib import Path

from inferna._seeded import text
from inferna._seeded.text import Model, Sizes
from inferna._seeded.weights import written

# As in Q4_K_M, which gives more bits to the output layer and to about half of some matrices.
_ENDS = dict.fromkeys(["token_embd", "output"], "Q6_K")
_FINER = dict.fromkeys(["attn_v", "ffn_down", "ffn_down_exps"], "Q6_K")
_QWEN = Sizes(width=2048, head=128, vocabulary=151_936, kind="Q4_K", kinds=_ENDS, finer=_FINER)
_QWEN_1_7B = replace(_QWEN, layers=28, inner=6144, heads=16, kv_heads=8, tied=True)
_DELTA = {"attn_qkv": "Q5_K", "ssm_out": "Q5_K", "ssm_alpha": "Q8_0", "ssm_beta": "Q8_0"}

SHAPES: dict[str, tuple[Callable[[Sizes], Model], Sizes]] = {
    # For a device that is emulated.
    "small": (text.qwen3, replace(_QWEN, width=512, inner=1024, vocabulary=2048)),
    "qwen3-1.7b": (text.qwen3, _QWEN_1_7B),
    "qwen3-1.7b-iq4xs": (text.qwen3, replace(_QWEN_1_7B, kind="IQ4_XS", finer={})),
    "qwen3-8b": (
        text.qwen3,
        replace(_QWEN, layers=36, width=4096, inner=12288, heads=32, kv_heads=8),
    ),
    "qwen3-30b-a3b": (
        text.qwen3_moe,
        replace(_QWEN, layers=48, inner=768, heads=32, kv_heads=4, experts=128, experts_used=8),
    ),
    "qwen3.5-2b": (
        text.qwen35,
        replace(
            _QWEN_1_7B,
            layers=24,
            heads=8,
            kv_heads=2,
            head=256,
            state_heads=16,
            vocabulary=248_320,
            kinds=_ENDS | _DELTA,
        ),
    ),
    # Its width is no multiple of 256, so most of its Q4_K_M is Q5_0.
    "gemma3-1b": (
        text.gemma3,
        Sizes(
            layers=26,
            width=1152,
            inner=6912,
            kv_heads=1,
            head=256,
            window=512,
            vocabulary=262_144,
            tied=True,
            kind="Q5_0",
            kinds={"token_embd": "Q8_0", "attn_output": "Q4_K", "ffn_down": "Q4_K"},
            finer={"attn_v": "Q8_0", "ffn_down": "Q6_K"},
        ),
    ),
    "gpt-oss-20b": (
        text.gpt_oss,
        Sizes(
            layers=24,
            width=2880,
            inner=2880,
            heads=64,
            kv_heads=8,
            experts=32,
            experts_used=4,
            window=128,
            vocabulary=201_088,
            kind="Q8_0",
            kinds={f"ffn_{name}_exps": "MXFP4" for name in ("gate", "up", "down")},
        ),
    ),
}
# A sixth of the layers, with a vocabulary cut to match, for a machine with little memory.
for _name in ("qwen3-30b-a3b", "gpt-oss-20b"):
    _build, _sizes = SHAPES[_name]
    SHAPES[f"{_name}-cut"] = _build, replace(_sizes, layers=_sizes.layers // 6, vocabulary=49_152)


def write(name: str, folder: Path, layers: int | None = None) -> Path:
    """Leaves a file that is there."""
    build, sizes = SHAPES[name]
    sizes = replace(sizes, layers=min(layers or sizes.layers, sizes.layers))
    folder.mkdir(parents=True, exist_ok=True)
    return written(folder / f"{name}-{sizes.layers}-layers.gguf", build(sizes).write)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(prog="python -m benches.shapes", description=__doc__)
    parser.add_argument("folder", type=Path)
    parser.add_argument("names", nargs="+", choices=SHAPES)
    parser.add_argument("--layers", type=int, help="cut each model to this many")
    args = parser.parse_args()
    for name in args.names:
        print(write(name, args.folder, args.layers))
