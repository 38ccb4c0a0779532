"""A progress line on a terminal or in a notebook. Elsewhere the stages are only logged."""

import logging
import math
import os
import shutil
import sys
import time
import unicodedata
from datetime import timedelta
from typing import Self

_QUIET_LOAD_SECONDS = 1.0
_REDRAW_SECONDS = 0.1
_LOG_SECONDS = 30


def human_size(size: float) -> str:
    for unit in ("B", "kB", "MB"):
        if size < 999.5:
            return f"{size:.0f} {unit}"
        size /= 1000
    return f"{size:.1f} GB"


class ProgressBar:
    """The callback of the native calls that take long. It erases its line at the end."""

    def __init__(self, wanted: bool = True) -> None:
        watched = sys.stderr is not None and (sys.stderr.isatty() or "ipykernel" in sys.modules)
        off = os.environ.get("HF_HUB_DISABLE_PROGRESS_BARS", "").upper()
        self._visible = wanted and watched and off not in ("1", "ON", "YES", "TRUE")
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

    def show_end(self, line: str) -> bool:
        """As `show`, for a line whose end matters most."""
        room = _columns() - 1
        while _width(line) > room:
            line = "…" + line[2:]
        return self.show(line)

    def erase(self) -> None:
        if self._width:
            self._draw("")
            self._draw("")

    def _draw(self, line: str) -> None:
        sys.stderr.write("\r" + line + " " * (self._width - _width(line)))
        sys.stderr.flush()
        self._width = _width(line)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.erase()


class RowCount:
    """How far a run over rows has come. If it `logs`, a log also gets a line now and then."""

    def __init__(
        self,
        bar: ProgressBar,
        total: int | None,
        resumed: int = 0,
        failed: int = 0,
        logs: bool = False,
    ) -> None:
        self._bar, self._total, self._resumed, self._done = bar, total, resumed, resumed
        self._logs, self.failed = logs, failed
        self._started = self._logged = time.monotonic()
        self._drawn = -math.inf

    def add(self, failed: bool) -> None:
        self._done += 1
        self.failed += failed
        now = time.monotonic()
        if now - self._drawn < _REDRAW_SECONDS:
            return
        self._drawn = now
        rate = (self._done - self._resumed) / max(now - self._started, 1e-9)
        line = f"{self.summary()}, {rate:.1f} a second"
        if self._total is not None:
            line += f", {timedelta(seconds=round((self._total - self._done) / rate))} left"
        if not self._bar.show(line) and self._logs and now - self._logged > _LOG_SECONDS:
            self._logged = now
            print(line, file=sys.stderr)

    def summary(self) -> str:
        total = "" if self._total is None else f" of {self._total}"
        earlier = f" ({self._resumed} from an earlier run)" if self._resumed else ""
        return f"{self._done}{total} rows{earlier}, {self.failed} failed"


def _width(line: str) -> int:
    return sum(1 + (unicodedata.east_asian_width(c) in "WF") for c in line)


def _columns() -> int:
    return max(shutil.get_terminal_size().columns, 40)
