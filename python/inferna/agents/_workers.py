"""Does a job. A worker is stepped like its supervisor, so that its events get out."""

from contextlib import aclosing
from typing import Any

from ._calls import Waits
from ._events import AgentResult, Answered, Stopped, WorkerEvent
from ._jobs import Job, Raised
from ._setup import Start
from ._waiting import Outcome, Progress


def answer_of(result: AgentResult) -> Any:
    if not result.success:
        guess = "" if result.answer is None else f"; its best answer was: {result.answer}"
        raise RuntimeError(f"{result.error}{guess}")
    return result.answer


async def perform(start: Start, job: Job) -> Progress:
    if job.tool._worker is None:
        yield Outcome(job, await start.waiting.call(job))
        return
    try:
        run = job.tool._worker._inside(start, job.scope, job.arguments["task"])
        async with aclosing(run) as events:
            async for event in events:
                yield WorkerEvent(job.tool.name, event)
        assert isinstance(event, Answered | Stopped)
        value = Waits(event.result) if event.result.pending else answer_of(event.result)
    except Exception as error:
        value = Raised(error)
    yield Outcome(job, value)
