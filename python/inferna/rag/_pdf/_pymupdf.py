"""Reads pages with MuPDF."""

import logging
import math
from collections.abc import Iterator
from importlib import import_module
from itertools import pairwise
from typing import Any

from ._annotations import Objects
from ._lines import FIRST_CJK
from ._page import Box, LockedError, Outline, Page, Span

_pymupdf = import_module("pymupdf")
_mupdf = _pymupdf.mupdf
_SPACE = Span(" ", Box(0, 0, 0, 0))


def _plain(node: Any) -> Any:
    if not isinstance(node, _mupdf.PdfObj):
        return node
    if node.pdf_is_dict():
        return {
            node.pdf_dict_get_key(index).pdf_to_name(): node.pdf_dict_get_val(index)
            for index in range(node.pdf_dict_len())
        }
    if node.pdf_is_array():
        return [node.pdf_array_get(index) for index in range(node.pdf_array_len())]
    if node.pdf_is_name():
        return node.pdf_to_name()
    if node.pdf_is_string():
        return node.pdf_to_text_string()
    if node.pdf_is_int():
        return node.pdf_to_int()
    return node.pdf_to_real() if node.pdf_is_number() else None


_OBJECTS = Objects(_plain)


def _glyphs(source: Any) -> Iterator[Span]:
    # The page's own text methods would draw the annotations too, which are read apart.
    text = _pymupdf.TextPage(source.get_displaylist(annots=False).get_textpage(0))
    for block in text.extractRAWDICT()["blocks"]:
        for line in block.get("lines", ()):
            angle = round(math.degrees(math.atan2(*reversed(line["dir"]))))
            for span in line["spans"]:
                glyphs = [Span(char["c"], Box(*char["bbox"]), angle) for char in span["chars"]]
                yield from glyphs[:1]
                for last, glyph in pairwise(glyphs):
                    # MuPDF makes a space of a gap only after the commonest alphabets.
                    gap = glyph.box.left - last.box.right
                    if "\u0700" < last.text < FIRST_CJK and gap > last.box.height / 6:
                        yield _SPACE
                    # A font that sets leaders may map its full stop to a stop and a space.
                    if last.text + glyph.text != ". " or (last.box.width and glyph.box.width):
                        yield glyph
            yield _SPACE


def _log_messages() -> None:
    for message in _pymupdf.TOOLS.mupdf_warnings().splitlines():
        logging.getLogger("pymupdf").warning("%s", message)


class Reader:
    def __init__(self, data: bytes) -> None:
        _pymupdf.TOOLS.reset_mupdf_warnings()
        self._pdf = _pymupdf.open(stream=data, filetype="pdf")
        if self._pdf.needs_pass:
            raise LockedError
        self._objects = _mupdf.pdf_specifics(self._pdf.this)

    def outline(self) -> Outline:
        catalog = _OBJECTS.get(self._objects.pdf_trailer(), "Root")
        outline = _OBJECTS.outline(len(self._pdf), catalog)
        _log_messages()
        return outline

    def page(self, index: int) -> Page:
        source = self._pdf[index]
        if source.rotation:
            source.set_rotation(0)
        page = Page(Box(*source.rect), list(_glyphs(source)))
        node, matrix = self._objects.pdf_lookup_page_obj(index), source.transformation_matrix
        _OBJECTS.annotate(page, node, lambda corners: Box(*_pymupdf.Rect(corners) * matrix))
        # The borders of fields would pass for a table's rules.
        node.pdf_dict_dels("Annots")
        source = self._pdf.reload_page(source)
        for kind, box in source.get_bboxlog():
            page.has_ocr_layer |= kind == "ignore-text"
            if kind in ("fill-image", "fill-imgmask"):
                page.pictures.append(Box(*box))
        for path in source.get_cdrawings():
            for kind, *points in path["items"]:
                if kind == "re":
                    left, top, right, bottom = points[0]
                    points = [(left, top), (right, top), (right, bottom), (left, bottom)]
                    points.append(points[0])
                elif kind == "qu":
                    points = [points[0][corner] for corner in (0, 1, 3, 2, 0)]
                if kind == "c":
                    page.curves += 1
                else:
                    page.rules += [Box.between(*start, *end) for start, end in pairwise(points)]
        _log_messages()
        return page
