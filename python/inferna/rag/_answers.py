"""An answer with its sources, whole or as it is generated."""

from collections.abc import AsyncIterator, Iterator
from dataclasses import dataclass
from typing import Self

from .._closing import Closing
from ..response import Response
from ..streams import AsyncStream, Stream
from ._documents import Hit


@dataclass(frozen=True)
class RAGResponse:
    """An answer, with the chunks that the model was shown."""

    text: Response
    """A `str` that also has the reply's statistics, and `parsed`."""
    sources: list[Hit]

    def __str__(self) -> str:
        return str(self.text)


class RAGStream(Closing):
    """An iterator over the pieces of an answer. Its `sources` are known from the start."""

    def __init__(self, stream: Stream, sources: list[Hit]) -> None:
        self._stream, self.sources = stream, sources

    def __iter__(self) -> Iterator[str]:
        return iter(self._stream)

    def __next__(self) -> str:
        return next(self._stream)

    def response(self) -> RAGResponse:
        """Waits for the end, and returns the whole answer."""
        return RAGResponse(self._stream.response(), self.sources)

    def close(self) -> None:
        """Stops the generation. Dropping the stream does the same."""
        self._stream.close()


class AsyncRAGStream:
    """As `RAGStream`, for `async for`."""

    def __init__(self, stream: AsyncStream, sources: list[Hit]) -> None:
        self._stream, self.sources = stream, sources

    def __aiter__(self) -> AsyncIterator[str]:
        return aiter(self._stream)

    async def __anext__(self) -> str:
        return await anext(self._stream)

    async def response(self) -> RAGResponse:
        """Waits for the end, and returns the whole answer."""
        return RAGResponse(await self._stream.response(), self.sources)

    def close(self) -> None:
        """Stops the generation. Dropping the stream does the same."""
        self._stream.close()

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        self.close()
