"""Python types as JSON Schemas, and JSON as instances of those types.

Each kind of type is described once, as its schema beside the function that builds a value.
"""

import contextlib
import copy
import dataclasses
import datetime
import enum
import inspect
import json
import types
import typing
import uuid
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from typing import Annotated, Any, Literal, NamedTuple, NotRequired, Required

from ._bounds import Bound
from .errors import InvalidArgumentError, ParseError

_SCALARS = {str: "string", int: "integer", float: "number", bool: "boolean", type(None): "null"}
_FORMATS: dict[object, tuple[str, Callable[[str], object]]] = {
    datetime.date: ("date", datetime.date.fromisoformat),
    datetime.time: ("time", lambda text: datetime.time.fromisoformat(text.upper())),
    datetime.datetime: ("date-time", lambda text: datetime.datetime.fromisoformat(text.upper())),
    uuid.UUID: ("uuid", uuid.UUID),
}


class _Codec(NamedTuple):
    schema: dict[str, Any]
    build: Callable[[Any], Any]
    """Raises `ValueError` or `TypeError` for data of another shape, which is how unions choose."""


def _expect(value: Any, *kinds: type) -> Any:
    if type(value) not in kinds:
        raise TypeError(f"{value!r} is not of type {kinds[0].__name__}")
    return value


def _is_pydantic(kind: object) -> bool:
    return isinstance(kind, type) and hasattr(kind, "model_json_schema")


def _is_typed_dict(kind: object) -> bool:
    # `typing.is_typeddict` does not know the ones from typing_extensions.
    return isinstance(kind, type) and hasattr(kind, "__required_keys__")


