"""SDXS, the smallest diffusion model that the engine knows. Its sizes are fixed."""

from collections.abc import Iterator
from pathlib import Path
from typing import TypeAlias

from .weights import Tensor, bias, matrix, norm, write_safetensors

_Modules: TypeAlias = Iterator[tuple[str, Tensor, bool]]
"""A name, its weight, and whether it has a bias."""

_TEXT, _TIME = 768, 1280


def _linear(outputs: int, inputs: int) -> Tensor:
    return matrix("F16", outputs, inputs)


def _conv(outputs: int, inputs: int, side: int = 3) -> Tensor:
    return Tensor("F16", (outputs, inputs, side, side), inputs**-0.5 / side)


def _clip() -> _Modules:
    yield "embeddings.token_embedding", _linear(49408, _TEXT), False
    yield "embeddings.position_embedding", matrix("F32", 77, _TEXT), False
    yield "final_layer_norm", norm(_TEXT), True
    for layer in (f"encoder.layers.{index}" for index in range(12)):
        for part in ("q", "k", "v", "out"):
            yield f"{layer}.self_attn.{part}_proj", _linear(_TEXT, _TEXT), True
        for index, shape in enumerate([(4 * _TEXT, _TEXT), (_TEXT, 4 * _TEXT)], 1):
            yield f"{layer}.layer_norm{index}", norm(_TEXT), True
            yield f"{layer}.mlp.fc{index}", _linear(*shape), True


def _residual(block: str, inputs: int, width: int) -> _Modules:
    yield f"{block}.in_layers.0", norm(inputs), True
    yield f"{block}.in_layers.2", _conv(width, inputs), True
    yield f"{block}.emb_layers.1", _linear(width, _TIME), True
    yield f"{block}.out_layers.0", norm(width), True
    yield f"{block}.out_layers.3", _conv(width, width), True
    if inputs != width:
        yield f"{block}.skip_connection", _conv(width, inputs, 1), True


def _transformer(block: str, width: int) -> _Modules:
    yield f"{block}.norm", norm(width), True
    for name in ("proj_in", "proj_out"):
        yield f"{block}.{name}", _conv(width, width, 1), True
    block += ".transformer_blocks.0"
    for name, context in (("attn1", width), ("attn2", _TEXT)):
        for part, inputs in (("q", width), ("k", context), ("v", context), ("out.0", width)):
            yield f"{block}.{name}.to_{part}", _linear(width, inputs), part == "out.0"
    for index in (1, 2, 3):
        yield f"{block}.norm{index}", norm(width), True
    yield f"{block}.ff.net.0.proj", _linear(8 * width, width), True
    yield f"{block}.ff.net.2", _linear(width, 4 * width), True


def _unet() -> _Modules:
    yield "time_embed.0", _linear(_TIME, 320), True
    yield "time_embed.2", _linear(_TIME, _TIME), True
    yield "input_blocks.0.0", _conv(320, 4), True
    down = {1: (320, 320), 4: (320, 640), 7: (640, 1280)}
    up = {0: (2560, 1280), 1: (1920, 1280), 3: (1920, 640), 4: (960, 640)}
    up |= {6: (960, 320), 7: (640, 320)}
    for side, blocks in (("input", down), ("output", up)):
        for index, (inputs, width) in blocks.items():
            yield from _residual(f"{side}_blocks.{index}.0", inputs, width)
            if width > 320:
                yield from _transformer(f"{side}_blocks.{index}.1", width)
    resizers = {"input_blocks.3.0.op": 320, "input_blocks.6.0.op": 640}
    resizers |= {"output_blocks.2.1.conv": 1280, "output_blocks.5.2.conv": 640}
    for name, width in resizers.items():
        yield name, _conv(width, width), True
    yield "out.0", norm(320), True
    yield "out.2", _conv(4, 320), True


def _autoencoder() -> _Modules:
    for side, ends, resizers, blocks in (
        ("encoder", (3, 14, 4), (2, 6, 10), (1, 3, 4, 5, 7, 8, 9, 11, 12, 13)),
        ("decoder", (4, 18, 3), (6, 11, 16), (2, 3, 4, 7, 8, 9, 12, 13, 14, 17)),
    ):
        inputs, last, outputs = ends
        yield f"{side}.layers.0", _conv(64, inputs), True
        # Small, so that few pixels are clipped to black or white.
        yield f"{side}.layers.{last}", _conv(outputs, 64)._replace(spread=0.01), True
        for index in resizers:
            yield f"{side}.layers.{index}", _conv(64, 64), False
        for index in blocks:
            for step in (0, 2, 4):
                yield f"{side}.layers.{index}.conv.{step}", _conv(64, 64), True


def sdxs(path: Path) -> Path:
    parts = {"cond_stage_model.transformer.text_model": _clip(), "model.diffusion_model": _unet()}
    parts["tae"] = _autoencoder()
    tensors = {}
    for part, modules in parts.items():
        for name, weight, has_bias in modules:
            tensors[f"{part}.{name}.weight"] = weight
            if has_bias:
                tensors[f"{part}.{name}.bias"] = bias(weight.shape[0])
    return write_safetensors(path, tensors)
