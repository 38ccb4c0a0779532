"""Transcriptions that are read as they are made."""

from __future__ import annotations

import json
import threading
from collections.abc import AsyncIterator, Callable, Iterator
from typing import TYPE_CHECKING, Self, TypeAlias

from .. import _native
from .._closing import Closing
from .._exit import close_with_this_task
from .._readers import AsyncLoop, Loop, Readers
from ..errors import CancelledError
from ._input import samples_of
from ._results import Segment, Transcript

if TYPE_CHECKING:
    from numpy.typing import ArrayLike

OnProgress: TypeAlias = Callable[[float, float | None], object]


class _Reader:
    def __init__(
        self, work: _native.Transcription, on_progress: OnProgress | None, *owners: object
    ) -> None:
        self._work = work
        self._on_progress = on_progress
        # The transcriber is closed at exit only while it is referred to, and a copy is deleted.
        self._owners = owners
        self._closed = False
        self._readers = Readers()
        self._transcript: Transcript | None = None
        self.progress: tuple[float, float | None] = (0.0, None)
        """The seconds that are done with, and the recording's length if that is known."""

    def close(self) -> None:
        """Stops the transcription. Dropping the stream does the same."""
        self._closed = True
        self._work.cancel()

    def _take(self, document: str | None) -> Segment | None:
        match json.loads(document or "null"):
            case {"segment": fields}:
                return Segment._from_data(fields)
            case {"progress": [done, total]}:
                self.progress = (done, total)
                if self._on_progress is not None:
                    self._on_progress(done, total)
            case {"done": fields}:
                self._transcript = Transcript._from_data(fields)
                self.close()
            case None:
                self.close()
        return None

    def _result(self) -> Transcript:
        if self._transcript is None:
            raise CancelledError("the transcription was stopped before its end")
        return self._transcript


class SegmentStream(_Reader, Closing):
    """An iterator over a recording's segments, as they are found."""

    def __iter__(self) -> Iterator[Segment]:
        return Loop(self._readers, self._next)

    def __next__(self) -> Segment:
        return next(iter(self))

    def _next(self) -> Segment | None:
        try:
            while not self._closed:
                if segment := self._take(self._work.next()):
                    return segment
        except BaseException:
            self.close()
            raise
        return None

    def result(self) -> Transcript:
        """Waits for the end, and returns the whole transcript."""
        for _ in self:
            pass
        return self._result()


class AsyncSegmentStream(_Reader):
    """As `SegmentStream`, for `async for`. Cancelling the task that reads it stops the work."""

    def __aiter__(self) -> AsyncIterator[Segment]:
        return AsyncLoop(self._readers, self._next)

    async def __anext__(self) -> Segment:
        return await anext(aiter(self))

    async def _next(self) -> Segment | None:
        close_with_this_task(self)
        try:
            while not self._closed:
                if segment := self._take(await self._work.next_async()):
                    return segment
        except BaseException:
            self.close()
            raise
        return None

    async def result(self) -> Transcript:
        """Waits for the end, and returns the whole transcript."""
        async for _ in self:
            pass
        return self._result()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()


class LiveTranscription:
    """Takes samples as they are recorded, and gives the segments that they settle.

    A segment is settled by a pause, or by 15 seconds of speech, and never changes. With the
    option `provisional` it also gives segments that are marked as such.
    """

    def __init__(self, live: _native.Live, owner: object) -> None:
        self._live, self._owner = live, owner
        self._lock = threading.Lock()
        self._given = 0
        self.transcript: Transcript | None = None
        """The whole, after `finish`."""

    def push(self, samples: ArrayLike) -> list[Segment]:
        """Adds an array of samples. It blocks while any speech that they end is transcribed."""
        with self._lock:
            found = json.loads(self._live.push(samples_of(samples)))
            self._given += sum(not fields["provisional"] for fields in found)
        return [Segment._from_data(fields) for fields in found]

    def finish(self) -> list[Segment]:
        """Ends the audio, and returns the last segments."""
        with self._lock:
            self.transcript = SegmentStream(self._live.finish(), None).result()
            return self.transcript.segments[self._given :]

    async def apush(self, samples: ArrayLike) -> list[Segment]:
        """As `push`, without blocking the event loop."""
        import asyncio

        return await asyncio.to_thread(self.push, samples)

    async def afinish(self) -> list[Segment]:
        """As `finish`, without blocking the event loop."""
        import asyncio

        return await asyncio.to_thread(self.finish)
