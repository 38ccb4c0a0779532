"""Tools as people write them: what they take, raise and return."""

import argparse
import asyncio
import base64
import collections
import dataclasses
import datetime as dt
import io
import itertools
import json
import math
import socket
import sqlite3
from typing import Annotated

import inferna
import numpy as np
import pytest
from inferna.agents import (
    Agent,
    ConstrainedAgent,
    Picture,
    ReActAgent,
    ToolContext,
    ToolFailed,
    ToolsChosen,
    _plans,
    agent_as_tool,
    tool,
)
from openai.types.chat import ChatCompletionMessage
from PIL import Image
from support import companions, tiny
from support.scripts import calls, script, shown

kinds = pytest.mark.parametrize("kind", [Agent, ConstrainedAgent, ReActAgent])


def outcome(do, function, **options):
    return do(Agent(script(calls("f")), [tool(function, name="f", **options)]), "run", "Go")


def exits():
    argparse.ArgumentParser().exit(2)


def finds_nothing():
    return next(iter(()))


async def exits_later():
    await asyncio.sleep(0)
    exits()


async def is_given_up():
    work = asyncio.ensure_future(asyncio.Event().wait())
    work.cancel()
    await work


def breaks_off():
    yield 1
    exits()


class UnspeakableError(Exception):
    def __str__(self):
        raise ValueError


def is_unspeakable():
    raise UnspeakableError


@pytest.mark.parametrize("timeout", [None, 60])
@pytest.mark.parametrize(
    ("function", "error"),
    [
        (exits, SystemExit),
        (finds_nothing, StopIteration),
        (exits_later, SystemExit),
        (is_given_up, asyncio.CancelledError),
        (breaks_off, SystemExit),
        (is_unspeakable, UnspeakableError),
    ],
)
def test_any_error_is_the_tools(do, function, error, timeout):
    result = outcome(do, function, timeout=timeout)
    assert result.success and isinstance(result.steps[1], ToolFailed)
    assert type(result.steps[1].error) is error and error.__name__ in shown(result)[0]


@pytest.mark.parametrize("timeout", [None, 60])
def test_an_interrupt_is_not(timeout):
    def interrupted():
        raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        Agent(script(calls("interrupted")), [tool(interrupted, timeout=timeout)]).run("Go")


@dataclasses.dataclass
class Folder:
    name: str
    near: list


def cycle():
    folder = Folder("top", [])
    folder.near.append(folder)
    return folder


class Plain:
    def __init__(self):
        self.room, self._key = 12, "secret"


class Broken:
    def __repr__(self):
        raise OSError("detached")


def rows():
    db = sqlite3.connect(":memory:")
    db.row_factory = sqlite3.Row
    yield from db.execute("SELECT 1 AS n")
    db.close()


async def yields_later():
    for name in "ab":
        yield name


def doubling():
    value = []
    for _ in range(45):
        value = [value, value]
    return value


@pytest.mark.parametrize(
    ("function", "text"),
    [
        (lambda: (name for name in "ab"), '["a", "b"]'),
        (yields_later, '["a", "b"]'),
        (lambda: {"names": map(str.upper, "ab")}, '{"names": ["A", "B"]}'),
        (rows, '[{"n": 1}]'),
        (cycle, '{"name": "top", "near": ["[the Folder that holds this]"]}'),
        (Plain, '{"room": 12}'),
        (object, "[an object of the class object]"),
        (Broken, "Done, but its Broken cannot be shown. OSError: detached"),
        (lambda: {(1, 2): dt.date(2020, 1, 2), 3: None}, '{"[1, 2]": "2020-01-02", "3": null}'),
        (lambda: collections.deque([b"hi", b"\xff"]), '["hi", "[1 bytes that are not text]"]'),
        (lambda: np.arange(2.0), "[0.0, 1.0]"),
    ],
)
def test_what_the_model_is_shown(do, function, text):
    assert shown(outcome(do, lambda: function())) == [text]


@pytest.mark.parametrize(
    ("function", "start", "end"),
    [
        (lambda: math.factorial(2000), "33162750924506", "0000"),
        (lambda: itertools.count(), "[0, 1, 2", 'more items were not read ...]"]'),
        (lambda: range(10**12), "[0, 1, 2", 'more items were not read ...]"]'),
        (doubling, "[[[[", '"[...]"]'),
    ],
)
def test_a_result_without_bounds_is_cut(function, start, end):
    [text] = shown(Agent(script(calls("f")), [tool(function, name="f")]).run("Go"))
    assert text.startswith(start) and text.endswith(end)


