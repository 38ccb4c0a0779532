"""Limits for `Annotated` hints. Each is a JSON Schema keyword, and a check of the value."""

import math
import re
from dataclasses import dataclass
from typing import Any


class Bound:
    def keyword(self, kind: object) -> dict[str, Any] | None:
        """For a schema of this `type`, or None if it does not apply to that."""
        raise NotImplementedError

    def fault(self, value: Any) -> str | None:
        """What the value must be, if it is not."""
        raise NotImplementedError


def _numeric(kind: object, keyword: str, value: float) -> dict[str, Any] | None:
    return {keyword: value} if kind in ("integer", "number") else None


def _sized(kind: object, end: str, value: int) -> dict[str, Any] | None:
    unit = {"string": "Length", "array": "Items", "object": "Properties"}.get(str(kind))
    return {end + unit: value} if unit else None


@dataclass(frozen=True)
class Ge(Bound):
    """A number is at least this."""

    value: float

    def keyword(self, kind: object) -> dict[str, Any] | None:
        return _numeric(kind, "minimum", self.value)

    def fault(self, value: Any) -> str | None:
        return None if value >= self.value else f"be at least {self.value}"


@dataclass(frozen=True)
class Le(Bound):
    """A number is at most this."""

    value: float

    def keyword(self, kind: object) -> dict[str, Any] | None:
        return _numeric(kind, "maximum", self.value)

    def fault(self, value: Any) -> str | None:
        return None if value <= self.value else f"be at most {self.value}"


@dataclass(frozen=True)
class MultipleOf(Bound):
    """A number is a multiple of this."""

    value: float

    def keyword(self, kind: object) -> dict[str, Any] | None:
        return _numeric(kind, "multipleOf", self.value) if self.value > 0 else None

    def fault(self, value: Any) -> str | None:
        # 0.3 is not a multiple of 0.1 in binary.
        holds = abs(math.remainder(value, self.value)) <= 1e-9 * self.value
        return None if holds else f"be a multiple of {self.value}"


@dataclass(frozen=True)
class MinLen(Bound):
    """A text has at least this many characters, or a list this many items."""

    value: int

    def keyword(self, kind: object) -> dict[str, Any] | None:
        return _sized(kind, "min", self.value)

    def fault(self, value: Any) -> str | None:
        return None if len(value) >= self.value else f"have a length of at least {self.value}"


@dataclass(frozen=True)
class MaxLen(Bound):
    """A text has at most this many characters, or a list this many items."""

    value: int

    def keyword(self, kind: object) -> dict[str, Any] | None:
        return _sized(kind, "max", self.value)

    def fault(self, value: Any) -> str | None:
        return None if len(value) <= self.value else f"have a length of at most {self.value}"


@dataclass(frozen=True)
class Pattern(Bound):
    """A text has a match of this regular expression. `^` and `$` make it the whole text."""

    value: str

    def keyword(self, kind: object) -> dict[str, Any] | None:
        return {"pattern": self.value} if kind == "string" else None

    def fault(self, value: Any) -> str | None:
        # Python's `$` would also match before a last newline.
        found = re.search(re.sub(r"(?<!\\)\$$", r"\\Z", self.value), value)
        return None if found else f"match {self.value}"
