"""Zero-shot classification, calibrated against the model's bias toward each label.

A small model follows a list of tagged texts far better than an instruction, and is swayed by a list
of the labels, so the prompt has the first and not the second. The bias is the mean log-probability
of each label after a fixed set of probes, so no row has a say in another's result.
"""

import math
import re
import statistics
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias, TypedDict

from ._arguments import expect
from ._frames import rows_of
from ._template import Template
from .errors import InvalidArgumentError
from .response import Response

Labels: TypeAlias = Iterable[str] | Mapping[str, str | None]

_MAX_LABELS = 256
_TAGGED = (
    ("She scored twice in the last ten minutes.", "sport"),
    ("Dear Sir, I write to acknowledge receipt of your letter.", "formal"),
    ("The room was spotless and the staff could not have been kinder.", "satisfied"),
    ("My card was charged twice for the same order.", "billing"),
    ("Get out of my way, you fool.", "rude"),
    ("Could you send me the figures by Friday?", "request"),
)
_ANSWERED = (
    ("Is this about sport?\nShe scored twice in the last ten minutes.", "yes"),
    ("Dear Sir, I write to acknowledge receipt of your letter.\nWhat is the tone?", "formal"),
    ("Message: Get out of my way, you fool.\nIs it polite?", "no"),
    ("Which team should handle this?\nMy card was charged twice.", "billing"),
)
_PROBES = (
    "The meeting was moved to Thursday afternoon.",
    "I loved it, and would gladly go again.",
    "It broke after two days and nobody replied.",
    "Prices rose by three percent over the year.",
    "How do I get to the station from here?",
    "She opened the door and looked out at the rain.",
    "Water boils at a lower temperature on a mountain.",
    "ok see you later",
    "The council voted against the plan on Monday.",
    "Add the flour and stir until smooth.",
    "Not bad, but a little slow in places.",
    "Error 404: the page was not found.",
)


@dataclass(frozen=True)
class Classification:
    """The label of one text."""

    label: str
    """The likeliest."""
    probabilities: dict[str, float]
    """That of each label, in the order given. They total 1."""


class ClassifyOptions(TypedDict, total=False):
    """Keyword arguments that say how to classify."""

    examples: Mapping[str, Iterable[Any]] | None
    """Texts, or rows, that have each label."""
    template: str | None
    """What to classify, with a row's fields in braces. It may ask a question."""
    system: str | None
    """What the model reads first."""
    progress: bool
    """Whether to show how far it has come, in a terminal or a notebook. By default it does."""
    truncate: bool | None
    """Cuts the middle out of a text that is too long, where the default is to refuse it."""
    reproducible: bool | None
    """Runs each label alone, so that not even rounding depends on other rows. It is far slower."""
    adapters: Mapping[str, float] | Sequence[str] | str | None
    """The loaded LoRA adapters to apply."""


def _described(labels: Any) -> dict[str, str | None]:
    names = list(labels if isinstance(labels, Mapping) else rows_of("labels", labels))
    names = [str.__str__(expect("labels", name, str)) for name in names]
    if not 1 <= len(names) == len(set(names)) <= _MAX_LABELS or not all(map(str.strip, names)):
        raise InvalidArgumentError(f"labels: takes 1 to {_MAX_LABELS} different words or phrases")
    given = labels.values() if isinstance(labels, Mapping) else [None] * len(names)
    meanings = (text if text is None else expect("labels", text, str).strip() for text in given)
    return dict(zip(names, meanings, strict=True))


def _words(labels: dict[str, str | None]) -> list[str]:
    """What the model is to write for each. It makes nothing of codes such as `B` or `class 2`."""
    are_numbered = len({re.sub(r"\d", "", name) for name in labels}) < len(labels)
    are_letters = all(len(name) == 1 and name.isascii() for name in labels)
    meanings = [meaning for meaning in labels.values() if meaning]
    if (are_numbered or are_letters) and len(set(meanings)) == len(labels):
        return meanings
    spaced = [name.replace("_", " ").strip() for name in labels]
    return spaced if all(spaced) and len(set(spaced)) == len(labels) else list(labels)


