"""Python types as JSON Schemas, and JSON as instances of those types.

Each kind of type is described once, as its schema beside the function that builds a value.
"""

import dataclasses
import datetime
import enum
import inspect
import json
import types
import typing
import uuid
from collections.abc import Callable, Mapping, Sequence
from typing import Annotated, Any, Literal, NamedTuple, NotRequired, Required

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
        raise TypeError(f"{value!r} is not a {kinds[0].__name__}")
    return value


def _is_pydantic(kind: object) -> bool:
    return isinstance(kind, type) and hasattr(kind, "model_json_schema")


def _is_typed_dict(kind: object) -> bool:
    # `typing.is_typeddict` does not know the ones from typing_extensions.
    return isinstance(kind, type) and hasattr(kind, "__required_keys__")


class _Describer:
    def __init__(self) -> None:
        self.definitions: dict[str, Any] = {}
        self._classes: dict[type, _Codec] = {}

    def describe(self, kind: Any) -> _Codec:
        origin, arguments = typing.get_origin(kind) or kind, typing.get_args(kind)
        if kind is Any or kind is object:
            return _Codec({}, lambda value: value)
        if origin in (Annotated, Required, NotRequired):
            schema, build = self.describe(arguments[0])
            if others := [note for note in arguments[1:] if not isinstance(note, str)]:
                raise InvalidArgumentError(f"response_format: cannot enforce {others[0]!r}")
            notes = {"description": " ".join(arguments[1:])} if arguments[1:] else {}
            return _Codec(schema | notes, build)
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
        raise InvalidArgumentError(f"response_format: cannot describe {kind!r} in JSON")

    def _class(self, kind: type) -> _Codec:
        if kind is float:
            return _Codec({"type": "number"}, lambda value: float(_expect(value, float, int)))
        if kind in _SCALARS:
            return _Codec({"type": _SCALARS[kind]}, lambda value: _expect(value, kind))
        if kind in _FORMATS:
            name, read = _FORMATS[kind]
            return _Codec({"type": "string", "format": name}, lambda text: read(_expect(text, str)))
        if not (dataclasses.is_dataclass(kind) or _is_typed_dict(kind)):
            raise InvalidArgumentError(f"response_format: cannot describe {kind!r} in JSON")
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
            raise InvalidArgumentError(f"response_format: in {kind.__name__}, {error}") from None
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
        codecs = {name: self.describe(hint) for name, hint in hints.items()}
        schema: dict[str, Any] = {"type": "object"}
        # A dataclass without a docstring is given its signature as one.
        if kind.__doc__ and not kind.__doc__.startswith(f"{kind.__name__}("):
            schema["description"] = inspect.cleandoc(kind.__doc__)
        schema["properties"] = {name: codec.schema for name, codec in codecs.items()}
        schema |= {"required": required, "additionalProperties": False}

        def build(data: Any) -> Any:
            if not set(required) <= _expect(data, dict).keys() <= codecs.keys():
                raise ValueError(f"{list(data)} are not the fields of {kind.__name__}")
            return kind(**{name: codecs[name].build(value) for name, value in data.items()})

        return _Codec(schema, build)

    @staticmethod
    def _one_of(options: Sequence[Any]) -> _Codec:
        values = [option.value if isinstance(option, enum.Enum) else option for option in options]
        return _Codec({"enum": values}, lambda value: options[values.index(value)])

    @staticmethod
    def _tuple(codecs: list[_Codec]) -> _Codec:
        sizes = {"minItems": len(codecs), "maxItems": len(codecs)}
        schema = {"type": "array", "prefixItems": [codec.schema for codec in codecs], **sizes}

        def build(items: Any) -> Any:
            return tuple(
                c.build(item) for c, item in zip(codecs, _expect(items, list), strict=True)
            )

        return _Codec(schema, build)

    @staticmethod
    def _union(codecs: list[_Codec]) -> _Codec:
        def build(value: Any) -> Any:
            reasons = []
            for codec in codecs:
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


def parse(kind: Any, text: str) -> Any:
    try:
        if _is_pydantic(kind):
            return kind.model_validate_json(text)
        data = json.loads(text)
        return data if isinstance(kind, Mapping) else _Describer().describe(kind).build(data)
    except (TypeError, ValueError, RecursionError) as error:
        raise ParseError(f"cannot parse the reply: {error}") from error
