"""Logs what a reading library says under the name of the file that it was reading."""

import logging
import threading
from collections.abc import Iterator
from contextlib import contextmanager

# The other PDF back ends run in a process of their own, whose messages come through `say`.
_LIBRARIES = ("docling", "RapidOCR")
_MAX_MESSAGES = 10
_MAX_CHARS = 300


class _Reading(threading.local):
    file: tuple[str, set[str]] | None = None
    """Its name, and what has been said of it."""


_reading = _Reading()


def say(library: str, message: str) -> None:
    """A damaged file can draw a message for every object in it, so only the first few count."""
    name, said = _reading.file or ("a file", set())
    message = " ".join(message[:_MAX_CHARS].split())
    if message in said or len(said) > _MAX_MESSAGES:
        return
    said.add(message)
    if len(said) > _MAX_MESSAGES:
        message = "further messages are left out"
    logging.getLogger("inferna").warning("%s: %s: %s", name, library, message)


class _Relay(logging.Handler):
    """Stands in for a library's handlers while any thread reads a file."""

    def __init__(self, library: str) -> None:
        super().__init__()
        self._logger = logging.getLogger(library)
        self._usual = logging.Logger(library)
        self._users = 0
        self._guard = threading.Lock()

    def emit(self, record: logging.LogRecord) -> None:
        if _reading.file is None:
            self._usual.callHandlers(record)
        elif record.levelno >= logging.WARNING:
            try:
                say(self._logger.name, record.getMessage())
            except (TypeError, ValueError, KeyError):
                say(self._logger.name, str(record.msg))

    def count(self, users: int) -> None:
        logger, usual = self._logger, self._usual
        with self._guard:
            if not self._users:
                usual.handlers, usual.propagate = logger.handlers, logger.propagate
                usual.parent = logger.parent
                logger.handlers, logger.propagate = [self], False
            self._users += users
            if not self._users:
                added = [handler for handler in logger.handlers if handler is not self]
                logger.handlers, logger.propagate = usual.handlers + added, usual.propagate


_RELAYS = [_Relay(library) for library in _LIBRARIES]


@contextmanager
def naming(name: str) -> Iterator[None]:
    """Meanwhile, libraries' warnings on this thread go to the `inferna` logger with that name."""
    outer, _reading.file = _reading.file, (name, set())
    for relay in _RELAYS:
        relay.count(1)
    try:
        yield
    finally:
        _reading.file = outer
        for relay in _RELAYS:
            relay.count(-1)
