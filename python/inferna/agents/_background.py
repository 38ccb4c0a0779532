"""The event loop on which blocking runs await async tools, so that what they open stays usable."""

import asyncio
import os
import threading
from collections.abc import Awaitable
from contextlib import suppress
from contextvars import ContextVar
from typing import TypeVar

_T = TypeVar("_T")

# An async tool that makes a blocking run holds up its own loop, so that run needs another.
_depth = ContextVar("inferna_loop_depth", default=0)
_loops: dict[int, asyncio.AbstractEventLoop] = {}
if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=_loops.clear)


def _serve(loop: asyncio.AbstractEventLoop) -> None:
    while True:
        # A task that a tool started may raise these, and that task then holds the error.
        with suppress(SystemExit, KeyboardInterrupt):
            loop.run_forever()


def _loop(depth: int) -> asyncio.AbstractEventLoop:
    if depth not in _loops:
        loop = asyncio.new_event_loop()
        if _loops.setdefault(depth, loop) is loop:
            threading.Thread(target=_serve, args=(loop,), name="inferna-tools", daemon=True).start()
        else:
            loop.close()
    return _loops[depth]


def wait_for(work: Awaitable[_T]) -> _T:
    """An interrupt cancels the work."""
    depth = _depth.get()

    async def main() -> _T:
        _depth.set(depth + 1)
        return await work

    future = asyncio.run_coroutine_threadsafe(main(), _loop(depth))
    try:
        return future.result()
    finally:
        future.cancel()
