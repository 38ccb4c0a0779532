"""Whether a tool changes something, as far as its name and its English description show."""

import enum
import re

from .._tools import Tool
from ._words import COMMON, DETERMINERS, PREPOSITIONS, listed, stem, stems, words

LOOKUPS = listed(
    "get list read search find look lookup fetch show view query retrieve describe count tell give "
    "calc calculate compute evaluate convert multiply divide subtract sum translate summarize "
    "summarise estimate compare inspect check explain review"
)
ACTIONS = listed(
    "add apply approve archive assign block book buy cancel change charge clear close commit "
    "create delete deploy disable drop edit email enable freeze insert install issue kill lock "
    "make mark merge move notify open pay place post publish push put record refund remove rename "
    "replace reserve reset restart return revoke rm save scale schedule sell send set start stop "
    "submit switch toggle transfer turn unlock update upload write"
)
_DELETES = stems("delete remove rm erase")
QUESTION_WORDS = listed("what whats which who whom whose when where why how whether")


class Effect(enum.Enum):
    LOOKS_UP = enum.auto()
    UNKNOWN = enum.auto()
    ACTS = enum.auto()


def effect(tool: Tool) -> Effect:
    if tool.read_only is not None:
        return Effect.LOOKS_UP if tool.read_only else Effect.ACTS
    name = words(tool.name) or [""]
    first, second, *_ = [*words(tool.description), "", ""]
    verb = first.removesuffix("s")
    is_noun = first in DETERMINERS and second not in ("tool", "function")
    if is_noun or first in QUESTION_WORDS or second in ("s", "of"):
        return Effect.LOOKS_UP
    if re.search(r"\b(?:numbers|integers)\b", tool.description) and tool._gives in (int, float):
        return Effect.LOOKS_UP
    if name[0] in LOOKUPS or (verb in {*LOOKUPS, "return"} and name[0] not in ACTIONS):
        does_more = {"and", "or", "in", "out"} & {*name}
        return Effect.UNKNOWN if does_more else Effect.LOOKS_UP
    has_object = second in DETERMINERS
    has_verb = ACTIONS & {*name, verb, second.removesuffix("s")}
    return Effect.ACTS if has_object or (has_verb and second not in PREPOSITIONS) else _unsure(name)


def _unsure(name: list[str]) -> Effect:
    return Effect.ACTS if name[0] in ACTIONS else Effect.UNKNOWN


def verbs(tool: Tool) -> set[str]:
    """The stems of what it does: the first words of its name and description, or known verbs."""
    name, described = words(tool.name), words(tool.description)[:3]
    known = [word for word in name + described if word.removesuffix("s") in ACTIONS]
    own = [*name[: not ACTIONS & {*name}], *described[:1]]
    found = {stem(word) for word in known + own if word not in COMMON}
    return found | _DELETES if found & _DELETES else found
