"""The agents' loop, on a scripted model and on a real one."""

import asyncio
import json
import threading
import time
from dataclasses import dataclass

import inferna
import pytest
from inferna.agents import (
    Agent,
    AgentRole,
    AnswerDelta,
    Answered,
    ConstrainedAgent,
    ContractAgent,
    ContractPolicy,
    ContractViolated,
    HistoryTrimmed,
    ReActAgent,
    Stopped,
    TieredAgentTeam,
    ToolCalled,
    ToolFailed,
    ToolRejected,
    ToolReturned,
    post,
    pre,
    tool,
)
from support import output, python
from support.scripts import ScriptedModel, calls, says

kinds = pytest.mark.parametrize("kind", [Agent, ConstrainedAgent, ReActAgent])


@pytest.fixture(params=["run", "arun"])
def run(request):
    return lambda agent, *task: (
        agent.run(*task) if request.param == "run" else asyncio.run(agent.arun(*task))
    )


def add(a: int, b: int) -> int:
    """Adds two numbers."""
    return a + b


def read(page: int) -> str:
    """Reads a page."""
    return f"start{page} " + "word " * 40_000 + f"end{page}"


def types(events):
    return [type(event) for event in events]


@kinds
def test_a_call_and_an_answer(kind, run):
    model = ScriptedModel([calls("add", a=2, b=3), says("Five.")])
    result = run(kind(model, [add]), "Add 2 and 3")
    assert (result.answer, result.success, result.error, types(result.steps)) == (
        "Five.",
        True,
        None,
        [ToolCalled, ToolReturned],
    )
    assert (result.steps[1].value, result.metrics.iterations, result.metrics.tool_calls) == (
        5,
        2,
        1,
    ) and model.last_seen.endswith("5")


def test_events_come_as_they_happen_and_reading_no_more_stops_the_work():
    model = ScriptedModel([calls("add", a="x"), says("I need numbers.")])
    assert types(Agent(model, [add]).stream("Add")) == [
        ToolCalled,
        ToolRejected,
        AnswerDelta,
        Answered,
    ]
    model = ScriptedModel([calls("subtract"), says("No.")])
    events = Agent(model, [add]).stream("Add")
    assert isinstance(next(events), ToolCalled) and "the tools are add" in next(events).reason
    events.close()
    assert len(model.requests) == 1


@kinds
def test_a_repeated_call_is_noticed(kind):
    model = ScriptedModel([calls("add", a=1, b=1)])
    *steps, _, last = kind(model, [add]).stream("Add")
    assert isinstance(last, Stopped) and types(steps) == [ToolCalled, ToolReturned] * 2
    assert (last.result.stop_reason, last.result.success, last.result.answer) == (
        "loop",
        False,
        "I gave up.",
    )
    assert "add 2 times" in last.result.error and "No more calls" in model.last_seen


def test_a_repeated_call_with_new_results_runs_to_the_limit_of_steps():
    result = Agent(
        ScriptedModel([calls("clock")]),
        [tool(lambda: time.perf_counter_ns(), name="clock")],
        max_steps=4,
    ).run("Wait")
    assert (result.stop_reason, result.metrics.tool_calls, result.answer) == (
        "max_steps",
        4,
        "I gave up.",
    )


@kinds
def test_large_results_are_cut_and_the_task_and_the_pairs_stay(kind):
    model = ScriptedModel(
        [*(calls("read", page=n) + calls("read", page=-n) for n in range(1, 7)), says("Done.")]
    )
    result = kind(model, [read]).run("Read the book")
    shown = result.steps[1].text
    assert result.success and HistoryTrimmed in types(result.steps)
    assert shown.startswith("start1 ") and "characters were cut" in shown and shown.endswith("end1")
    assert (
        all("Read the book" in json.dumps(messages) for messages, _ in model.requests)
        and "end-6" in model.last_seen
    )
    asked = [call["id"] for message in result.history for call in message.get("tool_calls", [])]
    assert asked == [
        message["tool_call_id"] for message in result.history if message["role"] == "tool"
    ]


def test_budgets_can_be_set_and_a_task_that_cannot_fit_says_so():
    model = ScriptedModel([calls("read", page=1), says("Done.")])
    assert len(Agent(model, [read], max_result_tokens=20).run("Read").steps[1].text.split()) <= 20
    result = Agent(model, [read], max_history_tokens=50).run("word " * 100)
    assert (result.stop_reason, result.answer) == (
        "context",
        None,
    ) and "room for 50" in result.error


