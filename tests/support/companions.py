"""Tiny seeded adapters and projectors for the models in `tiny`."""

import gguf
import numpy as np

from .tiny import finish

WIDTH = 32
LORA_TARGET = "blk.0.ffn_down.weight"


def lora_factors(seed, width=WIDTH):
    random = np.random.RandomState(seed)
    return random.normal(0, 0.5, (width, 4)), random.normal(0, 0.5, (4, width))


def adapter(path, seed, width=WIDTH, target=LORA_TARGET):
    """At scale 1 it adds the product of `lora_factors` to one matrix."""
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_type("adapter")
    writer.add_string("adapter.type", "lora")
    writer.add_float32("adapter.lora.alpha", 4)
    b, a = lora_factors(seed, width)
    finish(writer, {f"{target}.lora_a": a, f"{target}.lora_b": b})
    return path


def _linear(name, rows=WIDTH, columns=WIDTH):
    return {f"{name}.weight": (rows, columns), f"{name}.bias": (rows,)}


def _encoder(side):
    shapes = {}
    for name in ("attn_q", "attn_k", "attn_v", "attn_out"):
        shapes |= _linear(f"{side}.blk.0.{name}")
    shapes |= _linear(f"{side}.blk.0.ffn_up", 64) | _linear(f"{side}.blk.0.ffn_down", WIDTH, 64)
    for name in ("blk.0.ln1", "blk.0.ln2", "post_ln"):
        shapes |= {f"{side}.{name}.weight": (WIDTH,), f"{side}.{name}.bias": (WIDTH,)}
    return shapes


_PATCHES = (WIDTH, 3, 4, 4)
_KINDS = {
    # Its cells share two-dimensional positions.
    "qwen2vl_merger": _encoder("v")
    | {"v.patch_embd.weight": _PATCHES, "v.patch_embd.weight.1": _PATCHES}
    | _linear("mm.0", WIDTH, 4 * WIDTH)
    | _linear("mm.2"),
    # Its cells all see each other.
    "gemma3": _encoder("v")
    | {"v.patch_embd.weight": _PATCHES, "v.position_embd.weight": (256, WIDTH)}
    | {"mm.input_projection.weight": (WIDTH, WIDTH), "mm.soft_emb_norm.weight": (WIDTH,)},
    # So do these, and their number follows the picture's size. A patch has 12 by 12 pixels.
    "gemma4uv": _linear("v.patch_embd", WIDTH, 3 * 12 * 12)
    | {"v.position_embd.weight": (2, 1120, WIDTH), "mm.input_projection.weight": (WIDTH, WIDTH)}
    | {
        f"v.patch_norm.{number}.{part}": (size,)
        for number, size in enumerate([3 * 12 * 12, WIDTH, WIDTH], 1)
        for part in ("weight", "bias")
    },
    "qwen2a": {k: v for k, v in _encoder("a").items() if k != "a.blk.0.attn_k.bias"}
    | {"a.conv1d.1.weight": (WIDTH, 80, 3), "a.conv1d.1.bias": (WIDTH, 1)}
    | {"a.conv1d.2.weight": (WIDTH, WIDTH, 3), "a.conv1d.2.bias": (WIDTH, 1)}
    | {"a.position_embd.weight": (1500, WIDTH)}
    | _linear("mm.a.fc"),
}


def projector(path, kind):
    sense = "audio" if kind == "qwen2a" else "vision"
    writer = gguf.GGUFWriter(path, "clip")
    writer.add_string("clip.projector_type", kind)
    writer.add_bool(f"clip.has_{sense}_encoder", True)
    writer.add_bool("clip.use_gelu", True)
    sizes = {"embedding_length": WIDTH, "projection_dim": WIDTH, "feed_forward_length": 64}
    sizes |= {"block_count": int(kind != "gemma4uv"), "attention.head_count": 1}
    sizes |= {"num_mel_bins": 80, "image_size": 64, "patch_size": 4}
    for name, size in sizes.items():
        writer.add_uint32(f"clip.{sense}.{name}", size)
    writer.add_float32(f"clip.{sense}.attention.layer_norm_epsilon", 1e-5)
    writer.add_array("clip.vision.image_mean", [0.5] * 3)
    writer.add_array("clip.vision.image_std", [0.5] * 3)
    random = np.random.RandomState(0)
    tensors = {name: random.normal(0, 0.3, shape) for name, shape in _KINDS[kind].items()}
    # ggml convolves only with 16-bit kernels.
    for name in [name for name in tensors if "conv1d" in name and "weight" in name]:
        writer.add_tensor(name, tensors.pop(name).astype(np.float16))
    finish(writer, tensors)
    return path
