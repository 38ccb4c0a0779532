"""Rewrites type hints where pydantic alone would read them otherwise than our manual says.

It would ignore our bounds and a description in `Annotated`, allow unknown fields in a dataclass,
take `true` for a number, and refuse a `typing.TypedDict` on Python 3.11.
"""

import copy
import dataclasses
import enum
import inspect
import types
import typing
from collections.abc import Collection, Mapping
from typing import Annotated, Any, Literal, NotRequired, Required

import pydantic
import typing_extensions
from pydantic.dataclasses import is_pydantic_dataclass
from pydantic_core import CoreSchema, core_schema

from ._bounds import Bound
from .errors import InvalidArgumentError

_CONFIG = pydantic.ConfigDict(extra="forbid", coerce_numbers_to_str=True)
# These can be subscripted with values that are known only at run time.
_Annotated: Any = Annotated
_Literal: Any = Literal
_NotRequired: Any = NotRequired
_TypedDict: Any = typing_extensions.TypedDict
_Union: Any = typing.Union


@dataclasses.dataclass(frozen=True)
class _Described:
    text: str

    def __get_pydantic_json_schema__(
        self, core: CoreSchema, handler: pydantic.GetJsonSchemaHandler
    ) -> dict[str, Any]:
        schema = handler(core)
        return schema | {"description": f"{schema.get('description', '')} {self.text}".strip()}


@dataclasses.dataclass(frozen=True, eq=False)
class _Bounded:
    bound: Bound
    translator: "Translator"

    def _check(self, value: Any) -> Any:
        if value is not None and (fault := self.bound.fault(value)):
            raise ValueError(f"{value!r} must {fault}")
        return value

    def __get_pydantic_core_schema__(
        self, kind: Any, handler: pydantic.GetCoreSchemaHandler
    ) -> CoreSchema:
        return core_schema.no_info_after_validator_function(self._check, handler(kind))

    def __get_pydantic_json_schema__(
        self, core: CoreSchema, handler: pydantic.GetJsonSchemaHandler
    ) -> dict[str, Any]:
        schema = copy.deepcopy(handler(core))
        # Of an optional value, it bounds the one that is there.
        for target in schema.get("anyOf", [schema]):
            if target.get("type") != "null":
                if not (keyword := self.bound.keyword(target.get("type"))):
                    raise self.translator.refusal(f"cannot enforce {self.bound!r} on {target}")
                target.update(keyword)
        return schema


def _refuse_bool(value: object) -> object:
    if isinstance(value, bool):
        raise ValueError(f"{value!r} is not a number")
    return value


def _is_record(kind: object) -> bool:
    is_dataclass = isinstance(kind, type) and dataclasses.is_dataclass(kind)
    if isinstance(kind, type) and is_pydantic_dataclass(kind):
        return False
    return is_dataclass or typing_extensions.is_typeddict(kind)


class Translator:
    """Rewrites the hints of one reply type, or of one tool, which is their `owner`."""

    def __init__(self, owner: str) -> None:
        self._owner = owner
        self._names: dict[type, str] = {}
        self.records: dict[str, Any] = {}
        """What each dataclass and `TypedDict` became, by the name of its forward references."""

    def refusal(self, reason: str) -> InvalidArgumentError:
        return InvalidArgumentError(f"{self._owner}: {reason}")

    def hint(self, kind: Any) -> Any:
        origin, arguments = typing.get_origin(kind), typing.get_args(kind)
        if isinstance(kind, str):
            raise self.refusal(f"cannot describe {kind!r} in JSON")
        if origin is Annotated:
            # pydantic's `conint` and its like have a None for each bound that is not set.
            notes = [self._note(note) for note in arguments[1:] if note is not None]
            return _Annotated[self.hint(arguments[0]), *notes] if notes else self.hint(arguments[0])
        if origin in (Required, NotRequired):
            return self.hint(arguments[0])
        if origin in (typing.Union, types.UnionType):
            return _Union[*map(self.hint, arguments)]
        if origin is Literal or isinstance(kind, enum.EnumType):
            return self._one_of(arguments or list(kind))
        if isinstance(origin, type) and arguments:
            # Only pydantic's own enums are read from the string that a key is.
            kept = issubclass(origin, Mapping) and isinstance(arguments[0], enum.EnumType)
            return types.GenericAlias(
                origin, (*arguments[:kept], *map(self.hint, arguments[kept:]))
            )
        if kind is int or kind is float:
            return _Annotated[kind, pydantic.BeforeValidator(_refuse_bool)]
        return self._record(kind) if _is_record(kind) else kind

    def _note(self, note: object) -> object:
        if isinstance(note, str):
            return _Described(note)
        if isinstance(note, Bound):
            return _Bounded(note, self)
        if type(note).__module__.partition(".")[0] in ("pydantic", "annotated_types"):
            return note
        raise self.refusal(f"cannot enforce {note!r}")

    @staticmethod
    def _one_of(members: Collection[Any]) -> Any:
        """Lists an enum's values in place, since small models do not follow a `$ref`."""
        values = [m.value if isinstance(m, enum.Enum) else m for m in members]
        # By type too, since 1 equals True.
        known = {(type(value), value): m for value, m in zip(values, members, strict=True)}
        return _Annotated[
            _Literal[*values],
            pydantic.AfterValidator(lambda value: known[type(value), value]),
            pydantic.WithJsonSchema({"enum": values}),
        ]

    def _record(self, kind: Any) -> Any:
        if name := self._names.get(kind):
            return self.records.get(name) or typing.ForwardRef(name)
        name = self._names[kind] = f"record_{id(kind)}"
        try:
            hints = typing.get_type_hints(kind, localns={kind.__name__: kind}, include_extras=True)
        except NameError as error:
            raise self.refusal(f"in {kind.__name__}, {error}") from None
        if dataclasses.is_dataclass(kind):
            fields = [field for field in dataclasses.fields(kind) if field.init]
            hints = {field.name: hints[field.name] for field in fields}
            required = [f.name for f in fields if f.default is f.default_factory]
        else:
            # With postponed annotations, `__required_keys__` misses these two markers.
            markers = {key: typing.get_origin(hint) for key, hint in hints.items()}
            required = [
                key
                for key, marker in markers.items()
                if marker is Required
                or (marker is not NotRequired and key in kind.__required_keys__)
            ]
        data = self.fields(kind.__name__, hints, required)
        # A dataclass without a docstring is given its signature as one.
        if kind.__doc__ and not kind.__doc__.startswith(f"{kind.__name__}("):
            data.__doc__ = inspect.cleandoc(kind.__doc__)
        build: Any = kind
        self.records[name] = _Annotated[data, pydantic.AfterValidator(lambda own: build(**own))]
        return self.records[name]

    def fields(self, name: str, hints: Mapping[str, Any], required: Collection[str]) -> Any:
        """A `TypedDict` that has these fields and no others."""
        fields = {key: self.hint(hint) for key, hint in hints.items()}
        marked = {k: hint if k in required else _NotRequired[hint] for k, hint in fields.items()}
        return pydantic.with_config(_CONFIG)(_TypedDict(name, marked))
