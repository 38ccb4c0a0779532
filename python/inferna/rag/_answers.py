"""An answer with its sources, whole or as it is generated."""

from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass, field
from typing import Any, NamedTuple, Self

from .._closing import Closing
from .._readers import AsyncLoop, Loop
from ..response import Response
from ..streams import AsyncStream, Stream
from . import _citations
from ._documents import Hit
from ._prompt import Message


@dataclass(frozen=True)
class RAGResponse:
    """An answer, with the chunks that the model was shown."""

    text: Response
    """A `str` that also has the reply's statistics, and `parsed`."""
    sources: list[Hit]
    cited: dict[int, Hit] = field(default_factory=dict)
    """With `cite`, the sources that the text cites, by their numbers, which start at 1."""

    def __str__(self) -> str:
        return str(self.text)


class Request(NamedTuple):
    """A question that is ready for the model."""

    question: str
    messages: list[Message]
    sources: list[Hit]
    options: dict[str, Any]
    cite: bool

    def ending(self, reply: str) -> str:
        """What the answer has after the model's reply."""
        return _citations.missing(reply, self.question, self.sources) if self.cite else ""

    def answer(self, reply: Response) -> RAGResponse:
        if not self.cite:
            return RAGResponse(reply, self.sources)
        text: Response = Response(reply + self.ending(reply))
        vars(text).update(vars(reply))
        cited = {number: self.sources[number - 1] for number in _citations.numbers(text)}
        return RAGResponse(text, self.sources, cited)


class _Pieces:
    """Notes an answer's pieces as they pass, to give it its ending."""

    def __init__(self, stream: Stream | AsyncStream, request: Request) -> None:
        self._source, self._request, self.sources = stream, request, request.sources
        self._pieces: list[str] = []

    def _passed(self, piece: str | None) -> str | None:
        if piece is not None:
            self._pieces.append(piece)
            return piece
        pieces, self._pieces = self._pieces, []
        return None if self._source._closed else self._request.ending("".join(pieces)) or None

    def close(self) -> None:
        """Stops the generation. Dropping the stream does the same."""
        self._source.close()


class RAGStream(_Pieces, Closing):
    """An iterator over the pieces of an answer. Its `sources` are known from the start."""

    _source: Stream

    def __iter__(self) -> Iterator[str]:
        return Loop(self._source._readers, lambda: self._passed(self._source._text()))

    def __next__(self) -> str:
        return next(iter(self))

    def response(self) -> RAGResponse:
        """Waits for the end, and returns the whole answer."""
        for _ in self:
            pass
        return self._request.answer(self._source.response())


class AsyncRAGStream(_Pieces):
    """As `RAGStream`, for `async for`."""

    _source: AsyncStream

    def __aiter__(self) -> AsyncIterator[str]:
        return AsyncLoop(self._source._readers, self._piece)

    async def __anext__(self) -> str:
        return await anext(aiter(self))

    async def _piece(self) -> str | None:
        return self._passed(await self._source._text())

    async def response(self) -> RAGResponse:
        """Waits for the end, and returns the whole answer."""
        async for _ in self:
            pass
        return self._request.answer(await self._source.response())

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()
