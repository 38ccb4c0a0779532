"""Functions as tools: their schemas, and the checks of their arguments."""

import enum
import functools
import random
from dataclasses import dataclass
from decimal import Decimal
from typing import Annotated, Literal

import inferna
import jsonschema
import pydantic
import pytest
from inferna import InvalidArgumentError
from inferna.agents import (
    Agent,
    ConstrainedAgent,
    Ge,
    Le,
    MaxLen,
    MinLen,
    MultipleOf,
    Pattern,
    ReActAgent,
    ToolCalled,
    ToolRejected,
    ToolReturned,
    tool,
)
from support import tiny
from support.scripts import ScriptedModel, calls, says


class Size(enum.Enum):
    SMALL = "small"
    LARGE = "large"


@dataclass
class Point:
    x: Annotated[int, Ge(0), Le(9)]
    y: bool = False


class Tag(pydantic.BaseModel):
    size: Size


@tool
def order(
    code: Annotated[str, Pattern(r"^[a-z]{1,3}$")],
    count: Annotated[int, Ge(5), Le(50), MultipleOf(5)],
    points: Annotated[list[Point], MinLen(1), MaxLen(2)],
    size: Size = Size.SMALL,
    mode: Literal["a", "b"] = "a",
    note: Annotated[str | None, MaxLen(4)] = None,
    tag: Tag | None = None,
):
    """Orders things.

    Args:
        code: The thing's code,
            in lower case.
        count (int): How many.

    Returns:
        What was given.
    """
    return locals()


GOOD = {"code": "abc", "count": 10, "points": [{"x": 1}]}


def outcome(which, **arguments):
    return (
        Agent(ScriptedModel([calls(which.name, **arguments), says("Done")]), [which])
        .run("Go")
        .steps[1]
    )


def test_the_schema_comes_from_the_hints_and_the_docstring():
    fields = order.parameters["properties"]
    assert (order.name, order.description, order.parameters["required"]) == (
        "order",
        "Orders things.",
        list(GOOD),
    )
    assert fields["code"] == {
        "type": "string",
        "pattern": "^[a-z]{1,3}$",
        "description": "The thing's code, in lower case.",
    }
    assert fields["count"] == {
        "type": "integer",
        "minimum": 5,
        "maximum": 50,
        "multipleOf": 5,
        "description": "How many.",
    }
    assert (fields["points"]["minItems"], fields["size"], fields["mode"]) == (
        1,
        {"enum": ["small", "large"]},
        {"enum": ["a", "b"]},
    )
    assert fields["note"] == {"anyOf": [{"type": "string", "maxLength": 4}, {"type": "null"}]}
    assert order("a", 5, [])["code"] == "a"


@pytest.mark.parametrize(
    "doc",
    [
        ":param int a: The first\n    of two.\n:param b: No.",
        "Parameters\n----------\na : int\n    The first\n    of two.\nb : int\n    No.",
    ],
)
def test_other_styles_of_docstring(doc):
    def pair(a: int, b: int): ...

    pair.__doc__ = f"Pairs.\n\n{doc}"
    assert (tool(pair).description, tool(pair).parameters["properties"]["a"]["description"]) == (
        "Pairs.",
        "The first of two.",
    )


def test_arguments_are_converted_before_the_tool_runs():
    given = {
        "count": "10",
        "points": [{"x": 2.0, "y": "True"}],
        "size": "large",
        "note": 12,
        "tag": {"size": "small"},
    }
    value = outcome(order, **GOOD | given).value
    assert value == {
        "code": "abc",
        "count": 10,
        "points": [Point(2, True)],
        "size": Size.LARGE,
        "mode": "a",
        "note": "12",
        "tag": Tag(size=Size.SMALL),
    }
    assert type(value["points"][0].x) is int

    def either(value: int | str):
        return value

    assert [outcome(tool(either), value=value).value for value in ("7", 7)] == ["7", 7]


