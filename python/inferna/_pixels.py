"""Turns arrays, PIL images and the pages of a PDF into pictures that Rust reads."""

from __future__ import annotations

import io
from contextlib import closing
from typing import Any

from . import _native
from ._extras import require
from .errors import InvalidArgumentError

_MAX_PAGES = 64
# Ten-point type on A4 is then about 18 pixels high.
_PAGE_SIDE = 1536


def from_array(source: Any) -> _native.Image:
    import numpy as np

    try:
        array = np.asarray(source)
    except ValueError:
        array = np.asarray(None)
    if array.ndim not in (2, 3) or array.dtype.kind not in "biuf" or not array.size:
        raise InvalidArgumentError("image: must be numbers in the shape (height, width, channels)")
    top = 255 if array.dtype.kind in "iu" else 1
    if array.dtype.name == "uint16" and array.max() > top:
        top = 65_535
    if not 0 <= array.min() <= array.max() <= top:
        raise InvalidArgumentError(f"image: an array of {array.dtype} must be from 0 to {top}")
    pixels = (array if top == 255 else np.rint(array * (255 / top))).astype(np.uint8)
    return _native.Image.from_pixels(array.shape[1], array.shape[0], pixels.tobytes())


def png_of_pil(image: Any) -> bytes:
    try:
        if image.mode.startswith(("I", "F")):
            pixels = _grey(image)
        else:
            pixels = image.convert("RGBA" if image.has_transparency_data else "RGB")
        pixels.save(png := io.BytesIO(), "PNG", exif=image.getexif(), compress_level=1)
    except (OSError, ValueError) as error:
        raise InvalidArgumentError(f"image: cannot be read: {error}") from None
    return png.getvalue()


def _grey(image: Any) -> Any:
    """PIL would clip these modes at 255. All but `I;16` have no range of their own."""
    import numpy as np

    array = np.asarray(image)
    tops = {"F": (1, 255), "I": (255, 65_535)}.get(image.mode, (65_535,))
    top = next((top for top in tops if 0 <= array.min() <= array.max() <= top), None)
    if top is None:
        raise ValueError(f"the values of mode {image.mode} must be from 0 to {tops[-1]}")
    levels = np.rint(array * (255 / top)).astype(np.uint8)
    return require("PIL.Image", "pil", "a PIL image").fromarray(levels)


def pdf_pages(file: bytes, pages: Any) -> list[bytes]:
    """A PNG file for each of these pages, counted from 1, or for all."""
    require("pypdfium2", "documents", "a PDF as pictures")
    from .rag._pdf._process import PageError, RemotePDF

    try:
        with closing(RemotePDF("pypdfium2", file)) as pdf:
            numbers = _chosen(pages, range(1, pdf.open().pages + 1))
            return [from_array(pdf.ask("show", n - 1, _PAGE_SIDE)).encode("png") for n in numbers]
    except PageError as error:
        raise InvalidArgumentError(f"image: the PDF cannot be read: {error}") from None


def _chosen(pages: Any, every: range) -> Any:
    numbers = every if pages is None else [pages] if isinstance(pages, int) else pages
    if not isinstance(numbers, list | tuple | range) or not 0 < len(numbers) <= _MAX_PAGES:
        raise InvalidArgumentError(f"pages: give 1 to {_MAX_PAGES} of the PDF's {len(every)}")
    if not all(isinstance(number, int) and number in every for number in numbers):
        raise InvalidArgumentError(f"pages: must be numbers from 1 to {len(every)}")
    return numbers
