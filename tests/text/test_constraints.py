"""Replies held to schemas, types, patterns, grammars and choices."""

import asyncio
import dataclasses
import datetime
import enum
import json
import math
import pickle
import random
import re
from typing import Annotated, Literal, NotRequired, TypedDict

import inferna
import jsonschema
import pydantic
import pytest
from support import cli, output, tiny, user

ADA = "Convert to JSON: name = Ada Lovelace, age = 36"
PERSON = {
    "type": "object",
    "properties": {"name": {"type": "string"}, "age": {"type": "integer"}},
    "required": ["name", "age"],
}


@pytest.fixture(scope="module")
def wild(tmp_path_factory):
    """Random weights, free to write any token: whatever is right about its text, the rule did."""

    def allow_all(writer):
        writer.add_array("tokenizer.ggml.suppress_tokens", [0])

    file = tiny.random_model(tmp_path_factory.mktemp("tiny") / "m.gguf", edit=allow_all)
    with inferna.LLM(file, temperature=1, top_k=0, top_p=1, min_p=0, max_tokens=3000) as model:
        yield model


@dataclasses.dataclass
class Person:
    name: str
    age: int


class PersonDict(TypedDict):
    name: str
    age: int


class PersonModel(pydantic.BaseModel):
    name: str
    age: int


@pytest.mark.parametrize(
    ("response_format", "make"),
    [
        (PERSON, dict),
        ({"type": "json_schema", "json_schema": {"name": "person", "schema": PERSON}}, dict),
        (Person, Person),
        (PersonDict, dict),
        (PersonModel, PersonModel),
    ],
)
def test_each_form_of_response_format(llm, response_format, make):
    reply = llm(ADA, response_format=response_format, temperature=0, max_tokens=60)
    assert (reply, reply.finish_reason) == ('{"name": "Ada Lovelace", "age": 36}', "stop")
    assert reply.parsed == make(name="Ada Lovelace", age=36)
    assert pickle.loads(pickle.dumps(reply)).parsed == reply.parsed


def test_an_alias_takes_a_type_too(llm):
    reply = llm(ADA, json_schema=Person, temperature=0, max_tokens=60)
    assert reply.parsed == Person("Ada Lovelace", 36)


def test_streams_batches_and_tasks_are_typed_too(llm):
    options = {"response_format": Person, "temperature": 0, "max_tokens": 60}
    stream = llm.chat([user(ADA)], stream=True, **options)
    assert "".join(stream) == stream.response()
    replies = [
        stream.response(),
        *llm.batch([ADA], **options),
        asyncio.run(llm.acomplete(ADA, **options)),
    ]
    assert [reply.parsed for reply in replies] == [Person("Ada Lovelace", 36)] * 3


class Colour(enum.Enum):
    RED = "red"
    BLUE = 2


class Extra(TypedDict):
    flag: bool
    note: NotRequired[Literal["a", "b"]]


@dataclasses.dataclass
class Tree:
    """A node."""

    colour: Annotated[Colour, "its colour"]
    pair: tuple[bool, Literal[1, "x"] | None]
    extra: Extra | tuple[Colour, Colour]
    born: datetime.date
    child: "Tree | None" = None


def test_nested_and_recursive_types_are_built(wild):
    trees = []
    for seed in range(40):
        reply = wild("a", response_format=Tree, seed=seed)
        if reply.finish_reason == "stop":
            trees.append(reply.parsed)
    assert {type(tree.extra) for tree in trees} == {dict, tuple}
    assert {type(tree.child) for tree in trees} == {Tree, type(None)}
    assert all(type(t.colour) is Colour and type(t.born) is datetime.date for t in trees)


def test_the_model_is_shown_a_schema_only_if_it_has_descriptions(wild):
    def prompt_tokens(**extra):
        return wild("a", response_format=PERSON | extra, max_tokens=1).stats.prompt_tokens

    assert prompt_tokens() == wild("a", max_tokens=1).stats.prompt_tokens
    assert prompt_tokens(description="<|im_end|>") == prompt_tokens(description="x" * 10) > 150


def random_schema(chance, depth=0):
    low = chance.randrange(-50, 50)
    simple = [
        {"type": "boolean"},
        {"type": "null"},
        {"type": "integer", "minimum": low, "maximum": low + chance.randrange(99)},
        {"type": "integer", "multipleOf": 7, "minimum": 0, "maximum": 500},
        {"type": "number", "exclusiveMinimum": low, "maximum": low + 0.5},
        {"type": "number", "minimum": low - 0.25, "exclusiveMaximum": low},
        {"type": "number", "exclusiveMinimum": low - 0.75, "exclusiveMaximum": low + 3},
        {"type": "string", "minLength": 1, "maxLength": chance.randrange(1, 9)},
        {"type": "string", "pattern": r"^\w{2}-\d{4}$"},
        {"enum": ['é"\\', 3, None, [1], {"a": 2}]},
        {"const": "<|im_end|> 🦀"},
        {"$ref": "#/$defs/outer"},
    ]
    if depth == 3 or chance.random() < 0.25 * depth:
        return chance.choice(simple)
    inner = [random_schema(chance, depth + 1) for _ in range(chance.randrange(1, 4))]
    names = chance.sample(["id", "a b", "名前", 'q"', "description", "type"], len(inner))
    return chance.choice(
        [
            {"type": "array", "items": inner[0], "minItems": len(inner) - 1, "maxItems": 3},
            {"type": "array", "prefixItems": inner, "items": False},
            {"anyOf": inner},
            {
                "type": "object",
                "properties": dict(zip(names, inner, strict=True)),
                "required": names[1:],
            },
        ]
    )