@pytest.mark.parametrize(
    ("arguments", "reason"),
    [
        ({"code": "abc\n"}, "code: 'abc\\n' must match"),
        ({"count": 0}, "count: 0 must be at least 5"),
        ({"count": 55}, "count: 55 must be at most 50"),
        ({"count": 12}, "count: 12 must be a multiple of 5"),
        ({"count": 10.5}, "count: Input should be a valid integer"),
        ({"count": True}, "count: True is not a number"),
        ({"points": []}, "points: [] must have a length of at least 1"),
        ({"points": [{"x": 10}]}, "points: x: 10 must be at most 9"),
        ({"points": [{}]}, "points: x: is missing"),
        ({"mode": "c"}, "mode: Input should be 'a' or 'b'"),
        ({"note": "too long"}, "note: 'too long' must have a length of at most 4"),
        ({"colour": "red"}, "colour: is not known"),
    ],
)
def test_a_bad_argument_is_named_and_the_tool_does_not_run(arguments, reason):
    event = outcome(order, **GOOD | arguments)
    assert isinstance(event, ToolRejected) and event.reason.startswith(reason)


def test_the_checks_agree_with_the_schema_on_random_arguments():
    seeded = random.Random(0)
    values = {
        "code": ["a", "abcd", "A", "", None, ["a"]],
        "count": [5, 50, 7, -5, 100, None, [5]],
        "points": [
            [{"x": 0}],
            [{"x": 9, "y": True}] * 2,
            [{"x": 1}] * 3,
            [{"x": -1}],
            [{"x": 1, "z": 1}],
            {},
        ],
        "size": ["small", "LARGE", None],
        "note": [None, "abcd", "abcde", []],
    }
    for _ in range(500):
        arguments = {
            name: seeded.choice(some[: seeded.choice([1, 2, 9])])
            for name, some in values.items()
            if seeded.random() < 0.95
        }
        assert isinstance(
            outcome(order, **arguments), ToolReturned
        ) == jsonschema.Draft202012Validator(order.parameters).is_valid(arguments), arguments


def test_methods_and_partials_are_tools_and_what_cannot_be_one_is_refused():
    class Till:
        def ring(self, amount: float, currency: str):
            """Rings up a sale."""

    assert list(tool(functools.partial(Till().ring, currency="EUR")).parameters["properties"]) == [
        "amount"
    ]

    def star(*values: int): ...
    def bounded(text: Annotated[str, Ge(1)]): ...
    def opaque(till: Till): ...

    for function, message in [
        (star, r"star: a model cannot supply \*values"),
        (bounded, "bounded: cannot enforce Ge"),
        (opaque, "opaque: cannot describe"),
        (lambda: 1, "name: "),
    ]:
        with pytest.raises(InvalidArgumentError, match=message):
            tool(function)


@pytest.mark.parametrize("kind", [ConstrainedAgent, ReActAgent])
@pytest.mark.slow
def test_even_random_weights_make_only_valid_calls(tmp_path, kind):
    wild = {"temperature": 3, "max_steps": 2, "max_tokens": 900}
    with inferna.LLM(tiny.random_model(tmp_path / "m.gguf", suppress=False)) as llm:
        steps = [
            step
            for seed in range(12)
            for step in kind(llm, [order], seed=seed, cautious=False, **wild).run("Order").steps
        ]
    assert any(isinstance(step, ToolCalled) for step in steps) and not any(
        isinstance(step, ToolRejected) for step in steps
    )


def test_nested_types_of_one_name_keep_their_own_schemas():
    def wrapper(kind):
        return pydantic.create_model(
            "Box", item=(pydantic.create_model("Item", id=(kind, ...)), ...)
        )

    Numbered, Named = wrapper(int), wrapper(str)

    @tool
    def pack(first: Numbered, second: Named):
        return first.item.id, second.item.id

    arguments = {"first": {"item": {"id": 1}}, "second": {"item": {"id": "b"}}}
    swapped = {"first": arguments["second"], "second": arguments["first"]}
    validator = jsonschema.Draft202012Validator(pack.parameters)
    assert validator.is_valid(arguments) and not validator.is_valid(swapped)
    assert outcome(pack, **arguments).value == (1, "b")


def test_pydantics_own_types_and_bounds_are_honoured():
    @tool
    def pay(amount: Annotated[Decimal, pydantic.Field(gt=0)], parts: dict[int, float]):
        return amount, parts

    assert outcome(pay, amount="1.10", parts={"1": 0.5}).value == (Decimal("1.10"), {1: 0.5})
    assert "greater than 0" in outcome(pay, amount=0, parts={}).reason
