"""Joins the words that a line's end has broken."""

import re
from collections.abc import Iterable

_WORD = re.compile(r"\w+(?:[-\u2010]\w+)*")
_BROKEN = re.compile(
    r"(?<![\w\u2010-])(\w[\w\u2010-]*)([-\u2010\xad\u2013]) *\n *(?=(\w+(?:-\w+)*))"
)
# These seldom start an English word except before a hyphen of its own.
_FIRST_HALVES = frozenset(
    {"well", "self", "half", "non", "cross", "quasi", "ill", "full", "long", "short", "high", "low"}
    | {"two", "three", "five", "third", "twenty", "thirty", "forty", "fifty", "sixty", "ninety"}
)
_SECOND_HALVES = frozenset(
    {"based", "known", "related", "specific", "driven", "oriented", "free", "level", "scale"}
    | {"making", "defined", "dependent", "friendly"}
)
_ENDING = re.compile(r"(e[dnrs]|e[nr]s|e?st|ing|ings|ly|ness|less|ish|ways?|lights?|fill\w*)")
# As in "pre- and post-war".
_CONJUNCTIONS = frozenset({"and", "und", "oder"})


def vocabulary(texts: Iterable[str]) -> set[str]:
    """The words that the document spells out on one line."""
    found: set[str] = set()
    for text in texts:
        unbroken = _BROKEN.sub("_", text).casefold().replace("\u2010", "-")
        found.update(_WORD.findall(unbroken))
    return found


def mended(text: str, known: set[str]) -> str:
    def join(match: re.Match[str]) -> str:
        head, hyphen, tail = match.groups()
        if hyphen == "\u2013":
            return head + hyphen if head[-1].isdigit() and tail[0].isdigit() else match[0]
        if hyphen == "\xad" or (head + tail).casefold() in known:
            is_number = head[-1].isdigit() or tail[0].isdigit()
            return head + hyphen if is_number else head
        if tail in _CONJUNCTIONS and f"{head}-{tail}".casefold() not in known and "-" not in head:
            return f"{head}{hyphen} "
        return head + hyphen if _is_compound(head, tail, known) else head

    return _BROKEN.sub(join, text)


def _is_compound(head: str, tail: str, known: set[str]) -> bool:
    if not (head[-1].isalpha() and tail[0].isalpha()) or len(head) == 1:
        return True
    if tail[0].isupper() != head[-1].isupper():
        return True
    head, tail = head.casefold(), tail.casefold()
    if f"{head}-{tail}" in known:
        return True
    if _ENDING.fullmatch(tail):
        return False
    # Typesetters do not break a word that has a hyphen anywhere else.
    if "-" in head + tail or head in _FIRST_HALVES or tail in _SECOND_HALVES:
        return True
    return min(len(head), len(tail)) > 3 and head in known and tail in known
