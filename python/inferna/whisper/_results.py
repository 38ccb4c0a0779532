"""The text of a recording, and the files that it can be written as."""

from __future__ import annotations

import json
import os
from dataclasses import asdict, dataclass, field, replace
from pathlib import Path
from typing import Any, Self, Unpack

from .. import _native
from .._files import write_text
from .._option_types import SubtitleOptions
from ..errors import InvalidArgumentError
from ._speakers import Speakers, turns

SUBTITLES = ("srt", "vtt")
FORMATS = ("txt", *SUBTITLES, "json")


@dataclass(frozen=True, kw_only=True)
class Word:
    """A word with its punctuation, or a character or two of a script that has no spaces."""

    start: float
    end: float
    text: str
    probability: float | None = None
    """The mean probability of its tokens."""
    speaker: str | None = None


@dataclass(frozen=True, kw_only=True)
class Segment:
    """About a sentence. Times are in seconds from the start of the recording."""

    start: float
    end: float
    text: str
    words: list[Word] | None = None
    """Its words, if `word_timestamps` was set."""
    speaker: str | None = None
    """Who says it, from `by_channel` or `with_speakers`."""
    language: str | None = None
    """The code of the language that it is spoken in."""
    avg_logprob: float | None = None
    """The mean log-probability of its tokens. Below -1 it is probably wrong."""
    no_speech_prob: float | None = None
    """The model's chance that the window which it comes from has no speech."""
    provisional: bool = False
    """Whether it is a guess at live speech, which the next segment replaces."""

    @classmethod
    def _from_data(cls, fields: dict[str, Any]) -> Self:
        details = fields.pop("details")
        fields["words"] = fields["words"] and [Word(**word) for word in fields["words"]]
        segment = cls(**fields)
        # Subtitles need the words' times, asked for or not. `==` and `asdict` ignore them.
        vars(segment)["_details"] = details
        return segment

    def _to_data(self) -> dict[str, Any]:
        return asdict(self) | {"details": vars(self).get("_details", {})}

    def _labelled(self, speakers: _native.Turns) -> list[Self]:
        return [self._from_data(part) for part in json.loads(speakers.label(self._to_data()))]


@dataclass(frozen=True, kw_only=True)
class Gap:
    """A stretch of a damaged recording that could not be read, in seconds."""

    start: float
    end: float | None
    """Its start where the recording's times take no account of it, and None if the rest is lost."""
    reason: str


@dataclass(frozen=True, kw_only=True)
class Transcript:
    """The text of a recording."""

    text: str
    language: str | None
    """The code of the language spoken most, unless it was not given and nothing was said."""
    duration: float
    """The length of the recording, in seconds."""
    segments: list[Segment]
    gaps: list[Gap] = field(default_factory=list)
    """What could not be read of a damaged file."""

    @classmethod
    def _from_data(cls, fields: dict[str, Any]) -> Self:
        fields["segments"] = [Segment._from_data(segment) for segment in fields["segments"]]
        fields["gaps"] = [Gap(**gap) for gap in fields["gaps"]]
        return cls(**fields)

    def __str__(self) -> str:
        return self.text

    def with_speakers(self, speakers: Speakers, *, recording: str | None = None) -> Self:
        """A copy in which each word has its speaker, and a segment ends where that changes.

        Args:
            speakers: RTTM or its file, pyannote's `Annotation`, or a list of turns. A turn is
                `(start, end, speaker)`, or a dict or an object with those three.
            recording: Which recording's turns to take, where RTTM has those of several.
        """
        return self._labelled(turns(speakers, recording))

    def _labelled(self, known: _native.Turns) -> Self:
        return replace(self, segments=[p for each in self.segments for p in each._labelled(known)])

    def to_text(self) -> str:
        """One line for each segment, after its speaker if it has one."""
        return "".join(f"{spoken(segment)}\n" for segment in self.segments)

    def to_srt(self, **limits: Unpack[SubtitleOptions]) -> str:
        """As SubRip subtitles."""
        return self._subtitles("srt", limits)

    def to_vtt(self, **limits: Unpack[SubtitleOptions]) -> str:
        """As WebVTT subtitles."""
        return self._subtitles("vtt", limits)

    def _subtitles(self, kind: str, limits: SubtitleOptions) -> str:
        writer = _native.SubtitleWriter(kind, limits)
        most = "".join(writer.push(segment._to_data()) for segment in self.segments)
        return most + writer.flush(self.duration)

    def to_dict(self) -> dict[str, Any]:
        """Every field, in types that JSON can hold."""
        return asdict(self)

    def to_json(self, indent: int | None = None) -> str:
        """`to_dict` as JSON text."""
        return json.dumps(self.to_dict(), indent=indent, ensure_ascii=False)

    def save(self, path: str | os.PathLike[str], **limits: Unpack[SubtitleOptions]) -> None:
        """Writes a `.txt`, `.srt`, `.vtt` or `.json` file, in UTF-8."""
        kind = Path(path).suffix.lower()[1:]
        if kind not in FORMATS:
            raise InvalidArgumentError("path: must end in .txt, .srt, .vtt or .json")
        if kind in SUBTITLES:
            text = self._subtitles(kind, limits)
        elif limits:
            raise InvalidArgumentError(f"{next(iter(limits))}: is only for .srt and .vtt")
        else:
            text = self.to_json() + "\n" if kind == "json" else self.to_text()
        write_text(path, text)


def spoken(segment: Segment) -> str:
    """Its text, after its speaker if it has one."""
    return f"{segment.speaker}: {segment.text}" if segment.speaker else segment.text
