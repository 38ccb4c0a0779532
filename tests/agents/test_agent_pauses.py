"""A run that pauses for approval, and goes on later."""

import copy
import json
import random
import signal

import inferna
import pytest
from inferna.agents import (
    PAUSE,
    Agent,
    AgentRole,
    ConstrainedAgent,
    ReActAgent,
    TieredAgentTeam,
    ToolContext,
    agent_as_tool,
    pre,
    tool,
)
from support import DATA, ROOT, output, python
from support.scripts import Planner, ScriptedModel, calls, script, shown

kinds = pytest.mark.parametrize("kind", [Agent, ConstrainedAgent, ReActAgent])


class Shop:
    def __init__(self):
        self.log = []
        self.tools = [self.find, self.refund, self.notify]

    def find(self, name: str) -> int:
        self.log.append(("find", name))
        return len(name)

    def refund(self, order: int) -> str:
        self.log.append(("refund", order))
        if order < 0:
            raise LookupError("no such order")
        return f"R-{order}"

    def notify(self, receipt: str) -> str:
        self.log.append(("notify", receipt))
        return "Sent"


@pytest.fixture
def shop():
    return Shop()


def refunds_wait(call):
    return PAUSE if call.name == "refund" else True


def saved(result):
    return json.loads(json.dumps(result.history))


def allow(result):
    return {call.id: True for call in result.pending}


@kinds
def test_a_step_goes_on_where_it_paused(kind, do, shop):
    step = calls("find", name="Ann") + calls("refund", order=3) + calls("notify", receipt="x")
    paused = do(kind(script(step), shop.tools, approve=refunds_wait), "run", "Go")
    assert (paused.stop_reason, paused.success, paused.answer) == ("paused", False, None)
    assert [(call.name, call.arguments) for call in paused.pending] == [("refund", {"order": 3})]
    assert shop.log == [("find", "Ann")]
    history = saved(paused)
    result = do(kind(script(), shop.tools, approve=refunds_wait), "resume", history, allow(paused))
    assert shop.log == [("find", "Ann"), ("refund", 3), ("notify", "x")]
    assert (result.answer, result.pending, shown(result)) == ("Done.", [], ["3", "R-3", "Sent"])
    assert history == saved(paused) and "inferna" not in json.dumps(result.history)
    assert result.transcript == result.history


def test_the_rest_of_a_plan_follows_with_the_values_from_before(do, shop):
    plan = Planner(
        'notify(receipt=refund(order=find(name="Ann")))', 'refund(order=find(name="Bo"))'
    )
    result = do(ConstrainedAgent(plan, shop.tools, approve=refunds_wait), "run", "Go")
    for order in (3, 2):
        assert [call.arguments for call in result.pending] == [{"order": order}]
        agent = ConstrainedAgent(Planner(), shop.tools, approve=refunds_wait)
        result = do(agent, "resume", saved(result), allow(result))
    assert result.success
    assert shop.log == [
        ("find", "Ann"),
        ("refund", 3),
        ("notify", "R-3"),
        ("find", "Bo"),
        ("refund", 2),
    ]


@pytest.mark.parametrize(
    ("decisions", "refunded", "results"),
    [
        ([True, True], [1, 2], ["R-1", "R-2"]),
        ([{"order": 7}, False], [7], ["R-7", "did not allow this call"]),
        (["too late", True], [2], ["call: too late", "R-2"]),
        ([{"order": "x"}, True], [], ["order: ", "earlier call failed"]),
        ([{"order": -1}, True], [-1], ["no such order", "earlier call failed"]),
    ],
)
def test_each_kind_of_decision(do, shop, decisions, refunded, results):
    model = script(calls("refund", order=1) + calls("refund", order=2))
    agent = Agent(model, shop.tools, approve=refunds_wait)
    paused = do(agent, "run", "Go")
    ids = [call.id for call in paused.pending]
    result = do(agent, "resume", paused, dict(zip(ids, decisions, strict=True)))
    assert [order for _, order in shop.log] == refunded
    assert all(part in text for part, text in zip(results, shown(result), strict=True))
    if isinstance(decisions[0], dict):
        assert (
            json.loads(result.history[1]["tool_calls"][0]["function"]["arguments"]) == decisions[0]
        )


def test_an_approved_call_still_meets_its_conditions(shop):
    small = pre(lambda args: args["order"] < 5, "too large")(tool(shop.refund))
    agent = Agent(script(calls("refund", order=1)), [small], approve=refunds_wait)
    paused = agent.run("Go")
    result = agent.resume(paused, {paused.pending[0].id: {"order": 9}})
    assert (shop.log, shown(result)) == ([], ["Error: too large"])


