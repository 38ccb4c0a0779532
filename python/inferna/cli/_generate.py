"""`inferna gen`, `chat` and `run`."""

import argparse
import os
import sys
from collections.abc import Callable
from contextlib import ExitStack, nullcontext, suppress
from functools import partial
from pathlib import Path

from .. import _arguments, _native
from ..errors import InvalidArgumentError
from ..llm import LLM
from ..models import DEFAULT_MODEL
from . import _flags
from ._session import Session

_MAX_PROMPT_BYTES = 8 << 20
_MODEL_HELP = "a GGUF file, folder, hub id or short name"


def _part(kind: str, file: str) -> dict[str, str]:
    return {"type": kind, kind: file}


def _common(parser: argparse.ArgumentParser, converses: bool) -> None:
    parser.add_argument("-f", "--file", help="read the prompt from this text file; - is stdin")
    parser.add_argument("-s", "--system", metavar="TEXT", help="the system message")
    for kind, what in (("image", "a picture"), ("audio", "a recording")):
        parser.add_argument(
            f"--{kind}",
            dest="media",
            action="append",
            type=partial(_part, kind),
            metavar="FILE",
            help=f"{what} to go with the prompt; repeat for more",
        )
    parser.add_argument(
        "--stream",
        action=argparse.BooleanOptionalAction,
        help="print text as it comes (the default, except with --json)",
    )
    parser.add_argument("--json", action="store_true", help="print each response as one JSON line")
    parser.add_argument("--stats", action="store_true", help="print counts and speed at the end")
    if converses:
        parser.add_argument(
            "--mcp",
            action="append",
            metavar="FILE",
            help="give the model the tools of this JSON file's mcpServers; repeat for more",
        )
    _flags.add_text_options(parser)
    parser.set_defaults(run=_run, converses=converses, mcp=None)


def _gen(parser: argparse.ArgumentParser, converses: bool = False) -> None:
    parser.add_argument(
        "-m", "--model", default=DEFAULT_MODEL, help=f"{_MODEL_HELP} (default: %(default)s)"
    )
    parser.add_argument("-p", "--prompt", metavar="TEXT", help="the prompt (default: stdin)")
    _common(parser, converses)


def _chat(parser: argparse.ArgumentParser) -> None:
    _gen(parser, converses=True)


def _run_by_position(parser: argparse.ArgumentParser) -> None:
    parser.add_argument("model", metavar="MODEL", help=_MODEL_HELP)
    parser.add_argument("prompt", metavar="TEXT", nargs="?", help="the prompt (default: stdin)")
    _common(parser, converses=True)


COMMANDS = [
    ("gen", "answer one prompt", _gen),
    ("chat", "answer one prompt, or talk at a terminal", _chat),
    ("run", "the same as chat, with the model and prompt by position", _run_by_position),
]


def read_text(file: str) -> str:
    with nullcontext(sys.stdin.buffer) if file == "-" else Path(file).open("rb") as source:
        data = source.read(_MAX_PROMPT_BYTES + 1)
    if len(data) > _MAX_PROMPT_BYTES:
        raise InvalidArgumentError("prompt: is longer than the limit of 8 MiB")
    return _native.decode_text(data).replace("\r\n", "\n")


def _prompt(args: argparse.Namespace) -> str | None:
    """The text and the file, in that order. None means that a person will type."""
    text, file = (None, "-") if args.prompt == "-" else (args.prompt, args.file)
    if args.prompt == "-" and args.file not in (None, "-"):
        raise InvalidArgumentError("--file: cannot be read as well as stdin")
    if text is None and file is None:
        if sys.stdin is None or sys.stdin.isatty():
            return None
        file = "-"
    parts = [] if text is None else [text]
    if file is not None:
        parts.append(read_text(file) if args.raw else read_text(file).strip("\n"))
    prompt = "\n\n".join(parts)
    if not prompt:
        raise InvalidArgumentError("prompt: is empty")
    return prompt


def _is_piped() -> bool:
    """Whether input waits on stdin. None of it is taken, since it may be for the next command."""
    if sys.stdin is None or sys.stdin.isatty():
        return False
    with suppress(OSError):
        if sys.platform == "win32":
            return os.fstat(sys.stdin.fileno()).st_size > 0
        import fcntl
        import termios

        return any(fcntl.ioctl(sys.stdin, termios.FIONREAD, bytes(4)))
    return False


def _run(args: argparse.Namespace) -> None:
    options = _flags.text_options(args)
    prompt = _prompt(args)
    _flags.refuse(
        (prompt is None and not args.converses, "prompt: give -p TEXT, -f FILE or stdin"),
        (prompt is None and args.raw, "--raw: needs a prompt, since a chat needs its template"),
        (args.raw and args.system is not None, "--system: a raw prompt has no system message"),
        (args.raw and args.media, "--raw: cannot be used with a picture or a recording"),
        (args.json and args.stream, "--stream: cannot be used with --json"),
        (args.json and args.mcp, "--json: cannot be used with --mcp"),
        ((args.logprobs or args.top_logprobs) and not args.json, "--logprobs: needs --json"),
    )
    load, per_call = _arguments.split(options)
    output = "json" if args.json else "whole" if args.stream is False else "stream"
    with ExitStack() as stack:
        start: Callable[..., Session] = Session
        if args.mcp:
            from . import _mcp

            _mcp.check_options(per_call)
            start = partial(_mcp.ToolSession, tools=_mcp.connect(args.mcp, stack))
        elif prompt is None:
            per_call.setdefault("truncate", True)
        llm = stack.enter_context(LLM(args.model, **load))
        session = start(llm, per_call, args.system, output)
        session.attach(*args.media or ())
        if prompt is None:
            from ._terminal import converse

            converse(session, args.model)
        else:
            if "-" not in (args.prompt, args.file) and (args.prompt or args.file) and _is_piped():
                print("[stdin is not read; add -f - to put it after the prompt]", file=sys.stderr)
            session.answer_once(prompt)
    if args.stats:
        print(session.summary(), file=sys.stderr)
