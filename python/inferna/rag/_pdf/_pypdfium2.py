"""Reads and renders pages with PDFium."""

import ctypes
import math
from collections.abc import Callable, Iterator
from contextlib import closing
from importlib import import_module
from typing import Any

import numpy as np
from numpy.typing import NDArray

from ._annotations import HIDDEN, PASSWORD, add_note
from ._page import Box, Field, LockedError, Outline, Page, Span

_pdfium = import_module("pypdfium2")
_raw = import_module("pypdfium2.raw")
_KINDS = {
    _raw.FPDF_ANNOT_FREETEXT: "FreeText",
    _raw.FPDF_ANNOT_LINK: "Link",
    _raw.FPDF_ANNOT_POPUP: "Popup",
    _raw.FPDF_ANNOT_STAMP: "Stamp",
}


def _box(left: float, bottom: float, right: float, top: float) -> Box:
    return Box.between(left, -top, right, -bottom)


def _string(function: Callable[..., int], *arguments: object) -> str:
    size = function(*arguments, None, 0)
    buffer = ctypes.create_string_buffer(size)
    function(*arguments, ctypes.cast(buffer, ctypes.POINTER(ctypes.c_ushort)), size)
    return buffer.raw[:-2].decode("utf-16-le", "replace")


def _setting(text: Any, index: int) -> tuple[int, float]:
    """A glyph's angle, and its font's size on the page."""
    _raw.FPDFText_GetMatrix(text, index, matrix := _raw.FS_MATRIX())
    size = _raw.FPDFText_GetFontSize(text, index)
    angle = round(math.degrees(math.atan2(-matrix.b * size, matrix.a * size)))
    return angle, abs(size * matrix.d)


def _full_height(text: Any, index: int, box: Box) -> Box:
    """If a font gives no ascent and descent, a glyph's box is only as tall as its ink."""
    _raw.FPDFText_GetCharOrigin(text, index, ctypes.c_double(), y := ctypes.c_double())
    # A Type 3 font's size need not be that of its glyphs.
    size = min(_setting(text, index)[1], 5 * max(box.width, box.height))
    top, bottom = -y.value - 0.7 * size, -y.value + 0.2 * size
    return Box(box.left, min(box.top, top), box.right, max(box.bottom, bottom))


def _glyphs(text: Any) -> Iterator[Span]:
    rect, angle, size = _raw.FS_RECTF(), None, 0.0
    for index in range(_raw.FPDFText_CountChars(text)):
        code = _raw.FPDFText_GetUnicode(text, index)
        char = chr(code) if code <= 0x10FFFF else "\ufffd"
        # PDFium then gives the font's own code. In a Type 3 font, which has no name, that is
        # usually ASCII.
        if (
            _raw.FPDFText_HasUnicodeMapError(text, index) == 1
            and _raw.FPDFText_GetFontInfo(text, index, None, 0, None) > 1
        ):
            char = "\ufffd"
        if char.isspace():
            yield Span(" ", Box(0, 0, 0, 0))
            angle = None
            continue
        if angle is None:
            angle, size = _setting(text, index)
        _raw.FPDFText_GetLooseCharBox(text, index, rect)
        box = Box(rect.left, -rect.top, rect.right, -rect.bottom)
        if not angle and box.height < 0.8 * size:
            box = _full_height(text, index, box)
        # PDFium puts a mark for a hyphen at a line's end, and leaves out the break.
        if code in (2, 0xFFFE) and _raw.FPDFText_IsHyphen(text, index) == 1:
            yield from (Span("-", box, angle), Span(" ", box))
        else:
            yield Span(char, box, angle)


def _objects(parent: Any, outer: Any = None) -> Iterator[tuple[int, Any, Any]]:
    """Each object's type and handle, with the matrix from its form's space to the page's."""
    count, get = (
        (_raw.FPDFFormObj_CountObjects, _raw.FPDFFormObj_GetObject)
        if outer
        else (_raw.FPDFPage_CountObjects, _raw.FPDFPage_GetObject)
    )
    outer = outer or _pdfium.PdfMatrix()
    for index in range(count(parent)):
        kind = _raw.FPDFPageObj_GetType(handle := get(parent, index))
        if kind == _raw.FPDF_PAGEOBJ_FORM:
            yield from _objects(handle, _matrix(handle, outer))
        else:
            yield kind, handle, outer


def _matrix(handle: Any, outer: Any) -> Any:
    _raw.FPDFPageObj_GetMatrix(handle, own := _raw.FS_MATRIX())
    return _pdfium.PdfMatrix.from_raw(own).multiply(outer)


def _trace(page: Page, path: Any, matrix: Any) -> None:
    x, y, controls = ctypes.c_float(), ctypes.c_float(), 0
    start = last = (0.0, 0.0)
    for index in range(_raw.FPDFPath_CountSegments(path)):
        segment = _raw.FPDFPath_GetPathSegment(path, index)
        _raw.FPDFPathSegment_GetPoint(segment, x, y)
        point: tuple[float, float] = matrix.on_point(x.value, y.value)
        kind = _raw.FPDFPathSegment_GetType(segment)
        if kind == _raw.FPDF_SEGMENT_MOVETO:
            start = point
        elif kind == _raw.FPDF_SEGMENT_LINETO:
            page.rules.append(_box(*last, *point))
        else:
            controls += 1
        if _raw.FPDFPathSegment_GetClose(segment):
            page.rules.append(_box(*point, *start))
        last = point
    page.curves += controls // 3


