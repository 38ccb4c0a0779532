"""Starts a generation off the event loop, since a long prompt takes seconds to tokenize."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Future

from . import _native
from .errors import CancelledError


class Starting:
    """Stands in for the generation that `start` makes on another thread."""

    def __init__(self, start: Callable[[], _native.Generation]) -> None:
        self._outcome: Future[_native.Generation] = Future()
        # So that a cancelled task cannot cancel it, and leave the generation to nobody.
        self._outcome.set_running_or_notify_cancel()
        self._cancelled = False
        try:
            loop = asyncio.get_running_loop()
        except RuntimeError:
            self._outcome.set_result(start())
        else:
            loop.run_in_executor(None, self._run, start)

    def _run(self, start: Callable[[], _native.Generation]) -> None:
        try:
            if self._cancelled:
                raise CancelledError("the request was cancelled")
            self._outcome.set_result(start())
        except BaseException as error:
            self._outcome.set_exception(error)

    async def _started(self) -> _native.Generation:
        outcome = self._outcome
        return outcome.result() if outcome.done() else await asyncio.wrap_future(outcome)

    async def next_async(self) -> tuple[str, str] | None:
        return await (await self._started()).next_async()

    async def wait_async(self) -> str:
        return await (await self._started()).wait_async()

    def cancel(self) -> None:
        self._cancelled = True
        self._outcome.add_done_callback(_cancel)


def _cancel(outcome: Future[_native.Generation]) -> None:
    if outcome.exception() is None:
        outcome.result().cancel()
