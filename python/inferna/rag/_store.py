"""What every store does alike."""

import json
import logging
from abc import abstractmethod
from collections.abc import Collection, Iterable, Mapping, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from .._arguments import ModelName, check_names, expect
from .._closing import Closing
from ..errors import InvalidArgumentError
from ..options import CpuOptions
from ._documents import Chunk, Hit, Metadata, Vectors, listed, whole, with_metadata
from ._embedder import DEFAULT_MODEL, Embedder
from ._filters import Condition, conditions

# A store keeps their vectors, so they must never change. Unlike a hash of the weights, the vectors
# stay close when a model is converted again, and they follow its pooling and prefixes.
_PROBES = ("The ferry leaves at a quarter to eight.", "why", "def add(a, b): return a + b")
_SAME_MODEL = 0.98
# Ends the digest of a file of which only some pages or rows were added.
PARTLY_ADDED = "partly"


class Record(NamedTuple):
    """What a store knows of one file."""

    path: str
    digest: str
    """Of the contents, and of how they were divided."""
    folder: str = ""
    """The folder whose sync added it."""
    stamp: str = ""
    """While the file's size and times are these, it need not be read."""
    fault: str = ""
    """Why it has no chunks."""
    loaders: str = ""
    """The signatures of those that read it, with commas between."""
    warnings: str = ""
    """What its chunks leave out, one to a line."""

    @property
    def contents(self) -> str:
        return self.digest.partition(" ")[0]

    @property
    def is_whole(self) -> bool:
        return not self.digest.endswith(PARTLY_ADDED)


