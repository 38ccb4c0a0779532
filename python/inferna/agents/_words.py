"""Words, stems and numbers, for comparing what a user said with a tool and its arguments."""

import re
from collections.abc import Iterator


def listed(text: str) -> frozenset[str]:
    return frozenset(text.split())


def any_of(text: str) -> str:
    """A pattern for whole words. An underscore stands for a space."""
    return rf"\b(?:{'|'.join(text.split()).replace('_', ' ')})\b"


DETERMINERS = listed(
    "the a an this that these those my our your his her their its some any all every both one"
)
PRONOUNS = listed(
    "i we you he she it they there me us them him someone something somebody anything everything"
)
PREPOSITIONS = listed("of to for in on at by with from into about")
COMMON = DETERMINERS | PRONOUNS | PREPOSITIONS | listed("and or is are be as if dr mr mrs ms s ll")

_UNITS = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen "
    "sixteen seventeen eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety"
_NUMBERS = {word: n for n, word in enumerate(_UNITS.split())}
_NUMBERS |= {word: 10 * n for n, word in enumerate(_TENS.split(), 2)}
_SCALES = {"dozen": 12, "hundred": 100, "thousand": 1000}
# "The blue one" and "book one for me" count nothing.
_NOT_A_NUMBER = re.compile(
    r"\b(?:th(?:e|is|at)|which|my)(?: \w+)? one\b|\bone of\b|^\w+ one(?=\W*$| for\b| please\b)"
)


def words(text: str) -> list[str]:
    """With numbers apart from letters, and the parts of an identifier apart from each other."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text)
    return re.findall(r"[0-9]+(?:\.[0-9]+)?|[^\W0-9_]+", spaced.casefold())


def stem(word: str) -> str:
    if word[0] in "0123456789":
        return (word.rstrip("0").rstrip(".") if "." in word else word).lstrip("0") or "0"
    root = re.sub(r"(?<=\w{3})(?:ations?|ing|ed|es|e|s|able)$", "", word)
    return re.sub(r"(\w)\1$", r"\1", root)[:6]


def stems(text: str) -> set[str]:
    """Those of its words that tell one thing from another."""
    return {stem(word) for word in words(text) if word not in COMMON}


def terms(text: str) -> set[str]:
    """The stems of all its words, with the numbers that have separators."""
    found = set(map(stem, words(text)))
    for written in re.findall(r"[0-9]+(?:,[0-9]+)+(?:\.[0-9]+)?", text):
        found |= set(map(stem, words(f"{written.replace(',', '')} {written.replace(',', '.')}")))
    return found


def spelled_numbers(text: str) -> Iterator[str]:
    """Each word's, and that of each run of such words."""
    total = part = 0
    for word in words(_NOT_A_NUMBER.sub("", text.lower())):
        if word in _NUMBERS:
            part += _NUMBERS[word]
            yield from map(str, (_NUMBERS[word], total + part))
        elif word in _SCALES and total < 10**9:
            total, part = total + (part or 1) * _SCALES[word], 0
            yield str(total)
        elif word != "and":
            total = part = 0