def test_async_tools_keep_one_loop_across_calls_and_runs():
    near, far = socket.socketpair()
    streams = []

    async def echo(word: str) -> str:
        streams[:] = streams or await asyncio.open_connection(sock=near)
        far.sendall(f"{word}\n".encode())
        line = await streams[0].readline()
        if word == "last":
            streams[1].close()
        return line.decode().strip()

    with far:
        for first, second, timeout in [("a", "b", None), ("c", "last", 60)]:
            model = script(calls("echo", word=first), calls("echo", word=second))
            assert shown(Agent(model, [tool(echo, timeout=timeout)]).run("Go")) == [first, second]


def test_an_async_tool_may_make_a_blocking_run_with_async_tools():
    async def inner():
        return "deep"

    async def outer():
        return shown(Agent(script(calls("inner")), [tool(inner, timeout=60)]).run("Go"))[0]

    assert shown(Agent(script(calls("outer")), [outer]).run("Go")) == ["deep"]


@pytest.mark.parametrize("hint", [ToolContext, ToolContext[str] | None, Annotated[ToolContext, ""]])
def test_the_model_neither_sees_nor_sets_the_context(do, hint):
    def mine(user: hint, n: int) -> str:
        return f"{user.value} {n}"

    model = script(calls("mine", n=1, user="Eve"), calls("mine", n=1))
    result = do(Agent(model, [mine]), "run", "Go", context="Ann")
    assert shown(result) == ["Error: user: is not known", "Ann 1"]
    assert "user" not in json.dumps(model.requests[0][1]["tools"])


def test_workers_get_the_context_and_none_is_refused(do):
    def whose(ctx: ToolContext) -> None:
        seen.append(ctx.value)

    seen = []
    worker = Agent(script(calls("whose"), ("Ok", "stop"), calls("whose")), [whose])
    tools = [agent_as_tool(worker, "a", ""), tool(lambda: worker.run("Go").answer, name="b")]
    boss = Agent(script(calls("a", task="Go"), calls("b")), tools)
    with pytest.raises(inferna.InvalidArgumentError, match="context: is missing, and whose"):
        boss.run("Go")
    do(boss, "run", "Go", context="Ann")
    assert seen == ["Ann", "Ann"]


def sizes(messages):
    parts = [p for m in messages if isinstance(m["content"], list) for p in m["content"]]
    urls = [part["image_url"]["url"] for part in parts if part["type"] == "image_url"]
    assert all(url.startswith("data:image/png;base64,") for url in urls)
    return [Image.open(io.BytesIO(base64.b64decode(url.split(",")[1]))).width for url in urls]


@kinds
def test_pictures_in_a_task_and_in_a_result(kind, tmp_path):
    Image.new("RGB", (1, 1)).save(tmp_path / "a.png")
    named = {"type": "image_url", "image_url": {"url": str(tmp_path / "a.png")}}
    plot = tool(lambda: {"plot": Image.new("RGB", (2, 2)), "data": named}, name="plot")
    model = script(calls("plot"))
    result = kind(model, [plot]).run(["Like this", Picture(tmp_path / "a.png")])
    messages = model.requests[-1][0]
    assert sizes(messages) == sizes(json.loads(json.dumps(result.history))) == [1, 2]
    assert all(isinstance(m["content"], str) for m in messages if m["role"] != "user")
    assert result.steps[1].text.startswith('{"plot": "[picture 1]"')


def test_a_model_that_cannot_see_is_told_so():
    model = script(calls("plot"))
    model.sees_pictures = False
    result = Agent(model, [tool(lambda: Image.new("RGB", (2, 2)), name="plot")]).run("Go")
    assert shown(result) == ["[picture 1]\n[The pictures are not shown: this model cannot see.]"]
    assert sizes(result.transcript) == [2]


def test_a_damaged_picture_does_not_end_the_run(tmp_path):
    companions.projector(tmp_path / "mmproj-F16.gguf", "qwen2vl_merger")
    pictures = [Picture(b"no picture"), Image.new("RGB", (28, 28))]
    model = script(calls("plot", n=0), calls("plot", n=1))
    with inferna.LLM(tiny.random_model(tmp_path / "m.gguf", "qwen2vl")) as llm:
        model.count_tokens = lambda messages, **_: llm.count_tokens(messages[-1:])
        result = Agent(model, [tool(lambda n: pictures[n], name="plot")]).run("Go")
    assert result.success and "The pictures are not shown: " in shown(result)[0]
    assert sizes(result.history) == [28]