def team(shop, boss, worker, **options):
    clerk = TieredAgentTeam(
        Agent(script(*[calls("till", task="Refund it")] * bool(boss))),
        [AgentRole("till", Agent(script(*worker), shop.tools), "Refunds.")],
    )
    return TieredAgentTeam(
        Agent(script(*boss), shop.tools, **options), [AgentRole("clerk", clerk, "Serves.")]
    )


def test_a_pause_deep_inside_a_team(do, shop):
    boss = [calls("clerk", task="Serve") + calls("notify", receipt="all")]
    worker = [calls("find", name="Ann") + calls("refund", order=3)]
    paused = do(team(shop, boss, worker, approve=refunds_wait), "run", "Go")
    assert [call.name for call in paused.pending] == ["refund"]
    fresh = team(shop, [], [], approve=refunds_wait)
    result = do(fresh, "resume", saved(paused), allow(paused))
    assert shop.log == [("find", "Ann"), ("refund", 3), ("notify", "all")]
    assert (result.success, shown(result)) == (True, ["Done.", "Sent"])


def test_a_decision_outlasts_a_second_pause(do, shop):
    worker = agent_as_tool(Agent(script(calls("notify", receipt="x")), shop.tools), "clerk", "")
    model = script(calls("find", name="") * 2, calls("clerk", task="Go") + calls("refund", order=2))
    agent = Agent(
        model, [worker, *shop.tools], approve=lambda c: c.name == "find" or PAUSE, max_repeats=3
    )
    result, asked = do(agent, "run", "Go"), []
    while result.pending:
        asked.append([call.name for call in result.pending])
        result = do(agent, "resume", saved(result), allow(result))
    assert asked == [["clerk", "refund"], ["notify"]]
    assert shop.log[2:] == [("notify", "x"), ("refund", 2)]


def test_workers_that_run_together_pause_together(do, shop):
    def worker(name, *steps):
        agent = Agent(script(*steps), shop.tools, approve=refunds_wait)
        return agent_as_tool(agent, name, "", parallel=True, timeout=60)

    workers = [
        worker("a", calls("refund", order=1)),
        worker("b", calls("find", name="Bo")),
        worker("c", calls("find", name="Cy") + calls("refund", order=3)),
    ]
    agent = Agent(script([(name, {"task": "Go"}) for name in "abc"]), workers)
    paused = do(agent, "run", "Go")
    first, second = paused.pending
    result = do(agent, "resume", saved(paused), {first.id: "no", second.id: True})
    assert sorted(shop.log) == [("find", "Bo"), ("find", "Cy"), ("refund", 3)]
    assert shown(result) == ["Done."] * 3


def test_an_outer_refusal_beats_an_inner_pause(shop):
    worker = Agent(script(calls("refund", order=1)), shop.tools, approve=refunds_wait)
    boss = Agent(script(calls("w", task="Go")), approve=lambda call: call.name == "w")
    assert boss.with_tools([agent_as_tool(worker, "w", "")]).run("Go").success and not shop.log


def test_a_tool_that_runs_an_agent_by_hand_cannot_pause(shop):
    worker = Agent(script(calls("refund", order=1)), shop.tools)
    clerk = tool(lambda task: shown(worker.run(task))[0], name="clerk")
    result = Agent(script(calls("clerk", task="Go")), [clerk], approve=refunds_wait).run("Go")
    assert not shop.log and "agent_as_tool" in shown(result)[0]


def test_the_steps_before_a_pause_count(shop):
    agent = Agent(
        ScriptedModel([calls("refund", order=1)]), shop.tools, approve=refunds_wait, max_steps=1
    )
    paused = agent.run("Go")
    assert agent.resume(paused, allow(paused)).stop_reason == "max_steps"


def test_a_new_task_drops_what_was_pending(shop):
    model = script(calls("find", name="Ann") + calls("refund", order=3))
    agent = Agent(model, shop.tools, approve=refunds_wait)
    result = agent.run("Never mind", agent.run("Go"))
    assert shown(result) == ["3", "Error: it was not finished, since no approval was given"]
    assert "inferna" not in json.dumps([result.history, result.transcript, model.requests[-1][0]])


