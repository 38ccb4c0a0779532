"""llama.cpp's formats: GGUF files and GBNF grammars."""

import json
import os
from collections.abc import Mapping
from typing import Any, Self, TypedDict

from .. import _native


class TensorInfo(TypedDict):
    """One tensor of a GGUF file."""

    name: str
    shape: list[int]
    """Its sizes, the length of a row first."""
    format: str
    """ggml's name for its number format, such as `q8_0`."""
    size: int
    """Its size in bytes."""
    offset: int
    """Where its data starts in the file that was read."""


class GGUFContext:
    """The metadata of one GGUF file. Edits stay in memory until it is written."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self._file = _native.Gguf(path)

    @classmethod
    def from_file(cls, path: str | os.PathLike[str]) -> Self:
        """Reads a file's header, and none of its weights."""
        return cls(path)

    def get_all_metadata(self) -> dict[str, Any]:
        """Every key with its value, arrays included."""
        return dict(json.loads(self._file.metadata()))

    def get_value(self, key: str) -> Any:
        """One key's value, or None."""
        return json.loads(self._file.get(key))

    def set_value(self, key: str, value: object) -> None:
        """Sets a key to text, a number, a truth value or a list of one of those.

        A key that is there keeps its type. A new number has 32 bits, unless an integer needs 64.
        """
        self._file.set(key, value)

    def remove_key(self, key: str) -> bool:
        """Removes a key, and returns whether it was there."""
        return self._file.remove(key)

    def get_all_tensor_info(self) -> list[TensorInfo]:
        """The file's tensors."""
        return list(json.loads(self._file.tensors()))

    def write_to_file(self, path: str | os.PathLike[str]) -> None:
        """Writes the edited file with all its tensors. `path` may be the file that was read."""
        self._file.write(path)


def json_schema_to_grammar(schema: Mapping[str, object] | type[object]) -> str:
    """The GBNF of JSON that fits a schema or type, as `grammar=` takes it.

    A keyword that GBNF cannot enforce is refused by name. `response_format` enforces more of them,
    and is faster.
    """
    if isinstance(schema, type):
        from .._typed import schema_of

        schema = schema_of(schema)
    return _native.json_schema_to_grammar(schema)
