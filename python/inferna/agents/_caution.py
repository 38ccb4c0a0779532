"""Holds back a call that the user does not seem to have asked for.

The words of the conversation raise the doubt, and a model that can judge calls may overrule it.
"""

from collections.abc import Sequence

from ..response import ToolCall
from . import _wording
from ._asking import Asker
from ._doubts import Conversation, Doubt
from ._effects import Effect, effect
from ._events import AgentEvent, ToolFailed, ToolReturned
from ._history import History
from ._model import Message
from ._pictures import joined, media_of, text_of
from ._results import described
from ._review import Reviewer
from ._setup import Setup

_MOST_DOUBTS = 2


class Caution:
    def __init__(self, setup: Setup, history: History, asker: Asker) -> None:
        self._setup, self._history = setup, history
        self._reviewer = Reviewer(setup.model, asker, setup.options.get("temperature", 0))
        self._doubts: list[tuple[str, Doubt]] = []
        self._failures: list[tuple[ToolCall, str]] = []
        self.answers_apart = False
        """Whether the answer comes from `request` and `reply`. After a call was held back, a
        model that cannot judge calls says that it was made, or repeats the error."""

    @property
    def has_given_up(self) -> bool:
        return self.answers_apart and len(self._doubts) >= _MOST_DOUBTS

    def _conversation(self, more: Sequence[Message] = ()) -> Conversation:
        instructions = "\n\n".join(self._history.instructions(self._setup.system_prompt))
        return Conversation(instructions, [*self._history.turns, *more], self._setup.tools)

    async def doubt(self, call: ToolCall, step: Sequence[Message]) -> str | None:
        """`step` has the messages of the call's own step so far."""
        tool = self._setup.tools[call.name]
        # A worker looks at its own calls.
        if not self._setup.cautious or tool.read_only or tool._worker:
            return None
        conversation = self._conversation(step)
        doubt = conversation.doubt(call)
        if doubt is None or await self._reviewer.allows(conversation, tool, call, doubt):
            return None
        await self._keep(call, doubt)
        return f"it was not run, since {doubt.reason}"

    async def _keep(self, call: ToolCall, doubt: Doubt) -> None:
        self._doubts.append((call.name, doubt))
        is_free = self._setup.answer_type is None
        self.answers_apart = is_free and not await self._reviewer.can_judge()

    async def watch(self, event: AgentEvent) -> None:
        if isinstance(event, ToolReturned):
            # What was missing for this tool has been found.
            name = event.call.name
            self._doubts = [(n, each) for n, each in self._doubts if n != name or not each.missing]
            self.answers_apart = self.answers_apart and bool(self._doubts)
        elif isinstance(event, ToolFailed) and self._setup.cautious:
            doubt = self._conversation().guess(event.call)
            if doubt is not None:
                await self._keep(event.call, doubt)
            elif effect(self._setup.tools[event.call.name]) is not Effect.LOOKS_UP:
                self._failures.append((event.call, f"Error: {described(event.error)[:200]}"))

    @property
    def reply(self) -> str:
        """What the answer ends with: a question for what is missing, or that it will not act."""
        return next((doubt.reply for _, doubt in self._doubts if doubt.reply), "")

    def request(self) -> list[Message] | None:
        """Plain chat, with the results of what was done. None if `reply` says it all."""
        conversation = self._conversation()
        results = conversation.found + self._failures
        if not results and any(doubt.says_all for _, doubt in self._doubts):
            return None
        instructions = self._history.instructions(self._setup.system_prompt)
        system = [*instructions, _wording.abilities(list(self._setup.tools.values()))]
        earlier = [
            {"role": each["role"], "content": text}
            for each in conversation.earlier
            if each["role"] != "tool" and not each.get("tool_calls")
            if (text := text_of(each["content"]))
        ]
        task = _wording.found(results) + conversation.task
        return [
            {"role": "system", "content": "\n\n".join(system)},
            *earlier,
            {"role": "user", "content": joined(task, media_of(self._history.task["content"]))},
        ]
