"""What English wording shows: whether a clause asks for something, and whether a tool acts.

It finds nothing in other languages, so there every clause asks and every tool may act.
"""

import enum
import re
from collections.abc import Collection, Iterator

from .._tools import Tool


def _any_of(listed: str) -> str:
    return "(?:" + "|".join(entry.replace("_", " ") for entry in listed.split()) + r")\b"


_ARTICLES = "the a an this that these those my our your his her their its some any all every one"
_PRONOUNS = "i we you he she it they there me us them him"
_COMMON = {*_ARTICLES.split(), *_PRONOUNS.split()} | set(
    "of to for in on at by with from and or is are be as if dr mr mrs ms s com".split()  # noqa: SIM905
)
_LOOKUP = _any_of(
    "get list read search find look lookup fetch show view query retrieve describe count tell give "
    "calc calculate compute evaluate convert multiply divide subtract sum translate summarize "
    "estimate compare inspect is has"
)
_ACTION = _any_of(
    "add apply approve archive assign book buy cancel change charge clear close commit create "
    "delete deploy disable drop edit email enable insert install issue kill lock make merge move "
    "notify open pay place post publish push put refund remove rename reserve reset restart return "
    "revoke save schedule sell send set start stop submit switch toggle transfer turn unlock "
    "update upload write"
)
_QUESTION_WORD = _any_of("what which who whom whose when where why how whether")
_FILLER = _any_of("and but so then just now also please oh well actually hmm sorry ok okay alright")
_CONTRAST = _any_of("without rather_than instead_of except unless and_not and_leave and_keep")
_BREAK = re.compile(rf"(?<=[.!?;:,])\s+|\n|\s[-–—]+\s|\s(?=but\b|{_CONTRAST}|and (?:do not|never))")  # noqa: RUF001
_QUOTED = re.compile(r'"[^"\n]*"|“[^”\n]*”|```.*?```', re.DOTALL)
_REFUSAL = re.compile(
    _any_of(
        "do_not never not no nope nah without rather_than instead_of except avoid stop skip forget "
        "ignore hold_off hold_on wait refrain leave keep under_no on_no nothing none nevermind"
    )
)
_STILL_ASKS = re.compile(r"(?:do not|never) (?:forget|hesitate|fail)\b")
_NEGATION = re.compile(r"\b" + _any_of("not never no nothing nobody none against changed_my_mind"))
_WISH = re.compile(
    r"\b"
    + _any_of(
        "wants? needs? would_like would_love would_prefer wish please must should has_to have_to "
        "can_be can_go you_can you_may will_take time_to ready_to"
    )
)
_POLITE = re.compile(
    r"(?:can|could|would|will|may) (?:you|u|we|i)\b|how about\b|why (?:do )?not\b|do you mind\b"
)
_QUESTION = re.compile(
    _QUESTION_WORD
    + "|"
    + _any_of("is are was were does did has should shall can could would will")
    + r"|(?:do|have) (?:i|you|we|they)\b|(?:explain|if)\b"
)
_COURTESY = re.compile(
    _any_of(
        "hi hello hey thanks thank cheers bye goodbye good great nice perfect lovely cool awesome "
        "excellent wonderful brilliant interesting wow see_you sounds got_it never_mind"
    )
)
_AGREES = re.compile(r"\b" + _any_of("yes yeah yep sure ok okay go_ahead sounds_good that_works"))
_REFERS = re.compile(r"\b" + _any_of("it them him her again same too also as_well"))
_REPEATS = re.compile(r"\b" + _any_of("again twice times another repeat more"))
_EVERY = re.compile(r"\b" + _any_of("both all every each everything everywhere other"))
_TIME = re.compile(
    r"\d ?[ap]\.?m\b|\b"
    + _any_of(
        r"now today tonight tomorrow yesterday noon midnight o'clock past hours? minutes? days? "
        r"weeks? weekend months? (?:mon|tues|wednes|thurs|fri|satur|sun)day"
    )
)

_UNITS = (
    "zero one two three four five six seven eight nine ten eleven twelve thirteen fourteen fifteen "
    "sixteen seventeen eighteen nineteen"
)
_TENS = "twenty thirty forty fifty sixty seventy eighty ninety hundred"
_NUMBERS = {word: n for n, word in enumerate(_UNITS.split())} | {
    word: 10 * n for n, word in enumerate(_TENS.split(), 2)
}
# "The blue one" counts nothing.
_NOT_A_NUMBER = re.compile(r"\b(?:th(?:e|is|at)|which|my)(?: \w+)? one\b|\bone of\b")


class Mood(enum.Enum):
    ASKS = enum.auto()
    REFUSES = enum.auto()
    DENIES = enum.auto()
    """A statement with a negation, which may be a refusal or a complaint."""
    QUESTIONS = enum.auto()
    REMARKS = enum.auto()


class Effect(enum.Enum):
    LOOKS_UP = enum.auto()
    UNKNOWN = enum.auto()
    ACTS = enum.auto()


def _plain(text: str) -> str:
    text = text.lower().replace("’", "'")  # noqa: RUF001
    text = re.sub(r"n't\b|(?<=\bdo)nt\b|(?<=\bcan)not\b", " not", text)
    return text.replace("'d like", " would like").replace("'d love", " would love")


def words(text: str) -> list[str]:
    """With numbers apart from letters, and the parts of an identifier apart from each other."""
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", text)
    return re.findall(r"\d+(?:\.\d+)?|[^\W\d_]+", spaced.casefold())


