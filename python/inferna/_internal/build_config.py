"""The back ends that were built, and those that have a device on this machine."""

import json
from typing import TypedDict

from .. import _native
from ..errors import InvalidArgumentError

__all__ = ["Backend", "backend", "backend_enabled"]

_NAMES = ("cpu", "cuda", "metal", "opencl", "rocm", "sycl", "vulkan")


class Backend(TypedDict):
    """One back end of the text and speech engines."""

    enabled: bool
    """Whether it was built."""
    devices: list[str]
    """What it can compute on here. A back end without any is not in use."""


def backend() -> dict[str, Backend]:
    """Every back end, by name."""
    info = json.loads(_native.system_info())
    return {
        name: Backend(
            enabled=name in ("cpu", *info["backends"]),
            devices=[d["description"] for d in info["devices"] if d["backend"] == name],
        )
        for name in _NAMES
    }


def backend_enabled(name: str) -> bool:
    """Whether this back end was built. `hip` is another name for `rocm`."""
    key = "rocm" if name.lower() == "hip" else name.lower()
    if key not in _NAMES:
        raise InvalidArgumentError(f"name: {name!r} is none of {', '.join(_NAMES)}")
    return backend()[key]["enabled"]
