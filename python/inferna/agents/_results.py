"""What a model is shown of a tool's result, which may be any Python object."""

import dataclasses
import decimal
import enum
import json
from collections.abc import Callable, Collection, Iterable, Iterator
from contextlib import suppress
from itertools import islice
from typing import Any

from ._pictures import Part, picture_part

MOST_ITEMS = 10_000
"""How many items are taken from an iterator, which may never end."""
_MOST_VALUES = 200_000
_DEPTH = 50
# Python refuses to write an integer of over 4,300 digits, since that takes quadratic time.
_PLAIN_BITS, _MOST_BITS = 14_000, 1_000_000
_MORE = "[... more items were not read ...]"
# No token is this long, so more text than this need not be counted.
_MOST_CHARACTERS_PER_TOKEN = 32


def taken(items: Iterable[Any]) -> list[Any]:
    first = list(islice(items, MOST_ITEMS + 1))
    return [*first[:MOST_ITEMS], _MORE] if len(first) > MOST_ITEMS else first


class _Writer:
    """Makes JSON data of a value, and sets its pictures aside."""

    def __init__(self) -> None:
        self.pictures: list[Part] = []
        self._around: list[int] = []
        self._left = _MOST_VALUES

    def data(self, value: Any) -> Any:
        self._left -= 1
        if isinstance(value, enum.Enum):
            return self.data(value.value)
        if isinstance(value, int) and (bits := value.bit_length()) > _PLAIN_BITS:
            return str(decimal.Decimal(value)) if bits < _MOST_BITS else f"[{bits} bits]"
        if value is None or isinstance(value, str | int | float):
            return value
        if part := picture_part(value):
            self.pictures.append(part)
            return f"[picture {len(self.pictures)}]"
        if id(value) in self._around:
            return f"[the {type(value).__name__} that holds this]"
        if len(self._around) > _DEPTH or self._left < 0:
            return "[...]"
        self._around.append(id(value))
        data = self._inside(value)
        self._around.pop()
        return data

    def _inside(self, value: Any) -> Any:
        kind: Any = type(value)
        if isinstance(value, bytes | bytearray | memoryview):
            try:
                return str(value, "utf-8")
            except UnicodeDecodeError:
                return f"[{len(value)} bytes that are not text]"
        if dataclasses.is_dataclass(kind):
            return {f.name: self.data(getattr(value, f.name)) for f in dataclasses.fields(kind)}
        # pandas, polars, pydantic and numpy, which print only the ends of their data.
        for method in ("to_csv", "to_dicts", "model_dump", "tolist"):
            if hasattr(kind, method):
                return self.data(getattr(value, method)())
        if hasattr(kind, "keys") and hasattr(kind, "__getitem__"):
            return {self._key(key): self.data(value[key]) for key in value.keys()}  # noqa: SIM118
        if isinstance(value, list | tuple | set | frozenset):
            return list(map(self.data, value))
        has_text = kind.__str__ is not object.__str__
        if isinstance(value, Iterator) or (isinstance(value, Collection) and not has_text):
            return list(map(self.data, taken(value)))
        if has_text or kind.__repr__ is not object.__repr__:
            return str(value)
        public = {k: v for k, v in getattr(value, "__dict__", {}).items() if k[:1] != "_"}
        return self.data(public or f"[an object of the class {kind.__name__}]")

    def _key(self, key: object) -> str:
        return data if isinstance(data := self.data(key), str) else json.dumps(data)


def as_data(value: object) -> Any:
    """None if it cannot be written, which the check of the argument then reports."""
    with suppress(Exception):
        return _Writer().data(value)
    return None


def written(value: object) -> tuple[str, list[Part]]:
    """Its text and its pictures. It never raises, since the tool has already acted."""
    writer = _Writer()
    try:
        data = "Done." if value is None else writer.data(value)
        if writer.pictures and isinstance(data, list) and all(isinstance(x, str) for x in data):
            data = "\n".join(data)
        text = data if isinstance(data, str) else json.dumps(data, ensure_ascii=False)
    except Exception as error:
        return f"Done, but its {type(value).__name__} cannot be shown. {described(error)}", []
    # A file's name may hold bytes that are not text.
    return text.encode(errors="replace").decode(), writer.pictures


def described(error: BaseException) -> str:
    try:
        return f"{type(error).__name__}: {error}"
    except Exception:
        return type(error).__name__


def cut(text: str, limit: int, count: Callable[[str], int]) -> str:
    """Keeps both ends, since the start says what it is, and an error comes last."""

    def keeping(size: int) -> str:
        tail = text[len(text) - size // 4 :]
        return (
            f"{text[: size - len(tail)]}\n[... {len(text) - size} characters were cut ...]\n{tail}"
        )

    low = 0
    high = min(len(text), limit * _MOST_CHARACTERS_PER_TOKEN)
    if high == len(text) and count(text) <= limit:
        return text
    while low < high:
        middle = (low + high + 1) // 2
        low, high = (middle, high) if count(keeping(middle)) <= limit else (low, middle - 1)
    return keeping(low)
