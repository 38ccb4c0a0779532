"""Reads the turns that a diarization tool found."""

from __future__ import annotations

import json
import os
from collections.abc import Iterable, Mapping
from pathlib import Path
from typing import Any, TypeAlias

from .. import _native
from ..errors import FileError, InvalidArgumentError

Speakers: TypeAlias = str | os.PathLike[str] | Iterable[Any]

_MAX_FILE_BYTES = 16 << 20


def _read(path: Path) -> str:
    try:
        with path.expanduser().open("rb") as file:
            data = file.read(_MAX_FILE_BYTES + 1)
    except OSError as error:
        raise FileError(f"cannot read {str(path)[:300]}: {error.strerror}") from error
    if len(data) > _MAX_FILE_BYTES:
        raise InvalidArgumentError("speakers: is larger than the limit of 16 MiB")
    return _native.decode_text(data)


def _plain(value: Any) -> object:
    """For what JSON has no form of: numpy's values, and objects with a turn's attributes."""
    if hasattr(value, "tolist"):
        return value.tolist()
    if isinstance(value, Mapping):
        return dict(value)
    return {name: getattr(value, name, None) for name in ("start", "end", "speaker")}


def turns(speakers: Any, recording: str | None, strict: bool = False) -> _native.Turns:
    """With `strict`, the turns must name `recording` even if they name no other."""
    is_text = isinstance(speakers, str) and ("\n" in speakers or "<NA>" in speakers)
    if is_text:
        text = speakers
    elif isinstance(speakers, str | os.PathLike):
        text = _read(Path(speakers))
    elif hasattr(speakers, "to_rttm"):  # pyannote's Annotation.
        text = speakers.to_rttm()
    elif isinstance(speakers, Iterable) and not isinstance(speakers, bytes | Mapping):
        try:
            text = json.dumps(list(speakers), default=_plain, allow_nan=False)
        except (ValueError, TypeError, RecursionError) as error:
            raise InvalidArgumentError(f"speakers: {error}") from error
    else:
        raise InvalidArgumentError("speakers: must be RTTM, its file, or a list of turns")
    return _native.Turns(text, recording, strict)
