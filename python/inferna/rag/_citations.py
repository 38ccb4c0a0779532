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
_SENTENCE_END = re.compile(r"[.!?]\s|\u3002")
_WORD = re.compile(rf"(?=([{UNSPACED}]{{2}}))|([^\W_{UNSPACED}]+)")
# A reply's words about its sources are not from them, though a source may have them too.
_TELLS = r"(answer|say|give|detail|contain|mention|state|list|provide)(s|e?d|n)?|specif\w+"
_ABOUT_SOURCES = re.compile(
    rf"{_TELLS}|(source|document|text|question)s?|not?|any|[ts]|based|according|information"
)
_DENIAL = re.compile(rf"(not|n['\u2019]t|\bno)( \w+)? ({_TELLS}|information)\b", re.IGNORECASE)


def refuse_conflicts(options: Mapping[str, Any], defaults: Mapping[str, Any]) -> None:
    """A reply has one rule, and a call's would replace the model's in silence."""
    given = {**defaults, **_arguments.normalize(options)}
    clash = given.keys() & _arguments.CONSTRAINTS
    if given.get("continue_final_message"):
        clash.add("continue_final_message")
    if clash:
        raise InvalidArgumentError(f"cite: cannot be used with {min(clash)}")


def rule(count: int) -> str:
    """Any text in which a digit follows `[` only to cite some of the first `count` sources.

    No line starts with a citation: a small model would go on to copy the sources, not answer.
    """
    number = f"({'|'.join(str(n + 1) for n in range(count))})"
    # Chinese and Japanese text has full-width digits.
    plain = r"[^\[\n]|\[+[^\[0-9" + "\uff10-\uff19]"
    citation = rf"|\[+{number}(, ?{number})*\]" if count else ""
    line = f"(({plain})({plain}{citation})*)?"
    return rf"{line}(\n{line})*"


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


def _origin(sentence: str, asked: set[str], sources: list[set[str]]) -> int | None:
    """The number of the source that has most of what it adds to the question, if at least half."""
    said = _words(sentence)
    new = {w for w in said - asked if not (FILLER.fullmatch(w) or _ABOUT_SOURCES.fullmatch(w))}
    shared = [(len(new & words), len(said & words)) for words in sources]
    best = max(shared)
    return shared.index(best) + 1 if new and 2 * best[0] >= len(new) else None


def missing(answer: str, question: str, sources: list[Hit]) -> str:
    """What to add to an answer that cites nothing: the sources that it took its words from.

    A small model seldom cites, and when a rule makes it, picks little better than by chance.
    """
    if numbers(answer) or _UNFINISHED.search(answer) or _DENIAL.search(answer) or not sources:
        return ""
    asked, texts = _words(question), [_words(hit.text) for hit in sources]
    origins = (_origin(sentence, asked, texts) for sentence in _SENTENCE_END.split(answer))
    return "".join(f" [{number}]" for number in dict.fromkeys(origins) if number)
