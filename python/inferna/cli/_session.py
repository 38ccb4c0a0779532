"""A conversation whose replies go to stdout."""

import sys
from typing import Any

from .._arguments import Prompt
from ..llm import LLM
from ..response import GenerationStats, Response


class Session:
    def __init__(self, llm: LLM, options: dict[str, Any], system: str | None, output: str) -> None:
        """`output` is `stream`, `whole` or `json`."""
        self.system = system
        self.turns: list[dict[str, str]] = []
        self._llm = llm
        self._options = options
        self._output = output
        self._stats: list[GenerationStats] = []

    def answer_once(self, text: str) -> None:
        """Plain text, unlike messages, also suits a model that has no template."""
        self._answer(text if self.system is None else self._messages(text))

    def answer(self, text: str) -> None:
        """Adds a turn. One that fails or is interrupted leaves the conversation as it was."""
        reply = self._answer(self._messages(text))
        self.turns += [{"role": "user", "content": text}, {"role": "assistant", "content": reply}]

    def _messages(self, text: str) -> list[dict[str, str]]:
        system = [] if self.system is None else [{"role": "system", "content": self.system}]
        return [*system, *self.turns, {"role": "user", "content": text}]

    def _answer(self, prompt: Prompt) -> Response:
        on_token = _write if self._output == "stream" else None
        reply: Response = self._llm(prompt, on_token=on_token, **self._options)
        self._stats.append(reply.stats)
        _write({"stream": "", "whole": reply, "json": reply.to_json()}[self._output] + "\n")
        if self._output != "json":
            if cut := reply.stats.truncated_tokens:
                print(f"[{cut} tokens were cut from the prompt]", file=sys.stderr)
            cap = self._options.get("max_tokens")
            if reply.finish_reason == "length" and reply.stats.generated_tokens != cap:
                print("[the reply was cut because the context is full]", file=sys.stderr)
        return reply

    def summary(self) -> str:
        stats = self._stats
        if not stats:
            return "no replies"
        decoding = [(s.total_time - s.time_to_first_token, s.tokens_per_second) for s in stats]
        speed = sum(time * rate for time, rate in decoding) / (sum(t for t, _ in decoding) or 1)
        return (
            f"replies: {len(stats)}, "
            f"prompt tokens: {sum(s.prompt_tokens for s in stats)} "
            f"({sum(s.cached_tokens for s in stats)} cached), "
            f"generated tokens: {sum(s.generated_tokens for s in stats)}, "
            f"first token: {sum(s.time_to_first_token for s in stats) / len(stats):.2f} s, "
            f"speed: {speed:.1f} tokens/s"
        )


def _write(text: str) -> None:
    print(text, end="", flush=True)
