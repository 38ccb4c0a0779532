"""The options that Rust declares, for the code that merges them and that makes flags of them."""

import json
from collections.abc import Mapping
from typing import Any, NamedTuple

from . import _native
from .errors import InvalidArgumentError


class OptionSpec(NamedTuple):
    """One declaration. `OptionSpec` in inferna-core says what the fields mean."""

    name: str
    doc: str
    help: str
    value_type: dict[str, Any]
    default: Any
    allowed: str | None
    aliases: list[str]
    flags: list[str]
    one_or_more: bool
    count_sets: str | None
    flag_reads_file: bool
    per_request: bool
    internal: bool
    python_type: str | None


def read_specs(declared: list[dict[str, Any]]) -> dict[str, OptionSpec]:
    return {fields["name"]: OptionSpec(**fields) for fields in declared if not fields["internal"]}


class ModelOptions:
    """The options of one kind of model: those for loading it, and those for each call."""

    def __init__(self, native: _native.ModelOptions) -> None:
        self._native = native
        self.load, self.call = map(read_specs, json.loads(native.specs()))
        self.specs = self.load | self.call
        self.names = {name for spec in self.specs.values() for name in (spec.name, *spec.aliases)}
        """Every name and alias."""

    def normalize(self, options: Mapping[str, object]) -> dict[str, Any]:
        """The options that are set, under their own names and as plain data.

        An unknown name is kept, even when it is None, for the call to refuse.
        """
        known = {name: value for name, value in options.items() if name in self.names}
        unknown = {name: value for name, value in options.items() if name not in known}
        return {**json.loads(self._native.normalize(known)), **unknown}

    def check(self, options: Mapping[str, object]) -> None:
        self._native.check(dict(options))

    def split(self, options: Mapping[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
        """The load options, and the rest."""
        load = {name: value for name, value in options.items() if name in self.load}
        return load, {name: value for name, value in options.items() if name not in load}

    def defaults(self, given: Mapping[str, object]) -> dict[str, Any]:
        """Those of a model's options that are defaults for its calls."""
        return self.split(self.normalize(given))[1]

    def for_call(self, defaults: dict[str, Any], given: Mapping[str, object]) -> dict[str, Any]:
        if fixed := given.keys() & self.load:
            raise InvalidArgumentError(f"{min(fixed)}: is fixed when the model loads")
        return defaults | self.normalize(given)


TEXT, EMBEDDING, SPEECH, IMAGE = map(ModelOptions, _native.ModelOptions.all())
SUBTITLE = read_specs(json.loads(_native.SubtitleWriter.specs()))
