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
from typing import Any, Protocol, TypeAlias, TypeVar

from .._tools import Tool
from ._model import Message, Reply

_T = TypeVar("_T")
Job: TypeAlias = tuple[Tool, dict[str, Any]]


class Raised:
    """Tells a tool that raises from one that returns an exception."""

    def __init__(self, error: Exception) -> None:
        self.error = error


class Waiting(Protocol):
    async def ask(
        self, model: Any, messages: list[Message], options: Mapping[str, Any]
    ) -> Reply: ...

    async def resolve(self, value: Any) -> Any:
        """Awaits it if it is awaitable."""

    async def run(self, jobs: Sequence[Job]) -> list[Any]:
        """Runs tools together. Each gives its value, or `Raised`."""


def _late(tool: Tool) -> Raised:
    return Raised(TimeoutError(f"{tool.name} did not finish within {tool.timeout} seconds"))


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


def _call(tool: Tool, arguments: dict[str, Any]) -> Any:
    try:
        value = tool.function(**arguments)
    except Exception as error:
        return Raised(error)
    return _in_new_loop(_finish(tool, value)) if inspect.isawaitable(value) else value


def _threaded(call: Callable[..., _T]) -> Callable[..., Awaitable[_T]]:
    return partial(asyncio.to_thread, call)


class Blocking:
    async def ask(self, model: Any, messages: list[Message], options: Mapping[str, Any]) -> Reply:
        reply: Reply = model.chat(messages, **options)
        return reply

    async def resolve(self, value: Any) -> Any:
        return _in_new_loop(value) if inspect.isawaitable(value) else value

    async def run(self, jobs: Sequence[Job]) -> list[Any]:
        if len(jobs) == 1 and jobs[0][0].timeout is None:
            return [_call(*jobs[0])]
        began, futures = time.monotonic(), [_on_thread(partial(_call, *job)) for job in jobs]
        outcomes = {}
        for index in sorted(
            range(len(jobs)), key=lambda index: jobs[index][0].timeout or float("inf")
        ):
            tool, future = jobs[index][0], futures[index]
            wait([future], tool.timeout and max(began + tool.timeout - time.monotonic(), 0))
            outcomes[index] = future.result() if future.done() else _late(tool)
        return [outcomes[index] for index in range(len(jobs))]


class Concurrent:
    async def ask(self, model: Any, messages: list[Message], options: Mapping[str, Any]) -> Reply:
        chat = getattr(model, "achat", None) or _threaded(model.chat)
        reply: Reply = await chat(messages, **options)
        return reply

    async def resolve(self, value: Any) -> Any:
        return await value if inspect.isawaitable(value) else value

    async def run(self, jobs: Sequence[Job]) -> list[Any]:
        async def start(tool: Tool, arguments: dict[str, Any]) -> Any:
            function = tool._asynchronous or tool.function
            if inspect.iscoroutinefunction(function):
                return await function(**arguments)
            return await asyncio.wrap_future(_on_thread(partial(function, **arguments)))

        return list(await asyncio.gather(*(_finish(job[0], start(*job)) for job in jobs)))


def drive(events: AsyncGenerator[_T, None]) -> Iterator[_T]:
    def step(awaitable: Any) -> Any:
        try:
            awaitable.send(None)
        except StopIteration as done:
            return done.value
        raise RuntimeError("a blocking run was suspended")

    try:
        while True:
            yield step(events.asend(None))
    except StopAsyncIteration:
        pass
    finally:
        step(events.aclose())
