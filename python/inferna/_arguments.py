"""The arguments of text generation."""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any, TypeAlias, TypeVar

from ._option_types import TextFields
from ._specs import TEXT
from .errors import InvalidArgumentError

ModelName: TypeAlias = str | os.PathLike[str]
Messages: TypeAlias = Sequence[Mapping[str, Any]]
Prompt: TypeAlias = str | Messages

# The options that constrain a reply. One given for a call replaces any that is a default.
CONSTRAINTS = frozenset({"response_format", "grammar", "regex", "choices"})

_T = TypeVar("_T")


def merge(config: TextFields | None, options: Mapping[str, object]) -> dict[str, Any]:
    """The options that are set, with `options` winning over `config`."""
    if config is None:
        return normalize(options)
    if not isinstance(config, TextFields):
        raise InvalidArgumentError(
            f"config: must be a GenerationConfig, not {type(config).__name__}"
        )
    return normalize(vars(config)) | normalize(options)


def anchored(model: ModelName) -> str:
    """A name that does not depend on this process's folder."""
    return str(Path(model).absolute()) if Path(model).exists() else os.fspath(model)


def expect(name: str, value: object, kind: type[_T]) -> _T:
    if not isinstance(value, kind):
        raise InvalidArgumentError(f"{name}: must be a {kind.__name__}, not {type(value).__name__}")
    return value


def check_names(given: Mapping[str, object], options: Any) -> None:
    """Refuses a keyword argument that the `TypedDict` of `options` does not have."""
    if unknown := given.keys() - options.__optional_keys__:
        known = ", ".join(sorted(options.__optional_keys__))
        raise InvalidArgumentError(f"{min(unknown)}: no such option; there are {known}")


def normalize(options: Mapping[str, object]) -> dict[str, Any]:
    """As `TEXT.normalize`, but a type stays one, so that the reply can be parsed as it."""
    normal = TEXT.normalize(plain(options))
    for kind in _reply_types(options).values():
        normal["response_format"] = kind
    return normal


def _reply_types(options: Mapping[str, object]) -> dict[str, object]:
    """The `response_format`, under whichever name it has, if it is a type and not a schema."""
    spec = TEXT.call["response_format"]
    given = {name: options.get(name) for name in (spec.name, *spec.aliases)}
    return {k: v for k, v in given.items() if v is not None and not isinstance(v, Mapping)}


def plain(options: Mapping[str, Any]) -> dict[str, Any]:
    """The options as data, with a schema in place of a type, and a definition of a function."""
    tools = options.get("tools")
    if isinstance(tools, list | tuple) and any(map(callable, tools)):
        from ._tools import tool

        options = {**options, "tools": [tool(t).definition if callable(t) else t for t in tools]}
    if not (kinds := _reply_types(options)):
        return dict(options)
    from ._typed import schema_of

    return {**options, **{name: schema_of(kind) for name, kind in kinds.items()}}


def check(options: Mapping[str, object]) -> None:
    TEXT.check(plain(options))


split = TEXT.split


def conversation(messages: Messages) -> Messages:
    """Keeps a string from being taken as a prompt where messages were promised."""
    if isinstance(messages, str | bytes) or not isinstance(messages, Sequence):
        raise InvalidArgumentError(
            f"messages: must be a list of messages, not {type(messages).__name__}"
        )
    return messages
