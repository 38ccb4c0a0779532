"""The options for loading a model and for generating a reply.

An option that is left out, or None, takes the value given to `LLM`, then the value in the model's
own files, then the default named here.
"""

from dataclasses import dataclass
from typing import Self, final

from . import _arguments
from ._option_types import (
    CpuOptions,
    GenerationOptions,
    LoadOptions,
    SpeechLoadOptions,
    T,
    TextFields,
)

__all__ = [
    "CpuOptions",
    "GenerationConfig",
    "GenerationOptions",
    "LoadOptions",
    "Options",
    "SpeechLoadOptions",
]


class Options(GenerationOptions[T], LoadOptions, total=False):
    """Keyword arguments of the calls that load a model."""


@final
@dataclass(kw_only=True)
class GenerationConfig(TextFields):
    """Options as an object, to pass as `config=`. Keyword arguments beside it win.

    Its fields are those of `GenerationOptions` and `LoadOptions`.
    """

    def __new__(cls, **options: object) -> Self:
        # Here, and not after `__init__`, so that an unknown name gets our error too.
        _arguments.check(options)
        return super().__new__(cls)

    def __repr__(self) -> str:
        given = (f"{name}={value!r}" for name, value in vars(self).items() if value is not None)
        return f"{type(self).__name__}({', '.join(given)})"
