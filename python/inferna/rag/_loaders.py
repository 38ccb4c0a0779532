"""Files to documents."""

import logging
import os
from collections.abc import Callable, Iterable, Iterator
from pathlib import Path
from typing import NamedTuple
from unicodedata import normalize

from .. import _native
from ..errors import FileError, InvalidArgumentError, MissingExtraError
from ..whisper import Transcriber
from . import _formats
from ._documents import Document, Omission, Origin, Part, as_unicode, digest
from ._files import (
    BlankError,
    NotRequestedError,
    UnreadableError,
    file_digest,
    located,
    read,
    within_limit,
    without_indexes,
)
from ._formats.file import File, Tools
from ._library_log import naming
from ._pdf import PDFLoader

FAULTS = (UnreadableError, FileError, MissingExtraError, NotRequestedError)
# What a document takes in memory besides its text.
_DOCUMENT_BYTES = 500
_MAX_WARNINGS = 50
# A record repeats its columns' names, and a cell may be a copy of a long text.
_FREE_CHARS = 8 << 20
_CHARS_PER_BYTE = 200
# An embedder does not know ligatures, nor a word with a soft hyphen.
_TYPOGRAPHY = str.maketrans(
    dict(
        zip(
            "\ufb00\ufb01\ufb02\ufb03\ufb04\ufb05\ufb06",
            ["ff", "fi", "fl", "ffi", "ffl", "st", "st"],
            strict=True,
        )
    )
    | {"\xa0": " ", "\xad": "", "\0": ""}
)


class Reading(NamedTuple):
    documents: list[Document]
    warnings: list[str]
    """What they leave out."""


def load_document(
    path: str | os.PathLike[str],
    *,
    pdf_loader: PDFLoader | None = None,
    transcriber: Transcriber | None = None,
) -> list[Document]:
    """One file as documents: the whole, or one for each page, slide, chapter, row or passage.

    What they leave out is a warning in the log. A recording needs a `transcriber`.
    """
    return load(located("path", path), _tools(pdf_loader, transcriber))


def load_directory(
    path: str | os.PathLike[str],
    glob: str = "**/*",
    *,
    pdf_loader: PDFLoader | None = None,
    transcriber: Transcriber | None = None,
) -> list[Document]:
    """The documents of each file that matches `glob`, but not what is hidden or what git ignores.

    A file that cannot be read is left out, with a warning in the log. `RAG.sync` lists them.
    """
    tools = _tools(pdf_loader, transcriber)
    return list(read_directory(folder_at(path), glob, tools, lambda _: None))


def load_as_pdf(path: str | os.PathLike[str], pdf_loader: PDFLoader) -> list[Document]:
    return load(located("path", path), Tools(pdf_loader), "document.pdf")


def _tools(pdf_loader: PDFLoader | None, transcriber: Transcriber | None) -> Tools:
    if not isinstance(pdf_loader, PDFLoader | None):
        raise InvalidArgumentError("pdf_loader: must be a PDFLoader")
    if not isinstance(transcriber, Transcriber | None):
        raise InvalidArgumentError("transcriber: must be an inferna.Transcriber")
    return Tools(pdf_loader, transcriber)


def load(path: Path, tools: Tools, name: str = "") -> list[Document]:
    try:
        if not without_indexes([path]):
            raise UnreadableError("is part of an open index")
        return parse(path, *opened(path, tools, name=name)).documents
    except FAULTS as error:
        raise type(error)(f"{path}: {error}") from error


def read_directory(
    folder: Path, glob: str, tools: Tools, on_unreadable: Callable[[Path], None]
) -> Iterator[Document]:
    files, faults, _ = _native.walk(folder, glob)
    warn = logging.getLogger("inferna").warning
    for file, fault in faults:
        warn("skipped %s: %s", file, fault)
    for file in without_indexes(files):
        try:
            yield from parse(file, *opened(file, tools)).documents
        except FAULTS as error:
            warn("skipped %s: %s", file, error)
            if isinstance(error, UnreadableError):
                on_unreadable(file)


def folder_at(path: object) -> Path:
    if path == "" or not (folder := located("folder", path)).is_dir():
        raise FileError(f"no such folder: {path}")
    return folder


def opened(
    path: Path, tools: Tools, since: os.stat_result | None = None, name: str = ""
) -> tuple[File, str]:
    """The file for a loader, and a digest of its contents."""
    if _formats.by_name(name := name or path.name).name != "recording":
        return File(name, data := read(path, since), tools), digest(data)
    # A film is not read to its end just to be refused.
    return File(name, b"", tools, path), file_digest(path, since) if tools.transcriber else ""


def parse(path: Path, file: File, contents: str) -> Reading:
    """Its documents that have text, marked with their file."""
    parts, warnings = reading(str(path), file)
    loaders = ",".join(sorted(file.loaders))
    documents = [
        Document(
            part.text,
            {"source": str(path)} | part.metadata,
            part.markdown,
            _origin=Origin(str(path), contents, index, len(parts), loaders),
        )
        for index, part in enumerate(parts)
    ]
    return Reading(documents, warnings)


def reading(shown_as: str, file: File) -> Reading:
    with naming(shown_as):
        documents, warnings = _sorted(
            _formats.parts(file), _FREE_CHARS + _CHARS_PER_BYTE * len(file.data)
        )
    if not documents:
        scan = ["if it is a scan, it needs OCR"] * file.name.lower().endswith(".pdf")
        raise BlankError("; ".join(["has no text", *(warnings or scan)]))
    for warning in warnings:
        logging.getLogger("inferna").warning("%s: %s", shown_as, warning)
    return Reading(documents, warnings)


def _sorted(parts: Iterable[Part], room: int) -> Reading:
    def size(part: Part) -> int:
        return len(part.message if isinstance(part, Omission) else part.text) + _DOCUMENT_BYTES

    documents, warnings = [], []
    for part in within_limit(parts, size):
        if isinstance(part, Omission):
            warnings.append(as_unicode(" ".join(part.message[:1000].split())))
        elif (text := normalize("NFC", as_unicode(part.text)).translate(_TYPOGRAPHY)).strip():
            if (room := room - len(text)) < 0:
                limit = f"the limit of {_CHARS_PER_BYTE} characters for each byte"
                raise UnreadableError(f"has more text than {limit}")
            fields = part.metadata.items()
            metadata = {k: as_unicode(v) if isinstance(v, str) else v for k, v in fields}
            documents.append(Document(text, metadata, part.markdown))
    if len(warnings) > _MAX_WARNINGS:
        warnings[_MAX_WARNINGS:] = [f"and {len(warnings) - _MAX_WARNINGS} more warnings"]
    return Reading(documents, warnings)
