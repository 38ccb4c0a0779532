"""The text of a recording, and the files that it can be written as."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Iterator
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any, Self

from .. import _native
from .._files import write_text
from ..errors import InvalidArgumentError

FORMATS = ("txt", "srt", "vtt", "json")


@dataclass(frozen=True, kw_only=True)
class Word:
    """A word with its punctuation, or a character or two of a script that has no spaces."""

    start: float
    end: float
    text: str


@dataclass(frozen=True, kw_only=True)
class Segment:
    """About a sentence. Times are in seconds from the start of the recording."""

    start: float
    end: float
    text: str
    words: list[Word] | None = None
    """Its words, if `word_timestamps` was set."""

    @classmethod
    def _from_data(cls, fields: dict[str, Any]) -> Self:
        words = fields["words"] and [Word(**word) for word in fields["words"]]
        return cls(start=fields["start"], end=fields["end"], text=fields["text"], words=words)


@dataclass(frozen=True, kw_only=True)
class Transcript:
    """The text of a recording. Speakers are not labelled."""

    text: str
    language: str | None
    """The code of the language that was spoken, unless it was not given and nothing was said."""
    duration: float
    """The length of the recording, in seconds."""
    segments: list[Segment]

    def __str__(self) -> str:
        return self.text

    def to_text(self) -> str:
        """One line for each segment."""
        return "".join(written(self.segments, "txt"))

    def to_srt(self) -> str:
        """As SubRip subtitles."""
        return "".join(written(self.segments, "srt"))

    def to_vtt(self) -> str:
        """As WebVTT subtitles."""
        return "".join(written(self.segments, "vtt"))

    def to_dict(self) -> dict[str, Any]:
        """Every field, in types that JSON can hold."""
        return asdict(self)

    def to_json(self, indent: int | None = None) -> str:
        """`to_dict` as JSON text."""
        return json.dumps(self.to_dict(), indent=indent, ensure_ascii=False)

    def save(self, path: str | os.PathLike[str]) -> None:
        """Writes a `.txt`, `.srt`, `.vtt` or `.json` file, in UTF-8."""
        kind = Path(path).suffix.lower()[1:]
        if kind not in FORMATS:
            raise InvalidArgumentError("path: must end in .txt, .srt, .vtt or .json")
        text = self.to_json() + "\n" if kind == "json" else "".join(written(self.segments, kind))
        write_text(path, text)


def written(segments: Iterable[Segment], kind: str) -> Iterator[str]:
    """A text or subtitle file, piece by piece."""
    if kind == "vtt":
        yield "WEBVTT\n\n"
    for number, segment in enumerate(segments, 1):
        if kind == "txt":
            yield f"{segment.text}\n"
        else:
            yield _native.subtitle(asdict(segment), number if kind == "srt" else None)
