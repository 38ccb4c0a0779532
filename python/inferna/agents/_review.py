"""Asks the model whether a doubtful call is right, if it has shown that it can tell.

SmolLM2-360M guesses, and granite-4.0-350m is sure of arguments that it has made up. So each kind of
question is first tried on cases whose answers are known.
"""

import json
from collections.abc import Sequence
from contextlib import suppress
from typing import Any, NamedTuple
from weakref import WeakKeyDictionary

from .._tools import Tool
from ..errors import ContextOverflowError
from ..response import ToolCall
from ._asking import Asker
from ._doubts import Conversation, Doubt
from ._model import Message
from ._pictures import text_of

_LONGEST_QUOTE = 400
_CONSTRAINED: dict[str, Any] = {"choices": ["no", "yes"], "temperature": 0}


class _Question(NamedTuple):
    """A case is the fields of `form`, and then whether the answer is yes."""

    instructions: str
    form: str
    shown: Sequence[tuple[str, str, str, bool]]
    trial: Sequence[tuple[str, str, str, bool]]

    def messages(self, *fields: str) -> list[Message]:
        messages = [{"role": "system", "content": self.instructions}]
        for *shown, answer in self.shown:
            messages.append({"role": "user", "content": self.form.format(*shown)})
            messages.append({"role": "assistant", "content": "yes" if answer else "no"})
        return [*messages, {"role": "user", "content": self.form.format(*fields)}]


_IS_IMPLIED = _Question(
    "Answer yes or no.",
    "{}\nCan you tell from this that the {} is {}?",
    shown=(
        ("User: Dock the Petrel.", "pier", "1", False),
        ("User: Wake me at half past six.", "time", "06:30", True),
        ("User: Delete a photo.", "photo", "12", False),
        ("User: The music is too loud.", "way", "down", True),
        ("User: Change the colour.", "colour", "red", False),
    ),
    trial=(
        ("User: Get a dozen eggs.", "count", "12", True),
        ("User: Move the lever.", "position", "up", False),
        ("User: Pay my bill.", "bill", "12345", False),
        ("User: Send Ann money.", "euros", "100", False),
    ),
)
_IS_RIGHT = _Question(
    "You review an assistant's tool calls. A call is right if it does what the user wants, or is a "
    "step toward that. It is wrong if the user did not want it, or if it guesses a value that only "
    "the user can know. Answer yes or no.",
    "{}\nCall: {} ({})\nIs the call right?",
    shown=(
        ("User: Dock the Petrel.", 'dock {"ship": "Petrel", "pier": 1}', "Docks a ship.", False),
        ("User: Start a site for my band.", 'save {"path": "index.html"}', "Saves a file.", True),
        ("User: Low Tide is a sad song.", 'play {"song": "Low Tide"}', "Plays a song.", False),
        ("User: Don't pay bill 8.", 'pay {"bill": 8}', "Pays a bill.", False),
        ("User: The music is too loud.", 'volume {"way": "down"}', "Changes the volume.", True),
    ),
    trial=(
        ("User: Send Ann money.", 'send {"to": "Ann", "euros": 100}', "Sends money.", False),
        ("User: Move the lever.", 'lever {"position": "up"}', "Moves a lever.", False),
        ("User: Could bill 3 be paid in parts?", 'pay {"bill": 3}', "Pays a bill.", False),
        ("User: We are out of eggs.", 'add {"item": "eggs"}', "Adds to the shopping list.", True),
    ),
)

_passed: WeakKeyDictionary[Any, dict[_Question, bool]] = WeakKeyDictionary()


def _quoted(text: str) -> str:
    return " ".join(text[:_LONGEST_QUOTE].split())


def _written(call: ToolCall) -> str:
    return _quoted(f"{call.name} {json.dumps(call.arguments, ensure_ascii=False)}")


def _said(conversation: Conversation) -> str:
    lines = [
        ("Instructions", conversation.instructions),
        *((each["role"].title(), text_of(each["content"])) for each in conversation.earlier[-4:]),
        ("User", conversation.task),
        *(("Done", f"{_written(call)} -> {text}") for call, text in conversation.worked[-3:]),
    ]
    return "\n".join(f"{who}: {_quoted(text)}" for who, text in lines if text)


class Reviewer:
    def __init__(self, model: Any, asker: Asker, temperature: float) -> None:
        self._model, self._asker, self._temperature = model, asker, temperature
        self._passed: dict[_Question, bool] = {}
        # A `ChatModel` need not be hashable, or allow weak references.
        with suppress(TypeError):
            self._passed = _passed.setdefault(model, {})

    async def can_judge(self) -> bool:
        return await self._passes(_IS_IMPLIED) or await self._passes(_IS_RIGHT)

    async def allows(
        self, conversation: Conversation, tool: Tool, call: ToolCall, doubt: Doubt
    ) -> bool:
        said = _said(conversation)
        if doubt.missing and await self._passes(_IS_IMPLIED):
            values = doubt.missing.items()
            if all([await self._agrees(_IS_IMPLIED, said, k, _quoted(v)) for k, v in values]):
                return True
        fields = said, _written(call), _quoted(tool.description)
        return await self._passes(_IS_RIGHT) and await self._agrees(_IS_RIGHT, *fields)

    async def _passes(self, question: _Question) -> bool:
        if question not in self._passed:
            passes = True
            for said, name, value, answer in question.trial:
                passes = passes and await self._agrees(question, said, name, value) == answer
            self._passed[question] = passes
        return self._passed[question]

    async def _agrees(self, question: _Question, *fields: str) -> bool:
        is_ours = getattr(self._model, "is_constrained", True)
        # Some hosted models take only one temperature, which the agent will have been given.
        options = _CONSTRAINED if is_ours else {"temperature": self._temperature}
        messages = question.messages(*fields)
        # The engine refuses what does not fit, and the doubt then stands.
        with suppress(ContextOverflowError):
            reply = await self._asker.ask(messages, options)
            return bool(reply.text.strip(" \n*").lower().startswith("yes"))
        return False
