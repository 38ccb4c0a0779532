"""The table of loaders, and the choice of one for a file."""

import re
from collections.abc import Callable, Iterable, Iterator
from contextlib import suppress
from importlib.util import find_spec
from pathlib import PurePath
from typing import NamedTuple

from ..._extras import require
from ...errors import InfernaError, InvalidArgumentError, MissingExtraError
from .._documents import Part
from .._files import NotRequestedError, UnreadableError, refuse_passing_fault
from .._pdf import PDFLoader
from . import books, calc, excel, mail, notebooks, records, rtf, slides, text, timed, word, writer
from .file import File, Tools
from .package import kind_of


class Loader(NamedTuple):
    name: str
    suffixes: str
    modules: str
    """What it needs of the extra `documents`."""
    version: int
    """Raise it with any change to what comes out, and the next sync reads such files again."""
    read: Callable[[File], Iterable[Part]]


def _pdf(file: File) -> Iterable[Part]:
    return (file.tools.pdf_loader or PDFLoader())._pages(file.data)


LOADERS = [
    Loader("text", "", "", 2, text.plain),
    Loader("Markdown", ".md .markdown .mdx", "", 2, text.markdown),
    Loader("HTML", ".html .htm .xhtml", "", 2, text.html),
    Loader("CSV", ".csv .tsv", "", 2, records.table),
    Loader("JSON", ".json .jsonl .ndjson", "", 2, records.values),
    Loader("PDF", ".pdf", "", 2, _pdf),
    Loader("DOCX", ".docx .docm .dotx", "anydoc lxml", 2, word.read),
    Loader("PPTX", ".pptx .pptm .ppsx .potx", "anydoc lxml", 1, slides.powerpoint),
    Loader("XLSX", ".xlsx .xlsm .xltx", "anydoc lxml", 1, excel.read),
    Loader("ODT", ".odt .ott", "anydoc lxml", 1, writer.read),
    Loader("ODP", ".odp .otp", "anydoc lxml", 1, slides.impress),
    Loader("ODS", ".ods .ots", "anydoc lxml", 1, calc.read),
    Loader("RTF", ".rtf", "anydoc", 1, rtf.read),
    Loader("EPUB", ".epub", "anydoc lxml", 1, books.read),
    Loader("mail", ".eml .mht .mhtml", "", 1, mail.message),
    Loader("mailbox", ".mbox", "", 1, mail.mailbox),
    Loader("notebook", ".ipynb", "", 1, notebooks.read),
    Loader("subtitles", ".srt .vtt", "webvtt", 1, timed.subtitles),
    Loader(
        "recording",
        ".wav .aif .aiff .caf .mp3 .flac .ogg .oga .opus .m4a .m4b .mp4 .mov .webm .mkv .m2ts",
        "",
        2,
        timed.recording,
    ),
]
_BY_NAME = {loader.name: loader for loader in LOADERS}
_BY_SUFFIX = {suffix: loader for loader in LOADERS for suffix in loader.suffixes.split()}


def by_name(name: str) -> Loader:
    return _BY_SUFFIX.get(PurePath(name).suffix.lower(), _BY_NAME["text"])


def by_contents(data: bytes) -> Loader | None:
    """Files are often misnamed: a `.doc` may hold RTF, and an attachment have no name."""
    if re.match(rb"\s*%PDF-\d", data):
        return _BY_NAME["PDF"]
    return _BY_NAME.get("RTF" if re.match(rb"\s*\{\\rtf", data) else kind_of(data))


def signature(loader: Loader, tools: Tools) -> str:
    """While it stays the same, so does what the loader makes of a file."""
    choices = ""
    if loader.name == "PDF":
        with suppress(MissingExtraError):
            choices = (tools.pdf_loader or PDFLoader())._signature
    elif not all(map(find_spec, loader.modules.split())):
        choices = "missing"
    return f"{loader.name} {loader.version} {choices}".strip()


def parts(file: File) -> Iterator[Part]:
    named = by_name(file.name)
    loader = by_contents(file.data) or named
    file.loaders.update(signature(each, file.tools) for each in {named, loader})
    for module in loader.modules.split():
        require(module, "documents", f"reading {loader.name}")
    try:
        yield from loader.read(file)
    except (UnreadableError, NotRequestedError):
        raise
    except InvalidArgumentError as error:
        raise UnreadableError(str(error)) from error
    except InfernaError:
        raise
    except Exception as error:  # These libraries raise anything on a damaged file.
        refuse_passing_fault(error)
        cause = str(error)[:200] or type(error).__name__
        raise UnreadableError(f"cannot be read as {loader.name}: {cause}") from error
