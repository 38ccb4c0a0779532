"""`inferna gen`, `chat` and `run`."""

import argparse
import os
import re
import sys
from collections.abc import Callable
from contextlib import ExitStack, suppress
from functools import partial
from typing import Any

from .. import _arguments
from ..errors import InvalidArgumentError
from ..llm import LLM
from ..models import DEFAULT_MODEL, short_names
from . import _flags, _inputs
from ._session import Session

_MODEL_HELP = "a GGUF file, folder, hub id or short name"
_MODEL_NAME = re.compile(r"\S+\.gguf|(ollama|lmstudio):\S+|(hf\.co/)?[A-Za-z][\w.-]*/[\w.:@-]+")


def _part(kind: str, source: str | bytes) -> dict[str, Any]:
    return {"type": kind, kind: source}


def _configure(parser: argparse.ArgumentParser, converses: bool) -> None:
    add = parser.add_argument
    if converses:
        add("words", metavar="MODEL TEXT", nargs="*", help="the model, and a prompt to answer once")
    else:
        add("words", metavar="TEXT", nargs="*", help="the prompt (default: stdin)")
    add("-m", "--model", help=f"{_MODEL_HELP} (default: {DEFAULT_MODEL})")
    add("-p", "--prompt", metavar="TEXT", help="the prompt, as a flag")
    add(
        "-f",
        "--file",
        action="append",
        default=[],
        help="text, a PDF, a DOCX file, a picture or a recording; - is stdin; repeat for more",
    )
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


COMMANDS: list[_flags.Command] = [
    ("gen", "answer one prompt", partial(_configure, converses=False)),
    ("chat", "talk at a terminal, or answer one prompt", partial(_configure, converses=True)),
    ("run", "the same as chat", partial(_configure, converses=True)),
]


def _is_model(word: str) -> bool:
    family, _, tag = word.lower().partition(":")
    known = any(name.startswith(f"{family}:") for name in short_names())
    return bool(_MODEL_NAME.fullmatch(word)) or (known and " " not in tag)


def _by_position(args: argparse.Namespace) -> tuple[str, str | None]:
    """The model and the prompt's text. A word that could mean two things is refused."""
    model, words = args.model, args.words
    if args.converses and model is None and words:
        model, *words = words
        if len(model.split()) > 1 and not re.search(r"[/\\]", model) and not os.path.lexists(model):
            raise InvalidArgumentError("give the model before the prompt, or the prompt with -p")
    elif words and _is_model(words[0]):
        raise InvalidArgumentError(
            f"{words[0]}: looks like a model; give one model with -m, or a prompt with -p"
        )
    # Unlike `Path.is_file`, it takes a prompt that is too long to be a name.
    if file := next(filter(os.path.isfile, words), None):
        raise InvalidArgumentError(f"{file}: is a file; read it with -f, or give a prompt with -p")
    if words and args.prompt is not None:
        raise InvalidArgumentError(f"--prompt: is given, and so is {words[0]!r}; give only one")
    return DEFAULT_MODEL if model is None else model, " ".join(words) if words else args.prompt


def _prompt(text: str | None, args: argparse.Namespace) -> tuple[str | None, list[dict[str, Any]]]:
    """The text followed by the files, and their media. None means that a person will type."""
    files = args.file
    if text == "-":
        text, files = None, ["-", *(file for file in files if file != "-")]
    _flags.refuse((files.count("-") > 1, "--file: stdin can be read only once"))
    found = [(file, _inputs.read(file)) for file in files]
    if text is None and "-" not in files and not any(isinstance(f, str) for _, f in found):
        if sys.stdin is not None and not sys.stdin.isatty():
            found.append(("-", _inputs.read("-")))
    elif "-" not in files and _is_piped():
        print("[stdin is not read; add -f - to put it after the prompt]", file=sys.stderr)
    media = [_part(*part) for _, part in found if isinstance(part, _inputs.Media)]
    texts = [(file, part) for file, part in found if isinstance(part, str)]
    if text is None and not texts and "-" not in dict(found):
        return None, media
    parts = [] if text is None else [text]
    for file, part in texts:
        if file != "-" and not part.strip():
            raise InvalidArgumentError(f"{file}: is empty")
        name = f"{file}:\n" if texts[1:] and file != "-" else ""
        parts.append(part if args.raw else name + part.strip("\n"))
    if not (prompt := "\n\n".join(parts)):
        raise InvalidArgumentError("prompt: is empty")
    return prompt, media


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
    model, text = _by_position(args)
    prompt, media = _prompt(text, args)
    media = [*(args.media or ()), *media]
    _flags.refuse(
        (prompt is None and not args.converses, "prompt: give TEXT, -f FILE or stdin"),
        (prompt is None and args.raw, "--raw: needs a prompt, since a chat needs its template"),
        (args.raw and args.system is not None, "--system: a raw prompt has no system message"),
        (args.raw and media, "--raw: cannot be used with a picture or a recording"),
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
        llm = stack.enter_context(LLM(model, **load))
        session = start(llm, per_call, args.system, output)
        session.attach(*media)
        if prompt is None:
            from ._terminal import converse

            converse(session, model)
        else:
            session.answer_once(prompt)
    if args.stats:
        print(session.summary(), file=sys.stderr)
