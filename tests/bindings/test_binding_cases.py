"""One set of cases gives Python's results in C, Node.js, Go and PHP."""

import functools
import json
import re
from pathlib import Path

import inferna
import numpy as np
import pytest
from build_bindings import HEADER
from support import MODEL, ROOT

CASES = {
    case["name"]: {"model": MODEL} | case
    for case in json.loads(Path(__file__).with_name("cases.json").read_text("utf-8"))
}
CODES = {n: name.lower() for name, n in re.findall(r"ERROR_(\w+) = (\d+)", HEADER.read_text())}
RUNNERS = {
    "c": ["./cases"],
    "node": ["node", "cases.js"],
    "go": ["./run-case"],
    "php": ["php", "cases.php"],
}


def given(name):
    case = CASES[name]
    return case | {"input": str(ROOT / case["input"])} if case["call"] == "transcribe" else case


def loop(model, text, options):
    weights = inferna.Model.builder(model).use_mmap(True).build()
    with inferna.Context(weights, inferna.ContextParams(**options)) as context:
        chain, batch = inferna.SamplerChain().add_greedy(), inferna.Batch(16, 1)
        batch.add_sequence(0, weights.tokenize(text))
        context.decode_batch(batch)
        for _ in range(3):
            context.decode([context.sample(chain)])
        return context.tokens()


def call_python(llm, call, model, text, options):
    if call == "loop":
        return loop(model, text, options)
    if call == "embed":
        with inferna.Embedder(model) as embedder:
            return embedder.embed(text, **options).tolist()
    if call == "transcribe":
        with inferna.Transcriber(model) as transcriber:
            return transcriber.transcribe(text, **options).text
    if model != MODEL:
        llm = inferna.LLM(model)
    if call == "stream":
        return list(llm(text, stream=True, **options))
    if call == "cancel":
        next(stream := llm(text, stream=True, **options))
        stream.close()
        return stream.response()
    reply = llm.chat(text, **options) if call == "chat" else llm(text, **options)
    calls = [[made.name, made.arguments] for made in reply.tool_calls]
    return reply.parsed if call == "parse" else [reply.text, reply.finish_reason, calls]


def failure(code, message):
    # Python and JavaScript have words of their own for these.
    return code if code in ("cancelled", "parse") else f"{code} {message}"


@functools.cache
def in_python(llm, name):
    case = given(name)
    try:
        return call_python(llm, case["call"], case["model"], case["input"], case["options"])
    except inferna.InfernaError as error:
        words = re.findall("[A-Z][a-z]+", type(error).__name__)[:-1]
        return failure("_".join(words).lower(), error)


def read(call, printed):
    """Takes from a language's own result what `call_python` takes from Python's."""
    if printed.startswith("error "):
        _, code, message = printed.split(" ", 2)
        return failure(CODES.get(code, code), message)
    result = json.loads(printed)
    match call:
        case "complete" | "chat":
            reply = {key.replace("_", "").lower(): value for key, value in result.items()}
            calls = [[made["name"], made["arguments"]] for made in reply["toolcalls"]]
            return [reply["text"], reply["finishreason"], calls]
        case "stream":
            return [part["text"] for part in result]
        case "embed":
            return np.float32(result).tolist()
        case "transcribe":
            return result["text"]
    return result


@pytest.mark.slow
@pytest.mark.parametrize("name", CASES)
@pytest.mark.parametrize(
    "language", ["c", *(pytest.param(it, marks=pytest.mark.full) for it in ("node", "go", "php"))]
)
def test_a_case_gives_pythons_result(request, llm, language, name):
    case, expected = given(name), in_python(llm, name)
    assert case["expect"] in json.dumps(expected)
    printed = request.getfixturevalue(language).run(*RUNNERS[language], json.dumps(case))
    assert read(case["call"], printed) == expected
