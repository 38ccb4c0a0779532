"""A conversation whose replies go to stdout."""

import json
import sys
from collections.abc import Iterable
from pathlib import Path
from typing import Any

from .. import _arguments, _files, _media, _native
from .._arguments import Prompt
from .._specs import TEXT
from ..errors import FileError, InvalidArgumentError
from ..llm import LLM
from ..response import GenerationStats, Response, ToolCall
from ..streams import ReasoningDelta, TextDelta

_VERSION = 1
_MAX_FILE_BYTES = 256 << 20


class Session:
    def __init__(self, llm: LLM, options: dict[str, Any], system: str | None, output: str) -> None:
        """`output` is `stream`, `whole` or `json`."""
        self.system = system
        self.turns: list[dict[str, Any]] = []
        self._media: list[dict[str, str]] = []
        self._llm = llm
        self.options = options
        self._output = output
        self._stats: list[GenerationStats] = []

    def attach(self, *parts: dict[str, str]) -> None:
        """Reads images or recordings now, to go with the next message."""
        (message,) = _media.inline([{"content": parts}])
        self._media += message["content"]

    def answer_once(self, text: str) -> None:
        """Plain text, unlike messages, also suits a model that has no template."""
        plain = self.system is None and not self._media
        self._answer(text if plain else self._with_system([self._turn(text)]))

    def answer(self, text: str) -> None:
        """Adds a turn. One that fails or is interrupted leaves the conversation as it was."""
        self._add(self._turn(text))

    def _add(self, turn: dict[str, Any]) -> None:
        self.turns += [turn, self._answer(self._with_system([*self.turns, turn])).message]

    def retry(self) -> None:
        """Replaces the last reply, unless the new one fails or is interrupted."""
        asked = [at for at, turn in enumerate(self.turns) if turn["role"] == "user"]
        if not asked:
            raise InvalidArgumentError("there is no message to answer again")
        before, self.turns = self.turns, self.turns[: asked[-1]]
        try:
            self._add(before[asked[-1]])
        except BaseException:
            self.turns = before
            raise

    def set_option(self, name: str, value: object) -> None:
        """None unsets it."""
        name = next((spec.name for spec in TEXT.specs.values() if name in spec.aliases), name)
        options = TEXT.for_call({k: v for k, v in self.options.items() if k != name}, {name: value})
        _arguments.check(options)
        self.options = options

    def save(self, file: str) -> None:
        saved = {"version": _VERSION, "messages": self._with_system(self.turns)}
        _files.write_text(file, json.dumps(saved, ensure_ascii=False, indent=1) + "\n")

    def load(self, file: str) -> None:
        """Takes what `save` wrote, or a list of messages."""
        if Path(file).stat().st_size > _MAX_FILE_BYTES:
            raise FileError(f"{file}: is larger than the limit of 256 MiB")
        try:
            saved = json.loads(Path(file).read_bytes())
        except (ValueError, RecursionError) as error:
            raise FileError(f"{file}: is not JSON: {error}") from None
        if isinstance(saved, dict) and saved.get("version", _VERSION) != _VERSION:
            raise FileError(f"{file}: was saved by a later release of inferna")
        turns = saved.get("messages") if isinstance(saved, dict) else saved
        if not isinstance(turns, list):
            raise FileError(f"{file}: is not a saved conversation")
        # A file from someone else must not name a picture to read.
        turns = _media.from_others(turns, _native.MediaSources([]))
        if turns:
            self._llm.count_tokens(turns)
        self.system = turns.pop(0)["content"] if turns and turns[0]["role"] == "system" else None
        self.turns = turns

    def _turn(self, text: str) -> dict[str, Any]:
        media = self._media
        self._media = []
        return {"role": "user", "content": [*media, {"type": "text", "text": text}]}

    def _with_system(self, turns: list[dict[str, Any]]) -> list[dict[str, Any]]:
        system = [] if self.system is None else [{"role": "system", "content": self.system}]
        return [*system, *turns]

    def _answer(self, prompt: Prompt) -> Response:
        if self._output == "stream":
            with self._llm(prompt, stream=True, **self.options) as stream:
                _show(stream.events())
                reply: Response = stream.response()
        else:
            reply = self._llm(prompt, **self.options)
        if self._output == "json":
            print(reply.to_json(), flush=True)
        elif self._output == "whole":
            thought = [ReasoningDelta(reply.reasoning)] if reply.reasoning else []
            _show([*thought, *([TextDelta(reply)] if reply else []), *reply.tool_calls])
        self._stats.append(reply.stats)
        if self._output != "json":
            if cut := reply.stats.truncated_tokens:
                print(f"[{cut} tokens were cut from the prompt]", file=sys.stderr)
            cap = self.options.get("max_tokens")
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


def _show(events: Iterable[TextDelta | ReasoningDelta | ToolCall]) -> None:
    """Reasoning goes to stderr, and each call is a line of JSON."""
    last: object = None
    for event in events:
        if isinstance(last, ReasoningDelta) and not isinstance(event, ReasoningDelta):
            print("\n", file=sys.stderr)
        if isinstance(event, ToolCall):
            gap = "\n" if isinstance(last, TextDelta | ToolCall) else ""
            print(gap + json.dumps(event._to_dict(), ensure_ascii=False), end="", flush=True)
        elif isinstance(event, ReasoningDelta):
            dim = "\x1b[2m{}\x1b[0m" if sys.stderr.isatty() else "{}"
            print(dim.format(event.text), end="", file=sys.stderr, flush=True)
        else:
            print(event.text, end="", flush=True)
        last = event
    print(flush=True)
