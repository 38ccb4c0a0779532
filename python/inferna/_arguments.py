"""The arguments of text generation."""

import os
from collections.abc import Mapping, Sequence
from typing import Any, TypeAlias, TypeVar

from ._option_types import TextFields
from ._specs import TEXT
from .errors import InvalidArgumentError

ModelName: TypeAlias = str | os.PathLike[str]
Messages: TypeAlias = Sequence[Mapping[str, Any]]
Prompt: TypeAlias = str | Messages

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
    if _is_type(options.get("response_format")):
        normal["response_format"] = options["response_format"]
    return normal


def _is_type(response_format: object) -> bool:
    return response_format is not None and not isinstance(response_format, Mapping)


def plain(options: Mapping[str, Any]) -> dict[str, Any]:
    """The options as data, with a schema in place of a type."""
    if not _is_type(options.get("response_format")):
        return dict(options)
    from ._typed import schema_of

    return {**options, "response_format": schema_of(options["response_format"])}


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
