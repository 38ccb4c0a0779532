"""A run's requests to its model, kept within the model's context."""

from collections.abc import Sequence

from .._tools import Tool
from ..errors import InvalidArgumentError
from ..response import ToolCall
from . import _wording
from ._choosing import ranked
from ._events import StopError
from ._history import History, reply_to
from ._model import Message
from ._pictures import Content, Part, joined, media_of, text_of
from ._results import cut
from ._setup import Setup
from ._strategies import Frame, Request

_REPLY_TOKENS = 1024
_FEW_TOOLS = 8


class Prompts:
    """Making one, like its methods that count tokens, may take a request to a server."""

    def __init__(self, setup: Setup, history: History) -> None:
        self._setup, self._history, self._model = setup, history, setup.model
        n_ctx = setup.model.n_ctx
        self.strategy = setup.strategy(setup.model)
        defaults = {"temperature": 0, "max_tokens": min(_REPLY_TOKENS, n_ctx // 4)}
        self.options = defaults | dict(setup.options)
        room = n_ctx - min(self.options["max_tokens"], n_ctx // 2)
        self._budget = min(setup.max_history_tokens or room, room)
        self.tools = self._likely_tools()

    def request(self, last: bool) -> Request:
        return self._request(self._history.turns, self.tools, last)

    def _request(self, turns: list[Message], tools: Sequence[Tool], last: bool) -> Request:
        setup = self._setup
        system = "\n\n".join(self._history.instructions(setup.system_prompt))
        frame = Frame(tools, system, setup.answer_type, setup.parallel_calls, last)
        messages, options = self.strategy.request(turns, frame)
        return messages, self.options | options

    def _size(self, request: Request) -> int:
        return int(self._model.count_tokens(request[0], **request[1]))

    def _likely_tools(self) -> list[Tool]:
        """All of them, unless they are too many or leave too little room."""
        tools, turns = list(self._setup.tools.values()), self._history.turns
        most = self._setup.max_tools or self.strategy.most_tools
        if len(tools) > most:
            tools = ranked(tools, turns)[:most]
        room = self._budget * 3 // 4
        while (
            len(tools) > _FEW_TOOLS and self._size(self._request(_alone("."), tools, False)) > room
        ):
            tools = ranked(tools, turns)[: max(len(tools) // 2, _FEW_TOOLS)]
        return tools

    def fit(self, last: bool) -> int:
        """Trims well below the budget, since each trim makes the model read the history again.

        Returns how many tokens were removed.
        """
        size = before = self._size(self.request(last))
        while before > self._budget and size > self._budget * 3 // 4 and self._history.shrink():
            size = self._size(self.request(last))
        results = [message for step in self._history.steps for message in step[1:]]
        if size > self._budget and results:
            texts = [text_of(message["content"]) for message in results]
            share = (sum(map(self._count, texts)) - (size - self._budget)) // len(results) - 8
            for message, text in zip(results, texts, strict=True):
                shorter = self._cut(text, max(share, 1))
                message["content"] = joined(shorter, media_of(message["content"]))
            size = self._size(self.request(last))
        if size > self._budget:
            raise StopError(
                "context",
                f"the tools and the task take {size} tokens, and there is room for {self._budget}",
            )
        return before - size

    def result(self, call: ToolCall, text: str, pictures: Sequence[Part]) -> Message:
        """The message for it, with as much as the model can take."""
        text = self._cut(text, self._setup.max_result_tokens or min(self._budget // 3, 4096))
        if pictures and (fault := self._fault(pictures)):
            return reply_to(call, f"{text}\n{_wording.UNSEEN.format(fault)}")
        return reply_to(call, joined(text, pictures))

    def _fault(self, pictures: Sequence[Part]) -> str | None:
        if not getattr(self._model, "sees_pictures", True):
            return "this model cannot see"
        try:
            size = self._model.count_tokens(_alone(joined(".", pictures)))
        except InvalidArgumentError as error:
            return str(error)
        return f"they take {size} tokens" if size > self._budget // 2 else None

    def _cut(self, text: str, limit: int) -> str:
        # A token has at least a byte.
        return text if len(text.encode()) <= limit else cut(text, limit, self._count)

    def _count(self, text: str) -> int:
        with_text, without = (self._model.count_tokens(_alone(f".\n{more}")) for more in (text, ""))
        return int(with_text - without)


def _alone(content: Content) -> list[Message]:
    return [{"role": "user", "content": content}]
