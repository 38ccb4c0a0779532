"""What a back end finds on a page, as plain data."""

import re
from collections.abc import Iterable
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

Grid = list[list[str]]
Block = str | Grid
"""A paragraph, or a table whose first row is its header."""
NUMBER = re.compile(r"\W*\d[\d\W]*")


class Box(NamedTuple):
    """In points, with y growing downwards."""

    left: float
    top: float
    right: float
    bottom: float

    @classmethod
    def between(cls, x0: float, y0: float, x1: float, y1: float) -> "Box":
        return cls(min(x0, x1), min(y0, y1), max(x0, x1), max(y0, y1))

    @classmethod
    def around(cls, boxes: Iterable["Box"]) -> "Box":
        lefts, tops, rights, bottoms = zip(*boxes, strict=True)
        return cls(min(lefts), min(tops), max(rights), max(bottoms))

    @property
    def width(self) -> float:
        return self.right - self.left

    @property
    def height(self) -> float:
        return self.bottom - self.top

    @property
    def x(self) -> float:
        return (self.left + self.right) / 2

    @property
    def y(self) -> float:
        return (self.top + self.bottom) / 2

    def holds(self, other: "Box") -> bool:
        """Whether the other's centre is inside."""
        return self.left <= other.x <= self.right and self.top <= other.y <= self.bottom

    def overlap_x(self, other: "Box") -> float:
        """Negative for a gap."""
        return min(self.right, other.right) - max(self.left, other.left)

    def overlap_y(self, other: "Box") -> float:
        return min(self.bottom, other.bottom) - max(self.top, other.top)

    def is_level_with(self, other: "Box") -> bool:
        return self.overlap_y(other) > 0.4 * min(self.height, other.height)

    def turned(self, angle: int) -> "Box":
        """Where it lies once text that runs at this angle has been turned to run rightwards."""
        box = self
        for _ in range(angle % 360 // 90):
            box = Box(box.top, -box.right, box.bottom, -box.left)
        return box


class Span(NamedTuple):
    """A glyph, a word, or a run of words on one line."""

    text: str
    box: Box
    angle: int = 0
    """The direction of writing, in degrees clockwise."""


class Field(NamedTuple):
    name: str
    value: str
    box: Box
    checked: bool | None = None
    """Only a check box or a radio button has it."""


@dataclass
class Page:
    box: Box
    glyphs: list[Span] = field(default_factory=list)
    """In the order of drawing. White space ends a word, and U+FFFD is a glyph with no meaning."""
    text: str = ""
    """In place of `glyphs`, from a back end that does its own layout."""
    rules: list[Box] = field(default_factory=list)
    """Straight strokes and the edges of shapes."""
    curves: int = 0
    pictures: list[Box] = field(default_factory=list)
    has_ocr_layer: bool = False
    fields: list[Field] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    attachments: list[str] = field(default_factory=list)
    faults: set[str] = field(default_factory=set)


class Outline(NamedTuple):
    pages: int
    attachments: list[str]
    has_xfa: bool


class Reader(Protocol):
    """Each back end's module has one, which is made from the file's bytes."""

    def outline(self) -> Outline: ...

    def page(self, index: int) -> Page: ...


class LockedError(Exception):
    def __str__(self) -> str:
        return "it needs a password"
