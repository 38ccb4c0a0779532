"""Schemas and types as people write them. What each grammar allows is tested in inferna-grammar."""

import dataclasses
import datetime
import decimal
import enum
import json
import pathlib
import re
from typing import Annotated, Literal

import annotated_types as bounds
import inferna
import jsonschema
import pydantic
import pytest
from inferna import InvalidArgumentError, ParseError
from inferna.agents import ConstrainedAgent, ReActAgent, Tool, ToolCalled, ToolRejected, tool
from inferna.integrations.langchain import ChatInferna
from inferna.llama.llama_cpp import json_schema_to_grammar
from support import formats, tiny, user

pytestmark = pytest.mark.slow

NOISE = {"temperature": 1, "top_k": 0, "top_p": 1, "min_p": 0, "max_tokens": 600}
# Two equal strings, which no grammar can rule out, are all that a model with this bias writes.
TWINS = {"type": "array", "items": {"type": "string"}, "minItems": 2, "uniqueItems": True}
HASTY = {"temperature": 0, "logit_bias": formats.bias({'"': 90, "]}": 60})}


@pytest.fixture(scope="module")
def file(tmp_path_factory):
    return tiny.random_model(tmp_path_factory.mktemp("tiny") / "m.gguf", suppress=False)


@pytest.fixture(scope="module")
def wild(file):
    with inferna.LLM(file, logit_bias=formats.bias({'"': 4, "}],": 2}), **NOISE) as model:
        yield model


@pytest.fixture(params=formats.TEMPLATES)
def caller(request, file):
    with inferna.LLM(file, template=formats.TEMPLATES[request.param]) as model:
        yield model


def taking(**fields):
    return {"type": "object", "properties": fields, "required": list(fields)}


class Colour(enum.Enum):
    RED = "red"
    BLUE = "blue"


class Level(enum.IntEnum):
    LOW = 1
    HIGH = 2


@pytest.mark.parametrize(
    "kind",
    [
        set[Literal["a", "b"]],
        frozenset[Colour],
        pathlib.Path,
        pydantic.UUID4,
        pydantic.SecretStr,
        bytes,
        dict[Colour, bool],
        dict[Level, bool],
        dict[Literal["a", "b"], bool],
        dict[int, bool],
        Annotated[int, bounds.Gt(3), bounds.Lt(6)],
        Annotated[float | None, bounds.Interval(ge=0, le=1)],
        Annotated[int, bounds.MultipleOf(7)],
        Annotated[list[bool], bounds.Len(1, 2)],
        pydantic.conint(ge=1, le=3),
        pydantic.condecimal(max_digits=5, decimal_places=2),
        decimal.Decimal,
        datetime.timedelta,
        datetime.datetime,
    ],
    ids=str,
)
def test_everyday_field_types(wild, kind):
    records = dataclasses.make_dataclass("D", [("v", kind)]), pydantic.create_model("M", v=kind)
    for record in records:
        replies = [wild("a", response_format=record, seed=seed) for seed in range(6)]
        values = [reply.parsed.v for reply in replies if reply.finish_reason == "stop"]
        assert len(values) > 3 and any(values)


@pytest.mark.parametrize(
    ("pattern", "in_python"),
    [
        (r"^[\w-.]{2,5}\/\d$", r"^[\w.-]{2,5}/\d$"),
        (r"^\bab\b$", "^ab$"),
        (r"^{[^[\]]{2}}\<\u0041\>$", r"^\{[^][]{2}\}<A>$"),
        (r"^(?<y>\d{4})$", r"^\d{4}$"),
        (r"^(?!\.)(?!.*\.\.)[a.]{3}@x$", r"^a(\.a|a[a.])@x$"),
    ],
)
def test_everyday_patterns(wild, pattern, in_python):
    for seed in range(4):
        reply = wild("a", response_format={"type": "string", "pattern": pattern}, seed=seed)
        assert re.search(in_python, reply.parsed, re.ASCII)


@pytest.mark.parametrize(("kind", "most"), [("integer", 19), ("number", 37)])
def test_a_model_that_loves_digits_finishes_its_number(wild, kind, most):
    bias = formats.bias({"1": 90, ".": 60, "}": 30})
    reply = wild("a", response_format=taking(v={"type": kind}), temperature=0, logit_bias=bias)
    assert len(reply) == len('{"v": }') + most and reply.parsed["v"] > 1e18


