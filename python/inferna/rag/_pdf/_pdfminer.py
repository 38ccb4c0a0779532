"""Reads pages with pdfminer.six."""

import io
import re
from collections.abc import Iterator
from importlib import import_module
from typing import Any

from ._annotations import Objects
from ._page import Box, LockedError, Outline, Page

_converter, _document, _interpreter, _layout, _pages, _parser, _syntax, _types, _utils = (
    import_module(f"pdfminer.{name}")
    for name in (
        *("converter", "pdfdocument", "pdfinterp", "layout", "pdfpage"),
        *("pdfparser", "psparser", "pdftypes", "utils"),
    )
)


def _plain(node: Any) -> Any:
    node = _types.resolve1(node)
    if isinstance(node, _syntax.PSLiteral):
        node = node.name
    if isinstance(node, _types.PDFStream):
        return node.attrs
    return _utils.decode_text(node) if isinstance(node, bytes) else node


_OBJECTS = Objects(_plain)


def _leaves(parent: Any) -> Iterator[Any]:
    for item in parent:
        yield from _leaves(item) if isinstance(item, _layout.LTFigure) else [item]


class Reader:
    def __init__(self, data: bytes) -> None:
        try:
            self._pdf = _document.PDFDocument(_parser.PDFParser(io.BytesIO(data)))
        except _document.PDFPasswordIncorrect as error:
            raise LockedError from error
        self._pages = list(_pages.PDFPage.create_pages(self._pdf))
        self._fonts = _interpreter.PDFResourceManager()

    def outline(self) -> Outline:
        # pdfminer passes over a damaged page in silence, which shifts the numbers of the rest.
        count = _OBJECTS.get(self._pdf.catalog, "Pages", "Count")
        if isinstance(count, int) and count > len(self._pages):
            raise ValueError(f"pdfminer finds only {len(self._pages)} of its {count} pages")
        return _OBJECTS.outline(len(self._pages), self._pdf.catalog)

    def page(self, index: int) -> Page:
        source = self._pages[index]
        source.rotate = 0
        settings = _layout.LAParams(all_texts=True)
        device = _converter.PDFPageAggregator(self._fonts, laparams=settings)
        _interpreter.PDFPageInterpreter(self._fonts, device).process_page(source)
        layout = device.get_result()
        page, texts = Page(Box(*layout.bbox)), []
        for item in _leaves(layout):
            if isinstance(item, _layout.LTText):
                texts.append(item.get_text())
            elif isinstance(item, _layout.LTImage):
                page.pictures.append(Box(*item.bbox))
            elif isinstance(item, _layout.LTCurve):
                page.curves += sum(step[0] in "cvy" for step in item.original_path or ())
        page.text = re.sub(r"\(cid:\d+\)", "\ufffd", "\n".join(texts))
        x, y = source.mediabox[:2]
        _OBJECTS.annotate(
            page, source.attrs, lambda at: Box.between(at[0] - x, at[1] - y, at[2] - x, at[3] - y)
        )
        return page
