"""`inferna chat --mcp`: a conversation in which the model has the tools of MCP servers."""

import json
import sys
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from dataclasses import replace
from pathlib import Path
from typing import Any

from .. import _native
from .._tools import Tool
from ..agents import (
    AgentEvent,
    AgentMetrics,
    AgentResult,
    AnswerDelta,
    Answered,
    ConstrainedAgent,
    HistoryTrimmed,
    MCPTools,
    Picture,
    Stopped,
    Thought,
    ToolCalled,
    ToolFailed,
    ToolRejected,
    ToolReturned,
    ToolsChosen,
)
from ..agents._agent import _RESERVED
from ..agents._mcp_listing import names
from ..errors import FileError, InfernaError, InvalidArgumentError, MissingExtraError
from ..llm import LLM
from ..response import ToolCall
from ._session import Session

_MAX_FILE_BYTES = 8 << 20
_GLIMPSE = 200


def check_options(options: Mapping[str, Any]) -> None:
    if taken := options.keys() & {*_RESERVED, "tools"}:
        raise InvalidArgumentError(f"--{min(taken).replace('_', '-')}: cannot be used with --mcp")


def _entries(file: str) -> Mapping[str, Any]:
    path = Path(file).expanduser()
    with path.open("rb") as source:
        data = source.read(_MAX_FILE_BYTES + 1)
    if len(data) > _MAX_FILE_BYTES:
        raise FileError(f"{file}: is larger than the limit of 8 MiB")
    # An editor keeps the file in a folder of its own, inside the workspace.
    folder = path.absolute().parent
    workspace = folder.parent if folder.name in (".vscode", ".cursor") else Path.cwd()
    text = _native.decode_text(data)
    for name, value in ("workspaceFolder", workspace), ("workspaceFolderBasename", workspace.name):
        text = text.replace(f"${{{name}}}", json.dumps(str(value))[1:-1])
    try:
        settings = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise FileError(f"{file}: is not JSON: {error}") from None
    match settings:
        case {"mcpServers": _, "servers": _}:
            raise FileError(f"{file}: has both mcpServers and servers")
        case {"mcpServers": dict(entries)} | {"servers": dict(entries)}:
            return entries
    raise FileError(f'{file}: must be of the form {{"mcpServers": {{"NAME": {{...}}}}}}')


@contextmanager
def _naming(server: str) -> Iterator[None]:
    try:
        yield
    except MissingExtraError:
        raise
    except InfernaError as error:
        raise InfernaError(f"--mcp: {_printable(server)}: {error}") from None


def connect(files: Sequence[str], stack: ExitStack) -> list[Tool]:
    """No server starts until every entry is known to be sound."""
    servers: dict[str, MCPTools] = {}
    for name, entry in (pair for file in files for pair in _entries(file).items()):
        with _naming(name):
            if not isinstance(entry, dict):
                raise InvalidArgumentError("must be an object with a command or a url")
            if name in servers:
                raise InvalidArgumentError("is in two files")
            if entry.get("disabled") is not True:
                servers[name] = MCPTools(entry)
    offered: list[tuple[str, Tool]] = []
    for name, server in servers.items():
        with _naming(name):
            offered += [(name, tool) for tool in stack.enter_context(server)]
    if not offered:
        raise InvalidArgumentError("--mcp: no server that is enabled has a tool")
    return _told_apart(offered)


def _told_apart(offered: Sequence[tuple[str, Tool]]) -> list[Tool]:
    """Only a name that two servers share gets theirs before it, since a longer one is harder."""
    uses = Counter(tool.name for _, tool in offered)
    tools = {tool.name: tool for _, tool in offered if uses[tool.name] == 1}
    for server, tool in offered:
        if uses[tool.name] > 1:
            name = f"{server}_{tool.name}"
            while name in tools:
                name += "_"
            tools[name] = tool
    renamed = names("", list(tools))
    return [
        tool if tool.name == renamed[name] else replace(tool, name=renamed[name])
        for name, tool in tools.items()
    ]