def test_the_transcript_is_whole_across_runs_and_pauses(shop):
    page = tool(lambda n: f"page{n} " * 3000, name="page")
    steps = [*(calls("page", n=n) for n in range(8)), calls("page", n=8) + calls("refund", order=1)]
    agent = Agent(script(*steps), [page, shop.refund], approve=refunds_wait, max_history_tokens=900)
    paused = agent.run("Go")
    result = agent.run("More", agent.resume(paused, allow(paused)))
    whole = [message["content"] for message in result.transcript if message["role"] == "tool"]
    assert whole == [*(page(n) for n in range(9)), "R-1"]
    assert len(json.dumps(result.history)) < 10_000


def test_a_mistake_is_refused_before_anything_runs(shop):
    agent = Agent(script(calls("refund", order=1)), shop.tools, approve=refunds_wait)
    paused = agent.run("Go")
    [key] = allow(paused)
    newer = saved(paused)
    newer[-1]["inferna"]["version"] = 2
    for whose, history, decisions, message in [
        (agent, paused, {}, "none for refund"),
        (agent, paused, {key: True, "other": True}, "no pending call has the id 'other'"),
        (agent, paused, {key: 1}, "unlike 1"),
        (agent, paused, [True], "must be a dict"),
        (agent, paused.history[:1], {}, "not that of a paused run"),
        (agent, newer, {key: True}, "has version 2"),
        (Agent(script()), paused, {key: True}, "waits for refund"),
    ]:
        with pytest.raises(inferna.InvalidArgumentError, match=message):
            whose.resume(history, decisions)
    assert not shop.log


def version_1(shop):
    history = json.loads((DATA / "paused-agent-v1.json").read_text())
    worker = ConstrainedAgent(Planner(), shop.tools)
    return ConstrainedAgent(Planner(), [*shop.tools, agent_as_tool(worker, "clerk", "")]), history


def test_version_1_resumes(shop):
    agent, history = version_1(shop)
    assert agent.resume(history, {"refund-1": True}).success
    assert shop.log == [("refund", 3), ("notify", "R-3"), ("notify", "Done.")]


@pytest.mark.parametrize("seed", range(150))
def test_a_damaged_history_resumes_or_is_refused(seed, shop):
    rng = random.Random(seed)
    agent, history = version_1(shop)

    def places(data):
        for key in data if isinstance(data, dict) else range(len(data)):
            yield data, key
            if isinstance(data[key], dict | list):
                yield from places(data[key])

    holder, key = rng.choice(list(places(history)))
    if rng.random() < 0.3:
        del holder[key]
    else:
        holder[key] = rng.choice([None, 0, "", "x", [], {}, [1], {"a": 1}, copy.deepcopy(holder)])
    try:
        agent.resume(history, {"refund-1": True})
    except inferna.InvalidArgumentError:
        assert not shop.log
    else:
        assert shop.log.count(("refund", 3)) <= 1


PROGRAM = """
import json, os, pathlib, signal, sys
sys.path.insert(0, sys.argv[2])
from inferna.agents import PAUSE, ConstrainedAgent
from support.scripts import Planner

folder = pathlib.Path(sys.argv[1])

def note(text: str) -> str:
    with (folder / "log").open("a") as log:
        print(text, file=log)
    return f"after {text}"

def agent(*plan):
    approve = lambda call: PAUSE if call.arguments["text"] == "after first" else True
    return ConstrainedAgent(Planner(*plan), [note], approve=approve)

if (folder / "run").exists():
    history, key = json.loads((folder / "run").read_text())
    print(agent().resume(history, {key: True}).stop_reason)
else:
    paused = agent('note(text=note(text=note(text="first")))').run("Go")
    (folder / "run").write_text(json.dumps([paused.history, paused.pending[0].id]))
    os.kill(os.getpid(), signal.SIGKILL)
"""


def test_a_process_that_is_killed_while_paused_runs_each_call_once(tmp_path):
    assert python(PROGRAM, tmp_path, ROOT / "tests").returncode == -signal.SIGKILL
    assert (tmp_path / "log").read_text() == "first\n"
    assert output(python(PROGRAM, tmp_path, ROOT / "tests")).strip() == "answered"
    assert (tmp_path / "log").read_text() == "first\nafter first\nafter after first\n"


def test_a_call_keeps_its_id_across_a_pause():
    def charge(ctx: ToolContext[str]) -> str:
        return f"{ctx.value} {ctx.call.id}"

    agent = Agent(script(calls("charge")), [charge], approve=lambda _: PAUSE)
    paused = agent.run("Go", context="before")
    result = agent.resume(saved(paused), allow(paused), context="after")
    assert shown(result) == [f"after {paused.pending[0].id}"]
