"""A loaded embedding model."""

import asyncio
import os
import threading
from collections import OrderedDict
from collections.abc import Iterable
from typing import Any, NamedTuple, Self, Unpack

import numpy as np

from .. import _native
from .._arguments import ModelName, anchored
from .._exit import close_at_exit
from .._option_types import EmbedOptions, EncoderOptions
from .._pickling import PicklableModel
from .._progress import ProgressBar
from .._specs import EMBEDDING
from ..errors import InvalidArgumentError
from ._documents import Vectors, listed, whole

DEFAULT_MODEL = _native.default_encoders()[0]
"""The model that embeds when none is named."""


class _Options(EmbedOptions, EncoderOptions, total=False):
    pass


class EmbeddingCacheInfo(NamedTuple):
    """As `functools.lru_cache` reports."""

    hits: int
    misses: int
    maxsize: int
    currsize: int


class Embedder(PicklableModel):
    """Turns texts into numpy vectors. The calls of any number of threads and tasks share batches.

    Args:
        model_path: A GGUF file, a Hugging Face folder or a hub id.
        cache_size: How many of the most recently used vectors to keep.
        **options: How to load the model, and defaults for how to embed.
    """

    dimension: int
    max_tokens: int
    """The most tokens in a text, counting its prefix and the marks around it."""
    pooling: str

    _model: _native.Embedder

    def __init__(
        self,
        model_path: ModelName = DEFAULT_MODEL,
        cache_size: int = 0,
        **options: Unpack[_Options],
    ) -> None:
        self._capacity = whole("cache_size", cache_size, 0)
        with ProgressBar() as progress:
            self._model = _native.Embedder(model_path, dict(options), progress)
        self.name = os.fspath(model_path)
        self._arguments = anchored(model_path), {"cache_size": cache_size, **options}
        self.dimension, self.max_tokens, own, self._document_prefix = self._model.facts()
        self._defaults = EMBEDDING.defaults(options)
        self.pooling = self._defaults.get("pooling", own)
        chosen: dict[str, object] = {"pooling": None if self.pooling == own else self.pooling}
        chosen |= {key: options.get(key) for key in ("query_prefix", "document_prefix")}
        self._overrides = {key: value for key, value in chosen.items() if value is not None}
        self._cache: OrderedDict[tuple[str, str], Vectors] = OrderedDict()
        self._lock = threading.Lock()
        self._hits = self._misses = 0
        close_at_exit(self)

    def _settings(self) -> Any:
        return self.name, *self._arguments

    @classmethod
    def _from_settings(cls, settings: Any) -> Self:
        name, source, options = settings
        embedder = cls(source, **options)
        embedder.name = name
        return embedder

    def embed(self, text: str, **options: Unpack[EmbedOptions]) -> Vectors:
        """The vector of one text."""
        return self.embed_batch([text], **options).reshape(-1)

    def embed_batch(self, texts: Iterable[str], **options: Unpack[EmbedOptions]) -> Vectors:
        """A row for each text, in order."""
        texts = listed("texts", texts)
        merged = EMBEDDING.for_call(self._defaults, options)
        vectors, missing = self._recall(texts, merged)
        return self._fill(
            vectors, texts, missing, merged, self._start(texts, missing, merged).wait()
        )

    async def aembed(self, text: str, **options: Unpack[EmbedOptions]) -> Vectors:
        """As `embed`, without blocking the event loop."""
        return (await self.aembed_batch([text], **options)).reshape(-1)

    async def aembed_batch(self, texts: Iterable[str], **options: Unpack[EmbedOptions]) -> Vectors:
        """As `embed_batch`, without blocking the event loop. Cancelling the task stops the work."""
        texts = listed("texts", texts)
        merged = EMBEDDING.for_call(self._defaults, options)
        vectors, missing = self._recall(texts, merged)
        work = await asyncio.to_thread(self._start, texts, missing, merged)
        return self._fill(vectors, texts, missing, merged, await work.wait_async())

    def tokenize(self, text: str) -> list[int]:
        """The ids of a text, without a prefix or the marks around it."""
        return self._model.tokenize(text)

    def _recall(self, texts: list[str], options: dict[str, Any]) -> tuple[Vectors, list[int]]:
        """The rows that the cache has, and the indices of the others."""
        vectors = np.empty((len(texts), self.dimension), np.float32)
        missing = []
        settings = repr(options)
        with self._lock:
            for index, text in enumerate(texts):
                if isinstance(text, str) and (key := (text, settings)) in self._cache:
                    self._cache.move_to_end(key)
                    vectors[index] = self._cache[key]
                else:
                    missing.append(index)
            self._hits += len(texts) - len(missing)
            self._misses += len(missing)
        return vectors, missing

    def _start(
        self, texts: list[str], missing: list[int], options: dict[str, Any]
    ) -> _native.Floats:
        try:
            return self._model.embed([texts[index] for index in missing], options)
        except InvalidArgumentError:
            if len(missing) < len(texts):
                # It fails again, and names the text by its place in the caller's list.
                self._model.embed(texts, options)
            raise

    def _fill(
        self,
        vectors: Vectors,
        texts: list[str],
        missing: list[int],
        options: dict[str, Any],
        floats: bytes,
    ) -> Vectors:
        vectors[missing] = np.frombuffer(floats, np.float32).reshape(-1, self.dimension)
        with self._lock:
            for index in missing[max(len(missing) - self._capacity, 0) :]:
                self._cache[texts[index], repr(options)] = vectors[index].copy()
            while len(self._cache) > self._capacity:
                self._cache.popitem(last=False)
        return vectors

    def cache_info(self) -> EmbeddingCacheInfo:
        """How the cache has been used."""
        with self._lock:
            return EmbeddingCacheInfo(self._hits, self._misses, self._capacity, len(self._cache))

    def cache_clear(self) -> None:
        """Empties the cache, and resets its counts."""
        with self._lock:
            self._cache.clear()
            self._hits = self._misses = 0

    def __repr__(self) -> str:
        return f"Embedder({self.name!r})"
