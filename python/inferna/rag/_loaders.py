"""Files to documents, by their kind."""

import json
import logging
import os
from collections.abc import Callable, Iterator
from pathlib import Path

from .. import _native
from .._rows import Table
from ..errors import FileError, InvalidArgumentError, MissingExtraError
from . import _word
from ._documents import Document
from ._files import UnreadableError, from_file, located, read, within_limit, without_indexes
from ._pdf import PDFLoader

_MAX_DEPTH = 64
# A name is repeated beside each of its values, so only this much of it is.
_MAX_NAME = 200
FAULTS = (UnreadableError, FileError, MissingExtraError)


def load_document(
    path: str | os.PathLike[str], *, pdf_loader: PDFLoader | None = None
) -> list[Document]:
    """One file as documents: the whole, or one for each page, row or record."""
    file = located("path", path)
    try:
        if not without_indexes([file]):
            raise UnreadableError("is part of an open index")
        return parse(file, read(file), pdf_loader)
    except FAULTS as error:
        raise type(error)(f"{file}: {error}") from error


def load_directory(
    path: str | os.PathLike[str], glob: str = "**/*", *, pdf_loader: PDFLoader | None = None
) -> list[Document]:
    """The documents of each file that matches `glob`, but not what is hidden or what git ignores.

    A file that cannot be read is left out, with a warning in the log. `RAG.sync` lists them.
    """
    return list(read_directory(folder_at(path), glob, pdf_loader, lambda _: None))


def read_directory(
    folder: Path, glob: str, pdf_loader: PDFLoader | None, on_unreadable: Callable[[Path], None]
) -> Iterator[Document]:
    files, faults, _ = _native.walk(folder, glob)
    warn = logging.getLogger("inferna").warning
    for file, fault in faults:
        warn("skipped %s: %s", file, fault)
    for file in without_indexes(files):
        try:
            yield from parse(file, read(file), pdf_loader)
        except FAULTS as error:
            warn("skipped %s: %s", file, error)
            if isinstance(error, UnreadableError):
                on_unreadable(file)


def folder_at(path: object) -> Path:
    if path == "" or not (folder := located("folder", path)).is_dir():
        raise FileError(f"no such folder: {path}")
    return folder


def parse(path: Path, data: bytes, pdf_loader: PDFLoader | None) -> list[Document]:
    try:
        return from_file(_documents(path.suffix.lower(), data, pdf_loader), path, data)
    except UnreadableError:
        raise
    except InvalidArgumentError as error:
        raise UnreadableError(str(error)) from error


def _documents(suffix: str, data: bytes, pdf_loader: PDFLoader | None) -> Iterator[Document]:
    if suffix == ".pdf":
        yield from (pdf_loader or PDFLoader())._pages(data)
    elif suffix == ".docx":
        yield Document(_word.as_markdown(data), markdown=True)
    elif "\0" in (text := _native.decode_text(data).replace("\r\n", "\n").replace("\r", "\n")):
        raise UnreadableError("is not text, PDF or DOCX: it has a NUL character")
    elif suffix in (".html", ".htm", ".xhtml"):
        yield Document(_native.html_to_markdown(text), markdown=True)
    elif suffix in (".csv", ".tsv") and text.strip():
        yield from _rows(Table(text, "table", ()))
    elif suffix in (".json", ".jsonl", ".ndjson") and text.strip():
        yield from _records(text, by_line=False)
    else:
        yield Document(text, markdown=suffix in (".md", ".markdown", ".mdx"))


def _rows(table: Table) -> Iterator[Document]:
    names = [name[:_MAX_NAME] for name in table.columns]
    if long := [name for name in table.columns if len(name) > _MAX_NAME]:
        yield Document("\n".join(long), {"row": 0})
    for number, (cells, _) in enumerate(table.cells(), 1):
        named = zip(names, map(str.strip, cells), strict=False)
        lines = (f"{name}: {cell}" if name else cell for name, cell in named if cell)
        yield Document("\n".join(lines), {"row": number})


def _text(value: object) -> str:
    return "\n".join(within_limit(_lines(value, "", 0), lambda line: len(line) + 50))


def _records(text: str, by_line: bool) -> Iterator[Document]:
    """One JSON value or one on each line, whatever the file's name says."""
    values = []
    lines = enumerate(text.split("\n"), 1) if by_line else [(1, text)]
    for number, line in lines:
        try:
            # Numbers stay as they were written.
            values += (
                [
                    json.loads(
                        line.removeprefix("\ufeff"), parse_int=str, parse_float=str, strict=False
                    )
                ]
                if line.strip()
                else []
            )
        except json.JSONDecodeError as error:
            if error.msg == "Extra data" and not by_line:
                return (yield from _records(text, by_line=True))
            raise UnreadableError(
                f"line {number + error.lineno - 1} is not JSON: {error.msg}"
            ) from None
        except RecursionError:
            raise UnreadableError(f"is nested more than {_MAX_DEPTH} deep") from None
    if not by_line and not isinstance(values[0], list):
        yield Document(_text(values[0]))
        return
    for number, record in enumerate(values if by_line else values[0], 1):
        yield Document(_text(record), {"row": number})


def _lines(value: object, name: str, depth: int) -> Iterator[str]:
    """Each value after the keys that lead to it."""
    if depth > _MAX_DEPTH:
        raise UnreadableError(f"is nested more than {_MAX_DEPTH} deep")
    if isinstance(value, dict):
        for key, item in value.items():
            yield from _lines(item, f"{name[-200:]}.{key}" if name else key, depth + 1)
    elif isinstance(value, list):
        for item in value:
            yield from _lines(item, name[-400:], depth + 1)
    elif value is not None and value != "":
        yield f"{name}: {value}" if name else str(value)