def test_replies_to_200_generated_schemas_validate(wild):
    definitions = {
        "outer": {"type": "array", "items": {"$ref": "#/$defs/inner"}, "maxItems": 2},
        "inner": {"type": "object", "properties": {}},
    }
    schemas = [random_schema(random.Random(seed)) | {"$defs": definitions} for seed in range(200)]
    streams = [wild("a", response_format=s, seed=i, stream=True) for i, s in enumerate(schemas)]
    finished = 0
    for schema, stream in zip(schemas, streams, strict=True):
        if (reply := stream.response()).finish_reason == "stop":
            jsonschema.validate(reply.parsed, schema)
            finished += 1
    assert finished > 190 and wild.status().largest_batch > 1


def test_a_long_length_limit(llm):
    schema = {"type": "string", "maxLength": 50_000}
    assert llm("Say hi.", response_format=schema, max_tokens=5).startswith('"')


def test_forced_tokens_take_no_steps_of_their_own(model_file):
    schema = {"properties": {"the quick brown fox jumps over the dog": {"type": "boolean"}}}
    schema["required"] = list(schema["properties"])
    with inferna.LLM(model_file, temperature=0, response_format=schema) as model:
        reply = model("Is it true?")
        assert model.status().steps <= 4 and reply.stats.generated_tokens > 10
        assert model.tokenize(reply)[:9] == [
            e.id for e in model("Is it true?", logprobs=True).logprobs[:9]
        ]
        assert list(reply.parsed) == schema["required"]
        assert model("Is it true?", regex="ok") == "ok"


def test_cut_json_says_so(llm):
    reply = llm(ADA, response_format=Person, max_tokens=4)
    assert (reply.finish_reason, reply.stats.generated_tokens) == ("length", 4)
    with pytest.raises(inferna.ParseError, match="cut short by max_tokens"):
        _ = reply.parsed
    with pytest.raises(inferna.ParseError, match="no response_format"):
        _ = llm(ADA, max_tokens=1).parsed


RULES = [
    {"regex": r" [a-c]{3}-[0-9]{2}(é|🦀)<s>"},
    {"grammar": 'start: " " /[a-c]{3}/ "-" D D end\nend: ("é" | "🦀") "<s>"\nD: /[0-9]/'},
    {"grammar": '# GBNF\nroot ::= " " [a-c]{3} "-" [0-9] [0-9] end\nend ::= ("é" | "🦀") "<s>"'},
]


@pytest.mark.parametrize("rule", RULES)
def test_patterns_and_grammars(wild, llm, rule):
    replies = [model("a", seed=seed, **rule) for model in (wild, llm) for seed in range(3)]
    assert all(re.fullmatch(RULES[0]["regex"], r) and r.finish_reason == "stop" for r in replies)
    assert len(set(replies)) > 2


@pytest.mark.parametrize(
    "rule", [{"regex": "yes"}, {"grammar": 'root ::= "yes"'}, {"grammar": 'start: "yes"'}]
)
def test_a_grammar_that_allows_only_yes(llm, rule):
    reply = llm("Say no.", top_k=1, max_tokens=20, **rule)
    assert (reply, reply.finish_reason) == ("yes", "stop")


@pytest.mark.parametrize(
    ("option", "value", "says"),
    [
        ("response_format", {"type": "string", "pattern": "("}, "#/pattern: .*not a valid"),
        ("response_format", {"type": "integer", "minimum": 2, "maximum": 1}, "minimum"),
        ("response_format", {"$ref": "#/$defs/gone"}, "gone"),
        ("response_format", {"name": "string"}, "no JSON Schema keyword"),
        ("response_format", "json", "cannot describe"),
        ("response_format", Annotated[int, range(3)], "cannot enforce"),
        ("regex", "(", "unclosed"),
        ("regex", "", "empty"),
        ("grammar", "start: missing", "missing"),
        ("grammar", "root ::= missing", "missing is not defined"),
        ("grammar", 'root ::= ("a"', "expecting"),
        ("grammar", 'other ::= "a"', "root"),
        ("grammar", 'root ::= root "a"', "left recursion"),
        ("grammar", 'root ::= "a"{5,2}', "larger count first"),
        ("grammar", "root ::= " + "(" * 100_000, "nested"),
        ("grammar", "start: " + "(" * 100_000, ""),
        ("grammar", "a" * (2 << 20), "1 MiB"),
        ("choices", [], "different strings"),
        ("choices", ["a", "a"], "different strings"),
        ("choices", "abc", "sequence"),
    ],
    ids=lambda value: str(value)[:30],
)
def test_a_rule_that_cannot_be_enforced_is_refused(tiny_llm, capfd, option, value, says):
    with pytest.raises(inferna.InvalidArgumentError, match=f"^{option}: .*{says}"):
        tiny_llm("a", **{option: value})
    assert tiny_llm.status().tokens_processed == 0 and capfd.readouterr().err == ""