def test_the_model_sees_errors_and_timeouts(run):
    cancelled = threading.Event()

    def broken():
        raise KeyError("no such page")

    @tool(timeout=0.05)
    def stuck():
        time.sleep(60)

    @tool(timeout=0.05)
    async def waiting():
        try:
            await asyncio.sleep(60)
        finally:
            cancelled.set()

    tools, script = [broken, stuck, waiting], [calls("broken"), calls("stuck"), calls("waiting")]
    model = ScriptedModel([*script, says("Nothing works.")])
    result = run(Agent(model, tools), "Try")
    assert [type(step.error) for step in result.steps if isinstance(step, ToolFailed)] == [
        KeyError,
        TimeoutError,
        TimeoutError,
    ]
    seen = [messages[-1]["content"] for messages, _ in model.requests[1:]]
    assert "no such page" in seen[0] and "within 0.05 seconds" in seen[1] and cancelled.wait(10)
    assert result.success and not run(Agent(ScriptedModel(script[:1]), tools), "Try").success


def test_the_calls_of_parallel_tools_run_together(run):
    barrier = threading.Barrier(3, timeout=30)

    @tool(parallel=True)
    def meet(number: int):
        barrier.wait()
        return number

    @tool(parallel=True)
    async def join():
        await asyncio.to_thread(barrier.wait)
        return {"joined": True}

    model = ScriptedModel(
        [calls("meet", number=1) + calls("join") + calls("meet", number=2), says("Met.")]
    )
    assert [step.text for step in run(Agent(model, [meet, join]), "Meet").steps[3:]] == [
        "1",
        '{"joined": true}',
        "2",
    ]


def test_a_blocking_run_works_inside_an_event_loop_and_an_async_one_can_be_cancelled():
    async def pause(seconds: float):
        await asyncio.sleep(seconds)

    async def main():
        assert (
            Agent(ScriptedModel([calls("pause", seconds=0), says("Ok")]), [pause]).run("Go").success
        )
        with pytest.raises(TimeoutError):
            await asyncio.wait_for(
                Agent(ScriptedModel([calls("pause", seconds=60)]), [pause]).arun("Go"), 0.2
            )

    asyncio.run(main())


def test_approval_comes_before_the_tool_runs(run):
    ran = []

    async def approve(call):
        return {1: True, 2: "not that one", 3: None, 4: True}[call.arguments["value"]]

    model = ScriptedModel(
        [[("keep", {"value": n}) for n in (1, 2, 4)], calls("keep", value=3), says("Ok")]
    )
    result = run(
        Agent(model, [tool(lambda value: ran.append(value), name="keep")], approve=approve), "Keep"
    )
    assert ran == [1] and [
        step.reason[-12:] for step in result.steps if isinstance(step, ToolRejected)
    ] == ["not that one", " call failed", "ow this call"]


def test_any_agent_continues_anothers_history():
    first = ReActAgent(ScriptedModel([calls("add", a=2, b=3), says("Five.")]), [add]).run(
        "Add 2 and 3"
    )
    for kind, history in [
        (Agent, first),
        (ConstrainedAgent, json.loads(json.dumps(first.history))),
    ]:
        model = ScriptedModel([says("Six.")])
        assert len(kind(model, [add]).run("And one more", history).history) == 6
        assert all(
            text in json.dumps(model.requests[0][0])
            for text in ("Add 2 and 3", "Five.", "And one more")
        )


def test_an_answer_that_is_cut_short_is_no_success():
    result = Agent(ScriptedModel([says("It is", "length")])).run("Tell")
    assert (result.answer, result.stop_reason) == ("It is", "length")


@tool
@pre(lambda args: args["by"] != 0, "cannot divide by zero")
@post(lambda result, args: result * args["by"] == args["a"], "it must divide evenly")
def divide(a: int, by: int = 0):
    return a // by if by else a


@pytest.mark.parametrize(
    ("policy", "events", "handled", "success"),
    [
        (ContractPolicy.IGNORE, [ToolReturned], 0, True),
        (ContractPolicy.OBSERVE, [ContractViolated, ContractViolated, ToolReturned], 2, True),
        (ContractPolicy.ENFORCE, [ContractViolated], 1, False),
        (ContractPolicy.QUICK_ENFORCE, [ContractViolated], 0, False),
    ],
)
def test_the_policies(policy, events, handled, success):
    seen = []
    result = ContractAgent(
        ScriptedModel([calls("divide", a=1), says("Ok")]),
        [divide],
        policy=policy,
        violation_handler=seen.append,
    ).run("Go")
    assert (types(result.steps[1:]), len(seen), result.success) == (events, handled, success)
    assert success or (result.stop_reason, result.error) == (
        "contract",
        "divide: cannot divide by zero",
    )


