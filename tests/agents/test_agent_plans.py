"""`ConstrainedAgent`'s plans: how they are read, enforced and run."""

import random
from typing import Annotated, Literal

import inferna
import pytest
from inferna.agents import ConstrainedAgent, Ge, Le, Tool, ToolCalled, ToolReturned, _plans, tool
from support import tiny
from support.scripts import Planner


def owner(file: str) -> str:
    return {"a": "Ann", "b": "Bo"}[file]


def greet(one: str, other: str = "") -> str:
    return f"Hi {one}{other}"


def made(result):
    calls = [step.call for step in result.steps if isinstance(step, ToolCalled)]
    return [(call.name, *call.arguments.values()) for call in calls]


@pytest.mark.parametrize("parallel", [True, False])
def test_inner_calls_run_first_and_lines_in_order_without_asking_again(parallel):
    lines = ['greet(one=owner(file="a"), other=owner(file="b"))', 'greet(one="x")']
    model = Planner(*lines)
    result = ConstrainedAgent(model, [owner, greet], parallel_calls=parallel).run("Go")
    assert made(result) == [("owner", "a"), ("owner", "b"), ("greet", "Ann", "Bo"), ("greet", "x")]
    assert (result.success, result.metrics.iterations) == (True, 2)
    plan, results = (message["content"] for message in model.seen)
    assert plan == "\n".join(f"Call: {line}" for line in lines) and "Hi AnnBo" in results


@pytest.mark.parametrize("file", ["?", "b"])
def test_a_plan_stops_at_an_inner_call_that_fails_or_is_refused(file):
    model = Planner('owner(file="a")', f'greet(one=owner(file="{file}"))', 'greet(one="x")')
    agent = ConstrainedAgent(model, [owner, greet], approve=lambda c: c.arguments["file"] != "b")
    assert made(agent.run("Go")) == [("owner", "a"), ("owner", file)]


@pytest.mark.parametrize("seed", range(200))
def test_a_call_reads_back_whole_or_not_at_all(seed):
    rng = random.Random(seed)
    values = ['f(a="1")', '")\n', "鬱", -1.5e30, 0, True, None, [1, {"k": ")"}], {"a": 1}]

    def call(depth):
        keys = rng.sample(["a", "b_2", "true", "no key"], rng.randrange(3))
        nests = depth and "no key" not in keys
        value = lambda: call(depth - 1) if nests and rng.random() < 0.5 else rng.choice(values)  # noqa: E731
        return _plans.Call(rng.choice(["f", "9", "a.b/c-d"]), {key: value() for key in keys})

    line = str(call(2))
    assert str(_plans.read(line)) == line
    assert _plans.read(line[: rng.randrange(len(line))]) is None
    at = rng.randrange(len(line))
    damaged = _plans.read(line[:at] + rng.choice('()"=,*{') + line[at + 1 :])
    assert damaged is None or str(_plans.read(str(damaged))) == str(damaged)


def test_a_model_of_noise_makes_only_valid_calls(tmp_path):
    tiny_llm = inferna.LLM(tiny.random_model(tmp_path / "noise.gguf", suppress=False))

    def count() -> int:
        return 1000

    def pick(
        n: int, small: Annotated[int, Ge(0), Le(5)] = 0, side: Literal["l", "r"] = "l"
    ) -> float:
        return 0.5

    def flags(a: bool = False, b: bool = False) -> bool:
        return a

    odd = {"type": "object", "properties": {"a b": {"enum": [1, 2]}}, "required": ["a b"]}
    tools = [*map(tool, [count, pick, flags]), Tool("odd", "", odd, lambda **given: given["a b"])]
    grammar = "\n".join(["start: call", *_plans.rules(tools)])
    wild = {"temperature": 9, "top_k": 0, "top_p": 1, "min_p": 0, "max_tokens": 150}
    replies = [tiny_llm("a", grammar=grammar, seed=n, **wild) for n in range(60)]
    lines = [reply.text for reply in replies if reply.finish_reason == "stop"]
    assert any("=count()" in line for line in lines) and any("odd(**" in line for line in lines)
    for line in lines:
        result = ConstrainedAgent(Planner(line), tools, max_repeats=9).run("Go")
        assert len(made(result)) == sum(isinstance(s, ToolReturned) for s in result.steps) > 0, line
