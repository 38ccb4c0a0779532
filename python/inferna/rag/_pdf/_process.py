"""Reads a PDF in another process.

A few kilobytes of PDF can unpack to gigabytes or draw for hours, and no back end can be stopped
from within. Besides, neither PDFium nor MuPDF may be called from two threads. On Windows the
process has no limit on its memory, nor on the time for one page.
"""

import atexit
import os
import pickle
import signal
import subprocess
import sys
import threading
from contextlib import suppress
from typing import Any

from ...errors import FileError
from .._library_log import say
from ._page import Outline
from ._worker import Reply

# Of processor time.
_PAGE_SECONDS = 20.0
_FILE_SECONDS = 60.0
_SECONDS_PER_BYTE = 2e-4
_MAX_CRASHES = 3
_IDLE_SECONDS = 10.0


class PageError(Exception):
    """The file is at fault."""


class _Worker:
    def __init__(self) -> None:
        self.owner = os.getpid()
        self.expiry: threading.Timer | None = None
        paths = os.pathsep.join(os.fspath(path) or os.curdir for path in sys.path)
        try:
            self._process = subprocess.Popen(
                [sys.executable, "-P", "-c", f"from {__package__}._worker import main; main()"],
                stdin=subprocess.PIPE,
                stdout=subprocess.PIPE,
                stderr=subprocess.DEVNULL,
                # Each of OpenBLAS's threads would take from the limit on memory.
                env=os.environ | {"PYTHONPATH": paths, "OPENBLAS_NUM_THREADS": "1"},
                start_new_session=True,
            )
        except OSError as error:
            raise FileError(f"cannot be read for now: {error}") from error
        if not self.exchange(None):
            raise FileError(f"cannot be read for now: {sys.executable} could not import inferna")

    @property
    def status(self) -> int | None:
        return self._process.poll()

    def exchange(self, request: object) -> Reply | None:
        """None if the process has ended."""
        requests, replies = self._process.stdin, self._process.stdout
        assert requests and replies
        try:
            if request:
                pickle.dump(request, requests)
                requests.flush()
            reply: Reply = pickle.load(replies)
        except (EOFError, OSError, pickle.UnpicklingError):
            with suppress(subprocess.TimeoutExpired):
                self._process.wait(5)
            self.stop()
            return None
        except BaseException:
            self.stop()
            raise
        return reply

    def stop(self) -> None:
        with suppress(OSError), self._process:
            self._process.kill()


# Starting one takes longer than reading most files, so it waits a while for the next.
_idle: set[_Worker] = set()


def _claim(worker: _Worker) -> bool:
    """Removing from a set is atomic, so only one thread succeeds."""
    with suppress(KeyError):
        if worker.owner == os.getpid():
            _idle.remove(worker)
            return True
    return False


def _borrow() -> _Worker:
    for worker in filter(_claim, list(_idle)):
        if worker.expiry:
            worker.expiry.cancel()
        if worker.status is None:
            return worker
        worker.stop()
    return _Worker()


def _retire(*workers: _Worker) -> None:
    for worker in filter(_claim, workers or list(_idle)):
        worker.stop()


atexit.register(_retire)


class RemotePDF:
    def __init__(self, backend: str, data: bytes) -> None:
        self._file = backend, data
        self._worker: _Worker | None = None
        self._seconds = _FILE_SECONDS + _SECONDS_PER_BYTE * len(data)
        self._crashes = 0

    @property
    def is_spent(self) -> bool:
        return self._seconds <= 0 or self._crashes >= _MAX_CRASHES

    def open(self) -> Outline:
        self._worker = _borrow()
        outline: Outline = self.ask("open", *self._file)
        return outline

    def ask(self, request: str, *arguments: object) -> Any:
        if not self._worker:
            self.open()
        assert self._worker
        reply = self._worker.exchange((_PAGE_SECONDS, request, arguments))
        if not reply:
            status, self._worker = self._worker.status, None
            self._crashes += 1
            if sys.platform != "win32":
                if status in (-signal.SIGKILL, -signal.SIGTERM):
                    raise FileError("cannot be read for now: its reader was killed")
                if status == -signal.SIGPROF:
                    raise PageError("it takes too long")
            raise PageError("it is too large, or malformed")
        for library, message in reply.messages:
            say(library, message)
        self._seconds -= reply.seconds
        if reply.is_passing:
            raise FileError(f"cannot be read for now: {reply.fault}")
        if reply.fault is not None:
            raise PageError(reply.fault)
        return reply.value

    def close(self) -> None:
        worker, self._worker = self._worker, None
        if worker and worker.status is None:
            worker.expiry = threading.Timer(_IDLE_SECONDS, _retire, [worker])
            worker.expiry.daemon = True
            worker.expiry.start()
            _idle.add(worker)
