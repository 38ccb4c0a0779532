"""Reads the text in a picture, with RapidOCR."""

import threading
from collections.abc import Iterator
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
        found = _engine()(np.dstack([pixels] * 3), return_word_box=True)
    if not getattr(found, "txts", None):
        return []
    corners = np.asarray(found.boxes, float)
    # A sheet is seldom scanned quite straight, and then its lines would overlap.
    run, rise = (corners[:, 1] - corners[:, 0]).sum(axis=0)
    straighten = np.array([[run, -rise], [rise, run]]) / max(np.hypot(run, rise), 1)

    def placed(text: str, quad: Any) -> Span:
        points = np.asarray(quad, float) @ straighten
        return Span(text, Box(*points.min(axis=0), *points.max(axis=0)))

    lines = list(map(placed, found.txts, corners))
    gutters = _gutters([line.box for line in lines])
    words = found.word_results if len(found.word_results) == len(lines) else [()] * len(lines)
    return [
        (part, score)
        for line, score, own in zip(lines, found.scores, words, strict=True)
        for part in _cut(line, [placed(text, at) for text, _, at in own if at], gutters)
    ]


def _gutters(boxes: list[Box]) -> list[Box]:
    """Upright lines where several lines of text end and several others start."""
    found: list[Box] = []
    for box in boxes:
        starts = [other for other in boxes if abs(other.left - box.left) < box.height / 2]
        ends = [other for other in boxes if abs(other.right - box.left) < box.height]
        is_new = all(abs(other.left - box.left) > box.height for other in found)
        if is_new and min(len(starts), len(ends)) > 1:
            found.append(Box.around(starts + ends)._replace(left=box.left, right=box.left))
    return sorted(found)


def _cut(line: Span, words: list[Span], gutters: list[Box]) -> Iterator[Span]:
    """The detector sometimes runs a line on across a narrow gutter."""
    text, box, _ = line
    start = end = 0
    for word in words:
        at = text.find(word.text, end)
        end = max(at + len(word.text), end)
        for gutter in gutters:
            is_crossed = box.left + box.height < gutter.left < box.right - box.height
            is_beside = gutter.overlap_y(box) > -box.height
            is_first = -box.height / 4 < word.box.left - gutter.left < box.height
            if is_crossed and is_beside and is_first and at > start:
                yield Span(text[start:at].strip(), box._replace(right=gutter.left))
                start, box = at, box._replace(left=gutter.left)
    yield Span(text[start:], box)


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
    is_whole = bool(lost <= sum(span.box.width for span in legible) / 20)
    return Reading(list(flowing(top_down(legible))), is_whole)