def test_minus_zero_is_the_integer_zero(caller):
    tools = [{"name": "f", "parameters": taking(v={"type": "integer"})}]
    bias = formats.bias({"-": 90, "0": 60})
    (call,) = caller("a", tools=tools, tool_choice="f", temperature=0, logit_bias=bias).tool_calls
    assert json.dumps(call.arguments) == '{"v": 0}'


def test_an_answer_that_fails_the_check_is_an_error(wild):
    with pytest.raises(ParseError, match=r'tags: \["",""\] has non-unique elements'):
        wild("a", response_format=taking(tags=TWINS), **HASTY)
    with pytest.raises(ParseError, match="non-unique"):
        list(wild("a", response_format=TWINS, stream=True, **HASTY))
    with pytest.raises(ParseError, match='the stop string "0" cut it short'):
        wild("a", response_format={"const": 100}, stop="0")


def test_a_call_that_fails_the_check_says_so(wild):
    function = {"name": "f", "parameters": taking(tags=TWINS)}
    (call,) = wild("a", tools=[function], tool_choice="f", **HASTY).tool_calls
    assert call.arguments == {"tags": ["", ""]} and "non-unique" in call.error
    with pytest.raises(ParseError, match="the call to f does not fit"):
        wild("a", tools=[function | {"strict": True}], tool_choice="f", **HASTY)


@pytest.mark.parametrize("method", ["json_schema", "function_calling"])
def test_langchain_is_given_no_invalid_value(file, method):
    schema = taking(tags=TWINS) | {"title": "f"}
    with inferna.LLM(file, **HASTY) as llm, pytest.raises(ParseError, match="non-unique"):
        ChatInferna(model_path=llm).with_structured_output(schema, method=method).invoke("a")


@pytest.mark.parametrize("kind", [ConstrainedAgent, ReActAgent])
def test_an_agent_shows_the_model_what_the_check_found(file, kind):
    odd = taking(tags=TWINS, to={"type": "string", "pattern": "^(?!a)[ab]$", "x-order": 1})
    bias = HASTY["logit_bias"] | formats.bias({"C": 70, "\n": 95})
    with inferna.LLM(file, temperature=0, logit_bias=bias, reasoning=False) as llm:
        agent = kind(llm, [Tool("send", "", odd, pytest.fail)], max_steps=1)
        first = next(event for event in agent.stream("Go") if isinstance(event, ToolRejected))
    assert first.call.arguments == {"tags": ["", ""], "to": "b"} and "non-unique" in first.reason


def test_an_agents_tool_with_an_empty_schema_takes_nothing(file):
    with inferna.LLM(file, logit_bias=formats.bias({"C": 70, '"': 9}), reasoning=False) as llm:
        agent = ConstrainedAgent(llm, [Tool("now", "", {}, lambda: "noon")], max_steps=1)
        calls = [event.call for event in agent.stream("Go") if isinstance(event, ToolCalled)]
    assert calls and all(call.arguments == {} for call in calls)


BROKEN = [
    ({"$ref": "#/$defs/gone"}, r"at #/properties/x/\$ref: #/\$defs/gone is not in"),
    ({"type": "string", "pattern": "("}, "at #/properties/x/pattern: "),
    ({"type": "integer", "minimum": 2, "maximum": 1}, "at #/properties/x: no value can fit"),
]


@pytest.mark.parametrize(("field", "says"), BROKEN)
def test_a_broken_tool_fails_only_a_request_that_insists_on_it(caller, caplog, field, says):
    tools = [{"name": "clock"}, {"name": "odd", "parameters": taking(x=field)}]
    assert caller("a", tools=tools, max_tokens=1).finish_reason == "length"
    assert re.search(f"the parameters of odd: {says}", caplog.text)
    for insisting in {"tool_choice": "odd"}, {"tools": [tools[1] | {"strict": True}]}:
        with pytest.raises(InvalidArgumentError, match=f"the parameters of odd: {says}"):
            caller("a", **{"tools": tools} | insisting)


def test_an_agents_broken_tool_is_reported_and_still_runs(caplog):
    odd = Tool("odd", "", taking(x={"$ref": "#/gone"}, y={"type": "null"}), print)
    assert "the parameters of odd: at #/properties/x/$ref" in caplog.text
    assert odd._prepare({"x": 1, "y": None}) == {"x": 1, "y": None}
    with pytest.raises(ValueError, match="y: 1 is not"):
        odd._prepare({"x": 1, "y": 1})


