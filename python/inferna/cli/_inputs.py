"""Reads what `-f` names: text, a document, a picture or a recording."""

import re
import sys
from contextlib import nullcontext
from pathlib import Path
from typing import NamedTuple

from .. import _native
from ..errors import InfernaError, InvalidArgumentError

_MAX_TEXT_BYTES = 8 << 20
_MAX_FILE_BYTES = 64 << 20
# A file is known by its first bytes, since stdin has no name.
_SIGNATURES = {
    "image": rb"\x89PNG|\xff\xd8\xff|GIF8[79]a|RIFF....WEBP|BM....\0{4}|II\*\0|MM\0\*"
    rb"|....ftyp(avif|hei[cx])",
    "audio": rb"RIFF....WAVE|FORM....AIF[FC]|fLaC[\0\x80]|OggS\0|ID3[\2-\4]|....ftypM4A"
    rb"|\xff[\xe2\xe3\xf2\xf3\xfa\xfb]",
    "document": rb"\s*(%PDF-|\{\\rtf)|PK\x03\x04|\xd0\xcf\x11\xe0",
}
# Any other file of text goes to the model as it is, since a question may be about its markup.
_DOCUMENTS = [".pdf", ".docx", ".eml", ".mbox", ".mht", ".mhtml", ".ipynb"]
_SUFFIXES = {".m4a": "audio"} | dict.fromkeys(_DOCUMENTS, "document")
_CONTROL = re.compile(r"[\x01-\x06\x0e-\x19\x1c-\x1f]")


class Media(NamedTuple):
    kind: str
    """`image` or `audio`."""
    data: bytes


def read(file: str) -> str | Media:
    """`-` is stdin."""
    name = "stdin" if file == "-" else file
    with nullcontext(sys.stdin.buffer) if file == "-" else Path(file).open("rb") as source:
        data = source.read(_MAX_FILE_BYTES + 1)
    signed = (kind for kind, start in _SIGNATURES.items() if re.match(start, data, re.DOTALL))
    kind = next(signed, _SUFFIXES.get(Path(file).suffix.lower(), "text"))
    try:
        if kind == "text":
            return _text(data)
        if len(data) > _MAX_FILE_BYTES:
            raise InvalidArgumentError("is larger than the limit of 64 MiB")
        return Media(kind, data) if kind in ("image", "audio") else _document(name, data)
    except InfernaError as error:
        raise InvalidArgumentError(f"{name}: {error}") from error


def read_text(file: str) -> str:
    if isinstance(found := read(file), Media):
        what = "a picture" if found.kind == "image" else "a recording"
        raise InvalidArgumentError(f"{'stdin' if file == '-' else file}: is {what}, not text")
    return found


def _text(data: bytes) -> str:
    text = _native.decode_text(data[:_MAX_TEXT_BYTES])
    start = text[:4096]
    if "\0" in text or len(_CONTROL.findall(start)) > len(start) / 20:
        raise InvalidArgumentError(
            "is a binary file, and not a document, picture or recording of a known format"
        )
    if len(data) > _MAX_TEXT_BYTES:
        raise InvalidArgumentError("is longer than the limit of 8 MiB")
    return text.replace("\r\n", "\n")


def _document(name: str, data: bytes) -> str:
    from ..rag._formats.file import File, Tools
    from ..rag._loaders import reading

    documents, _ = reading(name, File(name, data, Tools()))
    return "\n\n".join(document.text.strip() for document in documents)
