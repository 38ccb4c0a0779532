"""Compares what an engine heard with what was said."""

from dataclasses import dataclass

import jiwer
import numpy as np

from .speech_sets import Recording, Word
from .speech_worker import Worker


@dataclass(frozen=True)
class Errors:
    """Substitutions, deletions and insertions, and the words that were said."""

    errors: int
    words: int


def _compare(said: list[str], heard: list[str]) -> jiwer.WordOutput:
    return jiwer.process_words(" ".join(said), " ".join(heard))


def distance(said: list[str], heard: list[str]) -> int:
    result = _compare(said, heard)
    return result.substitutions + result.deletions + result.insertions


def word_errors(recording: Recording, text: str, tools: Worker) -> Errors:
    texts = [recording.text, text]
    said, heard = tools.ask(job="normalise", texts=texts, language=recording.language)
    return Errors(distance(said, heard), len(said))


def rate(counts: list[Errors]) -> float:
    return sum(it.errors for it in counts) / sum(it.words for it in counts)


def margin(ours: list[Errors], theirs: list[Errors]) -> float:
    """Half of a 95% interval for the difference of two rates, by a paired bootstrap over clips."""
    excess = np.array([a.errors - b.errors for a, b in zip(ours, theirs, strict=True)])
    words = np.array([it.words for it in ours])
    draws = np.random.default_rng(0).integers(len(ours), size=(2000, len(ours)))
    low, high = np.percentile(excess[draws].sum(1) / words[draws].sum(1), [2.5, 97.5])
    return float(high - low) / 2


def _spelled(words: list[Word], tools: Worker) -> list[Word]:
    """Where one word becomes several, as "21" does, only the first has a known start."""
    spellings = tools.ask(job="spell", texts=[word.text for word in words], language="en")
    return [
        Word(text, None if index else word.start, None)
        for word, parts in zip(words, spellings, strict=True)
        for index, text in enumerate(parts)
    ]


def lateness(said: list[Word], heard: list[Word], tools: Worker) -> list[tuple[Word, float | None]]:
    """Each word whose start is known, with how late it was placed, or None if it was misheard."""
    said, heard = _spelled(said, tools), _spelled(heard, tools)
    [chunks] = _compare([it.text for it in said], [it.text for it in heard]).alignments
    starts = {
        index: heard[index - chunk.ref_start_idx + chunk.hyp_start_idx].start
        for chunk in chunks
        if chunk.type == "equal"
        for index in range(chunk.ref_start_idx, chunk.ref_end_idx)
    }
    return [
        (word, None if (start := starts.get(index)) is None else round(start - word.start, 3))
        for index, word in enumerate(said)
        if word.start is not None
    ]