class _Describer:
    """With `lenient`, a number or a truth value may come as text, and text as a number."""

    def __init__(self, owner: str = "response_format", lenient: bool = False) -> None:
        self._owner, self._lenient = owner, lenient
        self.definitions: dict[str, Any] = {}
        self._classes: dict[type, _Codec] = {}

    def describe(self, kind: Any) -> _Codec:
        origin, arguments = typing.get_origin(kind) or kind, typing.get_args(kind)
        if kind is Any or kind is object:
            return _Codec({}, lambda value: value)
        if origin in (Annotated, Required, NotRequired):
            return self._annotated(self.describe(arguments[0]), arguments[1:])
        if origin is Literal or isinstance(kind, enum.EnumType):
            return self._one_of(arguments or list(kind))
        if origin in (typing.Union, types.UnionType):
            return self._union([self.describe(argument) for argument in arguments])
        if origin in (list, Sequence) or (origin is tuple and arguments[1:] == (...,)):
            schema, build = self.describe(arguments[0] if arguments else Any)
            make = tuple if origin is tuple else list
            array = {"type": "array", "items": schema}
            return _Codec(array, lambda items: make(map(build, _expect(items, list))))
        if origin is tuple and arguments:
            return self._tuple([self.describe(argument) for argument in arguments])
        if origin in (dict, Mapping) and arguments[:1] in ((), (str,)):
            schema, build = self.describe(arguments[1] if arguments else Any)
            mapping = {"type": "object", "additionalProperties": schema}
            return _Codec(mapping, lambda d: {k: build(v) for k, v in _expect(d, dict).items()})
        if isinstance(kind, type):
            return self._class(kind)
        raise InvalidArgumentError(f"{self._owner}: cannot describe {kind!r} in JSON")

    def _annotated(self, codec: _Codec, notes: Sequence[object]) -> _Codec:
        schema, bounds = copy.deepcopy(codec.schema), []
        for note in notes:
            if isinstance(note, str):
                schema["description"] = f"{schema.get('description', '')} {note}".strip()
                continue
            # Of an optional value, it bounds the one that is there.
            targets = [s for s in schema.get("anyOf", [schema]) if s.get("type") != "null"]
            for target in targets:
                if not (isinstance(note, Bound) and (keyword := note.keyword(target.get("type")))):
                    raise InvalidArgumentError(
                        f"{self._owner}: cannot enforce {note!r} on {target}"
                    )
                target.update(keyword)
                bounds.append(note)

        def build(data: Any) -> Any:
            value = codec.build(data)
            for bound in bounds:
                if value is not None and (fault := bound.fault(value)):
                    raise ValueError(f"{data!r} must {fault}")
            return value

        return _Codec(schema, build)

    def _scalar(self, kind: type, value: Any) -> Any:
        if self._lenient and kind is str and type(value) in (int, float):
            return str(value)
        if self._lenient and kind is not str and isinstance(value, str):
            with contextlib.suppress(ValueError):
                value = json.loads(value.lower())
        if self._lenient and kind is int and isinstance(value, float) and value.is_integer():
            return int(value)
        return float(_expect(value, float, int)) if kind is float else _expect(value, kind)

    def _class(self, kind: type) -> _Codec:
        if kind in _SCALARS:
            return _Codec({"type": _SCALARS[kind]}, partial(self._scalar, kind))
        if _is_pydantic(kind):
            model: Any = kind
            schema = model.model_json_schema()
            self.definitions |= schema.pop("$defs", {})
            return _Codec(schema, lambda data: model.model_validate_json(json.dumps(data)))
        if kind in _FORMATS:
            name, read = _FORMATS[kind]
            return _Codec({"type": "string", "format": name}, lambda text: read(_expect(text, str)))
        if not (dataclasses.is_dataclass(kind) or _is_typed_dict(kind)):
            raise InvalidArgumentError(f"{self._owner}: cannot describe {kind!r} in JSON")
        if kind not in self._classes:
            # The reference comes first, since the class may contain itself.
            name = f"{kind.__name__.encode('ascii', 'ignore').decode()}{len(self._classes) or ''}"
            reference = {"$ref": f"#/$defs/{name or 0}"}
            self._classes[kind] = _Codec(reference, lambda value: record.build(value))
            record = self._record(kind)
            self.definitions[name or "0"] = record.schema
        return self._classes[kind]

    def _record(self, kind: Any) -> _Codec:
        try:
            hints = typing.get_type_hints(kind, localns={kind.__name__: kind}, include_extras=True)
        except NameError as error:
            raise InvalidArgumentError(f"{self._owner}: in {kind.__name__}, {error}") from None
        if _is_typed_dict(kind):
            # With postponed annotations, `__required_keys__` misses these two markers.
            markers = {name: typing.get_origin(hint) for name, hint in hints.items()}
            required = [
                name
                for name, marker in markers.items()
                if marker is Required
                or (marker is not NotRequired and name in kind.__required_keys__)
            ]
        else:
            fields = [field for field in dataclasses.fields(kind) if field.init]
            hints = {field.name: hints[field.name] for field in fields}
            required = [f.name for f in fields if f.default is f.default_factory]
        schema, build = self.fields(hints, required)
        # A dataclass without a docstring is given its signature as one.
        if kind.__doc__ and not kind.__doc__.startswith(f"{kind.__name__}("):
            schema = {"type": "object", "description": inspect.cleandoc(kind.__doc__)} | schema
        return _Codec(schema, lambda data: kind(**build(data)))

    def fields(self, hints: Mapping[str, Any], required: list[str]) -> _Codec:
        codecs = {name: self.describe(hint) for name, hint in hints.items()}
        properties = {name: codec.schema for name, codec in codecs.items()}
        schema = {"type": "object", "properties": properties, "required": required}

        def build(data: Any) -> dict[str, Any]:
            values = {}
            for name in (*required, *_expect(data, dict)):
                if name not in data or name not in codecs:
                    raise ValueError(f"{name}: is {'not known' if name in data else 'missing'}")
            for name, value in data.items():
                try:
                    values[name] = codecs[name].build(value)
                except (TypeError, ValueError) as error:
                    raise ValueError(f"{name}: {error}") from error
            return values

        return _Codec(schema | {"additionalProperties": False}, build)

    @staticmethod
    def _one_of(options: Sequence[Any]) -> _Codec:
        values = [option.value if isinstance(option, enum.Enum) else option for option in options]

        def build(value: Any) -> Any:
            if value not in values:
                raise ValueError(f"{value!r} is not one of {values}")
            return options[values.index(value)]

        return _Codec({"enum": values}, build)

    @staticmethod
    def _tuple(codecs: list[_Codec]) -> _Codec:
        sizes = {"minItems": len(codecs), "maxItems": len(codecs)}
        schema = {"type": "array", "prefixItems": [codec.schema for codec in codecs], **sizes}

        def build(items: Any) -> Any:
            return tuple(
                c.build(item) for c, item in zip(codecs, _expect(items, list), strict=True)
            )

        return _Codec(schema, build)

    def _union(self, codecs: list[_Codec]) -> _Codec:
        def build(value: Any) -> Any:
            reasons, own = [], _SCALARS.get(type(value))
            # A value that is of one of the types is not converted to another.
            for codec in sorted(codecs, key=lambda c: self._lenient and c.schema != {"type": own}):
                try:
                    return codec.build(value)
                except (TypeError, ValueError) as error:
                    reasons.append(str(error))
            raise ValueError("; ".join(reasons))

        return _Codec({"anyOf": [codec.schema for codec in codecs]}, build)


def schema_of(kind: Any) -> dict[str, Any]:
    if _is_pydantic(kind):
        return dict(kind.model_json_schema())
    describer = _Describer()
    schema, definitions = describer.describe(kind).schema, describer.definitions
    # A model that is shown the schema reads it better without a reference at the top.
    if list(schema) == ["$ref"] and f'"{schema["$ref"]}"' not in json.dumps(
        definitions, default=str
    ):
        schema = definitions.pop(schema["$ref"].removeprefix("#/$defs/"))
    return schema | ({"$defs": definitions} if definitions else {})


def arguments(
    owner: str, hints: Mapping[str, Any], required: list[str]
) -> tuple[dict[str, Any], Callable[[Any], dict[str, Any]]]:
    """The schema of a function's parameters, and what converts and checks their values."""
    describer = _Describer(owner, lenient=True)
    schema, build = describer.fields(hints, required)
    return schema | ({"$defs": describer.definitions} if describer.definitions else {}), build


def parse(kind: Any, text: str) -> Any:
    try:
        if _is_pydantic(kind):
            return kind.model_validate_json(text)
        data = json.loads(text)
        return data if isinstance(kind, Mapping) else _Describer().describe(kind).build(data)
    except (TypeError, ValueError, RecursionError) as error:
        raise ParseError(f"cannot parse the reply: {error}") from error
