"""Python types as JSON Schemas, and JSON as instances of those types, through pydantic."""

import json
from collections.abc import Callable, Mapping
from functools import lru_cache
from typing import Any, TypeAlias

import pydantic
from pydantic.json_schema import GenerateJsonSchema, JsonSchemaValue
from pydantic_core import ErrorDetails
from pydantic_core.core_schema import DecimalSchema, DictSchema, TypedDictSchema, any_schema

from ._hints import Translator
from .errors import InvalidArgumentError, ParseError

_Compiled: TypeAlias = tuple[pydantic.TypeAdapter[Any], dict[str, Any]]
"""What reads a type, and its schema."""

_REASONS = {"missing": "is missing", "extra_forbidden": "is not known"}
_BOUNDS = {
    "ge": "minimum",
    "gt": "exclusiveMinimum",
    "le": "maximum",
    "lt": "exclusiveMaximum",
    "multiple_of": "multipleOf",
}


class _Complete(GenerateJsonSchema):
    """Says what pydantic checks, but would leave out of the schema."""

    def generate_inner(self, schema: Any) -> JsonSchemaValue:
        """After a validator, pydantic gives a bound under its own name for it."""
        described = super().generate_inner(schema)
        return {_BOUNDS.get(key, key): value for key, value in described.items()}

    def decimal_schema(self, schema: DecimalSchema) -> JsonSchemaValue:
        """Its string could be any text, and its number have any digits."""
        number = super().decimal_schema(schema)["anyOf"][0]
        if (places := schema.get("decimal_places")) is not None:
            number.setdefault("multipleOf", float(f"1e-{places}"))
            if digits := schema.get("max_digits"):
                limit = 10 ** (digits - places)
                number = {"exclusiveMinimum": -limit, "exclusiveMaximum": limit} | number
        text = {"type": "string", "pattern": r"^-?[0-9]{1,40}(\.[0-9]{1,40})?$"}
        return {"anyOf": [number, text]} if len(number) == 1 else dict(number)

    def dict_schema(self, schema: DictSchema) -> JsonSchemaValue:
        """A key is always a string in JSON, whatever its type."""
        described = super().dict_schema(schema)
        keys = self.resolve_ref_schema(self.generate_inner(schema.get("keys_schema", any_schema())))
        if "enum" in keys:
            names = [key if isinstance(key, str) else json.dumps(key) for key in keys["enum"]]
            described["propertyNames"] = {"enum": names}
        elif keys.get("type") == "integer":
            described["propertyNames"] = {"pattern": "^(0|-?[1-9][0-9]{0,17})$"}
        return described


class _Brief(_Complete):
    """A schema goes into prompts, where titles that repeat the names would only cost tokens."""

    def field_title_should_be_set(self, schema: object) -> bool:
        return False

    def typed_dict_schema(self, schema: TypedDictSchema) -> JsonSchemaValue:
        described = super().typed_dict_schema(schema)
        described.pop("title", None)
        return described

    def sort(self, value: JsonSchemaValue, parent_key: str | None = None) -> JsonSchemaValue:
        return value


def _compile(translator: Translator, hint: Any) -> _Compiled:
    try:
        adapter: pydantic.TypeAdapter[Any] = pydantic.TypeAdapter(hint)
        adapter.rebuild(_types_namespace=translator.records)
        return adapter, adapter.json_schema(schema_generator=_Brief)
    except (pydantic.PydanticUserError, NameError) as error:
        reason = str(error).partition("\n")[0].partition(". ")[0]
        raise translator.refusal(f"cannot describe a type in JSON: {reason}") from error


def _reply_type(kind: Any) -> _Compiled:
    # Unions in different orders are equal, but are not read alike.
    return _cached_reply_type(kind, repr(kind))


@lru_cache(256)
def _cached_reply_type(kind: Any, _spelling: str) -> _Compiled:
    if isinstance(kind, type) and issubclass(kind, pydantic.BaseModel):
        return pydantic.TypeAdapter(kind), kind.model_json_schema(schema_generator=_Complete)
    translator = Translator("response_format")
    return _compile(translator, translator.hint(kind))


def _explain(error: pydantic.ValidationError) -> str:
    def one(fault: ErrorDetails) -> str:
        # The place also has list indices, and labels such as `list[int]` for a union's members.
        names = [part for part in fault["loc"] if isinstance(part, str) and "[" not in part]
        reason = _REASONS.get(fault["type"]) or fault["msg"].removeprefix("Value error, ")
        return ": ".join([*names, reason])

    return "; ".join(dict.fromkeys(map(one, error.errors())))


def schema_of(kind: Any) -> dict[str, Any]:
    try:
        hash(kind)
    except TypeError:
        raise InvalidArgumentError(f"response_format: cannot describe {kind!r} in JSON") from None
    return dict(_reply_type(kind)[1])


def arguments(
    owner: str, hints: Mapping[str, Any], required: list[str]
) -> tuple[dict[str, Any], Callable[[Any], dict[str, Any]]]:
    """The schema of a function's parameters, and what converts and checks their values."""
    translator = Translator(owner)
    adapter, schema = _compile(translator, translator.fields("Arguments", hints, required))

    def convert(given: Any) -> dict[str, Any]:
        try:
            return dict(adapter.validate_json(json.dumps(given)))
        except pydantic.ValidationError as error:
            raise ValueError(_explain(error)) from error

    return schema | {"required": required}, convert


def parse(kind: Any, text: str) -> Any:
    try:
        if isinstance(kind, Mapping):
            return json.loads(text)
        return _reply_type(kind)[0].validate_json(text)
    except pydantic.ValidationError as error:
        raise ParseError(f"cannot parse the reply: {_explain(error)}") from error
    except (TypeError, ValueError, RecursionError) as error:
        raise ParseError(f"cannot parse the reply: {error}") from error
