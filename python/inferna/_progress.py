"""A progress line on a terminal or in a notebook. Elsewhere the stages are only logged."""

import logging
import os
import shutil
import sys
import time
from typing import Self

_QUIET_LOAD_SECONDS = 1.0


def human_size(size: float) -> str:
    for unit in ("B", "kB", "MB"):
        if size < 999.5:
            return f"{size:.0f} {unit}"
        size /= 1000
    return f"{size:.1f} GB"


class ProgressBar:
    """The callback of the native calls that take long. It erases its line at the end."""

    def __init__(self) -> None:
        watched = sys.stderr is not None and (sys.stderr.isatty() or "ipykernel" in sys.modules)
        off = os.environ.get("HF_HUB_DISABLE_PROGRESS_BARS", "").upper()
        self._visible = watched and off not in ("1", "ON", "YES", "TRUE")
        self._label = ""
        self._since = (0.0, 0)
        self._width = 0

    def __call__(self, stage: str, name: str, done: int, total: int) -> None:
        verb = "Waiting for another process to finish" if stage == "waiting" else stage.title()
        label = f"{verb} {'to ' if stage == 'converting' else ''}{name}"
        if label != self._label:
            self._label, self._since = label, (time.monotonic(), done)
            logging.getLogger("inferna").info("%s", label)
        elapsed = time.monotonic() - self._since[0]
        if not self._visible or (stage == "loading" and elapsed < _QUIET_LOAD_SECONDS):
            return
        figures = f" {done / total:4.0%} of {human_size(total)}" if total else ""
        if stage == "downloading" and elapsed > 1:
            figures += f", {human_size(max(done - self._since[1], 0) / elapsed)}/s"
        # A line that wraps cannot be drawn over.
        self._draw(label[: _columns() - 1 - len(figures)] + figures)

    def show(self, line: str) -> bool:
        """Draws a line of the caller's own. False if nobody is watching."""
        if self._visible:
            self._draw(line[: _columns() - 1])
        return self._visible

    def _draw(self, line: str) -> None:
        sys.stderr.write(f"\r{line:{self._width}}")
        sys.stderr.flush()
        self._width = len(line)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        if self._width:
            self._draw("")
            self._draw("")


def _columns() -> int:
    return max(shutil.get_terminal_size().columns, 40)
