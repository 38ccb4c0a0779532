"""What a model would take in memory, from the tensors in its file. No weights are loaded."""

import json
from dataclasses import dataclass
from typing import Any, Literal, TypedDict, Unpack

from . import _native
from ._arguments import ModelName
from ._specs import TEXT
from .errors import InvalidArgumentError
from .models import DEFAULT_MODEL, resolve_model

__all__ = ["GpuEstimate", "MemoryEstimate", "estimate_gpu_layers", "estimate_memory_usage"]

_MIB = 1 << 20


class _Options(TypedDict, total=False):
    n_parallel: int | None
    cache_type: Literal["f32", "f16", "bf16", "q8_0", "q4_0"] | None
    flash_attn: bool | None


_ESTIMATED = ("n_ctx", "n_batch", *_Options.__annotations__)


@dataclass(frozen=True, kw_only=True)
class MemoryEstimate:
    """The memory that a model takes with one size of context, in MiB."""

    n_ctx: int
    """The context, in tokens."""
    model_size_mb: float
    """The model's tensors."""
    kv_cache_mb: float
    """The KV cache."""
    compute_mb: float
    """Work space for one step."""
    total_mb: float
    """All three."""


@dataclass(frozen=True, kw_only=True)
class GpuEstimate:
    """How to divide a model between a GPU and the CPU. Sizes are in MiB."""

    n_ctx: int
    """The context, in tokens."""
    n_gpu_layers: int
    """The most whole layers that fit, as a value for the option of that name."""
    n_layers: int
    """The model's layers, the output layer included."""
    n_cpu_moe: int | None = None
    """For a mixture of experts that does not fit, the value of that option with which all its
    layers do. By default it is loaded so, since that is faster than with fewer layers."""
    gpu_memory_mb: float
    """What the whole layers take on the GPU, with their KV cache and the work space."""
    cpu_memory_mb: float
    """What stays in main memory."""


def _estimate(model: ModelName, vram_mb: float, options: dict[str, Any]) -> Any:
    if unknown := options.keys() - _ESTIMATED:
        raise InvalidArgumentError(f"{min(unknown)}: an estimate takes only {sorted(_ESTIMATED)}")
    if not (isinstance(vram_mb, int | float) and 0 <= vram_mb <= 1 << 30):
        raise InvalidArgumentError("available_vram_mb: must be a number of MiB, not negative")
    TEXT.check(options)
    _native.check_model_name(model, "text")
    return json.loads(_native.estimate_memory(resolve_model(model), options, int(vram_mb * _MIB)))


def estimate_memory_usage(
    model_path: ModelName = DEFAULT_MODEL,
    n_ctx: int | None = None,
    n_batch: int | None = None,
    **options: Unpack[_Options],
) -> MemoryEstimate:
    """Estimates a model's memory. The default context is its context length, up to 4,096 tokens."""
    found, _ = _estimate(model_path, 0, {"n_ctx": n_ctx, "n_batch": n_batch, **options})
    weights, cache, compute = (found[part] / _MIB for part in ("weights", "cache", "compute"))
    return MemoryEstimate(
        n_ctx=found["n_ctx"],
        model_size_mb=weights,
        kv_cache_mb=cache,
        compute_mb=compute,
        total_mb=weights + cache + compute,
    )


def estimate_gpu_layers(
    model_path: ModelName,
    available_vram_mb: float,
    n_ctx: int | None = None,
    n_batch: int | None = None,
    **options: Unpack[_Options],
) -> GpuEstimate:
    """Finds the layers that fit in a GPU, with 512 MiB left for its driver."""
    given = {"n_ctx": n_ctx, "n_batch": n_batch, **options}
    whole, split = _estimate(model_path, available_vram_mb, given)
    return GpuEstimate(
        n_ctx=whole["n_ctx"],
        n_gpu_layers=split["n_gpu_layers"],
        n_layers=split["n_layers"],
        n_cpu_moe=split["n_cpu_moe"],
        gpu_memory_mb=split["gpu"] / _MIB,
        cpu_memory_mb=split["cpu"] / _MIB,
    )
