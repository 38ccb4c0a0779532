"""Signs, in the words of a conversation, that a call was not asked for. No model is needed."""

import re
from collections.abc import Iterable, Iterator, Mapping, Sequence
from itertools import takewhile
from typing import Any, NamedTuple

from .._tools import Tool
from ..response import ToolCall
from . import _english
from ._effects import Effect, effect, verbs
from ._english import Clause, Mood
from ._history import calls_of
from ._model import Message
from ._pictures import media_of, text_of
from ._words import COMMON, DETERMINERS, spelled_numbers, stems, terms, words

# Parameters whose text a model is expected to write itself, and those that head such a text.
_PROGRAMS = stems("query code command expression prompt question sql script")
_COMPOSED = _PROGRAMS | stems("body text message content reason note description comment summary")
_HEADINGS = stems("title subject name")
# Verbs that may stand for any other.
_GENERAL = stems("set make move put change turn send")
_LONGEST_NAME = 8
_ASKS = "Could you tell me the"
_DESCRIBES = re.compile("(?:this|that|my|our|his|her|their|your) [a-z]")
_MOMENT = re.compile(r"\d{4}-\d\d|\d:\d\d")


class Doubt(NamedTuple):
    reason: str
    reply: str = ""
    """What to tell the user, in place of a model that cannot be trusted to."""
    missing: Mapping[str, str] = {}
    """The arguments that seem to be made up, by name."""
    says_all: bool = False
    """Whether `reply` is a whole answer."""


_UNASKED = Doubt("the user did not ask for this")
_FORBIDDEN = Doubt("the user said not to do this", "Understood, I will not do that.", says_all=True)
_DONE = Doubt("this has already been done")


def _leaves(value: object) -> Iterator[str]:
    if isinstance(value, Mapping | list):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _leaves(item)
    elif value is not None and not isinstance(value, bool):
        yield str(value)


def _terms(text: str) -> set[str]:
    return terms(text) | {*spelled_numbers(text)}


def _worked(turns: Sequence[Message]) -> Iterator[tuple[ToolCall, str]]:
    calls: dict[object, ToolCall] = {}
    for message in turns:
        calls |= {call.id: call for call in calls_of(message)}
        text = text_of(message["content"])
        if (call := calls.get(message.get("tool_call_id"))) and not text.startswith("Error: "):
            yield call, text


class _Value(NamedTuple):
    """A required argument that names something."""

    key: str
    text: str
    stems: set[str]
    choices: Sequence[Any]

    @property
    def label(self) -> str:
        is_short = 0 < len(self.choices) <= _LONGEST_NAME
        listed = f" ({', '.join(map(str, self.choices))})" if is_short else ""
        return " ".join(words(self.key)) + listed


class _Subject:
    """The stems of a call."""

    def __init__(self, tool: Tool, call: ToolCall) -> None:
        self.call, self.effect, self.verbs = call, effect(tool), verbs(tool)
        own = stems(" ".join([tool.name, *call.arguments]))
        self.topic = own | stems(tool.description)
        composed = {key for key in call.arguments if stems(key) & _COMPOSED}
        self.runs_programs = bool(stems(" ".join(call.arguments)) & _PROGRAMS)
        required = tool.parameters.get("required")
        self.values: list[_Value] = []
        for key, value in call.arguments.items():
            text, choices = " ".join(_leaves(value)), _choices(tool, key)
            is_free = not choices and (key in composed or (composed and stems(key) & _HEADINGS))
            is_required = isinstance(required, list | tuple) and key in required
            is_name = value == "" or 0 < len(words(text)) <= _LONGEST_NAME
            if is_required and not is_free and is_name:
                # "That file" names no file.
                is_vague = text.partition(" ")[0] in DETERMINERS
                found = terms(text) if choices else stems(text) - (self.topic if is_vague else own)
                self.values.append(_Value(key, text, found, choices))
        self.named = set[str]().union(*(value.stems for value in self.values))
        self.nouns = (self.topic | stems(" ".join(_leaves(call.arguments)))) - self.verbs


def _choices(tool: Tool, key: str) -> Sequence[Any]:
    fields = tool.parameters.get("properties")
    field = fields.get(key) if isinstance(fields, Mapping) else None
    listed = field.get("enum") if isinstance(field, Mapping) else None
    return listed if isinstance(listed, list) else ()


