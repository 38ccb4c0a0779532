"""The `inferna` command. Its flags are public; these modules are not."""

import argparse
import io
import logging
import os
import sys
import warnings
from collections.abc import Sequence
from functools import partial

from .. import __version__
from ..errors import InfernaError
from . import (
    _batch,
    _bench,
    _check,
    _completion,
    _flags,
    _generate,
    _images,
    _models,
    _rag,
    _running,
    _serve,
    _transcribe,
    _tts,
)
from ._parsing import Parser, is_completing

__all__ = ["main"]


def _help_flags(root: Parser, parser: argparse.ArgumentParser) -> None:
    parser.add_argument("topic", metavar="COMMAND", nargs="*", help="the command to describe")
    parser.set_defaults(run=lambda args: root.parse_args([*args.topic, "--help"]))


def _parser() -> Parser:
    parser = Parser(
        prog="inferna", description="Run text, speech and image models on your own machine."
    )
    parser.add_argument("--version", action="version", version=f"inferna {__version__}")
    modules = (
        _generate,
        _serve,
        _running,
        _batch,
        _rag,
        _transcribe,
        _tts,
        _images,
        _models,
        _check,
        _bench,
    )
    commands = [entry for module in (*modules, _completion) for entry in module.COMMANDS]
    commands.append(("help", "describe a command", partial(_help_flags, parser)))
    _flags.add_commands(parser, commands)
    return parser


def _run(arguments: Sequence[str]) -> int:
    parser = _parser()
    if is_completing():
        _completion.answer(parser)
    if arguments and arguments[0] in _serve.NAMES:
        return _serve.serve(parser.commands["serve"], arguments[1:])
    args = parser.parse_args(arguments)
    if args.verbose:
        logging.basicConfig(level=logging.DEBUG, format="%(message)s")
    else:
        logging.basicConfig(format="inferna: warning: %(message)s")
        logging.getLogger("inferna.llama").disabled = True
    with warnings.catch_warnings():
        warnings.showwarning = lambda message, *_, **__: logging.warning("%s", message)
        code: int | None = args.run(args)
    return code or 0


def main(argv: Sequence[str] | None = None) -> int:
    """Runs one command, and returns its exit code."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        # Windows would write to a file or a pipe in a code page that lacks most scripts.
        encoding = "utf-8" if sys.platform == "win32" else None
        sys.stdout.reconfigure(encoding=encoding, errors="backslashreplace")
    try:
        code = _run(sys.argv[1:] if argv is None else argv)
        sys.stdout.flush()
    except KeyboardInterrupt:
        print(file=sys.stderr)
        return 130
    except BrokenPipeError:
        # Python would complain again when it flushes stdout at exit.
        os.dup2(os.open(os.devnull, os.O_WRONLY), sys.stdout.fileno())
        return 141
    except (InfernaError, OSError) as error:
        print("inferna:", *str(error).splitlines(), file=sys.stderr)
        return 1
    return code
