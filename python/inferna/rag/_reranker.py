"""A loaded cross-encoder."""

import asyncio
import os
from collections.abc import Iterable
from typing import Any, NamedTuple, Self, Unpack

import numpy as np

from .. import _native
from .._arguments import ModelName, anchored
from .._exit import close_at_exit
from .._option_types import EncoderOptions
from .._pickling import PicklableModel
from .._progress import ProgressBar
from .._specs import EMBEDDING
from ..errors import InvalidArgumentError
from ._documents import listed, whole

DEFAULT_RERANKER = _native.default_encoders()[1]
"""The model that reranks when none is named."""


class Ranked(NamedTuple):
    """A document, with its place in the list that was given."""

    position: int
    score: float
    text: str


class Reranker(PicklableModel):
    """Reads a query with each document. Any number of threads and tasks can share it."""

    _model: _native.Reranker

    def __init__(
        self, model_path: ModelName = DEFAULT_RERANKER, **options: Unpack[EncoderOptions]
    ) -> None:
        if others := options.keys() & EMBEDDING.call:
            raise InvalidArgumentError(f"{min(others)}: is not an option for loading a reranker")
        with ProgressBar() as progress:
            self._model = _native.Reranker(model_path, dict(options), progress)
        self.name = os.fspath(model_path)
        self._arguments = anchored(model_path), options
        close_at_exit(self)

    def _settings(self) -> Any:
        return self._arguments

    @classmethod
    def _from_settings(cls, settings: Any) -> Self:
        return cls(settings[0], **settings[1])

    def score(self, query: str, document: str, *, truncate: bool = False) -> float:
        """The model's logit for how well `document` answers `query`. Higher is better."""
        return self.rerank(query, [document], truncate=truncate)[0].score

    def rerank(
        self,
        query: str,
        documents: Iterable[str],
        top_k: int | None = None,
        *,
        truncate: bool = False,
    ) -> list[Ranked]:
        """The documents, best first. With `truncate`, one that is too long is cut, not refused."""
        texts = listed("documents", documents)
        most = top_k and whole("top_k", top_k, 0)
        return _ranked(texts, self._model.scores(query, texts, truncate).wait())[:most]

    async def arerank(
        self,
        query: str,
        documents: Iterable[str],
        top_k: int | None = None,
        *,
        truncate: bool = False,
    ) -> list[Ranked]:
        """As `rerank`, without blocking the event loop. Cancelling the task stops the work."""
        texts = listed("documents", documents)
        most = top_k and whole("top_k", top_k, 0)
        work = await asyncio.to_thread(self._model.scores, query, texts, truncate)
        return _ranked(texts, await work.wait_async())[:most]

    def __repr__(self) -> str:
        return f"Reranker({self.name!r})"


def _ranked(texts: list[str], floats: bytes) -> list[Ranked]:
    scores = np.frombuffer(floats, np.float32).tolist()
    return sorted(map(Ranked, range(len(texts)), scores, texts), key=lambda entry: -entry.score)
