"""The two ways to wait for a model or a tool. The loop is written once, as a coroutine over either.

`Blocking` never suspends, so `drive` can step that coroutine with no event loop.
"""

import asyncio
import contextvars
import inspect
import threading
import time
from collections.abc import AsyncGenerator, Awaitable, Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future, wait
from functools import partial
from typing import Any, NamedTuple, Protocol, TypeVar

from .._tools import Tool
from ._model import Message, Reply
from ._oversight import Scope, inside

_T = TypeVar("_T")


class Job(NamedTuple):
    """A call that has been checked and allowed."""

    tool: Tool
    function: Callable[..., Any]
    """The tool's, without the guard of its conditions."""
    arguments: dict[str, Any]
    scope: Scope


class Raised:
    """Tells a tool that raises from one that returns an exception."""

    def __init__(self, error: Exception, late: bool = False) -> None:
        self.error, self.late = error, late


class Waiting(Protocol):
    async def ask(
        self, model: Any, messages: list[Message], options: Mapping[str, Any]
    ) -> Reply: ...

    async def offload(self, work: Callable[[], _T]) -> _T:
        """Does work that may take a while, such as counting tokens."""

    async def resolve(self, value: Any) -> Any:
        """Awaits it if it is awaitable."""

    async def run(self, jobs: Sequence[Job]) -> list[Any]:
        """Runs tools together. Each gives its value, or `Raised`."""


def _late(tool: Tool) -> Raised:
    message = f"{tool.name} did not finish within {tool.timeout} seconds"
    return Raised(TimeoutError(message), late=True)


def _on_thread(work: Callable[[], _T]) -> Future[_T]:
    """A daemon, so that a tool which never returns does not keep the program from ending."""
    future: Future[_T] = Future()
    future.set_running_or_notify_cancel()

    def run() -> None:
        try:
            future.set_result(work())
        except BaseException as error:
            future.set_exception(error)

    threading.Thread(target=contextvars.copy_context().run, args=(run,), daemon=True).start()
    return future


async def _finish(tool: Tool, work: Awaitable[Any]) -> Any:
    try:
        async with asyncio.timeout(tool.timeout) as limit:
            value = await work
            return await value if inspect.isawaitable(value) else value
    except Exception as error:
        return _late(tool) if limit.expired() else Raised(error)


def _in_new_loop(work: Awaitable[_T]) -> _T:
    """On a thread, since this one may already have a loop, as in Jupyter."""

    async def main() -> _T:
        return await work

    return _on_thread(lambda: asyncio.run(main())).result()


def _call(job: Job) -> Any:
    with inside(job.scope):
        try:
            value = job.function(**job.arguments)
        except Exception as error:
            return Raised(error)
        return _in_new_loop(_finish(job.tool, value)) if inspect.isawaitable(value) else value


def _threaded(call: Callable[..., _T]) -> Callable[..., Awaitable[_T]]:
    return partial(asyncio.to_thread, call)


class Blocking:
    async def ask(self, model: Any, messages: list[Message], options: Mapping[str, Any]) -> Reply:
        reply: Reply = model.chat(messages, **options)
        return reply

    async def offload(self, work: Callable[[], _T]) -> _T:
        return work()

    async def resolve(self, value: Any) -> Any:
        while inspect.isawaitable(value):
            value = _in_new_loop(value)
        return value

    async def run(self, jobs: Sequence[Job]) -> list[Any]:
        if len(jobs) == 1 and jobs[0].tool.timeout is None:
            return [_call(jobs[0])]
        began = time.monotonic()
        futures = [_on_thread(partial(_call, job)) for job in jobs]
        outcomes = {}
        for index in sorted(
            range(len(jobs)), key=lambda index: jobs[index].tool.timeout or float("inf")
        ):
            tool = jobs[index].tool
            future = futures[index]
            wait([future], tool.timeout and max(began + tool.timeout - time.monotonic(), 0))
            outcomes[index] = future.result() if future.done() else _late(tool)
        return [outcomes[index] for index in range(len(jobs))]


class Concurrent:
    async def ask(self, model: Any, messages: list[Message], options: Mapping[str, Any]) -> Reply:
        chat = getattr(model, "achat", None) or _threaded(model.chat)
        reply: Reply = await chat(messages, **options)
        return reply

    async def offload(self, work: Callable[[], _T]) -> _T:
        return await asyncio.to_thread(work)

    async def resolve(self, value: Any) -> Any:
        while inspect.isawaitable(value):
            value = await value
        return value

    async def run(self, jobs: Sequence[Job]) -> list[Any]:
        async def start(job: Job) -> Any:
            function = job.tool._asynchronous or job.function
            if inspect.iscoroutinefunction(function):
                return await function(**job.arguments)
            return await asyncio.wrap_future(_on_thread(partial(function, **job.arguments)))

        async def call(job: Job) -> Any:
            with inside(job.scope):
                return await _finish(job.tool, start(job))

        return list(await asyncio.gather(*map(call, jobs)))


def complete(awaitable: Any) -> Any:
    """The result of a coroutine that waits only through `Blocking`."""
    try:
        awaitable.send(None)
    except StopIteration as done:
        return done.value
    raise RuntimeError("a blocking run was suspended")


def drive(events: AsyncGenerator[_T, None]) -> Iterator[_T]:
    try:
        while True:
            yield complete(events.asend(None))
    except StopAsyncIteration:
        pass
    finally:
        complete(events.aclose())
