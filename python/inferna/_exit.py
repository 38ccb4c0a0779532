"""Closes engines before the interpreter exits, and streams whose task is cancelled.

An engine that still computes while the process frees llama.cpp's globals would crash it.
"""

from __future__ import annotations

import atexit
import weakref
from typing import TYPE_CHECKING, Protocol

from . import _native

if TYPE_CHECKING:
    import asyncio


class Closable(Protocol):
    def close(self) -> None: ...


_open: weakref.WeakSet[Closable] = weakref.WeakSet()


def close_at_exit(engine: Closable) -> None:
    _open.add(engine)


@atexit.register
def _close_all() -> None:
    _native.shutdown()
    for engine in list(_open):
        engine.close()


_readers: weakref.WeakKeyDictionary[asyncio.Task[object], weakref.WeakSet[Closable]]
_readers = weakref.WeakKeyDictionary()


def close_with_this_task(stream: Closable) -> None:
    """A task may be cancelled between chunks, and its traceback then keeps the stream alive."""
    import asyncio

    if task := asyncio.current_task():
        if task not in _readers:
            _readers[task] = weakref.WeakSet()
            task.add_done_callback(_close_if_cancelled)
        _readers[task].add(stream)


def _close_if_cancelled(task: asyncio.Task[object]) -> None:
    streams = _readers.pop(task)
    if task.cancelled():
        for stream in streams:
            stream.close()
