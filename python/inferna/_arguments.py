"""Reduces Python's spellings of options to the ones that Rust validates."""

from __future__ import annotations

import os
from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any, TypeAlias, TypeVar

from . import _native
from .errors import InvalidArgumentError

if TYPE_CHECKING:
    from .options import GenerationConfig

ModelName: TypeAlias = str | os.PathLike[str]
Messages: TypeAlias = Sequence[Mapping[str, Any]]
Prompt: TypeAlias = str | Messages

_T = TypeVar("_T")

LOAD_NAMES, GENERATION_NAMES = map(frozenset, _native.option_names())


def merge(config: GenerationConfig | None, options: Mapping[str, object]) -> dict[str, Any]:
    """The options that are set, with `options` winning over `config`."""
    if config is None:
        return _canonical(options)
    from .options import GenerationConfig

    return _canonical(vars(expect("config", config, GenerationConfig))) | _canonical(options)


def expect(name: str, value: object, kind: type[_T]) -> _T:
    if not isinstance(value, kind):
        raise InvalidArgumentError(f"{name}: must be a {kind.__name__}, not {type(value).__name__}")
    return value


def check_names(given: Mapping[str, object], options: Any) -> None:
    """Refuses a keyword argument that the `TypedDict` of `options` does not have."""
    if unknown := given.keys() - options.__optional_keys__:
        known = ", ".join(sorted(options.__optional_keys__))
        raise InvalidArgumentError(f"{min(unknown)}: no such option; there are {known}")


def _canonical(options: Mapping[str, object]) -> dict[str, Any]:
    known = LOAD_NAMES | GENERATION_NAMES | {"stop"}
    # An unknown name is kept even when it is None, so that it is refused.
    given = {k: v for k, v in options.items() if v is not None or k not in known}
    if "stop" in given:
        if "stop_sequences" in given:
            raise InvalidArgumentError("stop: is another name for stop_sequences; give only one")
        given["stop_sequences"] = given.pop("stop")
    for name in ("stop_sequences", "lora", "adapters"):
        if isinstance(given.get(name), str | os.PathLike):
            given[name] = [given[name]]
    if isinstance(names := given.get("adapters"), list | tuple):
        given["adapters"] = {str(name): 1.0 for name in names}
    if type(given.get("logprobs")) is int:
        if given.setdefault("top_logprobs", given["logprobs"]) != given["logprobs"]:
            raise InvalidArgumentError("logprobs: its number differs from top_logprobs")
        given["logprobs"] = True
    # None here, unlike a missing key, still overrides a seed from further out.
    if isinstance(given.get("seed"), int) and given["seed"] == -1:
        given["seed"] = None
    return given


def plain(options: dict[str, Any]) -> dict[str, Any]:
    """The options as data, with a schema in place of a type."""
    kind = options.get("response_format")
    if kind is None or isinstance(kind, Mapping):
        return options
    from ._typed import schema_of

    return options | {"response_format": schema_of(kind)}


def check(options: dict[str, Any]) -> None:
    _native.check_options(plain(options))


def split(options: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """The load options, and the rest."""
    load = {name: value for name, value in options.items() if name in LOAD_NAMES}
    return load, {name: value for name, value in options.items() if name not in load}


def conversation(messages: Messages) -> Messages:
    """Keeps a string from being taken as a prompt where messages were promised."""
    if isinstance(messages, str | bytes) or not isinstance(messages, Sequence):
        raise InvalidArgumentError(
            f"messages: must be a list of messages, not {type(messages).__name__}"
        )
    return messages