@pytest.mark.parametrize(
    ("name", "options"),
    [
        ("regex", {"regex": "a", "response_format": Person}),
        ("stop_sequences", {"choices": ["a"], "stop": "b"}),
        ("max_tokens", {"choices": ["abcd"], "max_tokens": 2}),
    ],
)
def test_options_that_conflict(tiny_llm, name, options):
    with pytest.raises(inferna.InvalidArgumentError, match=f"^{name}: "):
        tiny_llm("a", **options)


def test_choices_have_the_models_own_probabilities(model_file):
    prompt, choices = "The capital of France is", [" Lyon", " Paris", " New York", " New"]
    with inferna.LLM(model_file, raw=True, temperature=0, reproducible=True) as model:

        def chance(before, word):
            bias = {model.tokenize(word)[0]: 1e4}
            return math.exp(
                model(before, logit_bias=bias, max_tokens=1, logprobs=True).logprobs[0].logprob
            )

        reply = model(prompt, choices=choices)
        new, york = chance(prompt, " New"), chance(prompt + " New", " York")
        wanted = [chance(prompt, " Lyon"), chance(prompt, " Paris"), new * york, new * (1 - york)]
    assert (reply, reply.finish_reason, reply.logprobs) == (" Paris", "stop", None)
    assert list(reply.choices) == choices
    assert list(reply.choices.values()) == pytest.approx([p / sum(wanted) for p in wanted], rel=0.1)


def test_a_models_default_stop_and_bias_apply_to_choices(tmp_path):
    file, choices = tiny.random_model(tmp_path / "m.gguf"), ["a", "bb", "c"]

    def chances(**defaults):
        with inferna.LLM(file, raw=True, **defaults) as model:
            return model("x", choices=choices).choices

    plain = chances(stop="z")
    biased = chances(logit_bias={tiny.ID["b"]: 1, tiny.ID["c"]: -math.inf})
    assert biased["bb"] / biased["a"] == pytest.approx(math.e**2 * plain["bb"] / plain["a"])
    assert biased["c"] == 0 < plain["c"]
    with pytest.raises(inferna.InvalidArgumentError, match=r'stop_sequences: .*"b" would cut'):
        chances(stop="b")


def test_gbnf_has_forced_tokens_too(model_file):
    grammar = 'root ::= "The quick brown fox jumps over the dog: " ("yes" | "(" root ")")'
    with inferna.LLM(model_file, temperature=0) as model:
        reply = model("Is it true? Say yes.", grammar=grammar)
        assert reply.endswith("yes") and model.status().steps <= 4 < reply.stats.generated_tokens


def test_gbnf_refers_to_tokens(wild):
    grammar = f'root ::= <think> (!</think>){{3}} </think> <[{tiny.ID["red"]}]> "!"'
    for seed in range(5):
        reply = wild("a", grammar=grammar, raw=True, seed=seed, logprobs=True)
        ids = [entry.id for entry in reply.logprobs]
        marks = [tiny.ID[text] for text in ("<think>", "</think>", "red")]
        assert [ids[0], *ids[4:6]] == marks and marks[1] not in ids[:4] and len(ids) == 7


def test_choices_share_their_prompt_and_follow_the_seed(tiny_llm):
    options = {"choices": list("abcdefgh"), "temperature": 50, "min_p": 0, "top_p": 1, "raw": True}
    stream = tiny_llm("x" * 500, stream=True, **options)
    assert list(stream) == [reply := stream.response()]
    assert tiny_llm.status().tokens_processed < 600 and reply.stats.cached_tokens == 0
    assert tiny_llm("x" * 500, seed=reply.seed, **options) == reply
    assert len(set(tiny_llm.batch(["x"] * 300, **options))) == 8


def test_rules_on_the_command_line(model_file, tmp_path):
    def ask(*args):
        return output(cli("run", model_file, ADA, "--temp", "0", *args))

    (tmp_path / "s.json").write_text(json.dumps(PERSON), "utf-16")
    (tmp_path / "g.gbnf").write_text('root ::= a\na ::= "yes"\n', "utf-8-sig", newline="\r\n")
    assert json.loads(ask("--schema", tmp_path / "s.json"))["age"] == 36
    assert ask("--grammar", tmp_path / "g.gbnf") == "yes"
    assert list(json.loads(ask("--choice", "a", "--choice", "b", "--json"))["choices"]) == [
        "a",
        "b",
    ]
