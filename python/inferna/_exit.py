"""Closes engines before the interpreter exits.

One that still computes while the process frees llama.cpp's globals would crash it.
"""

import atexit
import weakref
from typing import Protocol

from . import _native


class _Closable(Protocol):
    def close(self) -> None: ...


_open: weakref.WeakSet[_Closable] = weakref.WeakSet()


def close_at_exit(engine: _Closable) -> None:
    _open.add(engine)


@atexit.register
def _close_all() -> None:
    _native.shutdown()
    for engine in list(_open):
        engine.close()