class ToolSession(Session):
    def __init__(
        self,
        llm: LLM,
        options: dict[str, Any],
        system: str | None,
        output: str,
        tools: Sequence[Tool],
    ) -> None:
        super().__init__(llm, options, system, output)
        self._tools = {tool.name: tool for tool in tools}
        self._metrics: list[AgentMetrics] = []

    def attach(self, *parts: dict[str, str]) -> None:
        if any(part["type"] == "audio" for part in parts):
            raise InvalidArgumentError("audio: cannot be used with --mcp")
        super().attach(*parts)

    def set_option(self, name: str, value: object) -> None:
        before = self.options
        super().set_option(name, value)
        try:
            check_options(self.options)
        except InvalidArgumentError:
            self.options = before
            raise

    def answer_once(self, text: str) -> None:
        result = self._run(self._turn(text))
        if result.answer is None:
            raise InfernaError(result.error)

    def _add(self, turn: dict[str, Any]) -> None:
        result = self._run(turn)
        if result.answer is None:
            _note(str(result.error))
            return
        # The run's own history may have lost earlier turns, which `/save` still writes.
        asked = max(at for at, message in enumerate(result.history) if message["role"] == "user")
        self.turns += result.history[asked:]

    def _run(self, turn: Mapping[str, Any]) -> AgentResult:
        agent = ConstrainedAgent(
            self._llm, self._tools.values(), approve=self._approve, **self.options
        )
        events = agent.stream(_task(turn), history=self._with_system(self.turns))
        result = _show(events, live=self._output == "stream")
        self._metrics.append(result.metrics)
        return result

    def _approve(self, call: ToolCall) -> bool | str:
        if self._tools[call.name].read_only:
            return True
        if not all(stream is not None and stream.isatty() for stream in (sys.stdin, sys.stderr)):
            return "it is not read-only, and there is no terminal at which to ask"
        question = _printable(f"Allow {_written(call)}? [y/N] ")
        print(question, end="", file=sys.stderr, flush=True)
        # `input` would put the answer among the messages that the up arrow recalls.
        return sys.stdin.readline().strip().lower() in ("y", "yes")

    def summary(self) -> str:
        def total(name: str) -> Any:
            return sum(getattr(metrics, name) for metrics in self._metrics)

        if not self._metrics:
            return "no replies"
        return (
            f"replies: {len(self._metrics)}, tool calls: {total('tool_calls')}, "
            f"prompt tokens: {total('prompt_tokens')} ({total('cached_tokens')} cached), "
            f"generated tokens: {total('generated_tokens')}, "
            f"model: {total('model_time'):.2f} s, tools: {total('tool_time'):.2f} s"
        )


def _show(events: Iterable[AgentEvent], live: bool) -> AgentResult:
    """The answer goes to stdout, and the work to stderr."""
    printed = ""
    for event in events:
        if isinstance(event, AnswerDelta):
            if live:
                print(event.text, end="", flush=True)
                printed += event.text
            continue
        if printed:
            print(flush=True)
        # Text that a call follows was printed before it proved to be a thought.
        if event != Thought(printed) and (note := _describe(event)):
            _note(note)
        printed = ""
    assert isinstance(event, Answered | Stopped)
    if event.result.answer is not None:
        if not live:
            print(event.result.answer, flush=True)
        if event.result.error:
            _note(event.result.error)
    return event.result


def _describe(event: AgentEvent) -> str | None:
    match event:
        case Thought(text):
            return text
        case ToolCalled(call):
            return _written(call)
        case ToolReturned(call, _, text):
            return f"{call.name} returned: {_glimpse(text)}"
        case ToolFailed(call, error):
            return f"{call.name} failed: {_glimpse(str(error))}"
        case ToolRejected(call, reason):
            return f"{call.name} was not run: {_glimpse(reason)}"
        case ToolsChosen(chosen):
            return f"there is room for only these tools: {', '.join(chosen)}"
        case HistoryTrimmed(tokens):
            return f"{tokens} tokens were cut from the prompt"
    return None


def _written(call: ToolCall) -> str:
    return f"{call.name} {json.dumps(call.arguments, ensure_ascii=False)}"


def _task(turn: Mapping[str, Any]) -> str | list[str | Picture]:
    def piece(part: Mapping[str, Any]) -> str | Picture:
        match part:
            case {"type": "text", "text": str(text)}:
                return text
            case {"type": "image", "image": url} | {"type": "image_url", "image_url": url}:
                return Picture(url)
        raise InvalidArgumentError(f"{part['type']}: cannot be used with --mcp")

    content = turn["content"]
    if isinstance(content, str):
        return content
    pieces = list(map(piece, content))
    return pieces[0] if len(pieces) == 1 and isinstance(pieces[0], str) else pieces


def _printable(text: str) -> str:
    """A control character from a server or a model could hide what is about to be allowed."""
    return "".join(c if c.isprintable() else ascii(c)[1:-1] for c in text)


def _glimpse(text: str) -> str:
    line = " ".join(text.split())
    return line if len(line) <= _GLIMPSE else f"{line[:_GLIMPSE]}..."


def _note(text: str) -> None:
    lines = "\n".join(map(_printable, text.split("\n")))
    print(f"[{lines}]", file=sys.stderr, flush=True)