@pytest.mark.parametrize(
    "more",
    [
        {"id": "note", "x-order": ["a"], "required": ["a b"]},
        {"minProperties": 2},
        {"oneOf": [{"required": ["a b"]}, {"required": ["n"]}]},
        {"if": {"required": ["n"]}, "then": {"required": ["m"]}, "else": {"required": ["a b"]}},
    ],
)
def test_every_notation_takes_every_kind_of_object(caller, more):
    fields = {"a b": {"type": "string", "pattern": "^[0-9]{2}$"}, "n": {"type": "boolean"}}
    schema = {"type": "object", "properties": fields | {"m": {"$ref": "#/properties/n"}}} | more
    tools = [{"name": "f", "parameters": schema}]
    for seed in range(5):
        (call,) = caller("a", tools=tools, tool_choice="f", seed=seed, **NOISE).tool_calls
        jsonschema.validate(call.arguments, schema)


@pytest.mark.parametrize("notation", ["xml", "gemma"])
@pytest.mark.parametrize(
    "schema",
    [
        {"properties": {"offset": {"type": "string"}, "mark": {"type": "string"}, "z": {}}},
        {"type": "object"},
    ],
)
def test_arguments_come_in_the_models_own_order(model_file, notation, schema):
    def turn(z, offset, mark):
        call = {"name": "read", "arguments": {"z": z, "offset": offset, "mark": mark}}
        return [user(f"{z} {offset} {mark}"), {"role": "assistant", "tool_calls": [call]}]

    messages = [*turn("a", "b", "c"), *turn("d", "e", "f"), *turn("g", "h", "i"), user("j k l")]
    with inferna.LLM(model_file, template=formats.TEMPLATES[notation], temperature=0) as llm:
        reply = llm.chat(
            messages, tools=[{"name": "read", "parameters": schema}], tool_choice="read"
        )
    assert list(reply.tool_calls[0].arguments) == ["z", "offset", "mark"]


def test_bare_text_is_a_string_where_only_that_fits(file):
    either = {"anyOf": [{"type": "integer", "minimum": 50}, {"enum": ["1"]}]}
    tools = [{"name": "f", "parameters": taking(v=either)}]
    with inferna.LLM(file, template=formats.TEMPLATES["xml"], temperature=0) as llm:
        for digit, value in ("1", "1"), ("7", 77):
            bias = formats.bias({digit: 60, "\n": 90})
            (call,) = llm("a", tools=tools, tool_choice="f", logit_bias=bias).tool_calls
            assert (call.arguments, call.error) == ({"v": value}, None)


def test_functions_are_tools(wild):
    def paint(colour: Colour):
        """Paints the wall."""

    @tool
    def dim(level: Annotated[int, bounds.Interval(ge=1, le=2)]): ...

    for name, allowed in ("paint", ["red", "blue"]), ("dim", [1, 2]):
        (call,) = wild.chat([user("a")], tools=[paint, dim], tool_choice=name).tool_calls
        assert [*call.arguments.values()] in ([value] for value in allowed)


def test_what_the_gbnf_converter_cannot_afford_is_refused():
    with pytest.raises(InvalidArgumentError, match="too many keys"):
        json_schema_to_grammar({"properties": {f"p{n}": {} for n in range(2000)}})
    with pytest.raises(InvalidArgumentError, match="more than 500 bytes"):
        json_schema_to_grammar(taking(**{"?" * 100_000: {}}))


@pytest.mark.parametrize(
    "template",
    [
        "{% set n = namespace(s=[]) %}{% for i in range(99999) %}{% set n.s = [n.s] %}{% endfor %}",
        "{{ 'a'" + " + 'a'" * 100_000 + " }}",
        "{% set n = namespace(s=1) %}{% for i in range(60) %}{% set n.s = n.s~n.s %}{% endfor %}",
    ],
    ids=["deep", "long", "large"],
)
def test_a_template_past_the_limits_is_refused(file, template):
    with pytest.raises(inferna.InfernaError, match="limit"):
        inferna.LLM(file, template=template + "{{ messages[0].content }}")("a", max_tokens=1)
