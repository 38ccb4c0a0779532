"""The text of a PDF, through one of five libraries."""

import io
import os
from collections.abc import Collection, Iterator
from importlib import import_module
from importlib.util import find_spec
from typing import Any, NamedTuple

from ...errors import InvalidArgumentError, MissingExtraError
from .._documents import Document, Omission, Part
from .._files import UnreadableError, refuse_passing_fault
from . import _ocr
from ._reading import parts


class _Backend(NamedTuple):
    package: str
    capabilities: frozenset[str]


# In order of preference. Each name is also the module's.
_BACKENDS = {
    "pypdfium2": _Backend("pypdfium2", frozenset({"per_page", "tables", "images", "layout"})),
    "pypdf": _Backend("pypdf", frozenset({"per_page"})),
    "pymupdf": _Backend("pymupdf", frozenset({"per_page", "tables", "images"})),
    "pdfminer": _Backend("pdfminer.six", frozenset({"layout"})),
    "docling": _Backend("docling", frozenset({"ocr", "tables", "images", "layout", "markdown"})),
}


def _docling(data: bytes) -> Iterator[Part]:
    try:
        stream = import_module("docling.datamodel.base_models").DocumentStream(
            name="document.pdf", stream=io.BytesIO(data)
        )
        result = import_module("docling.document_converter").DocumentConverter().convert(stream)
        for number in sorted((pdf := result.document).pages):
            yield Document(pdf.export_to_markdown(page_no=number), {"page": number}, markdown=True)
    except Exception as error:  # It raises anything on a damaged file.
        refuse_passing_fault(error)
        raise UnreadableError(
            f"cannot be read as a PDF: {str(error)[:200] or type(error).__name__}"
        ) from error
    if getattr(result, "errors", None):
        yield Omission("docling could not read all of it")


def available_pdf_backends() -> list[str]:
    """The back ends that are installed, in the order that `auto` tries them."""
    return [name for name in _BACKENDS if find_spec(name)]


def pdf_backend_info(name: str) -> dict[str, Any]:
    """A back end's `name`, `capabilities`, whether it is `available`, and how to `install` it.

    With the extra `ocr` installed, every back end has the capability `ocr`.
    """
    if not isinstance(name, str) or name not in _BACKENDS:
        raise InvalidArgumentError(f"backend: must be one of {', '.join(_BACKENDS)}, not {name!r}")
    package, capabilities = _BACKENDS[name]
    return {
        "name": name,
        "available": name in available_pdf_backends(),
        "capabilities": set(capabilities) | ({"ocr"} if _ocr.is_installed() else set()),
        "install": f"pip install {package}",
    }


class PDFLoader:
    """Reads a PDF as one `Document` for each page that has text.

    Args:
        backend: `pypdfium2`, `pypdf`, `pymupdf`, `pdfminer`, `docling`, or `auto` for the first
            that is installed.
        require: Capabilities that the back end must have, such as `{"tables"}`.
        ocr: Whether to read scans and large pictures. By default, they are read if the extra `ocr`
            is installed. `True` is the same as requiring `ocr`.
    """

    def __init__(
        self,
        backend: str = "auto",
        require: Collection[str] | None = None,
        *,
        ocr: bool | None = None,
    ) -> None:
        needed = {require} if isinstance(require, str) else set(require or ())
        if not isinstance(ocr, bool | None):
            raise InvalidArgumentError(f"ocr: must be True, False or None, not {ocr!r}")
        if ocr is False and "ocr" in needed:
            raise InvalidArgumentError("ocr: cannot be False while `require` has it")
        infos = [pdf_backend_info(name) for name in (_BACKENDS if backend == "auto" else [backend])]
        if not (able := [info for info in infos if needed - {"ocr"} <= info["capabilities"]]):
            which = "no back end has" if backend == "auto" else f"{backend} lacks some of"
            raise InvalidArgumentError(f"require: {which} {', '.join(sorted(map(str, needed)))}")
        if not (installed := [info for info in able if info["available"]]):
            raise MissingExtraError(f"reading a PDF needs another package: {able[0]['install']}")
        if ocr or "ocr" in needed:
            installed = [info for info in installed if "ocr" in info["capabilities"]]
            if not installed:
                raise MissingExtraError(f"OCR needs {_ocr.INSTALL}")
        self.backend: str = installed[0]["name"]
        if ocr is False and self.backend == "docling":
            raise InvalidArgumentError("ocr: docling always does OCR; choose another back end")
        self._ocr = ocr is not False and "ocr" in installed[0]["capabilities"]
        self._advice = "which is turned off" if ocr is False else f"which needs {_ocr.INSTALL}"
        self._signature = f"{self.backend}{'+ocr' if self._ocr else ''}"

    def load(self, path: str | os.PathLike[str]) -> list[Document]:
        """Its pages. What is left out is logged, and a PDF with no text is refused."""
        from .._loaders import load_as_pdf

        return load_as_pdf(path, self)

    def _pages(self, data: bytes) -> Iterator[Part]:
        if self.backend == "docling":
            return _docling(data)
        return parts(self.backend, data, self._ocr, self._advice)
