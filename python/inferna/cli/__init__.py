"""The `inferna` command. Its flags are public; these modules are not."""

import argparse
import io
import logging
import os
import sys
from collections.abc import Sequence
from typing import Any, NoReturn

from .. import __version__
from ..errors import InfernaError
from . import _batch, _generate, _models, _rag, _speech

__all__ = ["main"]


class _Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        # An abbreviation would stop working when a later flag shares its start.
        super().__init__(**settings, allow_abbrev=False)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message} (see --help)\n")


def _parser() -> argparse.ArgumentParser:
    parser = _Parser(prog="inferna", description="Run language models on your own machine.")
    parser.add_argument("--version", action="version", version=f"inferna {__version__}")
    commands = parser.add_subparsers(title="commands", metavar="COMMAND")
    modules = (_generate, _batch, _rag, _speech, _models)
    for name, summary, configure in (entry for module in modules for entry in module.COMMANDS):
        command = commands.add_parser(name, help=summary)
        command.description = f"{summary[0].upper()}{summary[1:]}."
        configure(command)
        command.add_argument("-v", "--verbose", action="store_true", help="show the engine's log")
    return parser


def main(argv: Sequence[str] | None = None) -> int:
    """Runs one command, and returns its exit code."""
    parser = _parser()
    args = parser.parse_args(argv)
    if "run" not in args:
        parser.print_help()
        return 0
    if args.verbose:
        logging.basicConfig(level=logging.DEBUG, format="%(message)s")
    else:
        logging.basicConfig(format="inferna: warning: %(message)s")
        logging.getLogger("inferna.llama").disabled = True
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        args.run(args)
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
    return 0