def _question(missing: Sequence[_Value]) -> Doubt:
    wanted = " and the ".join(value.label for value in missing)
    made_up = {" ".join(words(value.key)): value.text for value in missing}
    return Doubt(f"the user has not given the {wanted}", f"{_ASKS} {wanted}?", made_up, True)


def _offer(subject: _Subject) -> str:
    """The doubt may be wrong, and then a yes is all that it takes."""
    values = ", ".join(value.text for value in subject.values)
    name, rest = " ".join(words(subject.call.name)), values and f", with {values}"
    return f'I have not used "{name}". Do you want me to{rest}?'


def _of(clauses: Iterable[Clause], *moods: Mood) -> list[Clause]:
    return [clause for clause in clauses if clause.mood in moods]


def _union(clauses: Iterable[Clause]) -> set[str]:
    return set[str]().union(*(clause.terms for clause in clauses))


def _is_forbidden(subject: _Subject, clauses: Sequence[Clause]) -> bool:
    denials = [each for each in _of(clauses, Mood.DENIES) if each.terms & subject.verbs]
    refusals = _of(clauses, Mood.REFUSES) + denials
    refused, asked = _union(refusals), _union(_of(clauses, Mood.ASKS))
    if refused & subject.verbs and not asked & subject.verbs:
        return True
    allowed = _union(each for each in clauses if each not in refusals)
    # In "stop the hall light from being on, switch it off", the request names nothing itself.
    is_pointed_at = asked & subject.verbs and "it" in asked and not refused & subject.verbs
    return bool(subject.named & refused - allowed) and not is_pointed_at


def _is_for_another(subject: _Subject, clauses: Sequence[Clause], tools: Iterable[Tool]) -> bool:
    """Whether what the message asks for is another tool's work, or names another thing."""
    requests = _of(clauses, Mood.ASKS)
    asked = _union(requests)
    if requests and subject.values and not subject.verbs & asked:
        theirs = set[str]().union(*(verbs(each) for each in tools if effect(each) is Effect.ACTS))
        if {each.head for each in requests} <= theirs - subject.verbs - _GENERAL:
            return not subject.topic & asked
    passed_over = subject.named & _union(clauses) - asked
    if passed_over and any(map(_english.points_away, _of(clauses, Mood.REFUSES))):
        return True
    return any(map(str.isdigit, passed_over)) and any(map(str.isdigit, asked - subject.nouns))


