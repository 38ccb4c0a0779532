"""Signs, in the words of a conversation, that a call was not asked for. No model is needed."""

import json
import re
from collections.abc import Iterator, Mapping, Sequence
from itertools import takewhile
from typing import Any, NamedTuple

from .._tools import Tool
from ..response import ToolCall
from . import _english
from ._english import Effect, Mood, stems, words
from ._history import calls_of
from ._model import Message
from ._pictures import media_of, text_of

# Parameters whose text a model is expected to write itself, and those that head such a text.
_COMPOSED = stems(
    "body text message content query reason note description comment summary code command "
    "expression prompt task question sql script"
)
_HEADINGS = stems("title subject name")
_LONGEST_NAME = 8
_ASKS = "Could you tell me the"
_MOMENT = re.compile(r"\d{4}-\d\d|\d:\d\d")


class Doubt(NamedTuple):
    reason: str
    reply: str = ""
    """What to tell the user, in place of a model that cannot be trusted to."""
    missing: Mapping[str, str] = {}
    """The arguments that seem to be made up, by name."""


_UNASKED = Doubt("the user did not ask for this")
_FORBIDDEN = Doubt("the user said not to do this", "Understood, I will not do that.")
_DONE = Doubt("this has already been done")


def _leaves(value: object) -> Iterator[str]:
    if isinstance(value, Mapping | list):
        for item in value.values() if isinstance(value, Mapping) else value:
            yield from _leaves(item)
    elif value is not None and not isinstance(value, bool):
        yield str(value)


def _terms(text: str) -> set[str]:
    return stems(text, every=True) | set(_english.numbers(text))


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
        self.call, self.effect, self.verbs = call, _english.effect(tool), _english.verbs(tool)
        own = stems(" ".join([tool.name, *call.arguments]))
        self.topic = own | stems(tool.description)
        composed = {key for key in call.arguments if stems(key) & _COMPOSED}
        self.values: list[_Value] = []
        for key, value in call.arguments.items():
            text, choices = " ".join(_leaves(value)), _choices(tool, key)
            is_free = not choices and (key in composed or (composed and stems(key) & _HEADINGS))
            is_required = key in (tool.parameters.get("required") or ())
            is_name = value == "" or 0 < len(words(text)) <= _LONGEST_NAME
            if is_required and not is_free and is_name:
                found = stems(text, every=True) if choices else stems(text) - own
                self.values.append(_Value(key, text, found, choices))
        self.named = set[str]().union(*(value.stems for value in self.values))


def _choices(tool: Tool, key: str) -> Sequence[Any]:
    fields = tool.parameters.get("properties")
    field = fields.get(key) if isinstance(fields, Mapping) else None
    listed = field.get("enum") if isinstance(field, Mapping) else None
    return listed if isinstance(listed, list) else ()


class Conversation:
    """What has been said up to a call. `turns` includes the task and the results since."""

    def __init__(self, instructions: str, turns: Sequence[Message]) -> None:
        at = max(at for at, message in enumerate(turns) if message["role"] == "user")
        self.instructions, self.earlier = instructions, turns[:at]
        self.task = text_of(turns[at]["content"])
        self.worked = list(_worked(turns[at:]))
        last = text_of(turns[at - 1]["content"]) if at else ""
        # What the task is the answer to, if the last reply asked something.
        self._question = last if "?" in last else ""
        said = [text_of(each["content"]) for each in turns[: at + 1] if each["role"] != "tool"]
        self._said = "\n".join([instructions, *said])
        self._known = _terms(self._said)
        for call, result in _worked(turns):
            # A lookup of something made up may echo it.
            self._known |= _terms(result) - _terms(json.dumps(call.arguments, ensure_ascii=False))
        for call, _ in _worked(self.earlier):
            self._known |= _terms(" ".join(_leaves(call.arguments)))
        self._has_media = any(media_of(message["content"]) for message in turns)

    def doubt(self, tool: Tool, call: ToolCall) -> Doubt | None:
        subject = _Subject(tool, call)
        missing = [value for value in subject.values if not self._has(subject, value)]
        made_up = {" ".join(words(value.key)): value.text for value in missing}
        is_unrelated = missing and missing == subject.values
        is_unrelated = is_unrelated and not subject.topic & stems(self.task + " " + self._question)
        if subject.effect is Effect.LOOKS_UP:
            is_idle = is_unrelated or (_english.is_courtesy(self.task) and not self._question)
            is_expected = self.worked or subject.topic & stems(self.instructions)
            return _UNASKED._replace(missing=made_up) if is_idle and not is_expected else None
        if (unasked := self._unasked(subject)) or not missing:
            return unasked
        wanted = " and the ".join(value.label for value in missing)
        reply = "" if is_unrelated else f"{_ASKS} {wanted}?"
        return Doubt(f"the user has not given the {wanted}", reply, made_up)

    def _has(self, subject: _Subject, value: _Value) -> bool:
        """Whether it may come from the conversation."""
        # "10 litres" does not name the bed that they are for.
        others = {each.text for each in subject.values if each.key != value.key} - {value.text}
        if (value.stems - others) & self._known or self._has_media:
            return True
        # What has been asked for once is not asked for again, in whatever words it came.
        if _ASKS in self._question and value.label in self._question:
            return True
        if value.choices:
            return len(value.choices) == 1 or _english.means_each(self.task)
        if _MOMENT.search(value.text):
            return _english.names_a_time(self._said)
        # Some scripts put no spaces between words.
        return not value.text.isascii() and value.text in self._said

    def _unasked(self, subject: _Subject) -> Doubt | None:
        verbs, named = subject.verbs, subject.named
        clauses: dict[Mood, list[set[str]]] = {mood: [] for mood in Mood}
        for mood, text in _english.clauses(self.task, verbs, (subject.topic | named) - verbs):
            terms = _terms(text)
            clauses[Mood.REFUSES if mood is Mood.DENIES and terms & verbs else mood].append(terms)
        refused = set[str]().union(*clauses.pop(Mood.REFUSES))
        allowed = set[str]().union(*(terms for each in clauses.values() for terms in each))
        asking, questions = clauses[Mood.ASKS], clauses[Mood.QUESTIONS]
        if refused & verbs and not any(terms & verbs for terms in asking):
            return _FORBIDDEN
        if named & refused - allowed:
            return _FORBIDDEN
        if subject.effect is not Effect.ACTS:
            return None
        is_named = not subject.values or bool((named | verbs) & allowed)
        if self._repeats(subject.call, is_named):
            return _DONE
        is_positive = not (refused or clauses[Mood.DENIES] or questions)
        if self._question and is_positive and (_english.agrees(self.task) or named & allowed):
            return None
        if not asking:
            # A tool that runs code may serve any question, but one about the action is no order.
            is_served = questions and not subject.values and not verbs & allowed
            is_standing = (
                is_named and verbs & stems(self.instructions) and not (refused or questions)
            )
            return None if is_served or is_standing else _UNASKED
        is_stale = self.earlier and not (is_named or subject.topic & allowed or self.worked)
        is_followed = self._question or _english.refers_back(self.task)
        return _UNASKED if is_stale and not is_followed else None

    def _repeats(self, call: ToolCall, is_named: bool) -> bool:
        """Whether it was just made, or was made for an earlier task and is not named again."""
        made = [each for each, _ in self.worked[::-1]]
        recent = list(takewhile(lambda each: each.name == call.name, made))
        earlier = [] if is_named else [each for each, _ in _worked(self.earlier)]
        is_same = any(
            (each.name, each.arguments) == (call.name, call.arguments) for each in recent + earlier
        )
        return is_same and not _english.asks_again(self.task)