class Reader:
    def __init__(self, data: bytes) -> None:
        try:
            self._pdf = _pdfium.PdfDocument(data)
        except _pdfium.PdfiumError as error:
            if error.err_code == _raw.FPDF_ERR_PASSWORD:
                raise LockedError from error
            raise
        self._has_xfa = self._pdf.get_formtype() > _raw.FORMTYPE_ACRO_FORM
        # Merged files often keep their widgets and lose the form, and pypdfium2 would skip those.
        self._pdf.get_formtype = lambda: _raw.FORMTYPE_ACRO_FORM
        self._pdf.init_forms()

    def outline(self) -> Outline:
        pdf = self._pdf
        names = [pdf.get_attachment(index).get_name() for index in range(pdf.count_attachments())]
        return Outline(len(pdf), names, self._has_xfa)

    def page(self, index: int) -> Page:
        with closing(self._pdf[index]) as source, closing(source.get_textpage()) as text:
            page = Page(_box(*source.get_bbox()), list(_glyphs(text.raw)))
            for kind, handle, outer in _objects(source.raw):
                if kind == _raw.FPDF_PAGEOBJ_PATH:
                    _trace(page, handle, _matrix(handle, outer))
                elif kind == _raw.FPDF_PAGEOBJ_IMAGE:
                    page.pictures.append(_box(*_matrix(handle, outer).on_rect(0, 0, 1, 1)))
                elif kind == _raw.FPDF_PAGEOBJ_TEXT:
                    mode = _raw.FPDFTextObj_GetTextRenderMode(handle)
                    page.has_ocr_layer |= mode == _raw.FPDF_TEXTRENDERMODE_INVISIBLE
            for number in range(_raw.FPDFPage_GetAnnotCount(source)):
                annotation = _raw.FPDFPage_GetAnnot(source, number)
                self._annotate(page, annotation)
                _raw.FPDFPage_CloseAnnot(annotation)
            return page

    def render(self, index: int, side: int, with_text: bool) -> NDArray[np.uint8]:
        """In grey, with that many pixels on its longer side."""
        with closing(self._pdf[index]) as source:
            for kind, handle, _ in _objects(source.raw):
                if kind == _raw.FPDF_PAGEOBJ_TEXT:
                    _raw.FPDFPageObj_SetIsActive(handle, with_text)
            scale = (side - 1) / max(source.get_size())
            bitmap = source.render(scale, grayscale=True, draw_annots=False, may_draw_forms=False)
            return np.array(bitmap.to_numpy()).reshape(bitmap.height, bitmap.width)

    def show(self, index: int, side: int) -> NDArray[np.uint8]:
        """As a viewer would, in RGB."""
        with closing(self._pdf[index]) as source:
            bitmap = source.render((side - 1) / max(source.get_size()), rev_byteorder=True)
            return np.array(bitmap.to_numpy()[..., :3])

    def _annotate(self, page: Page, annotation: Any) -> None:
        _raw.FPDFAnnot_GetRect(annotation, rect := _raw.FS_RECTF())
        box = _box(rect.left, rect.bottom, rect.right, rect.top)
        is_outside = min(box.overlap_x(page.box), box.overlap_y(page.box)) < 0
        if is_outside or _raw.FPDFAnnot_GetFlags(annotation) & HIDDEN:
            return
        kind = _raw.FPDFAnnot_GetSubtype(annotation)
        if kind == _raw.FPDF_ANNOT_FILEATTACHMENT:
            attachment = _raw.FPDFAnnot_GetFileAttachment(annotation)
            page.attachments.append(_string(_raw.FPDFAttachment_GetName, attachment))
        elif kind == _raw.FPDF_ANNOT_WIDGET:
            page.fields += _fields((self._pdf.formenv.raw, annotation), box)
        else:
            contents, icon = (
                _string(_raw.FPDFAnnot_GetStringValue, annotation, key)
                for key in (b"Contents", b"Name")
            )
            add_note(page, _KINDS.get(kind, ""), contents, icon)


def _fields(widget: tuple[Any, Any], box: Box) -> list[Field]:
    kind = _raw.FPDFAnnot_GetFormFieldType(*widget)
    name = _string(_raw.FPDFAnnot_GetFormFieldAlternateName, *widget)
    name = name or _string(_raw.FPDFAnnot_GetFormFieldName, *widget)
    value = _string(_raw.FPDFAnnot_GetFormFieldValue, *widget)
    if kind in (_raw.FPDF_FORMFIELD_CHECKBOX, _raw.FPDF_FORMFIELD_RADIOBUTTON):
        return [Field(name, value, box, bool(_raw.FPDFAnnot_IsChecked(*widget)))]
    if kind in (_raw.FPDF_FORMFIELD_COMBOBOX, _raw.FPDF_FORMFIELD_LISTBOX):
        chosen = [
            _string(_raw.FPDFAnnot_GetOptionLabel, *widget, option)
            for option in range(_raw.FPDFAnnot_GetOptionCount(*widget))
            if _raw.FPDFAnnot_IsOptionSelected(*widget, option)
        ]
        return [Field(name, ", ".join(chosen) or value, box)]
    is_secret = _raw.FPDFAnnot_GetFormFieldFlags(*widget) & PASSWORD
    is_text = kind == _raw.FPDF_FORMFIELD_TEXTFIELD
    return [Field(name, value, box)] if is_text and not is_secret else []
