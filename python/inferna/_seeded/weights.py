"""Seeded tensors in any of ggml's types, and files of them."""

import json
import math
import zlib
from collections.abc import Callable, Iterator, Mapping
from functools import cache
from pathlib import Path
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from .. import _native

_CANDIDATES = 1 << 15
_FLOATS = 1 << 18
_BLOCKS_AT_ONCE = 1 << 18


class Tensor(NamedTuple):
    """The length of a row comes last in its shape."""

    kind: str
    shape: tuple[int, ...]
    spread: float
    mean: float = 0.0
    """Only F32 can have one."""


def matrix(kind: str, *shape: int, gain: float = 1.0) -> Tensor:
    """Its products have about `gain` times the size of its inputs."""
    return Tensor(kind, shape, gain / math.sqrt(shape[-1]))


def norm(size: int, mean: float = 1.0) -> Tensor:
    return Tensor("F32", (size,), 0.1, mean)


def bias(*shape: int) -> Tensor:
    return Tensor("F32", shape, 0.02)


@cache
def block_sizes() -> dict[str, tuple[int, int]]:
    """The values and bytes of a block of each type."""
    return {name: (values, size) for name, values, size in _native.weight_types()}


def decode(kind: str, data: bytes) -> NDArray[np.float32]:
    return np.frombuffer(_native.decode_blocks(kind, data), np.float32)


@cache
def _pool(kind: str, octave: int) -> NDArray[np.uint8]:
    """Blocks with values of about `2 ** (octave / 2)`. Random bytes use every code of a type."""
    values, size = block_sizes()[kind]
    random, spread = np.random.default_rng(0), 2 ** (octave / 2)
    if values == 1:
        floats = random.normal(0, spread, (_FLOATS, 1)).astype("<f2" if kind == "F16" else "<f4")
        return floats.view(np.uint8)[:, -size:].copy()
    blocks = random.integers(0, 256, (_CANDIDATES, size), np.uint8)
    if kind == "NVFP4":
        # It has four scales, which would hardly ever all be small.
        blocks[:, :4] %= 16
    decoded = decode(kind, blocks.tobytes()).reshape(-1, values)
    with np.errstate(all="ignore"):
        spreads, means = decoded.std(axis=1), decoded.mean(axis=1)
    usual = (spreads > spread / 2) & (spreads < spread * 1.5) & (abs(means) < spreads)
    chosen: NDArray[np.uint8] = blocks[usual]
    return chosen


def data(name: str, tensor: Tensor) -> Iterator[bytes]:
    """A tensor's bytes, in pieces. Its name is the seed."""
    random = np.random.default_rng(zlib.crc32(name.encode()))
    count = math.prod(tensor.shape) // block_sizes()[tensor.kind][0]
    if tensor.mean:
        yield random.normal(tensor.mean, tensor.spread, count).astype("<f4").tobytes()
        return
    pool = _pool(tensor.kind, round(2 * math.log2(tensor.spread)))
    for done in range(0, count, _BLOCKS_AT_ONCE):
        picks = random.integers(0, len(pool), min(count - done, _BLOCKS_AT_ONCE), np.int32)
        yield pool.take(picks, axis=0).tobytes()


def values(name: str, tensor: Tensor) -> NDArray[np.float32]:
    return decode(tensor.kind, b"".join(data(name, tensor))).reshape(tensor.shape)


def write_gguf(
    path: Path, metadata: Mapping[str, object], tensors: Mapping[str, Tensor], decoded: bool = False
) -> Path:
    """With `decoded`, it holds the same values as 32-bit floats."""
    listed = [(name, "F32" if decoded else t.kind, t.shape) for name, t in tensors.items()]
    with path.open("wb") as file:
        file.write(_native.gguf_header(json.dumps(metadata), listed))
        for name, tensor in tensors.items():
            file.writelines([values(name, tensor).tobytes()] if decoded else data(name, tensor))
            file.write(bytes(-file.tell() % 32))
    return path


def write_safetensors(path: Path, tensors: Mapping[str, Tensor]) -> Path:
    """For types of floats."""
    listed, end = {}, 0
    for name, (kind, shape, *_) in tensors.items():
        span = [end, end := end + math.prod(shape) * block_sizes()[kind][1]]
        listed[name] = {"dtype": kind, "shape": shape, "data_offsets": span}
    header = json.dumps(listed).encode()
    with path.open("wb") as file:
        file.write(len(header).to_bytes(8, "little") + header)
        for name, tensor in tensors.items():
            file.writelines(data(name, tensor))
    return path


def written(path: Path, write: Callable[[Path], object]) -> Path:
    """Has `write` make a file, unless it is there. One that was cut short does not count."""
    if not path.exists():
        write(partial := path.with_suffix(".part"))
        partial.rename(path)
    return path
