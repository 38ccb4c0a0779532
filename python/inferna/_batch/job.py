"""What to ask for each row, and what to add to it."""

import asyncio
import difflib
from collections.abc import Awaitable, Callable, Collection, Mapping
from functools import lru_cache
from typing import Any

from .._arguments import CONSTRAINTS
from .._classify import Classifier
from .._rows import normal
from .._specs import TEXT
from .._template import Template
from ..errors import InvalidArgumentError
from ..llm import LLM
from ..response import Response

# The results that only some options give.
_EXTRAS = {
    "reasoning": {"reasoning"},
    "tool_calls": {"tools"},
    "logprobs": {"logprobs", "top_logprobs"},
    "probabilities": {"choices"},
}
_WHILE_CLASSIFYING = {"adapters", "max_tokens", "reproducible", "seed", "truncate"}


class Job:
    def __init__(self, template: Template, options: dict[str, Any]) -> None:
        self._template, self._options = template, options
        template.check("--prompt")
        self.needed = template.needed | ({"prompt"} if template.text is None else set())
        """The fields that a prompt is made of."""
        schema = options.get("response_format") or {}
        schema = schema.get("json_schema", schema)
        schema = schema.get("schema", schema)
        self._properties = list(schema.get("properties", ()))
        self._names: dict[str, str] = {}
        self._classifier: Classifier | None = None
        self._bias: list[float] | None = None

    def classify(self) -> None:
        """Takes `choices` as the labels to classify text by, if they are given."""
        if "choices" not in self._options or self._template.image:
            return
        off = {name for name in ("reasoning", "temperature") if not self._options.get(name)}
        if others := self._options.keys() - off - _WHILE_CLASSIFYING - {"choices"}:
            flag = min(others).replace("_", "-")
            raise InvalidArgumentError(f"--{flag}: cannot be used with --choice, which classifies")
        self._classifier = Classifier(self._options["choices"], self._template)

    async def calibrate(self, ask: Callable[..., Awaitable[Response]]) -> None:
        """Measures the classifier's bias, once."""
        if self._classifier and self._bias is None:
            options = self._options_of(self._classifier)
            asked = (ask(probe, **options) for probe in self._classifier.probes)
            self._bias = self._classifier.bias(await asyncio.gather(*asked))

    def _options_of(self, classifier: Classifier) -> dict[str, Any]:
        kept = self._options.keys() & _WHILE_CLASSIFYING
        return classifier.options | {name: self._options[name] for name in kept}

    def check_fields(self, present: Collection[str]) -> None:
        """Refuses a file in which no row could be run."""
        names = {normal(name) for name in present}
        if self._template.text is None and "messages" in names:
            names.add("prompt")
        missing = sorted(name for name in self.needed if normal(name) not in names)
        if present and missing:
            raise InvalidArgumentError(
                f"no row has a field named {missing[0]} (they have: {', '.join(present)[:200]}); "
                "--prompt names fields in braces"
            )

    def check_model(self, llm: LLM) -> None:
        """What this refuses is the command's fault, and not each row's."""
        if self._template.image and not llm.sees_pictures:
            raise InvalidArgumentError("--image: this model takes no pictures")
        llm("?", stream=True, **self._options).close()

    def name_results(self, taken: Collection[str], has_options: bool) -> list[str]:
        """The fields that are added to each row. None replaces one of the input's."""
        used = {normal(name) for name in taken}
        asked = {name for name, value in self._options.items() if value}
        if has_options and self._template.text is None:
            asked |= used
        extras = [key for key, options in _EXTRAS.items() if options & asked]
        results = [f".{name}" for name in self._properties] or ["reply"]
        for key in ["error", "tool_calls", "reasoning", "parsed", "reply", *results, *_EXTRAS]:
            name = key.removeprefix(".")
            while key not in self._names and normal(name) in used:
                name = f"reply_{name}"
            used.add(normal(self._names.setdefault(key, name)))
        return [self._names[key] for key in [*results, *extras, "error"]]

    def later_results(self) -> set[str]:
        """The results for which an output of version 1 has no column."""
        flagged = {"reasoning": "reasoning", "tool_calls": "tools"}
        return {self._names[key] for key in _EXTRAS if not self._options.get(flagged.get(key, ""))}

    async def answer(
        self, ask: Callable[..., Awaitable[Response]], fields: Mapping[str, Any], has_options: bool
    ) -> dict[str, Any]:
        """What to add to a row."""
        row: Any = fields
        options = self._options
        if self._template.text is None:
            by_name = {normal(name): value for name, value in fields.items()} | dict(fields)
            given = [by_name[key] for key in ("prompt", "messages") if by_name.get(key) is not None]
            if len(given) != 1:
                raise InvalidArgumentError("a row needs either prompt or messages")
            row = given[0]
            options = _with_options(options, fields) if has_options else options
        is_plain = options == self._options and not isinstance(row, list)
        if self._classifier and self._bias and is_plain:
            reply = await ask(self._classifier.prompt(row), **self._options_of(self._classifier))
            result = self._classifier.read(reply, self._bias)
            return self._named({"reply": result.label, "probabilities": result.probabilities})
        prompt = row if self._template.text is None else self._template.fill(fields)
        reply = await ask(self._template.around(prompt, fields), **options)
        return self._named(self._results(reply, options))

    def _results(self, reply: Response, options: Mapping[str, Any]) -> dict[str, Any]:
        found: dict[str, Any] = {}
        kind = options.get("response_format")
        if reply.tool_calls or kind is None or kind == {"type": "text"}:
            found["reply"] = reply.text
        elif kind is not self._options.get("response_format"):
            found |= {"reply": reply.text, "parsed": reply.parsed}
        elif self._properties and isinstance(reply.parsed, dict):
            found |= {f".{name}": reply.parsed.get(name) for name in self._properties}
        else:
            found["reply"] = reply.parsed
        if reply.reasoning:
            found["reasoning"] = reply.reasoning
        if reply.tool_calls or reply.logprobs is not None:
            fields = reply.to_dict()
            if reply.tool_calls:
                found["tool_calls"] = fields["tool_calls"]
            if reply.logprobs is not None:
                found["logprobs"] = fields["logprobs"]
        if reply.choices:
            found["probabilities"] = reply.choices
        return found

    def _named(self, found: dict[str, Any]) -> dict[str, Any]:
        return {self._names[key]: value for key, value in found.items()} | self.failure(None)

    def failure(self, reason: str | None) -> dict[str, Any]:
        return {self._names["error"]: reason}


@lru_cache(1024)
def _nearest(name: str) -> list[str]:
    return difflib.get_close_matches(name[:100], TEXT.names, 1, 0.9)


def _with_options(options: dict[str, Any], fields: Mapping[str, Any]) -> dict[str, Any]:
    """Other fields pass through, unless one is so like an option that it must be a slip."""
    own = TEXT.normalize({normal(k): v for k, v in fields.items() if normal(k) in TEXT.names})
    for name in map(normal, fields):
        if name not in TEXT.names and (near := _nearest(name)):
            raise InvalidArgumentError(f"{name}: no such option; did you mean {near[0]}?")
    if own.keys() & CONSTRAINTS:
        options = {name: value for name, value in options.items() if name not in CONSTRAINTS}
    return options | own
