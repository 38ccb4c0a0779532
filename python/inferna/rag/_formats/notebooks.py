"""A Jupyter notebook as Markdown: its text, its code and what that printed."""

import json
import re
from collections.abc import Iterator
from typing import Any

from ... import _native
from .._documents import Part
from .._files import UnreadableError
from .file import File
from .text import counted, without_inline_files

_DRAWN = r"image/|application/vnd\.(plotly|vega|bokeh)"
_COLOUR = re.compile(r"\x1b\[[\d;]*[A-Za-z]")


def _fenced(text: str) -> str:
    fence = "`" * max([3, *(len(run) + 1 for run in re.findall("`{3,}", text))])
    return f"{fence}\n{text.strip(chr(10))}\n{fence}" if text.strip() else ""


def _output(output: dict[str, Any]) -> str:
    forms = {
        kind: "".join(value)
        for kind, value in output.get("data", {}).items()
        if kind.startswith("text/")
    }
    if "ename" in output:
        return _fenced(f"{output['ename']}: {output.get('evalue', '')}")
    if "text/markdown" in forms:
        return forms["text/markdown"]
    if "text/html" in forms and (page := _native.html_to_markdown(forms["text/html"])):
        return page
    if (value := output.get("data", {}).get("application/json")) is not None:
        return _fenced(json.dumps(value, ensure_ascii=False))
    text = forms.get("text/latex") or forms.get("text/plain") or "".join(output.get("text", ""))
    # A bar of progress writes over its own line.
    return _fenced(
        "\n".join(
            line.rstrip("\r").rpartition("\r")[2] for line in _COLOUR.sub("", text).split("\n")
        )
    )


def read(file: File) -> Iterator[Part]:
    if not (text := file.text()).strip():
        return
    if "cells" not in (book := json.loads(text, strict=False)):
        raise UnreadableError("is not a notebook of format 4; open and save it in Jupyter")
    texts, pictures = [], 0
    for cell in book["cells"]:
        source = "".join(cell.get("source", ""))
        texts.append(source if cell.get("cell_type") == "markdown" else _fenced(source))
        pictures += len(cell.get("attachments", ()))
        for output in cell.get("outputs", ()):
            pictures += any(re.match(_DRAWN, kind) for kind in output.get("data", ()))
            texts.append(_output(output))
    yield from without_inline_files("\n\n".join(filter(None, texts)), markdown=True)
    yield from counted(pictures, "picture")
