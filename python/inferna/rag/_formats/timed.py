"""Subtitles and recordings, as passages with the times at which they are spoken."""

import html
import re
from collections.abc import Iterable, Iterator
from importlib import import_module
from typing import Any

from ...whisper._results import spoken
from .._documents import Document, Omission, Part
from .._files import NotRequestedError
from .file import File

# A passage is about one chunk, so that its time is near whatever is found in it.
_CHARS = 500
_SECONDS = 60
_MARKUP = r"(?i)</?([bius]|[cv](\.[\w.-]*)?|ruby|rt|(font|lang|span)\b[^<>]*|[\d:.]+)>|\{\\[^{}]*\}"


def _passages(cues: Iterable[tuple[float, float, str]]) -> Iterator[Document]:
    text, first, last = "", 0.0, 0.0
    for start, end, words in cues:
        # It ends with a sentence, unless none comes.
        slack = 1 if text.endswith(tuple(".?!。\uff1f\uff01")) else 1.5
        if text and (
            len(text) + len(words) > slack * _CHARS or not 0 <= start - first < slack * _SECONDS
        ):
            yield Document(text, {"start": round(first, 2), "end": round(last, 2)})
            text = ""
        if not text:
            first, last = start, end
        text, last = f"{text} {words}".replace(" \n", "\n").strip(), max(last, end)
    yield Document(text, {"start": round(first, 2), "end": round(last, 2)})


def _seconds(time: str) -> float:
    return sum(float(part) * 60**at for at, part in enumerate(reversed(time.split(":"))))


def _cues(captions: Iterable[Any]) -> Iterator[tuple[float, float, str]]:
    speaker, before, shown_until = None, "", -1.0
    for caption in captions:
        start, end = _seconds(caption.start), _seconds(caption.end)
        text = re.sub(
            r"<v(?:\.[\w.]*)? ([^<>]{1,200})>", r"\1\0", caption.raw_text.replace("\0", "")
        )
        text = html.unescape(re.sub(_MARKUP, "", text))
        lines = [" ".join(line.split()) for line in text.split("\n") if line.strip()]
        # Captions that roll show each line again, above the next.
        rolls = start <= shown_until and (len(lines) > 1 or end - start < 0.1)
        new = lines[1:] if rolls and lines[:1] == [before] else lines
        before, shown_until = lines[-1] if lines else before, end
        for line in new:
            voice, has_voice, words = line.partition("\0")
            if has_voice:
                line = words if voice == speaker else f"\n{voice}: {words}"
                speaker = voice
            yield start, end, line.replace("\0", ": ")


def subtitles(file: File) -> Iterator[Part]:
    if not (text := file.text().strip()):
        return
    is_web = text.startswith("WEBVTT")
    # A cue may start with a line of only a space, which must not end it.
    text = (
        re.sub(r"(?m)^([\d:.,]+ *-->.*\n)[ \t]+\n(?=\S)(?!.*-->)", r"\1", text) if is_web else text
    )
    lines = [line.strip() for line in text.split("\n")]
    captions = import_module("webvtt").from_buffer(lines, "vtt" if is_web else "srt").captions
    yield from _passages(_cues(captions))
    times = [
        at
        for at, line in enumerate(lines[:-1])
        if re.match(r"[\d:.,]+ *-+>", line) and lines[at + 1]
    ]
    if (lost := len(times) - len(captions)) > 0:
        yield Omission(f"{lost} of its cues are not valid, and are left out")


def recording(file: File) -> Iterator[Part]:
    if file.tools.transcriber is None:
        raise NotRequestedError("is a recording, which needs transcriber=True or --transcribe")
    transcript = file.tools.transcriber.transcribe(file.path or file.data)
    yield from _passages((each.start, each.end, spoken(each)) for each in transcript.segments)
    if gaps := transcript.gaps:
        yield Omission(
            f"{len(gaps)} stretches of its sound are left out, "
            f"the first at {gaps[0].start:.0f} s: {gaps[0].reason}"
        )
