"""A function that a model may call, described by its hints and its docstring."""

from __future__ import annotations

import inspect
import logging
import re
import types
import typing
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import dataclass, field, replace
from typing import Any, Generic, ParamSpec, overload

from typing_extensions import TypeVar

from . import _native
from .errors import InvalidArgumentError
from .response import ToolCall

_T = TypeVar("_T")
_P = ParamSpec("_P")
# With a `ParamSpec` or a bound here, mypy would take a list of unlike tools for a `list[object]`.
_Function_co = TypeVar("_Function_co", covariant=True, default=Any)


@dataclass(frozen=True)
class ToolContext(Generic[_T]):
    """An agent gives this to a parameter that has it as its hint. The model knows nothing of it."""

    value: _T
    """The run's `context`, such as the user or a database."""
    call: ToolCall
    """The call that is being made. Its `id` is the same after a pause."""


@dataclass(frozen=True, eq=False)
class Tool(Generic[_Function_co]):
    """A function, with what a model is told of it. Calling it calls the function.

    `tool` makes one from hints. Made directly, its arguments are checked against `parameters`.
    """

    name: str
    description: str
    parameters: Mapping[str, Any]
    """The JSON Schema of its arguments."""
    function: Callable[..., Any]
    """It may be async."""
    timeout: float | None = None
    """Seconds after which the model is told that the call failed."""
    _convert: Callable[[Mapping[str, Any]], dict[str, Any]] | None = field(default=None, repr=False)
    _asynchronous: Callable[..., Awaitable[Any]] | None = field(default=None, repr=False)
    _gives: object = field(default=None, repr=False)
    _contexts: tuple[str, ...] = field(default=(), repr=False)
    _worker: Any = field(default=None, repr=False)
    parallel: bool = field(default=False, kw_only=True)
    """Whether its calls are safe to run together, and beside those of other such tools."""
    read_only: bool | None = field(default=None, kw_only=True)
    """Whether it changes nothing. With None, an agent goes by its name and description."""

    def __post_init__(self) -> None:
        if not re.fullmatch(r"[A-Za-z0-9_.:/-]{1,128}", self.name):
            raise InvalidArgumentError(
                f"name: a tool's has only letters, digits and _-.:/, unlike {self.name!r}"
            )
        if self.timeout is not None and not self.timeout > 0:
            raise InvalidArgumentError("timeout: must be above 0")
        if not self._convert and (fault := _native.schema_fault(self.parameters)):
            logger = logging.getLogger("inferna")
            logger.warning("the parameters of %s: %s; that is not enforced", self.name, fault)

    def __call__(self: Tool[Callable[_P, _T]], *args: _P.args, **kwargs: _P.kwargs) -> _T:
        return typing.cast(_T, self.function(*args, **kwargs))

    def _prepare(self, given: Mapping[str, Any]) -> dict[str, Any]:
        """The arguments for the function, or a `ValueError` that says what is wrong with them."""
        if self._convert:
            return self._convert(given)
        if misfit := _native.misfit(self.parameters, given):
            raise ValueError(misfit)
        return dict(given)

    @property
    def definition(self) -> dict[str, Any]:
        """In OpenAI's form, for `tools=`."""
        function = {
            "name": self.name,
            "description": self.description,
            "parameters": self.parameters,
        }
        return {"type": "function", "function": function}


@overload
def tool(
    function: Callable[_P, _T],
    /,
    *,
    name: str | None = None,
    description: str | None = None,
    timeout: float | None = None,
    parallel: bool | None = None,
    read_only: bool | None = None,
) -> Tool[Callable[_P, _T]]: ...


@overload
def tool(
    *,
    name: str | None = None,
    description: str | None = None,
    timeout: float | None = None,
    parallel: bool | None = None,
    read_only: bool | None = None,
) -> Callable[[Callable[_P, _T]], Tool[Callable[_P, _T]]]: ...


def tool(
    function: Callable[..., Any] | None = None,
    /,
    *,
    name: str | None = None,
    description: str | None = None,
    timeout: float | None = None,
    parallel: bool | None = None,
    read_only: bool | None = None,
) -> Tool | Callable[[Callable[..., Any]], Tool]:
    """Makes a function a tool. Arguments are converted to its hints, and checked, before it runs.

    Args:
        function: It may be async. A parameter with no hint takes any JSON value.
        name: The default is the function's.
        description: The default is the docstring, whose `Args` describe the parameters.
        timeout: Seconds after which the model is told that the call failed. An async function is
            then cancelled, and any other goes on in the background.
        parallel: Lets its calls run together, on threads, with neighbouring calls of such tools.
        read_only: Whether it changes nothing. If so, a cautious agent never holds its calls back.
    """

    def make(function: Callable[..., Any]) -> Tool:
        made = function if isinstance(function, Tool) else _describe(function, name)
        changes = {
            "name": name,
            "description": description,
            "timeout": timeout,
            "parallel": parallel,
            "read_only": read_only,
        }
        given: dict[str, Any] = {key: value for key, value in changes.items() if value is not None}
        return replace(made, **given)

    return make if function is None else make(function)


def _describe(function: Callable[..., Any], name: str | None) -> Tool:
    # Here, so that only a program that has tools waits for them to load.
    import docstring_parser

    from . import _typed

    if not callable(function):
        raise InvalidArgumentError(f"tools: must be functions, not {type(function).__name__}")
    # A partial is described by the function inside it, and so is a wrapper of one.
    unwrapped = inspect.unwrap(function)
    inner = getattr(unwrapped, "func", function if inspect.isroutine(unwrapped) else unwrapped)
    name = name or str(getattr(inner, "__name__", type(inner).__name__))
    doc = docstring_parser.parse(inspect.getdoc(inner) or "")
    described = {parameter.arg_name: parameter.description for parameter in doc.params}
    try:
        hints = typing.get_type_hints(
            inner if inspect.isroutine(inner) else type(inner).__call__, include_extras=True
        )
    except NameError as error:
        raise InvalidArgumentError(f"{name}: in its hints, {error}") from None
    fields, defaults, contexts = {}, {}, []
    for key, parameter in inspect.signature(function).parameters.items():
        if key in getattr(unwrapped, "keywords", ()):
            continue
        if parameter.kind not in (parameter.POSITIONAL_OR_KEYWORD, parameter.KEYWORD_ONLY):
            raise InvalidArgumentError(
                f"{name}: a model cannot supply {parameter}; name each parameter"
            )
        if _is_context(hints.get(key)):
            contexts.append(key)
            continue
        fields[key] = hints.get(key, Any)
        if description := described.get(key):
            fields[key] = typing.Annotated[fields[key], " ".join(description.split())]
        if parameter.default is not parameter.empty:
            defaults[key] = parameter.default
    schema, build = _typed.arguments(name, fields, [key for key in fields if key not in defaults])
    return Tool(
        name,
        " ".join((doc.description or "").split()),
        schema,
        function,
        _convert=lambda given: defaults | build(given),
        _gives=hints.get("return"),
        _contexts=tuple(contexts),
    )


def _is_context(hint: object) -> bool:
    origin = typing.get_origin(hint)
    if origin in (typing.Union, types.UnionType, typing.Annotated):
        return any(map(_is_context, typing.get_args(hint)))
    return (origin or hint) is ToolContext