class Store(Closing):
    def __init__(self, embedder: Embedder | ModelName | None, load: CpuOptions) -> None:
        check_names(load, CpuOptions)
        if load and isinstance(embedder, Embedder):
            raise InvalidArgumentError(f"{min(load)}: the embedder is already loaded")
        self.embedder = (
            embedder
            if isinstance(embedder, Embedder)
            else Embedder(DEFAULT_MODEL if embedder is None else embedder, **load)
        )
        self._owns_embedder = self.embedder is not embedder
        probes = [self._embed(_PROBES, "document"), self._embed(_PROBES, "query")]
        self._fingerprint = json.dumps(
            {
                "name": self.embedder.name,
                "overrides": self.embedder._overrides,
                "probes": np.concatenate(probes).astype(float).round(4).tolist(),
            }
        )

    def _embed(self, texts: Sequence[str], kind: str, truncate: bool | None = None) -> Vectors:
        return self.embedder.embed_batch(
            texts,
            kind="query" if kind == "query" else "document",
            normalize=True,
            truncate=truncate,
        )

    def _mismatch(self, stored: str) -> str | None:
        """What is wrong, if a store with this fingerprint was made by another embedder."""
        theirs = json.loads(stored)
        ours = json.loads(self._fingerprint)
        a, b = np.array(theirs["probes"]), np.array(ours["probes"])
        if a.shape == b.shape and (a * b).sum(axis=1).min() >= _SAME_MODEL:
            return None
        how = ", with another pooling or prefix," if theirs["name"] == ours["name"] else ""
        return f"was embedded by {theirs['name']}{how} and cannot be searched with {ours['name']}"

    def _is_outdated(self, stored: str) -> bool:
        """Whether it was made by this embedder, set up alike, which now gives other vectors."""
        theirs, ours = json.loads(stored), self.embedder._overrides
        # A fingerprint that does not list them may have had any prefixes.
        prefixes = {key: value for key, value in ours.items() if key != "pooling"}
        alike = theirs["name"] == self.embedder.name and theirs.get("overrides", prefixes) == ours
        return alike and self._mismatch(stored) is not None

    def _report_outdated(self, store: object) -> None:
        message = "%s now gives other vectors, so the chunks of %s are being embedded again"
        logging.getLogger("inferna").warning(message, self.embedder.name, store)

    def add_texts(
        self,
        texts: Iterable[str],
        metadata: Metadata | Iterable[Metadata] | None = None,
        *,
        vectors: ArrayLike | None = None,
    ) -> list[str]:
        """Stores each text as one chunk, and returns their ids. One that is there is not doubled.

        Args:
            texts: Each must be within the embedder's limit.
            metadata: One dict for all of them, or one for each.
            vectors: Their vectors, if this store's embedder has already made them.
        """
        chunks = [Chunk.of(text, fields) for text, fields in with_metadata(texts, metadata)]
        if vectors is None:
            rows = self._embed([chunk.text for chunk in chunks], "document")
        else:
            rows = _normalised(vectors, (len(chunks), self.embedder.dimension))
        self._write(chunks, rows, None, ())
        return [chunk.id for chunk in chunks]

    def search(self, query: str, k: int = 5, *, where: Metadata | None = None) -> list[Hit]:
        """The `k` chunks that are nearest in meaning, among those whose metadata fits `where`."""
        k = whole("k", k, 1)
        tests = conditions(where)
        return self._nearest(self._embed([expect("query", query, str)], "query", True)[0], k, tests)

    def delete(self, ids: Iterable[str] | None = None, *, where: Metadata | None = None) -> int:
        """Removes the chunks with these ids, or whose metadata fits `where`. Returns how many."""
        tests = conditions(where)
        if (ids is None) != bool(tests):
            raise InvalidArgumentError("ids: give either these or a condition in where")
        return self._delete(
            None if ids is None else [expect("ids", key, str) for key in listed("ids", ids)], tests
        )

    @abstractmethod
    def _write(
        self,
        chunks: Sequence[Chunk],
        vectors: Vectors,
        record: Record | None,
        stale: Collection[str] | None,
    ) -> list[str]:
        """Removes the `stale` ids first. `None` stands for all the chunks of the record's file.

        Returns the chunks' ids, which `id_of_copy` has changed where another file has them.
        """

    @abstractmethod
    def _vectors_of(self, chunks: Sequence[Chunk]) -> dict[str, Vectors]:
        """By their texts, for those that are still there."""

    @abstractmethod
    def _move(self, moves: Mapping[str, Record]) -> None:
        """Gives each path's chunks to its new record, in place of any that this has."""

    @abstractmethod
    def _chunks_of(self, path: str, tests: list[Condition]) -> list[Chunk]:
        """Those of one file whose metadata fits."""

    @abstractmethod
    def _record(self, path: str) -> Record | None: ...

    @abstractmethod
    def _records(self, prefix: str) -> dict[str, Record]:
        """Those whose path starts like this."""

    @abstractmethod
    def _forget(self, path: str) -> None:
        """Removes a file's record and chunks."""

    @abstractmethod
    def _nearest(self, vector: Vectors, k: int, tests: list[Condition]) -> list[Hit]: ...

    @abstractmethod
    def _delete(self, ids: list[str] | None, tests: list[Condition]) -> int:
        """A file that loses a chunk is read again by the next sync."""

    @abstractmethod
    def __len__(self) -> int:
        """The number of chunks."""

    def _purge(self) -> None:
        """Erases what was removed."""

    def close(self) -> None:
        """Closes it, and any embedder that it loaded itself."""
        if self._owns_embedder:
            self.embedder.close()


def _normalised(given: ArrayLike, shape: tuple[int, int]) -> Vectors:
    try:
        vectors = np.asarray(given, np.float32)
        lengths = np.linalg.norm(vectors, axis=1, keepdims=True)
        if vectors.shape == shape and np.isfinite(lengths).all() and lengths.all():
            return np.asarray(vectors / lengths, np.float32)
    except (TypeError, ValueError):
        pass
    raise InvalidArgumentError(
        f"vectors: must be {shape[0]} rows of {shape[1]} finite numbers, not all zero"
    )