@pytest.mark.full
def test_a_real_model_sees_a_tools_picture():
    call = {"id": "1", "function": {"name": "photo", "arguments": "{}"}}
    with inferna.LLM("HuggingFaceTB/SmolVLM-256M-Instruct") as llm:
        for colour in ("red", "blue"):
            picture = {"type": "image", "image": Image.new("RGB", (64, 64), colour)}
            history = [
                {"role": "user", "content": "Take a photo."},
                {"role": "assistant", "content": None, "tool_calls": [call]},
                {"role": "tool", "tool_call_id": "1", "content": [picture]},
                {"role": "assistant", "content": "Here it is."},
            ]
            result = Agent(llm, max_tokens=20).run("What colour is the image?", history)
            assert colour in result.answer.lower()


@kinds
def test_a_history_keeps_its_system_message_and_parts(kind):
    history = [
        {"role": "developer", "content": [{"type": "text", "text": "Speak Dutch."}]},
        {"role": "user", "content": "long " * 3000},
        {"role": "assistant", "content": "Ja."},
        {"role": "user", "content": [{"type": "text", "text": "I am Ann."}]},
        ChatCompletionMessage(role="assistant", content="Dag Ann."),
    ]
    model = script()
    agent = kind(
        model, [tool(lambda: 1, name="f")], system_prompt="Be brief.", max_history_tokens=2500
    )
    result = agent.run("Who am I?", history)
    first, *rest = model.requests[0][0]
    assert first["role"] == "system" and first["content"].startswith("Be brief.\n\nSpeak Dutch.")
    sent = json.dumps(rest)
    assert "I am Ann." in sent and "Dag Ann." in sent
    assert not any(text in sent for text in ("long long", "Dutch", "'type'"))
    assert result.history[:2] == [history[0], history[3]] and len(result.transcript) == 7


@pytest.mark.parametrize(
    ("task", "history", "message"),
    [
        (3, None, "task: must be text"),
        ([" "], None, "task: is empty"),
        ([b"x"], None, "task: cannot hold a bytes"),
        ("Go", "Hi", "history: must be a result or a list"),
        ("Go", [{"role": "boss"}], "no role 'boss'"),
        ("Go", [{"role": "user", "content": [{"type": "file"}]}], "of the type 'file'"),
        ("Go", [{"role": "assistant", "tool_calls": [{"id": "1"}]}], "each of tool_calls needs"),
    ],
)
def test_a_malformed_task_or_history_is_refused(task, history, message):
    with pytest.raises(inferna.InvalidArgumentError, match=message):
        Agent(script()).run(task, history)


def many_tools():
    def reads(key: str, count: int) -> str:
        return key

    things = "invoice parcel ticket contract vehicle lesson recipe patient flight orchard".split()  # noqa: SIM905
    facts = [
        f"{kind} {fact}"
        for kind in ("first", "last", "mean", "legal", "public")
        for fact in ("owner", "price", "colour", "weight", "address")
    ]
    return [
        tool(
            reads, name=f"{thing}_{fact.replace(' ', '_')}", description=f"The {fact} of a {thing}."
        )
        for thing in things
        for fact in facts
    ]


@kinds
def test_of_many_tools_the_likely_ones_are_offered(kind):
    tools, model = many_tools(), script()
    agent = kind(model, tools, max_tools=10)
    first = agent.run("What is the legal address of orchard 4?")
    [chosen] = first.steps
    assert isinstance(chosen, ToolsChosen) and chosen.names[0] == "orchard_legal_address"
    sent = json.dumps(model.requests[0])
    assert {each.name for each in tools if each.name in sent} == set(chosen.names)
    assert agent.run("And its mean weight?", first).steps[0].names[0] == "orchard_mean_weight"


def test_a_list_that_leaves_no_room_is_shortened():
    result = ConstrainedAgent(script(), many_tools(), max_tools=250, max_history_tokens=2500).run(
        "Go"
    )
    assert result.success and 8 <= len(result.steps[0].names) < 250


def test_250_tools_make_a_grammar(tmp_path):
    tools = many_tools()
    grammar = "\n".join(["start: call", *_plans.rules(tools)])
    with inferna.LLM(tiny.random_model(tmp_path / "m.gguf", suppress=False)) as llm:
        start = llm("a", grammar=grammar, max_tokens=3)
    assert start and any(each.name.startswith(start) for each in tools)
