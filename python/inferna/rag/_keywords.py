"""Keyword search on FTS5. A query is only ever words, never FTS5's syntax."""

import math
import re
import sqlite3

import numpy as np

from ._documents import Vectors
from ._matrix import Matrix
from ._terms import UNSPACED, folded, spaced

_WORD = re.compile(rf'([{UNSPACED}]+)|[^\s"\0,;:()?!{UNSPACED}]+')
_MAX_TERMS = 64
# The words of questions are rare in documents, and would pass for telling ones.
_FILLER = re.compile(
    r"(a|about|an|and|are|as|at|be|by|can|could|did|do|does|for|from|has|have|how|i|if|in|is|it|its"
    r"|many|me|much|my|of|on|or|our|should|tell|that|the|there|this|to|was|we|were|what|when|where"
    r"|which|who|why|will|with|would|you|your)(['\u2019]s|\.)?"
)
# Scoring takes microseconds for each chunk that has a word, and a word in this many tells little.
_COMMON = 1000


def _phrases(query: str) -> list[str]:
    """Each word, such as AB-12, or each two characters where there are no spaces."""
    terms = []
    for match in _WORD.finditer(folded(query[: 100 * _MAX_TERMS]).lower()):
        run = match[1] or ""
        terms += [run[at : at + 2] for at in range(len(run) - 1)] or [match[0]]
    terms = [term for term in dict.fromkeys(terms) if re.search(r"\w", term)]
    telling = [term for term in terms if not _FILLER.fullmatch(term)] or terms
    return [f'"{spaced(term)}"' for term in telling[:_MAX_TERMS]]


def scores(db: sqlite3.Connection, query: str, matrix: Matrix, thorough: bool) -> Vectors:
    """For each chunk, from 0 to 1: the share of the query's words that it has, by their rarity."""
    total = len(matrix.ids)
    found = np.zeros(total, np.float32)
    possible = 0.0
    most = total if thorough else _COMMON

    def rarity(count: int) -> float:
        return math.log(1 + (max(total - count, 0) + 0.5) / (count + 0.5))

    for phrase in _phrases(query):
        matches = "FROM keywords WHERE keywords MATCH ?"
        count = db.execute(
            f"SELECT count(*) FROM (SELECT 1 {matches} LIMIT ?)", [phrase, most + 1]
        ).fetchone()[0]
        if 0 < count <= most:
            rows = np.array(
                db.execute(f"SELECT rowid, bm25(keywords) {matches}", [phrase]).fetchall()
            )
            # FTS5's own weight for a word is zero in a small store, so only its ranking is kept.
            found[matrix.places(rows[:, 0].astype(np.int64))] += (
                rarity(count) * rows[:, 1] / rows[:, 1].min()
            )
            possible += rarity(count)
    return found / np.float32(max(possible, rarity(1)))
