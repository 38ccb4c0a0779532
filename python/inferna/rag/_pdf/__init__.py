"""The text of a PDF, through one of four libraries."""

import io
import os
from collections.abc import Callable, Collection, Iterator
from importlib import import_module
from importlib.util import find_spec
from typing import Any, NamedTuple

from ...errors import FileError, InvalidArgumentError, MissingExtraError
from .._documents import Document
from .._files import (
    MAX_UNPACKED_BYTES,
    UnreadableError,
    from_file,
    located,
    read,
    refuse_passing_fault,
)

_LOCKED = "needs a password"


def _pypdf(data: bytes) -> Iterator[Document]:
    reader = import_module("pypdf").PdfReader(io.BytesIO(data))
    if reader.is_encrypted and not reader.decrypt(""):
        raise UnreadableError(_LOCKED)
    for number, page in enumerate(reader.pages, 1):
        yield Document(page.extract_text(), {"page": number})


def _pymupdf(data: bytes) -> Iterator[Document]:
    with import_module("pymupdf").open(stream=data, filetype="pdf") as pdf:
        if pdf.needs_pass:
            raise UnreadableError(_LOCKED)
        for number, page in enumerate(pdf, 1):
            yield Document(page.get_text(), {"page": number})


def _pdfminer(data: bytes) -> Iterator[Document]:
    whole = import_module("pdfminer.high_level").extract_text(io.BytesIO(data))
    pages = whole.removesuffix("\f").split("\f")
    return (Document(text, {"page": number}) for number, text in enumerate(pages, 1))


def _docling(data: bytes) -> Iterator[Document]:
    stream = import_module("docling.datamodel.base_models").DocumentStream(
        name="document.pdf", stream=io.BytesIO(data)
    )
    pdf = import_module("docling.document_converter").DocumentConverter().convert(stream).document
    for number in sorted(pdf.pages):
        yield Document(pdf.export_to_markdown(page_no=number), {"page": number}, markdown=True)


class _Backend(NamedTuple):
    package: str
    capabilities: frozenset[str]
    pages: Callable[[bytes], Iterator[Document]]


# In order of preference. Each name is also the module's.
_BACKENDS = {
    "pypdf": _Backend("pypdf", frozenset({"per_page"}), _pypdf),
    "pymupdf": _Backend("pymupdf", frozenset({"per_page", "tables", "images"}), _pymupdf),
    "pdfminer": _Backend("pdfminer.six", frozenset({"layout"}), _pdfminer),
    "docling": _Backend(
        "docling", frozenset({"ocr", "tables", "images", "layout", "markdown"}), _docling
    ),
}


def available_pdf_backends() -> list[str]:
    """The back ends that are installed, in the order that `auto` tries them."""
    return [name for name in _BACKENDS if find_spec(name)]


def pdf_backend_info(name: str) -> dict[str, Any]:
    """A back end's `name`, `capabilities`, whether it is `available`, and how to `install` it."""
    if not isinstance(name, str) or name not in _BACKENDS:
        raise InvalidArgumentError(f"backend: must be one of {', '.join(_BACKENDS)}, not {name!r}")
    package, capabilities, _ = _BACKENDS[name]
    return {
        "name": name,
        "available": name in available_pdf_backends(),
        "capabilities": set(capabilities),
        "install": f"pip install {package}",
    }


class PDFLoader:
    """Reads a PDF as one `Document` for each page that has text.

    Args:
        backend: `pypdf`, `pymupdf`, `pdfminer`, `docling`, or `auto` for the first installed.
        require: Capabilities that the back end must have, such as `{"ocr"}`.
    """

    def __init__(self, backend: str = "auto", require: Collection[str] | None = None) -> None:
        needed = {require} if isinstance(require, str) else set(require or ())
        infos = [pdf_backend_info(name) for name in (_BACKENDS if backend == "auto" else [backend])]
        if not (able := [info for info in infos if needed <= info["capabilities"]]):
            which = "no back end has" if backend == "auto" else f"{backend} lacks some of"
            raise InvalidArgumentError(f"require: {which} {', '.join(sorted(map(str, needed)))}")
        if not (installed := [info["name"] for info in able if info["available"]]):
            raise MissingExtraError(f"reading a PDF needs another package: {able[0]['install']}")
        self.backend: str = installed[0]

    def load(self, path: str | os.PathLike[str]) -> list[Document]:
        """Its pages. A PDF with no text is refused."""
        file = located("path", path)
        try:
            return from_file(self._pages(data := read(file)), file, data)
        except (UnreadableError, FileError) as error:
            raise type(error)(f"{file}: {error}") from error

    def _pages(self, data: bytes) -> Iterator[Document]:
        size = 0
        try:
            for page in _BACKENDS[self.backend].pages(data):
                if (size := size + len(page.text)) > MAX_UNPACKED_BYTES:
                    raise UnreadableError(
                        f"unpacks past the limit of {MAX_UNPACKED_BYTES >> 20} MiB"
                    )
                yield page
        except UnreadableError:
            raise
        except Exception as error:  # These libraries raise anything on a damaged file.
            refuse_passing_fault(error)
            raise UnreadableError(
                f"cannot be read as a PDF: {str(error)[:200] or type(error).__name__}"
            ) from error
