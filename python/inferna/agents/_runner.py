"""The ways to start a run, or to go on with one, which agents and teams share."""

from abc import ABC, abstractmethod
from collections.abc import AsyncGenerator, AsyncIterator, Iterable, Iterator, Mapping, Sequence
from typing import Any, Generic, TypeAlias

from ..errors import InvalidArgumentError
from ..response import T_co
from ._events import AgentEvent, AgentResult, Answered, Event, Stopped
from ._history import History, read_messages
from ._model import Message
from ._pauses import Decision, Paused, without_pauses
from ._pictures import media_of, read_content, text_of
from ._waiting import Blocking, Concurrent, Waiting, drive

Task: TypeAlias = str | Sequence[Any]
Earlier: TypeAlias = AgentResult | Sequence[Message] | None
Decisions: TypeAlias = Mapping[str, Decision]
Opening: TypeAlias = tuple[History, Paused | None]
Events: TypeAlias = AsyncGenerator[Event, None]

NOT_GIVEN: Any = object()


class Runner(ABC, Generic[T_co]):
    @abstractmethod
    def _run(
        self, waiting: Waiting, streamed: bool, context: object, opening: Opening
    ) -> Events: ...

    def run(
        self, task: Task, history: Earlier = None, *, context: Any = NOT_GIVEN
    ) -> AgentResult[T_co]:
        """Works on a task.

        Args:
            task: Text, or a list of texts and pictures.
            history: An earlier result, its `history`, or messages in OpenAI's form, to continue.
            context: What tools find in their `ToolContext`.
        """
        return _last(drive(self._run(Blocking(), False, context, opened(task, history))))

    def stream(
        self, task: Task, history: Earlier = None, *, context: Any = NOT_GIVEN
    ) -> Iterator[Event[T_co]]:
        """As `run`, yielding each event. The last has the `result`. It stops when reading does."""
        return drive(self._run(Blocking(), True, context, opened(task, history)))

    async def arun(
        self, task: Task, history: Earlier = None, *, context: Any = NOT_GIVEN
    ) -> AgentResult[T_co]:
        """As `run`, without blocking the event loop. Cancelling the task stops the work."""
        events = self._run(Concurrent(), False, context, opened(task, history))
        return _last([event async for event in events])

    def astream(
        self, task: Task, history: Earlier = None, *, context: Any = NOT_GIVEN
    ) -> AsyncIterator[Event[T_co]]:
        """As `stream`, for `async for`."""
        return self._run(Concurrent(), True, context, opened(task, history))

    def resume(
        self, history: Earlier, decisions: Decisions, *, context: Any = NOT_GIVEN
    ) -> AgentResult[T_co]:
        """Goes on with a paused run, which another process may have made.

        Args:
            history: Its result, or that result's `history` or `transcript`.
            decisions: For the id of each pending call: True, False, a reason to refuse it, or the
                arguments to make it with.
            context: As for `run`.
        """
        return _last(drive(self._run(Blocking(), False, context, _decided(history, decisions))))

    def resume_stream(
        self, history: Earlier, decisions: Decisions, *, context: Any = NOT_GIVEN
    ) -> Iterator[Event[T_co]]:
        """As `resume`, yielding each event."""
        return drive(self._run(Blocking(), True, context, _decided(history, decisions)))

    async def aresume(
        self, history: Earlier, decisions: Decisions, *, context: Any = NOT_GIVEN
    ) -> AgentResult[T_co]:
        """As `resume`, without blocking the event loop."""
        events = self._run(Concurrent(), False, context, _decided(history, decisions))
        return _last([event async for event in events])

    def aresume_stream(
        self, history: Earlier, decisions: Decisions, *, context: Any = NOT_GIVEN
    ) -> AsyncIterator[Event[T_co]]:
        """As `resume_stream`, for `async for`."""
        return self._run(Concurrent(), True, context, _decided(history, decisions))


def opened(task: Task, earlier: Earlier) -> Opening:
    content = read_content("task", task)
    if not (text_of(content).strip() or media_of(content)):
        raise InvalidArgumentError("task: is empty")
    message = {"role": "user", "content": content}
    both = (earlier.history, earlier.transcript) if isinstance(earlier, AgentResult) else (earlier,)
    read = [[*without_pauses(read_messages(each or [])), message] for each in both]
    return History(read[0], read[-1]), None


def _decided(earlier: Earlier, decisions: Decisions) -> Opening:
    paused = whole = Paused(earlier.history if isinstance(earlier, AgentResult) else earlier)
    if isinstance(earlier, AgentResult):
        whole = Paused(earlier.transcript)
    paused.decide(decisions)
    paused.whole = whole.results
    return History(paused.before, whole.before), paused


def _last(events: Iterable[AgentEvent]) -> AgentResult:
    *_, last = events
    assert isinstance(last, Answered | Stopped)
    return last.result
