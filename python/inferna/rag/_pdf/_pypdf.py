"""Reads pages with pypdf."""

import io
from importlib import import_module
from typing import Any

from ._annotations import Objects
from ._page import Box, LockedError, Outline, Page

_pypdf = import_module("pypdf")
_MAX_DEPTH = 4
# What viewers show for a page that gives no size.
_LETTER = Box(0, 0, 612, 792)
_CURVES = b"c", b"v", b"y"


def _plain(node: Any) -> Any:
    if not isinstance(node, _pypdf.generic.PdfObject):
        return node
    node = node.get_object()
    if isinstance(node, dict):
        return {key[1:]: value for key, value in node.items()}
    if isinstance(node, _pypdf.generic.NameObject):
        return node[1:]
    if isinstance(node, bytes):
        return node.decode(errors="replace")
    return node if isinstance(node, list | str | int | float) else None


_OBJECTS = Objects(_plain)


def _has_picture(node: Any, depth: int = 0) -> bool:
    inner = _OBJECTS.get(node, "Resources", "XObject") or {}
    return _OBJECTS.text(node, "Subtype") == "Image" or (
        depth < _MAX_DEPTH and any(_has_picture(one, depth + 1) for one in inner.values())
    )


class Reader:
    def __init__(self, data: bytes) -> None:
        self._pdf = _pypdf.PdfReader(io.BytesIO(data))
        if self._pdf.is_encrypted and not self._pdf.decrypt(""):
            raise LockedError

    def outline(self) -> Outline:
        return _OBJECTS.outline(len(self._pdf.pages), self._pdf.trailer["/Root"])

    def unpack(self, index: int) -> None:
        """Raises or logs if the page's content is damaged."""
        if (contents := self._pdf.pages[index].get_contents()) is not None:
            contents.get_data()

    def page(self, index: int) -> Page:
        source = self._pdf.pages[index]
        try:
            page = Page(Box.between(*source.cropbox))
        except (ValueError, TypeError):
            page = Page(_LETTER)
        drawable = _OBJECTS.get(source, "Resources", "XObject") or {}

        def visit(operator: bytes, operands: Any, matrix: list[float], _: object) -> None:
            page.curves += operator in _CURVES
            page.has_ocr_layer |= operator == b"Tr" and operands == [3]
            drawn = drawable.get(operands[0][1:]) if operator == b"Do" and operands else None
            if operator == b"INLINE IMAGE" or _has_picture(drawn):
                # pypdf does not carry the matrix into a form, so all of it counts as a picture.
                left, low, right, high = _OBJECTS.items(drawn, "BBox") or (0, 0, 1, 1)
                a, b, c, d, e, f = matrix
                start, end = (
                    (a * x + c * y + e, b * x + d * y + f) for x, y in ((left, low), (right, high))
                )
                page.pictures.append(Box.between(*start, *end))

        page.text = source.extract_text(visitor_operand_before=visit)
        # pypdf does not visit a page that has no resources.
        if not _OBJECTS.get(source, "Resources") and (drawn := source.get_contents()) is not None:
            page.curves = sum(operator in _CURVES for _, operator in drawn.operations)
        _OBJECTS.annotate(page, source, lambda corners: Box.between(*corners))
        return page
