"""Flags made from the options' declarations, and what else the commands share."""

import argparse
import json
from collections.abc import Callable, Iterable, Mapping
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias

from .. import _arguments, _native
from .._specs import TEXT, OptionSpec
from ..errors import InvalidArgumentError

Command: TypeAlias = tuple[str, str, Callable[[argparse.ArgumentParser], None]]

# These matter only where a model has many callers.
_FOR_SERVERS = {"max_queue", "cache_size"}
_ALIASES = {"list": ["ls"], "serve": ["server"]}


def _json(text: str) -> object:
    try:
        return json.loads(text)
    except (ValueError, RecursionError) as error:
        raise argparse.ArgumentTypeError(f"is not JSON: {error}") from None


def text_file(path: str) -> str:
    try:
        with Path(path).open("rb") as file:
            # Twice the engine's limit, in case it is UTF-16. The engine refuses the excess.
            return _native.decode_text(file.read((2 << 20) + 4))
    except OSError as error:
        raise argparse.ArgumentTypeError(str(error)) from None


def _json_or(otherwise: Callable[[str], object], text: str) -> object:
    return _json(text) if text.lstrip().startswith(("{", "[")) else otherwise(text)


def _json_file(path: str) -> object:
    return _json(text_file(path))


def _scaled_file(text: str) -> tuple[str, float]:
    file, _, scale = text.rpartition(":")
    try:
        return file or text, float(scale if file else 1)
    except ValueError:
        return text, 1.0


class _AddToDict(argparse.Action):
    def __call__(self, _: object, args: argparse.Namespace, pair: Any, __: object = None) -> None:
        setattr(args, self.dest, (getattr(args, self.dest) or {}) | dict([pair]))


def _numbers(text: str) -> list[float]:
    try:
        return [float(number) for number in text.split(",")]
    except ValueError:
        raise argparse.ArgumentTypeError("must be numbers with commas between") from None


def _reading(spec: OptionSpec) -> dict[str, Any]:
    """The arguments of `add_argument` that suit the option's type."""
    match spec.value_type:
        case {"kind": "bool"}:
            is_off = spec.default is False
            return {"action": "store_true" if is_off else argparse.BooleanOptionalAction}
        case {"kind": "integer"}:
            return {"type": int, "metavar": "N"}
        case {"kind": "number"}:
            return {"type": float, "metavar": "X"}
        case {"kind": "text"} if spec.flag_reads_file:
            return {"type": text_file, "metavar": "FILE"}
        case {"kind": "text" | "word"}:
            return {"metavar": "TEXT"}
        case {"kind": "path"}:
            return {"metavar": "FILE"}
        case {"kind": "list", "of": {"kind": "number"}}:
            return {"type": _numbers, "metavar": "A,B"}
        case {"kind": "list", "of": {"kind": "text" | "path" as kind}}:
            return {"action": "append", "metavar": "TEXT" if kind == "text" else "FILE"}
        case {"kind": "map", "of": [{"kind": "path"}, _]}:
            return {"action": _AddToDict, "type": _scaled_file, "metavar": "FILE[:SCALE]"}
        case _ if spec.flag_reads_file:
            return {"type": partial(_json_or, _json_file), "metavar": "FILE|JSON"}
    return {"type": partial(_json_or, str), "metavar": "JSON"}


def add_options(parser: argparse.ArgumentParser, title: str, specs: Iterable[OptionSpec]) -> None:
    """Where the command already has one of an option's flags, the option does without it."""
    group = parser.add_argument_group(title)
    for spec in specs:
        flags = [flag for flag in spec.flags if flag not in parser._option_string_actions]
        reading = _reading(spec)
        repeats = " Repeat it for more." if reading.get("action") in ("append", _AddToDict) else ""
        summary = spec.help.replace("%", "%%") + repeats
        group.add_argument(*flags, dest=spec.name, default=None, help=summary, **reading)


def add_text_options(parser: argparse.ArgumentParser, per_request: bool = True) -> None:
    generation = [spec for spec in TEXT.call.values() if per_request or not spec.per_request]
    add_options(parser, "generation", generation)
    add_options(parser, "loading", [s for s in TEXT.load.values() if s.name not in _FOR_SERVERS])


def add_commands(parser: argparse.ArgumentParser, commands: Iterable[Command]) -> None:
    parser.set_defaults(run=lambda _: parser.print_help(), verbose=False)
    group = parser.add_subparsers(title="commands", metavar="COMMAND", prog=parser.prog)
    for name, summary, configure in commands:
        command = group.add_parser(name, help=summary, aliases=_ALIASES.get(name, []))
        command.description = f"{summary[0].upper()}{summary[1:]}."
        configure(command)
        command.add_argument("-v", "--verbose", action="store_true", help="show the engine's log")


def given(args: argparse.Namespace, specs: Mapping[str, OptionSpec]) -> dict[str, Any]:
    """Those of the options that the command line sets."""
    return {k: v for k, v in vars(args).items() if k in specs and v is not None}


def text_options(args: argparse.Namespace) -> dict[str, Any]:
    """Checked, so that a mistake is found before any download."""
    options = _arguments.normalize(given(args, TEXT.specs))
    _arguments.check(options)
    return options


def refuse(*faults: tuple[object, str]) -> None:
    """Raises with the reason of the first condition that holds."""
    for refused, reason in faults:
        if refused:
            raise InvalidArgumentError(reason)
