"""A store that searches by meaning and by keywords."""

import json
import math
import sqlite3
from functools import cached_property
from typing import Any

import numpy as np

from .._arguments import expect
from ..errors import InvalidArgumentError
from . import _keywords
from ._documents import Hit, Metadata, Vectors, whole
from ._filters import conditions
from ._fluency import fluency
from ._matrix import Matrix
from ._sqlite import VectorStore
from ._store import Store

VECTOR_WEIGHT, FTS_WEIGHT = 0.7, 0.3


class HybridStore(VectorStore):
    """A `VectorStore` whose search also weighs keywords. Either class opens the other's files."""

    def search(
        self,
        query: str,
        k: int = 5,
        vector_weight: float = VECTOR_WEIGHT,
        fts_weight: float = FTS_WEIGHT,
        *,
        where: Metadata | None = None,
    ) -> list[Hit]:
        """The `k` best chunks whose metadata fits `where`, by a mean of meaning and keywords.

        `vector_weight` counts for less where the embedder does not know the query's words, and for
        more if its cosines all lie close together. If it is 0, only chunks that have a word of the
        query are found.
        """
        k = whole("k", k, 1)
        tests = conditions(where)
        query = expect("query", query, str)
        check_weights(vector_weight, fts_weight)
        vector = self._embed([query], "query", True)[0] if vector_weight else None
        if vector_weight and fts_weight:
            # In a language that it cannot read, an embedder's noise would outvote the keywords.
            vector_weight *= fluency(self.embedder, query) / self._range
        share = fts_weight / (vector_weight + fts_weight)
        return self._best(lambda db, matrix: _scores(db, matrix, vector, query, share), k, tests)

    @cached_property
    def _range(self) -> float:
        """From the cosine of unrelated texts to 1. E5's is 0.26, which keywords would outvote."""
        documents, queries = np.split(np.array(json.loads(self._fingerprint)["probes"]), 2)
        unrelated = (documents @ queries.T)[~np.eye(len(queries), dtype=bool)].mean()
        return float(np.clip(1 - unrelated, 0.1, 1))


def check_weights(vector_weight: float = VECTOR_WEIGHT, fts_weight: float = FTS_WEIGHT) -> None:
    for name, weight in (("vector_weight", vector_weight), ("fts_weight", fts_weight)):
        if not (isinstance(weight, int | float) and 0 <= weight < math.inf):
            raise InvalidArgumentError(f"{name}: must be a number from 0, not {weight!r}")
    if not vector_weight and not fts_weight:
        raise InvalidArgumentError("vector_weight: cannot be 0 as well as fts_weight")


def weights_for(
    store: Store, vector_weight: float | None, fts_weight: float | None
) -> dict[str, Any]:
    """Those that are given, as arguments of the store's `search`."""
    given = {"vector_weight": vector_weight, "fts_weight": fts_weight}
    weights = {name: weight for name, weight in given.items() if weight is not None}
    if weights and not isinstance(store, HybridStore):
        raise InvalidArgumentError(
            f"{next(iter(weights))}: a {type(store).__name__} has no keyword search; "
            "use a HybridStore"
        )
    check_weights(**weights)
    return weights


def _scores(
    db: sqlite3.Connection, matrix: Matrix, vector: Vectors | None, query: str, keyword_share: float
) -> Vectors:
    """One for each of the matrix's chunks. One that must not be found has minus infinity."""
    if vector is None:
        found = _keywords.scores(db, query, matrix, thorough=True)
        found[found <= 0] = -np.inf
        return found
    found = matrix.cosines(vector * np.float32(1 - keyword_share))
    if keyword_share:
        found += keyword_share * _keywords.scores(db, query, matrix, thorough=False)
    return found
