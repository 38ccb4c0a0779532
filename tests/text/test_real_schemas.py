"""Schemas from published packages, as `response_format` and as a tool in each notation."""

import importlib
import json
import subprocess
import sys
from collections import Counter

import inferna
import jsonschema
import pytest
import referencing
from support import formats, real_schemas, tiny

pytestmark = pytest.mark.full

# A model that knows nothing comes to an end if it likes what closes a value.
MARKS = {tiny.ID["red"]: "\n</parameter>", tiny.ID["END"]: '<|"|>'}
CLOSING = formats.bias({'"': 6, "}]/": 3, ",:>": 2.5}) | dict.fromkeys(MARKS, 6)
OPTIONS = {"temperature": 1, "top_k": 0, "top_p": 1, "min_p": 0, "logit_bias": CLOSING}


@pytest.fixture(scope="module")
def corpus(tmp_path_factory):
    folder = tmp_path_factory.mktemp("packages")
    subprocess.run([sys.executable, "-m", "venv", folder], check=True)
    python = folder / "bin" / "python"
    subprocess.run([python, "-m", "pip", "install", "-q", *real_schemas.PACKAGES], check=True)
    return json.loads(subprocess.check_output([python, "-P", real_schemas.__file__]))


def outcome(llm, notation, schema, seed):
    """What became of a reply, and its value if that was returned as valid."""
    tool = {"name": "f", "parameters": schema}
    rule = {"tools": [tool], "tool_choice": "f"} if notation else {"response_format": schema}
    try:
        reply = llm("a", raw=not notation, seed=seed, max_tokens=1500, **OPTIONS, **rule)
    except inferna.ParseError as error:
        return "caught", error
    except inferna.InvalidArgumentError as error:
        return "refused", error
    if reply.finish_reason == "length":
        return "unfinished", None
    if not notation:
        return "valid", reply.parsed
    (call,) = reply.tool_calls
    return ("caught", call.error) if call.error else ("valid", call.arguments)


@pytest.mark.parametrize("notation", [None, *formats.TEMPLATES])
def test_few_are_refused_and_none_gives_an_invalid_value(corpus, tmp_path, monkeypatch, notation):
    # Python's own patterns have no Unicode classes.
    monkeypatch.setattr("jsonschema._keywords.re", importlib.import_module("regex"))

    def add_marks(writer):
        writer.add_token_list([MARKS.get(index, text) for index, text in enumerate(tiny.TOKENS)])

    model = tiny.random_model(tmp_path / "m.gguf", edit=add_marks, suppress=False)
    counts, wrong = Counter(), []
    # The schemas of configuration files are far larger than the rest, and have far more keywords.
    seeds = {name: range(10 if name.startswith("schemastore") else 1) for name in corpus}
    runs = [(name, corpus[name], 10 * i + s) for i, name in enumerate(corpus) for s in seeds[name]]
    with inferna.LLM(model, template=formats.TEMPLATES.get(notation), n_threads=1) as llm:
        for name, schema, seed in runs:
            kind, value = outcome(llm, notation, schema, seed)
            counts[kind] += kind != "refused" or seed % 10 == 0
            if kind == "valid":
                draft = jsonschema.validators.validator_for(schema)
                errors = draft(schema, registry=referencing.Registry()).iter_errors(value)
                wrong += [f"{name}: {error.message}" for error in errors]
            elif value:
                print(kind, name, value)
    print(notation or "response_format", dict(counts))
    assert len(corpus) >= 300 and not wrong
    # Where keys are free and in any order, it seldom hits on those that are required.
    assert counts["refused"] <= 0.02 * len(corpus) and counts["valid"] >= 0.2 * len(runs)