def test_conditions_on_the_task_and_the_answer():
    model = ScriptedModel([says("secret")])
    agent = ContractAgent(
        model,
        task_preconditions=[lambda task: task[5]],
        answer_postconditions=[(lambda answer: "secret" not in answer, "it leaks")],
    )
    assert "IndexError" in agent.run("Hi").error and model.requests == []
    result = agent.run("A longer task")
    assert (result.answer, result.error) == (None, "it leaks")


def test_other_agents_let_the_model_see_a_broken_condition():
    model = ScriptedModel([calls("divide", a=1), calls("divide", a=3, by=2), says("No.")])
    assert types(Agent(model, [divide]).run("Go").steps) == [
        ToolCalled,
        ContractViolated,
        ToolRejected,
        ToolCalled,
        ContractViolated,
        ToolFailed,
    ]
    assert "divide evenly" in model.last_seen


def test_a_team(run):
    worker = ScriptedModel([calls("add", a=2, b=3), says("Five.")])
    boss = ReActAgent(
        ScriptedModel(
            [calls("adder", task="Add 2 and 3"), calls("looper", task="Go"), says("Done.")]
        )
    )
    roles = [
        AgentRole("adder", Agent(worker, [add]), "Adds."),
        AgentRole("looper", Agent(ScriptedModel([calls("add", a=1, b=1)]), [add]), "Loops."),
    ]
    steps = run(TieredAgentTeam(boss, roles), "Work").steps
    assert (
        steps[1].value == "Five."
        and "called add 2 times" in str(steps[3].error)
        and boss.tools == []
    )


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ({"temprature": 0}, "did you mean temperature"),
        ({"grammar": "x"}, "grammar: is not an agent's"),
        ({"max_steps": 0}, "max_steps"),
        ({"tools": [add, add]}, "two are named add"),
        ({"answer_type": ScriptedModel}, "cannot describe"),
    ],
)
def test_a_mistake_is_refused_by_name(arguments, message):
    with pytest.raises(inferna.InvalidArgumentError, match=message):
        ReActAgent(ScriptedModel([]), **arguments)


@pytest.mark.parametrize("kind", [ConstrainedAgent, ContractAgent])
@pytest.mark.parametrize(
    ("tool_format", "planning", "plans"),
    [
        ("generic", None, True),
        ("<call>", None, False),
        ("<call>", True, True),
        ("generic", False, False),
    ],
)
def test_a_model_with_its_own_format_is_asked_in_that(kind, tool_format, planning, plans):
    model = ScriptedModel([calls("add", a=1, b=2), says("3")])
    model.tool_format = tool_format
    result = kind(model, [add], planning=planning).run("Add.")
    assert (result.answer, result.metrics.tool_calls) == ("3", 1)
    assert all(("tools" in options) != plans for _, options in model.requests)
    with pytest.raises(inferna.InvalidArgumentError, match="planning"):
        kind(model, planning="yes")


@dataclass
class Report:
    degrees: int


@pytest.mark.full
def test_each_kind_in_turn_on_one_model_reuses_its_cache():
    def temperature(city: str) -> int:
        """The temperature in a city."""
        return 17

    with inferna.LLM() as llm:
        for kind in (ReActAgent, ConstrainedAgent):
            result = kind(llm, [temperature], answer_type=Report).run(
                "What is the temperature in Oslo?"
            )
            metrics = result.metrics
            assert (result.answer, metrics.tool_calls) == (Report(17), 1)
            assert metrics.cached_tokens > metrics.prompt_tokens * 0.45
        assert isinstance(
            Agent(llm, [temperature], answer_type=Report).run("How warm is Oslo?").answer, Report
        )
        big = ConstrainedAgent(llm, [read], max_history_tokens=1500, max_tokens=40).run(
            "Read page 7."
        )
        assert "characters were cut" in big.history[2]["content"] and big.answer


def test_the_agents_and_integrations_need_no_other_package():
    code = """
    import sys
    sys.modules.update(dict.fromkeys(["langchain_core", "mcp", "openai"]))
    import inferna.agents
    from inferna.integrations import OpenAIClient
    try:
        from inferna.integrations import ChatInferna
    except inferna.MissingExtraError as error:
        print(error)
    """
    assert '".[langchain]"' in output(python(code))
