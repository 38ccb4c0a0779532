"""Holds an answer's citations to the sources that the model saw, and reads them back."""

import re
from collections.abc import Mapping
from typing import Any

from .. import _arguments
from ..errors import InvalidArgumentError
from ._documents import Hit
from ._keywords import FILLER
from ._terms import UNSPACED, folded

INSTRUCTION = "After each statement, cite its source by its number in square brackets."
_CITATION = re.compile(r" ?\[([0-9]+(?:, ?[0-9]+)*)\]")
_MARK = re.compile(r"\[([0-9][^\[\]\n]*)\]")
_UNFINISHED = re.compile(r"\[[0-9, ]*\Z")
_WORD = re.compile(rf"(?=([{UNSPACED}]{{2}}))|([^\W_{UNSPACED}]+)")
# A reply that only says that the sources do not tell has these, and so may a source.
_ABOUT_SOURCES = re.compile(
    r"not?|any|don|doesn|cannot|[ts]|sorry|based|according|information|explicitly|directly|given"
    r"|(source|document|text|answer|question|say|give|detail|contain|mention|state|list)(s|e?d)?"
    r"|provide[sd]?|specif\w+"
)


def refuse_conflicts(options: Mapping[str, Any], defaults: Mapping[str, Any]) -> None:
    """A reply has one rule, and a call's would replace the model's in silence."""
    given = {**defaults, **_arguments.normalize(options)}
    clash = given.keys() & _arguments.CONSTRAINTS
    if given.get("continue_final_message"):
        clash.add("continue_final_message")
    if clash:
        raise InvalidArgumentError(f"cite: cannot be used with {min(clash)}")


def rule(count: int) -> str:
    """Any text in which a digit follows `[` only to cite some of the first `count` sources."""
    number = f"({'|'.join(str(n + 1) for n in range(count))})"
    citation = rf"|{number}(, ?{number})*\]" if count else ""
    return rf"([^\[]|\[+([^\[0-9]{citation}))*"


def disarmed(text: str) -> str:
    """A source's own `[1]` would be copied, and pass for a citation. Spaces keep code right."""
    return _MARK.sub(r"[ \1 ]", text)


def uncited(turn: Mapping[str, Any]) -> Mapping[str, Any]:
    """An earlier answer's numbers were those of other sources."""
    if turn.get("role") == "assistant" and isinstance(turn.get("content"), str):
        return {**turn, "content": _CITATION.sub("", turn["content"])}
    return turn


def numbers(answer: str) -> list[int]:
    return [int(number) for group in _CITATION.findall(answer) for number in group.split(",")]


def _words(text: str) -> set[str]:
    return {pair or word for pair, word in _WORD.findall(folded(text).lower())}


def missing(answer: str, question: str, sources: list[Hit]) -> str:
    """What to add to an answer that cites nothing: the source that it took its words from.

    A small model seldom cites, and when a rule makes it, picks little better than by chance.
    """
    if numbers(answer) or _UNFINISHED.search(answer) or not sources:
        return ""
    said = _words(answer)
    new = {
        word
        for word in said - _words(question)
        if not (FILLER.fullmatch(word) or _ABOUT_SOURCES.fullmatch(word))
    }
    shared = [
        (len(new & words), len(said & words)) for words in (_words(hit.text) for hit in sources)
    ]
    best = max(shared)
    return f" [{shared.index(best) + 1}]" if new and 2 * best[0] >= len(new) else ""
