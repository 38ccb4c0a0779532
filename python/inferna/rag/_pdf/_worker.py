"""The process in which a back end reads. `_process.py` says why, and is its only caller."""

import logging
import os
import pickle
import signal
import sys
import time
from contextlib import suppress
from importlib import import_module
from importlib.util import find_spec
from typing import Any, NamedTuple

from ._content import Content, content
from ._page import Outline, Reader

_MEMORY_BYTES = 1 << 30
_MAX_MESSAGES = 20


class Reply(NamedTuple):
    value: Any
    fault: str | None
    is_passing: bool
    """Whether the fault lies with the installation."""
    messages: list[tuple[str, str]]
    seconds: float


class _Messages(logging.Handler):
    def __init__(self) -> None:
        super().__init__(logging.WARNING)
        self.said: list[tuple[str, str]] = []

    def emit(self, record: logging.LogRecord) -> None:
        if len(self.said) < _MAX_MESSAGES:
            with suppress(TypeError, ValueError, KeyError):
                self.said.append((record.name.partition(".")[0], record.getMessage()[:1000]))


_messages = _Messages()


class _File:
    def __init__(self, backend: str = "", data: bytes = b"") -> None:
        self._backend, self._data = backend, data
        self._readers: dict[str, Any] = {}

    def _reader(self, backend: str) -> Any:
        if backend not in self._readers:
            self._readers[backend] = import_module(f"._{backend}", __package__).Reader(self._data)
        return self._readers[backend]

    def outline(self) -> Outline:
        reader: Reader = self._reader(self._backend)
        return reader.outline()

    def page(self, index: int) -> Content:
        reader: Reader = self._reader(self._backend)
        found = content(reader.page(index))
        if not found.blocks and not found.unread and self._is_damaged(index):
            raise ValueError("its content cannot be unpacked")
        return found

    def _is_damaged(self, index: int) -> bool:
        """To PDFium, a page whose stream is corrupt is blank. pypdf can tell them apart."""
        if _messages.said or not find_spec("pypdf"):
            return bool(_messages.said)
        try:
            (reader := self._reader("pypdf")).outline()
        except Exception:
            return False
        finally:
            _messages.said.clear()
        reader.unpack(index)
        return bool(_messages.said)

    def render(self, index: int, side: int, with_text: bool) -> Any:
        return self._reader("pypdfium2").render(index, side, with_text)

    def show(self, index: int, side: int) -> Any:
        return self._reader("pypdfium2").show(index, side)


def _limit_memory(size: int) -> None:
    if sys.platform != "win32":
        import resource

        resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
        # macOS may refuse the limit, and does not hold mapped memory to it.
        with suppress(ValueError, OSError):
            _, hard = resource.getrlimit(resource.RLIMIT_DATA)
            resource.setrlimit(resource.RLIMIT_DATA, (_MEMORY_BYTES + 16 * size, hard))


def _limit_time(seconds: float) -> None:
    """It counts processor time, so a busy machine loses no page, and it ends the process."""
    if sys.platform != "win32":
        signal.signal(signal.SIGPROF, signal.SIG_DFL)
        signal.setitimer(signal.ITIMER_PROF, seconds)


def main() -> None:
    replies = os.fdopen(os.dup(1), "wb")
    os.dup2(2, 1)
    logging.getLogger().addHandler(_messages)
    file, reply = _File(), Reply(None, None, False, [], 0)
    while True:
        pickle.dump(reply, replies)
        replies.flush()
        try:
            seconds, request, arguments = pickle.load(sys.stdin.buffer)
        except EOFError:
            return
        _messages.said, start = [], time.process_time()
        value, fault, is_passing = None, None, False
        _limit_time(seconds)
        try:
            if request == "open":
                _limit_memory(len(arguments[1]))
                file, request, arguments = _File(*arguments), "outline", ()
            value = getattr(file, request)(*arguments)
        except Exception as error:  # These libraries raise anything on a damaged file.
            fault = str(error)[:200] or type(error).__name__
            is_passing = isinstance(error, ImportError) or type(error).__name__ == "DependencyError"
        _limit_time(0)
        reply = Reply(value, fault, is_passing, _messages.said, time.process_time() - start)
