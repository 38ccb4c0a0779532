"""Which clauses of an English message ask for something. In other languages, most do."""

import enum
import re
from collections.abc import Collection
from typing import NamedTuple

from ._effects import ACTIONS, LOOKUPS, QUESTION_WORDS
from ._words import (
    COMMON,
    DETERMINERS,
    PREPOSITIONS,
    PRONOUNS,
    any_of,
    listed,
    spelled_numbers,
    stem,
    stems,
    terms,
    words,
)

_CONTRAST = "without rather_than instead_of except apart_from other_than unless"
_JOINER = any_of("and or so but then because " + _CONTRAST)
_BREAK = re.compile(rf"(?<=[.!?;:,)])\s+|\n|\s[-\u2013\u2014]+\s|(?<!hundred)\s(?={_JOINER})")
_QUOTED = re.compile(
    r"\"[^\"\n]*\"|\u201c[^\u201c\u201d\n]*\u201d|(?<!\w)'[^'\n]*'(?!\w)|```[^`]*```"
)
_FILLER = any_of(
    "and or but so then just now also oh well actually hmm sorry ok okay alright maybe best yes "
    "yeah sure hey hi really still first next finally quickly instead(?!_of)"
)
_FRAME = "|".join(
    [
        any_of("please pls plz kindly let_us go_ahead help_me remember_to time_to how_about"),
        r"(?:can|could|would|will|may) (?:you|u|we|i)(?: possibly)?\b|(?:do you )?mind\b",
        r"(?:any chance|i wonder(?:ed)? if|it would be \w+ if)(?: you (?:can|could|would))?\b",
        r"(?:(?:i|we) (?:only |just |really |also )?)?"
        r"(?:want|wanna|wish|need|would (?:like|love|prefer))(?: you)?(?: to)?\b",
        r"you (?:can|may|should|must)\b|why (?:do )?not(?: you)?\b|i will (?:take|have)\b",
        r"is (?:it )?possible (?:for you to|you)\b",
        r"do not (?:let me )?(?:forget|hesitate)(?: to)?\b",
    ]
)
_LEAD = re.compile(rf"(?:\W*(?:{_FILLER}|({_FRAME})))*\W*")
_REFUSAL = re.compile(
    any_of(
        "do_not never not no nope nah avoid stop skip forget ignore hold_off hold_on wait refrain "
        "disregard leave keep under_no on_no nothing none nevermind let_me "
        "(?:absolutely|definitely)_not " + _CONTRAST
    )
)
_NEGATION = re.compile(any_of("not never no nothing nobody none against wait changed_my_mind"))
_NEED = re.compile(any_of("(?:needs?|wants?|has|have|ready)_to needs must should can_be"))
_AUXILIARIES = listed("is are was were does did has should shall can could would will if")
_COURTESY = re.compile(
    any_of(
        "hi hello hey thanks thank cheers bye goodbye good great nice perfect lovely cool awesome "
        "excellent wonderful brilliant interesting wow see_you sounds got_it"
    )
)
_AGREES = re.compile(
    any_of(
        "yes yeah yep yup sure ok okay go_ahead sounds_good that_works "
        "(?:first|second|third|last)_one"
    )
)
_REFERS = re.compile(any_of("it them him her again same too also as_well now please"))
_REPEATS = re.compile(any_of("again twice times another repeat more until"))
_EVERY = re.compile(any_of("both all every each everything everywhere"))
_TIME = re.compile(
    r"[0-9] ?[ap]\.?m\b|"
    + any_of(
        "now today tonight tomorrow yesterday noon midnight o'clock past hours? minutes? days? "
        "weeks? weekend months? (?:mon|tues|wednes|thurs|fri|satur|sun)day"
    )
)
_IMPERATIVES = ACTIONS | listed("get give let take bring call do go shut fix run use mail ping")
_PARTICLES = listed("up down off out back over")
# Other languages have these too, so it takes two of them to show that a text is English.
_SHARED = listed("a an in to me i on as s ll be at her all was is do go no will")
_ENGLISH = (COMMON | QUESTION_WORDS | _IMPERATIVES | LOOKUPS | listed("not nah nope")) - _SHARED


class Mood(enum.Enum):
    ASKS = enum.auto()
    REFUSES = enum.auto()
    DENIES = enum.auto()
    """A statement with a negation, which may be a refusal or a complaint."""
    QUESTIONS = enum.auto()
    """It asks only to be told something."""
    REMARKS = enum.auto()
    COURTESY = enum.auto()
    FRAGMENT = enum.auto()
    """It is a request, unless the message also has other talk. `clauses` decides which."""


class Clause(NamedTuple):
    mood: Mood
    head: str
    """The stem of its first word, after any polite ones."""
    terms: set[str]


def _plain(text: str) -> str:
    text = text.lower().replace("\u2019", "'").replace("won't", "will not")
    text = re.sub(r"n't\b|(?:(?<=\bdo)|(?<=\bis)|(?<=\bdid))no?t\b|(?<=\bcan)not\b", " not", text)
    for short, long in ("'d ", " would "), ("'ll ", " will "), ("let's", "let us"):
        text = text.replace(short, long)
    return re.sub(r"\b(all|everything|anything) but\b", r"\1 except", text)


