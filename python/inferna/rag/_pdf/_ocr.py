"""Reads the text in a picture, with RapidOCR."""

import io
import threading
from functools import cache
from importlib import import_module
from importlib.util import find_spec
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from ...errors import MissingExtraError
from ._layout import flowing
from ._lines import top_down
from ._page import Block, Box, Span

INSTALL = 'the extra `ocr`: in inferna\'s clone, run pip install ".[ocr]"'
SIDE = 2000
"""The most pixels on a side: about 170 dpi for A4."""
_MARGIN = 24
_LEGIBLE = 0.7
_SURE = 0.9
_lock = threading.Lock()


class Reading(NamedTuple):
    blocks: list[Block]
    is_whole: bool
    """False if much of it looks like text and could not be read."""


def is_installed() -> bool:
    return all(find_spec(name) for name in ("rapidocr", "onnxruntime", "pypdfium2"))


@cache
def _engine() -> Any:
    try:
        rapidocr = import_module("rapidocr")
        build = rapidocr.RapidOCR
        import_module("onnxruntime")
    except (ImportError, OSError) as error:
        raise MissingExtraError(
            f"OCR is installed but does not load ({error}). If a system library such as libGL is "
            "missing, replace opencv-python with opencv-python-headless"
        ) from error
    settings: dict[str, object] = {
        "Global.log_level": "error",
        "Global.text_score": 0.0,
        "Global.use_cls": False,
        "Global.max_side_len": SIDE + 2 * _MARGIN,
        # Otherwise a thin strip is enlarged until its shorter side is long.
        "Det.limit_type": "max",
    }
    # Given no path, RapidOCR downloads any model that it does not find.
    for step in ("Det", "Rec"):
        models = sorted(Path(rapidocr.__path__[0], "models").glob(f"*v6_{step.lower()}_small.onnx"))
        if not models:
            raise MissingExtraError(f"this RapidOCR lacks the models of {INSTALL}")
        settings[f"{step}.model_path"] = str(models[0])
    return build(params=settings)


def _lines(pixels: NDArray[np.uint8]) -> list[tuple[Span, float]]:
    with _lock:
        found = _engine()(np.dstack([pixels] * 3))
    if not getattr(found, "txts", None):
        return []
    corners = np.asarray(found.boxes, float)
    # A sheet is seldom scanned quite straight, and then its lines would overlap.
    run, rise = (corners[:, 1] - corners[:, 0]).sum(axis=0)
    corners = corners @ np.array([[run, -rise], [rise, run]]) / max(np.hypot(run, rise), 1)
    return [
        (Span(text, Box(*quad.min(axis=0), *quad.max(axis=0))), score)
        for text, quad, score in zip(found.txts, corners, found.scores, strict=True)
    ]


def _tight(span: Span) -> Span:
    """The detector leaves room around each line, which would close the gaps between them."""
    left, top, right, bottom = span.box
    pad = min(span.box.width, span.box.height) / 6
    return Span(span.text, Box(left + 2 * pad, top + pad, right - 2 * pad, bottom - pad))


def _confidence(lines: list[tuple[Span, float]]) -> float:
    """Weighted by length. A line that runs downwards counts for nothing."""
    total = sum(max(span.box.width, span.box.height) for span, _ in lines)
    level = (span.box.width * score for span, score in lines if span.box.width > span.box.height)
    return sum(level) / max(total, 1)


def _upright_lines(pixels: NDArray[np.uint8]) -> list[tuple[Span, float]]:
    tried = [_lines(pixels)]
    is_sideways = sum(span.box.height - span.box.width for span, _ in tried[0]) > 0
    for turns in (1, 3) if is_sideways else (2,):
        if tried[0] and _confidence(tried[-1]) < _SURE:
            tried.append(_lines(np.rot90(pixels, turns)))
    return max(tried, key=_confidence)


def read_pixels(pixels: NDArray[np.uint8]) -> Reading:
    """They are grey, and at most `SIDE` on a side."""
    rows, columns = (np.flatnonzero(pixels.min(axis=axis) < 240) for axis in (1, 0))
    if not rows.size:
        return Reading([], True)
    inked = pixels[rows[0] : rows[-1] + 1, columns[0] : columns[-1] + 1]
    lines = _upright_lines(np.pad(inked, _MARGIN, constant_values=255))
    legible = [_tight(span) for span, score in lines if score >= _LEGIBLE and span.text.strip()]
    # A squarish mark is more likely part of a drawing than a word.
    lost = sum(
        span.box.width
        for span, score in lines
        if score < _LEGIBLE and span.box.width > 3 * span.box.height
    )
    is_whole = lost <= sum(span.box.width for span in legible) / 20
    return Reading(list(flowing(top_down(legible))), is_whole)


def read_picture(data: bytes) -> Reading:
    """The first frame of a PNG, JPEG, TIFF or the like. Raises what Pillow does for a bad file."""
    if not is_installed():
        raise MissingExtraError(f"reading a picture needs {INSTALL}")
    image = import_module("PIL.Image")
    with image.open(io.BytesIO(data)) as picture:
        picture.thumbnail((SIDE, SIDE))
        paper = image.new("RGBA", picture.size, "white")
        paper.alpha_composite(picture.convert("RGBA"))
    return read_pixels(np.asarray(paper.convert("L")))