class Conversation:
    """What has been said up to a call. `turns` includes the task and the results since."""

    def __init__(
        self, instructions: str, turns: Sequence[Message], tools: Mapping[str, Tool]
    ) -> None:
        at = max(at for at, message in enumerate(turns) if message["role"] == "user")
        self.instructions, self.earlier = instructions, turns[:at]
        self.task = text_of(turns[at]["content"])
        self.worked, self._worked_earlier = list(_worked(turns[at:])), list(_worked(self.earlier))
        results = self._worked_earlier + self.worked
        last = text_of(turns[at - 1]["content"]) if at else ""
        # What the task is the answer to, if the last reply asked something.
        self._question = last if "?" in last else ""
        said = [text_of(each["content"]) for each in turns[:at] if each["role"] != "tool"]
        self._said = "\n".join([instructions, *said, self.task])
        self._seen = "\n".join([self._said, *(result for _, result in results)])
        self._known = _terms("\n".join([instructions, *said]))
        self._has_media = any(media_of(message["content"]) for message in turns)
        self._tools = tools
        for call, _ in self._worked_earlier:
            self._known |= _terms(" ".join(_leaves(call.arguments)))
        self.found: list[tuple[ToolCall, str]] = []
        """This task's results, but for those of lookups of something made up."""
        for call, result in results:
            subject = _Subject(tools[call.name], call) if call.name in tools else None
            if not (subject and subject.effect is Effect.LOOKS_UP and self._missing(subject)):
                self._known |= _terms(result)
                if (call, result) in self.worked:
                    self.found.append((call, result))

    def _missing(self, subject: _Subject, spelled: set[str] | None = None) -> list[_Value]:
        """`spelled` is the task's terms, if not all of its spelled numbers count."""
        known = self._known | (_terms(self.task) if spelled is None else terms(self.task) | spelled)
        return [value for value in subject.values if not self._has(subject, value, known)]

    def doubt(self, call: ToolCall) -> Doubt | None:
        tool, tools = self._tools[call.name], self._tools.values()
        subject = _Subject(tool, call)
        # A short message may have no telling word but the tool's own.
        has_its_words = subject.topic & stems(self.task) and COMMON & {*words(tool.description)}
        is_english = bool(has_its_words) or _english.is_english(self.task)
        clauses = _english.clauses(self.task, subject.verbs, subject.nouns, foreign=not is_english)
        missing = self._missing(subject, _union(clauses))
        is_unrelated = missing and missing == subject.values
        is_unrelated = is_unrelated and not subject.topic & stems(f"{self.task} {self._question}")
        is_idle = is_unrelated and is_english and not _of(clauses, Mood.ASKS)
        is_idle = is_idle or (_english.is_courtesy(self.task) and not self._question)
        if is_idle and not (self.worked or subject.topic & stems(self.instructions)):
            return _UNASKED._replace(missing=_question(missing).missing)
        if subject.effect is Effect.LOOKS_UP:
            return None
        said = (subject.named | subject.verbs) & _union(clauses)
        declines = self._question and clauses and clauses[0].mood is Mood.REFUSES and not said
        if declines or _is_forbidden(subject, clauses):
            return _FORBIDDEN
        if subject.effect is Effect.ACTS:
            if self._repeats(call, bool(said)):
                return _DONE
            if not self._is_asked(subject, clauses) or _is_for_another(subject, clauses, tools):
                is_near = said and not missing and not _of(clauses, Mood.QUESTIONS)
                return _UNASKED._replace(reply=_offer(subject)) if is_near else _UNASKED
        if not missing:
            return None
        return _question(missing)

    def guess(self, call: ToolCall) -> Doubt | None:
        """Why a lookup may have failed. One that might work is tried, since that does no harm."""
        subject = _Subject(self._tools[call.name], call)
        missing = self._missing(subject)
        is_guess = missing and subject.effect is Effect.LOOKS_UP and not self.worked
        return _question(missing) if is_guess and subject.topic & stems(self.task) else None

    def _has(self, subject: _Subject, value: _Value, known: set[str]) -> bool:
        """Whether it may come from the conversation."""
        # What has been asked for once is not asked for again, in whatever words it came.
        if self._has_media or (_ASKS in self._question and value.label in self._question):
            return True
        # A name such as "My Cousin Rachel" is one only if it was written so.
        written = value.text if value.text in self._seen else value.text.lower()
        if _DESCRIBES.match(written) and not _english.names_a_time(written.split()[-1]):
            return False
        # "10 litres" does not name the bed that they are for.
        own = value.stems - ({each.text for each in subject.values} - {value.text})
        share = len(own & known) / max(len(own), 1)
        if share >= (1 if "@" in value.text else 0.5):
            return True
        if value.choices:
            starts = (word for word in words(self.task) if len(word) > 3)
            is_short_for = value.text.lower().startswith(tuple(starts))
            is_other = bool(self.earlier) and "other" in words(self.task)
            is_any = len(value.choices) == 1 or _english.means_each(self.task)
            return is_any or is_short_for or is_other
        if _MOMENT.search(value.text):
            return _english.names_a_time(self._said)
        # Some scripts put no spaces between words.
        return not value.text.isascii() and value.text in self._said

    def _is_asked(self, subject: _Subject, clauses: Sequence[Clause]) -> bool:
        if _of(clauses, Mood.ASKS):
            return True
        if _of(clauses, Mood.REFUSES, Mood.DENIES):
            return False
        said = _union(clauses)
        if _of(clauses, Mood.QUESTIONS):
            # A tool that runs code may serve any question, but one about the action is no order.
            return subject.runs_programs and not subject.verbs & said
        if self._question:
            is_ours = _ASKS in self._question and not _english.is_courtesy(self.task)
            return is_ours or _english.agrees(self.task) or bool(subject.named & said)
        orders = _of(_english.clauses(self.instructions, subject.verbs, ()), Mood.ASKS)
        is_standing = any(order.head in subject.verbs for order in orders)
        return is_standing and not _english.is_courtesy(self.task)

    def _repeats(self, call: ToolCall, is_named: bool) -> bool:
        """Whether it was just made, or was made for an earlier task and is not named again."""
        made = [each for each, _ in self.worked[::-1]]
        recent = list(takewhile(lambda each: each.name == call.name, made))
        earlier = [] if is_named else [each for each, _ in self._worked_earlier]
        is_same = any(
            (each.name, each.arguments) == (call.name, call.arguments) for each in recent + earlier
        )
        return is_same and not _english.asks_again(self.task)