def _logs(reply: Response) -> list[float]:
    return [math.log(max(share, 1e-300)) for share in (reply.choices or {}).values()]


class Classifier:
    """Writes the prompts for a set of labels, and reads the replies."""

    def __init__(self, labels: Labels, template: Template, examples: object = None) -> None:
        described = _described(labels)
        self.labels = list(described)
        self._template = template
        words = dict(zip(described, _words(described), strict=True))
        self.options: dict[str, Any] = {
            "choices": [f" {word}" for word in words.values()],
            "raw": True,
            "parse_special": False,
            # The model's own defaults for these would only be in the way.
            "max_tokens": -1,
            "stop_sequences": [],
            "temperature": 0,
            "tools": [],
        }
        answers = {"yes", "no"} <= {word.lower() for word in words.values()}
        self._form = "{}\nAnswer:" if answers else "Text: {}\nTag:"

        given = self._examples(examples)
        shots = [] if all(given.values()) else list(_ANSWERED if answers else _TAGGED)
        shots += [
            (self._filled(meaning), words[label])
            for label, meaning in described.items()
            if meaning and meaning != words[label]
        ]
        # The labels take turns, since a model favours the last that it has seen.
        for turn in range(max(map(len, given.values()))):
            shots += [(text, words[name]) for name in given for text in given[name][turn:][:1]]
        start = [f"{self._form.format(text)} {word}" for text, word in shots]
        self._start = "".join(f"{part}\n\n" for part in [template.system, *start] if part)

        probes = [*_PROBES, *(() if answers else words.values())]
        self.probes = tuple(self._start + self._form.format(self._filled(p)) for p in probes)

    def _examples(self, examples: object) -> dict[str, list[str]]:
        if not isinstance(examples, Mapping | None):
            raise InvalidArgumentError("examples: must be a dict of each label's texts")
        found: dict[str, list[str]] = {label: [] for label in self.labels}
        for label, rows in (examples or {}).items():
            if label not in found:
                raise InvalidArgumentError(f"examples: {label!r} is not one of the labels")
            listed = [rows] if isinstance(rows, str) else rows
            for at, row in enumerate(rows_of("examples", listed, self._template.needed)):
                try:
                    found[label].append(self._text(row))
                except InvalidArgumentError as error:
                    raise InvalidArgumentError(f"examples[{label!r}][{at}]: {error}") from None
        return found

    def _filled(self, text: str) -> str:
        return self._text(dict.fromkeys(self._template.fields, text) or text)

    def _text(self, row: object) -> str:
        if self._template.text is not None:
            return self._template.fill(self._template.fields_of(row)).strip()
        if not isinstance(row, str):
            kind = "missing" if row is None or row != row else f"{type(row).__name__}, not text"
            raise InvalidArgumentError(f"is {kind}")
        if not row.strip():
            raise InvalidArgumentError("is empty")
        return row.strip()

    def prompt(self, row: object) -> str:
        return self._start + self._form.format(self._text(row))

    def bias(self, replies: Sequence[Response]) -> list[float]:
        """From the replies to `probes`. The labels' own words weigh as much as the other probes."""
        logs = [_logs(reply) for reply in replies]
        groups = [group for group in (logs[: len(_PROBES)], logs[len(_PROBES) :]) if group]
        return [
            statistics.fmean(statistics.fmean(row[at] for row in group) for group in groups)
            for at in range(len(self.labels))
        ]

    def read(self, reply: Response, bias: Sequence[float]) -> Classification:
        scores = [score - usual for score, usual in zip(_logs(reply), bias, strict=True)]
        best = max(scores)
        weights = [math.exp(score - best) for score in scores]
        total = sum(weights)
        shares = {label: weight / total for label, weight in zip(self.labels, weights, strict=True)}
        return Classification(self.labels[scores.index(best)], shares)