def stem(word: str) -> str:
    if word[0].isdigit():
        return format(float(word), ".17g") if len(word) < 16 else word
    return (
        re.sub(r"(?<=\w{3})(?:ations?|ing|ed|es|e|s|able)$", "", word)[:6].rstrip("lp")[:6] or word
    )


def stems(text: str, every: bool = False) -> set[str]:
    """Those of its words that tell one thing from another, or of `every` word."""
    return {stem(word) for word in words(text) if every or word not in _COMMON}


def numbers(text: str) -> Iterator[str]:
    """Those that it spells out, or writes with separators."""
    tens = 0
    for word in words(_NOT_A_NUMBER.sub("", text.lower())):
        value = _NUMBERS.get(word)
        if value is not None:
            yield from map(str, {value, value + tens})
        tens = value if value and value >= 20 else 0
    for written in re.findall(r"\d+(?:,\d+)+(?:\.\d+)?", text):
        yield stem(written.replace(",", ""))
        if written.count(",") == 1 and "." not in written:
            yield stem(written.replace(",", "."))


def effect(tool: Tool) -> Effect:
    if tool.read_only is not None:
        return Effect.LOOKS_UP if tool.read_only else Effect.ACTS
    name = " ".join(words(tool.name))
    first, second, *_ = [*words(tool.description), "", ""]
    verb = first.removesuffix("s")
    if re.search(r"\b(?:two )?numbers\b", tool.description) and tool._gives in (int, float):
        return Effect.LOOKS_UP
    is_noun = first in _ARTICLES.split() and second not in ("tool", "function")
    if is_noun or re.match(_QUESTION_WORD, first) or second == "s":
        return Effect.LOOKS_UP
    if re.match(_ACTION, name):
        return Effect.ACTS
    if re.match(_LOOKUP, name) or re.match(_LOOKUP, verb) or verb in ("return", "check"):
        return Effect.UNKNOWN if re.search(rf"\b(?:and|or) {_ACTION}", name) else Effect.LOOKS_UP
    takes_object = second in _ARTICLES.split()
    return Effect.ACTS if takes_object or re.match(_ACTION, verb) else Effect.UNKNOWN


def verbs(tool: Tool) -> set[str]:
    """The stems of the first words of its name and description, and of known verbs in its name."""
    name = words(tool.name)
    found = [*name[:1], *words(tool.description)[:1], *(w for w in name if re.match(_ACTION, w))]
    return {stem(word) for word in found if word not in _COMMON}


def clauses(text: str, verbs: Collection[str], nouns: Collection[str]) -> list[tuple[Mood, str]]:
    """`verbs` and `nouns` are the stems of a call's. What is in quotes has no mood of its own."""
    unquoted = _QUOTED.sub(lambda found: " ".join(words(found[0])).join("<>"), text)
    found = []
    for part in _BREAK.split(_plain(unquoted)):
        clause = re.sub(rf"^(?:\W*{_FILLER})*\W*", "", part)
        if spoken := words(clause):
            bare = re.sub("<[^>]*>", "", clause)
            asks = stem(spoken[0]) in verbs or "please" in part.removesuffix(clause)
            found.append((_mood(bare, spoken, asks, verbs, nouns), clause))
    return found


def _mood(
    clause: str, spoken: list[str], asks: bool, verbs: Collection[str], nouns: Collection[str]
) -> Mood:
    if _STILL_ASKS.match(clause) or stem(spoken[0]) in verbs:
        return Mood.REFUSES if re.match(r"\w+ (?:no|nothing|none)\b", clause) else Mood.ASKS
    if _REFUSAL.match(clause):
        return Mood.REFUSES
    if polite := _POLITE.match(clause):
        rest = re.sub(rf"^(?:\W*{_FILLER})*\W*", "", clause[polite.end() :])
        refuses = _REFUSAL.match(rest) and stem(words(rest)[0]) not in verbs
        return Mood.REFUSES if refuses else Mood.ASKS
    if _QUESTION.match(clause):
        return Mood.QUESTIONS
    if _COURTESY.match(clause):
        return Mood.REMARKS
    starts_with_subject = spoken[0] in _COMMON or stem(spoken[0]) in nouns
    if starts_with_subject and _NEGATION.search(clause):
        return Mood.DENIES
    says_more = stems(_REFERS.sub("", clause)) - set(nouns)
    is_remark = starts_with_subject and says_more and not (asks or _WISH.search(clause))
    return Mood.REMARKS if is_remark else Mood.ASKS


def is_courtesy(text: str) -> bool:
    """Whether it is only a greeting, thanks or the like."""
    found = [clause for _, clause in clauses(text, (), ())]
    is_short = all(len(words(clause)) <= 4 and "?" not in clause for clause in found)
    is_empty = (_COURTESY.match(clause) or not stems(clause) for clause in found)
    return is_short and all(is_empty) and any(map(_COURTESY.match, found))


def names_a_time(text: str) -> bool:
    return bool(_TIME.search(text.lower()))


def agrees(text: str) -> bool:
    return bool(_AGREES.search(_plain(text)))


def refers_back(text: str) -> bool:
    return bool(_REFERS.search(_plain(text)))


def asks_again(text: str) -> bool:
    return bool(_REPEATS.search(_plain(text)))


def means_each(text: str) -> bool:
    return bool(_EVERY.search(_plain(text)))
