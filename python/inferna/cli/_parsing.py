"""The parser of every command, which says what a wrong word may have meant."""

import argparse
import difflib
import os
import re
import sys
from collections.abc import Iterable, Sequence
from itertools import takewhile
from typing import Any, NoReturn

from .. import _native
from . import _help

# What other programs call a command.
_COMMANDS = {
    "gen": "generate prompt complete",
    "list": "models",
    "pull": "download",
    "rm": "remove delete",
    "sd": "image draw",
    "transcribe": "whisper",
    "tts": "speak",
    "convert": "quantize",
    "info": "version",
}
# argparse would read llama.cpp's `-sys TEXT` as `-s ys TEXT`.
_FLAG = re.compile(r"(--[A-Za-z][\w-]*)(=.*)?|(-[A-Za-z]+)", re.DOTALL)


class _HelpAll(argparse.Action):
    def __call__(self, parser: argparse.ArgumentParser, *_: object, **__: object) -> None:
        print(_help.text(parser, everything=True), end="")
        parser.exit()


class Parser(argparse.ArgumentParser):
    def __init__(self, **settings: Any) -> None:
        # An abbreviation would stop working when a later flag shares its start.
        super().__init__(**settings, allow_abbrev=False)
        self.add_argument(
            "--help-all",
            action=_HelpAll,
            nargs=0,
            default=argparse.SUPPRESS,
            help="show every flag",
        )

    @property
    def commands(self) -> dict[str, "Parser"]:
        groups = (a for a in self._actions if isinstance(a, argparse._SubParsersAction))
        return {name: command for group in groups for name, command in group.choices.items()}

    def format_help(self) -> str:
        return _help.text(self, everything=False)

    def error(self, message: str) -> NoReturn:
        self.exit(2, f"{self.prog}: {message} (see --help)\n")

    def parse_known_args(self, args: Iterable[str] | None = None, namespace: Any = None) -> Any:
        words = list(sys.argv[1:] if args is None else args)
        if is_completing():
            return super().parse_known_args(words, namespace)
        if self.commands:
            self.check_flags(words[:1])
            if words and not words[0].startswith("-") and words[0] not in self.commands:
                self.error(self._no_command(words[0]))
            return super().parse_known_args(words, namespace)
        self.check_flags(words)
        found, rest = super().parse_known_args(words, namespace)
        # argparse fills a list of words only up to the next flag.
        lists = [a.dest for a in self._get_positional_actions() if a.nargs == "*"]
        if lists and not any(re.fullmatch(r"-[^\d\s]\S*", word) for word in _before_dashes(rest)):
            more = [word for word in rest if word != "--"]
            setattr(found, lists[0], [*getattr(found, lists[0]), *more])
        elif rest:
            self.error(f"unexpected argument: {rest[0]}")
        return found, []

    def check_flags(self, words: Sequence[str]) -> None:
        known = self._option_string_actions
        switches = {flag[1] for flag, action in known.items() if not flag[2:] and action.nargs == 0}
        for word in _before_dashes(words):
            if word.startswith("-") and set(word[1:]) <= switches:
                continue
            if (match := _FLAG.fullmatch(word)) and (flag := match[1] or match[3]) not in known:
                names = {f.lstrip("-").replace("-", "_"): f for f in known if f.startswith("--")}
                meant = _native.meant_option(flag.lstrip("-").replace("-", "_"), list(names))
                hint = f"; did you mean {names[meant]}?" if meant else ""
                self.error(f"{flag}: no such flag{hint}")

    def _no_command(self, word: str) -> str:
        names = {other: own for own, others in _COMMANDS.items() for other in others.split()}
        names = {other: own for other, own in names.items() if own in self.commands}
        names |= {name: name for name in self.commands}
        if near := difflib.get_close_matches(word, names, 1, 0.7):
            return f"{word}: no such command; did you mean {names[near[0]]}?"
        if "gen" in self.commands and len(word.split()) > 1:
            return "a prompt goes after a command, as in `inferna gen TEXT`"
        return f"{word}: no such command"


def is_completing() -> bool:
    """Whether a shell has run us for a Tab, with a line that is unfinished."""
    return "_ARGCOMPLETE" in os.environ


def _before_dashes(words: Sequence[str]) -> Iterable[str]:
    return takewhile(lambda word: word != "--", words)
