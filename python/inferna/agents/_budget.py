"""Keeps a run's prompts within the model's context."""

from collections.abc import Callable
from typing import Any

from ._events import StopError
from ._history import History
from ._pictures import joined, media_of, text_of
from ._results import cut


class Budget:
    """`tokens` is the most that a prompt may have. `size` measures the prompt as it stands."""

    def __init__(self, model: Any, tokens: int) -> None:
        self._model = model
        self.tokens = tokens

    def cut(self, text: str, limit: int) -> str:
        # A token has at least a byte, and counting may take a request to a server.
        return text if len(text.encode()) <= limit else cut(text, limit, self._count)

    def fit(self, history: History, size: Callable[[], int]) -> int:
        """Trims well below the budget, since each trim makes the model read the history again.

        Returns how many tokens were removed.
        """
        now = before = size()
        while before > self.tokens and now > self.tokens * 3 // 4 and history.shrink():
            now = size()
        results = [message for step in history.steps for message in step[1:]]
        if now > self.tokens and results:
            texts = [text_of(message["content"]) for message in results]
            share = (sum(map(self._count, texts)) - (now - self.tokens)) // len(results) - 8
            for message, text in zip(results, texts, strict=True):
                shorter = self.cut(text, max(share, 1))
                message["content"] = joined(shorter, media_of(message["content"]))
            now = size()
        if now > self.tokens:
            raise StopError(
                "context",
                f"the tools and the task take {now} tokens, and there is room for {self.tokens}",
            )
        return before - now

    def _count(self, text: str) -> int:
        with_text, without = (
            self._model.count_tokens([{"role": "user", "content": ".\n" + more}])
            for more in (text, "")
        )
        return int(with_text - without)
