"""The `inferna` command. Its flags are public; these modules are not."""

import argparse
import io
import logging
import os
import sys
import warnings
from collections.abc import Sequence
from typing import Any, NoReturn

from .. import __version__
from ..errors import InfernaError
from . import (
    _batch,
    _bench,
    _check,
    _flags,
    _generate,
    _images,
    _models,
    _rag,
    _running,
    _serve,
    _speech,
)

__all__ = ["main"]


class _Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        # An abbreviation would stop working when a later flag shares its start.
        super().__init__(**settings, allow_abbrev=False)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message} (see --help)\n")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(
        prog="inferna", description="Run text, speech and image models on your own machine."
    )
    parser.add_argument("--version", action="version", version=f"inferna {__version__}")
    modules = (_generate, _serve, _running, _batch, _rag, _speech, _images, _models, _check, _bench)
    _flags.add_commands(parser, [entry for module in modules for entry in module.COMMANDS])
    return parser


def _run(arguments: Sequence[str]) -> int:
    if arguments and arguments[0] in _serve.NAMES:
        return _serve.serve(arguments[1:])
    args = _parser().parse_args(arguments)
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