def is_english(text: str) -> bool:
    spoken = {*words(_plain(text))}
    return bool(spoken & _ENGLISH or len(spoken & _SHARED) > 1 or _COURTESY.search(text.lower()))


def clauses(
    text: str, verbs: Collection[str], nouns: Collection[str], foreign: bool = False
) -> list[Clause]:
    """`verbs` and `nouns` are the stems of a call's. What is in quotes has no mood of its own."""
    unquoted = _QUOTED.sub(lambda found: "_".join(words(found[0])).join("<>"), _plain(text))
    found: list[Clause] = []
    for part in _BREAK.split(unquoted):
        lead = _LEAD.match(part)
        assert lead
        rest = part[lead.end() :]
        if not (spoken := words(rest)):
            continue
        framed = bool(lead[1]) or spoken[-1] in ("please", "pls", "plz")
        mood = _mood(re.sub("<[^>]*>", "<>", rest), spoken, framed, verbs, nouns)
        numbers = {*spelled_numbers(rest)}
        if mood is Mood.REMARKS and _is_fragment(rest, bool(numbers), {*verbs, *nouns}):
            continues = found and part.startswith(("and ", "or "))
            mood = found[-1].mood if continues else Mood.FRAGMENT
        elif mood is Mood.REMARKS and _COURTESY.match(rest):
            mood = Mood.COURTESY
        elif mood is Mood.REMARKS and foreign and len(spoken) > 1:
            mood = Mood.ASKS
        # Only in a request is a number that is spelled out likely to be an argument.
        own = terms(rest) | (numbers if mood is not Mood.REMARKS else set())
        found.append(Clause(mood, stem(spoken[0]), own))
    is_talk = any(each.mood in (Mood.REMARKS, Mood.DENIES, Mood.QUESTIONS) for each in found)
    whole = Mood.REMARKS if is_talk else Mood.ASKS
    return [each._replace(mood=whole) if each.mood is Mood.FRAGMENT else each for each in found]


def _is_fragment(clause: str, is_number: bool, known: set[str]) -> bool:
    """Whether it says nothing but parts of the call, as "kitchen lights off" does."""
    content = stems(_REFERS.sub("", clause))
    return bool(content) and (content <= known or (is_number and len(content - known) == 1))


def _mood(
    clause: str, spoken: list[str], framed: bool, verbs: Collection[str], nouns: Collection[str]
) -> Mood:
    first, second, *_ = [*spoken, ""]
    is_inflected = bool(re.search(r"\w{3}(?:ed|ing)$", first)) and not framed
    if stem(first) in verbs and not (is_inflected or second in _AUXILIARIES - {"if"}):
        return Mood.REFUSES if second in ("no", "nothing", "none") else Mood.ASKS
    if _REFUSAL.match(clause):
        return Mood.REFUSES
    if first in QUESTION_WORDS or first in LOOKUPS - {"get", "give", "tell"}:
        return Mood.QUESTIONS
    if not framed and (
        first in _AUXILIARIES or re.match(r"(?:do|have) (?:i|you|we|they)\b", clause)
    ):
        return Mood.QUESTIONS
    if re.match("tell (?:me|us)|know", clause):
        return Mood.QUESTIONS
    if first in _IMPERATIVES and second not in _AUXILIARIES:
        return Mood.ASKS
    if _NEGATION.search(clause):
        return Mood.DENIES
    if _COURTESY.match(clause):
        return Mood.REMARKS
    if framed:
        return Mood.ASKS if stems(clause) else Mood.REMARKS
    if _NEED.search(clause) and stems(clause) & {*verbs}:
        return Mood.ASKS
    may_be_verb = not (
        is_inflected or first in COMMON or stem(first) in nouns or first[0].isdigit()
    )
    has_object = second in (DETERMINERS | PRONOUNS | _PARTICLES) - {"i", "we", "you", "he", "she"}
    has_object = has_object or second[:1].isdigit() or second in PREPOSITIONS - {"of"}
    is_order = may_be_verb and (has_object or (second and stem(second) in nouns))
    return Mood.ASKS if is_order else Mood.REMARKS


def is_courtesy(text: str) -> bool:
    """Whether it is only a greeting, thanks or the like."""
    parts = _BREAK.split(_plain(text).strip())
    return bool(_COURTESY.search(text.lower())) and all(
        len(words(part)) <= 4 and "?" not in part and (_COURTESY.match(part) or not stems(part))
        for part in parts
    )


def names_a_time(text: str) -> bool:
    return bool(_TIME.search(text.lower()))


def agrees(text: str) -> bool:
    return bool(_AGREES.search(_plain(text)))


def asks_again(text: str) -> bool:
    return bool(_REPEATS.search(_plain(text)))


def points_away(clause: Clause) -> bool:
    """Whether it names a thing by its place among others, which words alone cannot resolve."""
    return bool(clause.terms & stems("first second third last former latter other"))


def means_each(text: str) -> bool:
    return bool(_EVERY.search(_plain(text)))
