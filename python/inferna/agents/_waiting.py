"""The two ways to wait for a model or a tool. The loop is written once, as a coroutine over either.

`Blocking` never suspends, so `drive` can step that coroutine with no event loop.
"""

import asyncio
import contextvars
import inspect
import math
import queue
import threading
import time
from collections.abc import AsyncGenerator, Callable, Iterator, Mapping, Sequence
from concurrent.futures import Future
from contextlib import aclosing, closing
from functools import partial
from typing import Any, NamedTuple, Protocol, TypeAlias, TypeVar

from ._background import wait_for
from ._events import AgentEvent
from ._jobs import Job, begin, finish, is_async, late
from ._model import Message, Reply

_T = TypeVar("_T")


class Outcome(NamedTuple):
    """How a job ended: with its value, or `Raised`."""

    job: Job
    value: Any


Progress: TypeAlias = AsyncGenerator[AgentEvent | Outcome, None]
Perform: TypeAlias = Callable[[Job], Progress]


class Waiting(Protocol):
    async def ask(
        self, model: Any, messages: list[Message], options: Mapping[str, Any]
    ) -> Reply: ...

    def stream(
        self, model: Any, messages: list[Message], options: Mapping[str, Any]
    ) -> AsyncGenerator[Any, None]:
        """The events of the model's stream, and last its reply."""

    async def offload(self, work: Callable[[], _T]) -> _T:
        """Does work that may take a while, such as counting tokens."""

    async def resolve(self, value: Any) -> Any:
        """Awaits it if it is awaitable."""

    async def call(self, job: Job) -> Any:
        """The value of its function, or `Raised`."""

    def together(self, jobs: Sequence[Job], perform: Perform) -> Progress:
        """What the jobs report, as they do. Each ends with an `Outcome`, by its timeout."""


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


class Blocking:
    async def ask(self, model: Any, messages: list[Message], options: Mapping[str, Any]) -> Reply:
        reply: Reply = model.chat(messages, **options)
        return reply

    async def stream(
        self, model: Any, messages: list[Message], options: Mapping[str, Any]
    ) -> AsyncGenerator[Any, None]:
        with closing(model.chat(messages, stream=True, **options)) as stream:
            for event in stream.events():
                yield event
            yield stream.response()

    async def offload(self, work: Callable[[], _T]) -> _T:
        return work()

    async def resolve(self, value: Any) -> Any:
        while inspect.isawaitable(value):
            value = wait_for(value)
        return value

    async def call(self, job: Job) -> Any:
        value = begin(job, job.function)
        return wait_for(finish(job, value)) if is_async(value) else value

    async def together(self, jobs: Sequence[Job], perform: Perform) -> Progress:
        if len(jobs) == 1 and jobs[0].tool.timeout is None:
            async with aclosing(perform(jobs[0])) as reports:
                async for report in reports:
                    yield report
            return
        inbox = queue.SimpleQueue[tuple[int, AgentEvent | Outcome | BaseException]]()

        def work(index: int) -> None:
            try:
                for report in drive(perform(jobs[index])):
                    inbox.put((index, report))
            except BaseException as error:
                inbox.put((index, error))

        running = {index: job.scope.expires for index, job in enumerate(jobs)}
        for index in running:
            _on_thread(partial(work, index))
        while running:
            index = min(running, key=running.__getitem__)
            left = max(running[index] - time.monotonic(), 0)
            try:
                index, item = inbox.get(timeout=None if left == math.inf else left)
            except queue.Empty:
                item = Outcome(jobs[index], late(jobs[index].tool))
            if index not in running:
                continue
            if isinstance(item, BaseException):
                raise item
            if isinstance(item, Outcome):
                del running[index]
            yield item


class Concurrent:
    async def ask(self, model: Any, messages: list[Message], options: Mapping[str, Any]) -> Reply:
        if hasattr(model, "achat"):
            reply: Reply = await model.achat(messages, **options)
        else:
            reply = await asyncio.to_thread(model.chat, messages, **options)
        return reply

    async def stream(
        self, model: Any, messages: list[Message], options: Mapping[str, Any]
    ) -> AsyncGenerator[Any, None]:
        with closing(model.astream(messages, **options)) as stream:
            async for event in stream.events():
                yield event
            yield await stream.response()

    async def offload(self, work: Callable[[], _T]) -> _T:
        return await asyncio.to_thread(work)

    async def resolve(self, value: Any) -> Any:
        while inspect.isawaitable(value):
            value = await value
        return value

    async def call(self, job: Job) -> Any:
        function = job.tool._asynchronous or job.function
        if inspect.iscoroutinefunction(function):
            return await finish(job, begin(job, function))
        return await finish(job, asyncio.wrap_future(_on_thread(partial(begin, job, function))))

    async def together(self, jobs: Sequence[Job], perform: Perform) -> Progress:
        inbox = asyncio.Queue[AgentEvent | Outcome | BaseException]()

        async def work(job: Job) -> None:
            try:
                async with asyncio.timeout(job.tool.timeout) as limit:
                    async for report in perform(job):
                        inbox.put_nowait(report)
            except BaseException as error:
                inbox.put_nowait(Outcome(job, late(job.tool)) if limit.expired() else error)

        tasks = [asyncio.create_task(work(job)) for job in jobs]
        running = len(tasks)
        try:
            while running:
                if isinstance(item := await inbox.get(), BaseException):
                    raise item
                running -= isinstance(item, Outcome)
                yield item
        finally:
            for task in tasks:
                task.cancel()
            await asyncio.wait(tasks)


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
